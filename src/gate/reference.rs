//! Chooses what a metric is compared with: the base commit's runs, or a baseline.

use super::comparison::{Comparison, NoComparison, Threshold};
use super::{Gate, noise, peers, trust};
use crate::model::{Baseline, Match, Measurements, MetricId, Reading, Reference, Series, nonzero};
use crate::stats::Variance;

/// A measured metric, and its comparisons.
pub struct Compared<'a> {
    pub id: &'a MetricId,
    /// Its process runs.
    pub series: &'a Series,
    /// Its whole runs, if narrowed runs count: as `series` and `base`, or within `pooled`.
    pub whole: Option<&'a Series>,
    /// The head's and the base's runs of both kinds, if they count together.
    pub pooled: Option<Box<[Series; 2]>>,
    /// Whether all its runs were narrowed.
    pub has_no_whole_run: bool,
    /// Whether its narrowed runs disagree with its whole runs, and so do not count.
    pub is_disputed: bool,
    /// The base commit's process runs of it.
    pub base: Option<&'a Series>,
    /// Its baseline, whether or not that decides.
    pub stored: Option<Match<'a>>,
    /// The comparison that decides its verdict.
    pub comparison: Result<Comparison, NoComparison>,
    /// The pair with the base read by its own config, if the change reads it otherwise.
    pub by_old_reading: Option<Box<Comparison>>,
    /// Its comparison with the baseline, if the pair decides and both sides are past the threshold.
    pub inherited: Option<Box<Comparison>>,
    /// This is set if the change brings its own baseline, which then decides in place of the pair.
    pub accepted: Option<Acceptance<'a>>,
}

impl Compared<'_> {
    /// Whether it is a size or a count that every run, of either side, has found equal to its reference.
    fn is_constant(&self) -> bool {
        self.comparison.as_ref().is_ok_and(|comparison| {
            let sides = [Some(self.series), self.base].into_iter().flatten();
            let mut figures = sides.flat_map(|it| it.figures.iter());
            !comparison.is_timed && figures.all(|it| it.median == comparison.reference)
        })
    }
}

/// How many metrics share the false alarms. A constant one can raise none, and so needs no share.
pub fn count_at_risk(metrics: &[Compared]) -> usize {
    metrics.iter().filter(|it| !it.is_constant()).count()
}

/// A baseline that the change under test has moved, or has given a reason for.
#[derive(Clone, Copy)]
pub struct Acceptance<'a> {
    /// The baseline's value before the change, in base units.
    pub from: Option<f64>,
    /// The reason that the change gives.
    pub reason: Option<&'a str>,
    /// The factor by which it moves what is expected of this card.
    factor: f64,
}

impl Acceptance<'_> {
    /// Whether it accounts for the slowdown that the pair shows.
    ///
    /// A reason does. Without one, the baseline must have moved about as far as the pair, or
    /// refreshing a stale baseline would let any slowdown through.
    fn covers(&self, pair: &Comparison) -> bool {
        let moved = pair.better.sign() * self.factor.ln();
        let slowdown = if pair.is_gross() {
            pair.overall
        } else {
            pair.worst_shift().value
        };
        self.reason.is_some() || !pair.is_suspect() || slowdown <= moved + pair.limit
    }
}

