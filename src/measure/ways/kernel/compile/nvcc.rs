//! Compiles a `.cu` file with nvcc, which takes host code and the host's headers too.
//!
//! Only the compiler can turn a C++ name such as `gemm<128>` into a symbol. So it compiles a wrapper
//! that stores the kernel's address in a variable, whose line in the PTX then names the symbol. That
//! line is removed before the PTX is assembled.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use super::target::{Supported, Target};
use super::{Compiled, Request};
use crate::measure::ways::kernel::Fault;
use crate::model::Compiler;

/// Compiles the request's file with the nvcc at `program`.
pub fn compile(request: &Request, program: &Path) -> Result<Compiled, Fault> {
    static PROBE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^.*\bperf_gate_entry = ([\w$]+);$").expect("a valid regex")
    });
    let nvcc = Nvcc { program, request };
    let target = Target::choose(request, &supported(&nvcc.run(["--help"])?))?;
    let scratch = tempfile::tempdir()?;
    let [wrapper, ptx, cubin] =
        ["entry.cu", "entry.ptx", "entry.cubin"].map(|name| scratch.path().join(name));
    let (file, entry) = (std::path::absolute(request.file)?, request.entry);
    let text = format!(
        "{}#include \"{}\"\n#line 1 \"entry\"\n__device__ void* perf_gate_entry = (void*)&{entry};\n",
        request.macros(),
        file.display()
    );
    fs::write(&wrapper, text)?;

    nvcc.translate("--ptx", &target, &wrapper, &ptx)?;
    let code = fs::read_to_string(&ptx)?;
    let Some(probe) = PROBE.captures(&code) else {
        return Err(Fault::Kernel(format!(
            "`{entry}` is not a kernel of {}",
            request.file.display()
        )));
    };
    let mut image = code.replace(&probe[0], "").into_bytes();
    if !target.is_ptx() {
        fs::write(&ptx, image)?;
        nvcc.translate("--cubin", &target, &ptx, &cubin)?;
        image = fs::read(&cubin)?;
    }
    Ok(Compiled {
        image,
        symbol: probe[1].into(),
        compiler: Some(Compiler::Nvcc),
        warning: target.warning,
    })
}

/// Reads the allowed values of `--gpu-architecture` in nvcc's help.
fn supported(help: &str) -> Supported {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("'sm_([0-9]+)'").expect("a valid regex"));
    let names = NAME.captures_iter(help);
    Supported {
        architectures: names.filter_map(|name| name[1].parse().ok()).collect(),
        has_specific_features: help.contains("'sm_90a'"),
    }
}

struct Nvcc<'a> {
    program: &'a Path,
    request: &'a Request<'a>,
}

impl Nvcc<'_> {
    /// Runs one phase of the compilation.
    fn translate(&self, phase: &str, target: &Target, from: &Path, to: &Path) -> Result<(), Fault> {
        let mut arguments = vec![phase.into(), format!("--gpu-architecture={}", target.arch)];
        let dirs = self.request.own_include_dirs();
        arguments.extend(
            dirs.iter()
                .map(|dir| format!("--include-path={}", dir.display())),
        );
        arguments.extend_from_slice(&self.request.settings.options);
        let files = [from.as_os_str(), "--output-file".as_ref(), to.as_os_str()];
        self.run(arguments.iter().map(OsStr::new).chain(files))
            .map(drop)
    }

    /// Runs nvcc with its side's variables, and gives its stdout.
    fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String, Fault> {
        let mut command = Command::new(self.program);
        command
            .args(arguments)
            .env_clear()
            .envs(self.request.variables.iter().cloned());
        let output = command.output().map_err(|error| {
            Fault::Runner(format!("cannot start {}: {error}", self.program.display()))
        })?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        if !output.status.success() {
            let log = format!("{stderr}{stdout}");
            return Err(Fault::Kernel(format!(
                "{} does not compile with nvcc\n{}",
                self.request.file.display(),
                log.trim_end()
            )));
        }
        Ok(stdout.into())
    }
}
