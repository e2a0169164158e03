//! Writing baselines, and never losing them.

use fake_nvidia::{Gpu, State};

use crate::sandbox::{H100, Sandbox};

const FILE: &str = "baselines/H100_80GB_HBM3.yaml";

/// Rebaselines `a` from a result file for each time.
fn from_times(sandbox: &Sandbox, times: &[f64], flags: &str) {
    let files: Vec<_> = (0..times.len())
        .map(|index| format!("run{index}.json"))
        .collect();
    for (file, ms) in files.iter().zip(times) {
        sandbox.results(file, &[("a", *ms)]);
    }
    sandbox
        .run(format!("rebaseline --results {} {flags}", files.join(" ")).trim())
        .exits(0);
}

#[test]
fn a_new_file_records_noise_and_conditions() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "echo $(($(cat ms) + 1)) >next; mv next ms")
        .run("rebaseline")
        .exits(0);
    let host = |line: &str| {
        if line.contains("host_cpu") {
            "    host_cpu: ...\n".into()
        } else {
            format!("{line}\n")
        }
    };
    insta::assert_snapshot!(sandbox.read(FILE).lines().map(host).collect::<String>());
}

#[test]
fn comments_thresholds_and_everything_unselected_stay() {
    let sandbox = Sandbox::new();
    let typed = format!(
        "# Ours.\nsubtype: {H100}\nbenchmarks:\n  a:\n    time: {{value: 0.001, unit: s, threshold: 9%, absolute_threshold: 0.5}} # why\n  \
         b:\n    time: {{value: 1, unit: ms}}\n"
    );
    let other = "subtype: H200\nbenchmarks: {a: {time: {value: 7, unit: ms}}}";
    sandbox
        .write("baselines/mine.yml", &typed)
        .write("baselines/H200.yaml", other);
    sandbox.results("r.json", &[("a", 2.0), ("b", 2.0)]);
    sandbox
        .run(&format!(
            "rebaseline --results r.json --subtype {H100} --filter a --dry-run"
        ))
        .exits(0)
        .says("Would write");
    assert_eq!(sandbox.read("baselines/mine.yml"), typed);
    sandbox
        .run(&format!(
            "rebaseline --results r.json --subtype {H100} --filter a"
        ))
        .exits(0);
    assert_eq!(
        sandbox.read("baselines/mine.yml"),
        typed
            .replace("0.001", "0.002")
            .replace("0.5}", "0.5, runs: 1}")
    );
    assert_eq!(
        (
            sandbox.read("baselines/H200.yaml"),
            sandbox.list("baselines").len()
        ),
        (other.into(), 2)
    );
}

#[test]
fn an_entry_that_moved_only_by_noise_is_left() {
    let sandbox = Sandbox::new();
    from_times(&sandbox, &[99.0, 100.0, 101.0], "");
    let before = sandbox.read(FILE);
    from_times(&sandbox, &[99.5, 100.6, 101.5], "");
    assert_eq!(sandbox.read(FILE), before);
    from_times(&sandbox, &[109.0, 110.0, 111.0], "");
    assert!(sandbox.read(FILE).contains("value: 110,"));
}

#[test]
fn any_subtype_matches_every_device_and_hands_down_its_threshold() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "")
        .run("rebaseline --any-subtype")
        .exits(0);
    let any = sandbox.read("baselines/any.yaml");
    assert!(
        any.contains("subtype: null") && !any.contains("card") && !any.contains("clocks"),
        "{any}"
    );
    sandbox.fake.set(&State::with([Gpu::h200(0)]));
    assert!(sandbox.check("").exits(0).first()["baseline_subtype"].is_null());
    sandbox
        .write(
            "baselines/any.yaml",
            any.replace("unit: ms", "unit: ms, threshold: 9%"),
        )
        .run("rebaseline")
        .exits(0);
    let result = sandbox.check("").first();
    assert_eq!(
        (&result["baseline_subtype"], &result["threshold"]),
        (&"H200".into(), &0.09.into())
    );
}

