//! The baseline that one card's runs make.

use crate::model::text::round_to;
use crate::model::{Baseline, CardId, Clocks, Percent, Series, nonzero};
use crate::stats::{Moments, median};

/// The first run is taken for a cold one if it lies this far from the others.
const COLD_CHANGE: f64 = 0.1;
/// A later run must lie this far away. Nearer ones are part of a host-bound benchmark's real noise.
const OUTLIER_CHANGE: f64 = 0.5;
/// Either must also lie more than this many of the others' standard deviations away.
const OUTLIER_SDS: f64 = 6.0;

/// An entry for one card's runs, with what was set by hand in the entry that applied until now.
pub fn measured(
    series: &Series,
    previous: Option<&Baseline>,
    card: Option<&CardId>,
    clocks: Clocks,
) -> Baseline {
    let medians = series.medians();
    let value = median(&medians);
    let noise = noise(series);
    let convertible = previous.filter(|entry| entry.unit.same_kind(&series.unit));
    let unit = match convertible {
        Some(entry) => entry.unit.clone(),
        None if series.unit.is_timed() => series.unit.fitting(value),
        None => series.unit.clone(),
    };
    let value = rounded(unit.express(value), noise);
    let stated = Some(series.better).filter(|better| unit.better() != Some(*better));
    Baseline {
        better: convertible.and_then(|entry| entry.better).or(stated),
        threshold: previous.and_then(|entry| entry.threshold),
        absolute_threshold: convertible.and_then(|entry| entry.absolute_threshold),
        noise,
        runs: Some(medians.len() as u32),
        warm_mean_ratio: mean_ratio(series),
        mean_ratio: None,
        clocks,
        method: series.method.clone(),
        workload: series.workload.clone(),
        tuning: series.details.tuning.clone(),
        cards: card.map(|card| (card.clone(), value)).into_iter().collect(),
        ..Baseline::new(value, unit)
    }
}

/// Rounds a figure for a file. One that may be exact is kept whole, so that a threshold of 0% can hold.
pub fn rounded(figure: f64, noise: Option<Percent>) -> f64 {
    if noise.is_some_and(|noise| noise.fraction() > 1e-4) {
        round_to(figure, 5)
    } else {
        round_to(figure, 12)
    }
}

/// The mean over the median, of a timing that has several samples.
pub fn mean_ratio(series: &Series) -> Option<f64> {
    let ratio = round_to(series.mean_ratio(), 4);
    (series.unit.is_timed() && series.has_samples() && ratio.is_finite() && ratio > 0.0)
        .then_some(ratio)
}

/// A run that lies far from all the others, such as one that found a cache cold.
pub struct Outlier {
    /// Which run, counted from 0.
    pub index: usize,
    /// How far it lies from the others, as a fraction.
    pub change: f64,
}

/// The most extreme of three or more runs, if it is an outlier.
pub fn outlier(series: &Series) -> Option<Outlier> {
    let mut logs = logs(series);
    let middle = median(&logs);
    let distance = |index: &usize| (logs[*index] - middle).abs();
    let index = (0..logs.len()).max_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    let extreme = logs.remove(index);
    let others = Moments::of(&logs);
    // With fewer than two other runs there is no deviation to judge by.
    let sd = others.sd()?;
    let gap = extreme - others.mean;
    let change = gap.exp_m1();
    let least = if index == 0 {
        COLD_CHANGE
    } else {
        OUTLIER_CHANGE
    };
    if change.abs() > least && gap.abs() > OUTLIER_SDS * sd {
        Some(Outlier { index, change })
    } else {
        None
    }
}

/// The standard deviation between runs. An outlier is left out, or it would hide real slowdowns.
fn noise(series: &Series) -> Option<Percent> {
    let mut logs = logs(series);
    if let Some(outlier) = outlier(series) {
        logs.remove(outlier.index);
    }
    let sd = Moments::of(&logs).sd()?;
    Some(Percent::from_fraction(sd).rounded(2))
}

fn logs(series: &Series) -> Vec<f64> {
    series
        .figures
        .iter()
        .map(|run| nonzero(run.median).ln())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Better, Figure, Unit};

    #[test]
    fn only_one_run_far_from_all_the_others_is_an_outlier() {
        let cases: [(&[f64], Option<usize>); 8] = [
            (&[200.0, 100.0, 101.0, 99.0, 100.0], Some(0)),
            (&[100.0, 101.0, 50.0], Some(2)),
            (&[100.0], None),
            (&[200.0, 100.0], None),
            (&[109.0, 100.0, 100.0, 100.0], None),
            (&[130.0, 90.0, 100.0, 110.0], None),
            (&[200.0, 200.0, 100.0, 100.0, 100.0], None),
            (&[100.0, 100.0, 100.0], None),
        ];
        for (runs, expected) in cases {
            let figures = runs.iter().copied().map(Figure::single).collect();
            let series = Series::new(&Unit::seconds(), Better::Lower, figures);
            assert_eq!(outlier(&series).map(|it| it.index), expected, "{runs:?}");
        }
    }
}
