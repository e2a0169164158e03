//! Weighs a slowdown that has too few runs for the rank test, as a ten-minute benchmark's has.
//!
//! One to five runs say little of their own noise, so this borrows from the baseline, the history
//! and the check's other metrics. It asks two questions: whether the change is to blame beyond
//! doubt, and if not, whether the slowdown is too probable to let through.
//!
//! The constants were chosen on the recordings and the synthetic noise of `cargo xtask accuracy`.

use super::comparison::Comparison;
use super::noise::Uncertainty;
use crate::model::Reference;
use crate::stats::{Decision, Estimate, Evidence, Look, SequentialTest, Variance};

/// From this many runs on, a metric's own runs are all that is used to estimate its noise.
const ENOUGH_FOR_OWN_NOISE: usize = 6;
/// Fewer other metrics than this say nothing of a runner's noise.
const FEWEST_PEERS: usize = 5;
/// The weight that the mean variance of all metrics has in that of each, in degrees of freedom.
const PEER_DF: f64 = 8.0;
/// The metrics' variances count as alike if their median is at least this share of their mean.
const LIKE_VARIANCES: f64 = 0.3;

/// A shift is taken for a second mode unless it is this many times the widest range in the check.
const BEYOND_RANGE: f64 = 1.5;
/// One pair has no range of its own, only what stored noise implies, so it must show more.
const BEYOND_RANGE_FOR_ONE_PAIR: f64 = 2.5;
/// A shift does not even block unless it is this many times the range that most of the metrics have.
const BEYOND_USUAL_RANGE: f64 = 1.2;
/// Two pairs can both be in different modes one time in 16, so they must also show this much.
const LEAST_FOR_TWO_PAIRS: f64 = 0.15;
/// A host-bound run can be far slower than any that its baseline saw, so one pair must show this much.
const LEAST_FOR_ONE_PAIR: f64 = 0.6;
/// A shift of this size, which is a factor of 1.5, need not wait for the rank test.
const OBVIOUS_SHIFT: f64 = 0.4;
/// It still needs this many runs, so that a cold start cannot be the cause.
const RUNS_FOR_OBVIOUS: usize = 3;

/// Sides that share a process are in its mode together, so this many pairs need no rank test.
const SHARING_PAIRS_TO_BLAME: usize = 3;

/// The smallest shift that blocks a check after one to five runs, whatever is known of the noise.
/// In the recordings, host-bound benchmarks reach these by chance in a few percent of checks.
const LARGE_SHIFT: [f64; 5] = [0.16, 0.148, 0.1, 0.08, 0.064];
/// A single run also blocks if it is past the threshold by this many times the other metrics' changes.
const PROBABLE_OVER_PEERS: f64 = 5.0;
/// Against a baseline of one run, it is a regression if it is this many times their changes.
const CERTAIN_OVER_PEERS: f64 = 12.0;
/// Against a baseline, a large shift must also have this p-value, since another card can cause one.
const P_OF_LARGE_SHIFT: f64 = 0.025;
/// With more runs, a change blocks if it is past the threshold itself with this p-value.
const P_PAST_BASE: f64 = 0.01;
/// Against a baseline it must be surer, since host-bound work differs widely between hosts.
const P_PAST_BASELINE: f64 = 0.002;

/// How strong the evidence is for a change whose medians are past the threshold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    /// The change is to blame.
    Regression,
    /// The slowdown is probably real, so the check must not pass.
    Probable,
    /// Noise is a likely cause.
    Weak,
}

/// What all timed metrics of a check show of the runner's noise.
#[derive(Debug, Default)]
pub struct Peers {
    /// The widest range among the runs of any one side.
    widest_range: f64,
    /// The range that half of the metrics reach.
    usual_range: f64,
    /// The mean of their variances between runs, if there are enough of them.
    common_noise: Option<Variance>,
    /// How many metrics there are.
    count: usize,
    /// How many of them changed for the better. Noise goes both ways, and a slowdown only one.
    gains: usize,
    /// The sum of the squares of their changes.
    squares: f64,
}

