//! Reports as Markdown that fits a pull request's comment.

use indexmap::{IndexMap, IndexSet};

use super::escape::{block, code, prose};
use super::words::{
    acceptance, amounts, command_line, next_steps, percent, setting, signed_percent, source,
    subtype, tally,
};
use crate::model::{Change, Finding, Fleet, Outcome, Report, Verdict};

/// A comment holds 65,536 bytes. The rest is left for what `publish` adds.
const LIMIT: usize = 62_000;

/// Renders one check as Markdown.
pub fn report(report: &Report) -> String {
    Page::new(
        report.outcome,
        std::slice::from_ref(report),
        &[],
        &report.changes,
    )
    .fitted()
}

/// Renders a fleet's merged reports as Markdown.
pub fn fleet(fleet: &Fleet) -> String {
    Page::new(
        fleet.outcome,
        &fleet.reports,
        &fleet.problems,
        &fleet.changes,
    )
    .fitted()
}

/// The outcome, the verdicts, and the subtypes at fault, on one line.
pub fn headline(outcome: Outcome, reports: &[Report]) -> String {
    let at_fault = reports
        .iter()
        .filter(|report| outcome != Outcome::Pass && report.outcome == outcome);
    let subtypes = Vec::from_iter(at_fault.map(subtype).collect::<IndexSet<_>>());
    let place = match subtypes.len() {
        0 => String::new(),
        1..=3 => format!(" on {}", subtypes.join(", ")),
        many => format!(" on {many} subtypes"),
    };
    format!(
        "{outcome}{place}: {}",
        tally(reports.iter().flat_map(|report| &report.results))
    )
}

/// How much of a page is shown.
#[derive(Debug, Clone, Copy)]
struct Room {
    sections: usize,
    /// The most rows that need attention in each section. Other lists get a fraction of this.
    rows: usize,
    passes: usize,
}

struct Page<'a> {
    headline: String,
    problems: &'a [String],
    changes: &'a [Change],
    accepted: Vec<String>,
    sections: Vec<Section<'a>>,
}

/// The reports of one subtype.
#[derive(Default)]
struct Section<'a> {
    reports: Vec<&'a Report>,
    notable: Vec<&'a Finding>,
    passes: Vec<&'a Finding>,
}

impl<'a> Page<'a> {
    fn new(
        outcome: Outcome,
        reports: &'a [Report],
        problems: &'a [String],
        changes: &'a [Change],
    ) -> Self {
        let mut sections: IndexMap<&str, Section> = IndexMap::new();
        let mut accepted = Vec::new();
        for report in reports {
            let section = sections.entry(subtype(report)).or_default();
            section.reports.push(report);
            for finding in &report.results {
                let quiet = matches!(finding.verdict, Verdict::Pass | Verdict::Skipped);
                if quiet {
                    &mut section.passes
                } else {
                    &mut section.notable
                }
                .push(finding);
                accepted.extend(
                    acceptance(finding).map(|how| format!("On {}, {how}", subtype(report))),
                );
            }
        }
        for rows in sections
            .values_mut()
            .flat_map(|section| [&mut section.notable, &mut section.passes])
        {
            rows.sort_by(|a, b| {
                a.verdict
                    .cmp(&b.verdict)
                    .then(b.worsening().total_cmp(&a.worsening()))
            });
        }
        let sections = sections.into_values().collect();
        Self {
            headline: headline(outcome, reports),
            problems,
            changes,
            accepted,
            sections,
        }
    }

    /// Shrinks the page until it fits [`LIMIT`]. It drops passes first, then other rows, then the
    /// least severe sections.
    fn fitted(&self) -> String {
        let mut room = Room {
            sections: self.sections.len(),
            rows: 1000,
            passes: 1000,
        };
        loop {
            let page = self.within(room);
            if page.len() <= LIMIT {
                return page;
            }
            match room {
                Room { passes: 1.., .. } => room.passes = room.passes * 3 / 4,
                Room { rows: 6.., .. }
                | Room {
                    sections: 1,
                    rows: 1..,
                    ..
                } => room.rows = room.rows * 3 / 4,
                Room { sections: 1.., .. } => room.sections = room.sections * 3 / 4,
                _ => return page,
            }
        }
    }

