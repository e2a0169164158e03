//! Baselines that pool the figures of several cards.

use std::collections::BTreeMap;

use super::entry::{mean_ratio, rounded};
use crate::model::text::round_to;
use crate::model::{Baseline, CardId, Clocks, Percent, Series, WorkloadFacts, nonzero};
use crate::stats::median;

/// Each card's figure, moved along with a `value` that was edited by hand.
pub fn figures(entry: &Baseline) -> BTreeMap<CardId, f64> {
    if entry.cards.is_empty() {
        return [(CardId::earlier(), entry.value)].into();
    }
    let factor =
        nonzero(entry.value) / nonzero(median(&entry.cards.values().copied().collect::<Vec<_>>()));
    entry
        .cards
        .iter()
        .map(|(card, figure)| (card.clone(), round_to(figure * factor, 12)))
        .collect()
}

/// Sets an entry's value to the median of its cards.
pub fn centre(entry: &mut Baseline) {
    entry.value = round_to(
        median(&entry.cards.values().copied().collect::<Vec<_>>()),
        13,
    );
}

/// Whether new runs measure what an entry does, in the same way and at the same clocks.
pub fn is_comparable(entry: &Baseline, series: &Series, clocks: Clocks) -> bool {
    entry.unit.same_kind(&series.unit)
        && (entry.method.is_none() || entry.method == series.method)
        && WorkloadFacts::difference(&entry.workload, &series.workload).is_none()
        && entry.clocks.comparable(clocks)
}

/// A pool moved as a whole by the change that one card saw, so that what it knows of the others stays.
///
/// That card gave `before`, in the pool's unit, and now gives `series`.
pub fn shifted(old: &Baseline, before: f64, series: &Series) -> Baseline {
    let factor = old.unit.express(median(&series.medians())) / before;
    let mut entry = Baseline {
        cards: figures(old),
        warm_mean_ratio: mean_ratio(series),
        mean_ratio: None,
        workload: series.workload.clone(),
        tuning: series.details.tuning.clone(),
        ..old.clone()
    };
    for figure in entry.cards.values_mut() {
        *figure = rounded(*figure * factor, old.noise);
    }
    centre(&mut entry);
    entry
}

/// Adds to one card's `fresh` entry the `others`, which are the remaining cards of `old`.
pub fn join(fresh: &mut Baseline, old: &Baseline, others: BTreeMap<CardId, f64>) {
    // `runs` tells how well `noise` is known, so a side that has no noise does not lower it.
    match (old.noise, fresh.noise) {
        (Some(then), Some(now)) => {
            let weight = others.len() as f64;
            let squares = weight * then.fraction().powi(2) + now.fraction().powi(2);
            let sd = (squares / (weight + 1.0)).sqrt();
            fresh.noise = Some(Percent::from_fraction(sd).rounded(2));
            fresh.runs = old.runs.into_iter().chain(fresh.runs).min();
        }
        (Some(_), None) => {
            fresh.noise = old.noise;
            fresh.runs = old.runs;
        }
        (None, _) => {}
    }
    if old.clocks != Clocks::Unknown {
        fresh.clocks = old.clocks;
    }
    fresh.cards.extend(others);
    centre(fresh);
}