impl Peers {
    /// Gathers that from each metric's comparison.
    pub fn of<'a>(comparisons: impl Iterator<Item = &'a Comparison>) -> Self {
        let mut peers = Self::default();
        let mut ranges = Vec::new();
        let mut variances = Vec::new();
        for comparison in comparisons.filter(|it| it.is_timed) {
            let change = comparison.evidence.observed;
            ranges.push(comparison.range);
            peers.count += 1;
            peers.gains += usize::from(change < -1e-4);
            peers.squares += change * change;
            if comparison.runs < ENOUGH_FOR_OWN_NOISE && !comparison.shares_buffers {
                variances.extend(comparison.uncertainty.map(|it| it.noise.variance));
            }
        }
        peers.common_noise = common_noise(variances);
        ranges.sort_unstable_by(f64::total_cmp);
        if let Some(widest) = ranges.last() {
            peers.widest_range = *widest;
            peers.usual_range = ranges[(ranges.len() - 1) / 2];
        }
        peers
    }

    /// The root mean square of the changes of all metrics but this one, if there are enough of them.
    fn typical_change(&self, own: &Comparison) -> Option<f64> {
        let others = self.count.saturating_sub(1);
        let squares = (self.squares - own.evidence.observed.powi(2)).max(0.0);
        (others >= FEWEST_PEERS).then(|| (squares / others as f64).sqrt())
    }

    /// Whether every run is past the threshold, and their median beyond any range in a large check.
    fn are_far_below(&self, comparison: &Comparison) -> bool {
        let Evidence {
            observed, limit, ..
        } = comparison.evidence;
        self.count > FEWEST_PEERS
            && comparison.runs >= RUNS_FOR_OBVIOUS
            && comparison.smallest_shift > limit
            && observed > BEYOND_RANGE * self.widest_range
    }

    /// Whether a shift is far wider than any two modes that this check has seen.
    fn rule_out_modes(&self, comparison: &Comparison) -> bool {
        comparison.smallest_shift > BEYOND_RANGE * self.widest_range
    }
}

/// The mean of some variances, if there are enough of them and they are alike. A few noisy host-bound
/// metrics among many steady kernels must not be credited with the kernels' steadiness.
fn common_noise(mut variances: Vec<f64>) -> Option<Variance> {
    if variances.len() <= FEWEST_PEERS {
        return None;
    }
    variances.sort_unstable_by(f64::total_cmp);
    let median = variances[variances.len() / 2];
    let mean = variances.iter().sum::<f64>() / variances.len() as f64;
    (median >= LIKE_VARIANCES * mean).then_some(Variance {
        variance: mean,
        df: PEER_DF,
    })
}

/// A change with its error, by the metric's own runs and by what earlier measurements show of them.
pub fn informed_estimate(comparison: &Comparison) -> Option<Estimate> {
    estimate_with(comparison, None)
}

/// The same, with the noise drawn towards that of the other metrics: the moderated t-test of Smyth (2004).
fn moderated_estimate(comparison: &Comparison, peers: &Peers) -> Option<Estimate> {
    estimate_with(comparison, Some(peers.common_noise?))
}

fn estimate_with(comparison: &Comparison, common_noise: Option<Variance>) -> Option<Estimate> {
    let own = comparison.evidence.estimate;
    let is_exact = comparison.reference_runs.is_none();
    // Noise from elsewhere is that between processes, which cancels in a pair that shares one.
    let has_own_noise = comparison.runs >= ENOUGH_FOR_OWN_NOISE || comparison.shares_buffers;
    if !comparison.is_timed || is_exact || has_own_noise {
        return own;
    }
    let mut uncertainty = match (comparison.uncertainty, comparison.earlier_noise) {
        (Some(own), Some(earlier)) => own.informed_by(earlier),
        (Some(own), None) => own,
        (None, earlier) => Uncertainty::of_pairs(earlier?, 1),
    };
    if let Some(common) = common_noise {
        uncertainty = uncertainty.informed_by(common);
    }
    Some(uncertainty.around(own.map_or(comparison.evidence.observed, |it| it.value)))
}

/// Whether the t-test rules out "no change", with or without the other metrics' noise.
fn is_significant(comparison: &Comparison, peers: &Peers, test: &SequentialTest) -> bool {
    let estimates = [
        informed_estimate(comparison),
        moderated_estimate(comparison, peers),
    ];
    estimates.into_iter().flatten().any(|estimate| {
        let evidence = Evidence {
            estimate: Some(estimate),
            ..comparison.evidence
        };
        test.decide(&evidence, Look::Last) == Decision::Worse
    })
}

/// The runs from which a timing's significant t-test is believed, whatever modes it may have.
pub fn runs_to_blame(comparison: &Comparison, test: &SequentialTest) -> usize {
    if comparison.shares_buffers {
        SHARING_PAIRS_TO_BLAME
    } else {
        test.runs_for_rank_test()
    }
}

