//! Compiles a `.cu` file for a card, or takes the result from the cache.

mod cache;
mod nvcc;
mod nvrtc;
mod target;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Fault;
use crate::measure::toolkit::Toolkit;
use crate::model::Compiler;
use crate::plan::Compilation;
use cache::Slot;

/// One kernel to compile. Its paths are relative to the current folder.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub file: &'a Path,
    /// The kernel's name, which may be a C++ name such as `gemm<128>`.
    pub entry: &'a str,
    /// Macros, as `NAME=value`.
    pub defines: &'a [String],
    pub settings: &'a Compilation,
    /// The compiler that must be used, if there is no choice.
    pub compiler: Option<Compiler>,
    /// The card's compute capability, as 90 for 9.0.
    pub capability: i32,
    pub toolkit: &'a Toolkit,
    /// The variables of the file's side.
    pub variables: &'a [(OsString, OsString)],
}

/// A module image that the driver can load.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compiled {
    #[serde(skip)]
    pub image: Vec<u8>,
    /// The kernel's symbol in it.
    pub symbol: String,
    /// What made it, if it came from a `.cu` file.
    pub compiler: Option<Compiler>,
    /// What the report should say of it.
    pub warning: Option<String>,
}

impl Request<'_> {
    /// The macros as source text. As options they would also apply to the compiler's own headers,
    /// where `T=float` would break the templates.
    fn macros(&self) -> String {
        let line = |define: &String| format!("#define {}\n", define.replacen('=', " ", 1));
        self.defines.iter().map(line).collect()
    }

    /// The file's own folder, and the config's `include`.
    fn own_include_dirs(&self) -> Vec<PathBuf> {
        let own = Path::new(".").join(self.file.parent().unwrap_or(self.file));
        [&[own], &self.settings.include[..]].concat()
    }
}

/// Compiles a kernel, unless the folder `cache` has it.
pub fn compile(request: &Request, cache: &Path) -> Result<Compiled, Fault> {
    if let Err(error) = request.file.metadata() {
        return Err(Fault::Kernel(format!(
            "{}: {error}",
            request.file.display()
        )));
    }
    let slot = Slot::of(cache, request);
    if let Some(compiled) = slot.as_ref().and_then(Slot::get) {
        return Ok(compiled);
    }
    let compiled = with_a_compiler(request)?;
    if let Some(slot) = slot {
        slot.put(&compiled);
    }
    Ok(compiled)
}

fn with_a_compiler(request: &Request) -> Result<Compiled, Fault> {
    let missing = |what: &str| {
        Fault::Runner(format!(
            "{} needs {what}, which was not found; install the CUDA toolkit and set CUDA_HOME, or give a .ptx or .cubin",
            request.file.display()
        ))
    };
    let program = request.toolkit.nvcc.as_deref();
    if request.compiler == Some(Compiler::Nvcc) {
        return nvcc::compile(request, program.ok_or_else(|| missing("nvcc"))?);
    }
    let by_nvrtc = if nvrtc::is_present() {
        nvrtc::compile(request)
    } else {
        Err(missing("NVRTC"))
    };
    match (by_nvrtc, request.compiler, program) {
        (Err(_), None, Some(program)) => nvcc::compile(request, program),
        (Err(Fault::Kernel(log)), None, None) => Err(Fault::Kernel(format!(
            "{log}\nNVRTC takes only device code. Host code, and most of the host's headers, need nvcc, which was not found."
        ))),
        (result, ..) => result,
    }
}
