//! What a killed perf-gate leaves behind, and jobs that share a machine. Every lock is the fake's.

use std::os::unix::fs::symlink;

use fake_nvidia::{BASE_MHZ, Gpu, State, code};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::clocks::{LOCK, SET, assert_clean, locking, uuid};
use crate::sandbox::{Running, Sandbox, eventually};

const RESET: &str = "nvmlDeviceResetGpuLockedClocks";
/// Stays until there is a file `go`, as does a child of its own in another session.
const STAY: &str = "trap '' INT TERM; setsid sh -c 'echo $$ >c; mv c child; sleep 300' &
                    echo $$ >p; mv p pid; until [ -e go ]; do sleep 0.05; done";

fn measuring(sandbox: &Sandbox) -> Running {
    let running = sandbox.spawn("check");
    sandbox.wait_for("pid");
    sandbox.wait_for("child");
    assert_eq!(sandbox.fake.locked(&uuid()), Some(BASE_MHZ));
    running
}

fn watchdog_of(running: &Running) -> Pid {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", running.0.id())).unwrap();
    let children =
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("children")).ok());
    let is_watchdog = |pid: &&str| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| line.contains("watchdog"))
    };
    Pid::from_raw(
        children
            .collect::<String>()
            .split_whitespace()
            .find(is_watchdog)
            .unwrap()
            .parse()
            .unwrap(),
    )
}

fn eventually_clean(sandbox: &Sandbox) {
    eventually("the journal to go", || {
        !sandbox
            .list("locks")
            .iter()
            .any(|name| name.ends_with(".journal"))
    });
    assert_clean(sandbox);
}

#[test]
fn the_watchdog_cleans_up_after_kill_9() {
    let sandbox = locking(Gpu::h100(0), LOCK, STAY);
    let running = measuring(&sandbox);
    running.signal(Signal::SIGKILL);
    assert_eq!(running.wait().code, None);
    eventually_clean(&sandbox);
    assert!(!sandbox.is_alive("pid") && !sandbox.is_alive("child"));
}

#[test]
fn if_the_watchdog_dies_too_the_next_command_cleans_up_that_card_alone() {
    for command in ["unlock", "check"] {
        let sandbox = Sandbox::locking(&State::with([Gpu::h100(0), Gpu::h100(1)]));
        let administrators = Gpu::h100(1).uuid;
        sandbox
            .bench(LOCK, STAY)
            .baseline()
            .write(&format!("fake/locked-{administrators}"), "1200");
        let running = measuring(&sandbox);
        kill(watchdog_of(&running), Signal::SIGKILL).unwrap();
        running.signal(Signal::SIGKILL);
        running.wait();
        assert!(sandbox.is_alive("pid") && sandbox.fake.locked(&uuid()).is_some());

        sandbox
            .run("device")
            .says("a killed perf-gate left its clocks locked");
        sandbox
            .bench("", "")
            .run(command)
            .exits(0)
            .says("reset the clock lock of a killed perf-gate");
        assert_clean(&sandbox);
        assert!(!sandbox.is_alive("pid") && !sandbox.is_alive("child"));
        assert_eq!(sandbox.fake.locked(&administrators), Some(1200));
    }
}

#[test]
fn a_kill_on_either_side_of_either_setter_leaves_nothing_for_good() {
    for (setter, moment) in [SET, RESET]
        .into_iter()
        .flat_map(|it| [(it, code::DIE_BEFORE), (it, code::DIE_AFTER)])
    {
        let sandbox = locking(Gpu::h100(0).failing(setter, moment), LOCK, "");
        assert_eq!(sandbox.check("").code, None);
        // A reset that kills its caller kills the watchdog too.
        sandbox.fake.set(&State::one_h100());
        sandbox.check("--clocks observe").exits(0);
        assert_clean(&sandbox);
    }
}

