//! Shares a slowdown among the differences between two iterations.
//!
//! The GPU's own times are the same traced or not, and are taken as they are. The host's are not, since
//! tracing slows each call. So what the GPU does not explain of the *untraced* slowdown is shared among
//! the calls that the head has added, by their usual costs, and only what is left is the host's.

use super::loops::Iteration;
use super::occupancy::{Compiled, changes_of};
use crate::model::{CauseKind, OperationKind, SlowdownCause, Usage, symbol};

/// A time on the GPU has changed only if it did so by this share, and by this much for each launch.
const LEAST_SHARE: f64 = 0.01;
const LEAST_SECONDS: f64 = 1e-7;
/// A new kernel that is within this share of the time of one that left is taken for that one.
const RENAMED_SHARE: f64 = 0.02;
/// A count has changed only if it did so by this share.
const LEAST_COUNT_SHARE: f64 = 0.005;

/// What one more call costs the host, usually and at most. The most allows for Python's dispatch.
const LAUNCH_SECONDS: (f64, f64) = (6e-6, 40e-6);
/// After a wait, the GPU idles until the host has caught up.
const SYNC_SECONDS: (f64, f64) = (50e-6, 60e-6);
/// The host stages a pageable copy, at a speed that depends on its memory.
const SECONDS_PER_PAGEABLE_BYTE: (f64, f64) = (1e-10, 5e-10);
/// A copy of this size is a cause in itself, and the wait that comes with it is part of it.
const LARGE_COPY_BYTES: f64 = 65_536.0;
/// The host is blamed only if the traced GPU idled longer, or its functions took longer, by this share of what is left.
const HOST_SHARE: f64 = 0.25;

/// A difference between the iterations, and the seconds that it may account for.
pub struct Candidate {
    pub cause: SlowdownCause,
    /// The time that it adds on the GPU.
    pub seconds: f64,
    /// The time that it usually adds on the host, and the most that it can.
    on_host: (f64, f64),
}

fn scaled((usual, most): (f64, f64), factor: f64) -> (f64, f64) {
    (usual * factor.max(0.0), most * factor.max(0.0))
}

fn has_grown(before: f64, after: f64) -> bool {
    after > before * (1.0 + LEAST_COUNT_SHARE)
}

/// Every difference that could have made the head's iteration slower.
pub fn candidates(base: &Iteration, head: &Iteration, compiled: Compiled) -> Vec<Candidate> {
    let mut all = new_kernels(base, head);
    let mut large_copies = 0.0;
    for (key, after) in &head.profile.0 {
        match (key.0, base.profile.0.get(key)) {
            (OperationKind::Kernel, Some(before)) => {
                all.extend(same_kernel(before, after, compiled))
            }
            (OperationKind::Copy, before) => {
                let candidate = copy(before, after);
                if let Some([count_before, count_after]) =
                    candidate.as_ref().and_then(|it| it.cause.counts)
                    && after.bytes / after.count >= LARGE_COPY_BYTES
                {
                    large_copies += (count_after - count_before).max(0.0);
                }
                all.extend(candidate);
            }
            _ => {}
        }
    }
    if let Some((cause, more)) = more_calls(CauseKind::Sync, OperationKind::Sync, base, head)
        && more > large_copies
    {
        let (usual, most) = scaled(SYNC_SECONDS, more - large_copies);
        // Waits can cost all the overlap between the host and the GPU.
        all.push(Candidate {
            cause,
            seconds: 0.0,
            on_host: (usual, most + head.busy),
        });
    }
    if let Some((cause, _)) =
        more_calls(CauseKind::Allocation, OperationKind::Allocation, base, head)
    {
        let in_calls = (cause.head - cause.base).max(0.0);
        all.push(Candidate {
            cause,
            seconds: 0.0,
            on_host: (in_calls, 3.0 * in_calls + head.busy),
        });
    }
    all
}

