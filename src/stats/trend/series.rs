//! A series made ready for fitting: its noise is known, and its lone spikes are cut down.

use super::{FALSE_FINDINGS, Observation};
use crate::stats::{Estimate, Spread, median};

/// Sizes and counts may not vary at all, and something must be divided by.
const LEAST_NOISE: f64 = 1e-6;
/// The median distance between two normal values, in their standard deviations.
const MEDIAN_DISTANCE: f64 = 0.954;
/// A figure that lies so many deviations beyond both its neighbours is a spike.
const SPIKE: f64 = 2.0;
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
    /// Each figure's predecessor on its setup, and the distance between the two.
    moves: Vec<Option<(usize, f64)>>,
}

impl Series {
    /// Of observations in the order of their places.
    pub fn new(raw: &[Observation]) -> Self {
        let setups = raw.iter().map(|point| point.setup as usize + 1).max().unwrap_or(0);
        let mut latest = vec![None; setups];
        let link = |(index, point): (usize, &Observation)| {
            let earlier: usize = latest[point.setup as usize].replace(index)?;
            Some((earlier, (point.value - raw[earlier].value).abs()))
        };
        let moves: Vec<_> = raw.iter().enumerate().map(link).collect();
        let distances: Vec<f64> = moves.iter().flatten().map(|(_, distance)| *distance).collect();
        let noise = (median(&distances) / MEDIAN_DISTANCE).max(LEAST_NOISE);

        let mut points = raw.to_vec();
        for (next, link) in moves.iter().enumerate() {
            if let Some((this, _)) = *link
                && let Some((previous, _)) = moves[this]
            {
                let (a, b, room) = (raw[previous].value, raw[next].value, SPIKE * noise);
                points[this].value = raw[this].value.clamp(a.min(b) - room, a.max(b) + room);
            }
        }
        Self { points, setups, noise, moves }
    }

    /// The noise that bears on a change of `size` just before `index`.
    ///
    /// Timings have wild runs and second modes, a few of which in a row look like a step. They count
    /// here in full up to that size, and no further: one huge outlier must not hide a clear step.
    pub fn noise_at(&self, index: usize, size: f64) -> Spread {
        let near = index.saturating_sub(NEARBY)..self.moves.len().min(index + NEARBY);
        let most = size.abs().max(5.0 * self.noise);
        let (mut squares, mut count) = (0.0, 0.0);
        for later in near {
            if let Some((earlier, distance)) = self.moves[later]
                && !(earlier < index && index <= later)
            {
                (squares, count) = (squares + distance.min(most).powi(2), count + 1.0);
            }
        }
        let variance = (squares / (2.0 * count)).max(LEAST_NOISE.powi(2));
        // Successive differences overlap, and so say less than as many independent ones.
        Spread { variance, df: (count * 2.0 / 3.0).max(0.5) }
    }

    /// Whether a change with this error is beyond chance, given that so many like it were looked for.
    pub fn rules_out_chance(change: f64, error: Spread, looks: usize) -> bool {
        2.0 * Estimate::new(change.abs(), error).doubt_above(0.0) * looks as f64 <= FALSE_FINDINGS
    }
}