impl<'g> Gate<'g> {
    /// Compares every measured metric with its reference. Gives those that are judged, and then
    /// those in quarantine, whose noise must not bear on the others.
    pub fn compare_all<'a>(
        &self,
        measurements: &'a Measurements,
    ) -> (Vec<Compared<'a>>, Vec<Compared<'a>>)
    where
        'g: 'a,
    {
        let mut judged = Vec::with_capacity(measurements.readings.len());
        let mut quarantined = Vec::new();
        for (id, series) in measurements.readings.measured() {
            let mut compared = self.compare(measurements, id, series);
            if let Ok(comparison) = &mut compared.comparison {
                comparison.is_unchanged = comparison.against == Reference::Base
                    && id
                        .owners()
                        .any(|name| measurements.unchanged.contains(name));
            }
            if self.policy.quarantine(id).is_some() {
                quarantined.push(compared);
            } else {
                judged.push(compared);
            }
        }
        peers::lend_noise(&mut judged, self.policy.plan, &measurements.timed_by_call);
        (judged, quarantined)
    }

    /// In a paired check the pair decides, unless the change is accepted or the base has no figure.
    fn compare<'a>(
        &self,
        measurements: &'a Measurements,
        id: &'a MetricId,
        series: &'a Series,
    ) -> Compared<'a>
    where
        'g: 'a,
    {
        let subtype = measurements.subtype.as_ref();
        let stored = self.baselines.lookup(subtype, id);
        let baseline = stored.map(|found| found.entry);
        let governing = match self.policy.trusted {
            Some(trusted) => trust::governing(trusted, subtype, id, baseline),
            None => baseline,
        };
        let threshold = Threshold::new(
            &series.unit,
            series.better,
            governing,
            self.policy
                .threshold(id, governing, series.method.as_deref()),
        );
        let recorded = self
            .policy
            .recorded_noise
            .and_then(|all| all.get(id).copied());
        let has_no_whole_run = id
            .owners()
            .any(|name| measurements.only_narrowed.contains(name));
        let by_baseline = match baseline {
            Some(baseline) if !has_no_whole_run => Comparison::with_baseline(
                series,
                &measurements.conditions,
                baseline,
                threshold,
                recorded,
            ),
            _ => Err(NoComparison::NoBaseline),
        };
        let mut compared = Compared {
            id,
            series,
            whole: None,
            pooled: None,
            has_no_whole_run,
            is_disputed: false,
            base: None,
            stored,
            comparison: by_baseline,
            by_old_reading: None,
            inherited: None,
            accepted: None,
        };
        let Some(base) = &measurements.base else {
            return compared;
        };

        let earlier = self
            .policy
            .earlier_baselines
            .map(|all| all.lookup(subtype, id).map(|found| found.entry));
        if let (Some(now), Some(before)) = (baseline, earlier) {
            compared.accepted = acceptance(now, before, measurements);
        }
        let brings_baseline = baseline.is_some_and(|now| {
            earlier.map_or(now.accepted.is_some(), |before| before != Some(now))
        });
        let as_it_was = base.readings.covering(id).map(|(_, reading)| reading);
        let reread = base
            .reread
            .series(id)
            .filter(|_| !matches!(as_it_was, Some(Reading::Failed(_))));
        match (reread.or(base.readings.series(id)), as_it_was) {
            (Some(theirs), _) => {
                // The noise of the earlier baseline is taken, so that a change cannot inflate it.
                let stored_noise = earlier.unwrap_or(baseline).and_then(noise::of_baseline);
                let known = [stored_noise, recorded]
                    .into_iter()
                    .flatten()
                    .reduce(Variance::pooled);
                compared.base = Some(theirs);
                let pair = Comparison::with_base(series, theirs, threshold, known);
                if let Some(old) = reread
                    .and(base.readings.series(id))
                    .filter(|_| !self.policy.trusts_reading)
                {
                    // If the direction has changed too, the units differ, and the same numbers mean the opposite.
                    let by_old = match old.better == series.better {
                        true => Comparison::with_base(series, old, threshold, known),
                        false => Comparison::with_base(
                            series,
                            theirs,
                            threshold.towards(old.better),
                            known,
                        ),
                    };
                    compared.by_old_reading = by_old.ok().map(Box::new);
                }
                compared.prefer(pair).with_narrowed(measurements, threshold)
            }
            (_, Some(Reading::Failed(_) | Reading::Skipped(_)))
                if !brings_baseline && !base.borrows_config =>
            {
                Compared {
                    comparison: Err(NoComparison::BaseFailed),
                    ..compared
                }
            }
            (_, None) if measurements.cut_short && compared.accepted.is_none() => Compared {
                comparison: Err(NoComparison::BaseNotRun),
                ..compared
            },
            _ => compared,
        }
    }
}

impl Compared<'_> {
    /// Lets the pair decide in place of the baseline, where it can and should.
    fn prefer(mut self, pair: Result<Comparison, NoComparison>) -> Self {
        let Ok(paired) = &pair else {
            // A baseline that records no workload cannot vouch for one that differs from the base's.
            let cannot_vouch = self.series.workload.is_some()
                && self.stored.is_some_and(|it| it.entry.workload.is_none());
            if self.comparison.is_err() || cannot_vouch {
                self.comparison = pair;
            }
            return self;
        };
        if self.accepted.is_some_and(|it| !it.covers(paired)) {
            self.accepted = None;
        }
        if self.accepted.is_some() && !matches!(self.comparison, Err(NoComparison::Clocks(_))) {
            return self;
        }
        let base_value = paired.reference;
        if let Ok(by_baseline) = std::mem::replace(&mut self.comparison, pair)
            && by_baseline.is_over()
            && by_baseline.is_past_threshold(base_value)
        {
            self.inherited = Some(Box::new(by_baseline));
        }
        self
    }
}

/// What the change accepts by turning the baseline `before` into `now`, if anything.
fn acceptance<'a>(
    now: &'a Baseline,
    before: Option<&Baseline>,
    measurements: &Measurements,
) -> Option<Acceptance<'a>> {
    let Some(before) = before else {
        let reason = now.accepted.as_deref()?;
        return Some(Acceptance {
            from: None,
            reason: Some(reason),
            factor: 1.0,
        });
    };
    let reason = if now.accepted == before.accepted {
        None
    } else {
        now.accepted.as_deref()
    };
    let has_moved = !now.unit.same_kind(&before.unit)
        || (nonzero(now.base_value()) / nonzero(before.base_value()) - 1.0).abs() > 1e-9;
    if !has_moved && reason.is_none() {
        return None;
    }
    let card = measurements.conditions.card.as_ref();
    Some(Acceptance {
        from: Some(before.base_value()),
        reason,
        factor: nonzero(noise::expected_of(card, now)) / nonzero(noise::expected_of(card, before)),
    })
}
