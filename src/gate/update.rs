//! What a rebaseline changes. No I/O.

use std::collections::BTreeMap;

use crate::model::text::{round_to, stable_hash};
use crate::model::{
    Action, Baseline, BaselineSet, Baselines, CardId, Clocks, Invalid, Measurements, MetricId,
    Percent, Reading, Revision, Series,
};
use crate::stats::{MEDIAN_COST, Moments, median};

/// Figures that differ by less than this many standard errors have moved only by noise.
const NOISE_MARGIN: f64 = 3.0;
/// Two estimates of one noise, from five runs each, differ by this factor once in a hundred times.
const NOISE_FACTOR: f64 = 5.0;

/// How to take a run into the baselines.
pub struct Update<'a> {
    /// Write the set that matches every device.
    pub any_subtype: bool,
    /// Pool this card with those recorded, rather than start anew.
    pub add: bool,
    /// Mark every entry that is measured as accepted, for this reason.
    pub reason: Option<&'a str>,
    /// Remove the entries for which this holds, if the run has nothing on them.
    pub prunable: &'a dyn Fn(&MetricId) -> bool,
    /// An entry that has moved by more than this is rewritten, noise or not: a check could flag it.
    pub threshold: &'a dyn Fn(&MetricId, &Baseline) -> Percent,
}

impl Update<'_> {
    /// The run's subtype's set as it should be now, and an account of the changes.
    pub fn apply(&self, baselines: &Baselines, run: &Measurements) -> (BaselineSet, Vec<Revision>) {
        let subtype = run.subtype.clone().filter(|_| !self.any_subtype);
        let old = baselines.set(subtype.as_ref());
        let mut set = old.cloned().unwrap_or(BaselineSet {
            subtype: subtype.clone(),
            ..BaselineSet::default()
        });
        // A figure for every device belongs to no card and no clock.
        let card = subtype
            .as_ref()
            .and_then(|_| run.conditions.card.clone())
            .or_else(|| self.add.then(|| nameless(run)));
        let clocks = if self.any_subtype {
            Clocks::Unknown
        } else {
            run.conditions.clocks
        };

        let mut revisions = Vec::new();
        for (id, reading) in run.readings.iter() {
            let before = set.entries.get(id).cloned();
            let action = match reading {
                Reading::Shown(_) => continue,
                Reading::Skipped(reason) => Action::Skipped(reason.clone()),
                Reading::Failed(cause) => Action::Refused(cause.clone()),
                Reading::Measured(series) => {
                    let inherited = baselines
                        .lookup(subtype.as_ref(), id)
                        .map(|found| found.entry);
                    let fresh = measured(series, inherited, card.as_ref(), clocks);
                    let (mut action, mut entry) = self.merge(id, before.as_ref(), fresh);
                    if action == Action::Kept && self.reason.is_some() {
                        (action, entry) = (Action::Updated, before.clone());
                    }
                    let accepted = self.reason.map(String::from);
                    set.entries
                        .extend(entry.map(|entry| (id.clone(), Baseline { accepted, ..entry })));
                    action
                }
            };
            revisions.push(revision(id, action, before.as_ref(), set.entries.get(id)));
        }
        if let Some(card) = card
            && revisions
                .iter()
                .any(|revision| matches!(revision.action, Action::Added | Action::Updated))
        {
            set.cards.insert(card, run.conditions.facts.clone());
        }
        set.entries.retain(|id, entry| {
            let prune = run.readings.covering(id).is_none() && (self.prunable)(id);
            revisions.extend(prune.then(|| revision(id, Action::Pruned, Some(entry), None)));
            !prune
        });
        forget_unused_cards(&mut set);
        (set, revisions)
    }

    /// What happens to an entry, and what takes its place if anything does.
    fn merge(
        &self,
        id: &MetricId,
        old: Option<&Baseline>,
        mut fresh: Baseline,
    ) -> (Action, Option<Baseline>) {
        let Some(old) = old else {
            return (Action::Added, Some(fresh));
        };
        let same_quantity =
            old.unit == fresh.unit && (old.method.is_none() || old.method == fresh.method);
        if self.add && !(same_quantity && old.clocks.comparable(fresh.clocks)) {
            let cause = "its pool has other clocks, units or timing method; leave out --add to start the pool anew";
            return (Action::Refused(cause.into()), None);
        }
        let mut others = pool(old);
        let own = match fresh.cards.keys().next() {
            Some(card) => others.remove(card),
            None => old.cards.is_empty().then_some(old.value),
        };
        let alike = same_quantity
            && old.better == fresh.better
            && old.clocks.comparable(fresh.clocks)
            && (old.clocks == Clocks::Unknown) == (fresh.clocks == Clocks::Unknown);
        let same_pool = self.add || old.cards.len() <= 1;
        let small =
            |own: &f64| (fresh.value / own - 1.0).abs() <= (self.threshold)(id, old).fraction();
        if alike
            && same_pool
            && own
                .filter(small)
                .is_some_and(|own| moved_only_by_noise(own, old, &fresh))
        {
            return (Action::Kept, None);
        }
        if self.add && !others.is_empty() {
            let (weight, square) = (others.len() as f64, |noise: Percent| {
                noise.fraction().powi(2)
            });
            fresh.noise = match old.noise.zip(fresh.noise) {
                Some((then, now)) => Some(
                    Percent::from_fraction(
                        ((weight * square(then) + square(now)) / (weight + 1.0)).sqrt(),
                    )
                    .rounded(2),
                ),
                None => old.noise.or(fresh.noise),
            };
            fresh.runs = old.runs.into_iter().chain(fresh.runs).min();
            fresh.clocks = if old.clocks == Clocks::Unknown {
                fresh.clocks
            } else {
                old.clocks
            };
            fresh.cards.extend(others);
            centre(&mut fresh);
        }
        (Action::Updated, Some(fresh))
    }
}

