//! Compares what a callable returns on the two sides, by the fingerprints that the hook takes.

use serde::Deserialize;

use crate::model::text::round_to;
use crate::model::{DifferentOutput, Side};

/// Some numbers of one array, list or number in a result. A missing one is NaN.
#[derive(Debug, Clone, Deserialize)]
pub struct Part {
    /// Where it is in the result, as in `[0]`.
    place: String,
    shape: String,
    values: Vec<Option<f64>>,
    /// What its type calls for.
    tolerance: f64,
}

/// What a case has returned so far.
#[derive(Default)]
pub struct Returned {
    /// The checksum of its inputs, and its fingerprint, in each process run of a side.
    head: Vec<(u64, Vec<Part>)>,
    base: Vec<(u64, Vec<Part>)>,
}

impl Returned {
    pub fn add(&mut self, side: Side, inputs: u64, output: Vec<Part>) {
        match side {
            Side::Head => self.head.push((inputs, output)),
            Side::Base => self.base.push((inputs, output)),
        }
    }

    /// How the sides differ. Unless the config demands that they agree, the base must have agreed with itself.
    pub fn difference(&self, is_demanded: bool, tolerance: Option<f64>) -> Option<DifferentOutput> {
        let ((inputs, expected), again) = self.base.split_first()?;
        let is_steady = !again.is_empty()
            && again
                .iter()
                .all(|(_, it)| difference(expected, it, tolerance).is_none());
        let mut comparable = self
            .head
            .iter()
            .filter(|(drawn, _)| is_demanded || is_steady && drawn == inputs);
        let (drawn, mut cause) = comparable
            .find_map(|(drawn, found)| Some((drawn, difference(expected, found, tolerance)?)))?;
        if drawn != inputs {
            cause += ", but it also drew other random inputs";
        }
        Some(DifferentOutput {
            cause,
            fails_at_any_speed: is_demanded,
        })
    }
}

fn difference(expected: &[Part], found: &[Part], tolerance: Option<f64>) -> Option<String> {
    for (theirs, ours) in expected.iter().zip(found) {
        let place = match theirs.place.as_str() {
            "" => "its result".into(),
            inner if inner.starts_with('[') => format!("its result{inner}"),
            other => other.into(),
        };
        if ours.shape != theirs.shape {
            return Some(format!(
                "the shape of {place} is {}, and {} on the base",
                ours.shape, theirs.shape
            ));
        }
        let allowed = tolerance.unwrap_or(ours.tolerance.max(theirs.tolerance));
        // An element near zero is the sum of larger ones, and has their error. A mask's infinities are no scale.
        let sizes = Vec::from_iter(
            theirs
                .values
                .iter()
                .flatten()
                .map(|it| it.abs())
                .filter(|it| *it < 1e30),
        );
        let usual = sizes.iter().sum::<f64>() / sizes.len().max(1) as f64;
        let differs = |(a, b): &(&Option<f64>, &Option<f64>)| match (a, b) {
            (Some(a), Some(b)) => (a - b).abs() > allowed * a.abs().max(usual),
            _ => a != b,
        };
        if let Some((before, after)) = theirs.values.iter().zip(&ours.values).find(differs) {
            let [before, after] = [before, after].map(|it| round_to(it.unwrap_or(f64::NAN), 6));
            return Some(format!(
                "there is {after} in {place} where the base has {before}"
            ));
        }
    }
    (expected.len() != found.len()).then(|| "it returns another kind of value than the base".into())
}
