//! Compiled kernels, and how two builds of them differ. The serde forms are JSON: fields may be added, never changed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, VariantArray};

/// A compiler of `.cu` files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Compiler {
    /// The library, which is fast but takes only device code.
    Nvrtc,
    /// The program, which also takes host code and the host's headers.
    Nvcc,
}

super::serde_as_choice!(Compiler, "compiler");

/// One kernel of a cubin.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CompiledKernel {
    /// Its symbol, without what depends on the build folder.
    pub symbol: Arc<str>,
    /// Its architecture, such as 90 for `sm_90`.
    pub sm: u32,
    /// A hash of its machine code.
    pub code: u64,
    /// The registers of each thread.
    pub registers: u64,
    /// The instructions that spill registers or load them back. Before CUDA 12.8, ptxas does not say.
    pub spills: Option<u64>,
    /// The bytes of each thread's stack frame.
    pub stack: u64,
    /// The bytes of static shared memory that it declares.
    pub shared: u64,
}

/// What differs between two builds or launches of a kernel. Each pair is before and after.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelChanges {
    /// The registers of each thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registers: Option<[u64; 2]>,
    /// The instructions that spill registers or load them back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spills: Option<[u64; 2]>,
    /// The bytes of each thread's stack frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<[u64; 2]>,
    /// The bytes of shared memory of each block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<[u64; 2]>,
    /// The blocks of a launch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grid: Option<[[u32; 3]; 2]>,
    /// The threads of a block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<[[u32; 3]; 2]>,
    /// The theoretical occupancy, as a fraction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occupancy: Option<[f64; 2]>,
    /// The parts of a Triton kernel's config that differ, as in `BLOCK=1024 num_warps=4`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<[String; 2]>,
    /// Whether the machine code differs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub code: bool,
}

/// What became of a kernel.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum KernelStatus {
    /// Both builds have it, and they differ.
    Changed,
    /// Only the later build has it.
    Added,
    /// Only the earlier build has it.
    Removed,
}

/// A kernel that differs between two builds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KernelDifference {
    /// Its demangled name.
    pub name: String,
    /// Its architecture, such as `sm_90`.
    pub arch: String,
    /// What became of it.
    pub status: KernelStatus,
    /// How it changed.
    pub changes: KernelChanges,
}

/// The result of `perf-gate diff`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct BinaryDiff {
    /// The kernels that differ, those that got worse first.
    pub kernels: Vec<KernelDifference>,
    /// How many are the same in both.
    pub unchanged: usize,
    /// What a reader should know beside them.
    pub warnings: Vec<String>,
}