/// An entry for one card's runs, with what was set by hand in the entry that applied until now.
pub(super) fn measured(
    series: &Series,
    previous: Option<&Baseline>,
    card: Option<&CardId>,
    clocks: Clocks,
) -> Baseline {
    let medians = series.medians();
    let (value, logs) = (
        median(&medians),
        medians.iter().map(|figure| figure.ln()).collect::<Vec<_>>(),
    );
    let noise = Moments::of(&logs)
        .sd()
        .map(|sd| Percent::from_fraction(sd).rounded(2));
    let convertible = previous.filter(|entry| entry.unit.same_kind(&series.unit));
    let unit = match convertible {
        Some(entry) => entry.unit.clone(),
        None if series.unit.is_timed() => series.unit.fitting(value),
        None => series.unit.clone(),
    };
    // A figure that may be exact is kept whole, so that a threshold of 0% can hold.
    let value = round_to(
        unit.express(value),
        if noise.is_some_and(|noise| noise.fraction() > 1e-4) {
            5
        } else {
            12
        },
    );
    let stated = Some(series.better).filter(|better| unit.better() != Some(*better));
    Baseline {
        better: convertible.and_then(|entry| entry.better).or(stated),
        threshold: previous.and_then(|entry| entry.threshold),
        absolute_threshold: convertible.and_then(|entry| entry.absolute_threshold),
        noise,
        runs: noise.map(|_| medians.len() as u32),
        clocks,
        method: series.method.clone(),
        cards: card.map(|card| (card.clone(), value)).into_iter().collect(),
        ..Baseline::new(value, unit)
    }
}

/// Whether the new runs add nothing to what the entry knows of this card.
fn moved_only_by_noise(own: f64, old: &Baseline, fresh: &Baseline) -> bool {
    let Some(then) = old.noise.map(Percent::fraction) else {
        return fresh.noise.is_none() && own == fresh.value;
    };
    let now = fresh.noise.map_or(then, Percent::fraction);
    let (old_runs, new_runs) = (old.runs.unwrap_or(1), fresh.runs.unwrap_or(1));
    let error = (MEDIAN_COST
        * (then * then / f64::from(old_runs) + now * now / f64::from(new_runs)))
    .sqrt();
    let better_known = new_runs > old_runs && old.cards.len() <= 1;
    !better_known
        && now <= NOISE_FACTOR * then
        && (fresh.value / own).ln().abs() <= NOISE_MARGIN * error
}

/// Each card's figure, moved along with a `value` that was edited by hand.
pub(super) fn pool(entry: &Baseline) -> BTreeMap<CardId, f64> {
    if entry.cards.is_empty() {
        return [(CardId::earlier(), entry.value)].into();
    }
    let factor = entry.value / median(&entry.cards.values().copied().collect::<Vec<_>>());
    entry
        .cards
        .iter()
        .map(|(card, figure)| (card.clone(), round_to(figure * factor, 12)))
        .collect()
}

pub(super) fn centre(entry: &mut Baseline) {
    entry.value = round_to(
        median(&entry.cards.values().copied().collect::<Vec<_>>()),
        13,
    );
}

/// Result files name no card. Named after their figures, the same files still count only once.
fn nameless(run: &Measurements) -> CardId {
    let figures = run
        .readings
        .measured()
        .flat_map(|(_, series)| series.medians());
    CardId::of(&stable_hash(figures.flat_map(f64::to_le_bytes).collect::<Vec<_>>()).to_string())
}

pub(super) fn forget_unused_cards(set: &mut BaselineSet) {
    let entries = &set.entries;
    set.cards
        .retain(|card, _| entries.values().any(|entry| entry.cards.contains_key(card)));
}

fn revision(
    id: &MetricId,
    action: Action,
    old: Option<&Baseline>,
    new: Option<&Baseline>,
) -> Revision {
    let shown = |entry: &Baseline| (entry.base_value(), entry.unit.base());
    Revision {
        id: id.clone(),
        action,
        old: old.map(shown),
        new: new.map(shown),
        noise: new.and_then(|e| e.noise),
        sensitivity: None,
    }
}

/// Takes a card, named by its id or UUID, out of a set's pools. Gives no revisions if it is in none.
pub fn drop_card(set: &mut BaselineSet, name: &str) -> Result<Vec<Revision>, Invalid> {
    let is_named = |card: &CardId| card.as_str() == name || *card == CardId::of(name);
    let mut revisions = Vec::new();
    for (id, entry) in set
        .entries
        .iter_mut()
        .filter(|(_, entry)| entry.cards.keys().any(is_named))
    {
        let before = entry.clone();
        entry.cards = pool(entry)
            .into_iter()
            .filter(|(card, _)| !is_named(card))
            .collect();
        if entry.cards.is_empty() {
            return Err(Invalid(format!(
                "{name} is the only card of `{id}`; rebaseline on another instead"
            )));
        }
        centre(entry);
        revisions.push(revision(id, Action::Updated, Some(&before), Some(entry)));
    }
    forget_unused_cards(set);
    Ok(revisions)
}
