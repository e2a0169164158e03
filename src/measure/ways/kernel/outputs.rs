//! Checks that both sides of a pair compute the same result. Faster by being wrong is no gain.

use std::sync::Arc;

use cudarc::driver::DriverError;

use super::Fault;
use super::card::{Bound, Buffer, Card, Work};
use super::elements::differences;
use crate::model::text::{round_to, stable_hash};
use crate::plan::{Fill, Launch, OutputBuffer};

/// Before a difference is charged to the head, the base runs this many more times. Atomic adds make
/// many kernels differ from themselves.
const REPEATS: usize = 3;
/// The head may then differ from the base by this many times as much as the base does from itself.
const BEYOND_OWN_ERROR: f64 = 4.0;
/// An output that nobody has asked to compare may differ by this many times its usual tolerance, as fast math does.
const UNNAMED_LENIENCE: f64 = 10.0;

/// Runs each side once on the same input, and compares the outputs that the head's `launch` names.
/// The two must share their buffers. Gives the warnings for the report.
pub fn compare(
    card: &Card,
    launch: &Launch,
    head: &mut Work,
    base: &mut Work,
) -> Result<Vec<String>, Fault> {
    let mut warnings = Vec::new();
    for &output in &launch.outputs {
        match compare_one(card, output, &[], head, base)? {
            Compared::Equal(warning) => warnings.extend(warning),
            Compared::Different { first, extent } => {
                return Err(Fault::WrongOutput(format!(
                    "its output differs from the base's: {first}\n{extent}. If that is intended, raise the argument's `tolerance`."
                )));
            }
        }
    }
    Ok(warnings)
}

/// Compares every buffer that the base writes, and gives the first difference.
///
/// Zeros would show little, so the buffers of floats that the base only reads are filled at random.
pub fn compare_all(
    card: &Card,
    tolerance: Option<f64>,
    head: &mut Work,
    base: &mut Work,
) -> Result<Option<String>, Fault> {
    let buffers = head
        .args
        .iter()
        .enumerate()
        .filter_map(|(argument, bound)| match bound {
            Bound::Buffer(buffer) => Some((argument, buffer.clone())),
            _ => None,
        });
    let buffers = Vec::from_iter(buffers);
    let has_floats = |buffer: &Buffer| buffer.element.default_tolerance() > 0.0;
    let mut random = Vec::from_iter(
        buffers
            .iter()
            .map(|it| it.1.clone())
            .filter(|it| has_floats(it)),
    );
    let digests = || -> Result<Vec<u64>, DriverError> {
        buffers
            .iter()
            .map(|(_, it)| card.read(it, usize::MAX).map(stable_hash))
            .collect()
    };
    prepare(card, base, &random)?;
    let before = digests()?;
    card.run(base)?;
    let after = digests()?;
    let written = Vec::from_iter(
        (0..buffers.len())
            .filter(|at| before[*at] != after[*at])
            .map(|at| &buffers[at]),
    );
    // A kernel that works in place has no other input.
    if random.len() > written.len() {
        random.retain(|it| written.iter().all(|(_, output)| !Arc::ptr_eq(it, output)));
    }
    for (argument, buffer) in written {
        let tolerance = tolerance.unwrap_or(UNNAMED_LENIENCE * buffer.element.default_tolerance());
        let output = OutputBuffer {
            argument: *argument,
            tolerance,
        };
        if let Compared::Different { first, .. } = compare_one(card, output, &random, head, base)? {
            return Ok(Some(first));
        }
    }
    Ok(None)
}

/// Gives the buffers their initial values, or random ones.
fn prepare(card: &Card, work: &Work, random: &[Arc<Buffer>]) -> Result<(), DriverError> {
    work.buffers().try_for_each(|it| card.initialise(it))?;
    random
        .iter()
        .try_for_each(|it| card.fill_with(it, Fill::Random))
}

enum Compared {
    /// They agree, with a warning if that shows little.
    Equal(Option<String>),
    /// The first difference, and how many there are.
    Different { first: String, extent: String },
}

fn compare_one(
    card: &Card,
    OutputBuffer {
        argument,
        tolerance,
    }: OutputBuffer,
    random: &[Arc<Buffer>],
    head: &mut Work,
    base: &mut Work,
) -> Result<Compared, DriverError> {
    let Bound::Buffer(buffer) = &head.args[argument] else {
        unreachable!("only a buffer is an output");
    };
    let (buffer, number) = (buffer.clone(), argument + 1);
    let output_of = |work: &mut Work| -> Result<Vec<u8>, DriverError> {
        prepare(card, work, random)?;
        card.run(work)?;
        card.read(&buffer, usize::MAX)
    };
    let (expected, found) = (output_of(base)?, output_of(head)?);
    let beyond = |tolerance: f64| {
        differences(buffer.element, &expected, &found).filter(move |it| it.error > tolerance)
    };
    if beyond(tolerance).next().is_none() {
        let is_empty = expected.iter().all(|byte| *byte == 0);
        return Ok(Compared::Equal(is_empty.then(|| {
            format!("argument {number} is an output, but holds only zeros, which shows little; give the inputs `fill = \"random\"`")
        })));
    }
    let mut own_error: f64 = 0.0;
    for _ in 0..REPEATS {
        let again = output_of(base)?;
        own_error = differences(buffer.element, &expected, &again)
            .fold(own_error, |most, it| most.max(it.error));
    }
    let allowed = tolerance.max(BEYOND_OWN_ERROR * own_error);
    let mut wrong = beyond(allowed);
    let Some(first) = wrong.next() else {
        return Ok(Compared::Equal(Some(format!(
            "argument {number} differs by {own_error:.1e} between runs of the base itself, \
             so the sides could not be held to its `tolerance` of {tolerance:e}"
        ))));
    };
    let [after, before] = [first.found, first.expected].map(|it| round_to(it, 9));
    let elements = expected.len() as u64 / buffer.element.size();
    Ok(Compared::Different {
        first: format!(
            "element {} of argument {number} is {after}, and {before} on the base",
            first.index
        ),
        extent: format!(
            "{} of {elements} elements differ by more than {allowed:.1e}",
            wrong.count() + 1
        ),
    })
}
