//! `--against` and `--against-dir`.

use serde_json::json;

use crate::sandbox::{H100, Sandbox};

/// A repository whose one commit takes 100 ms. Each build and run notes its `side` in `log`.
fn repository(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let log = sandbox.path("log").display().to_string();
    sandbox
        .bench("", &format!("echo $(cat side) >>{log}\n{script}"))
        .write("side", "base");
    sandbox.config(&format!(
        "{}build = 'echo built-$(cat side) >>{log}'",
        sandbox.read("perf-gate.toml")
    ));
    sandbox.commit();
    sandbox.write("side", "head");
    sandbox
}

fn logged(sandbox: &Sandbox, word: &str) -> usize {
    sandbox
        .read("log")
        .lines()
        .filter(|line| *line == word)
        .count()
}

fn pool(sandbox: &Sandbox, cards: &str) {
    let entry = format!("{{value: 100, unit: ms, noise: 0.1%, runs: 5, cards: {{{cards}}}}}");
    sandbox.write(
        "baselines/h100.yaml",
        format!("subtype: {H100}\nbenchmarks:\n  bench:\n    time: {entry}\n"),
    );
}

#[test]
fn the_pair_decides_with_no_baseline() {
    let sandbox = repository("");
    assert_eq!(
        sandbox.check("--against HEAD").exits(0).verdicts(),
        ["pass bench"]
    );
    let slower = sandbox
        .ms(102.0)
        .check("--against HEAD --threshold 1%")
        .exits(1)
        .says("base commit")
        .first();
    assert_eq!(
        (&slower["against"], &slower["base"], &slower["baseline"]),
        (&json!("base"), &json!(0.1), &json!(0.1))
    );
    assert_eq!(
        sandbox.ms(50.0).check("--against HEAD").exits(0).verdicts(),
        ["improved bench"]
    );
}

#[test]
fn the_sides_take_balanced_turns() {
    let sandbox = repository("");
    sandbox
        .ms(120.0)
        .check("--against HEAD --explain never")
        .exits(1);
    let log = sandbox.read("log").replace('\n', " ");
    assert!(
        log.starts_with("built-base built-head head base base head base head head base "),
        "{log}"
    );
    assert_eq!(logged(&sandbox, "head"), logged(&sandbox, "base"));
}

#[test]
fn a_warming_machine_favours_neither_side() {
    // Each process run is 2 ms slower than the one before it, whichever side it is.
    let sandbox = repository("echo $((100 + 2 * $(wc -l <$HOME/../log))) >ms");
    let ran = sandbox.check("--against HEAD --threshold 1%");
    assert!(
        ran.first()["runs"].as_u64() > Some(3) && ran.first()["verdict"] != "regressed",
        "{}",
        ran.stdout
    );
}

#[test]
fn the_base_is_built_once_and_aside() {
    let sandbox = repository("");
    let state = || {
        sandbox.git("status --porcelain") + &sandbox.git("worktree list") + &sandbox.git("reflog")
    };
    let before = state();
    sandbox.check("--against HEAD").exits(0);
    sandbox.check("--against HEAD").exits(0);
    assert_eq!(
        (
            logged(&sandbox, "built-base"),
            logged(&sandbox, "built-head")
        ),
        (1, 2)
    );
    assert_eq!((state(), sandbox.read("side")), (before, "head".into()));
}

#[test]
fn other_compiler_flags_build_the_base_again() {
    let mut sandbox = repository("");
    for (flags, builds) in [("-O0", 1), ("-O3", 2), ("-O3", 2)] {
        sandbox = sandbox.env("CXXFLAGS", flags);
        sandbox.check("--against HEAD").exits(0);
        assert_eq!(logged(&sandbox, "built-base"), builds);
    }
}

#[test]
fn a_built_folder_serves_as_the_base() {
    let sandbox = repository("");
    sandbox.git("clone --quiet . home/base");
    sandbox.ms(110.0).check("--against-dir home/base").exits(1);
    assert_eq!(logged(&sandbox, "built-base"), 0);
    sandbox
        .check("--against-dir nowhere")
        .exits(2)
        .says("is not a folder");
}

#[test]
fn a_commit_that_is_not_there_gets_its_cure() {
    let sandbox = repository("");
    sandbox.commit();
    sandbox
        .check("--against mian")
        .exits(2)
        .says("check its spelling");
    sandbox.git(&format!(
        "clone --quiet --depth 1 file://{} home/shallow",
        sandbox.path("").display()
    ));
    sandbox
        .check("--config home/shallow/perf-gate.toml --against HEAD~1")
        .exits(2)
        .says("fetch-depth: 0");
}

