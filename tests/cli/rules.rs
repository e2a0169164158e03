//! Rules for single cases.

use serde_json::Value;

use crate::sandbox::Sandbox;

/// A repository whose benchmark `s` has the cases `a` and `t[x-1]`. The change sets the second's time.
///
/// `time` is an expression for the shell, in which `n` counts the process runs.
fn suite(rules: &str, time: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = |time: &str| {
        format!(
            "n=$(cat $HOME/n || echo 0); echo $((n + 1)) > $HOME/n
            echo '{{\"benchmark\": \"a\", \"unit\": \"ms\", \"value\": 100}}'
            echo '{{\"benchmark\": \"t[x-1]\", \"unit\": \"ms\", \"value\": '$(({time}))'}}'"
        )
    };
    let benchmark = "max_runs = 8\n[[benchmark]]\nname = 's'\ncommand = 'sh bench.sh'";
    sandbox.config(&format!("{benchmark}\n{rules}\n"));
    sandbox.write("bench.sh", script("100")).commit();
    sandbox.write("bench.sh", script(time));
    sandbox
}

const NOISY: &str = "80 + n / 2 % 2 * 44";

fn second_case(report: &Value) -> &Value {
    let mut results = report["results"].as_array().unwrap().iter();
    results.find(|it| it["benchmark"] == "s/t[x-1]").unwrap()
}

#[test]
fn the_last_rule_that_matches_sets_a_threshold_with_no_baseline() {
    let wide = "[[rule]]\nmatch = 's'\nthreshold = '20%'\n";
    for (more, flags, code) in [
        ("", "", 0),
        ("", " --threshold 5%", 1),
        ("[[rule]]\nmatch = 's/t[x-1]'\nthreshold = '8%'", "", 1),
        ("[[rule]]\nmatch = 's/t*'\nunclear = 'fail'", "", 0),
        (
            "[[rule]]\nmatch = 's/t*'\nthreshold = '8%'\nmetric = 'memory'",
            "",
            0,
        ),
        (
            "[[rule]]\nmatch = 's/t*'\nthreshold = '8%'\nsubtypes = ['H200']",
            "",
            0,
        ),
        (
            "[[rule]]\nmatch = 's/t*'\nthreshold = '8%'\nsubtypes = ['H100*']",
            "",
            1,
        ),
    ] {
        let sandbox = suite(&format!("{wide}{more}"), "110");
        sandbox.check(&format!("--against HEAD{flags}")).exits(code);
    }
}

#[test]
fn a_quarantined_case_is_shown_and_never_rerun_until_its_rule_lapses() {
    let rule =
        |until| format!("[[rule]]\nmatch = 's/t*'\nquarantine = 'two modes'\nuntil = {until}");
    let sandbox = suite(&rule("2999-01-01"), "110");
    let report = sandbox.check("--against HEAD").exits(0).json();
    let case = second_case(&report);
    assert_eq!(
        (&case["verdict"], &case["runs"]),
        (&"skipped".into(), &3.into())
    );
    assert_eq!(case["note"], "in quarantine until 2999-01-01: two modes");
    assert_eq!(case["value"], 0.11);

    let lapsed = suite(&rule("'2020-01-01'"), "110").check("--against HEAD");
    lapsed.exits(1).says("lapsed after 2020-01-01");
}

#[test]
fn rules_come_from_the_base_branch() {
    let sandbox = suite("", "110");
    let rule = "[[rule]]\nmatch = 's/t*'\nquarantine = 'mine'\nuntil = 2999-01-01";
    sandbox.config(&(sandbox.read("perf-gate.toml") + rule));
    let ran = sandbox
        .check("--against HEAD --thresholds-from HEAD")
        .exits(1);
    assert_eq!(ran.json()["changes"][0]["setting"], "the rule for s/t*");
}

#[test]
fn a_rule_can_fail_one_unclear_case() {
    let rule = |pattern| format!("[[rule]]\nmatch = '{pattern}'\nunclear = 'fail'");
    suite(&rule("s/a"), NOISY).check("--against HEAD").exits(0);
    let ran = suite(&rule("s/t*"), NOISY).check("--against HEAD");
    ran.exits(4).says("1 metric stayed unclear, and a rule");
}

#[test]
fn the_rule_that_is_suggested_for_a_noisy_case_settles_it() {
    let sandbox = suite("", NOISY);
    let ran = sandbox.run("check --against HEAD").exits(0).says("unclear");
    let rule = &ran.stdout[ran.stdout.find("[[rule]]").unwrap()..];
    let config = sandbox.read("perf-gate.toml");
    for (rule, verdict) in [
        (rule.to_owned(), "pass"),
        (rule.replace("# q", "q").replace("# u", "u"), "skipped"),
    ] {
        sandbox
            .config(&format!("{config}{rule}"))
            .write("home/n", "0");
        let report = sandbox.check("--against HEAD").exits(0).json();
        assert_eq!(second_case(&report)["verdict"], verdict);
    }
}

#[test]
fn a_rule_that_cannot_work_is_named() {
    for (keys, code, message) in [
        (
            "match = 's/z'\nthreshold = '9%'",
            0,
            "`s/z` matches nothing",
        ),
        ("match = 's'", 2, "sets nothing"),
        ("match = 's'\nquarantine = 'why'", 2, "with no end"),
        (
            "match = 's'\nthreshold = '9%'\nuntil = 'May'",
            2,
            "is a date",
        ),
    ] {
        let sandbox = suite(&format!("[[rule]]\n{keys}"), "100");
        sandbox.check("--against HEAD").exits(code).says(message);
    }
}
