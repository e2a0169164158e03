//! Decides when a timer has warmed up, and when it has enough samples.

use super::{Sample, median};

/// The target standard error of the median, relative to the median. Process runs differ by about
/// this much.
const PRECISION: f64 = 0.001;
/// A floor on that target, in seconds. A CUDA event resolves about 0.03 us, and a short kernel's
/// times differ by only a few such ticks.
const RESOLUTION: f64 = 0.04e-6;
/// Fewer samples than this give too poor an estimate of their variance.
const MIN_FOR_VARIANCE: usize = 12;
/// Sampling stops after this much kernel time or this many samples, since more would not average
/// the noise away.
const MAX_SECONDS: f64 = 0.25;
const MAX_SAMPLES: usize = 1000;
/// Even a long kernel gets this many samples.
const MIN_SAMPLES: usize = 5;
/// If the two halves of the samples differ by this many standard errors, the times are still
/// drifting.
const DRIFT: f64 = 4.0;

/// Collects samples, in seconds, until their median is precise enough.
#[derive(Debug, Clone, Default)]
pub struct Sampler {
    samples: Vec<f64>,
    /// How many of the first samples were warm-up.
    warm_up: usize,
}

fn squared_error(sample: Sample) -> f64 {
    sample.spread.map_or(f64::INFINITY, |spread| {
        spread.variance / sample.count as f64
    })
}

impl Sampler {
    /// The standard error at which sampling stops, for samples around this many seconds.
    fn target_error(median: f64) -> f64 {
        (PRECISION * median).max(RESOLUTION)
    }

    /// The least relative error that a median of this many seconds can have. A time of less than a few
    /// microseconds is that of one launch in a graph, which the events resolve far better.
    pub fn least_relative_error(median: f64) -> f64 {
        (RESOLUTION / median).clamp(PRECISION, 10.0 * PRECISION)
    }

    /// Whether more samples would cost too much, however noisy they are.
    pub fn is_exhausted(&self) -> bool {
        self.samples.iter().sum::<f64>() >= MAX_SECONDS || self.samples.len() >= MAX_SAMPLES
    }

    /// Adds a batch, and returns whether sampling can stop.
    pub fn add(&mut self, batch: &[f64]) -> bool {
        self.samples.extend(batch);
        let kept = self.kept();
        if self.is_exhausted() {
            return kept.len() >= MIN_SAMPLES;
        } else if kept.len() < MIN_FOR_VARIANCE {
            return false;
        }
        let enough = Self::target_error(median(kept));
        let (earlier, later) = kept.split_at(kept.len() / 2);
        let (before, after) = (Sample::of(earlier), Sample::of(later));
        // Use the later half's standard error, since a trend inflates the earlier half's.
        let moved = (before.centre - after.centre).abs();
        if moved > 2.0 * enough && moved > DRIFT * (2.0 * squared_error(after)).sqrt() {
            self.warm_up += earlier.len();
            return false;
        }
        squared_error(Sample::of(kept)) <= enough * enough
    }

    /// The samples after the warm-up.
    pub fn kept(&self) -> &[f64] {
        &self.samples[self.warm_up..]
    }

    /// How many samples were warm-up.
    pub fn warm_up(&self) -> usize {
        self.warm_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples a series in batches of four. Returns the median and the number of samples taken.
    fn sampled(mut series: impl FnMut(usize) -> f64) -> (f64, usize) {
        let (mut sampler, mut taken) = (Sampler::default(), 0);
        while !sampler.add(&[0, 1, 2, 3].map(|i| series(taken + i))) {
            taken += 4;
        }
        (median(sampler.kept()), taken + 4)
    }

    /// Roughly normal, with a deviation of one.
    fn noise(rng: &mut fastrand::Rng) -> f64 {
        (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0
    }

    #[test]
    fn noise_buys_samples_and_the_median_is_as_precise_either_way() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (sd, samples) in [(0.001, 12..14), (0.007, 30..80)] {
            let runs: Vec<_> = (0..200)
                .map(|_| sampled(|_| 1e-4 * (1.0 + sd * noise(&mut rng))))
                .collect();
            let error = (runs
                .iter()
                .map(|(middle, _)| (middle / 1e-4 - 1.0).powi(2))
                .sum::<f64>()
                / 200.0)
                .sqrt();
            let mean = runs.iter().map(|(_, taken)| taken).sum::<usize>() / 200;
            assert!(
                error < 0.0017 && samples.contains(&mean),
                "{sd}: {error}, {mean}"
            );
        }
    }

    #[test]
    fn a_clock_that_is_still_rising_is_waited_for() {
        let mut rng = fastrand::Rng::with_seed(2);
        let (middle, _) =
            sampled(|n| 1e-4 * (1.0 + 2.0 * (-(n as f64) / 10.0).exp() + 0.001 * noise(&mut rng)));
        assert!((middle / 1e-4 - 1.0).abs() < 0.003, "{middle}");
    }

    #[test]
    fn a_few_wild_samples_cost_nothing() {
        assert_eq!(sampled(|n| if n == 3 { 1e-2 } else { 1e-4 }), (1e-4, 12));
    }

    #[test]
    fn it_always_ends() {
        let mut rng = fastrand::Rng::with_seed(3);
        assert!(sampled(|_| 1e-5 * (0.1 + rng.f64())).1 <= MAX_SAMPLES);
        assert!(sampled(|n| 1e-6 * (n + 1) as f64).1 <= MAX_SAMPLES);
        assert_eq!(sampled(|_| 2.0), (2.0, 8));
    }
}
