//! Commands with `{cases}`, whose runs are narrowed to the cases in doubt.

use serde_json::Value;

use crate::sandbox::Sandbox;

/// It logs its side and its cases. A case takes what its line in `times` says, in the second column if it runs alone.
const HARNESS: &str = r#"echo "$PERF_GATE_SIDE $*" >> $PERF_GATE_HEAD_ROOT/log
while read name whole alone; do
    if [ "$1" = all ]; then ms=$whole; else ms=${alone:-$whole}; fi
    case " $* " in *" $name "* | " all ") echo '{"benchmark": "'$name'", "unit": "ms", "value": '$ms'}' ;; esac
done < times"#;

/// The cases `c0` to `c11` at 100 ms, but for these times of `c3`.
fn times(of_c3: &str) -> String {
    let line = |n| format!("c{n} {}\n", if n == 3 { of_c3 } else { "100" });
    (0..12).map(line).collect()
}

fn suite(of_c3: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(
        "[[benchmark]]\nname = 's'\ncommand = 'sh bench.sh {cases}'\nall_cases = ['all']\nformat = 'json'\n",
    );
    sandbox
        .write("bench.sh", HARNESS)
        .write("times", times(of_c3))
        .commit();
    sandbox
}

/// How many runs there have been of all cases, and of `c3` alone. The log then starts anew.
fn runs(sandbox: &Sandbox) -> (usize, usize) {
    let log = sandbox.read("log");
    sandbox.write("log", "");
    let counts = (log.matches(" all\n").count(), log.matches(" c3\n").count());
    assert_eq!(log.lines().count(), counts.0 + counts.1, "{log}");
    counts
}

fn c3(report: &Value) -> &Value {
    let mut results = report["results"].as_array().unwrap().iter();
    results.find(|it| it["benchmark"] == "s/c3").unwrap()
}

#[test]
fn an_innocent_change_takes_two_pairs_or_one_with_the_noise_on_record() {
    let sandbox = suite("100");
    let report = sandbox.check("--against HEAD").exits(0).json();
    assert_eq!(runs(&sandbox), (4, 0));
    assert_eq!(report["cost"]["process_runs"], 4);
    assert_eq!(report["cost"]["entries"]["s"]["case_runs"], 48);

    sandbox.run("rebaseline").exits(0);
    assert_eq!(runs(&sandbox), (5, 0));
    sandbox.commit();
    sandbox.check("--against HEAD").exits(0);
    assert_eq!(runs(&sandbox), (2, 0));
}

#[test]
fn only_the_slowed_case_runs_again_and_its_two_kinds_of_run_stay_apart() {
    let sandbox = suite("100 80");
    sandbox.write("times", times("110 88"));
    let ran = sandbox
        .check("--against HEAD --explain never")
        .exits(1)
        .says("in doubt: s/c3");
    let report = ran.json();
    let case = c3(&report);
    assert_eq!(
        runs(&sandbox),
        (4, 2 * case["runs"].as_u64().unwrap() as usize)
    );
    assert_eq!(
        (&case["narrowed"], &case["value"], &case["base"]),
        (&true.into(), &0.088.into(), &0.08.into())
    );

    // A baseline from this report must fit whole runs.
    sandbox
        .write("report.json", ran.stdout)
        .run("rebaseline --results report.json")
        .exits(0);
    assert_eq!(c3(&sandbox.check("").exits(0).json())["baseline"], 0.11);
}

#[test]
fn narrowed_pairs_that_agree_with_the_whole_ones_add_to_them() {
    let sandbox = suite("100 101");
    sandbox.write("times", times("110 111"));
    // Ranks alone show a slowdown among twelve timings after seven pairs.
    for (flags, pairs) in [("", 7), (" --max-runs 5", 5)] {
        let flags = format!("--against HEAD --explain never{flags}");
        let report = sandbox.check(&flags).exits(1).json();
        assert_eq!(runs(&sandbox), (4, 2 * (pairs - 2)));
        let count = |key: &str| c3(&report)[key].as_array().unwrap().len();
        assert_eq!(
            ["figures", "base_figures", "whole_figures"].map(count),
            [pairs, pairs, 2]
        );
    }
}

