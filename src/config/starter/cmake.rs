//! Finds the CMake targets that link nvbench or Google Benchmark.

use std::collections::BTreeSet;

use regex::Regex;

use super::{Found, Project, quoted, toml_of};

/// The gate builds in a folder of its own, so that it never changes the options of the user's build.
const BUILD: &str = "build/perf-gate";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid regex")
}

/// The folder of the CMake project that a list in `folder` is part of.
fn top_of<'a>(folder: &'a str, lists: &[(&'a str, String)]) -> &'a str {
    let is_above =
        |(above, _): &&(&str, String)| above.len() < folder.len() && folder.starts_with(above);
    let Some((parent, text)) = lists
        .iter()
        .filter(is_above)
        .max_by_key(|(above, _)| above.len())
    else {
        return folder;
    };
    let name = folder[parent.len()..].trim_end_matches('/');
    let is_added = regex(&format!(
        r#"(?i)add_subdirectory\s*\(\s*"?[^)]*{}"#,
        regex::escape(name)
    ))
    .is_match(text);
    let is_project = lists
        .iter()
        .any(|(own, text)| *own == folder && regex(r"(?i)\bproject\s*\(").is_match(text));
    if is_project && !is_added {
        folder
    } else {
        top_of(parent, lists)
    }
}

/// The flags that turn on the options which a project has for building its benchmarks.
fn options_in(text: &str) -> String {
    let option = regex(
        r#"(?i)\boption\s*\(\s*(\w*BENCH\w*)\s+"[^"]*"\s*(?:OFF|FALSE|NO|0|\$\{\w+\})?\s*\)"#,
    );
    let other_purpose = regex("(?i)DISABLE|SKIP|(^|_)NO_|SYSTEM|EXTERNAL");
    let names = BTreeSet::from_iter(option.captures_iter(text).map(|found| found[1].to_owned()));
    let names = names.iter().filter(|name| !other_purpose.is_match(name));
    names.map(|name| format!(" -D{name}=ON")).collect()
}

/// Writes out each call of the functions and macros that `definitions` has, with its arguments in place.
fn with_calls_expanded(text: &str, definitions: &str) -> String {
    let definition = regex(
        r"(?is)\b(?:function|macro)\s*\(\s*(\w+)([^)]*)\)(.*?)\bend(?:function|macro)\s*\([^)]*\)",
    );
    let mut text = definition.replace_all(text, "").into_owned();
    // A function calls those that come before it.
    for found in Vec::from_iter(definition.captures_iter(definitions))
        .iter()
        .rev()
    {
        let call = regex(&format!(r"(?i)\b{}\s*\(([^)]*)\)", &found[1]));
        let expanded = |call: &regex::Captures| {
            let mut arguments = call[1].split_whitespace().map(|it| it.trim_matches('"'));
            let mut body = found[3].to_owned();
            for (name, value) in found[2].split_whitespace().zip(&mut arguments) {
                body = body.replace(&format!("${{{name}}}"), value);
            }
            body.replace("${ARGN}", &Vec::from_iter(arguments).join(" "))
        };
        text = call.replace_all(&text, expanded).into_owned();
    }
    text
}

/// A target whose name is a variable, and no function's argument, cannot be found without running CMake.
pub fn find(project: &Project) -> Vec<Found> {
    let mut lists = project.all_named("CMakeLists.txt");
    let comment = regex("#.*");
    for (_, text) in &mut lists {
        *text = comment.replace_all(text, "").into();
    }
    let modules = project.files.iter().filter(|it| it.ends_with(".cmake"));
    let modules = modules.map(|it| comment.replace_all(&project.read(it), "").into_owned());
    let definitions: String = modules
        .chain(lists.iter().map(|(_, text)| text.clone()))
        .collect();
    for (_, text) in &mut lists {
        *text = with_calls_expanded(text, &definitions);
    }
    let all: String = lists.iter().map(|(_, text)| text.as_str()).collect();
    let options = options_in(&all);
    let moves_programs =
        all.contains("RUNTIME_OUTPUT_DIRECTORY") || all.contains("EXECUTABLE_OUTPUT_PATH");

    let executable = regex(r"(?i)\badd_executable\s*\(\s*([\w.+-]+)[\s)]");
    let links = regex(r"(?i)\btarget_link_libraries\s*\(\s*([\w.+-]+)\s([^)]*)\)");
    let renames = regex(
        r#"(?i)\bset_target_properties\s*\(\s*([\w.+-]+)\s[^)]*\bOUTPUT_NAME\s+"?([\w.+-]+)"#,
    );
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
            let renamed = renames.captures_iter(&all).find(|it| it[1] == target);
            let file = renamed.map_or(target.clone(), |it| it[2].to_owned());
            // A project in a subfolder builds in the same subfolder of ours, so a program's path is the same either way.
            let top = top_of(folder, &lists);
            let [source, build] =
                [".", BUILD].map(|root| quoted(format!("{root}/{top}").trim_end_matches('/')));
            let program = if moves_programs {
                format!("\"$(find {build} -type f -name {file} | head -n 1)\"")
            } else {
                quoted(&format!("{BUILD}/{folder}{file}"))
            };
            found.push(Found {
                harness,
                build: Some(format!(
                    "cmake -S {source} -B {build} -DCMAKE_BUILD_TYPE=Release{options} && \
                     cmake --build {build} --parallel \"$(nproc)\" --target {target}"
                )),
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
