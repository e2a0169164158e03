//! Finds the tests that use pytest-benchmark's fixture.

use std::collections::BTreeSet;

use regex::Regex;

use super::{Found, Project, toml_of};

/// A venv holds one version of a package, so each side makes its own.
const VENV: &str = "build/perf-gate-venv";

pub fn find(project: &Project) -> Vec<Found> {
    let fixture =
        Regex::new(r"def test\w*\((?:[^()]*[\s,])?benchmark\s*[,:)]").expect("a valid regex");
    let mut places = BTreeSet::new();
    for path in &project.files {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        if name.ends_with(".py") && fixture.is_match(&project.read(path)) {
            // Given a folder, pytest collects only the files that are named as tests.
            let is_collected = name.starts_with("test_") || name.ends_with("_test.py");
            places.insert(if is_collected && !folder.is_empty() {
                folder
            } else {
                path
            });
        }
    }
    if places.is_empty() {
        return Vec::new();
    }

    let mut install = format!("{VENV}/bin/pip install --quiet pytest-benchmark");
    if !project.read("requirements.txt").is_empty() {
        install += " -r requirements.txt";
    }
    let pyproject = project.read("pyproject.toml");
    if pyproject.contains("[project]")
        || pyproject.contains("[build-system]")
        || !project.read("setup.py").is_empty()
    {
        install += " -e .";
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
            toml_of(Vec::from_iter(places))
        ),
    }]
}