#[test]
fn the_base_has_its_own_submodules() {
    let sandbox = repository("cp lib/ms ms");
    sandbox.write("lib/ms", "100").git("-C lib init --quiet");
    let commit_lib =
        || sandbox.git("-C lib add ms") + &sandbox.git("-C lib commit --quiet --message lib");
    commit_lib();
    sandbox.commit();
    sandbox.write("lib/ms", "110");
    commit_lib();
    assert_eq!(
        sandbox.check("--against HEAD").exits(1).first()["base"],
        0.1
    );
}

#[test]
fn a_slowdown_that_the_base_shares_is_inherited() {
    let sandbox = repository("");
    sandbox.baseline().ms(120.0).commit();
    assert_eq!(
        sandbox.check("--against HEAD").exits(0).verdicts(),
        ["inherited bench"]
    );
    assert_eq!(
        sandbox
            .ms(140.0)
            .check("--against HEAD")
            .exits(1)
            .verdicts(),
        ["regressed bench"]
    );
}

#[test]
fn a_stale_baseline_hides_no_slowdown() {
    let sandbox = repository("");
    pool(&sandbox, "a: 99.9, b: 100, c: 100.1");
    sandbox.ms(70.0).commit();
    sandbox.ms(80.0).check("--against HEAD").exits(1);
}

#[test]
fn the_base_runs_even_if_a_pool_shows_a_pass() {
    let sandbox = repository("");
    sandbox.ms(70.0).commit();
    pool(&sandbox, "a: 99.9, b: 100, c: 100.1");
    sandbox.ms(100.0).check("--against HEAD").exits(1);
}

#[test]
fn an_accepted_change_is_held_to_its_new_baseline() {
    let sandbox = repository("");
    sandbox.baseline().commit();
    sandbox.ms(130.0).run("rebaseline --any-subtype").exits(0);
    let accepted = sandbox
        .check("--against HEAD")
        .exits(0)
        .says("moves its baseline from 100 ms to 130 ms");
    assert_eq!(accepted.first()["accepted_from"], 0.1);
    sandbox.ms(150.0).check("--against HEAD").exits(1);
}

#[test]
fn a_benchmark_that_the_base_lacks_is_new() {
    let sandbox = repository("");
    let added = "\n[[benchmark]]\nname = 'added'\ncommand = 'sh bench.sh'";
    sandbox.config(&(sandbox.read("perf-gate.toml") + added));
    assert_eq!(
        sandbox.check("--against HEAD").exits(0).verdicts(),
        ["new added", "pass bench"]
    );
}

#[test]
fn a_base_that_fails_leaves_the_baseline_to_judge() {
    let sandbox = repository("[ $(cat side) = head ] || exit 9");
    sandbox
        .check("--against HEAD")
        .exits(3)
        .says("on the base commit it exited with code 9");
    let ran = sandbox.baseline().check("--against HEAD").exits(0);
    ran.says("passed by a baseline alone");
    sandbox.ms(120.0).check("--against HEAD").exits(1);
}

#[test]
fn the_pair_judges_where_the_clocks_differ_from_the_baselines() {
    let sandbox = repository("");
    sandbox.write(
        "baselines/a.yaml",
        "benchmarks: {bench: {time: {value: 130, unit: ms, clocks: 1590 MHz}}}",
    );
    sandbox.check("").exits(4);
    sandbox.check("--against HEAD").exits(0);
    sandbox.ms(110.0).check("--against HEAD").exits(1);
}

#[test]
fn sizes_that_never_vary_cost_a_regression_no_further_pair() {
    for (size, pairs) in [("4", 5), ("$((4000 + $(wc -l <$LOG) % 3))", 6)] {
        let sandbox = Sandbox::new();
        let log = sandbox.path("home/log");
        let sizes = ["a", "b", "c"].map(|name| {
            format!(r#"echo '{{"metric": "{name}", "unit": "KiB", "value": '{size}'}}'"#)
        });
        let script = format!("LOG={}; echo >>$LOG\n{}", log.display(), sizes.join("\n"));
        sandbox.bench("", &script).commit();
        let report = sandbox.ms(200.0).against_head().exits(1).json();
        assert_eq!(report["results"].as_array().unwrap().len(), 4);
        assert_eq!(report["results"][0]["runs"], pairs, "{report}");
    }
}
