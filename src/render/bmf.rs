//! Bencher Metric Format.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{Finding, Report, Unit};

#[derive(Serialize)]
struct Measure {
    value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    lower_value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upper_value: Option<f64>,
}

/// Every figure of a check. Times are in nanoseconds and `time` is `latency`, as Bencher has them.
pub fn render(report: &Report) -> String {
    let mut benchmarks: BTreeMap<&str, BTreeMap<&str, Measure>> = BTreeMap::new();
    for (finding, measure) in report
        .results
        .iter()
        .filter_map(|finding| Some((finding, measure(finding)?)))
    {
        benchmarks
            .entry(&finding.id.benchmark)
            .or_default()
            .insert(&finding.id.metric, measure);
    }
    let times = report
        .results
        .iter()
        .filter(|it| it.id.metric == "time" && it.unit == Some(Unit::seconds()));
    for finding in times {
        if let Some(measures) = benchmarks
            .get_mut(&*finding.id.benchmark)
            .filter(|all| !all.contains_key("latency"))
        {
            let time = measures.remove("time");
            measures.extend(time.map(|time| ("latency", time)));
        }
    }
    super::json(&benchmarks)
}

/// Converts a finding. With several process runs, the bounds are their lowest and highest medians.
fn measure(finding: &Finding) -> Option<Measure> {
    let scale = if finding.unit.as_ref()?.is_time() {
        1e9
    } else {
        1.0
    };
    let scaled = |value: f64| crate::model::text::round_to(value * scale, 15);
    let figures = if finding.runs > 1 {
        &finding.figures[..]
    } else {
        &[]
    };
    let runs = || figures.iter().map(|figure| scaled(figure.median));
    Some(Measure {
        value: scaled(finding.value?),
        lower_value: runs().reduce(f64::min),
        upper_value: runs().reduce(f64::max),
    })
}
