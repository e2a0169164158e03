//! How far a log ratio can be off by chance: between process runs, and between cards.

use crate::model::{Baseline, CardId, Figure, nonzero};
use crate::stats::{Estimate, MEDIAN_COST, Moments, Ranks, Sample, Sampler, Variance, median};

/// The runs assumed for a baseline that gives its noise but not its runs. It is `rebaseline`'s default.
const USUAL_RUNS: u32 = 5;

/// Runs whose variance is this many times an earlier estimate are no longer taken to share its noise.
const NOISIER: f64 = 4.0;

/// On GPU-bound work, the recorded cards of one product lie up to 3% apart, which is a standard
/// deviation of about 1%. A few cards can agree far better by chance, so less is never assumed.
const CARD_SD: f64 = 0.01;
/// A pool whose standard deviation is above this is taken to be host-bound. Hosts differ by tens of
/// percent, so nothing is assumed of such a metric beyond what its pool shows.
const GPU_BOUND_SD: f64 = 0.035;
/// A pool of one card shows no variance between cards. Its standard deviation is then assumed to be
/// this many times that between runs, since what varies between runs varies more between hosts.
const CARD_PER_RUN_SD: f64 = 3.0;
/// The weight of these assumptions about cards, in degrees of freedom.
const CARD_DF: f64 = 20.0;

/// The true standard error is taken to be at most this many times its estimate, unless the two
/// bounds below allow more. See [`Estimate::ceiling`].
const MOST_UNDERESTIMATED: f64 = 4.0;
/// A standard deviation between runs that all but a few of the recorded benchmarks stay under.
const WORST_RUN_SD: f64 = 0.1;
/// The largest standard deviation between cards that was recorded.
const WORST_CARD_SD: f64 = 0.25;

/// The weight that the kernel timer's own precision has in the noise of a pair that shares its buffers,
/// in degrees of freedom.
const TIMER_DF: f64 = 3.0;

/// The sources of error in a comparison.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Uncertainty {
    /// The variance of one process run.
    pub noise: Variance,
    /// How many runs there were, on each side that was run.
    runs: usize,
    /// How many sides were run: two in a pair, and one against a baseline.
    sides: f64,
    /// The variance of the baseline's figure, which is estimated along with `noise`.
    baseline: f64,
    /// The part that comes from being on another card than the baseline's.
    card: Option<Variance>,
}

impl Uncertainty {
    /// The uncertainty of comparing `runs` runs with as many others on the same card.
    pub fn of_pairs(noise: Variance, runs: usize) -> Self {
        Self {
            noise,
            runs,
            sides: 2.0,
            baseline: 0.0,
            card: None,
        }
    }

    /// The variance that more runs would reduce.
    fn of_runs(&self) -> f64 {
        self.sides * self.noise.variance / self.runs as f64
    }

    /// A change of this size, with this uncertainty.
    pub fn around(&self, value: f64) -> Estimate {
        let mut error = Variance {
            variance: self.of_runs() + self.baseline,
            ..self.noise
        };
        let mut worst = WORST_RUN_SD.powi(2) / self.runs as f64;
        if let Some(card) = self.card {
            error = error + card;
            worst += WORST_CARD_SD.powi(2);
        }
        Estimate {
            value,
            error,
            ceiling: worst.max(MOST_UNDERESTIMATED.powi(2) * error.variance),
        }
    }

    /// Whether any number of further runs would shrink the standard error by a tenth at most.
    pub fn is_mostly_fixed(&self) -> bool {
        self.of_runs() < 0.2 * self.around(0.0).error.variance
    }

    /// The uncertainty once there are `runs` runs in all.
    pub fn with_runs(&self, runs: usize) -> Self {
        // Trimming leaves three runs of five to estimate the noise from.
        let df = self.noise.df + 0.6 * runs.saturating_sub(self.runs) as f64;
        Self {
            noise: Variance { df, ..self.noise },
            runs,
            ..*self
        }
    }

