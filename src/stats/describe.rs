//! Summaries of a list of numbers.

/// The ratio of a median's variance to a mean's, for normal noise. It is 1.35 for 3 values and at
/// most 1.57.
pub const MEDIAN_COST: f64 = 1.45;

/// The median; NaN for no values.
pub fn median(values: &[f64]) -> f64 {
    if values.is_empty() {
        return f64::NAN;
    }
    let mut values = values.to_vec();
    let (middle, odd) = (values.len() / 2, values.len() % 2 == 1);
    let (below, &mut upper, _) = values.select_nth_unstable_by(middle, f64::total_cmp);
    if odd {
        upper
    } else {
        below
            .iter()
            .copied()
            .fold(f64::MIN, f64::max)
            .midpoint(upper)
    }
}

/// The quantiles at `shares` (each from 0 to 1), by linear interpolation. `values` must not be
/// empty.
pub fn percentiles<const N: usize>(values: &[f64], shares: [f64; N]) -> [f64; N] {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    shares.map(|share| {
        let place = share * (sorted.len() - 1) as f64;
        let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
        below + place.fract() * (above - below)
    })
}

/// Count, mean and variance, in a form that can be merged without the samples.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Moments {
    /// How many values.
    pub count: u64,
    /// Their mean.
    pub mean: f64,
    /// The sum of squared deviations, which is NaN if the spread of some of the values is not known.
    squares: f64,
}

impl Moments {
    /// Computes the moments of `values`.
    pub fn of(values: &[f64]) -> Self {
        values.iter().map(|&value| Self::new(1, value, None)).sum()
    }

    /// Builds the moments from a count, a mean and a sample standard deviation.
    pub fn new(count: u64, mean: f64, sd: Option<f64>) -> Self {
        let squares = match sd {
            _ if count <= 1 => 0.0,
            Some(sd) => sd * sd * (count - 1) as f64,
            None => f64::NAN,
        };
        Self {
            count,
            mean,
            squares,
        }
    }

    /// The sample variance, given two values or more.
    pub fn variance(&self) -> Option<f64> {
        (self.count > 1).then(|| self.squares / (self.count - 1) as f64)
    }

    /// The sample standard deviation, given two values or more whose spread is known.
    pub fn sd(&self) -> Option<f64> {
        self.variance().map(f64::sqrt).filter(|sd| !sd.is_nan())
    }
}

impl std::iter::Sum for Moments {
    /// Merges by the pairwise update of Chan, Golub and LeVeque (1979), which stays accurate when
    /// the variance is tiny relative to the mean.
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts
            .filter(|part| part.count > 0)
            .fold(Self::default(), |all, part| {
                let count = all.count.saturating_add(part.count);
                let (gap, share) = (part.mean - all.mean, part.count as f64 / count as f64);
                let between = gap * (gap * (all.count as f64 * share));
                Self {
                    count,
                    mean: all.mean + gap * share,
                    squares: all.squares + part.squares + between,
                }
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians() {
        assert_eq!(median(&[900.0, 2.0, 1.0]), 2.0);
        assert_eq!(median(&[4.0, 1.0, 3.0, 2.0]), 2.5);
        assert!(median(&[]).is_nan());
    }

    #[test]
    fn percentiles_interpolate() {
        assert_eq!(
            percentiles(&[40.0, 10.0, 20.0], [0.0, 0.25, 0.75, 1.0]),
            [10.0, 15.0, 30.0, 40.0]
        );
    }

    #[test]
    fn the_deviation_is_the_sample_one() {
        let moments = Moments::of(&[2.0, 4.0, 6.0]);
        assert_eq!((moments.mean, moments.sd()), (4.0, Some(2.0)));
        assert_eq!(Moments::of(&[2.0]).sd(), None);
    }

    #[test]
    fn summaries_combine_like_their_samples() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let values: Vec<_> = (0..rng.usize(3..50)).map(|_| 1e6 + rng.f64()).collect();
            let parts = values.chunks(rng.usize(1..9)).map(Moments::of);
            let joined: Moments = parts
                .map(|part| Moments::new(part.count, part.mean, part.sd()))
                .sum();
            let whole = Moments::of(&values);
            assert!((joined.mean - whole.mean).abs() < 1e-8);
            assert!((joined.sd().unwrap() - whole.sd().unwrap()).abs() < 1e-8);
        }
    }
}