/// Whether a slowdown is so large and so steady that more runs would only waste GPU time.
pub fn is_obvious(comparison: &Comparison, peers: &Peers, test: &SequentialTest) -> bool {
    comparison.runs >= RUNS_FOR_OBVIOUS
        && comparison.smallest_shift >= OBVIOUS_SHIFT.max(2.0 * comparison.evidence.limit)
        && peers.rule_out_modes(comparison)
        && is_significant(comparison, peers, test)
}

/// Weighs a change that is past its threshold, once no more runs will be made.
pub fn strength(comparison: &Comparison, peers: &Peers, test: &SequentialTest) -> Strength {
    let Some(estimate) = informed_estimate(comparison) else {
        return strength_of_one_run(comparison, peers);
    };
    if is_significant(comparison, peers, test) && rules_out_two_modes(comparison, peers, test) {
        return Strength::Regression;
    }
    let p_value = estimate.p_value_above(0.0);
    let has_few_runs = comparison.runs < ENOUGH_FOR_OWN_NOISE;
    let is_paired = comparison.against == Reference::Base;
    let is_large =
        is_large(comparison) && (is_paired || has_few_runs && p_value <= P_OF_LARGE_SHIFT);
    let is_unusual = comparison.smallest_shift > BEYOND_USUAL_RANGE * peers.usual_range;
    let by_own_runs = is_unusual && (is_large || p_value <= test.last_level());
    let by_all_runs = if has_few_runs {
        let moderated = moderated_estimate(comparison, peers);
        moderated.is_some_and(|it| it.p_value_above(0.0) <= test.last_level())
            || is_paired && peers.are_far_below(comparison)
    } else {
        let level = if is_paired {
            P_PAST_BASE
        } else {
            P_PAST_BASELINE
        };
        estimate.p_value_above(comparison.evidence.limit) <= level
    };
    if by_own_runs || by_all_runs {
        Strength::Probable
    } else {
        Strength::Weak
    }
}

fn is_large(comparison: &Comparison) -> bool {
    comparison.smallest_shift > LARGE_SHIFT[comparison.runs.min(LARGE_SHIFT.len()) - 1]
}

/// Whether a significant t-test can be believed, though timings often have two tight modes.
fn rules_out_two_modes(comparison: &Comparison, peers: &Peers, test: &SequentialTest) -> bool {
    let Some(reference_runs) = comparison.reference_runs else {
        return true;
    };
    if !comparison.is_timed || comparison.runs >= runs_to_blame(comparison, test) {
        return true;
    }
    // This is the highest chance, over all mixes of two modes, that every run of the change is in
    // the slow mode and every run of its reference in the fast one.
    let (slow, fast) = (comparison.runs as f64, reference_runs as f64);
    let share = slow / (slow + fast);
    if share.powf(slow) * (1.0 - share).powf(fast) <= test.last_level() {
        return true;
    }
    let least = match comparison.runs + reference_runs {
        // With no history of its noise, a baseline of one run would be taken at its word.
        2 if comparison.against == Reference::Baseline => {
            BEYOND_RANGE_FOR_ONE_PAIR * peers.widest_range
        }
        2 => (BEYOND_RANGE_FOR_ONE_PAIR * peers.widest_range).max(LEAST_FOR_ONE_PAIR),
        3 | 4 if comparison.earlier_noise.is_none() => LEAST_FOR_TWO_PAIRS,
        _ => 0.0,
    };
    peers.rule_out_modes(comparison) && comparison.smallest_shift >= least
}

/// Weighs one run against one figure, with no estimate of this metric's noise.
fn strength_of_one_run(comparison: &Comparison, peers: &Peers) -> Strength {
    if !comparison.is_timed || comparison.reference_runs.is_none() {
        return Strength::Regression;
    }
    let Evidence {
        observed, limit, ..
    } = comparison.evidence;
    let typical = peers.typical_change(comparison);
    if comparison.against == Reference::Baseline {
        // `rebaseline` has warned that one run says nothing of noise. Such a baseline is still
        // taken at its word, unless the other metrics show noise that could explain the change.
        let shows_noise =
            peers.gains >= 2 && typical.is_some_and(|it| observed <= CERTAIN_OVER_PEERS * it);
        if !shows_noise {
            return Strength::Regression;
        }
    }
    let stands_out = typical.is_some_and(|it| observed > limit + PROBABLE_OVER_PEERS * it);
    if stands_out || is_large(comparison) {
        Strength::Probable
    } else {
        Strength::Weak
    }
}