#[test]
fn add_pools_cards_and_drop_card_takes_one_out() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "");
    let record = |card, ms, flags: &str| {
        sandbox.fake.set(&State::with([Gpu::h100(card)]));
        sandbox
            .ms(ms)
            .run(format!("rebaseline {flags}").trim())
            .exits(0);
    };
    let pool = |value: &str, cards| {
        let text = sandbox.read(FILE);
        assert!(
            text.contains(&format!("value: {value},")) && text.matches("uuid").count() == cards,
            "{text}"
        );
    };
    record(0, 100.0, "");
    record(1, 104.0, "--add");
    record(2, 150.0, "--add");
    pool("104", 3);
    record(1, 102.0, "--add");
    pool("102", 3);
    sandbox
        .run(&format!("rebaseline --drop-card {}", Gpu::h100(2).uuid))
        .exits(0);
    pool("101", 2);
    sandbox
        .run("rebaseline --drop-card card-none")
        .exits(2)
        .says("no baseline has a card");
    record(1, 102.0, "");
    pool("102", 1);
    sandbox
        .run(&format!("rebaseline --drop-card {}", Gpu::h100(1).uuid))
        .exits(2)
        .says("only card");
}

#[test]
fn prune_removes_only_what_is_selected_and_has_no_result() {
    let sandbox = Sandbox::new();
    sandbox
        .results("r.json", &[("a", 1.0), ("b", 1.0), ("c", 1.0), ("z", 1.0)])
        .run("rebaseline --results r.json")
        .exits(0);
    sandbox
        .results("r.json", &[("a", 1.0), ("b", 0.0)])
        .run("rebaseline --results r.json --prune --filter [a-c]")
        .exits(3);
    assert_eq!(
        sandbox.check("--results r.json").verdicts(),
        ["failed b", "missing z", "pass a"]
    );
}

#[test]
fn a_failed_case_is_reported_and_the_rest_are_written() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("[[benchmark]]\nname = 'crash'\ncommand = 'exit 9'", "")
        .run("rebaseline")
        .exits(3)
        .says("code 9");
    assert!(sandbox.read(FILE).contains("bench") && !sandbox.read(FILE).contains("crash"));
    sandbox
        .run("rebaseline --filter nothing")
        .exits(3)
        .says("nothing was measured");
}

#[test]
fn a_full_disk_leaves_the_old_file_and_no_other() {
    let sandbox = Sandbox::new();
    from_times(&sandbox, &[1.0], "");
    let before = sandbox.read(FILE);
    sandbox
        .results("r.json", &[("a", 2.0)])
        .shell("ulimit -f 0; $0 rebaseline --results r.json")
        .exits(2)
        .says("left as it was");
    assert_eq!(
        (sandbox.read(FILE), sandbox.list("baselines").len()),
        (before, 1)
    );
}

#[test]
fn an_unwritable_folder_is_found_before_measuring() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "touch ran")
        .run("rebaseline --baselines /proc/baselines")
        .exits(2)
        .says("cannot write");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn what_a_killed_writer_left_is_never_loaded_and_later_removed() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "")
        .baseline()
        .write("baselines/.perf-gate-abc123.tmp", "benchmarks: {bench: {ti");
    sandbox.check("").exits(0);
    sandbox.run("rebaseline").exits(0);
    assert_eq!(
        sandbox.list("baselines"),
        ["H100_80GB_HBM3.yaml", "any.yaml"]
    );
}

#[test]
fn rebaselines_at_once_lose_no_update() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..8).map(|index| format!("b{index}")).collect();
    sandbox.results(
        "r.json",
        &names
            .iter()
            .map(|name| (name.as_str(), 1.0))
            .collect::<Vec<_>>(),
    );
    let running: Vec<_> = names
        .iter()
        .map(|name| sandbox.spawn(&format!("rebaseline --results r.json --filter {name}")))
        .collect();
    running
        .into_iter()
        .for_each(|one| drop(one.wait().exits(0)));
    assert_eq!(sandbox.read(FILE).matches("time:").count(), names.len());
}