    fn within(&self, room: Room) -> String {
        let edit = |change: &Change| {
            let [from, to] = [&change.from, &change.to]
                .map(|value| value.as_deref().map_or("none".into(), code));
            format!("- {}: {from} → {to}\n", code(&change.setting))
        };
        let mut parts = vec![
            format!("## perf-gate: {}\n", prose(&self.headline)),
            some(self.problems, room.rows, |problem| {
                format!("- **Error:** {}\n", prose(problem))
            }),
            titled(
                "Accepted by this change",
                some(&self.accepted, room.rows, |how| {
                    format!("- {}\n", prose(how))
                }),
            ),
            titled(
                "This change edits its own gate. The base branch's thresholds apply until it is merged",
                some(self.changes, room.rows, edit),
            ),
        ];
        parts.extend(
            self.sections
                .iter()
                .take(room.sections)
                .flat_map(|section| section.parts(room)),
        );
        parts.push(left_out(self.sections.len() - room.sections, "subtypes"));
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

impl Section<'_> {
    fn parts(&self, room: Room) -> Vec<String> {
        let distinct = |of: &dyn Fn(&Report) -> Vec<String>| {
            Vec::from_iter(
                self.reports
                    .iter()
                    .flat_map(|report| of(report))
                    .collect::<IndexSet<_>>(),
            )
        };
        let errors =
            distinct(&|report| [&report.unfit[..], &report.unreadable, &report.errors].concat());
        let failing = self
            .reports
            .iter()
            .any(|report| report.outcome != Outcome::Pass);
        let steps = if failing || !self.notable.is_empty() {
            distinct(&next_steps)
        } else {
            Default::default()
        };
        let commands = distinct(&|report| {
            let flags = report
                .invocation
                .project
                .iter()
                .chain(&report.invocation.check)
                .map(String::as_str);
            vec![command_line(
                ["perf-gate", "check"].into_iter().chain(flags),
            )]
        });
        let few = room.rows.div_ceil(5).min(20);
        let passes = format!(
            "{}\n{}",
            table(&self.passes, room.passes),
            left_out(self.passes.len().saturating_sub(room.passes), "rows")
        );
        vec![
            format!("### {}\n", prose(&setting(self.reports[0]))),
            table(&self.notable, room.rows),
            left_out(self.notable.len().saturating_sub(room.rows), "rows"),
            some(&errors, few, |error| block("text", error)),
            some(&distinct(&|report| report.warnings.clone()), few, |text| {
                format!("- Warning: {}\n", prose(text))
            }),
            some(&steps, few, |step| format!("- {}\n", prose(step))),
            if self.passes.is_empty() {
                String::new()
            } else {
                folded(&tally(self.passes.iter().copied()), &passes)
            },
            folded(
                "Reproduce",
                &some(&commands, few, |command| block("sh", command)),
            ),
        ]
    }
}

fn some<T>(items: &[T], most: usize, show: impl Fn(&T) -> String) -> String {
    let more = left_out(items.len().saturating_sub(most), "items");
    items.iter().take(most).map(show).collect::<String>()
        + if more.is_empty() { "" } else { "\n" }
        + &more
}

fn left_out(count: usize, what: &str) -> String {
    if count == 0 {
        String::new()
    } else {
        format!("_{count} more {what} left out; the JSON report has them all._\n")
    }
}

fn titled(title: &str, body: String) -> String {
    if body.is_empty() {
        body
    } else {
        format!("**{title}:**\n\n{body}")
    }
}

fn folded(summary: &str, body: &str) -> String {
    format!(
        "<details><summary>{summary}</summary>\n\n{}\n\n</details>\n",
        body.trim()
    )
}

fn table(findings: &[&Finding], most: usize) -> String {
    const HEADER: &str = "| Verdict | Benchmark | Metric | Value | Baseline | Change | Threshold | Runs | Against |\n\
                          | --- | --- | --- | ---: | ---: | ---: | ---: | ---: | --- |\n";
    let rows: String = findings
        .iter()
        .take(most)
        .map(|finding| row(finding))
        .collect();
    if rows.is_empty() {
        rows
    } else {
        format!("{HEADER}{rows}")
    }
}

fn row(finding: &Finding) -> String {
    let [value, baseline] = amounts(finding).map(|amount| amount.as_deref().map(prose));
    let loud = matches!(
        finding.verdict,
        Verdict::Regressed | Verdict::Failed | Verdict::Missing
    );
    let verdict = if loud {
        format!("**{}**", finding.verdict)
    } else {
        finding.verdict.to_string()
    };
    let note = finding
        .note
        .as_deref()
        .map(|note| format!("<br>{}", prose(note)))
        .unwrap_or_default();
    let cells = [
        Some(verdict),
        Some(code(&finding.id.benchmark) + &note),
        (!finding.id.is_whole()).then(|| code(&finding.id.metric)),
        value,
        baseline,
        finding.change.map(signed_percent),
        finding.threshold.map(percent),
        (finding.runs > 0).then(|| finding.runs.to_string()),
        source(finding).as_deref().map(prose),
    ];
    format!("| {} |\n", cells.map(Option::unwrap_or_default).join(" | "))
}