    /// The uncertainty once another estimate of the noise is taken into account.
    pub fn informed_by(self, other: Variance) -> Self {
        Self {
            noise: combined(self.noise, other),
            ..self
        }
    }
}

/// Pools what some runs show of their noise with an estimate from elsewhere.
///
/// A quiet estimate from elsewhere must not vouch for runs that are clearly noisier.
fn combined(own: Variance, other: Variance) -> Variance {
    if own.variance > NOISIER * other.variance && own.df > 1.0 {
        own
    } else {
        own.pooled(other)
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

/// What a baseline expects of a card.
pub struct Expectation {
    /// The figure that reports show, in base units.
    pub value: f64,
    /// The figure that is tested against. A pool's geometric mean varies less than its median.
    pub centre: f64,
    /// The uncertainty of a comparison with it, if there is any estimate of the noise.
    pub error: Option<Uncertainty>,
}

/// The process runs behind each card's figure in a baseline, or `None` if it was typed as exact.
pub fn runs_behind(baseline: &Baseline) -> Option<u32> {
    if baseline.noise.is_some() {
        return Some(baseline.runs.unwrap_or(USUAL_RUNS));
    }
    // Release 0.1.0 wrote no `runs` for a single run, but it did name the card.
    let is_single_run = baseline.runs == Some(1) || baseline.cards.len() == 1;
    is_single_run.then_some(1)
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

/// What `baseline` expects of the card that gave `sample`.
pub fn against_baseline(
    sample: &Sample,
    baseline: &Baseline,
    identity: CardIdentity,
) -> Expectation {
    let logs: Vec<f64> = baseline
        .cards
        .values()
        .map(|figure| nonzero(*figure).ln())
        .collect();
    let own_card = match identity {
        CardIdentity::Card(card) if baseline.cards.contains_key(card) => Some(card),
        _ => None,
    };
    let value = expected_of(own_card, baseline);
    let centre = if own_card.is_none() && logs.len() > 2 {
        scaled(Moments::of(&logs).mean.exp(), baseline)
    } else {
        value
    };

    let stored = of_baseline(baseline);
    let noise = match (sample.spread, stored) {
        (Some(now), Some(then)) => Some(combined(now, then)),
        (now, then) => now.or(then),
    };
    let stored_variance = stored.map_or(0.0, |it| it.variance);
    let run_variance = noise.map_or(0.0, |it| it.variance).max(stored_variance);
    // This is the variance of a card's figure, as a share of the variance of one run.
    let figure_share = match runs_behind(baseline) {
        None => 0.0,
        Some(1) if stored.is_none() => 1.0,
        Some(runs) => MEDIAN_COST / f64::from(runs),
    };

    let was_measured = figure_share > 0.0 && noise.is_some();
    let is_other_card = own_card.is_none()
        && (logs.len() > 1 || (identity != CardIdentity::Unknown && was_measured));
    let card = if is_other_card {
        between_cards(
            &logs,
            stored_variance * figure_share,
            run_variance,
            baseline.unit.is_timed(),
        )
    } else {
        None
    };
    let noise = noise.or(card.map(|card| card.times(0.0)));
    let error = noise.map(|noise| Uncertainty {
        noise,
        runs: sample.count,
        sides: 1.0,
        // The variance between cards includes that of their figures.
        baseline: if card.is_some() {
            0.0
        } else {
            run_variance * figure_share
        },
        card,
    });
    Expectation {
        value,
        centre,
        error,
    }
}

/// The variance of a new card around the pool's centre, with the error of that centre.
///
/// `by_chance` is the variance that the cards' figures would show if the cards were all alike.
fn between_cards(logs: &[f64], by_chance: f64, run_variance: f64, timed: bool) -> Option<Variance> {
    let with_centre = 1.0 + 1.0 / logs.len() as f64;
    let seen = Variance::of(logs);
    // Sizes and counts do not depend on a card's speed, so nothing is assumed of them.
    if !timed || logs.is_empty() {
        return Some(seen?.times(with_centre));
    }
    let Some(seen) = seen else {
        let sd = (CARD_PER_RUN_SD * run_variance.sqrt()).clamp(CARD_SD, WORST_CARD_SD);
        return Some(Variance {
            variance: sd * sd * with_centre,
            df: CARD_DF,
        });
    };
    // Three identical cards show up to three times that variance, 95% of the time.
    let beyond_chance = (seen.variance - 3.0 * by_chance).max(0.0);
    // This weight falls smoothly from 1 for a GPU-bound pool to 0 for a host-bound one.
    let gpu_bound = 1.0 / (1.0 + (beyond_chance / GPU_BOUND_SD.powi(2)).powi(3));
    // A difference between cards that is small beside the chance variance would not have shown.
    let of_cards = beyond_chance.max(CARD_SD.powi(2)).max(by_chance / 2.0);
    let if_gpu_bound = of_cards * with_centre + by_chance / logs.len() as f64;
    Some(Variance {
        variance: gpu_bound * if_gpu_bound + (1.0 - gpu_bound) * seen.variance * with_centre,
        df: seen.df + CARD_DF * gpu_bound,
    })
}

/// The log ratio of head to base, its uncertainty and its rank test, from two or more pairs.
///
/// Drift that both sides share cancels in each pair's difference. Without drift, a paired t-test
/// only wastes degrees of freedom. So it is used where the differences vary clearly less than the
/// runs do, and the test of Welch (1947) otherwise.
pub fn between_sides(head: &[f64], base: &[f64]) -> Option<(f64, Uncertainty, Ranks)> {
    let differences: Vec<f64> = head
        .iter()
        .zip(base)
        .map(|(head, base)| head - base)
        .collect();
    let (ours, theirs, pairs) = (Sample::of(head), Sample::of(base), Sample::of(&differences));
    let unpaired = ours.spread? + theirs.spread?;
    let paired = pairs.spread?;
    let (change, of_difference, ranks) =
        if pairs.count >= 4 && paired.variance < unpaired.variance / 4.0 {
            (pairs.centre, paired, Ranks::paired(head, base))
        } else {
            (
                ours.centre - theirs.centre,
                unpaired,
                Ranks::apart(head, base),
            )
        };
    Some((
        change,
        Uncertainty::of_pairs(of_difference.times(0.5), pairs.count),
        ranks,
    ))
}

/// The log ratio of head to base and its uncertainty, from pairs that each ran in one process.
///
/// Whatever sets one process apart from another, such as the place of its buffers or its clock, is the
/// same for both sides and cancels. The unit of evidence is still the process: the noise is that of
/// the pairs' differences, drawn towards the precision with which the timer measured each side.
pub fn within_processes(head: &[Figure], base: &[Figure]) -> (f64, Uncertainty) {
    let squared_error = |run: &Figure| {
        let seen = run.error.unwrap_or(0.0) / run.median;
        seen.max(Sampler::least_relative_error(run.median)).powi(2)
    };
    let pairs = head.iter().zip(base);
    let differences: Vec<f64> = pairs
        .clone()
        .map(|(head, base)| (head.median / base.median).ln())
        .collect();
    let squares: f64 = pairs
        .map(|(head, base)| squared_error(head) + squared_error(base))
        .sum();
    let by_timer = Variance {
        variance: squares / differences.len() as f64,
        df: TIMER_DF,
    };
    let sample = Sample::of(&differences);
    let noise = match sample.spread {
        Some(seen) if seen.variance > NOISIER * by_timer.variance => seen,
        Some(seen) => seen.pooled(by_timer),
        None => by_timer,
    };
    (
        sample.centre,
        Uncertainty::of_pairs(noise.times(0.5), sample.count),
    )
}