#[test]
fn jobs_take_turns_on_one_card_and_not_on_two() {
    let sandbox = Sandbox::locking(&State::with([Gpu::h100(0), Gpu::h100(1)]));
    sandbox.bench(LOCK, STAY).baseline();
    let quick = "[[benchmark]]\nname = 'bench'\ncommand = 'echo {\\\"unit\\\": \\\"ms\\\", \\\"value\\\": 100}'";
    sandbox.write("other/perf-gate.toml", format!("{LOCK}\n{quick}"));
    let other = "check --config other/perf-gate.toml --baselines baselines";
    let first = measuring(&sandbox);

    sandbox
        .run(&format!("{other} --gpu-wait 200ms"))
        .exits(4)
        .says("waiting up to 200ms")
        .says(&uuid());
    sandbox.run("unlock");
    sandbox.run("device").says("another perf-gate has it");
    sandbox
        .run(&format!("{other} --device 1 --gpu-wait 0s"))
        .exits(0);
    assert_eq!(sandbox.fake.locked(&uuid()), Some(BASE_MHZ));
    assert!(sandbox.is_alive("pid"));
    let held = std::fs::read_dir(format!("/proc/{}/fd", sandbox.read("pid").trim())).unwrap();
    assert!(
        !held
            .filter_map(|fd| fd.ok()?.path().read_link().ok())
            .any(|file| file.starts_with(sandbox.path("locks")))
    );

    let second = sandbox.spawn(other);
    sandbox.write("go", "");
    first.wait().exits(0);
    second.wait().exits(0);
    let calls = sandbox
        .fake
        .setter_calls()
        .into_iter()
        .filter(|call| call.contains(&uuid()));
    assert_eq!(
        calls.map(|call| call[..4].to_owned()).collect::<Vec<_>>(),
        ["lock", "rese", "lock", "rese"]
    );
}

#[test]
fn links_in_the_shared_folder_are_never_written_through() {
    for ending in ["lock", "journal"] {
        let sandbox = locking(Gpu::h100(0), LOCK, "");
        sandbox.write("precious", "kept").write("locks/other", "");
        symlink(
            sandbox.path("precious"),
            sandbox.path(&format!("locks/{}.{ending}", uuid())),
        )
        .unwrap();
        sandbox.check("").exits(0);
        assert_eq!(
            (sandbox.read("precious"), sandbox.fake.locked(&uuid())),
            ("kept".into(), None)
        );
    }
}

#[test]
fn a_lost_card_is_named_and_its_journal_kept() {
    let sandbox = locking(Gpu::h100(0), LOCK, "");
    sandbox.fake.prepare(
        "lost.json",
        &State::with([Gpu::h100(0).failing("*", code::GPU_IS_LOST)]),
    );
    let entry = |name, command| {
        format!("[[benchmark]]\nname = '{name}'\ncommand = '{command}'\nformat = 'wall'\n")
    };
    let later = entry(
        "loses",
        "cp fake/lost.json fake/next; mv fake/next fake/state.json",
    ) + &entry("last", "touch ran");
    sandbox.config(&(sandbox.read("perf-gate.toml") + &later));

    let ran = sandbox
        .check("")
        .exits(4)
        .says(&uuid())
        .says("still locked");
    assert!(ran.verdicts().contains(&"pass bench".into()) && !sandbox.path("ran").exists());
    assert!(sandbox.path(&format!("locks/{}.journal", uuid())).exists());
    sandbox.fake.set(&State::one_h100());
    sandbox.run("rebaseline").exits(4);
    assert_eq!(sandbox.list("baselines"), ["any.yaml"]);
}

#[test]
fn if_the_second_card_cannot_be_locked_the_first_is_reset() {
    for error in [code::NO_PERMISSION, code::GPU_IS_LOST] {
        let second = Gpu::h100(1).failing(SET, error);
        let sandbox = Sandbox::locking(&State::with([Gpu::h100(0), second.clone()]));
        sandbox
            .bench(LOCK, "touch ran")
            .config(&(sandbox.read("perf-gate.toml") + "gpus = 2"));
        sandbox.check("").exits(4).says(&second.uuid);
        let locks = [
            format!("lock {} base", uuid()),
            format!("lock {} base", second.uuid),
        ];
        assert_eq!(
            sandbox.fake.setter_calls(),
            [&locks[..], &[format!("reset {}", uuid())]].concat()
        );
        assert!(!sandbox.path("ran").exists());
        assert_clean(&sandbox);
    }
}

#[test]
fn a_power_cap_that_only_the_change_hits_counts_against_it() {
    let capped = State::with([Gpu {
        reasons: 0x4,
        stuck_at_mhz: Some(1000),
        ..Gpu::h100(0)
    }]);
    let become_ = |state: &str| format!("(cd $HOME/../fake; cp {state} n; mv n state.json)");
    for (base, code) in [("calm", 1), ("capped", 4)] {
        let settings = "clocks = { mode = 'lock', sm = 1200 }";
        let sandbox = Sandbox::locking(&State::one_h100());
        sandbox.fake.prepare("calm", &State::one_h100());
        sandbox.fake.prepare("capped", &capped);
        sandbox.bench(settings, &become_(base)).commit();
        sandbox.bench(settings, &become_("capped")).ms(120.0);
        sandbox
            .check("--against HEAD --watch-period 1h")
            .exits(code)
            .says("power cap");
    }
}
