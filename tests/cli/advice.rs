//! The commands that a report suggests work when pasted, and touch nothing else.

use crate::sandbox::Sandbox;

const CHECK: &str = "check --subtype X --results r.json";
const REBASELINE: &str = "rebaseline --subtype X --results r.json";

/// Runs each command that a failing check suggests, and returns them.
fn follow(sandbox: &Sandbox, check: &str) -> Vec<String> {
    let report = sandbox.run(check);
    assert_ne!(report.code, Some(0), "{}", report.stdout);
    let quoted = report.stdout.split('`').map(String::from);
    let commands: Vec<_> = quoted
        .filter(|it| it.starts_with("perf-gate rebaseline"))
        .collect();
    for command in &commands {
        sandbox
            .shell(&command.replacen("perf-gate", "$0", 1))
            .exits(0);
    }
    sandbox.run(check).exits(0);
    commands
}

#[test]
fn any_id_can_be_accepted_alone() {
    for id in [
        "t[fp16-128]",
        "t[ab]",
        "t*",
        "t?",
        "t{a,b}",
        "t{",
        r"t\a",
        "-t",
        "t\u{1b}\n",
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .results("r.json", &[(id, 100.0), ("ta", 100.0)])
            .run(REBASELINE)
            .exits(0);
        sandbox.results("r.json", &[(id, 200.0), ("ta", 101.0)]);
        follow(&sandbox, CHECK);
        assert!(!sandbox.read("baselines/X.yaml").contains("101"), "{id}");
    }
}

#[test]
fn a_literal_filter_runs_the_benchmark_that_holds_it() {
    let sandbox = Sandbox::new();
    sandbox
        .config("[[benchmark]]\nname = 'suite'\ncommand = 'cat r.json'")
        .results("r.json", &[("t[fp16-128]", 1.0), ("t{", 1.0), ("-t", 1.0)]);
    sandbox.run("rebaseline").exits(0);
    for id in ["suite/t[fp16-128]", "suite/t{"] {
        let ran = sandbox.check(&format!("--filter {id}")).exits(0);
        assert_eq!(ran.verdicts(), [format!("pass {id}")]);
    }
    sandbox
        .run("rebaseline --results r.json --filter -t")
        .exits(0);
}

#[test]
fn each_baseline_is_accepted_in_its_own_file() {
    let sandbox = Sandbox::new();
    sandbox
        .results("r.json", &[("a", 100.0), ("b", 100.0), ("c", 100.0)])
        .run(REBASELINE)
        .exits(0);
    sandbox
        .results("r.json", &[("d", 100.0)])
        .run(&format!("{REBASELINE} --any-subtype"))
        .exits(0);
    sandbox.results(
        "r.json",
        &[("a", 200.0), ("b", 200.0), ("c", 101.0), ("d", 300.0)],
    );
    assert_eq!(follow(&sandbox, CHECK).len(), 2);
    let own = sandbox.read("baselines/X.yaml");
    let any = sandbox.read("baselines/any.yaml");
    assert!(!own.contains("101") && !own.contains("300"), "{own}");
    assert!(any.contains("300") && !any.contains("200"), "{any}");
}

#[test]
fn very_many_benchmarks_are_selected_as_the_check_did() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..60).map(|n| format!("k{n}")).collect();
    let all = |ms| Vec::from_iter(names.iter().map(|name| (name.as_str(), ms)));
    sandbox
        .results("r.json", &all(1.0))
        .run(REBASELINE)
        .exits(0);
    sandbox.results("r.json", &all(2.0));
    let commands = follow(&sandbox, &format!("{CHECK} --filter k* --threshold 9%"));
    assert_eq!(commands, [format!("perf-gate {REBASELINE} --filter 'k*'")]);
}

#[test]
fn accepting_keeps_a_pool() {
    for (subtype, file) in [("X", "baselines/X.yaml"), ("null", "baselines/any.yaml")] {
        let sandbox = Sandbox::new();
        let entry = "{value: 100, unit: ms, noise: 0.1%, runs: 5, cards: {a: 99, b: 100, c: 101}}";
        sandbox
            .write(
                file,
                format!("subtype: {subtype}\nbenchmarks:\n  k:\n    time: {entry}\n"),
            )
            .results("r.json", &[("k", 200.0)]);
        follow(&sandbox, CHECK);
        let text = sandbox.read(file);
        assert!(
            text.contains("noise: 0.1%, runs: 5, cards: {a: 198, b: 200, c: 202}"),
            "{text}"
        );
    }
}
