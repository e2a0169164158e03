//! A card that is hot, shared or stuck is never taken for a regression; nor does a hostile benchmark harm the rest.

use fake_nvidia::{Gpu, State, code};

use crate::sandbox::Sandbox;

/// Its benchmark is five times too slow, and turns the machine into `during`.
fn turning(before: &State, during: &State, settings: &str) -> Sandbox {
    let sandbox = Sandbox::on(before).env("PERF_GATE_GPU_WAIT", "100ms");
    sandbox.fake.prepare("during", during);
    sandbox
        .bench(
            "",
            "echo >>runs; cp fake/during fake/n; mv fake/n fake/state.json",
        )
        .ms(500.0)
        .baseline();
    sandbox.config(&(sandbox.read("perf-gate.toml") + settings));
    sandbox
}

fn card(change: impl FnOnce(&mut Gpu)) -> State {
    let mut state = State::one_h100();
    change(&mut state.gpus[0]);
    state
}

#[test]
fn a_slowdown_is_tried_three_times_and_then_unfit() {
    for (reasons, cause) in [
        (0x20, "software thermal"),
        (0x48, "hardware thermal"),
        (0x8, "hardware slowdown"),
    ] {
        let sandbox = turning(
            &State::one_h100(),
            &card(|gpu| (gpu.reasons, gpu.celsius) = (reasons, 91)),
            "",
        );
        sandbox
            .check("")
            .exits(4)
            .says(cause)
            .says("91 C")
            .says(&Gpu::h100(0).uuid);
        assert_eq!(sandbox.read("runs").len(), 3);
        sandbox.run("rebaseline").exits(4);
        assert_eq!(sandbox.list("baselines"), ["any.yaml"]);
    }
}

#[test]
fn idling_and_the_power_cap_spoil_nothing() {
    for reasons in [0x1, 0x2, 0x4] {
        let sandbox = turning(&State::one_h100(), &card(|gpu| gpu.reasons = reasons), "");
        let report = sandbox.ms(100.0).check("").exits(0).json();
        assert_eq!(
            report["warnings"].to_string().contains("power cap"),
            reasons == 0x4
        );
    }
}

#[test]
fn a_burst_that_only_a_counter_shows_is_repeated() {
    let sandbox = turning(
        &State::one_h100(),
        &card(|gpu| gpu.counters = [(270, 5_000_000)].into()),
        "",
    );
    sandbox
        .ms(100.0)
        .check("")
        .exits(0)
        .says("repeating a run")
        .says("thermal");
}

#[test]
fn every_card_in_use_is_watched_and_no_other() {
    let pair = |reasons| {
        State::with([
            Gpu::h100(0),
            Gpu {
                reasons,
                ..Gpu::h100(1)
            },
        ])
    };
    turning(&pair(0), &pair(0x20), "gpus = 2")
        .check("")
        .exits(4)
        .says(&Gpu::h100(1).uuid);
    turning(&pair(0), &pair(0x20), "").check("").exits(1);
}

#[test]
fn another_process_makes_it_unfit_and_is_never_signalled() {
    let mut other = std::process::Command::new("sleep")
        .arg("300")
        .spawn()
        .unwrap();
    let (free, taken) = (
        State::one_h100(),
        card(|gpu| gpu.processes = vec![other.id()]),
    );
    let (hidden, arriving) = (
        card(|gpu| gpu.load = 100),
        card(|gpu| (gpu.processes, gpu.arriving) = (vec![7], 40)),
    );
    for (before, runs) in [(&taken, 0), (&hidden, 0), (&arriving, 0), (&free, 1)] {
        let sandbox = turning(before, &taken, "");
        sandbox
            .write("runs", "")
            .check("")
            .exits(4)
            .says("shared_gpu");
        assert_eq!(sandbox.read("runs").len(), runs);
    }
    turning(&free, &hidden, "")
        .check("")
        .exits(4)
        .says("100% busy");
    turning(&taken, &taken, "shared_gpu = true")
        .check("")
        .exits(1);
    Sandbox::on(&taken)
        .run("device")
        .says("unfit")
        .says("another process");
    assert!(other.try_wait().unwrap().is_none());
    other.kill().unwrap();
    other.wait().unwrap();
}

