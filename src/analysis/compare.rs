//! Two sets of results side by side, with no verdict.

use std::collections::BTreeSet;

use rayon::iter::Either;
use rayon::prelude::*;

use super::{Basis, CompareReport, Difference, Summary};
use crate::model::{Figure, MetricId, Reading, Readings, Series, WorkloadFacts, nonzero};
use crate::stats::{Estimate, Moments, Sample, Variance, median};

/// Compares each metric of `b` with the same metric of `a`.
pub fn compare(names: [String; 2], a: &Readings, b: &Readings) -> CompareReport {
    let mut report = CompareReport {
        version: 1,
        names,
        results: Vec::new(),
        warnings: Vec::new(),
    };
    let sole_benchmark = |readings: &Readings| {
        let mut names = readings
            .iter()
            .map(|(id, _)| id.benchmark.clone())
            .collect::<BTreeSet<_>>();
        if names.len() == 1 {
            names.pop_first()
        } else {
            None
        }
    };
    // If each side has a single benchmark, compare them even if their names differ, as two data
    // loaders' would.
    let differing_names = sole_benchmark(a)
        .zip(sole_benchmark(b))
        .filter(|(a, b)| a != b);
    let (mut matched, mut pairs) = (BTreeSet::new(), Vec::new());
    for (id, ours) in a.measured() {
        let (theirs, shown) = match &differing_names {
            Some((a, b)) => (
                MetricId::new(b, &id.metric),
                MetricId::new(format!("{a} vs {b}"), &id.metric),
            ),
            None => (id.clone(), id.clone()),
        };
        match b.covering(&theirs) {
            Some((found, Reading::Measured(series))) => {
                matched.insert(found);
                pairs.push((id, shown, ours, series));
            }
            _ => report.warnings.push(format!("{id}: only A has a figure")),
        }
    }
    let (results, refusals): (Vec<_>, Vec<_>) =
        pairs.into_par_iter().partition_map(|(id, shown, a, b)| {
            difference(shown, a, b)
                .map_or_else(|why| Either::Right(format!("{id}: {why}")), Either::Left)
        });
    report.results = results;
    report.warnings.extend(refusals);
    let only_b = b.measured().filter(|(id, _)| !matched.contains(id));
    report
        .warnings
        .extend(only_b.map(|(id, _)| format!("{id}: only B has a figure")));
    for (side, readings) in [("A", a), ("B", b)] {
        for (id, reading) in readings.iter() {
            if let Reading::Failed(cause) = reading {
                report
                    .warnings
                    .push(format!("{id}: failed in {side}: {cause}"));
            }
        }
    }
    let worsening = |difference: &Difference| difference.change * difference.better.sign();
    report
        .results
        .sort_by(|a, b| worsening(b).total_cmp(&worsening(a)));
    report
}

fn difference(id: MetricId, a: &Series, b: &Series) -> Result<Difference, String> {
    if !a.unit.same_kind(&b.unit) {
        return Err(format!("A is in {} and B in {}", a.unit, b.unit));
    }
    if let (Some(ours), Some(theirs)) = (&a.method, &b.method)
        && ours != theirs
    {
        return Err(format!("A was timed by {ours} and B by {theirs}"));
    }
    if let Some(how) = WorkloadFacts::difference(&a.workload, &b.workload) {
        return Err(format!("A and B ran different workloads: {how}"));
    }
    let runs = |series: &Series| {
        Sample::of(
            &series
                .medians()
                .iter()
                .map(|x| nonzero(*x).ln())
                .collect::<Vec<_>>(),
        )
    };
    let (ours, theirs) = (runs(a), runs(b));
    let of_mean = |spread: Variance, sample: Sample| spread.times(1.0 / sample.count as f64);
    let error = match (ours.spread, theirs.spread) {
        (Some(x), Some(y)) => Some((Basis::Runs, of_mean(x, ours) + of_mean(y, theirs))),
        // The side with one run is taken to be as noisy as the other.
        (Some(only), None) | (None, Some(only)) => Some((
            Basis::Runs,
            only.times(1.0 / ours.count as f64 + 1.0 / theirs.count as f64),
        )),
        (None, None) => within_run(&a.figures[0])
            .zip(within_run(&b.figures[0]))
            .map(|(x, y)| (Basis::Samples, x + y)),
    };
    let figures = [a, b].map(|side| side.figures.to_vec());
    let (unit, better, a, b) = (a.unit.clone(), a.better, summary(a), summary(b));
    let ratio = nonzero(b.median) / nonzero(a.median);
    let interval = error.map(|(_, error)| Estimate::new(0.0, error).interval(ratio));
    Ok(Difference {
        id,
        unit,
        better,
        a,
        b,
        change: ratio - 1.0,
        is_significant: ratio != 1.0 && interval.is_none_or(|(low, high)| low > 0.0 || high < 0.0),
        interval,
        basis: error.map(|(basis, _)| basis),
        figures,
    })
}

/// The squared standard error of one run's log median, estimated from the run's own samples.
fn within_run(figure: &Figure) -> Option<Variance> {
    let df = (figure.samples - figure.samples / 5 * 2)
        .checked_sub(1)
        .filter(|df| *df > 0)? as f64;
    let error = figure
        .error
        .or(figure.sd.map(|sd| sd / (figure.samples as f64).sqrt()))?;
    Some(Variance {
        variance: (error / figure.median).powi(2),
        df,
    })
}

/// Summarises all the runs of a metric.
fn summary(series: &Series) -> Summary {
    let samples: Moments = series
        .figures
        .iter()
        .map(|run| Moments::new(run.samples, run.mean, run.sd))
        .sum();
    Summary {
        median: median(&series.medians()),
        mean: samples.mean,
        sd: samples.sd(),
        total: (series.unit.is_time()).then_some(samples.mean * samples.count as f64),
        samples: samples.count,
        runs: series.figures.len(),
    }
}
