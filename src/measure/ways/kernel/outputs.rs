//! Checks that both sides of a pair compute the same result. Faster by being wrong is no gain.

use cudarc::driver::DriverError;

use super::Fault;
use super::card::{Bound, Card, Work};
use super::elements::differences;
use crate::model::text::round_to;
use crate::plan::{Launch, OutputBuffer};

/// Before a difference is charged to the head, the base runs this many more times. Atomic adds make
/// many kernels differ from themselves.
const REPEATS: usize = 3;
/// The head may then differ from the base by this many times as much as the base does from itself.
const BEYOND_OWN_ERROR: f64 = 4.0;

/// Runs each side once on the same input, and compares the outputs that the head's `launch` names.
/// The two must share their buffers. Gives the warnings for the report.
pub fn compare(
    card: &Card,
    launch: &Launch,
    head: &mut Work,
    base: &mut Work,
) -> Result<Vec<String>, Fault> {
    let mut warnings = Vec::new();
    for &OutputBuffer {
        argument,
        tolerance,
    } in &launch.outputs
    {
        let Bound::Buffer(buffer) = &head.args[argument] else {
            unreachable!("the config allows only a buffer as an output");
        };
        let (buffer, number) = (buffer.clone(), argument + 1);
        let output_of = |work: &mut Work| -> Result<Vec<u8>, DriverError> {
            work.buffers().try_for_each(|it| card.initialise(it))?;
            card.run(work)?;
            card.read(&buffer, usize::MAX)
        };
        let (expected, found) = (output_of(base)?, output_of(head)?);
        let beyond = |tolerance: f64| {
            differences(buffer.element, &expected, &found).filter(move |it| it.error > tolerance)
        };
        if beyond(tolerance).next().is_none() {
            if expected.iter().all(|byte| *byte == 0) {
                warnings.push(format!(
                    "argument {number} is an output, but holds only zeros, which shows little; give the inputs `fill = \"random\"`"
                ));
            }
            continue;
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
            warnings.push(format!(
                "argument {number} differs by {own_error:.1e} between runs of the base itself, \
                 so the sides could not be held to its `tolerance` of {tolerance:e}"
            ));
            continue;
        };
        return Err(Fault::WrongOutput(format!(
            "its output differs from the base's: element {} of argument {number} is {}, and {} on the base\n\
             {} of {} elements differ by more than {allowed:.1e}. If that is intended, raise the argument's `tolerance`.",
            first.index,
            round_to(first.found, 9),
            round_to(first.expected, 9),
            wrong.count() + 1,
            expected.len() as u64 / buffer.element.size(),
        )));
    }
    Ok(warnings)
}
