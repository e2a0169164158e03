//! What differs between two launches of one kernel, and the occupancy that follows from it.

use crate::analysis::kernels::{self, if_changed};
use crate::model::{CompiledKernel, KernelChanges, LaunchShape, Operation};

/// The compiled kernels of the base and of the head, as far as they are known.
pub type Compiled<'a> = [&'a [CompiledKernel]; 2];

/// Every architecture here has this many registers on an SM, in four equal partitions.
const REGISTERS_PER_SM: u64 = 65_536;
/// A thread's registers are allocated in multiples of this.
const REGISTER_UNIT: u64 = 8;

/// An SM's most warps, blocks and KiB of shared memory, by the CUDA programming guide's table of compute capabilities.
fn limits(sm: u32) -> Option<(u64, u64, u64)> {
    Some(match sm {
        70 => (64, 32, 96),
        75 => (32, 16, 64),
        80 => (64, 32, 164),
        86 | 88 => (48, 16, 100),
        87 => (48, 16, 164),
        89 => (48, 24, 100),
        90 | 100 | 103 => (64, 32, 228),
        107 => (32, 16, 228),
        110 => (48, 24, 228),
        120 | 121 => (48, 24, 100),
        _ => return None,
    })
}

/// The share of an SM's warps that a launch can keep resident.
fn occupancy(shape: &LaunchShape, sm: u32) -> Option<f64> {
    let (most_warps, most_blocks, shared_kib) = limits(sm)?;
    let threads = shape
        .block
        .iter()
        .try_fold(1_u64, |all, size| all.checked_mul((*size).into()))?;
    let warps = threads.div_ceil(32);
    let registers_per_warp = 32
        * shape
            .registers
            .clamp(1, 256)
            .next_multiple_of(REGISTER_UNIT);
    let by_registers = 4 * (REGISTERS_PER_SM / 4 / registers_per_warp);
    // From sm_80 on, the driver takes 1 KiB for each block.
    let shared = shape.shared.saturating_add(if sm >= 80 { 1024 } else { 0 });
    let by_shared = (shared_kib * 1024)
        .checked_div(shared)
        .unwrap_or(most_blocks);
    let blocks = most_warps
        .min(by_registers)
        .checked_div(warps)?
        .min(by_shared)
        .min(most_blocks);
    Some((blocks * warps) as f64 / most_warps as f64)
}

/// What differs between two launches, and between their kernels' code where both cubins are known.
pub fn changes_of(before: &Operation, after: &Operation, compiled: Compiled) -> KernelChanges {
    // Triton gives the variants of a kernel one name. Their registers tell which was launched.
    let find = |side: usize, launch: &Operation| {
        let variants = compiled[side].iter().filter(|it| it.symbol == launch.name);
        variants.min_by_key(|it| it.registers.abs_diff(launch.shape.registers))
    };
    let mut changes = KernelChanges::default();
    if let Some((old, new)) = find(0, before).zip(find(1, after)) {
        changes = kernels::changes(old, new);
        let both = occupancy(&before.shape, old.sm).zip(occupancy(&after.shape, new.sm));
        changes.occupancy = both.and_then(|(before, after)| if_changed(before, after));
    }
    let (before, after) = (&before.shape, &after.shape);
    KernelChanges {
        registers: changes
            .registers
            .or(if_changed(before.registers, after.registers)),
        shared: if_changed(before.shared, after.shared),
        grid: if_changed(before.grid, after.grid),
        block: if_changed(before.block, after.block),
        ..changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_architecture_has_its_own_limits() {
        let shape = LaunchShape {
            registers: 16,
            shared: 0,
            grid: [1; 3],
            block: [32, 1, 1],
        };
        for (sm, blocks, warps) in [
            (87, 16, 48),
            (88, 16, 48),
            (107, 16, 32),
            (110, 24, 48),
            (121, 24, 48),
        ] {
            let expected = f64::from(blocks) / f64::from(warps);
            assert_eq!(occupancy(&shape, sm), Some(expected), "sm_{sm}");
        }
    }

    #[test]
    fn the_scarcest_resource_sets_the_occupancy() {
        for (registers, threads, shared, expected) in [
            (32, 256, 0, 1.0),
            (64, 256, 0, 0.5),
            (80, 256, 0, 0.375),
            (16, 8, 0, 0.5),
            (32, 128, 100_000, 0.125),
        ] {
            let shape = LaunchShape {
                registers,
                shared,
                grid: [1; 3],
                block: [threads, 1, 1],
            };
            assert_eq!(occupancy(&shape, 90), Some(expected), "{shape:?}");
        }
    }
}
