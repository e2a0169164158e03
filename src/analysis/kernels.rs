//! How the kernels of two builds differ.

use std::collections::BTreeMap;

use crate::model::{
    BinaryDiff, CompiledKernel, KernelChanges, KernelDifference, KernelStatus, symbol,
};

/// A pair of values, if they differ.
pub fn if_changed<T: PartialEq>(before: T, after: T) -> Option<[T; 2]> {
    (before != after).then_some([before, after])
}

/// What differs between two builds of one kernel.
pub fn changes(before: &CompiledKernel, after: &CompiledKernel) -> KernelChanges {
    let spills = before.spills.zip(after.spills);
    KernelChanges {
        registers: if_changed(before.registers, after.registers),
        spills: spills.and_then(|(before, after)| if_changed(before, after)),
        stack: if_changed(before.stack, after.stack),
        shared: if_changed(before.shared, after.shared),
        code: before.code != after.code,
        ..KernelChanges::default()
    }
}

/// Compares the kernels of two builds by symbol and architecture.
pub fn diff(before: &[CompiledKernel], after: &[CompiledKernel]) -> BinaryDiff {
    let mut all: BTreeMap<(&str, u32), [Vec<&CompiledKernel>; 2]> = BTreeMap::new();
    for (side, kernels) in [before, after].into_iter().enumerate() {
        for kernel in kernels {
            all.entry((&kernel.symbol, kernel.sm)).or_default()[side].push(kernel);
        }
    }
    let mut diff = BinaryDiff::default();
    for ((symbol, sm), [before, after]) in all {
        let (status, changes) = if before.is_empty() {
            (KernelStatus::Added, KernelChanges::default())
        } else if after.is_empty() {
            (KernelStatus::Removed, KernelChanges::default())
        } else if let Some(changes) = changes_among(&before, &after) {
            (KernelStatus::Changed, changes)
        } else {
            diff.unchanged += 1;
            continue;
        };
        diff.kernels.push(KernelDifference {
            name: symbol::demangled(symbol),
            arch: format!("sm_{sm}"),
            status,
            changes,
        });
    }
    diff.kernels
        .sort_by_key(|it| (it.status, concern(&it.changes)));
    diff
}

/// Several translation units may each hold a kernel of one name. This compares the first that has no equal.
fn changes_among(before: &[&CompiledKernel], after: &[&CompiledKernel]) -> Option<KernelChanges> {
    let unmatched = |these: &[&CompiledKernel], those: &[&CompiledKernel]| {
        let is_same = |a, b| changes(a, b) == KernelChanges::default();
        these
            .iter()
            .position(|this| !those.iter().any(|that| is_same(this, that)))
    };
    match (unmatched(before, after), unmatched(after, before)) {
        (None, None) => None,
        (old, new) => Some(changes(before[old.unwrap_or(0)], after[new.unwrap_or(0)])),
    }
}

/// Ranks a change by how likely it is to cost time. The likeliest comes first.
fn concern(changes: &KernelChanges) -> usize {
    let resources = [
        changes.spills,
        changes.stack,
        changes.registers,
        changes.shared,
    ];
    let has_grown = |pair: &Option<[u64; 2]>| pair.is_some_and(|[before, after]| after > before);
    resources
        .iter()
        .position(has_grown)
        .unwrap_or(resources.len())
}
