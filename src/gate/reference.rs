//! Chooses what a metric is judged against.

use std::collections::BTreeSet;

use super::Gate;
use super::comparison::{Comparison, Refusal, Threshold};
use crate::model::{Baseline, Match, Measurements, MetricId, Reading, Series};

/// A pool's spread counts as known from this many cards on.
const CARDS_TO_SKIP_PAIR: usize = 3;

/// A metric with its reference.
pub struct Judged<'a> {
    /// The comparison that decides.
    pub comparison: Result<Comparison, Refusal>,
    /// The stored baseline, whether or not it decides.
    pub stored: Option<Match<'a>>,
    /// The comparison with it, where the pair decides instead.
    pub beside: Option<Comparison>,
    /// Set where this change brings its own baseline.
    pub accepted: Option<Accepted<'a>>,
}

/// A baseline that the change under test has moved or vouched for.
#[derive(Clone, Copy)]
pub struct Accepted<'a> {
    /// The base commit's value, in base units.
    pub from: Option<f64>,
    /// The reason that the change gives.
    pub reason: Option<&'a str>,
}

impl<'a> Gate<'a> {
    /// Under `--against` the pair decides, unless the change is accepted, the base commit has no
    /// such figure, or the baseline alone is enough to pass.
    pub(super) fn judge(&self, run: &Measurements, id: &MetricId, series: &Series) -> Judged<'a> {
        let stored = self.baselines.lookup(run.subtype.as_ref(), id);
        let entry = stored.map(|found| found.entry);
        let governing = self.policy.trusted.map_or(entry, |rules| {
            super::trust::governing(rules, run.subtype.as_ref(), id, entry)
        });
        let bar = Threshold::new(
            &series.unit,
            series.better,
            governing,
            self.policy.threshold(id, governing),
        );
        let by_baseline = entry
            .ok_or(Refusal::NoBaseline)
            .and_then(|entry| Comparison::with_baseline(series, &run.conditions, entry, bar));
        let accepted = self.accepted(run, id);
        let by = |comparison, beside| Judged {
            comparison,
            stored,
            beside,
            accepted,
        };

        let Some(base) = &run.base else {
            return by(by_baseline, None);
        };
        if accepted.is_some() && !matches!(by_baseline, Err(Refusal::Clocks(_))) {
            return by(by_baseline, None);
        }
        if !id.owners().any(|owner| base.tried.contains(owner)) {
            let passes = entry.is_some_and(knows_its_spread)
                && by_baseline.as_ref().is_ok_and(Comparison::leaves_no_room);
            return by(
                if passes {
                    by_baseline
                } else {
                    Err(Refusal::Unpaired)
                },
                None,
            );
        }
        let theirs = match base.readings.covering(id) {
            Some((_, Reading::Measured(theirs))) => theirs,
            Some((_, Reading::Failed(_))) if entry.is_none() && !base.borrows_config => {
                return by(Err(Refusal::BaseFailed), None);
            }
            _ => return by(by_baseline, None),
        };
        match Comparison::with_base(series, theirs, bar) {
            Err(_) if by_baseline.is_ok() => by(by_baseline, None),
            paired => by(paired, by_baseline.ok()),
        }
    }

    /// The config entries whose first run can do without the base commit, which may then never be built.
    pub fn screened(&self, run: &Measurements) -> BTreeSet<&'a str> {
        let subtype = run.subtype.as_ref();
        let (mut able, mut unable) = (BTreeSet::new(), BTreeSet::new());
        for id in self
            .baselines
            .ids(subtype)
            .filter(|id| self.policy.selection.includes(id, self.policy.plan))
        {
            let pooled = self
                .baselines
                .lookup(subtype, id)
                .is_some_and(|found| knows_its_spread(found.entry));
            let names = if pooled || self.accepted(run, id).is_some() {
                &mut able
            } else {
                &mut unable
            };
            names.extend(self.policy.plan.owner(id).map(|entry| entry.name.as_str()));
        }
        &able - &unable
    }

    fn accepted(&self, run: &Measurements, id: &MetricId) -> Option<Accepted<'a>> {
        let before = self
            .policy
            .base_baselines?
            .lookup(run.subtype.as_ref(), id)
            .map(|found| found.entry);
        let now = self.baselines.lookup(run.subtype.as_ref(), id)?.entry;
        let moved = before.is_some_and(|before| {
            !now.unit.same_kind(&before.unit)
                || (now.base_value() / before.base_value() - 1.0).abs() > 1e-9
        });
        let reason = now
            .accepted
            .as_deref()
            .filter(|_| before.is_none_or(|before| before.accepted != now.accepted));
        (moved || reason.is_some()).then(|| Accepted {
            from: before.map(Baseline::base_value),
            reason,
        })
    }
}

fn knows_its_spread(entry: &Baseline) -> bool {
    entry.cards.len() >= CARDS_TO_SKIP_PAIR && entry.noise.is_some()
}
