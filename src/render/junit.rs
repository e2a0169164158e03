//! JUnit XML, which GitLab and Jenkins show: a suite for each report, a case for each metric.

use quick_junit::{NonSuccessKind, Report as Document, TestCase, TestCaseStatus, TestSuite};

use super::escape::hiding_commands;
use super::explanation;
use super::words::{describe, is_blocking, label};
use crate::model::text::printable;
use crate::model::{Finding, Fleet, Outcome, Report, Verdict};

/// Renders one check as JUnit XML.
pub fn report(report: &Report) -> String {
    document(std::slice::from_ref(report), &[], report.outcome)
}

/// Renders a fleet's merged reports as JUnit XML.
pub fn fleet(fleet: &Fleet) -> String {
    document(&fleet.reports, &fleet.problems, fleet.outcome)
}

fn document(reports: &[Report], problems: &[String], outcome: Outcome) -> String {
    let mut document = Document::new("perf-gate");
    for report in reports {
        let name = label(report);
        let mut suite = TestSuite::new(text(&name));
        let accounts = explanation::accounts(report);
        for finding in &report.results {
            let why = accounts.iter().find(|account| *account.id == finding.id);
            suite.add_test_case(case(finding, why.map_or(&[], |it| &it.lines), &name));
        }
        // Everything that fails the check must appear, even if it is not the verdict of any metric.
        let cancelled =
            (report.outcome == Outcome::Cancelled).then(|| "the check was cancelled".into());
        let messages = report
            .unfit
            .iter()
            .chain(&report.unreadable)
            .chain(&report.errors)
            .chain(&cancelled);
        if outcome != Outcome::Pass {
            suite.add_test_cases(errors(messages, &name));
        }
        document.add_test_suite(suite);
    }
    if let Some(case) = errors(problems.iter(), "fleet") {
        let mut suite = TestSuite::new("fleet");
        suite.add_test_case(case);
        document.add_test_suite(suite);
    }
    hiding_commands(document.to_string().expect("writing to a string"), "&#91;")
}

/// Escapes or replaces the characters that XML cannot hold: control characters, U+FFFE and U+FFFF.
fn text(text: &str) -> String {
    printable(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}

fn case(finding: &Finding, why: &[String], suite: &str) -> TestCase {
    let mut status = match finding.verdict {
        Verdict::Regressed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Failed | Verdict::Missing => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Unclear if is_blocking(finding) => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
        Verdict::Unclear | Verdict::New | Verdict::Skipped => TestCaseStatus::skipped(),
        Verdict::Inherited | Verdict::Improved | Verdict::Pass => TestCaseStatus::success(),
    };
    let account = text(&describe(finding));
    let lines = [account.clone()]
        .into_iter()
        .chain(why.iter().map(|line| text(line)));
    status
        .set_message(&account)
        .set_description(Vec::from_iter(lines).join("\n"));
    let mut case = TestCase::new(text(&finding.id.to_string()), status);
    case.set_classname(text(suite)).set_system_out(account);
    case
}

fn errors<'a>(messages: impl Iterator<Item = &'a String>, suite: &str) -> Option<TestCase> {
    let lines: Vec<_> = messages
        .flat_map(|message| message.lines())
        .map(text)
        .collect();
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status
        .set_message(lines.first()?)
        .set_description(lines.join("\n"));
    let mut case = TestCase::new("the check as a whole", status);
    case.set_classname(text(suite));
    Some(case)
}
