//! Finds the tests that use pytest-benchmark's fixture.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use super::{Found, Project, quoted, toml_of};

/// A venv holds one version of a package, so each side makes its own.
const VENV: &str = "build/perf-gate-venv";

pub fn find(project: &Project) -> Vec<Found> {
    let fixture =
        Regex::new(r"def test\w*\((?:[^()]*[\s,])?benchmark\s*[,:)]").expect("a valid regex");
    let is_benchmark =
        |path: &&String| path.ends_with(".py") && fixture.is_match(&project.read(path));
    let files: Vec<&str> = project
        .files
        .iter()
        .filter(is_benchmark)
        .map(String::as_str)
        .collect();
    if files.is_empty() {
        return Vec::new();
    }

    let mut install = format!("{VENV}/bin/pip install --quiet pytest-benchmark");
    if !project.read("requirements.txt").is_empty() {
        install += " -r requirements.txt";
    }
    let is_package = |folder: &&Path| {
        let read = |name| project.read(&folder.join(name).to_string_lossy());
        let pyproject = read("pyproject.toml");
        pyproject.contains("[project]")
            || pyproject.contains("[build-system]")
            || !read("setup.py").is_empty()
    };
    let packages = files
        .iter()
        .filter_map(|file| Path::new(file).ancestors().skip(1).find(is_package));
    for package in BTreeSet::from_iter(packages) {
        install += &format!(
            " -e {}",
            quoted(format!("./{}", package.display()).trim_end_matches('/'))
        );
    }
    let command = format!(
        "{VENV}/bin/python -m pytest --quiet --rootdir=. --benchmark-only --benchmark-json={{output}} {{cases}}"
    );
    vec![Found {
        harness: "pytest-benchmark",
        name: "pytest".into(),
        build: format!("python3 -m venv {VENV} && {install}"),
        keys: format!(
            "command = {}\nall_cases = {}\nformat = \"pytest-benchmark\"\n",
            toml_of(command),
            toml_of(places(&files))
        ),
    }]
}

/// What to give pytest so that it collects these files: their folders, which also cover files to come,
/// or else the files themselves.
///
/// No place may lie within another, since pytest would then collect only the inner one.
fn places<'a>(files: &[&'a str]) -> Vec<&'a str> {
    let mut folders = BTreeSet::new();
    for file in files {
        match file.rsplit_once('/') {
            Some((folder, name)) if name.starts_with("test_") || name.ends_with("_test.py") => {
                folders.insert(folder)
            }
            _ => return files.into(),
        };
    }
    let is_inner = |folder: &str| {
        folders
            .iter()
            .any(|outer| folder.starts_with(&format!("{outer}/")))
    };
    folders
        .iter()
        .copied()
        .filter(|folder| !is_inner(folder))
        .collect()
}
