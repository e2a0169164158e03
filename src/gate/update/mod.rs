//! What a rebaseline changes. No I/O.

pub mod entry;
pub mod pool;

use super::constants::GROSS_SHIFT;
use crate::gate::{Action, Caveat, Revision};
use crate::model::text::stable_hash;
use crate::model::{
    Baseline, BaselineSet, Baselines, CardId, Clocks, Invalid, Measurements, MetricId, Percent,
    Reading, Series, nonzero,
};
use crate::stats::MEDIAN_COST;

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
    /// Move all the cards of a pool by the change that this card shows, rather than start anew.
    pub move_pool: bool,
    /// Mark every entry that is measured as accepted, for this reason.
    pub reason: Option<&'a str>,
    /// Remove the entries for which this holds, if a check would call them missing.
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
            let before = old.and_then(|old| old.entries.get(id));
            let mut replacement = None;
            let mut caveats = Vec::new();
            let action = match reading {
                Reading::Shown(_) => continue,
                // The pruning below accounts for this one.
                Reading::Skipped(_) if before.is_some() && self.prunes(id, &set, run) => continue,
                Reading::Skipped(reason) => Action::Skipped(reason.clone()),
                Reading::Failed(cause) => Action::Refused(cause.clone()),
                Reading::Measured(series) => {
                    let inherited = baselines
                        .lookup(subtype.as_ref(), id)
                        .map(|found| found.entry);
                    let fresh = entry::measured(series, inherited, card.as_ref(), clocks);
                    let (mut action, mut entry) = self.merge(id, before, fresh, series);
                    if action == Action::Kept && self.reason.is_some() {
                        action = Action::Updated;
                        entry = before.cloned();
                    }
                    if let Some(mut entry) = entry {
                        entry.accepted = self.reason.map(String::from);
                        replacement = Some(entry);
                    }
                    if !matches!(action, Action::Refused(_))
                        && let Some(after) = replacement.as_ref().or(before)
                    {
                        caveats = self.caveats(series, before, after);
                    }
                    action
                }
            };
            revisions.push(Revision {
                caveats,
                ..revision(id, action, before, replacement.as_ref().or(before))
            });
            if let Some(entry) = replacement {
                set.entries.insert(id.clone(), entry);
            }
        }
        if let Some(card) = card
            && revisions
                .iter()
                .any(|revision| matches!(revision.action, Action::Added | Action::Updated))
        {
            set.cards.insert(card, run.conditions.facts.clone());
        }
        let ids = set.entries.keys();
        let pruned: Vec<_> = ids
            .filter(|id| self.prunes(id, &set, run))
            .cloned()
            .collect();
        for id in pruned {
            let entry = set.entries.remove(&id);
            revisions.push(revision(&id, Action::Pruned, entry.as_ref(), None));
        }
        forget_unused_cards(&mut set);
        (set, revisions)
    }

    /// Whether the entry that `set` has for `id` is to be removed.
    fn prunes(&self, id: &MetricId, set: &BaselineSet, run: &Measurements) -> bool {
        let is_missing = || match run.readings.covering(id) {
            None | Some((_, Reading::Shown(_))) => true,
            // Other devices may run what a harness skips here, and other machines what is left out.
            Some((_, Reading::Skipped(_))) => {
                set.subtype.is_some() && !id.owners().any(|name| run.left_out.contains(name))
            }
            Some((_, Reading::Measured(_) | Reading::Failed(_))) => false,
        };
        (self.prunable)(id) && is_missing()
    }

    /// What happens to an entry, and what takes its place if anything does.
    fn merge(
        &self,
        id: &MetricId,
        old: Option<&Baseline>,
        mut fresh: Baseline,
        series: &Series,
    ) -> (Action, Option<Baseline>) {
        let Some(old) = old else {
            return (Action::Added, Some(fresh));
        };
        let is_comparable = pool::is_comparable(old, series, fresh.clocks);
        if self.add && !is_comparable {
            let cause = "its pool has other clocks, units, workload or timing method; leave out --add to start the pool anew";
            return (Action::Refused(cause.into()), None);
        }
        let mut others = pool::figures(old);
        let own = match fresh.cards.keys().next() {
            Some(card) => others.remove(card),
            None if old.cards.is_empty() => Some(old.value),
            None => None,
        };
        let is_unchanged_from = |before: f64| {
            let threshold = (self.threshold)(id, old).fraction();
            let old_ratio = old.warm_mean_ratio.or(old.mean_ratio);
            let mean_shift = (fresh.warm_mean_ratio.unwrap_or(1.0) / old_ratio.unwrap_or(1.0)).ln();
            old.better == fresh.better
                && old.workload.is_some() == fresh.workload.is_some()
                && old.tuning == fresh.tuning
                && (nonzero(fresh.value) / nonzero(before) - 1.0).abs() <= threshold
                && mean_shift.abs() <= old_ratio.map_or(GROSS_SHIFT, |_| threshold)
                && moved_only_by_noise(before, old, &fresh)
        };

        let is_pooled = old.cards.len() > 1;
        // A pool at zero has no ratio to be moved by.
        if self.move_pool && is_pooled && is_comparable && own.unwrap_or(old.value) > 0.0 {
            let before = own.unwrap_or(old.value);
            if is_unchanged_from(before) {
                return (Action::Kept, None);
            }
            let mut moved = pool::shifted(old, before, series);
            moved.better = fresh.better;
            return (Action::Updated, Some(moved));
        }
        let knows_clocks_alike =
            (old.clocks == Clocks::Unknown) == (fresh.clocks == Clocks::Unknown);
        let keeps_its_cards = self.add || !is_pooled;
        if is_comparable
            && knows_clocks_alike
            && keeps_its_cards
            && own.is_some_and(is_unchanged_from)
        {
            return (Action::Kept, None);
        }
        if self.add && !others.is_empty() {
            pool::join(&mut fresh, old, others);
        }
        (Action::Updated, Some(fresh))
    }

    /// What the user should know about the entry that `series` has made or confirmed.
    fn caveats(&self, series: &Series, old: Option<&Baseline>, new: &Baseline) -> Vec<Caveat> {
        let mut caveats = Vec::new();
        if let Some(outlier) = entry::outlier(series) {
            caveats.push(Caveat::Outlier {
                run: outlier.index + 1,
                change: outlier.change,
            });
        }
        if series.figures.len() == 1 && series.unit.is_timed() && new.noise.is_none() {
            caveats.push(Caveat::OneRun);
        }
        if self.move_pool && old.is_some_and(|old| old.cards.len() > 1) && new.cards.len() <= 1 {
            caveats.push(Caveat::PoolReplaced);
        }
        caveats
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
        && (nonzero(fresh.value) / nonzero(own)).ln().abs() <= NOISE_MARGIN * error
}

/// Result files name no card. Named after their figures, the same files still count only once.
fn nameless(run: &Measurements) -> CardId {
    let figures = run
        .readings
        .measured()
        .flat_map(|(_, series)| series.medians());
    CardId::of(&stable_hash(figures.flat_map(f64::to_le_bytes).collect::<Vec<_>>()).to_string())
}

pub fn forget_unused_cards(set: &mut BaselineSet) {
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
        caveats: Vec::new(),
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
        entry.cards = pool::figures(entry)
            .into_iter()
            .filter(|(card, _)| !is_named(card))
            .collect();
        if entry.cards.is_empty() {
            return Err(Invalid(format!(
                "{name} is the only card of `{id}`; rebaseline on another instead"
            )));
        }
        pool::centre(entry);
        revisions.push(revision(id, Action::Updated, Some(&before), Some(entry)));
    }
    forget_unused_cards(set);
    Ok(revisions)
}
