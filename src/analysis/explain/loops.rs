//! Finds a harness's timing loop in a trace, and what one iteration of it does.
//!
//! A harness chooses its own number of iterations, and adds set-up and warm-up, so the totals of two
//! traces cannot be compared. But between two uses of an operation that each iteration has once, the
//! same operations recur. Every such repeating stretch is a candidate for the loop.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use crate::model::{Event, Operation, OperationKind, Profile, Trace, TracedRun, Usage};
use crate::stats::median;

/// A stretch must recur this often, and in at least this share of cases right after itself.
const FEWEST_REPEATS: usize = 3;
const BACK_TO_BACK: f64 = 0.6;
/// The most candidates of one process.
const MOST_LOOPS: usize = 48;
/// The most iterations whose times are looked at.
const MOST_SAMPLED: usize = 200;
/// If no loop covers this share of the events, shapes are taken to vary, as in decoding, and are ignored.
pub const LEAST_COVERAGE: f64 = 0.2;

/// The kernels that nvbench launches around the code that it times.
const HARNESS_KERNELS: [&str; 2] = ["12block_streamE", "21get_timestamps_kernelE"];
/// Triton's `do_bench` flushes the L2 cache by zeroing 256 MB of integers, in at least this many blocks.
const FLUSH_KERNELS: [&str; 2] = ["11FillFunctorIiE", "11FillFunctorIaE"];
const FLUSH_BLOCKS: u32 = 1 << 15;
/// nvbench flushes it with a memset of its size, which is at least this.
const FLUSH_BYTES: u64 = 1 << 20;

/// What one iteration of a loop does, or a whole run. Times are in seconds.
#[derive(Debug, Clone, Default)]
pub struct Iteration {
    /// Its operations, without the harness's own.
    pub profile: Profile,
    /// The time from its start to the next one's, while traced.
    pub period: f64,
    /// The part of that in which the GPU works.
    pub busy: f64,
    /// How often it recurs.
    pub repeats: usize,
    /// The share of its process's events that the loop holds.
    pub coverage: f64,
    /// Whether the harness's own kernels show that it times only the GPU's work.
    pub is_timed_on_gpu: bool,
}

impl Iteration {
    /// All processes of a run, from its start to its end.
    pub fn whole(run: &TracedRun) -> Self {
        Self::of_all(
            run.processes.iter().map(|trace| &trace.profile),
            run.seconds,
        )
    }

    /// The mean occurrence of an NVTX range. Only the GPU's time is known of it.
    pub fn of_range(run: &TracedRun, name: &str) -> Self {
        let occurrences = run
            .processes
            .iter()
            .flat_map(|trace| trace.ranges.get(name))
            .flatten()
            .count();
        let profiles = run
            .processes
            .iter()
            .flat_map(|trace| trace.range_profiles.get(name));
        Self {
            repeats: occurrences,
            ..Self::of_all(profiles, 0.0).times(1.0 / occurrences.max(1) as f64)
        }
    }

    fn of_all<'a>(profiles: impl Iterator<Item = &'a Profile>, period: f64) -> Self {
        let mut profile = Profile::default();
        for usage in profiles.flat_map(|it| it.0.values()) {
            profile.add_usage(usage);
        }
        let on_gpu = profile
            .0
            .values()
            .filter(|it| it.example.operation.is_on_gpu());
        Self {
            busy: on_gpu.map(|usage| usage.seconds).sum(),
            profile,
            period,
            repeats: 1,
            coverage: 1.0,
            is_timed_on_gpu: false,
        }
    }

    /// This many iterations, taken as one.
    pub fn times(&self, factor: f64) -> Self {
        let mut scaled = self.clone();
        scaled.period *= factor;
        scaled.busy *= factor;
        for usage in scaled.profile.0.values_mut() {
            usage.count *= factor;
            usage.seconds *= factor;
            usage.bytes *= factor;
        }
        scaled
    }
}

/// The candidates for the timing loop of a process, those that cover the most first.
pub fn find(trace: &Trace) -> Vec<Iteration> {
    let by_shape = find_by(&trace.events, |operation, hasher| operation.hash(hasher));
    if by_shape.iter().map(|it| it.coverage).sum::<f64>() >= LEAST_COVERAGE {
        return by_shape;
    }
    find_by(&trace.events, |operation, hasher| {
        operation.name.hash(hasher)
    })
}

