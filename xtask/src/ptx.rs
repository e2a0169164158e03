//! Compiles the built-in kernels ahead of time, so that running them needs only the driver.

use std::fs;

use anyhow::{Result, anyhow, ensure};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts, sys};
use perf_gate::internals::text::stable_hash;

use crate::root;

/// Ties the PTX to the source that it came from.
fn stamp(source: &str) -> String {
    format!("// Made by `cargo xtask ptx` from builtins.cu ({:016x}). Do not edit.\n", stable_hash(source))
}

/// Writes `kernels/builtins.ptx`.
pub fn compile() -> Result<()> {
    let how = "`pip install nvidia-cuda-nvrtc-cu12==12.0.140`, and put its lib folder on LD_LIBRARY_PATH";
    // SAFETY: this only loads NVRTC.
    ensure!(unsafe { sys::is_culib_present() }, "NVRTC was not found; {how}");
    let source = fs::read_to_string(root().join("kernels/builtins.cu"))?;
    let options = CompileOptions { arch: Some("compute_60"), ..CompileOptions::default() };
    let ptx = compile_ptx_with_opts(&source, options).map_err(|error| anyhow!("{error}"))?.to_src();
    // A driver refuses PTX that is newer than itself.
    ensure!(ptx.contains(".version 8.0\n"), "this NVRTC is too new for old drivers; {how}");
    Ok(fs::write(root().join("kernels/builtins.ptx"), stamp(&source) + ptx.trim_end() + "\n")?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_ptx_is_up_to_date() {
        let stamp = super::stamp(include_str!("../../kernels/builtins.cu"));
        assert!(include_str!("../../kernels/builtins.ptx").starts_with(&stamp), "run `cargo xtask ptx`");
    }
}
