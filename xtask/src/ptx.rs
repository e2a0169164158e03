//! Compiles the built-in kernels ahead of time, so that running them needs only the driver.

use std::fs;

use anyhow::{Result, anyhow, ensure};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts, sys};
use perf_gate::internals::text::stable_hash;

use crate::root;

/// Each source in `kernels/`, and the oldest architecture that it runs on.
const SOURCES: [(&str, &str); 2] = [("builtins", "compute_60"), ("tensor", "compute_80")];

/// A source's text, and the line that ties its PTX to it.
fn read(name: &str) -> Result<(String, String)> {
    let source = fs::read_to_string(root().join(format!("kernels/{name}.cu")))?;
    let stamp = format!(
        "// Made by `cargo xtask ptx` from {name}.cu ({:016x}). Do not edit.\n",
        stable_hash(&source)
    );
    Ok((source, stamp))
}

/// Writes the PTX beside each source.
pub fn compile() -> Result<()> {
    let how =
        "`pip install nvidia-cuda-nvrtc-cu12==12.0.140`, and put its lib folder on LD_LIBRARY_PATH";
    // SAFETY: this only loads NVRTC.
    let has_nvrtc = unsafe { sys::is_culib_present() };
    ensure!(has_nvrtc, "NVRTC was not found; {how}");
    for (name, arch) in SOURCES {
        let ((source, stamp), options) = (
            read(name)?,
            CompileOptions {
                arch: Some(arch),
                ..CompileOptions::default()
            },
        );
        let ptx = compile_ptx_with_opts(&source, options)
            .map_err(|error| anyhow!("{error}"))?
            .to_src();
        // A driver refuses PTX that is newer than itself.
        ensure!(
            ptx.contains(".version 8.0\n"),
            "this NVRTC is too new for old drivers; {how}"
        );
        fs::write(
            root().join(format!("kernels/{name}.ptx")),
            stamp + ptx.trim_end() + "\n",
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ptx_is_up_to_date() {
        for (name, _) in SOURCES {
            let ptx = fs::read_to_string(root().join(format!("kernels/{name}.ptx"))).unwrap();
            assert!(
                ptx.starts_with(&read(name).unwrap().1),
                "run `cargo xtask ptx`"
            );
        }
    }
}