#[test]
fn nothing_is_written_outside_the_folder() {
    let sandbox = Sandbox::new();
    sandbox.results("r.json", &[("../../x", 1.0)]);
    sandbox
        .run("rebaseline --results r.json --subtype ../escape")
        .exits(2)
        .says("not a subtype");
    sandbox
        .write("outside.yaml", "benchmarks: {}")
        .shell("mkdir baselines; ln -s ../outside.yaml baselines/")
        .exits(0);
    sandbox
        .run("rebaseline --results r.json --any-subtype")
        .exits(2)
        .says("outside the folder");
    sandbox.run("rebaseline --results r.json").exits(0);
    assert_eq!(
        (
            sandbox.read("outside.yaml"),
            sandbox.list("baselines").len()
        ),
        ("benchmarks: {}".into(), 2)
    );
}

#[test]
fn a_file_named_for_one_subtype_that_holds_another_is_not_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write(FILE, "subtype: H200\nbenchmarks: {}");
    from_times(&sandbox, &[1.0], "");
    assert_eq!(
        (sandbox.read(FILE), sandbox.list("baselines").len()),
        ("subtype: H200\nbenchmarks: {}".into(), 2)
    );
}

#[test]
fn a_benchmark_that_declares_failure_is_neither_stored_nor_pruned() {
    let sandbox = Sandbox::new();
    sandbox
        .results("r.json", &[("a/x", 1.0), ("a/y", 1.0)])
        .run("rebaseline --results r.json")
        .exits(0);
    let before = sandbox.read(FILE);
    sandbox.write(
        "r.json",
        r#"{"benchmark": "a/x", "unit": "ms", "value": 5} {"benchmark": "a", "failed": "OOM"}"#,
    );
    sandbox
        .run("rebaseline --results r.json --filter a/* --prune")
        .exits(3)
        .says("OOM");
    sandbox
        .config("")
        .run("rebaseline --prune")
        .exits(3)
        .says("nothing was measured");
    assert_eq!(sandbox.read(FILE), before);
}

#[test]
fn the_advised_command_clears_the_verdict() {
    let sandbox = Sandbox::new();
    sandbox
        .results("r.json", &[("a", 1.0), ("b", 1.0)])
        .run("rebaseline --results r.json --baselines b --any-subtype")
        .exits(0);
    let report = sandbox
        .results("r.json", &[("a", 2.0)])
        .run("check --results r.json --baselines b")
        .exits(1);
    for advice in report.stdout.split('`').skip(1).step_by(2) {
        sandbox
            .shell(&advice.replacen("perf-gate", "$0", 1))
            .exits(0);
    }
    sandbox
        .run("check --results r.json --baselines b --subtype H200")
        .exits(0);
}

#[test]
fn it_says_what_a_check_can_catch_and_warns_of_a_threshold_below_that() {
    let sandbox = Sandbox::new();
    let wobble = |step| format!("echo $(($(cat ms) + {step})) >next; mv next ms");
    let quiet = sandbox
        .bench("", &wobble(1))
        .ms(1000.0)
        .run("rebaseline")
        .exits(0)
        .says("can catch")
        .says("7 runs, ");
    assert!(!quiet.stdout.contains("warning"), "{}", quiet.stdout);
    sandbox
        .bench("", &wobble(5))
        .run("rebaseline")
        .exits(0)
        .says("its threshold of 5% is below the");
}

#[test]
fn move_pool_goes_by_the_own_figure_of_a_card_and_else_by_the_value() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "");
    let record = |card, ms, flags: &str| {
        sandbox.fake.set(&State::with([Gpu::h100(card)]));
        sandbox.ms(ms).run(&format!("rebaseline {flags}")).exits(0)
    };
    let pool = |value: &str| {
        let text = sandbox.read(FILE);
        assert!(
            text.contains(&format!("value: {value},")) && text.matches("uuid").count() == 2,
            "{text}"
        );
    };
    record(0, 100.0, "--move-pool").says("added");
    record(1, 110.0, "--add");
    record(0, 100.0, "--move-pool").says("kept");
    record(0, 200.0, "--move-pool");
    pool("210");
    record(2, 420.0, "--move-pool");
    pool("420");
    sandbox
        .write(
            "bench.sh",
            r#"echo '{"unit": "B", "metric": "time", "value": 1}'"#,
        )
        .run("rebaseline --move-pool")
        .exits(0)
        .says("started anew");
}