/// Finds the loops in which operations count as the same if `identify` hashes them alike.
fn find_by(events: &[Event], identify: impl Fn(&Operation, &mut DefaultHasher)) -> Vec<Iteration> {
    // The sum of a stretch's hashes identifies its operations in any order, and running sums give it at once.
    let mut sum = 0_u64;
    let mut last_use: HashMap<u64, (usize, u64)> = HashMap::new();
    let mut stretches: HashMap<(u64, u64), Vec<Range<usize>>> = HashMap::new();
    for (index, event) in events.iter().enumerate() {
        let mut hasher = DefaultHasher::new();
        identify(&event.operation, &mut hasher);
        let hash = hasher.finish();
        if let Some((start, sum_then)) = last_use.insert(hash, (index, sum)) {
            stretches
                .entry((sum.wrapping_sub(sum_then), hash))
                .or_default()
                .push(start..index);
        }
        sum = sum.wrapping_add(hash);
    }

    // Each operation that a loop has once gives the same loop. The one that sees the most of it is kept.
    let mut loops: BTreeMap<u64, Vec<Range<usize>>> = BTreeMap::new();
    for ((contents, _), repeats) in stretches {
        let back_to_back = repeats
            .windows(2)
            .filter(|it| it[0].end == it[1].start)
            .count();
        if repeats.len() >= FEWEST_REPEATS
            && back_to_back as f64 >= BACK_TO_BACK * (repeats.len() - 1) as f64
        {
            let rank = |it: &[Range<usize>]| (it.len(), it.first().map(|first| first.start));
            let known = loops.entry(contents).or_default();
            if rank(&repeats) > rank(known) {
                *known = repeats;
            }
        }
    }
    let mut loops: Vec<_> = loops.into_values().collect();
    loops.sort_by_key(|repeats| std::cmp::Reverse(repeats.len() * repeats[0].len()));
    let iterations = loops
        .iter()
        .take(MOST_LOOPS)
        .map(|repeats| typical(events, repeats));
    iterations.filter(|it| it.busy > 0.0).collect()
}

/// The median iteration of a loop, which its warm-up does not move.
fn typical(events: &[Event], repeats: &[Range<usize>]) -> Iteration {
    let first = &events[repeats[0].clone()];
    let has_nvbench = first
        .iter()
        .any(|event| is_harness_kernel(&event.operation));
    let has_wait = first
        .iter()
        .any(|event| event.operation.kind == OperationKind::Sync);
    let is_of_harness = |operation: &Operation| {
        let is_flush = FLUSH_KERNELS
            .iter()
            .any(|name| operation.name.contains(name));
        if has_nvbench {
            is_harness_kernel(operation)
                || !operation.is_on_gpu()
                || operation.is_memset() && operation.bytes >= FLUSH_BYTES
        } else {
            is_flush && operation.shape.grid[0] >= FLUSH_BLOCKS && !has_wait
        }
    };

    let (mut periods, mut busy_times, mut profiles) = (Vec::new(), Vec::new(), Vec::new());
    for stretch in repeats.iter().step_by(repeats.len().div_ceil(MOST_SAMPLED)) {
        let own: Vec<&Event> = events[stretch.clone()]
            .iter()
            .filter(|it| !is_of_harness(&it.operation))
            .collect();
        periods.push(
            events[stretch.end]
                .start
                .saturating_sub(events[stretch.start].start) as f64
                * 1e-9,
        );
        busy_times.push(busy_time(&own));
        let mut profile = Profile::default();
        for event in own {
            profile.add(event);
        }
        profiles.push(profile);
    }
    let mut profile = profiles[profiles.len() / 2].clone();
    for (key, usage) in &mut profile.0 {
        let of_each = |figure: fn(&Usage) -> f64| {
            Vec::from_iter(profiles.iter().filter_map(|it| it.0.get(key)).map(figure))
        };
        usage.seconds = median(&of_each(|it| it.seconds));
        usage.bytes = median(&of_each(|it| it.bytes));
    }
    let is_timed_on_gpu = first.iter().any(|event| is_of_harness(&event.operation));
    let busy = median(&busy_times);
    Iteration {
        profile,
        period: if is_timed_on_gpu {
            busy
        } else {
            median(&periods).max(busy)
        },
        busy,
        repeats: repeats.len(),
        coverage: (repeats.len() * first.len()) as f64 / events.len() as f64,
        is_timed_on_gpu,
    }
}

fn is_harness_kernel(operation: &Operation) -> bool {
    HARNESS_KERNELS
        .iter()
        .any(|name| operation.name.contains(name))
}

/// The seconds in which at least one of these events occupies the GPU. Streams may overlap.
fn busy_time(events: &[&Event]) -> f64 {
    let on_gpu = events.iter().filter(|event| event.operation.is_on_gpu());
    let mut spans: Vec<_> = on_gpu
        .map(|event| (event.start, event.start + event.duration))
        .collect();
    spans.sort_unstable();
    let (mut busy, mut covered_to) = (0, 0);
    for (start, end) in spans {
        busy += end.saturating_sub(start.max(covered_to));
        covered_to = covered_to.max(end);
    }
    busy as f64 * 1e-9
}
