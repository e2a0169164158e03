//! A change cannot ease its own check, or lose coverage, without the report saying so.

use crate::sandbox::{H100, Sandbox};

/// A repository whose one commit takes this long, and has this null-subtype baseline.
fn repository(ms: f64, baseline: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").ms(ms);
    set_baseline(&sandbox, "baselines/any.yaml", baseline);
    sandbox.commit();
    sandbox
}

fn set_baseline(sandbox: &Sandbox, path: &str, fields: &str) {
    let text = format!("benchmarks:\n  bench:\n    time: {{unit: ms, {fields}}}\n");
    sandbox.write(path, text);
}

#[test]
fn edits_of_the_config_are_listed() {
    for (line, words) in [
        ("threshold = '90%'", "90%"),
        ("better = 'higher'", "higher"),
        ("optional = true", "optional"),
        ("env = { SIZE = 'small' }", "SIZE"),
    ] {
        let sandbox = repository(100.0, "value: 100");
        sandbox.config(&(sandbox.read("perf-gate.toml") + line));
        let changes = sandbox.check("--against HEAD").json()["changes"].to_string();
        assert!(changes.contains(words), "{line}: {changes}");
    }
}

#[test]
fn an_edited_command_is_listed() {
    let sandbox = repository(100.0, "value: 100");
    sandbox.write("small.sh", sandbox.read("bench.sh"));
    sandbox.config(
        &sandbox
            .read("perf-gate.toml")
            .replace("bench.sh", "small.sh"),
    );
    let ran = sandbox.run("check --against HEAD").exits(0);
    assert!(!ran.stdout.contains("Nothing to do"), "{}", ran.stdout);
    ran.says("`sh small.sh`").says("A reviewer should look");
}

#[test]
fn one_cards_figure_is_listed() {
    let sandbox = repository(100.0, "value: 100, cards: {a: 99, b: 100, c: 101}");
    let moved = "value: 100, cards: {a: 99, b: 100, c: 130}";
    set_baseline(&sandbox, "baselines/any.yaml", moved);
    let changes = sandbox.check("--against HEAD").json()["changes"].to_string();
    assert!(changes.contains("130"), "{changes}");
}

#[test]
fn only_this_changes_reason_accepts_a_slowdown() {
    let old = "value: 100, accepted: last year";
    let sandbox = repository(80.0, old);
    sandbox.ms(100.0).check("--against HEAD").exits(1);
    // Git does not track this folder, so nothing shows that the change wrote its reason.
    set_baseline(&sandbox, "home/stored/any.yaml", old);
    let untracked = "--against HEAD --baselines home/stored";
    sandbox.check(untracked).exits(1);
    set_baseline(
        &sandbox,
        "baselines/any.yaml",
        "value: 100, accepted: exact",
    );
    sandbox.check("--against HEAD").exits(0).says("exact");
}

#[test]
fn a_rebaseline_on_main_is_not_the_branchs_acceptance() {
    let sandbox = repository(100.0, "value: 150");
    sandbox.git("branch topic");
    set_baseline(&sandbox, "baselines/any.yaml", "value: 100");
    sandbox.commit();
    sandbox.git("checkout --quiet topic");
    sandbox.ms(150.0).check("--against main").exits(1);
}

#[test]
fn a_branch_that_is_behind_main_can_take_its_merge_base() {
    let sandbox = repository(100.0, "value: 100");
    sandbox.git("branch topic");
    sandbox.ms(80.0).commit();
    sandbox.git("checkout --quiet topic");
    sandbox.commit();
    sandbox.check("--against main").exits(1).says("main...");
    sandbox.check("--against main...").exits(0);
}

#[test]
fn nothing_is_inherited_from_a_base_that_is_within_the_threshold() {
    let sandbox = repository(102.0, "value: 100");
    let ran = sandbox.ms(106.0).check("--against HEAD").exits(0);
    assert_eq!(ran.verdicts(), ["pass bench"]);
}

#[test]
fn a_skip_of_what_this_subtype_has_measured_is_missing() {
    let sandbox = Sandbox::new();
    let run = |rest: &str| format!(r#"{{"name": "a", "run_type": "iteration", {rest}}}"#);
    let file = |run: String| format!(r#"{{"context": {{}}, "benchmarks": [{run}]}}"#);
    let measured = r#""real_time": 1, "cpu_time": 1, "iterations": 1, "time_unit": "ms""#;
    let skipped = r#""skipped": true, "skip_message": "too little memory""#;
    sandbox.write("old.json", file(run(measured)));
    sandbox.write("new.json", file(run(skipped)));
    sandbox.run("rebaseline --results old.json").exits(0);
    let ran = sandbox.check("--results new.json").exits(3).says(H100);
    assert_eq!(ran.verdicts(), ["missing a"]);
}

#[test]
fn a_mean_that_moved_far_more_than_the_median_is_no_pass() {
    let sandbox = Sandbox::new();
    let samples = |tail| format!(r#"{{"unit": "ms", "samples": [10, 10, 10, {tail}, {tail}]}}"#);
    sandbox.write("old.json", samples(10));
    sandbox.write("new.json", samples(100));
    sandbox.run("rebaseline --results old.json").exits(0);
    let ran = sandbox.check("--results new.json").exits(4);
    ran.says("the mean of its samples moved by +450%");
    sandbox.write(
        "baselines/H100_80GB_HBM3.yaml",
        sandbox
            .read("baselines/H100_80GB_HBM3.yaml")
            .replace("warm_mean_ratio: 1", "threshold: 5%"),
    );
    sandbox
        .check("--results new.json")
        .exits(0)
        .says("no `warm_mean_ratio`");
}

#[test]
fn one_result_file_with_a_large_slowdown_does_not_pass() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..100).map(|n| format!("b{n}")).collect();
    let write = |file: &str, first: f64, others: f64| {
        let mut times: Vec<_> = names.iter().map(|name| (name.as_str(), others)).collect();
        times[0].1 = first;
        sandbox.results(file, &times);
    };
    let rebaseline = |times: [f64; 5]| {
        for (index, ms) in times.into_iter().enumerate() {
            write(&format!("run{index}.json"), ms, ms);
        }
        let line = "rm -rf baselines; $0 rebaseline --results run*.json";
        sandbox.shell(line).exits(0);
    };
    write("new.json", 125.0, 100.0);
    rebaseline([97.5, 100.0, 99.0, 102.5, 101.0]);
    sandbox.check("--results new.json").exits(1);
    rebaseline([94.0, 100.0, 97.0, 106.0, 103.0]);
    let ran = sandbox.check("--results new.json").exits(4);
    ran.says("give --results a file for each run");
}

#[test]
fn a_tag_that_matches_nothing_is_named() {
    let sandbox = repository(100.0, "value: 100");
    sandbox.config(&(sandbox.read("perf-gate.toml") + "tags = ['small']"));
    sandbox.check("--tag small --tag lrage").says("lrage");
}
