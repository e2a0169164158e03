//! Compares what a callable computes on the two sides, by the fingerprints that the hook takes.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::model::text::round_to;
use crate::model::{DifferentOutput, OutputCheck, Side};

const TOO_FEW_RUNS: &str = "the base had too few runs with these inputs";
/// A base that has had this many runs, and has not drawn the head's inputs twice, is not expected to.
const MOST_RUNS_FOR_INPUTS: usize = 4;

/// Some numbers of one array, list or number in a result. A missing one is NaN.
#[derive(Debug, Clone, Deserialize)]
struct Part {
    /// Where it is in the result, as in `[0]`.
    place: String,
    shape: String,
    values: Vec<Option<f64>>,
    /// What its type calls for.
    tolerance: f64,
}

/// What a case's first calls have computed in one process run.
#[derive(Debug, Deserialize)]
pub struct Output {
    /// A checksum of each random generator that had been drawn from before them.
    draws: Vec<u64>,
    /// Whether one of the project's timers had run to its end before them, as it does in a side's first run.
    has_extra_calls: bool,
    /// The kernels that an autotuner had run by the end of the first call.
    tuned: BTreeSet<String>,
    first: Computed,
    /// There is none in a run that calls each case only once, or for a callable that is given an autograd graph.
    second: Option<Computed>,
}

/// What one call has computed.
#[derive(Debug, Deserialize)]
struct Computed {
    result: Vec<Part>,
    gradients: Vec<Array>,
    /// The arrays that it is given, unless its gradients or each step of its result have an array or a float.
    arrays: Vec<Array>,
    /// How many arrays it has changed, of those that it is given and those of the objects that it is given.
    writes: usize,
}

#[derive(Debug, Deserialize)]
struct Array {
    name: String,
    parts: Vec<Part>,
    /// Whether the call has changed it, if it is one that the call is given.
    #[serde(default)]
    is_written: bool,
}

/// The first difference, or why the two cannot be compared.
type Check = Result<Option<String>, &'static str>;

impl Output {
    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }
}

impl Computed {
    /// Whether the call has left no number to compare. Its shapes and its inputs can show a difference, but no agreement.
    fn is_empty(&self) -> bool {
        let written = self.arrays.iter().filter(|it| it.is_written);
        let arrays = self.gradients.iter().chain(written);
        let mut parts = arrays.flat_map(|it| &it.parts).chain(&self.result);
        parts.all(|it| it.values.is_empty())
    }

    fn check(&self, found: &Self, tolerance: Option<f64>) -> Check {
        let mut cause = difference(&self.result, &found.result, tolerance);
        if cause.is_none() && !self.gradients.is_empty() {
            cause = check_gradients(&self.gradients, &found.gradients, tolerance)?;
        }
        if cause.is_none() && !self.arrays.is_empty() {
            cause = check_arrays(&self.arrays, &found.arrays, tolerance)?;
        }
        if cause.is_none() && self.is_empty() {
            return Err("it returns no number or dense array, and changes no array");
        }
        Ok(cause)
    }

    fn sure_difference(&self, found: &Self, tolerance: Option<f64>) -> Option<String> {
        self.check(found, tolerance).ok().flatten()
    }
}

fn names(arrays: &[Array]) -> Vec<&str> {
    arrays.iter().map(|it| it.name.as_str()).collect()
}

fn check_gradients(expected: &[Array], found: &[Array], tolerance: Option<f64>) -> Check {
    let mut lacking = names(expected);
    for name in names(found) {
        let at = lacking.iter().position(|it| *it == name);
        lacking.remove(at.ok_or("the sides have other parameters")?);
    }
    let differs = |(a, b): (&Array, &Array)| difference(&a.parts, &b.parts, tolerance);
    Ok(match lacking.first() {
        Some(name) => Some(format!("it lacks {name}")),
        None => expected.iter().zip(found).find_map(differs),
    })
}

/// Any one array may be a workspace. So a difference counts only if nothing that the base writes is right.
fn check_arrays(expected: &[Array], found: &[Array], tolerance: Option<f64>) -> Check {
    if names(expected) != names(found) {
        return Err("the sides give it other arrays");
    }
    let (mut first, mut is_any_right) = (None, false);
    for (theirs, ours) in expected.iter().zip(found) {
        let cause = difference(&theirs.parts, &ours.parts, tolerance);
        is_any_right |= theirs.is_written && cause.is_none();
        first = first.or(cause);
    }
    match first {
        Some(_) if is_any_right => {
            Err("only some of the arrays that it writes differ, as a workspace may")
        }
        cause => Ok(cause),
    }
}