fn same_kernel(before: &Usage, after: &Usage, compiled: Compiled) -> Vec<Candidate> {
    let name = || symbol::demangled(&after.example.operation.name);
    let (each_before, each_after) = (before.seconds / before.count, after.seconds / after.count);
    let mut added = after.seconds - before.seconds;
    let mut found = Vec::new();
    if has_grown(before.count, after.count) {
        let more = after.count - before.count;
        // If the same work is now split over more launches, only its extra time is theirs.
        let seconds = (more * each_before).min(added);
        added -= seconds;
        let cause = SlowdownCause {
            counts: Some([before.count, after.count]),
            ..SlowdownCause::new(CauseKind::Launches, name(), before.seconds, after.seconds)
        };
        found.push(Candidate {
            cause,
            seconds: seconds.max(0.0),
            on_host: scaled(LAUNCH_SECONDS, more),
        });
    }
    if added > LEAST_SHARE * before.seconds + LEAST_SECONDS * after.count {
        let cause = SlowdownCause {
            counts: Some([before.count, after.count]),
            changes: changes_of(
                &before.example.operation,
                &after.example.operation,
                compiled,
            ),
            ..SlowdownCause::new(CauseKind::Kernel, name(), each_before, each_after)
        };
        found.push(Candidate {
            cause,
            seconds: added,
            on_host: (0.0, 0.0),
        });
    }
    found
}

/// The kernels of one iteration that the other lacks, the longest first.
fn kernels_only_in<'a>(one: &'a Iteration, other: &Iteration) -> Vec<&'a Usage> {
    let all = one.profile.0.iter();
    let only =
        all.filter(|(key, _)| key.0 == OperationKind::Kernel && !other.profile.0.contains_key(key));
    let mut only: Vec<_> = only.map(|(_, usage)| usage).collect();
    only.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    only
}

/// The kernels that only the head runs. The time of those that only the base ran is set against them.
fn new_kernels(base: &Iteration, head: &Iteration) -> Vec<Candidate> {
    let (mut gone, mut new) = (kernels_only_in(base, head), kernels_only_in(head, base));
    // A kernel that has only been renamed must not share the blame for one that was added.
    new.retain(|after| {
        let is_renamed = |before: &&Usage| {
            before.count == after.count
                && (after.seconds / before.seconds - 1.0).abs() <= RENAMED_SHARE
        };
        gone.iter()
            .position(is_renamed)
            .map(|index| gone.remove(index))
            .is_none()
    });
    let total =
        |all: &[&Usage], figure: fn(&Usage) -> f64| all.iter().map(|it| figure(it)).sum::<f64>();
    let name = |usage: &Usage| symbol::demangled(&usage.example.operation.name);
    let mut found = Vec::new();
    for usage in &new {
        let replaced_seconds = total(&gone, |it| it.seconds) * usage.seconds
            / total(&new, |it| it.seconds).max(f64::MIN_POSITIVE);
        let replaced_count = total(&gone, |it| it.count) * usage.count / total(&new, |it| it.count);
        let cause = SlowdownCause {
            counts: Some([0.0, usage.count]),
            replaces: gone.iter().map(|it| name(it)).collect(),
            ..SlowdownCause::new(
                CauseKind::NewKernel,
                name(usage),
                replaced_seconds,
                usage.seconds,
            )
        };
        found.push(Candidate {
            cause,
            seconds: (usage.seconds - replaced_seconds).max(0.0),
            on_host: scaled(LAUNCH_SECONDS, usage.count - replaced_count),
        });
    }
    found
}