/// Makes `c3` take these times in the head's first runs.
fn start_with(sandbox: &Sandbox, times: &str) {
    let early = format!(
        r#"[ $PERF_GATE_SIDE$name = headc3 ] && early=$(echo {times} - | cut -d ' ' -f $(grep -c ^head log))
    case $early in [0-9]*) ms=$early early= ;; esac
    case " $* ""#
    );
    sandbox.write("bench.sh", HARNESS.replace(r#"case " $* ""#, &early));
}

#[test]
fn noisy_whole_pairs_that_are_all_slower_are_not_outvoted() {
    let sandbox = suite("100");
    sandbox.write("times", times("125 100"));
    start_with(&sandbox, "120 150");
    sandbox
        .check("--against HEAD --explain never")
        .exits(1)
        .says("whole runs decided");
}

#[test]
fn one_stalled_whole_run_is_cleared_by_narrowed_pairs() {
    let sandbox = suite("100");
    start_with(&sandbox, "100 800");
    let report = sandbox.check("--against HEAD").exits(0).json();
    assert_eq!(c3(&report)["whole_figures"][1]["median"], 0.8);
    assert_eq!(runs(&sandbox), (4, 6));
}

#[test]
fn a_slowdown_that_shows_only_among_the_other_cases_is_still_caught() {
    let sandbox = suite("100");
    sandbox.write("times", times("110 100"));
    let report = sandbox.check("--against HEAD").exits(1).json();
    assert!(
        c3(&report)["note"]
            .as_str()
            .unwrap()
            .contains("whole runs decided")
    );
    sandbox.check("--against HEAD --filter s/c3").exits(1);
}

#[test]
fn a_baseline_is_never_held_against_a_case_that_ran_alone() {
    let sandbox = suite("100 80");
    sandbox.run("rebaseline").exits(0);
    sandbox.write("times", times("115 92"));
    sandbox.check("").exits(1);
    sandbox.check("--filter s/c3").exits(1);
    assert_eq!(runs(&sandbox).1, 0);
}

#[test]
fn whole_runs_take_over_from_a_harness_that_does_not_narrow() {
    for (sabotage, cause) in [
        ("[ $1 = all ] || exit 4", "it exited with code 4"),
        ("[ $1 = all ] || set -- c5", "s/c3 was asked for"),
        ("set -- all", "it ran every case"),
    ] {
        let sandbox = suite("100");
        sandbox
            .write("bench.sh", format!("{sabotage}\n{HARNESS}"))
            .commit();
        sandbox.write("times", times("110"));
        let ran = sandbox.check("--against HEAD").exits(1).says(cause);
        assert_eq!(c3(&ran.json())["narrowed"], Value::Null);
    }
}

#[test]
fn a_base_whose_command_cannot_narrow_keeps_both_sides_whole() {
    let sandbox = suite("100 80");
    let config = sandbox.read("perf-gate.toml");
    sandbox
        .config("[[benchmark]]\nname = 's'\ncommand = 'sh bench.sh all'")
        .commit();
    sandbox.config(&config).write("times", times("110 88"));
    sandbox.check("--against HEAD").exits(1);
    assert_eq!(runs(&sandbox).1, 0);
}

#[test]
fn a_filter_narrows_after_one_whole_pair_or_at_once_by_the_baselines() {
    let sandbox = suite("100");
    sandbox.check("--against HEAD --filter s/c3").exits(0);
    assert_eq!(runs(&sandbox), (2, 4));

    sandbox.run("rebaseline").exits(0);
    sandbox.commit();
    sandbox.write("log", "").write("times", times("200"));
    sandbox
        .check("--against HEAD --filter s/c3 --explain never")
        .exits(1);
    assert_eq!(runs(&sandbox), (0, 10));
}

#[test]
fn a_rebaseline_of_one_case_narrows_unless_the_case_then_differs() {
    for (of_c3, expected) in [("100", (1, 5)), ("100 80", (5, 5))] {
        let sandbox = suite(of_c3);
        sandbox.run("rebaseline --filter s/c3").exits(0);
        assert_eq!(runs(&sandbox), expected);
        assert_eq!(c3(&sandbox.check("").exits(0).json())["baseline"], 0.1);
    }
}

#[test]
fn a_bisection_follows_the_case_alone() {
    let sandbox = suite("100");
    let good = sandbox.git("rev-parse HEAD");
    sandbox.commit();
    let culprit = sandbox.write("times", times("200")).commit();
    sandbox.commit();
    let ran = sandbox.run(&format!("bisect --good {good} --bad HEAD --json -"));
    assert_eq!(ran.json()["culprit"], culprit);
    assert_eq!(runs(&sandbox).0, 4);
}

#[test]
fn spare_shards_split_the_cases_and_judge_each_once() {
    let sandbox = suite("100");
    let judged = || {
        let mut all = Vec::new();
        for shard in ["1/3", "2/3", "3/3"] {
            all.extend(
                sandbox
                    .check(&format!("--against HEAD --shard {shard}"))
                    .verdicts(),
            );
        }
        all.sort();
        all
    };
    let mut expected: Vec<_> = (0..12).map(|n| format!("pass s/c{n}")).collect();
    expected.sort();
    assert_eq!(judged(), expected);

    // With baselines, only the first shard runs every case, and finds the one that has none.
    sandbox.run("rebaseline --filter s/c[!3]*").exits(0);
    sandbox.commit();
    sandbox.write("log", "");
    assert_eq!(judged(), expected);
    assert_eq!(sandbox.read("log").matches(" all\n").count(), 2);
}

#[test]
fn a_case_stays_in_its_shard_and_only_like_shards_merge() {
    let sandbox = suite("100");
    sandbox.run("rebaseline").exits(0);
    sandbox.commit();
    let paired = sandbox.check("--against HEAD --shard 2/2");
    assert_eq!(paired.verdicts(), sandbox.check("--shard 2/2").verdicts());

    sandbox.write("home/2.json", paired.stdout);
    for (flags, problem) in [
        ("HEAD~1", "against different commits"),
        ("HEAD --filter s/c*", "differ in --filter"),
    ] {
        sandbox.run(&format!(
            "check --shard 1/2 --json home/1.json --against {flags}"
        ));
        sandbox
            .run("merge home/1.json home/2.json")
            .exits(3)
            .says(problem);
    }
}