#[test]
fn one_cold_run_is_left_out_of_the_noise() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "if [ -e warm ]; then echo 100 >ms; fi; touch warm")
        .ms(200.0)
        .run("rebaseline")
        .exits(0)
        .says("run 1 is +100.0% from the others");
    assert!(sandbox.read(FILE).contains("noise: 0%, runs: 5"));
}

#[test]
fn one_run_is_marked_and_warned_of_once() {
    let sandbox = Sandbox::new();
    sandbox.results("r.json", &[("a", 1.0), ("b", 1.0)]);
    for action in ["added", "kept"] {
        let ran = sandbox
            .run("rebaseline --results r.json")
            .exits(0)
            .says(action);
        assert_eq!(ran.stdout.matches("one run says nothing").count(), 1);
    }
    let text = sandbox.read(FILE);
    assert!(
        text.contains("runs: 1") && !text.contains("noise"),
        "{text}"
    );
}

#[test]
fn a_card_with_one_run_does_not_weaken_the_noise_of_its_pool() {
    for runs in [[5, 1], [1, 5]] {
        let sandbox = Sandbox::new();
        sandbox.bench("", "");
        for (card, runs) in (0..).zip(runs) {
            sandbox.fake.set(&State::with([Gpu::h100(card)]));
            sandbox
                .run(&format!("rebaseline --add --runs {runs}"))
                .exits(0);
        }
        let text = sandbox.read(FILE);
        assert!(
            text.contains("noise: 0%") && text.contains("runs: 5"),
            "{text}"
        );
    }
}

#[test]
fn a_tail_is_recorded_and_rewritten_when_it_moves() {
    let sandbox = Sandbox::new();
    for (tail, action, ratio) in [
        (13, "added", Some("1.1")),
        (40, "updated", Some("2")),
        (41, "kept", Some("2")),
        (10, "updated", Some("1")),
    ] {
        sandbox
            .write(
                "r.json",
                format!(r#"{{"unit": "ms", "samples": [10, 10, 10, {tail}]}}"#),
            )
            .run("rebaseline --results r.json")
            .exits(0)
            .says(action);
        let text = sandbox.read(FILE);
        let stored = text
            .split_once("mean_ratio: ")
            .and_then(|(_, rest)| rest.split([',', '}']).next());
        assert_eq!(stored, ratio);
    }
}

#[test]
fn prune_removes_a_skipped_baseline_only_of_this_subtype() {
    let sandbox = Sandbox::new();
    sandbox.results("r.json", &[("gone", 1.0), ("a", 1.0)]);
    sandbox.run("rebaseline --results r.json").exits(0);
    sandbox
        .run("rebaseline --results r.json --any-subtype")
        .exits(0);
    sandbox.write("r.json", r#"{"benchmark": "gone", "skipped": "too large"} {"benchmark": "a", "unit": "ms", "value": 1}"#);
    sandbox
        .run("rebaseline --results r.json --prune --any-subtype")
        .exits(0);
    sandbox.run("rebaseline --results r.json").exits(0);
    assert!(sandbox.read(FILE).contains("gone"));
    sandbox
        .run("rebaseline --results r.json --prune --filter gone")
        .exits(0)
        .says("pruned");
    assert!(!sandbox.read(FILE).contains("gone"));
    assert!(sandbox.read("baselines/any.yaml").contains("gone"));
}

#[test]
fn prune_spares_what_this_machine_cannot_run() {
    let sandbox = Sandbox::new();
    sandbox
        .bench(
            "[[benchmark]]\nname = 'wide'\ncommand = 'true'\ngpus = 4\noptional = true",
            "",
        )
        .write(
            FILE,
            format!(
                "subtype: {H100}\nbenchmarks:\n  wide/gpus=4:\n    time: {{value: 1, unit: ms}}\n"
            ),
        )
        .run("rebaseline --prune")
        .exits(0);
    assert!(sandbox.read(FILE).contains("wide"));
}

#[test]
fn a_tag_that_no_benchmark_has_is_named() {
    Sandbox::new()
        .config("[[benchmark]]\nname = 'a'\ntags = ['small', 'large']\ncommand = 'cat r.json'")
        .results("r.json", &[("x", 1.0)])
        .run("rebaseline --tag small --tag lrage")
        .exits(0)
        .says("unknown tag `lrage`; did you mean `large`?");
}
