//! Reports as Markdown that fits a pull request's comment.

use indexmap::{IndexMap, IndexSet};

use super::advice::next_steps;
use super::escape::{self, block, code, prose};
use super::words::{
    acceptance, amounts, change, geometric_mean, is_failing, percent, setting, source, subtype,
    summary, tally, verdict,
};
use super::{commands, cost, explanation};
use crate::model::{Change, Finding, Fleet, Outcome, Report, Verdict};

/// A comment holds 65,536 bytes. The rest is left for what `publish` adds.
const LIMIT: usize = 62_000;
/// A note that more rows than this have is given once, below their table.
const MOST_REPEATS: usize = 2;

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
    format!("{outcome}{place}: {}", summary(reports))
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
    /// Whether every check took its thresholds from the base branch.
    has_base_thresholds: bool,
    accepted: Vec<String>,
    sections: Vec<Section<'a>>,
}

/// The reports of one subtype.
#[derive(Default)]
struct Section<'a> {
    reports: Vec<&'a Report>,
    notable: Vec<&'a Finding>,
    passes: Vec<&'a Finding>,
    /// What to do next, as Markdown.
    steps: IndexSet<String>,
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
            for step in next_steps(report, changes) {
                let mut text = step.written(prose, escape::command);
                if let Some(config) = &step.config {
                    text += &format!("\n\n{}", block("toml", config));
                }
                section.steps.insert(text);
            }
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
                    .then(b.blocks.cmp(&a.blocks))
                    .then(b.worsening().total_cmp(&a.worsening()))
            });
        }
        let sections = sections.into_values().collect();
        let takes_thresholds = |report: &Report| {
            report
                .invocation
                .check
                .iter()
                .any(|it| it == "--thresholds-from")
        };
        Self {
            has_base_thresholds: !reports.is_empty() && reports.iter().all(takes_thresholds),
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
        let edits_title = if self.has_base_thresholds {
            "This change edits its own gate. The base branch's thresholds apply until it is merged"
        } else {
            "This change edits its own gate"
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
            titled(edits_title, some(self.changes, room.rows, edit)),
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
        let steps = Vec::from_iter(&self.steps);
        let commands = distinct(&|report| vec![commands::check(report)]);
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
            some(&distinct(&why), few, |list| format!("{list}\n")),
            some(
                &distinct(&|report| Vec::from_iter(geometric_mean(report))),
                few,
                |line| format!("{}.\n", prose(line)),
            ),
            some(&errors, few, |error| block("text", error)),
            some(&distinct(&|report| report.warnings.clone()), few, |text| {
                super::escape::item("Warning: ", text)
            }),
            some(&steps, few, |step| format!("- {step}\n")),
            if self.passes.is_empty() {
                String::new()
            } else {
                folded(&tally(self.passes.iter().copied()), &passes)
            },
            some(
                &distinct(&|report| report.cost.iter().map(cost::line).collect()),
                few,
                |line| format!("<sub>{}.</sub>\n", prose(line)),
            ),
            folded(
                "Reproduce",
                &some(&commands, few, |command| block("sh", command)),
            ),
        ]
    }
}

/// A list for each slowdown of which anything is known, and one of the commits.
fn why(report: &Report) -> Vec<String> {
    let items = |lines: &[String]| {
        lines
            .iter()
            .map(|line| format!("- {}\n", prose(line)))
            .collect()
    };
    let mut lists = Vec::new();
    for account in explanation::accounts(report) {
        let title = format!(
            "Why {} {}",
            code(&account.id.benchmark),
            code(&account.id.metric)
        );
        lists.push(titled(&title, items(&account.lines)));
    }
    if !report.commits.is_empty() {
        lists.push(titled(
            "Commits since the base",
            items(&explanation::commits(report)),
        ));
    }
    lists
}

/// One edit as an item of a list.
fn edit(change: &Change) -> String {
    match (change.from.as_deref(), change.to.as_deref()) {
        (None, Some(Change::PRESENT)) | (Some(Change::PRESENT), None) => {
            format!("- {}\n", prose(&change.to_string()))
        }
        (from, to) => {
            let [from, to] = [from, to].map(|value| value.map_or("none".into(), escape::value));
            format!("- {}: {from} → {to}\n", code(&change.setting))
        }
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
    let shown = &findings[..most.min(findings.len())];
    let mut by_note: IndexMap<&str, usize> = IndexMap::new();
    for note in shown.iter().filter_map(|it| it.note.as_deref()) {
        *by_note.entry(note).or_default() += 1;
    }
    by_note.retain(|_, rows| *rows > MOST_REPEATS);
    let mut text = String::new();
    for finding in shown {
        let note = finding
            .note
            .as_deref()
            .map(|note| match by_note.get_index_of(note) {
                Some(index) => format!("note {}", index + 1),
                None => prose(note),
            });
        text += &row(finding, note);
    }
    for (index, note) in by_note.keys().enumerate() {
        text += &format!("\nNote {}: {}\n", index + 1, prose(note));
    }
    if text.is_empty() {
        text
    } else {
        format!("{HEADER}{text}")
    }
}

fn row(finding: &Finding, note: Option<String>) -> String {
    let [value, baseline] = amounts(finding).map(|amount| amount.as_deref().map(prose));
    let verdict = if is_failing(finding) {
        format!("**{}**", verdict(finding))
    } else {
        verdict(finding)
    };
    let note = note.map(|note| format!("<br>{note}")).unwrap_or_default();
    let cells = [
        Some(verdict),
        Some(code(&finding.id.benchmark) + &note),
        (!finding.id.is_whole()).then(|| code(&finding.id.metric)),
        value,
        baseline,
        change(finding),
        finding.threshold.map(percent),
        (finding.runs > 0).then(|| finding.runs.to_string()),
        source(finding).as_deref().map(prose),
    ];
    format!("| {} |\n", cells.map(Option::unwrap_or_default).join(" | "))
}
