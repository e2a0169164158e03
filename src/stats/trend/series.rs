//! Prepares a series for fitting: estimates its noise and clamps isolated outliers.

use super::{FALSE_FINDINGS, Observation};
use crate::stats::{Estimate, Variance, median};

/// A floor on the noise, which is used as a divisor. Sizes and counts may not vary at all.
const MIN_NOISE: f64 = 1e-6;
/// A floor on the local noise, so that rounding error is not taken for a poor fit. It is negligible
/// beside any step that is reported.
const NEGLIGIBLE: f64 = 2e-4;
/// The median absolute difference between two independent normal values, in standard deviations.
const MEDIAN_DISTANCE: f64 = 0.954;
/// A figure that lies this many standard deviations beyond both its neighbours is an outlier.
const SPIKE: f64 = 2.0;
/// A move that is this many times larger than those around it is a jump, not noise.
const JUMP: f64 = 4.0;
/// A slope fitted to fewer moves than this would absorb some of their noise.
const MIN_MOVES_FOR_SLOPE: usize = 16;
/// Local noise is estimated from this many figures on each side, since a runner's noise changes
/// over the months.
const NEARBY: usize = 100;

/// The figures of one metric.
pub struct Series {
    /// The observations, with isolated outliers clamped.
    pub points: Vec<Observation>,
    /// How many setups there are.
    pub setups: usize,
    /// A robust estimate of the standard deviation, which steps and outliers do not inflate.
    pub noise: f64,
    /// The moves that may be noise, each stored at the index of its later figure.
    moves: Vec<Option<Move>>,
}

/// A successive difference: the change from one figure to the next on the same setup.
#[derive(Debug, Clone, Copy)]
struct Move {
    /// The index of the earlier figure.
    from: usize,
    /// The absolute difference, after subtracting any steady drift.
    distance: f64,
}

/// Returns the move that leads to each figure, and the median slope.
fn moves(raw: &[Observation], setups: usize) -> (Vec<Option<Move>>, f64) {
    let mut latest = vec![None; setups];
    let earlier: Vec<_> = raw
        .iter()
        .enumerate()
        .map(|(index, point)| latest[point.setup as usize].replace(index))
        .collect();
    let pairs = || {
        earlier.iter().zip(raw).map(|(from, to)| {
            from.map(|from| {
                (
                    from,
                    to.value - raw[from].value,
                    f64::from(to.at - raw[from].at),
                )
            })
        })
    };
    let slopes: Vec<f64> = pairs()
        .flatten()
        .filter(|(.., run)| *run > 0.0)
        .map(|(_, rise, run)| rise / run)
        .collect();
    let slope = if slopes.len() < MIN_MOVES_FOR_SLOPE {
        0.0
    } else {
        median(&slopes)
    };
    let level = |(from, rise, run): (usize, f64, f64)| Move {
        from,
        distance: (rise - slope * run).abs(),
    };
    (pairs().map(|pair| pair.map(level)).collect(), slope)
}

impl Series {
    /// Prepares observations that are sorted by position.
    pub fn new(raw: &[Observation]) -> Self {
        let setups = raw
            .iter()
            .map(|point| point.setup as usize + 1)
            .max()
            .unwrap_or(0);
        let (all, slope) = moves(raw, setups);
        let distances: Vec<f64> = all.iter().flatten().map(|it| it.distance).collect();
        let noise = (median(&distances) / MEDIAN_DISTANCE).max(MIN_NOISE);

        let (mut points, mut moves) = (raw.to_vec(), all.clone());
        for (index, last) in all.iter().enumerate() {
            let mut back = std::iter::successors(*last, |it| all[it.from]);
            let chain: [_; 5] = std::array::from_fn(|_| back.next());
            if let [Some(last), Some(before), ..] = chain {
                let (middle, margin) = (raw[last.from], SPIKE * noise);
                let detrended =
                    |it: Observation| it.value + slope * (f64::from(middle.at) - f64::from(it.at));
                // The previous figure may itself be an outlier, so both its raw and its clamped
                // value are used.
                let [a, b, c] = [raw[before.from], points[before.from], raw[index]].map(detrended);
                points[last.from].value = middle
                    .value
                    .clamp(a.min(b).min(c) - margin, a.max(b).max(c) + margin);
            }
            // A jump between two quiet stretches is not noise. If it were counted as noise, steps
            // would hide each other.
            if let [Some(a), Some(b), Some(jump), Some(c), Some(d)] = chain
                && [a.distance, b.distance, c.distance, d.distance, 2.0 * noise]
                    .iter()
                    .all(|calm| JUMP * calm < jump.distance)
            {
                let after_jump = b.from;
                moves[after_jump] = None;
            }
        }
        Self {
            points,
            setups,
            noise,
            moves,
        }
    }

    /// Estimates the noise variance for testing a change of `size` just before `index`, from the
    /// mean square successive difference (von Neumann et al. 1941).
    ///
    /// Timings have outliers and second modes, and a few of those in a row look like a step.
    /// Differences therefore count in full up to `size` (or five standard deviations, if that is
    /// more), but are capped there: one huge outlier must not hide a clear step.
    pub fn noise_at(&self, index: usize, size: f64) -> Variance {
        let most = size.abs().max(5.0 * self.noise);
        let add =
            |(squares, count), distance: f64| (squares + distance.min(most).powi(2), count + 1.0);
        let (squares, count): (f64, f64) = self.moves_near(index).fold((0.0, 0.0), add);
        let variance = (squares / (2.0 * count)).max(NEGLIGIBLE.powi(2));
        // Successive differences overlap, so they have fewer degrees of freedom than independent
        // ones.
        Variance {
            variance,
            df: (count * 2.0 / 3.0).max(0.5),
        }
    }

    /// Whether a streak of `figures` is too long to have fallen by chance into a second mode that
    /// is `size` away. Such streaks are far more common than a normal distribution predicts.
    pub fn outlasts_second_mode(&self, index: usize, size: f64, figures: usize) -> bool {
        let add =
            |(far, count), distance| (far + f64::from(distance > size.abs() / 2.0), count + 1.0);
        let (far, count): (f64, f64) = self.moves_near(index).fold((0.0, 0.0), add);
        // Each visit to that mode makes two large moves. Counting both overestimates its
        // probability, which leaves a margin in case few visits were seen.
        (far / count.max(1.0)).powi(figures as i32) * self.points.len() as f64 <= FALSE_FINDINGS
    }

    /// The absolute successive differences near `index`, except those that span the change point
    /// just before it.
    fn moves_near(&self, index: usize) -> impl Iterator<Item = f64> {
        let near = index.saturating_sub(NEARBY)..self.moves.len().min(index + NEARBY);
        near.filter_map(move |to| self.moves[to].filter(|it| !(it.from < index && index <= to)))
            .map(|it| it.distance)
    }

    /// Whether a change is significant: a two-sided p-value, with a Bonferroni correction for the
    /// number of `tests`.
    pub fn is_significant(change: f64, error: Variance, tests: usize) -> bool {
        2.0 * Estimate::new(change.abs(), error).p_value_above(0.0) * tests as f64 <= FALSE_FINDINGS
    }
}