#[test]
fn the_benchmark_is_not_foreign_under_its_own_id_or_a_hosts() {
    for pid in ["$$", "4190000"] {
        let sandbox = Sandbox::new();
        sandbox.fake.prepare("free", &State::one_h100());
        sandbox
            .fake
            .prepare("used", &card(|gpu| gpu.processes = vec![123_456_789]));
        let script = format!(
            "sed s/123456789/{pid}/ fake/used >n; mv n fake/state.json; sleep 0.3; cp fake/free n; mv n fake/state.json"
        );
        assert!(
            !sandbox
                .bench("", &script)
                .baseline()
                .check("")
                .exits(0)
                .stderr
                .contains("repeating")
        );
    }
}

#[test]
fn a_list_of_processes_that_cannot_be_had_is_unknown() {
    let sandbox = Sandbox::on(&State::with([Gpu::h100(0).failing(
        "nvmlDeviceGetComputeRunningProcesses_v3",
        code::NOT_SUPPORTED,
    )]));
    assert!(sandbox.run("device --json -").json()["devices"][0]["other_users"].is_null());
    sandbox.bench("", "").baseline().check("").exits(0);
}

#[test]
fn a_call_that_never_returns_ends_the_check_and_its_benchmark() {
    let sandbox = turning(
        &State::one_h100(),
        &State::with([Gpu::h100(0).failing("*", code::HANG)]),
        "",
    );
    sandbox.bench(
        "",
        "echo $$ >pid; mv fake/during fake/state.json; sleep 300",
    );
    assert_eq!(
        sandbox.check("").exits(4).says(&Gpu::h100(0).uuid).json()["outcome"],
        "unfit"
    );
    assert!(!sandbox.is_alive("pid"));
}

#[test]
fn device_names_each_obstacle_and_its_cure() {
    let sandbox = Sandbox::on(&card(|gpu| {
        (gpu.reasons, gpu.celsius, gpu.power_limit_mw) = (0x20, 85, 400_000)
    }));
    let obstacles = sandbox.run("device --json -").json()["devices"][0]["obstacles"].take();
    assert_eq!(
        (&obstacles[0]["blocks"], &obstacles[0]["cure"]),
        (&true.into(), &"check its cooling and power supply".into())
    );
    sandbox
        .run("device")
        .says("85 C, and slows down at 89 C")
        .says("400 W, not the usual 700 W")
        .says("cannot be locked");
}

#[test]
fn a_flood_leaves_a_capped_log_flat_memory_and_the_other_results() {
    let sandbox = Sandbox::new();
    let flood = "echo first; head -c 300M /dev/zero; yes $(printf '\\377') | head -c 300M >&2
                 grep VmHWM /proc/$PPID/status >peak; echo last >&2; exit 1";
    sandbox.write("flood.sh", flood).bench(
        "[[benchmark]]\nname = 'flood'\ncommand = ['sh', 'flood.sh', '{output}']",
        "",
    );
    assert_eq!(
        sandbox.baseline().check("").exits(3).verdicts(),
        ["failed flood", "pass bench"]
    );

    let log =
        String::from_utf8_lossy(&std::fs::read(sandbox.path(".perf-gate/logs/flood.log")).unwrap())
            .into_owned();
    assert!(
        log.starts_with("first") && log.ends_with("last\n") && log.contains("[perf-gate left out")
    );
    assert!(
        sandbox
            .path(".perf-gate/logs/flood.log")
            .metadata()
            .unwrap()
            .len()
            < 1_100_000
    );
    let kilobytes: u64 = sandbox
        .read("peak")
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    assert!(kilobytes < 100_000, "{kilobytes}");
}

#[test]
fn a_result_past_the_limit_fails_its_benchmark() {
    let sandbox = Sandbox::new();
    sandbox.config("[[benchmark]]\nname = 'big'\ncommand = ['truncate', '--size=2G', '{output}']");
    sandbox.check("").exits(3).says("limit of 1 GiB");
}
