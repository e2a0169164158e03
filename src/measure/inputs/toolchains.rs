//! Knows the third-party code that no package's list names: compilers, interpreters, toolkits and build tools.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use super::kinds::name_of;
use crate::paths::matching;

/// A folder that has one of these paths holds a toolchain, and nothing else.
const MARKS: [&str; 18] = [
    // The CUDA toolkit, Nsight, and NVIDIA's HPC SDK and HPC-X.
    "bin/nvcc",
    "targets/*/lib/libcudart.so*",
    "lib64/libcudart.so*",
    "target-linux-*/nsys",
    "compilers/bin/nvc",
    "hpcx-init.sh",
    // Compilers and their libraries.
    "libexec/gcc",
    "lib/clang",
    "lib/rustlib",
    "pkg/tool",
    "lib/server/libjvm.so",
    "share/cmake-*/Modules",
    "bin/ompi_info",
    // Python's standard library, and an interpreter's headers.
    "lib-dynload",
    "Python.h",
    // What Spack, Conan and Homebrew have installed.
    ".spack",
    "conanmanifest.txt",
    "INSTALL_RECEIPT.json",
];

/// So does a folder whose path ends like this.
const FOLDERS: [&str; 11] = [
    "node_modules",
    "cargo/registry",
    "cargo/git",
    "pkg/mod",
    "vcpkg/installed",
    "vcpkg_installed",
    "pyenv/shims",
    "pyenv/libexec",
    "pyenv/pyenv.d",
    "pyenv/plugins",
    "nix/store",
];

/// Projects are installed into these beside any toolchain, so a mark there proves nothing.
const PREFIXES: [&str; 4] = ["/", "/usr", "/usr/local", "/opt"];

/// Whether a folder is one into which anything may be installed.
pub fn is_common_prefix(folder: &Path) -> bool {
    PREFIXES.iter().any(|it| folder == Path::new(it))
        || folder.ends_with(".local")
        || folder.join("conda-meta").exists()
        || folder.join("pyvenv.cfg").exists()
        || std::env::home_dir().is_some_and(|home| folder == home)
}

/// Whether all that lies in a folder belongs to a toolchain.
pub fn is_toolchain(folder: &Path) -> bool {
    FOLDERS
        .iter()
        .any(|end| folder.to_string_lossy().ends_with(end))
        || !is_common_prefix(folder)
            && MARKS
                .iter()
                .any(|mark| matching(folder, mark).next().is_some())
}

/// Whether a file has the name of a well-known tool or of its library, which are put anywhere.
pub fn is_tool(path: &Path) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let programs = [
            r"python([\d.]*-config)?|pyenv|pypy|pip|uvx?|pixi|conda|(micro)?mamba|poetry|pdm|hatch|node|julia",
            r"(\w+-linux-gnu-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|ld|ld\.\w+|mold|ar|ranlib)|rustup|rustc|cargo|go",
            r"g?make|cmake|ctest|ninja|meson|just|task|bazel|bazelisk|s?ccache|pkg-config|patchelf|git|git-lfs",
            r"hyperfine|jq|wrk|numactl|mpirun|mpiexec|srun|nvidia-[\w-]+|nsys|ncu|perf-gate",
        ];
        let libraries =
            r"python[\d.]+t?|cuda|cudadebugger|nvidia-[\w-]+|nvcuvid|nvoptix|stdc\+\+|gcc_s|gomp";
        let of_venvs = r"_virtualenv\.py|activate(\.\w+|_this\.py)?";
        let pattern = format!(
            r"^(({})-?[\d.]*t?|lib({libraries})\.so[\d.]*|{of_venvs})$",
            programs.join("|")
        );
        Regex::new(&pattern).expect("a valid regex")
    });
    NAME.is_match(name_of(path))
}

/// Whether a program runs no code but its own, so that nothing is missed if it cannot be recorded.
pub fn is_self_contained(program: &Path) -> bool {
    let name = name_of(program);
    [
        "ldconfig",
        "ld-",
        "nvidia-",
        "ptxas",
        "nvdisasm",
        "cuobjdump",
    ]
    .iter()
    .any(|it| name.starts_with(it))
}

/// Whether a file lies where the system's package manager puts things.
pub fn is_in_system(path: &Path) -> bool {
    let is_below = |folder: &&str| path.starts_with(folder);
    let folders = [
        "/usr/bin",
        "/usr/sbin",
        "/usr/lib",
        "/usr/lib64",
        "/usr/libexec",
        "/usr/include",
        "/usr/share",
        "/bin",
        "/sbin",
        "/lib",
        "/lib64",
        "/etc",
        "/snap",
    ];
    folders.iter().any(is_below)
}

/// Whether the system's package manager installed a file. This is slow the first time.
pub fn is_packaged(path: &Path) -> bool {
    /// Where /bin is a link to /usr/bin, a package may list a file under either.
    fn unmerged(path: &str) -> &str {
        path.strip_prefix("/usr").unwrap_or(path)
    }
    static LISTS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let files = matching(Path::new("/var/lib/dpkg/info"), "*.list");
        files.flat_map(fs::read_to_string).collect()
    });
    // The lists are nearly in order, so sorting them is quicker than hashing.
    static OF_DPKG: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
        LISTS
            .iter()
            .flat_map(|it| it.lines())
            .map(unmerged)
            .collect()
    });
    if !OF_DPKG.is_empty() {
        return OF_DPKG.contains(unmerged(&path.to_string_lossy())) || path.starts_with("/etc");
    }
    // Only the system's own folders are worth the start of a process. With no package manager, they are trusted.
    is_in_system(path)
        || Command::new("rpm")
            .arg("-qf")
            .arg(path)
            .output()
            .is_ok_and(|it| it.status.success())
}
