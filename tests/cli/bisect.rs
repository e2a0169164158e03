//! `bisect`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox};

/// A commit that does not build.
const BROKEN: f64 = 0.0;

/// A commit for each time. Only a build turns it into the file that the benchmark reports.
fn repository(times: &[f64]) -> (Sandbox, Vec<String>) {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", "built").config(
        r#"[[benchmark]]
        name = 'bench'
        build = 'grep -qvx 0 ms && cp ms built'
        command = 'echo "{\"unit\": \"ms\", \"value\": $(cat built)}"'
        "#,
    );
    let commits = times.iter().map(|ms| sandbox.ms(*ms).commit()).collect();
    (sandbox, commits)
}

fn bisect(sandbox: &Sandbox, good: &str, more: &str) -> Ran {
    sandbox.run(format!("bisect --good {good} --bad main --json - {more}").trim())
}

#[test]
fn the_culprit_is_confirmed_against_its_parent_in_checkouts_of_its_own() {
    let (sandbox, commits) = repository(&[
        100.0, 100.0, 100.0, 100.0, 100.0, 110.0, 110.0, 110.0, 110.0,
    ]);
    sandbox.ms(1.0);
    let state = || {
        sandbox.git("status --porcelain") + &sandbox.git("worktree list") + &sandbox.git("reflog")
    };
    let before = state();
    let found = bisect(&sandbox, &commits[0], "")
        .exits(0)
        .says("CULPRIT")
        .says("+10.0% against its parent")
        .json();
    let trials = found["trials"].as_array().unwrap();
    let pair = |trial: &Value| json!([trial["against"], trial["commit"]]);
    assert_eq!(found["culprit"], commits[5]);
    assert_eq!(pair(&trials[0]), json!([commits[0], commits[8]]));
    assert_eq!(
        pair(trials.last().unwrap()),
        json!([commits[4], commits[5]])
    );
    assert_eq!(
        (state(), sandbox.read("ms"), sandbox.path("built").exists()),
        (before, "1".into(), false)
    );
}

#[test]
fn ends_that_are_alike_blame_nobody() {
    let (sandbox, commits) = repository(&[100.0, 150.0, 103.0]);
    let found = bisect(&sandbox, &commits[0], "")
        .exits(0)
        .says("NOT REPRODUCED")
        .json();
    assert_eq!(
        (&found["culprit"], &found["answer"]),
        (&Value::Null, &json!("not_reproduced"))
    );
    assert_eq!(
        bisect(&sandbox, &commits[0], "--threshold 2%")
            .exits(0)
            .json()["culprit"],
        commits[1]
    );
}

#[test]
fn commits_that_do_not_build_are_stepped_over_or_widen_the_answer() {
    let (sandbox, commits) = repository(&[100.0, 100.0, BROKEN, BROKEN, BROKEN, 100.0, 110.0]);
    assert_eq!(
        bisect(&sandbox, &commits[0], "").exits(0).json()["culprit"],
        commits[6]
    );

    let (sandbox, commits) = repository(&[100.0, 100.0, BROKEN, 110.0, 110.0]);
    let found = bisect(&sandbox, &commits[0], "")
        .exits(0)
        .says("RANGE")
        .json();
    assert_eq!(
        json!([found["culprit"], found["from"], found["to"]]),
        json!([null, commits[1], commits[3]])
    );
    assert_eq!(
        bisect(&sandbox, &commits[2], "")
            .exits(3)
            .says("BROKEN")
            .json()["culprit"],
        Value::Null
    );
}

#[test]
fn a_slowdown_that_came_little_by_little_has_no_culprit() {
    let (sandbox, commits) = repository(&Vec::from_iter((100..109).map(f64::from)));
    let found = bisect(&sandbox, &commits[0], "")
        .exits(0)
        .says("little by little")
        .json();
    assert_eq!(
        (&found["culprit"], &found["answer"]),
        (&Value::Null, &json!("range"))
    );
}

#[test]
fn a_merge_is_searched_for_the_commit_that_it_brought() {
    let (sandbox, commits) = repository(&[100.0, 100.0]);
    sandbox.git("checkout --quiet -b topic");
    let topic: Vec<_> = [100.0, 110.0, 110.0]
        .iter()
        .map(|ms| sandbox.ms(*ms).commit())
        .collect();
    sandbox.git("checkout --quiet main");
    sandbox.write("notes", "meanwhile").commit();
    sandbox.git("merge --quiet --no-edit topic");
    assert_eq!(
        bisect(&sandbox, &commits[0], "").exits(0).json()["culprit"],
        topic[1]
    );
}

#[test]
fn a_merge_that_adds_more_than_its_branch_is_the_culprit_itself() {
    let (sandbox, commits) = repository(&[100.0]);
    sandbox.git("checkout --quiet -b topic");
    sandbox.ms(106.0).commit();
    sandbox.git("checkout --quiet main");
    sandbox.git("merge --quiet --no-ff --no-commit topic");
    let merge = sandbox.ms(150.0).commit();
    assert_eq!(
        bisect(&sandbox, &commits[0], "").exits(0).json()["culprit"],
        merge
    );
}

#[test]
fn a_culprit_of_part_of_the_change_points_to_the_rest() {
    let (sandbox, commits) = repository(&[100.0, 110.0, 110.0, 122.0]);
    let rest = format!(
        "with `--good {:.12} --bad {:.12}`\n",
        commits[0], commits[2]
    );
    assert_eq!(
        bisect(&sandbox, &commits[0], "")
            .exits(0)
            .says(&rest)
            .json()["culprit"],
        commits[3]
    );
}

#[test]
fn a_filter_chooses_the_metric_to_follow() {
    let sandbox = Sandbox::new();
    sandbox.config("[[benchmark]]\nname = 'suite'\ncommand = 'cat times'");
    let commits = [(1.0, 1.0), (1.2, 1.0), (1.2, 2.0)]
        .map(|(a, b)| sandbox.results("times", &[("a", a), ("b", b)]).commit());
    assert_eq!(
        bisect(&sandbox, &commits[0], "")
            .exits(0)
            .says("suite/a time regressed too")
            .json()["culprit"],
        commits[2]
    );
    assert_eq!(
        bisect(&sandbox, &commits[0], "--filter */a")
            .exits(0)
            .json()["culprit"],
        commits[1]
    );
    bisect(&sandbox, &commits[0], "--filter none").exits(3);
}

#[test]
fn ends_that_make_no_range_are_refused() {
    let (sandbox, commits) = repository(&[100.0, 110.0]);
    bisect(&sandbox, "main", "")
        .exits(2)
        .says("the same commit");
    bisect(&sandbox, "nothing", "")
        .exits(2)
        .says("names no commit");
    sandbox
        .run(&format!("bisect --good main --bad {}", commits[0]))
        .exits(2)
        .says("ancestor");
}

#[test]
fn a_signal_leaves_what_is_known() {
    let sandbox = Sandbox::new();
    let good = sandbox.bench("", "touch $HOME/started; sleep 60").commit();
    sandbox.commit();
    let running = sandbox.spawn(&format!("bisect --good {good} --json -"));
    sandbox.wait_for("home/started");
    running.signal(Signal::SIGTERM);
    assert_eq!(running.wait().exits(143).json()["answer"], "cancelled");
}
