//! Finds the CUDA toolkit's compilers and headers: in a system's, in conda's, and in pip's wheels.

use std::env;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::measure::Variables;
use crate::measure::sides::python::site_packages;
use crate::paths::matching;

/// The parts of a toolkit that compile kernels.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolkit {
    pub nvrtc: Option<PathBuf>,
    pub nvcc: Option<PathBuf>,
    /// The folders of headers such as `cuda_fp16.h`, which NVRTC does not find by itself.
    pub include: Vec<PathBuf>,
}

fn folders(variables: &Variables, name: &str) -> Vec<PathBuf> {
    let lists = variables.get(OsStr::new(name)).into_iter();
    lists
        .flat_map(env::split_paths)
        .filter(|dir| dir.is_absolute())
        .collect()
}

/// The folders in which a process with these variables may have a toolkit, the likeliest first.
pub fn toolkit_roots(variables: &Variables) -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"];
    let named = named
        .iter()
        .filter_map(|name| variables.get(OsStr::new(name)));
    let mut roots: Vec<PathBuf> = named.map(PathBuf::from).collect();
    let mut on_path = folders(variables, "PATH").into_iter();
    let nvcc = on_path.find_map(|dir| dir.join("nvcc").canonicalize().ok());
    roots.extend(nvcc.and_then(|nvcc| Some(nvcc.ancestors().nth(2)?.into())));
    roots.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    roots
}

impl Toolkit {
    /// The toolkit of a process with these variables, which runs in `dir`.
    pub fn find(variables: &Variables, dir: &Path) -> Self {
        let mut roots = Vec::new();
        for root in toolkit_roots(variables) {
            let root = dir.join(root);
            // conda keeps the headers in `targets/x86_64-linux`, and the programs above that.
            let targets = matching(&root, "targets/*-linux");
            roots.push(root);
            roots.extend(targets);
        }
        for site in site_packages(variables, &[]) {
            // The wheels of CUDA 13 share the folder `cu13`. Older ones have one each, such as `cuda_nvrtc`.
            roots.extend(matching(&site, "nvidia/cu*"));
        }
        Self::among(&roots, folders(variables, "LD_LIBRARY_PATH"))
    }

    fn among(roots: &[PathBuf], mut library_dirs: Vec<PathBuf>) -> Self {
        library_dirs.extend(
            roots
                .iter()
                .flat_map(|root| [root.join("lib64"), root.join("lib")]),
        );
        library_dirs.push(format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into());
        library_dirs.push("/usr/lib64".into());
        let nvrtc = library_dirs
            .iter()
            .find_map(|dir| matching(dir, "libnvrtc.so*").max());
        let mut programs = roots.iter().map(|root| root.join("bin/nvcc"));

        let mut include = Vec::new();
        if let Some(root) = roots
            .iter()
            .find(|root| root.join("include/cuda_fp16.h").is_file())
        {
            include = vec![root.join("include/cccl"), root.join("include")];
            if root.ends_with("nvidia/cuda_runtime") {
                include.extend(
                    ["cuda_cccl", "cuda_nvcc"]
                        .map(|wheel| root.with_file_name(wheel).join("include")),
                );
            }
            include.retain(|dir| dir.is_dir());
        }
        Self {
            nvrtc,
            nvcc: programs.find(|program| program.is_file()),
            include,
        }
    }

    /// A text that changes when the toolkit is replaced or upgraded in place.
    pub fn identity(&self) -> String {
        let parts = self.nvrtc.iter().chain(&self.nvcc).chain(&self.include);
        let stamp = |path: &PathBuf| {
            let stamp = path
                .metadata()
                .ok()
                .map(|data| (data.len(), data.modified().ok()));
            format!("{path:?} {stamp:?}\n")
        };
        parts.map(stamp).collect()
    }

    /// Lets the loader of a process with these variables find NVRTC.
    ///
    /// A toolkit is seldom on the loader's path, and cudarc does not try the name `libnvrtc.so.13`.
    /// So the library gets its plain name in a scratch folder, which goes first on the path.
    pub fn expose_nvrtc(&self, variables: &mut Variables, scratch: &Path) -> io::Result<()> {
        let Some(library) = &self.nvrtc else {
            return Ok(());
        };
        std::os::unix::fs::symlink(library, scratch.join("libnvrtc.so"))?;
        let mut path = vec![scratch.to_owned()];
        path.extend(
            variables
                .get(OsStr::new("LD_LIBRARY_PATH"))
                .into_iter()
                .flat_map(env::split_paths),
        );
        // NVRTC's own folder goes last, so that it can load libnvrtc-builtins.
        path.extend(library.parent().map(PathBuf::from));
        variables.insert(
            "LD_LIBRARY_PATH".into(),
            env::join_paths(path).map_err(io::Error::other)?,
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Finds the toolkit among these files, and gives its parts' paths within their folder.
    fn found(variable: (&str, &str), files: &[&str]) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        for file in files.iter().map(|file| root.join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let variables = [(variable.0.into(), root.join(variable.1).into())].into();
        let Toolkit {
            nvrtc,
            nvcc,
            include,
        } = Toolkit::find(&variables, &root);
        let parts = nvrtc.into_iter().chain(nvcc).chain(include);
        parts
            .filter_map(|path| Some(path.strip_prefix(&root).ok()?.display().to_string()))
            .collect()
    }

    #[test]
    fn conda_keeps_its_headers_under_targets() {
        let files = [
            "lib/libnvrtc.so.12",
            "bin/nvcc",
            "targets/x86_64-linux/include/cuda_fp16.h",
        ];
        assert_eq!(
            found(("CONDA_PREFIX", ""), &files),
            [files[0], files[1], "targets/x86_64-linux/include"]
        );
    }

    #[test]
    fn nvcc_on_the_path_leads_to_its_toolkit() {
        let files = [
            "cuda/lib64/libnvrtc.so.13",
            "cuda/bin/nvcc",
            "cuda/include/cuda_fp16.h",
            "cuda/include/cccl/cub",
        ];
        assert_eq!(
            found(("PATH", "cuda/bin"), &files),
            [files[0], files[1], "cuda/include/cccl", "cuda/include"]
        );
    }

    #[test]
    fn wheels_serve_where_the_system_has_no_toolkit() {
        if Toolkit::find(&Variables::new(), Path::new("/")) != Toolkit::default() {
            return;
        }
        for (nvrtc, headers) in [
            ("cu13", &["cu13"][..]),
            ("cuda_nvrtc", &["cuda_runtime", "cuda_cccl"]),
        ] {
            let within = |path: String| format!("lib/python3.12/site-packages/nvidia/{path}");
            let mut expected = vec![within(format!("{nvrtc}/lib/libnvrtc.so.12"))];
            let mut files = vec![
                "bin/python3".into(),
                "pyvenv.cfg".into(),
                expected[0].clone(),
            ];
            for wheel in headers {
                expected.push(within(format!("{wheel}/include")));
                let header = if *wheel == "cuda_cccl" {
                    "cub"
                } else {
                    "cuda_fp16.h"
                };
                files.push(within(format!("{wheel}/include/{header}")));
            }
            assert_eq!(
                found(
                    ("PATH", "bin"),
                    &Vec::from_iter(files.iter().map(String::as_str))
                ),
                expected
            );
        }
    }
}
