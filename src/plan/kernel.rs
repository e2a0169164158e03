//! A CUDA kernel with everything needed to launch it. It travels to the worker process as JSON.
use strum::{EnumMessage, VariantArray};

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::Compiler;

/// A kernel and its launches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// Where its code is.
    pub source: KernelSource,
    /// The function's name.
    pub entry: String,
    /// The state of the L2 cache at each launch.
    pub cache: Cache,
    /// Whether a sample is a CUDA graph of many launches.
    pub graph: bool,
    /// The arithmetic units whose peak rate its `flops` are compared with.
    pub math: Math,
    /// How a `.cu` file is compiled.
    pub compilation: Compilation,
    /// One launch for each combination of the axes.
    pub launches: Vec<Launch>,
    /// If an axis is split across cards: for each number of cards, the launches that one card runs,
    /// or why they cannot be split.
    #[serde(skip)]
    pub parts: BTreeMap<usize, Result<Vec<Launch>, String>>,
}

impl Kernel {
    /// Whether the sides of a pair must agree on some buffer.
    pub fn has_outputs(&self) -> bool {
        self.launches.iter().any(|it| !it.outputs.is_empty())
    }

    /// Returns the kernel that each card runs when there are `cards` of them.
    pub fn on(&self, cards: usize) -> Result<Self, String> {
        let launches = match self.parts.get(&cards) {
            None if !self.parts.is_empty() => {
                return Err(format!(
                    "an axis is split between at most {} cards",
                    self.parts.len()
                ));
            }
            part => part.cloned().unwrap_or_else(|| Ok(self.launches.clone()))?,
        };
        Ok(Self {
            launches,
            parts: BTreeMap::new(),
            ..self.clone()
        })
    }
}

/// How a `.cu` file is compiled, apart from the macros, which each launch has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compilation {
    /// Folders of headers.
    pub include: Vec<PathBuf>,
    /// Arguments for the compiler.
    pub options: Vec<String>,
    /// The target, such as `sm_90a`. The default is the card's own.
    pub arch: Option<String>,
    /// The default is NVRTC, and nvcc for a file that NVRTC refuses.
    pub compiler: Option<Compiler>,
}

/// The units that do a kernel's arithmetic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Math {
    /// The FP32 lanes.
    #[default]
    Fp32,
    /// The tensor cores, on dense 16-bit input.
    Tensor,
}

/// Where a kernel's code is. Paths are relative to the config's folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum KernelSource {
    /// In the PTX embedded in perf-gate, or one of its two transfers.
    Builtin,
    /// A `.cu` file.
    Cuda(PathBuf),
    /// A `.ptx` or `.cubin` file, which the driver loads as it is.
    Module(PathBuf),
}

/// The state of the L2 cache at each launch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Cache {
    /// Flushed before each launch.
    #[default]
    Cold,
    /// As the previous launch left it.
    Hot,
}

/// One point on the axes, with every expression evaluated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The axes in the order of their names, as `m=2,n=1024`. Empty without axes.
    pub label: String,
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// The function's arguments.
    pub args: Vec<Argument>,
    /// The bytes that one launch moves.
    pub bytes: Option<f64>,
    /// Its floating-point operations.
    pub flops: Option<f64>,
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
    /// Macros for the compiler, as `NAME=value`.
    pub defines: Vec<String>,
    /// The buffers on which the two sides of a pair must agree.
    pub outputs: Vec<OutputBuffer>,
}

/// A buffer that holds a kernel's result.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct OutputBuffer {
    /// Its place among the arguments, from 0.
    pub argument: usize,
    /// By how much an element may differ, relative to its magnitude or to the buffer's mean one.
    pub tolerance: f64,
}

impl Launch {
    /// The arguments that are buffers.
    pub fn buffers(&self) -> impl Iterator<Item = &Argument> {
        self.args
            .iter()
            .filter(|arg| matches!(arg, Argument::Buffer { .. }))
    }

    /// Its benchmark id below a config name.
    pub fn id_under(&self, name: &str) -> String {
        if self.label.is_empty() {
            name.into()
        } else {
            format!("{name}/{}", self.label)
        }
    }
}

/// One argument of a kernel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Argument {
    /// A pointer to device memory.
    Buffer {
        /// The type of its elements.
        element: Element,
        /// How many there are.
        len: u64,
        /// Their initial values.
        fill: Fill,
    },
    /// The bits of a 32-bit scalar.
    Bits32(u32),
    /// The bits of a 64-bit scalar.
    Bits64(u64),
}

/// The type of a buffer's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    U8,
    I32,
    U32,
    I64,
    U64,
}

impl Element {
    /// The tolerance of an output, unless the config sets it. It allows for another order of summation.
    pub fn default_tolerance(self) -> f64 {
        match self {
            Self::Bf16 => 1.6e-2,
            Self::F16 => 1e-3,
            Self::F32 => 1e-5,
            Self::F64 => 1e-9,
            _ => 0.0,
        }
    }

    /// Bytes per element.
    pub fn size(self) -> u64 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }
}

/// What a buffer holds before the first launch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Fill {
    /// Zeros, on which some kernels run faster than on real data.
    #[default]
    #[strum(serialize = "zero", serialize = "zeros")]
    Zero,
    /// Floats uniform in [0, 1); integers uniform below the buffer's length. The same in every run.
    Random,
}

crate::model::serde_as_choice!(Cache, "state of the cache");
crate::model::serde_as_choice!(Element, "type");
crate::model::serde_as_choice!(Fill, "fill");
crate::model::serde_as_choice!(Math, "kind of math");

impl std::fmt::Display for Argument {
    /// A scalar's type is not kept, so a float shows as the integer with its bits.
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Buffer { element, len, fill } => write!(f, "{fill} {element}[{len}]"),
            Self::Bits32(bits) => write!(f, "{bits}"),
            Self::Bits64(bits) => write!(f, "{bits}"),
        }
    }
}
