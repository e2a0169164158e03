//! Finds the CMake targets that link nvbench or Google Benchmark.

use std::collections::BTreeSet;

use regex::Regex;

use super::{Found, Project, quoted, toml_of};

/// The gate builds in a folder of its own, so that it never changes the options of the user's build.
const BUILD: &str = "build/perf-gate";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid regex")
}

/// A target whose name is a variable cannot be found without running CMake.
pub fn find(project: &Project) -> Vec<Found> {
    let mut lists = project.all_named("CMakeLists.txt");
    if lists.iter().all(|(folder, _)| !folder.is_empty()) {
        return Vec::new();
    }
    let comment = regex("#.*");
    for (_, text) in &mut lists {
        *text = comment.replace_all(text, "").into();
    }
    let all: String = lists.iter().map(|(_, text)| text.as_str()).collect();

    let mut configure = format!("cmake -S . -B {BUILD} -DCMAKE_BUILD_TYPE=Release");
    let option = regex(
        r#"(?i)\boption\s*\(\s*(\w*BENCH\w*)\s+"[^"]*"\s*(?:OFF|FALSE|NO|0|\$\{\w+\})?\s*\)"#,
    );
    for name in BTreeSet::from_iter(option.captures_iter(&all).map(|found| found[1].to_owned())) {
        configure += &format!(" -D{name}=ON");
    }
    let moves_programs =
        all.contains("RUNTIME_OUTPUT_DIRECTORY") || all.contains("EXECUTABLE_OUTPUT_PATH");

    let executable = regex(r"(?i)\badd_executable\s*\(\s*([\w.+-]+)[\s)]");
    let links = regex(r"(?i)\btarget_link_libraries\s*\(\s*([\w.+-]+)\s([^)]*)\)");
    let mut found = Vec::new();
    for (folder, text) in &lists {
        for target in executable.captures_iter(text).map(|it| it[1].to_owned()) {
            let own_links = links.captures_iter(&all).filter(|it| it[1] == target);
            let libraries: Vec<String> = own_links.map(|it| it[2].to_owned()).collect();
            let links_any = |names: &[&str]| {
                libraries
                    .iter()
                    .flat_map(|it| it.split_whitespace())
                    .any(|it| names.contains(&it))
            };
            let (harness, format, output) =
                if links_any(&["nvbench::main", "nvbench::nvbench", "nvbench"]) {
                    ("nvbench", "nvbench", "--json {output}")
                } else if links_any(&[
                    "benchmark::benchmark",
                    "benchmark::benchmark_main",
                    "benchmark",
                    "benchmark_main",
                ]) {
                    (
                        "Google Benchmark",
                        "google-benchmark",
                        "--benchmark_out={output}",
                    )
                } else {
                    continue;
                };
            let program = if moves_programs {
                format!("\"$(find {BUILD} -type f -name {target} | head -n 1)\"")
            } else {
                quoted(&format!("{BUILD}/{folder}{target}"))
            };
            found.push(Found {
                harness,
                build: format!(
                    "{configure} && cmake --build {BUILD} --parallel \"$(nproc)\" --target {target}"
                ),
                keys: format!(
                    "command = {}\nformat = \"{format}\"\n",
                    toml_of(format!("{program} {output} {{cases}}"))
                ),
                name: target,
            });
        }
    }
    found
}
