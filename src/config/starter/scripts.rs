//! Finds the Python scripts that call a timer which perf-gate can take the place of.

use std::path::Path;

use regex::Regex;

use super::{Found, Project, quoted, toml_of};

pub fn find(project: &Project) -> Vec<Found> {
    let regex = |pattern| Regex::new(pattern).expect("a valid regex");
    let timer = regex(
        r"\b(do_bench\w*|perf_report|bench_gpu_time\w*|blocked_autorange|adaptive_autorange)\(|torch\.utils\.benchmark|from torch\.utils import benchmark|cupyx\.profiler",
    );
    // A module that only defines things is a helper or a part of the package.
    let does_something = regex(r"(?m)^(if __name__ ==|for |print\(|\w+\.run\(|main\(\))");
    let import = regex(r"(?m)^\s*(?:from|import) +(\w+)");
    let mut found = Vec::new();
    for path in project.files.iter().filter(|it| it.ends_with(".py")) {
        let (text, file) = (project.read(path), Path::new(path));
        let beside = |module: &str| {
            project.read(
                &file
                    .with_file_name(format!("{module}.py"))
                    .to_string_lossy(),
            )
        };
        let mut helpers = import.captures_iter(&text).map(|it| beside(&it[1]));
        if does_something.is_match(&text)
            && (timer.is_match(&text) || helpers.any(|it| timer.is_match(&it)))
        {
            found.push(Found {
                harness: "Python timers",
                name: file
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                build: None,
                keys: format!(
                    "command = {}\nformat = \"python\"\n",
                    toml_of(format!("python3 {}", quoted(path)))
                ),
            });
        }
    }
    found
}