fn copy(before: Option<&Usage>, after: &Usage) -> Option<Candidate> {
    let of_before = |figure: fn(&Usage) -> f64| before.map_or(0.0, figure);
    let pageable = |usage: &Usage| {
        if usage.example.operation.is_pageable {
            usage.bytes
        } else {
            0.0
        }
    };
    let (count, seconds) = (of_before(|it| it.count), of_before(|it| it.seconds));
    let is_slower = after.seconds - seconds > LEAST_SHARE * seconds + LEAST_SECONDS * after.count;
    if !is_slower && !has_grown(count, after.count) {
        return None;
    }
    let of_calls = scaled(LAUNCH_SECONDS, after.count - count);
    let of_staging = scaled(
        SECONDS_PER_PAGEABLE_BYTE,
        pageable(after) - of_before(pageable),
    );
    Some(Candidate {
        cause: SlowdownCause {
            counts: Some([count, after.count]),
            bytes: Some([of_before(|it| it.bytes), after.bytes]),
            ..SlowdownCause::new(
                CauseKind::Copy,
                &*after.example.operation.name,
                seconds,
                after.seconds,
            )
        },
        seconds: (after.seconds - seconds).max(0.0),
        on_host: (of_calls.0 + of_staging.0, of_calls.1 + of_staging.1),
    })
}

/// The calls of one kind, if the head makes more of them, and how many more. They are named after the
/// function whose calls have grown the most.
pub fn more_calls(
    cause: CauseKind,
    kind: OperationKind,
    base: &Iteration,
    head: &Iteration,
) -> Option<(SlowdownCause, f64)> {
    let total = |side: &Iteration, figure: fn(&Usage) -> f64| {
        side.profile.of(kind).map(figure).sum::<f64>() + 0.0
    };
    let counts = [base, head].map(|side| total(side, |it| it.count));
    if !has_grown(counts[0], counts[1]) {
        return None;
    }
    let growth = |usage: &Usage| {
        let before = base
            .profile
            .0
            .get(&(kind, usage.example.operation.name.clone()));
        usage.count - before.map_or(0.0, |it| it.count)
    };
    // Of two that have grown alike, such as an allocation and its release, the first by name is taken.
    let most = head
        .profile
        .of(kind)
        .min_by(|a, b| growth(b).total_cmp(&growth(a)))?;
    let name = most
        .example
        .operation
        .name
        .split('_')
        .next()
        .unwrap_or_default();
    let [before, after] = [base, head].map(|side| total(side, |it| it.seconds));
    let cause = SlowdownCause {
        counts: Some(counts),
        ..SlowdownCause::new(cause, name, before, after)
    };
    Some((cause, counts[1] - counts[0]))
}

/// The causes with their shares of a slowdown of `total` seconds an iteration.
///
/// `in_functions` is how much longer a profile shows the program's functions to take, or zero.
pub fn shared_out(
    mut candidates: Vec<Candidate>,
    total: f64,
    in_functions: f64,
    base: &Iteration,
    head: &Iteration,
) -> Vec<SlowdownCause> {
    let on_gpu: f64 = candidates.iter().map(|it| it.seconds).sum();
    let mut left = if base.is_timed_on_gpu {
        0.0
    } else {
        (total - on_gpu).max(0.0)
    };
    let (to_share, usual) = (left, candidates.iter().map(|it| it.on_host.0).sum::<f64>());
    for candidate in candidates.iter_mut().filter(|it| it.on_host.0 > 0.0) {
        let seconds = (to_share * candidate.on_host.0 / usual).min(candidate.on_host.1);
        candidate.seconds += seconds;
        left -= seconds;
    }
    let [idle_before, idle_after] = [base, head].map(|side| (side.period - side.busy).max(0.0));
    if left > 0.0 && in_functions.max(idle_after - idle_before) >= HOST_SHARE * left {
        let cause = SlowdownCause::new(CauseKind::Host, "host", idle_before, idle_after);
        candidates.push(Candidate {
            cause,
            seconds: left,
            on_host: (0.0, 0.0),
        });
    }
    // Where the host used to be the limit, the GPU can gain more time than the whole has lost.
    let whole = total.max(on_gpu).max(f64::MIN_POSITIVE);
    let with_share = |it: Candidate| SlowdownCause {
        share: it.seconds / whole,
        ..it.cause
    };
    candidates.into_iter().map(with_share).collect()
}
