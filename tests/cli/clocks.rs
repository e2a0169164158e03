//! Locking and restoring clocks. `Sandbox::locking` first asserts that the fake NVML is what loads.

use fake_nvidia::{BASE_MHZ, Gpu, State, code};
use nix::sys::signal::Signal;

use crate::sandbox::{H100, Sandbox};

pub const SET: &str = "nvmlDeviceSetGpuLockedClocks";
pub const LOCK: &str = "clocks.mode = 'lock'";

pub fn uuid() -> String {
    Gpu::h100(0).uuid
}

pub fn locking(gpu: Gpu, settings: &str, script: &str) -> Sandbox {
    let sandbox = Sandbox::locking(&State::with([gpu]));
    sandbox.bench(settings, script).baseline();
    sandbox
}

#[track_caller]
pub fn assert_clean(sandbox: &Sandbox) {
    assert_eq!(sandbox.fake.locked(&uuid()), None);
    assert!(
        !sandbox
            .list("locks")
            .iter()
            .any(|name| name.ends_with(".journal"))
    );
}

/// Leaves what a perf-gate leaves when it is killed with the clocks locked.
fn killed_while_locked() -> Sandbox {
    let sandbox = locking(Gpu::h100(0), LOCK, "cp locks/*.journal journal");
    sandbox.check("").exits(0);
    sandbox.write(
        &format!("locks/{}.journal", uuid()),
        sandbox.read("journal"),
    );
    sandbox
        .write(&format!("fake/locked-{}", uuid()), "1590")
        .write("fake/calls.log", "")
        .bench("", "");
    sandbox
}

#[test]
fn the_lock_holds_during_the_run_and_is_recorded() {
    let sandbox = locking(Gpu::h100(0), LOCK, "cat fake/locked-* >seen");
    sandbox.run("rebaseline").exits(0);
    assert_eq!(sandbox.read("seen"), BASE_MHZ.to_string());
    assert_eq!(
        sandbox.fake.setter_calls(),
        [format!("lock {} base", uuid()), format!("reset {}", uuid())]
    );
    assert!(
        sandbox
            .read(&format!("baselines/{H100}.yaml"))
            .contains("clocks: 1590 MHz")
    );
    assert_eq!(
        sandbox.check("").exits(0).json()["conditions"]["clocks"],
        "1590 MHz"
    );
    assert_clean(&sandbox);
}

#[test]
fn observe_is_the_default_and_calls_no_setter() {
    let sandbox = locking(Gpu::h100(0), "", "");
    assert_eq!(
        sandbox.check("").exits(0).json()["conditions"]["clocks"],
        "unlocked"
    );
    sandbox.bench(LOCK, "").check("--clocks observe").exits(0);
    sandbox.run("device").exits(0);
    assert_eq!(sandbox.fake.setter_calls(), [""; 0]);
}

#[test]
fn the_veto_outranks_the_flag_and_stops_recovery() {
    let sandbox = locking(Gpu::h100(0), LOCK, "").env("PERF_GATE_CLOCKS", "observe");
    sandbox
        .check("--clocks require")
        .exits(0)
        .says("PERF_GATE_CLOCKS=observe");
    let sandbox = sandbox.env("PERF_GATE_CLOCKS", "obsreve");
    sandbox.check("").exits(2).says("its only value");
    assert_eq!(sandbox.fake.setter_calls(), [""; 0]);

    let sandbox = killed_while_locked().env("PERF_GATE_CLOCKS", "observe");
    sandbox.run("unlock").exits(4).says("forbids");
    sandbox.check("").exits(4).says("left its clocks locked");
    assert_eq!(sandbox.fake.setter_calls(), [""; 0]);
}

#[test]
fn the_nearest_listed_clock_of_the_subtype_is_locked_on_the_chosen_card() {
    let mut listed: Vec<u32> = (0..200).map(|step| 10 * step).collect();
    fastrand::Rng::with_seed(3).shuffle(&mut listed);
    let sandbox = Sandbox::locking(&State::with([
        Gpu::h100(0),
        Gpu {
            supported_mhz: listed,
            ..Gpu::h200(1)
        },
    ]));
    sandbox
        .bench(
            "[clocks]\nmode = 'require'\nsm = 900\nsubtype.H200.sm = 1413",
            "",
        )
        .baseline();
    sandbox
        .check("--device 1")
        .exits(0)
        .says("the nearest is 1410 MHz");
    let second = Gpu::h200(1).uuid;
    assert_eq!(
        sandbox.fake.setter_calls(),
        [format!("lock {second} 1410"), format!("reset {second}")]
    );
}

