//! A series made ready for fitting: its noise is known, and its lone spikes are cut down.

use super::{FALSE_FINDINGS, Observation};
use crate::stats::{Estimate, Variance, median};

/// Sizes and counts may not vary at all, and something must be divided by.
const LEAST_NOISE: f64 = 1e-6;
/// Beside a step that counts, any noise below this is as good as none, and rounding must not pass for a misfit.
const NEGLIGIBLE: f64 = 2e-4;
/// The median distance between two normal values, in their standard deviations.
const MEDIAN_DISTANCE: f64 = 0.954;
/// A figure that lies so many deviations beyond both its neighbours is a spike.
const SPIKE: f64 = 2.0;
/// A move that is so many times those around it is a jump.
const JUMP: f64 = 4.0;
/// A slope that is fitted to fewer moves takes some of their noise with it.
const FEWEST_FOR_SLOPE: usize = 16;
/// Noise is read from so many figures on either side, since a runner's noise changes over the months.
const NEARBY: usize = 100;

/// The figures of one metric.
pub struct Series {
    /// Without spikes.
    pub points: Vec<Observation>,
    /// How many setups there are.
    pub setups: usize,
    /// The usual deviation, which steps and wild figures leave alone.
    pub noise: f64,
    /// The moves that noise may have made, each at the index of the figure that it leads to.
    moves: Vec<Option<Move>>,
}

/// From one figure to the next on its setup.
#[derive(Debug, Clone, Copy)]
struct Move {
    /// The earlier one's index.
    from: usize,
    /// How far apart they are, a steady drift aside.
    distance: f64,
}

/// The move to each figure, and the usual slope.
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
    let slope = if slopes.len() < FEWEST_FOR_SLOPE {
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
    /// Of observations in the order of their places.
    pub fn new(raw: &[Observation]) -> Self {
        let setups = raw
            .iter()
            .map(|point| point.setup as usize + 1)
            .max()
            .unwrap_or(0);
        let (all, slope) = moves(raw, setups);
        let distances: Vec<f64> = all.iter().flatten().map(|it| it.distance).collect();
        let noise = (median(&distances) / MEDIAN_DISTANCE).max(LEAST_NOISE);

        let (mut points, mut moves) = (raw.to_vec(), all.clone());
        for (index, last) in all.iter().enumerate() {
            let mut back = std::iter::successors(*last, |it| all[it.from]);
            let chain: [_; 5] = std::array::from_fn(|_| back.next());
            if let [Some(last), Some(before), ..] = chain {
                let (middle, room) = (raw[last.from], SPIKE * noise);
                let seen_there =
                    |it: Observation| it.value + slope * (f64::from(middle.at) - f64::from(it.at));
                // The figure before may have been a spike itself, and counts both ways.
                let [a, b, c] = [raw[before.from], points[before.from], raw[index]].map(seen_there);
                points[last.from].value = middle
                    .value
                    .clamp(a.min(b).min(c) - room, a.max(b).max(c) + room);
            }
            // A jump between two calm stretches is no noise. Counted as such, steps would hide each other.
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

    /// The noise that bears on a change of `size` just before `index`.
    ///
    /// Timings have wild runs and second modes, a few of which in a row look like a step. They count
    /// here in full up to that size, and no further: one huge outlier must not hide a clear step.
    pub fn noise_at(&self, index: usize, size: f64) -> Variance {
        let most = size.abs().max(5.0 * self.noise);
        let add =
            |(squares, count), distance: f64| (squares + distance.min(most).powi(2), count + 1.0);
        let (squares, count): (f64, f64) = self.moves_near(index).fold((0.0, 0.0), add);
        let variance = (squares / (2.0 * count)).max(NEGLIGIBLE.powi(2));
        // Successive differences overlap, and so say less than as many independent ones.
        Variance {
            variance,
            df: (count * 2.0 / 3.0).max(0.5),
        }
    }

    /// Whether so many `figures` in a row are too many to have fallen into a second mode, `size` away, by chance.
    /// That happens far more often than a normal distribution would have it.
    pub fn outlasts_chance(&self, index: usize, size: f64, figures: usize) -> bool {
        let add =
            |(far, count), distance| (far + f64::from(distance > size.abs() / 2.0), count + 1.0);
        let (far, count): (f64, f64) = self.moves_near(index).fold((0.0, 0.0), add);
        // A visit to that mode makes two moves, which leaves a margin for having seen too few of them.
        (far / count.max(1.0)).powi(figures as i32) * self.points.len() as f64 <= FALSE_FINDINGS
    }

    /// The distances between successive figures of a setup, but for those that span the place before `index`.
    fn moves_near(&self, index: usize) -> impl Iterator<Item = f64> {
        let near = index.saturating_sub(NEARBY)..self.moves.len().min(index + NEARBY);
        near.filter_map(move |to| self.moves[to].filter(|it| !(it.from < index && index <= to)))
            .map(|it| it.distance)
    }

    /// Whether a change with this error is beyond chance, given that so many like it were looked for.
    pub fn rules_out_chance(change: f64, error: Variance, looks: usize) -> bool {
        2.0 * Estimate::new(change.abs(), error).p_value_above(0.0) * looks as f64 <= FALSE_FINDINGS
    }
}
