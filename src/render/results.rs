//! The terminal's table of a check's results. It folds what needs no attention, and fits its width.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::table::{BAD, SHOWN, style_of, table, width_of};
use super::words::{
    amounts, change, is_failing, mean_and_sd, percent, scale, signed_percent, source, throughput,
    verdict,
};
use crate::model::text::printable;
use crate::model::{Finding, Outcome, Report, Verdict};

/// The width of a CI log, and of most terminals.
const WIDTH: usize = 120;
/// With more results than this that pass, or that are unclear beside a regression, only the worst few of them get a row.
const MOST_PASSES: usize = 20;
const PASSES_WHEN_FOLDED: usize = 5;

const HEADER: [&str; 11] = [
    "verdict",
    "benchmark",
    "metric",
    ">value",
    ">baseline",
    ">change",
    ">threshold",
    ">runs",
    ">mean ± SD",
    ">throughput",
    "baseline of",
];
const BENCHMARK: usize = 1;
/// The columns that give way when the table is too wide, in that order.
const OPTIONAL: [usize; 3] = [8, 10, 9];

type Row = (Style, [String; 11]);

/// The findings in groups of one verdict, each with how many of its first ones get a row.
fn groups(report: &Report) -> impl Iterator<Item = (&[Finding], usize)> {
    let is_alike = |a: &Finding, b: &Finding| a.verdict == b.verdict && a.blocks == b.blocks;
    report.results.chunk_by(is_alike).map(|group| {
        let first = &group[0];
        // Without a regression, an unclear result may be what fails the check.
        let is_beside_regression = report.outcome == Outcome::Regression && !first.blocks;
        let is_minor = first.verdict == Verdict::Pass
            || first.verdict == Verdict::Unclear && is_beside_regression;
        if is_minor && !first.is_accepted() && group.len() > MOST_PASSES {
            (group, PASSES_WHEN_FOLDED)
        } else {
            (group, SHOWN.min(group.len()))
        }
    })
}

/// The findings that get a row.
pub fn shown(report: &Report) -> Vec<&Finding> {
    groups(report)
        .flat_map(|(group, rows)| &group[..rows])
        .collect()
}

/// The table, and a line for each verdict that has more results than rows.
pub fn render(report: &Report) -> String {
    let mut text = fitted(shown(report).into_iter().map(row).collect());
    for (group, rows) in groups(report).filter(|(group, rows)| group.len() > *rows) {
        text += &format!(
            "... and {} more: {}",
            group.len() - rows,
            verdict(&group[0])
        );
        if let (Some(worst), Some(best)) = (group[rows].change, group[group.len() - 1].change) {
            text += &format!(
                ", from {} to {}",
                signed_percent(worst),
                signed_percent(best)
            );
        }
        text.push('\n');
    }
    text
}

/// Drops optional columns until the table fits. If it still does not, long ids get a line of their own.
fn fitted(mut rows: Vec<Row>) -> String {
    for column in OPTIONAL {
        if width_of(HEADER, &rows) > WIDTH {
            for (_, cells) in &mut rows {
                cells[column].clear();
            }
        }
    }
    let excess = width_of(HEADER, &rows).saturating_sub(WIDTH);
    if excess == 0 {
        return table(HEADER, &rows);
    }

    // An id is never cut short, since people paste it into --filter.
    let longest = rows.iter().map(|(_, cells)| cells[BENCHMARK].width()).max();
    let room = longest
        .unwrap_or_default()
        .saturating_sub(excess)
        .max(HEADER[BENCHMARK].len());
    let mut long_ids = Vec::new();
    for (_, cells) in &mut rows {
        let is_long = cells[BENCHMARK].width() > room;
        long_ids.push(is_long.then(|| std::mem::replace(&mut cells[BENCHMARK], "(below)".into())));
    }
    let laid_out = table(HEADER, &rows);
    let mut text = String::new();
    for (line, id) in laid_out.lines().zip([None].into_iter().chain(long_ids)) {
        text += &format!("{line}\n");
        if let Some(id) = id {
            text += &format!("  ↳ {}\n", printable(&id));
        }
    }
    text
}

fn row(finding: &Finding) -> Row {
    let (unit, [value, baseline]) = (scale(finding), amounts(finding));
    let spread = unit
        .as_ref()
        .zip(finding.mean.zip(finding.sd))
        .map(|(unit, (mean, sd))| mean_and_sd(unit, mean, sd));
    let cells = [
        Some(verdict(finding)),
        Some(finding.id.benchmark.to_string()),
        (!finding.id.is_whole()).then(|| finding.id.metric.to_string()),
        value,
        baseline,
        change(finding),
        finding.threshold.map(percent),
        (finding.runs > 0).then(|| finding.runs.to_string()),
        spread,
        throughput(finding),
        source(finding),
    ];
    let style = if is_failing(finding) {
        BAD
    } else {
        style_of(finding.verdict)
    };
    (style, cells.map(Option::unwrap_or_default))
}
