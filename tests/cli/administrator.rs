//! A clock lock that someone else has set, against the fake NVML.

use fake_nvidia::{Gpu, State};

use crate::sandbox::Sandbox;

/// A card that reads this clock until the file `fake/state.json` is replaced.
fn held_at(mhz: u32) -> State {
    State::with([Gpu {
        stuck_at_mhz: Some(mhz),
        ..Gpu::h100(0)
    }])
}

#[test]
fn it_is_named_and_left_in_place_in_every_mode() {
    for mode in ["observe", "lock", "require"] {
        let sandbox = Sandbox::locking(&held_at(1200));
        sandbox
            .bench(&format!("clocks.mode = '{mode}'"), "")
            .run("rebaseline --runs 2")
            .exits(0);
        sandbox
            .check("")
            .exits(0)
            .says("clocks locked at 1200 MHz by an administrator");
        sandbox
            .run("device")
            .says("an administrator seems to have locked its clocks at 1200 MHz");
        assert!(
            sandbox
                .read("baselines/H100_80GB_HBM3.yaml")
                .contains("1200 MHz")
        );
        assert!(sandbox.fake.calls().is_empty(), "{mode}");
    }
}

#[test]
fn a_baseline_of_other_clocks_does_not_apply_under_it() {
    for mode in ["observe", "lock"] {
        let sandbox = Sandbox::locking(&State::one_h100());
        sandbox
            .bench(&format!("clocks.mode = '{mode}'"), "")
            .run("rebaseline --runs 2")
            .exits(0);
        sandbox.fake.set(&held_at(1200));
        sandbox.check("").exits(4);
    }
}

#[test]
fn a_clock_that_only_rested_there_is_not_taken_for_a_lock() {
    for (mode, clocks) in [("observe", "unlocked"), ("lock", "1590 MHz")] {
        let sandbox = Sandbox::locking(&State::one_h100());
        sandbox.shell("cp fake/state.json home/free.json").exits(0);
        sandbox.fake.set(&held_at(1095));
        let free_the_clock = "cp home/free.json fake/next && mv fake/next fake/state.json";
        sandbox.bench(&format!("clocks.mode = '{mode}'"), free_the_clock);
        let report = sandbox.check("").json();
        assert_eq!(report["conditions"]["clocks"], clocks, "{report}");
        assert_eq!(sandbox.fake.locked(&Gpu::h100(0).uuid), None);
    }
}

#[test]
fn only_a_reading_that_nothing_explains_disproves_it() {
    const IDLE: u64 = 1;
    const POWER_CAP: u64 = 4;
    for (mhz, reasons, is_disproved) in [
        (345, IDLE, false),
        (1100, POWER_CAP, false),
        (1100, 0, true),
    ] {
        let sandbox = Sandbox::on(&State::with([Gpu {
            stuck_at_mhz: Some(mhz),
            reasons,
            ..Gpu::h100(0)
        }]));
        sandbox.shell("cp fake/state.json home/later.json").exits(0);
        sandbox.fake.set(&held_at(1200));
        sandbox
            .bench(
                "",
                "cp home/later.json fake/next && mv fake/next fake/state.json",
            )
            .baseline();
        assert_eq!(
            sandbox.check("").exits(0).json()["conditions"]["clocks"] == "unlocked",
            is_disproved
        );
    }
}

#[test]
fn a_card_that_rests_at_its_application_clock_is_locked_as_any_other() {
    let resting = Gpu {
        rests_at_mhz: Some(1350),
        reasons: 1,
        ..Gpu::h100(0)
    };
    let sandbox = Sandbox::locking(&State::with([resting]));
    assert!(!sandbox.run("device").stdout.contains("administrator"));
    sandbox
        .bench("clocks.mode = 'require'", "")
        .baseline()
        .check("")
        .exits(0);
    assert!(!sandbox.fake.calls().is_empty());
}

#[test]
fn a_lock_that_was_never_seen_under_load_is_not_believed() {
    for (mode, code) in [("lock", 0), ("require", 4)] {
        let idle = Gpu {
            stuck_at_mhz: Some(1200),
            reasons: 1,
            ..Gpu::h100(0)
        };
        let sandbox = Sandbox::locking(&State::with([idle]));
        let ran = sandbox
            .bench(&format!("clocks.mode = '{mode}'"), "")
            .baseline()
            .check("");
        assert!(ran.exits(code).json()["conditions"]["locked_by_administrator"].is_null());
    }
}

#[test]
fn a_boards_limit_and_a_reliability_policy_hide_no_lock_and_are_named_if_a_clock_falls() {
    for (reasons, name) in [
        (0x200, "its board's limit"),
        (0x400, "its reliability policy"),
    ] {
        let held = |mhz| {
            State::with([Gpu {
                stuck_at_mhz: Some(mhz),
                reasons,
                ..Gpu::h100(0)
            }])
        };
        let sandbox = Sandbox::locking(&held(1200));
        sandbox
            .bench("clocks.mode = 'lock'", "")
            .baseline()
            .check("")
            .exits(0)
            .says("by an administrator");
        assert!(sandbox.fake.calls().is_empty());

        sandbox
            .shell("cp fake/state.json home/fallen.json")
            .exits(0);
        sandbox.fake.set(&State::one_h100());
        sandbox.bench(
            "clocks = {mode = 'lock', sm = 1590}",
            "cp home/fallen.json fake/next && mv fake/next fake/state.json",
        );
        sandbox
            .check("")
            .exits(4)
            .says(&format!("it hit {name}, so lock it lower"));
    }
}
