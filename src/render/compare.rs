//! The output of `compare`.

use super::table::{BAD, DOUBTFUL, GOOD, QUIET, paragraphs, remark, table};
use super::words::{amount, mean_and_sd, span};
use crate::analysis::{Basis, CompareReport, Difference, Summary};
use crate::model::text::{printable, round_to};

/// A table of both sides' figures, then each change in words.
pub fn render(report: &CompareReport) -> String {
    let side = |difference: &Difference, name: &str, summary: &Summary| {
        let unit = difference.unit.fitting(difference.a.median);
        let cells = [
            name.into(),
            difference.id.benchmark.to_string(),
            difference.id.metric.to_string(),
            format!("{} {unit}", unit.number(summary.median)),
            summary
                .sd
                .map(|sd| mean_and_sd(&unit, summary.mean, sd))
                .unwrap_or_default(),
            match summary.total {
                Some(total) if summary.samples > 1 => unit.show(total),
                _ => String::new(),
            },
            summary.samples.to_string(),
            summary.runs.to_string(),
        ];
        (QUIET, cells)
    };
    let figures = || {
        let rows = report
            .results
            .iter()
            .flat_map(|it| [side(it, "A", &it.a), side(it, "B", &it.b)]);
        table(
            [
                "",
                "benchmark",
                "metric",
                ">median",
                ">mean ± SD",
                ">total",
                ">samples",
                ">runs",
            ],
            &rows.collect::<Vec<_>>(),
        )
    };
    let changes = report.results.iter().map(|difference| {
        let style = if !difference.is_significant {
            QUIET
        } else if difference.change * difference.better.sign() > 0.0 {
            BAD
        } else {
            GOOD
        };
        remark(
            style,
            &printable(&difference.id.to_string()),
            &sentence(difference),
        )
    });
    let (figures, changes) = rayon::join(figures, || changes.collect());
    let [a, b] = &report.names;
    let parts: [String; 4] = [
        format!("A: {}\nB: {}\n", printable(a), printable(b)),
        figures,
        changes,
        warnings(report)
            .map(|warning| remark(DOUBTFUL, "warning", warning))
            .collect(),
    ];
    paragraphs(parts)
}

/// The report's warnings, plus a caveat if an interval rests on a single process run.
pub fn warnings(report: &CompareReport) -> impl Iterator<Item = &str> {
    let by_samples = report
        .results
        .iter()
        .any(|difference| difference.basis == Some(Basis::Samples));
    let caveat = "with one process run a side, an interval covers only the noise within it; runs often differ by more";
    report
        .warnings
        .iter()
        .map(String::as_str)
        .chain(by_samples.then_some(caveat))
}

/// Describes a change in a sentence that names the quantity, since "26% faster" is ambiguous.
pub fn sentence(difference: &Difference) -> String {
    let Difference {
        unit,
        change,
        better,
        interval,
        ..
    } = difference;
    let (size, up) = (amount(*change), *change > 0.0);
    let times = |ratio: f64| {
        format!(
            "{}x",
            round_to(ratio, if (ratio - 1.0).abs() < 0.05 { 4 } else { 3 })
        )
    };
    let mut fact = if *change == 0.0 {
        "B and A are the same".into()
    } else if unit.is_time() {
        format!(
            "B takes {size} {} time than A ({} the speed)",
            if up { "more" } else { "less" },
            times(1.0 / (1.0 + change))
        )
    } else {
        let (quantity, way) = (
            if unit.is_timed() { "B's rate" } else { "B" },
            if up { "higher" } else { "lower" },
        );
        let judgement = if change * better.sign() > 0.0 {
            "worse"
        } else {
            "better"
        };
        format!(
            "{quantity} is {size} {way} than A ({} as much, which is {judgement})",
            times(1.0 + change)
        )
    };
    match interval {
        Some(interval) => fact += &format!("; 95% interval {}", span(*interval)),
        None => fact += "; too few samples for an interval",
    }
    if difference.is_significant || *change == 0.0 {
        fact
    } else {
        format!("no clear difference: {fact}")
    }
}
