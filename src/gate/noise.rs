//! How far a log ratio can be off by chance: between process runs, and between cards.

use super::constants::{CARD_DF, CARD_PER_RUN_SD, CARD_SD, GPU_BOUND_SD, RECORD_DF};
use crate::model::{Baseline, CardId, Figure, nonzero};
use crate::stats::{Estimate, MEDIAN_COST, Moments, Sampler, Variance, median};

/// The runs assumed for a baseline that gives its noise but not its runs. It is `rebaseline`'s default.
const USUAL_RUNS: u32 = 5;

/// The sources of error in a comparison.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Noise {
    /// The variance of one process run, as the runs that are compared show it.
    pub own: Option<Variance>,
    /// The same by other measurements. It can only narrow the interval, and never stands for less than `own`.
    pub record: Option<Variance>,
    /// How many runs there were, on each side that was run.
    runs: usize,
    /// How many sides were run: two in a pair, and one against a baseline.
    sides: f64,
    /// The variance of a baseline's figure, as a share of that of one run.
    baseline_share: f64,
    /// The part that comes from being on another card than the baseline's.
    card: Option<Variance>,
}

/// What some runs show of their variance, pooled with an estimate from elsewhere, which never lowers it.
fn together(seen: Option<Variance>, other: Option<Variance>) -> Option<Variance> {
    seen.into_iter().chain(other).reduce(|seen, other| {
        let pooled = seen.pooled(other);
        Variance {
            variance: pooled.variance.max(seen.variance),
            ..pooled
        }
    })
}

impl Noise {
    /// The noise of comparing `runs` runs with as many others on the same card.
    pub fn of_pairs(own: Option<Variance>, runs: usize) -> Self {
        Self {
            own,
            record: None,
            runs,
            sides: 2.0,
            baseline_share: 0.0,
            card: None,
        }
    }

    /// The noise of comparing `runs` runs of this variance with a baseline.
    pub fn against(
        baseline: &Baseline,
        card: CardIdentity,
        seen: Option<Variance>,
        runs: usize,
    ) -> Self {
        let stored = of_baseline(baseline);
        let own = together(seen, stored);
        let share = match runs_behind(baseline) {
            None => 0.0,
            Some(1) if stored.is_none() => 1.0,
            Some(runs) => MEDIAN_COST / f64::from(runs),
        };
        let was_measured = share > 0.0 && own.is_some() && card != CardIdentity::Unknown;
        let is_other_card =
            card.in_pool(baseline).is_none() && (baseline.cards.len() > 1 || was_measured);
        let of_run = own.map_or(0.0, |it| it.variance);
        let card = is_other_card
            .then(|| between_cards(baseline, of_run, share))
            .flatten();
        Self {
            own: own.or(card.map(|it| it.times(0.0))),
            record: None,
            runs,
            sides: 1.0,
            // The variance between cards includes that of their figures.
            baseline_share: if card.is_some() { 0.0 } else { share },
            card,
        }
    }

    pub fn is_known(&self) -> bool {
        self.own.or(self.record).is_some()
    }

    fn error(&self, of_run: Variance) -> Variance {
        let of_runs = of_run.times(self.sides / self.runs as f64 + self.baseline_share);
        self.card.map_or(of_runs, |card| of_runs + card)
    }

    /// A change of this size with its error: by the runs alone, and with the help of the record.
    pub fn around(&self, value: f64) -> impl Iterator<Item = Estimate> {
        let record = self.record.map(|it| Variance {
            df: it.df.min(RECORD_DF),
            ..it
        });
        let both = self
            .own
            .into_iter()
            .chain(record.and(together(self.own, record)));
        both.map(move |it| Estimate::of_timings(value, self.error(it)))
    }

    /// The distance that the error exceeds, on one side, with this probability.
    pub fn margin(&self, tail: f64) -> Option<f64> {
        self.around(0.0).map(|it| it.margin(tail)).reduce(f64::min)
    }

    /// Whether any number of further runs would shrink the standard error by a tenth at most.
    pub fn is_mostly_fixed(&self) -> bool {
        let at_best = Self {
            sides: 0.0,
            ..*self
        };
        self.own
            .is_some_and(|it| at_best.error(it).variance > 0.81 * self.error(it).variance)
    }

    /// The noise once there are `runs` runs in all.
    pub fn with_runs(&self, runs: usize) -> Self {
        // Trimming leaves three runs of five to estimate the noise from.
        let more = 0.6 * self.sides * runs.saturating_sub(self.runs) as f64;
        Self {
            own: self.own.map(|it| Variance {
                df: it.df + more,
                ..it
            }),
            runs,
            ..*self
        }
    }
}

