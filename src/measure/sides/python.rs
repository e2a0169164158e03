//! Finds a Python's installed packages, and the editable installs among them, without running it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::paths::matching;

/// The `site-packages` of the first Python on the `PATH`, and of any whose programs are among `named`.
pub fn site_packages(variables: &BTreeMap<OsString, OsString>, named: &[PathBuf]) -> Vec<PathBuf> {
    let variable = |name: &str| variables.get(OsStr::new(name)).cloned().unwrap_or_default();
    let has_python = |bin: &PathBuf| bin.join("python3").exists() || bin.join("python").exists();
    let on_path = env::split_paths(&variable("PATH")).find(has_python);
    let beside_named = named
        .iter()
        .filter_map(|path| path.parent().map(PathBuf::from))
        .filter(has_python);

    let mut prefixes = IndexSet::new();
    for bin in beside_named.chain(on_path) {
        let Some(prefix) = bin.parent() else { continue };
        prefixes.insert(prefix.to_owned());
        if !prefix.join("pyvenv.cfg").exists() {
            // These are where pip installs for a system's Python, for pyenv's, and under `--user`.
            prefixes.insert(prefix.join("local"));
            prefixes.extend(matching(prefix, "versions/*"));
            prefixes.insert(Path::new(&variable("HOME")).join(".local"));
        }
    }
    // This runs before every process run, and a wildcard here would list each standard library.
    let sites = prefixes
        .iter()
        .flat_map(|prefix| matching(prefix, "lib*/python3*"))
        .flat_map(|library| ["site-packages", "dist-packages"].map(|name| library.join(name)));
    let sites: IndexSet<PathBuf> = sites.flat_map(|site| site.canonicalize()).collect();
    sites.into_iter().collect()
}

/// Whether a file of `site-packages` is one by which an editable install names its source folder.
fn is_pointer(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_finder = name.starts_with("__editable__")
        || (name.starts_with('_') && name.ends_with("_editable.py"));
    is_finder || name.ends_with(".pth") || name.ends_with(".egg-link")
}

fn pointers(site: &Path) -> impl Iterator<Item = (PathBuf, String)> {
    let paths = fs::read_dir(site)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths
        .filter(|path| is_pointer(path))
        .filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)))
}

/// The folders from which a Python imports its editable installs.
pub fn editable_sources(site: &Path) -> Vec<PathBuf> {
    static PACKAGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"'(\w+)': '(/[^']+)'").expect("a valid regex"));
    let mut sources = Vec::new();
    for (_, text) in pointers(site) {
        for line in text.lines() {
            if line.starts_with('/') {
                sources.push(line.trim_end().into());
            } else if line.starts_with("MAPPING") {
                // setuptools' finder maps each package to its own folder.
                for found in PACKAGE.captures_iter(line) {
                    sources.extend(
                        found[2]
                            .strip_suffix(&format!("/{}", &found[1]))
                            .map(PathBuf::from),
                    );
                }
            }
        }
    }
    sources
}

/// Points the editable installs that name the checkout `from` at `to`.
pub fn retarget(site: &Path, from: &Path, to: &Path) {
    let (Some(from), Some(to)) = (from.to_str(), to.to_str()) else {
        return;
    };
    let origins = matching(site, "*.dist-info/direct_url.json");
    let origins = origins.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)));
    for (path, text) in pointers(site).chain(origins) {
        if text.contains(from)
            && let Err(error) = fs::write(&path, text.replace(from, to))
        {
            log::warn!("{} still names {from}: {error}", path.display());
        }
    }
}

/// Removes the bytecode that was cached before a module was last written.
///
/// Python goes by a source's length and its time in whole seconds, so it could otherwise take the
/// other side's bytecode for that of a module which has just been installed.
pub fn remove_old_bytecode(source: &Path) {
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    if let (Some(dir), Some(stem)) = (source.parent(), source.file_stem())
        && source.extension() == Some(OsStr::new("py"))
    {
        let pattern = format!(
            "__pycache__/{}.*.pyc",
            globset::escape(&stem.to_string_lossy())
        );
        for bytecode in matching(dir, &pattern).filter(|it| modified(it) <= modified(source)) {
            fs::remove_file(bytecode).ok();
        }
    }
}
