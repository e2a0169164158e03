//! Tells code from data and from documents.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::graph::Input;
use crate::measure::record::Kind;

/// Sources that take effect only once they have been compiled.
const COMPILED_SOURCES: [&str; 22] = [
    "c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hh", "hpp", "hxx", "inl", "inc", "ipp", "tpp", "S",
    "rs", "go", "pyx", "pxd", "f90", "cl", "hip",
];
/// Sources that an interpreter runs.
const SCRIPTS: [&str; 10] = [
    "py", "sh", "bash", "js", "mjs", "jl", "lua", "pl", "rb", "R",
];
/// What compilers and packagers make of both.
const BINARIES: [&str; 13] = [
    "o", "a", "so", "rlib", "ptx", "cubin", "fatbin", "pyc", "pyz", "egg", "jar", "class", "wasm",
];
/// What may hold code as well as data.
const ARCHIVES: [&str; 14] = [
    "zip", "tar", "gz", "tgz", "bz2", "tbz2", "xz", "txz", "zst", "tzst", "lz4", "7z", "deb", "rpm",
];
const DOCUMENTS: [&str; 10] = [
    "md", "mdx", "rst", "adoc", "pdf", "png", "jpg", "gif", "svg", "cff",
];

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let own = path.extension().and_then(OsStr::to_str);
    own.is_some_and(|own| extensions.contains(&own))
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

pub fn is_compiled_source(path: &Path) -> bool {
    has_extension(path, &COMPILED_SOURCES)
}

pub fn is_source(path: &Path) -> bool {
    is_compiled_source(path) || has_extension(path, &SCRIPTS)
}

/// Whether a file is a shared library, with or without a version in its name.
pub fn is_library(path: &Path) -> bool {
    has_extension(path, &["so"])
        || name_of(path).contains(".so.") && name_of(path).ends_with(|it: char| it.is_ascii_digit())
}

pub fn is_named_as_code(path: &Path) -> bool {
    is_source(path)
        || has_extension(path, &BINARIES)
        || is_library(path)
        || path.to_string_lossy().contains(".pyc.")
}

/// Whether a file is code by its name, or starts as a program does.
pub fn is_code(path: &Path) -> bool {
    let mut start = [0; 4];
    is_named_as_code(path)
        || path.is_file()
            && File::open(path)
                .and_then(|mut file| file.read_exact(&mut start))
                .is_ok()
            && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

pub fn is_archive(path: &Path) -> bool {
    has_extension(path, &ARCHIVES)
}

/// Whether an edit to a file, by its path from the top, can bear on no benchmark that does not read it.
pub fn is_document(path: &Path) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let about =
            "README|LICEN[CS]E|COPYING|NOTICE|NOTES?|AUTHORS|CHANGELOG|CHANGES|NEWS|CODEOWNERS";
        let of_tools =
            r"\.(gitignore|mailmap|editorconfig|clang-format|clang-tidy|pre-commit-config\.yaml)";
        Regex::new(&format!(r"^(({about})([-_]\w+)?(\.txt)?|{of_tools})$")).expect("a valid regex")
    });
    let is_of_ci = path.starts_with(".github/workflows") || path == Path::new(".gitlab-ci.yml");
    let is_in_manual = ["doc", "docs"].iter().any(|it| path.starts_with(it));
    has_extension(path, &DOCUMENTS)
        || NAME.is_match(name_of(path))
        || is_of_ci
        || is_in_manual && !is_compiled_source(path)
}

pub fn is_interpreter(program: &Path) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(python|pypy|[a-z]?a?sh|busybox|node|julia|lua|luajit|perl|ruby|R|Rscript|java)[\d.]*t?$")
            .expect("a valid regex")
    });
    NAME.is_match(name_of(program))
}

/// Whether the program that used a file is an interpreter.
pub fn is_interpreted(input: &Input) -> bool {
    input.user.is_some_and(is_interpreter)
}

/// Whether a program that reads a file passes on nothing of what that does. git only tells a file's
/// state, make takes only names from a list of dependencies, and so does a linker from a shared
/// library: the loader may yet find another.
pub fn only_inspects(program: &Path, file: &Path) -> bool {
    static LINKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(^|-)(ld|lld|mold|gold|nvlink)([-.]|$)").expect("a valid regex")
    });
    let lists_dependencies = has_extension(file, &["d", "dep"]) || name_of(file).contains("depend");
    matches!(name_of(program), "make" | "gmake" | "ninja") && lists_dependencies
        || program.ends_with("git")
        || is_library(file) && LINKER.is_match(name_of(program))
}

/// Whether all that a program gives is a copy, whatever its standard output leads to.
pub fn only_copies(program: &Path) -> bool {
    matches!(name_of(program), "cp" | "install" | "rsync")
}

/// Whether the very use of a file shows it to be code, whatever its name is.
pub fn is_run(input: &Input) -> bool {
    match input.kind {
        Kind::Start | Kind::Map => true,
        Kind::Script => is_interpreted(input),
        _ => false,
    }
}

/// Whether an interpreter took a file for one of its scripts or modules.
pub fn is_imported(input: &Input) -> bool {
    is_interpreted(input) && has_extension(input.path, &SCRIPTS)
}

/// The source that Python's cached bytecode stands for.
pub fn source_of_bytecode(path: &Path) -> Option<PathBuf> {
    let name = name_of(path).strip_suffix(".pyc")?;
    let source = format!("{}.py", name.split_once(".cpython-")?.0);
    let folder = path.parent()?;
    if folder.ends_with("__pycache__") {
        let source = folder.with_file_name(source);
        return Some(source.canonicalize().unwrap_or(source));
    }
    // Under PYTHONPYCACHEPREFIX, the source's whole path follows that folder's.
    let parts: Vec<_> = folder.iter().collect();
    let tails =
        (2..parts.len()).map(|start| Path::new("/").join(PathBuf::from_iter(&parts[start..])));
    tails
        .filter_map(|folder| folder.join(&source).canonicalize().ok())
        .next()
}
