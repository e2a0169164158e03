//! What can be told of files: their kind, their contents, and which of them a benchmark names.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::model::text::stable_hash;
use crate::model::{Benchmark, Workload};

/// A larger file is no script, and is not searched for paths.
const LARGEST_SCRIPT: u64 = 256 << 10;
/// Only this much of a file is hashed. Beyond that, its length has to tell.
const HASHED_BYTES: u64 = 256 << 20;

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .and_then(OsStr::to_str)
        .is_some_and(|own| extensions.contains(&own))
}

/// Whether a file is source code that takes effect only once it has been compiled.
pub fn is_compiled_source(path: &Path) -> bool {
    has_extension(
        path,
        &[
            "c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hh", "hpp", "hxx", "inl", "rs", "go",
            "pyx", "f90",
        ],
    )
}

/// Whether a file is one that no benchmark runs: a document, or a step on the way to a program.
pub fn is_never_run(path: &Path) -> bool {
    has_extension(
        path,
        &["md", "rst", "log", "o", "d", "pyc", "rlib", "rmeta"],
    )
}

/// Whether a file is a program, a shared library or compiled CUDA code.
pub fn is_native(path: &Path) -> bool {
    let is_library = path
        .file_name()
        .is_some_and(|name| name.to_string_lossy().contains(".so"));
    let may_be_elf = is_library
        || path
            .metadata()
            .is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    let starts_as_elf = || {
        let mut magic = [0; 4];
        File::open(path)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok()
            && magic == *b"\x7fELF"
    };
    has_extension(path, &["ptx", "cubin", "fatbin"]) || (may_be_elf && starts_as_elf())
}

/// Whether a file is surely code, and not data.
pub fn is_code(path: &Path) -> bool {
    has_extension(path, &["py", "sh"]) || is_compiled_source(path) || is_native(path)
}

/// A file's length and the hash of its contents.
pub fn fingerprint(path: &Path) -> Option<(u64, u64)> {
    let length = path.metadata().ok().filter(Metadata::is_file)?.len();
    let mut file = File::open(path).ok()?.take(HASHED_BYTES);
    let mut chunk = Vec::new();
    let mut hash = 0_u64;
    while file.by_ref().take(1 << 20).read_to_end(&mut chunk).ok()? > 0 {
        hash = hash.rotate_left(1) ^ stable_hash(&chunk);
        chunk.clear();
    }
    Some((length, hash))
}

/// Whether two files have the same contents. A file that cannot be read is like no other.
pub fn are_equal(a: &Path, b: &Path) -> bool {
    let equal = || {
        let (of_a, of_b) = (a.metadata().ok()?, b.metadata().ok()?);
        if of_a.len() != of_b.len() || !of_a.is_file() || !of_b.is_file() {
            return None;
        }
        if (of_a.dev(), of_a.ino()) == (of_b.dev(), of_b.ino()) {
            return Some(());
        }
        let mut files =
            [File::open(a).ok()?, File::open(b).ok()?].map(|file| file.take(HASHED_BYTES));
        loop {
            let mut chunks = [Vec::new(), Vec::new()];
            for (file, chunk) in files.iter_mut().zip(&mut chunks) {
                file.take(1 << 16).read_to_end(chunk).ok()?;
            }
            if chunks[0] != chunks[1] {
                return None;
            }
            if chunks[0].is_empty() {
                return Some(());
            }
        }
    };
    equal().is_some()
}

/// When a file or its name last changed. Unlike the time of modification, `cp -p` cannot set it back.
pub fn changed_at(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Whether a variable names a place that everything uses, or a cache, rather than some project's files.
pub fn is_incidental(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    matches!(&*name, "HOME" | "PWD" | "OLDPWD" | "TMPDIR" | "_")
        || name.contains("CACHE")
        || name.starts_with("XDG_")
        || name.starts_with("PERF_GATE")
}

/// The paths that a benchmark's commands name, or that the scripts and build files which they run do.
///
/// `$NAME`, `${NAME}`, `$(NAME)` and `~` are replaced from `variables`. Relative paths count only in
/// the commands themselves.
pub fn named_by(
    benchmark: &Benchmark,
    dir: &Path,
    variables: &BTreeMap<OsString, OsString>,
) -> Vec<PathBuf> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?m)(?:^|[\s"'=:;,(<>]|-[A-Za-z])(?:(~)|\$[{(]?(\w+)[})]?"?)?((?:/[\w.+@=-]+)+)"#,
        )
        .expect("a valid regex")
    });
    let mut commands: Vec<String> = benchmark
        .build
        .iter()
        .chain(&benchmark.activate)
        .map(ToString::to_string)
        .collect();
    if let Workload::Command(command, _) = &benchmark.workload {
        commands.push(command.to_string());
    }
    commands.extend(benchmark.service.iter().map(|it| it.start.to_string()));
    let mut texts = vec![commands.join("\n")];
    let mut paths = Vec::new();
    for word in commands
        .iter()
        .flat_map(|line| line.split(|c: char| c.is_whitespace() || ";&|'\"".contains(c)))
    {
        let file = dir.join(match word {
            "make" => "Makefile",
            "cmake" => "CMakeLists.txt",
            other => other,
        });
        if file
            .metadata()
            .is_ok_and(|it| it.is_file() && it.len() <= LARGEST_SCRIPT)
        {
            texts.extend(fs::read_to_string(&file).ok());
        }
        if word.contains('/') && file.is_file() {
            paths.push(file);
        }
    }
    for found in texts.iter().flat_map(|text| PATH.captures_iter(text)) {
        let variable = if found.get(1).is_some() {
            Some("HOME")
        } else {
            found.get(2).map(|name| name.as_str())
        };
        let start = variable.map_or(Some(OsString::new()), |name| {
            variables.get(OsStr::new(name)).cloned()
        });
        if let Some(mut path) = start {
            path.push(&found[3]);
            paths.push(path.into());
        }
    }
    paths
}
