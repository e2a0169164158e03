//! What a check costs, `--budget`, and the terminal's view of a large suite.

use crate::sandbox::Sandbox;

#[test]
fn a_budget_that_ends_before_a_benchmark_is_compared_does_not_pass() {
    for (build, script) in [
        ("build = 'sleep 600'", ""),
        ("", "[ $PERF_GATE_SIDE = head ] || sleep 600"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.bench("", script).baseline();
        sandbox
            .config(&(sandbox.read("perf-gate.toml") + build))
            .commit();
        let ran = sandbox.check("--against HEAD --budget 2s").exits(4);
        assert_eq!(ran.verdicts(), ["skipped bench"]);
        ran.says("the time of --budget ran out before bench could be measured");
    }
}

#[test]
fn every_report_says_what_the_check_took() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").baseline();
    let ran = sandbox.run("check --json r.json --markdown r.md --html r.html");
    for text in [
        ran.exits(0).stdout,
        sandbox.read("r.md"),
        sandbox.read("r.html"),
    ] {
        assert!(
            text.contains("Took ") && text.contains(" and 2 process runs"),
            "{text}"
        );
    }
    let report: serde_json::Value = serde_json::from_str(&sandbox.read("r.json")).unwrap();
    let (all, own) = (&report["cost"], &report["cost"]["entries"]["bench"]);
    assert_eq!(
        (&all["process_runs"], &own["process_runs"]),
        (&2.into(), &2.into())
    );
    assert!(
        all["seconds"].as_f64() > own["seconds"].as_f64() && own["seconds"].as_f64() > Some(0.0)
    );
}

#[test]
fn a_large_suite_is_folded_fits_the_terminal_and_shows_a_broad_slowdown() {
    let sandbox = Sandbox::new();
    let long = format!("cub/{}", "Elements=268435456,".repeat(5));
    let mut names: Vec<_> = (0..41).map(|n| format!("case{n}")).collect();
    names.insert(0, long.clone());
    let write = |file, ms| {
        let times: Vec<_> = names.iter().map(|name| (name.as_str(), ms)).collect();
        sandbox.results(file, &times);
    };
    write("before.json", 100.0);
    sandbox.run("rebaseline --results before.json").exits(0);
    write("after.json", 104.0);
    sandbox.write(
        "after.json",
        sandbox.read("after.json").replacen("104.0", "104.5", 1),
    );

    let ran = sandbox.run("check --results after.json").exits(0);
    assert!(
        ran.stdout.lines().all(|line| line.chars().count() <= 120),
        "{}",
        ran.stdout
    );
    assert!(!ran.stdout.contains("Nothing to do"));
    ran.says(&long)
        .says("... and 37 more: pass, from +4.0% to +4.0%")
        .says("Geometric mean of 42 timings: +4.0% in time; 42 got worse")
        .says("The suite is 4.0% slower as a whole");
}

#[test]
fn a_budget_does_not_waive_min_runs() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("min_runs = 3", "[ -e ran ] && sleep 600; touch ran")
        .baseline();
    let ran = sandbox.check("--budget 3s").exits(4);
    ran.says("the time of --budget ran out before")
        .says("a run was stopped");
}
