//! The usual caches of compilers and of package installers.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::measure::Variables;

/// The variables that place the JIT caches which are keyed by name, each with its folder in a side's own.
///
/// Such a cache holds one version of each kernel, so two sides must never share it.
pub const KEYED_BY_NAME: [(&str, &str); 2] = [
    ("TORCH_EXTENSIONS_DIR", "torch_extensions"),
    ("FLASHINFER_WORKSPACE_BASE", "flashinfer"),
];

/// The caches that are keyed by content: the place that a variable gives each, and its usual place.
/// `~` is the home folder, `%` the folder of caches in it, and `$` the temporary folder.
///
/// Whoever finds an entry there has hashed the same sources, so the sides may share them.
const KEYED_BY_CONTENT: [(&str, &str); 25] = [
    ("TRITON_CACHE_DIR", "~/.triton"),
    ("TRITON_HOME/.triton", "~/.triton"),
    ("TORCHINDUCTOR_CACHE_DIR", "$/torchinductor_*"),
    ("PYTORCH_KERNEL_CACHE_PATH", "%/torch/kernels"),
    ("CUDA_CACHE_PATH", "~/.nv"),
    ("CUPY_CACHE_DIR", "~/.cupy"),
    ("JAX_COMPILATION_CACHE_DIR", "%/jax"),
    ("VLLM_CACHE_ROOT", "%/vllm"),
    ("DG_JIT_CACHE_DIR", "~/.deep_gemm"),
    ("TILELANG_CACHE_DIR", "~/.tilelang"),
    ("CUTE_DSL_CACHE_DIR", "%/cutlass"),
    ("WARP_CACHE_PATH", "%/warp"),
    ("HF_MODULES_CACHE", "%/huggingface"),
    ("HF_HOME", "%/huggingface"),
    ("CCACHE_DIR", "%/ccache"),
    ("CCACHE_TEMPDIR", "~/.ccache"),
    ("SCCACHE_DIR", "%/sccache"),
    ("GOCACHE", "%/go-build"),
    ("CARGO_HOME/registry", "~/.cargo/registry"),
    ("CARGO_HOME/git", "~/.cargo/git"),
    ("CARGO_HOME/.global-cache", "~/.cargo/.global-cache"),
    ("VCPKG_DEFAULT_BINARY_CACHE", "%/vcpkg"),
    ("npm_config_cache", "~/.npm"),
    ("PIP_CACHE_DIR", "%/pip"),
    ("UV_CACHE_DIR", "%/uv"),
];

/// The folders of the caches that are keyed by content, for a command with these variables.
pub fn keyed_by_content(variables: &Variables) -> Vec<PathBuf> {
    let folder = |name: &str| {
        let value = variables.get(OsStr::new(name)).map(PathBuf::from);
        value.filter(|it| it.is_absolute())
    };
    let home = folder("HOME")
        .or_else(std::env::home_dir)
        .unwrap_or_default();
    let caches = folder("XDG_CACHE_HOME").unwrap_or(home.join(".cache"));
    let temporary = folder("TMPDIR").unwrap_or("/tmp".into());
    let mut folders = Vec::new();
    for (moved, usual) in KEYED_BY_CONTENT {
        let start: &Path = match &usual[..1] {
            "~" => &home,
            "%" => &caches,
            _ => &temporary,
        };
        folders.extend(crate::paths::matching(start, &usual[2..]));
        let (variable, within) = moved.split_once('/').unwrap_or((moved, ""));
        folders.extend(folder(variable).map(|it| it.join(within)));
    }
    folders.iter().flat_map(|it| it.canonicalize()).collect()
}