/// What a case has computed in each process run so far.
#[derive(Default)]
pub struct Outputs {
    head: Vec<Output>,
    base: Vec<Output>,
}

impl Outputs {
    pub fn add(&mut self, side: Side, output: Output) {
        match side {
            Side::Head => self.head.push(output),
            Side::Base => self.base.push(output),
        }
    }

    /// How the sides compare. One run of the head that differs is enough.
    pub fn compare(&self, is_demanded: bool, tolerance: Option<f64>) -> OutputCheck {
        let mut check = OutputCheck::Skipped("one side lacks this case");
        for found in &self.head {
            let expected = match self.base.first() {
                None => break,
                Some(first) if is_demanded => Ok(self.alike(found).next().unwrap_or(first)),
                // Tuning may change an array in place, which only a base that has tuned too can show.
                Some(_) if !self.base.iter().any(|it| found.tuned.is_subset(&it.tuned)) => {
                    Err(TOO_FEW_RUNS)
                }
                Some(_) => self.steady(found, tolerance),
            };
            let of_first = expected.and_then(|it| it.first.check(&found.first, tolerance));
            match of_first.map(|cause| cause.or_else(|| self.in_second_call(found, tolerance))) {
                Ok(Some(mut cause)) => {
                    if self.alike(found).next().is_none() {
                        cause += ", but it also drew other random inputs";
                    }
                    return OutputCheck::Differs(DifferentOutput {
                        cause,
                        fails_at_any_speed: is_demanded,
                    });
                }
                Ok(None) => check = OutputCheck::Agrees,
                Err(_) if check == OutputCheck::Agrees => {}
                Err(TOO_FEW_RUNS) if self.base.len() < MOST_RUNS_FOR_INPUTS => {
                    check = OutputCheck::Pending(TOO_FEW_RUNS);
                }
                Err(reason) => check = OutputCheck::Skipped(reason),
            }
        }
        check
    }

    /// How a run's second call differs from both of the base's, in each of the base's runs.
    fn in_second_call(&self, found: &Output, tolerance: Option<f64>) -> Option<String> {
        let second = found.second.as_ref()?;
        // The gradients of a backward pass that is replayed from a CUDA graph cannot be seen.
        let is_replayed = second.gradients.len() < found.first.gradients.len();
        let against = |expected: &Computed| match is_replayed {
            true => difference(&expected.result, &second.result, tolerance),
            false => expected.sure_difference(second, tolerance),
        };
        let mut cause = None;
        for run in self.alike(found) {
            let Some(again) = &run.second else { continue };
            // A step that keeps state may magnify a rounding, and one that now works in place has changed its input.
            let keeps_state = run.first.sure_difference(again, tolerance).is_some();
            if keeps_state || found.first.writes > run.first.writes {
                return None;
            }
            cause = Some(against(again).and(against(&run.first))?);
        }
        cause.map(|cause| format!("in its second call, {cause}"))
    }

    /// The base's runs that drew the same random inputs as one of the head's, and began from the same state.
    fn alike(&self, found: &Output) -> impl Iterator<Item = &Output> {
        let start = (&found.draws, found.has_extra_calls);
        self.base
            .iter()
            .filter(move |it| (&it.draws, it.has_extra_calls) == start)
    }

    /// The first of those, if the others bear it out.
    fn steady(&self, found: &Output, tolerance: Option<f64>) -> Result<&Output, &'static str> {
        let runs = Vec::from_iter(self.alike(found));
        let differ =
            |a: &Output, b: &Output| a.first.sure_difference(&b.first, tolerance).is_some();
        match runs[..] {
            [] => Err("the sides drew other random inputs"),
            [_] => Err(TOO_FEW_RUNS),
            [first, ..] if runs.iter().any(|it| differ(first, it)) => {
                Err("the base's differs from run to run")
            }
            [first, ..] => Ok(first),
        }
    }
}

fn difference(expected: &[Part], found: &[Part], tolerance: Option<f64>) -> Option<String> {
    for (theirs, ours) in expected.iter().zip(found) {
        let place = match theirs.place.as_str() {
            "" => "its result".into(),
            inner if inner.starts_with('[') => format!("its result{inner}"),
            other => other.into(),
        };
        if ours.place != theirs.place {
            return Some(format!("it lacks {place}"));
        }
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
