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
    let packages = BTreeSet::from_iter(packages);
    let build = with_uv(project, &packages).unwrap_or_else(|| with_pip(project, &packages));
    // pytest-benchmark's guide advises `--benchmark-disable` in addopts, which `--benchmark-only` refuses.
    let settings =
        ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"].map(|it| project.all_named(it));
    let is_disabled = settings
        .iter()
        .flatten()
        .any(|(_, text)| text.contains("--benchmark-disable"));
    let enable = if is_disabled {
        " --benchmark-enable"
    } else {
        ""
    };
    let command = format!(
        "{VENV}/bin/python -m pytest --quiet --rootdir=.{enable} --benchmark-only --benchmark-json={{output}} {{cases}}"
    );
    vec![Found {
        harness: "pytest-benchmark",
        name: "pytest".into(),
        build: Some(build),
        keys: format!(
            "command = {}\nall_cases = {}\nformat = \"pytest-benchmark\"\n",
            toml_of(command),
            toml_of(places(&files))
        ),
    }]
}

/// A build that installs the packages in these folders, and whatever `requirements.txt` asks for.
fn with_pip(project: &Project, packages: &BTreeSet<&Path>) -> String {
    let mut build =
        format!("python3 -m venv {VENV} && {VENV}/bin/pip install --quiet pytest-benchmark");
    if !project.read("requirements.txt").is_empty() {
        build += " -r requirements.txt";
    }
    for package in packages {
        build += &format!(" -e {}", argument(package));
    }
    build
}

/// A build that installs the versions in `uv.lock`, if the benchmarks lie in one package that has it.
fn with_uv(project: &Project, packages: &BTreeSet<&Path>) -> Option<String> {
    let package = packages.first().filter(|_| packages.len() == 1)?;
    let read = |folder: &Path, name| project.read(&folder.join(name).to_string_lossy());
    // The members of a workspace share the lock file at its top.
    package
        .ancestors()
        .find(|it| !read(it, "uv.lock").is_empty())?;
    let manifest: toml::Value = toml::from_str(&read(package, "pyproject.toml")).ok()?;
    let metadata = manifest.get("project")?;

    let mut build = format!("UV_PROJECT_ENVIRONMENT=\"$PWD/{VENV}\" uv sync --quiet --frozen");
    if *package != Path::new("") {
        build += &format!(" --project {}", argument(package));
    }
    for (option, lists) in [
        ("--group", manifest.get("dependency-groups")),
        ("--extra", metadata.get("optional-dependencies")),
    ] {
        let mut lists = lists.and_then(toml::Value::as_table).into_iter().flatten();
        if let Some((name, _)) = lists.find(|(_, it)| it.to_string().contains("pytest-benchmark")) {
            build += &format!(" {option} {}", quoted(name));
            break;
        }
    }
    // Otherwise uv compiles the package again only when its pyproject.toml changes.
    let name = metadata.get("name")?.as_str()?;
    build += &format!(" --reinstall-package {}", quoted(name));
    if !manifest.to_string().contains("pytest-benchmark") {
        build += &format!(" && uv pip install --quiet --python {VENV} pytest-benchmark");
    }
    Some(build)
}

/// A folder of the project, as an installer takes it.
fn argument(folder: &Path) -> String {
    quoted(format!("./{}", folder.display()).trim_end_matches('/'))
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
