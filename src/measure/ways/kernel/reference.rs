//! Checks the built-in kernels' results against the host. The time of a kernel that is wrong means
//! nothing.

use cudarc::driver::DriverError;

use super::card::{Bound, Card, Operation, Work};
use super::{Fault, elements};
use crate::plan::Element;

/// The number of elements checked. The kernels use grid-stride loops, so they run the same code at
/// full size.
const ELEMENTS: usize = 1 << 14;
/// The number of elements checked for kernels that run a long loop on each one.
const FEW: usize = 64;
/// The relative tolerance. It allows for a thousand roundings in FP32, or the truncation of a
/// tensor core's sums.
const TOLERANCE: f64 = 1e-3;

/// Runs a built-in on the start of its buffers, and compares that with the host's answer.
pub fn check(name: &str, card: &Card, work: &mut Work) -> Result<(), Fault> {
    let (expected, found) = if matches!(work.operation, Operation::Kernel(_)) {
        kernel_results(name, card, work)?
    } else {
        transfer_results(card, work)?
    };
    let is_wrong = |(expected, found): &(&f64, &f64)| {
        found.is_nan() || (*found - *expected).abs() > TOLERANCE * expected.abs()
    };
    if let Some((expected, found)) = expected.iter().zip(&found).find(is_wrong) {
        return Err(Fault::Runner(format!(
            "the built-in `{name}` is wrong here: it gave {found:.6e} where the host gets {expected:.6e}; have this card tested"
        )));
    }
    Ok(())
}

fn buffers(card: &Card, work: &Work) -> Result<Vec<Vec<u8>>, DriverError> {
    work.buffers()
        .map(|buffer| card.read(buffer, 4 * ELEMENTS))
        .collect()
}

fn floats(bytes: &[u8]) -> Vec<f64> {
    elements::values(Element::F32, bytes).collect()
}

fn halves(bytes: &[u8]) -> Vec<f64> {
    elements::values(Element::F16, bytes).collect()
}

/// Returns the expected and the actual output of a kernel. Each kernel takes its buffers (the last
/// is the output), then `n`, and in some cases a number of steps.
fn kernel_results(
    name: &str,
    card: &Card,
    work: &mut Work,
) -> Result<(Vec<f64>, Vec<f64>), DriverError> {
    let swap_n = |work: &mut Work, new: &dyn Fn(u64) -> u64| {
        work.args
            .iter_mut()
            .find_map(|arg| {
                if let Bound::Bits64(n) = arg {
                    Some(std::mem::replace(n, new(*n)))
                } else {
                    None
                }
            })
            .unwrap_or(0)
    };
    let most = if matches!(name, "fp32" | "tensor") {
        FEW
    } else {
        ELEMENTS
    };
    let full = swap_n(work, &|n| n.min(most as u64));
    card.run(work)?;
    let n = swap_n(work, &|_| full) as usize;

    let steps = if let Some(Bound::Bits32(steps)) = work.args.last() {
        *steps
    } else {
        0
    };
    let all = buffers(card, work)?;
    let (a, b) = (floats(&all[0]), floats(&all[1]));
    let expected = match name {
        // Both read four floats at a time.
        "copy" => a[..n / 4 * 4].into(),
        "reduce" => vec![a[..n / 4 * 4].iter().sum()],
        "triad" => (0..n).map(|i| a[i] + 3.0 * b[i]).collect(),
        "fp32" => {
            let chain = |a: f64, start: u32| {
                (0..steps).fold(a * f64::from(start), |x, _| {
                    x * f64::from(0.999_f32) + a * 0.001
                })
            };
            a[..n]
                .iter()
                .map(|a| (2..10).map(|start| chain(*a, start)).sum())
                .collect()
        }
        "tensor" => {
            let (a, b) = (halves(&all[0]), halves(&all[1]));
            let product = |at: usize| {
                (0..16)
                    .map(|k| a[at / 8 % 16 * 16 + k] * b[at % 8 * 16 + k])
                    .sum::<f64>()
            };
            (0..128 * n)
                .map(|at| 8.0 * f64::from(steps) * product(at))
                .collect()
        }
        _ => a[..n].into(),
    };
    Ok((expected, floats(&all[all.len() - 1])))
}

/// Returns the expected and the actual bytes of a transfer. An upload sends the card's own bytes
/// back reversed, so that a copy that does nothing fails.
fn transfer_results(card: &Card, work: &mut Work) -> Result<(Vec<f64>, Vec<f64>), DriverError> {
    let mut expected = buffers(card, work)?.remove(0);
    if let Operation::Upload(host) = &mut work.operation {
        expected.reverse();
        host.bytes()[..expected.len()].copy_from_slice(&expected);
    }
    card.run(work)?;
    let found = if let Operation::Download(host) = &mut work.operation {
        host.bytes()[..expected.len()].into()
    } else {
        buffers(card, work)?.remove(0)
    };
    let numbers = |bytes: Vec<u8>| bytes.into_iter().map(f64::from).collect();
    Ok((numbers(expected), numbers(found)))
}
