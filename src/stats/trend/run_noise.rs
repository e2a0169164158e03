//! Estimates the noise of one process run from recorded figures.

use crate::stats::{MEDIAN_COST, Variance};

/// With fewer successive differences than this, noise cannot be told from a step.
const MIN_DIFFERENCES: usize = 4;
/// The median absolute value of a standard normal variable.
const MEDIAN_DEVIATE: f64 = 0.6745;
/// A difference of more standard deviations than this comes from a step or a wild run.
const WILD: f64 = 5.0;
/// Successive differences overlap, which leaves each two thirds of a degree of freedom. Trimming
/// costs some more.
const DF_PER_DIFFERENCE: f64 = 0.5;

/// Estimates the variance of the logarithm of one process run's figure.
///
/// Each series holds one setup's figures in order of time. A figure is the median of some process
/// runs, and comes with their number. The estimate is the mean square successive difference (von
/// Neumann et al. 1941), without the differences that lie far beyond the median one.
pub fn run_variance(series: &[Vec<(f64, u32)>]) -> Option<Variance> {
    let mut distances = Vec::new();
    for pair in series.iter().flat_map(|figures| figures.windows(2)) {
        let (before, runs_before) = pair[0];
        let (after, runs_after) = pair[1];
        let scale = variance_of_median(runs_before) + variance_of_median(runs_after);
        distances.push((after / before).ln().abs() / scale.sqrt());
    }
    let count = distances.len();
    if count < MIN_DIFFERENCES {
        return None;
    }
    distances.sort_by(f64::total_cmp);
    let limit = WILD * distances[(count - 1) / 2] / MEDIAN_DEVIATE;
    let wild = distances.iter().filter(|it| **it > limit).count();
    // One wild run makes two large differences. If more than a quarter are large, they are a second
    // mode or the ticks of a coarse timer, and so are part of the noise.
    if wild <= (count / 4).max(2) {
        distances.truncate(count - wild);
    }
    let kept = distances.len() as f64;
    Some(Variance {
        variance: distances.iter().map(|it| it * it).sum::<f64>() / kept,
        df: DF_PER_DIFFERENCE * kept,
    })
}

/// The variance of the median of some runs, as a share of one run's.
fn variance_of_median(runs: u32) -> f64 {
    // The median of one or two values is their mean.
    let cost = if runs <= 2 { 1.0 } else { MEDIAN_COST };
    cost / f64::from(runs.max(1))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::stats::median;

    /// Thirty figures, each the median of some runs with a standard deviation of 2%.
    fn noisy(rng: &mut Rng, runs: u32) -> Vec<(f64, u32)> {
        let mut run = || (0.02 * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0)).exp();
        let mut figure = || median(&(0..runs).map(|_| run()).collect::<Vec<_>>());
        (0..30).map(|_| (figure(), runs)).collect()
    }

    #[test]
    fn the_estimate_is_of_one_run_despite_steps_and_wild_runs() {
        let mut rng = Rng::with_seed(1);
        for runs in [1, 2, 5, 12] {
            let mut total = 0.0;
            for _ in 0..200 {
                let mut figures = noisy(&mut rng, runs);
                figures[7].0 *= 3.0;
                for figure in &mut figures[20..] {
                    figure.0 *= 1.5;
                }
                total += run_variance(&[figures]).unwrap().variance;
            }
            let sd = (total / 200.0).sqrt();
            assert!((0.0185..0.0215).contains(&sd), "{runs} runs: {sd}");
        }
    }

    #[test]
    fn only_differences_within_a_setup_count() {
        let setup = |value, figures| vec![(value, 1); figures];
        assert!(run_variance(&[setup(1.0, 3), setup(2.0, 2)]).is_none());
        let exact = run_variance(&[setup(1.0, 3), setup(2.0, 3)]).unwrap();
        assert_eq!((exact.variance, exact.df), (0.0, 2.0));
    }

    #[test]
    fn a_frequent_second_mode_is_noise() {
        let figure = |n| (if n % 5 == 2 { 1.2 } else { 1.0 }, 1);
        let estimate = run_variance(&[(0..30).map(figure).collect()]).unwrap();
        assert!(estimate.variance.sqrt() > 0.07);
    }
}
