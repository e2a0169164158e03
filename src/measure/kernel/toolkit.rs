//! Finds the CUDA toolkit's compiler library and headers.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folders in which a process with these variables may have a toolkit, the likeliest first.
pub fn toolkit_roots(variables: &BTreeMap<OsString, OsString>) -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"];
    let named = named
        .iter()
        .filter_map(|name| variables.get(OsStr::new(name)));
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    named.map(PathBuf::from).chain(usual).collect()
}

fn roots() -> impl Iterator<Item = PathBuf> {
    toolkit_roots(&env::vars_os().collect()).into_iter()
}

/// The folders that hold headers such as `cuda_fp16.h`, which NVRTC does not find by itself.
pub fn include_dirs() -> Vec<PathBuf> {
    let root = roots()
        .map(|root| root.join("include"))
        .find(|dir| dir.join("cuda_fp16.h").is_file());
    root.into_iter()
        .flat_map(|dir| [dir.join("cccl"), dir])
        .filter(|dir| dir.is_dir())
        .collect()
}

/// Lets the worker's loader find NVRTC.
///
/// A toolkit is seldom on the loader's path, and cudarc does not try the name `libnvrtc.so.13`.
/// So the library gets its plain name in a scratch folder, which goes first on the path.
pub fn expose_nvrtc(worker: &mut Command, scratch: &Path) -> io::Result<()> {
    let path: Vec<_> = env::var_os("LD_LIBRARY_PATH")
        .iter()
        .flat_map(env::split_paths)
        .collect();
    let toolkits = roots().flat_map(|root| [root.join("lib64"), root.join("lib")]);
    let system = [
        format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into(),
        "/usr/lib64".into(),
    ];
    let found = path
        .iter()
        .cloned()
        .chain(toolkits)
        .chain(system)
        .find_map(|dir| {
            let files = dir
                .read_dir()
                .ok()?
                .flatten()
                .map(|entry| entry.file_name());
            let newest = files
                .filter(|name| name.as_encoded_bytes().starts_with(b"libnvrtc.so"))
                .max()?;
            Some((std::path::absolute(dir).ok()?, newest))
        });
    let Some((dir, file)) = found else {
        return Ok(());
    };
    std::os::unix::fs::symlink(dir.join(file), scratch.join("libnvrtc.so"))?;
    // NVRTC's own folder goes last on the path, so that it can load libnvrtc-builtins.
    let path = [scratch.into()].into_iter().chain(path).chain([dir]);
    worker.env(
        "LD_LIBRARY_PATH",
        env::join_paths(path).map_err(io::Error::other)?,
    );
    Ok(())
}