#[test]
fn a_refused_lock_is_never_followed_by_a_reset() {
    for refusal in [code::NO_PERMISSION, code::NOT_SUPPORTED] {
        let sandbox = locking(Gpu::h100(0).failing(SET, refusal), LOCK, "touch ran");
        sandbox
            .check("--clocks require")
            .exits(4)
            .says("locked clocks are required");
        assert!(!sandbox.path("ran").exists());
        assert_eq!(
            sandbox.check("").exits(0).says("not locked").json()["conditions"]["clocks"],
            "unlocked"
        );
        sandbox.write(
            "baselines/any.yaml",
            "benchmarks: {bench: {time: {value: 100, unit: ms, clocks: 1590 MHz}}}",
        );
        sandbox.check("").exits(4).says("were locked at 1590 MHz");
        assert!(
            sandbox
                .fake
                .setter_calls()
                .iter()
                .all(|call| call.starts_with("lock"))
        );
        assert_clean(&sandbox);
    }
}

#[test]
fn baselines_at_other_clocks_are_not_compared() {
    let sandbox = locking(Gpu::h100(0), "clocks = { mode = 'lock', sm = 1200 }", "");
    sandbox.run("rebaseline").exits(0);
    sandbox
        .check("--clocks observe")
        .exits(4)
        .says("unlocked here");
    sandbox
        .bench("clocks = { mode = 'lock', sm = 1215 }", "")
        .check("")
        .exits(4)
        .says("1215 MHz here");
    sandbox
        .run("rebaseline --add")
        .exits(3)
        .says("other clocks");
}

#[test]
fn a_lock_that_does_not_hold_is_unfit_and_never_stored() {
    let settings = "clocks = { mode = 'lock', sm = 1200 }";
    let ignored = locking(
        Gpu {
            stuck_at_mhz: Some(1980),
            ..Gpu::h100(0)
        },
        settings,
        "",
    );
    let undone = locking(Gpu::h100(0), settings, "rm -f fake/locked-*");
    for sandbox in [ignored, undone] {
        sandbox
            .ms(500.0)
            .check("")
            .exits(4)
            .says("locked at 1200 MHz, yet ran at 1980 MHz");
        sandbox.run("rebaseline").exits(4);
        assert_eq!(sandbox.list("baselines"), ["any.yaml"]);
        assert_clean(&sandbox);
    }
}

#[test]
fn clocks_are_restored_after_a_regression_and_a_crash() {
    for (script, code) in [("echo 200 >ms", 1), ("kill -SEGV $$", 3)] {
        let sandbox = locking(Gpu::h100(0), LOCK, script);
        sandbox.check("").exits(code);
        assert_eq!(sandbox.fake.setter_calls().len(), 2);
        assert_clean(&sandbox);
    }
}

#[test]
fn signals_end_the_benchmark_and_restore_the_clocks() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let sandbox = locking(
            Gpu::h100(0),
            LOCK,
            "trap '' INT TERM; echo $$ >id; mv id pid; sleep 300",
        );
        let running = sandbox.spawn("check --json -");
        sandbox.wait_for("pid");
        assert_eq!(sandbox.fake.locked(&uuid()), Some(BASE_MHZ));
        running.signal(signal);
        running.signal(signal);
        assert_eq!(
            running.wait().exits(128 + signal as i32).json()["outcome"],
            "cancelled"
        );
        assert!(!sandbox.is_alive("pid"));
        assert_clean(&sandbox);
    }
}

#[test]
fn the_next_run_or_unlock_undoes_a_killed_runs_lock_once() {
    for command in ["unlock", "check"] {
        let sandbox = killed_while_locked();
        sandbox
            .run(command)
            .exits(0)
            .says("reset the clock lock of a killed perf-gate");
        sandbox.run(command).exits(0);
        assert_eq!(sandbox.fake.setter_calls(), [format!("reset {}", uuid())]);
        assert_clean(&sandbox);
    }
}

#[test]
fn a_journal_from_an_earlier_boot_is_dropped_without_a_reset() {
    let sandbox = killed_while_locked();
    sandbox.write(
        &format!("locks/{}.journal", uuid()),
        sandbox
            .read("journal")
            .replace("boot_id\":\"", "boot_id\":\"old"),
    );
    sandbox.run("unlock").exits(0);
    assert_eq!(
        (
            sandbox.fake.setter_calls().len(),
            sandbox.list("locks").len()
        ),
        (0, 1)
    );
}

#[test]
fn without_a_journal_no_lock_is_taken() {
    for obstacle in [
        "locks".into(),
        format!("locks/{}.journal/in-the-way", uuid()),
    ] {
        let sandbox = locking(Gpu::h100(0), LOCK, "");
        sandbox
            .write(&obstacle, "")
            .check("")
            .exits(0)
            .says("no journal can be kept");
        sandbox.check("--clocks require").exits(4);
        assert_eq!(sandbox.fake.setter_calls(), [""; 0]);
    }
}

#[test]
fn neither_a_mig_slice_nor_bad_input_is_locked_for() {
    let sandbox = locking(
        Gpu {
            slices: vec![("MIG-1234".into(), "1g.10gb".into())],
            ..Gpu::h100(0)
        },
        LOCK,
        "",
    );
    sandbox
        .check("")
        .exits(0)
        .says("MIG slice shares its clock");
    sandbox.fake.set(&State::one_h100());
    sandbox.write("baselines/any.yaml", "").check("").exits(2);
    assert_eq!(sandbox.fake.setter_calls(), [""; 0]);
}
