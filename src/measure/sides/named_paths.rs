//! Finds the paths that a benchmark's commands spell out, before any of them has run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::plan::Benchmark;

/// A larger file is no script, and is not searched for paths.
const LARGEST_SCRIPT: u64 = 256 << 10;

/// The paths that a benchmark's commands name, or that the scripts and build files which they run do.
///
/// `$NAME`, `${NAME}`, `$(NAME)` and `~` are replaced from `variables`. Relative paths count only in
/// the commands themselves.
pub fn of(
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
        .chain(&benchmark.workload.command)
        .map(ToString::to_string)
        .collect();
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