/// Which card a run is from, as far as a baseline's pool is concerned.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CardIdentity<'a> {
    /// It is from this card, which the baseline may or may not have seen.
    Card(&'a CardId),
    /// It is from a card that the baseline has not seen.
    Unseen,
    /// Nothing says where it is from.
    Unknown,
}

impl<'a> CardIdentity<'a> {
    /// Its id, if the baseline has a figure of it.
    fn in_pool(self, baseline: &Baseline) -> Option<&'a CardId> {
        match self {
            Self::Card(card) if baseline.cards.contains_key(card) => Some(card),
            _ => None,
        }
    }
}

/// The process runs behind each card's figure in a baseline, or `None` if it was typed as exact.
pub fn runs_behind(baseline: &Baseline) -> Option<u32> {
    if baseline.noise.is_some() {
        return Some(baseline.runs.unwrap_or(USUAL_RUNS));
    }
    baseline.runs.filter(|runs| *runs == 1)
}

/// The variance between process runs that a baseline records.
pub fn of_baseline(baseline: &Baseline) -> Option<Variance> {
    let runs = f64::from(runs_behind(baseline)?);
    Some(Variance {
        variance: baseline.noise?.fraction().powi(2),
        df: (runs - 1.0).max(1.0) * baseline.cards.len().max(1) as f64,
    })
}

/// A card's own figure in a baseline, or else the baseline's value, in base units.
pub fn expected_of(card: Option<&CardId>, baseline: &Baseline) -> f64 {
    match card.and_then(|card| baseline.cards.get(card)) {
        Some(own) => scaled(*own, baseline),
        None => baseline.base_value(),
    }
}

/// A figure of the pool in base units. A `value` that was edited by hand moves every card with it.
fn scaled(figure: f64, baseline: &Baseline) -> f64 {
    let figures: Vec<f64> = baseline.cards.values().copied().collect();
    baseline.base_value() * (nonzero(figure) / nonzero(median(&figures)))
}

/// The logarithms of a pool's figures.
fn logs(baseline: &Baseline) -> Vec<f64> {
    baseline
        .cards
        .values()
        .map(|it| nonzero(*it).ln())
        .collect()
}

/// The figure that a card's runs are tested against. A pool's geometric mean varies less than its median.
pub fn centre(card: CardIdentity, baseline: &Baseline) -> f64 {
    match card.in_pool(baseline) {
        None if baseline.cards.len() > 2 => {
            scaled(Moments::of(&logs(baseline)).mean.exp(), baseline)
        }
        card => expected_of(card, baseline),
    }
}

/// The variance of a new card around the pool's centre, with the error of that centre.
///
/// Each card's figure has `share` of the variance `of_run`, and so would differ if all cards were alike.
fn between_cards(baseline: &Baseline, of_run: f64, share: f64) -> Option<Variance> {
    let logs = logs(baseline);
    let (seen, by_chance) = (Variance::of(&logs), share * of_run);
    let with_centre = 1.0 + 1.0 / logs.len() as f64;
    // Sizes and counts do not depend on a card's speed, so nothing is assumed of them.
    if !baseline.unit.is_timed() || logs.is_empty() {
        return Some(seen?.times(with_centre));
    }
    // Three identical cards show up to three times that variance, 95% of the time.
    let of_cards = seen.map_or(CARD_PER_RUN_SD.powi(2) * of_run, |it| {
        it.variance - 3.0 * by_chance
    });
    Some(match seen {
        Some(seen) if of_cards > GPU_BOUND_SD.powi(2) => seen.times(with_centre),
        _ => Variance {
            variance: of_cards.max(by_chance / 2.0).max(CARD_SD.powi(2)) * with_centre
                + by_chance / logs.len() as f64,
            df: CARD_DF,
        },
    })
}

/// The variance of a run's median by the precision of the kernel timer. It is all the noise that sides in one process need have.
pub fn of_timer(figures: &[Figure]) -> Variance {
    let squared_error = |run: &Figure| {
        let seen = run.error.unwrap_or(0.0) / run.median;
        seen.max(Sampler::least_relative_error(run.median)).powi(2)
    };
    Variance {
        variance: figures.iter().map(squared_error).sum::<f64>() / figures.len() as f64,
        df: RECORD_DF,
    }
}

/// The variance of a run's mean, by the spread of its samples.
pub fn of_mean(run: &Figure) -> Option<Variance> {
    let samples = run.samples as f64;
    Some(Variance {
        variance: (run.sd? / nonzero(run.mean)).powi(2) / samples,
        df: RECORD_DF.min(samples - 1.0),
    })
}
