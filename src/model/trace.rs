//! What a process did on the GPU, as the tracer saw it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::CompiledKernel;

/// A kind of thing that a program does through the CUDA driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OperationKind {
    /// It launches a kernel.
    Kernel,
    /// It copies or sets memory.
    Copy,
    /// It allocates or frees memory.
    Allocation,
    /// It waits for the GPU.
    Sync,
}

/// How a kernel is launched.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct LaunchShape {
    /// The registers of each thread.
    pub registers: u64,
    /// The static and dynamic shared memory of each block, in bytes.
    pub shared: u64,
    /// The blocks.
    pub grid: [u32; 3],
    /// The threads of each.
    pub block: [u32; 3],
}

/// Something that a program does, usually many times.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Operation {
    /// What kind of thing it is.
    pub kind: OperationKind,
    /// A kernel's symbol, a copy's direction, or the name of the driver's function.
    pub name: Arc<str>,
    /// A kernel's launch shape.
    pub shape: LaunchShape,
    /// The size of a copy.
    pub bytes: u64,
    /// Whether a copy is from or to host memory that is not pinned.
    pub is_pageable: bool,
}

impl Operation {
    /// Whether its time is the GPU's, and not that of a call on the host.
    pub fn is_on_gpu(&self) -> bool {
        matches!(self.kind, OperationKind::Kernel | OperationKind::Copy)
    }

    /// Whether it is a copy in name only, which sets memory to a value.
    pub fn is_memset(&self) -> bool {
        self.kind == OperationKind::Copy && *self.name == *"memset"
    }

    /// Whether it is a copy to or from the host, whose time depends on the host and the bus.
    pub fn crosses_the_bus(&self) -> bool {
        self.kind == OperationKind::Copy && self.name.contains("host")
    }
}

/// One use of an operation. Times are in nanoseconds, counted from the start of its trace.
#[derive(Debug, Clone)]
pub struct Event {
    /// What was done.
    pub operation: Arc<Operation>,
    /// The id of the driver call that caused it. Ids rise in the order of the calls.
    pub correlation: u32,
    /// When it started.
    pub start: u64,
    /// How long it took.
    pub duration: u64,
}

/// The uses of the operations of one kind and name, added up.
#[derive(Debug, Clone)]
pub struct Usage {
    /// The use that took longest, which stands for all of them.
    pub example: Event,
    /// How many there were.
    pub count: f64,
    /// How long they took.
    pub seconds: f64,
    /// How much they copied.
    pub bytes: f64,
}

/// Usages by kind and name.
#[derive(Debug, Clone, Default)]
pub struct Profile(pub BTreeMap<(OperationKind, Arc<str>), Usage>);

impl Profile {
    /// Adds one use of an operation.
    pub fn add(&mut self, event: &Event) {
        self.add_usage(&Usage {
            example: event.clone(),
            count: 1.0,
            seconds: event.duration as f64 * 1e-9,
            bytes: event.operation.bytes as f64,
        });
    }

    /// Adds some uses of an operation.
    pub fn add_usage(&mut self, more: &Usage) {
        let operation = &more.example.operation;
        let key = (operation.kind, operation.name.clone());
        let Some(usage) = self.0.get_mut(&key) else {
            self.0.insert(key, more.clone());
            return;
        };
        usage.count += more.count;
        usage.seconds += more.seconds;
        usage.bytes += more.bytes;
        if more.example.duration > usage.example.duration {
            usage.example = more.example.clone();
        }
    }

    /// The usages of one kind.
    pub fn of(&self, kind: OperationKind) -> impl Iterator<Item = &Usage> {
        self.0
            .values()
            .filter(move |usage| usage.example.operation.kind == kind)
    }
}

/// The figures that `format = "gpu"` gates.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Work {
    /// The time of the kernels, and of the copies that stay on the device.
    pub gpu_seconds: f64,
    /// The kernels that were launched, also within graphs.
    pub launches: f64,
    /// The bytes that were copied, in any direction.
    pub copied_bytes: f64,
    /// The waits for the GPU.
    pub syncs: f64,
}

impl Work {
    /// Adds one use of an operation.
    pub fn add(&mut self, event: &Event) {
        let operation = &event.operation;
        if operation.is_on_gpu() && !operation.crosses_the_bus() {
            self.gpu_seconds += event.duration as f64 * 1e-9;
        }
        match operation.kind {
            OperationKind::Kernel => self.launches += 1.0,
            OperationKind::Copy if !operation.is_memset() => {
                self.copied_bytes += operation.bytes as f64
            }
            OperationKind::Sync => self.syncs += 1.0,
            _ => {}
        }
    }
}

/// The trace of one process.
#[derive(Debug, Clone, Default)]
pub struct Trace {
    /// All its work.
    pub work: Work,
    /// The work of each occurrence of the NVTX ranges that were asked for, by their names.
    pub ranges: BTreeMap<String, Vec<Work>>,
    /// The operations within those ranges, if operations were asked for.
    pub range_profiles: BTreeMap<String, Profile>,
    /// All its operations, if they were asked for.
    pub profile: Profile,
    /// Its last events, if they were asked for, in the order of the calls that caused them.
    pub events: Vec<Event>,
    /// What it is known to lack.
    pub warnings: BTreeSet<String>,
}

/// One traced process run of a benchmark.
#[derive(Debug, Clone, Default)]
pub struct TracedRun {
    /// The trace of each process that used CUDA.
    pub processes: Vec<Trace>,
    /// How long the command took.
    pub seconds: f64,
    /// The kernels that were launched, if their cubins were kept.
    pub kernels: Vec<CompiledKernel>,
    /// What Python shows of the calls of each case, which are also the ranges of that name.
    pub calls: BTreeMap<String, TracedCall>,
}

impl TracedRun {
    /// Notes a case whose calls are the occurrences of a range, and gives that range the case's name.
    pub fn add_call(&mut self, case: &str, range: &str, call: TracedCall) {
        for trace in &mut self.processes {
            let (work, profile) = (
                trace.ranges.remove(range),
                trace.range_profiles.remove(range),
            );
            trace.ranges.extend(work.map(|it| (case.into(), it)));
            trace
                .range_profiles
                .extend(profile.map(|it| (case.into(), it)));
        }
        self.calls.insert(case.into(), call);
    }
}

/// One call of a Python callable.
#[derive(Debug, Clone, Default, serde::Deserialize)]
pub struct TracedCall {
    /// The fewest seconds that a call spent in each of the project's functions, by `file:name`.
    pub functions: BTreeMap<String, f64>,
    /// The compile-time arguments and the options of each Triton kernel.
    pub configs: BTreeMap<String, BTreeMap<String, String>>,
}
