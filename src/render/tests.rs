//! What every format has to show.

use serde_json::{Value, json};

use super::table::BAD;
use super::{annotations, fleet, html, junit, markdown, terminal};
use crate::model::{Fleet, Report};

/// A report that passes, with `fields` in place of its own.
fn report(fields: Value) -> Report {
    let mut all = json!({"version": 1, "outcome": "pass", "results": [{"benchmark": "a", "metric": "time", "verdict": "pass"}]});
    for (key, value) in fields.as_object().unwrap() {
        all[key] = value.clone();
    }
    let mut report: Report = serde_json::from_value(all).unwrap();
    report.sort();
    report
}

/// The texts that have a headline and advice.
fn pages(report: &Report) -> [String; 4] {
    let merged = Fleet {
        version: Report::VERSION,
        outcome: report.outcome,
        problems: Vec::new(),
        changes: report.changes.clone(),
        reports: vec![report.clone()],
    };
    [
        terminal::render(report),
        markdown::report(report),
        html::report(report),
        fleet::render(&merged),
    ]
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in\n{text}");
}

#[test]
fn a_blocking_finding_stands_out_everywhere() {
    let report = report(json!({"outcome": "unfit", "results": [
        {"benchmark": "mild", "metric": "time", "verdict": "unclear", "change": 0.9, "better": "lower"},
        {"benchmark": "grave", "metric": "time", "verdict": "unclear", "blocks": true, "against": "base"},
    ]}));
    for page in pages(&report) {
        assert_has(&page, "2 unclear (1 blocking)");
        assert_has(
            &page,
            "perf-gate rebaseline --filter grave --comment REASON",
        );
        assert_has(&page, "Settle 1 unclear result");
        assert!(page.find("unclear (blocks)").unwrap() < page.find("mild").unwrap());
    }
    assert_has(
        &terminal::render(&report),
        &format!("{BAD}unclear (blocks)"),
    );
    assert_has(&markdown::report(&report), "**unclear (blocks)**");
    assert_has(
        &junit::report(&report),
        "<error message=\"grave time: unclear (blocks)",
    );
    let commands = annotations::render(&report);
    let lines: Vec<_> = commands.lines().collect();
    assert_eq!(lines.len(), 2);
    assert!(lines[0].starts_with("::error") && lines[0].ends_with("grave time: unclear (blocks)"));
}

#[test]
fn dropped_results_are_in_every_headline() {
    let ids =
        ["k/large", "k/huge", "k/vast"].map(|name| json!({"benchmark": name, "metric": "time"}));
    let report = report(json!({"dropped": ids}));
    let headline = "1 pass; dropped: k/large time and 2 more";
    for page in pages(&report) {
        assert_has(&page, headline);
        assert_has(&page, "the loss of 3 results");
        assert!(!page.contains("Nothing to do"));
    }
    assert_has(&annotations::render(&report), "k/vast time: dropped");
    assert_has(&markdown::headline(report.outcome, &[report]), headline);
}

#[test]
fn edits_are_put_to_a_reviewer_and_stay_inert() {
    let changes = json!([
        {"setting": "benchmark csv", "from": "present"},
        {"setting": "command of a", "from": "run", "to": "`x` | y\n# z"},
    ]);
    let plain = report(json!({"changes": changes}));
    for page in pages(&plain) {
        assert_has(&page, "A reviewer should look at the 2 edits");
        assert_has(&page, "This change removes the benchmark csv.");
        assert!(!page.contains("Nothing to do"));
    }
    let page = markdown::report(&plain);
    assert_has(&page, "`run` → <code>&#96;x&#96; &#124; y&#92;n&#35;");
    assert!(!page.contains("thresholds apply"));
    let held =
        report(json!({"changes": changes, "invocation": {"check": ["--thresholds-from", "main"]}}));
    assert_has(&markdown::report(&held), "thresholds apply");
}

#[test]
fn an_accepted_change_is_given_against_the_base_commit() {
    let report = report(
        json!({"results": [{"benchmark": "a", "metric": "time", "verdict": "pass",
        "unit": "s", "value": 3.0, "baseline": 3.0, "base": 2.0, "accepted": "why"}]}),
    );
    for page in pages(&report) {
        assert_has(&page, "measures +50.0% against the base commit");
    }
}

#[test]
fn a_long_command_reaches_markdown_unaltered() {
    let names: Vec<_> = (0..50)
        .map(|n| format!("tests/test_kernels.py::test_gemm[fp16-{n}]"))
        .collect();
    let results: Vec<_> = names
        .iter()
        .map(|name| json!({"benchmark": name, "metric": "time", "verdict": "new"}))
        .collect();
    for page in pages(&report(json!({"results": results}))) {
        for name in &names {
            assert_has(&page, &format!("--filter '{name}'"));
        }
    }
}

#[test]
fn annotations_carry_no_control_character() {
    let report = report(json!({"errors": ["a\u{1b}[8m\0\u{9b}\nb"]}));
    let commands = annotations::render(&report);
    assert!(
        commands.ends_with("::a\\u{1b}[8m\\u{0}\\u{9b}%0Ab\n"),
        "{commands}"
    );
}
