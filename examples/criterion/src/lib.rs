//! Sums over a signal.

/// The sum of each prefix.
pub fn prefix_sums(values: &[f64]) -> Vec<f64> {
    let mut sums = Vec::with_capacity(values.len());
    let mut total = 0.0;
    for value in values {
        total += value;
        sums.push(total);
    }
    sums
}

/// The sum of the squares.
pub fn energy(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}
