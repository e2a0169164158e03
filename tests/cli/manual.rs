//! The README's and the manual's examples.

use std::fs;
use std::path::Path;

use crate::sandbox::{PROGRAM, Ran, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The fenced blocks of one language, in the README and every page.
pub fn blocks(language: &str) -> Vec<String> {
    let pages = fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let text: String = pages
        .chain([Path::new(ROOT).join("README.md")])
        .map(|page| fs::read_to_string(page).unwrap())
        .collect();
    let fence = format!("```{language}\n");
    let found: Vec<_> = text
        .split(&fence)
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().into())
        .collect();
    assert!(!found.is_empty(), "no {language} block");
    found
}

#[test]
fn console_examples_print_what_they_show() {
    for block in blocks("console") {
        let (line, shown) = block
            .strip_prefix("$ perf-gate ")
            .unwrap()
            .split_once('\n')
            .unwrap();
        let ran: Ran = Sandbox::new()
            .command(PROGRAM)
            .args(line.split(' '))
            .current_dir(ROOT)
            .output()
            .unwrap()
            .into();
        assert_eq!(
            ran.exits(i32::from(shown.contains("REGRESSION"))).stdout,
            shown
        );
    }
}

#[test]
fn config_examples_are_valid() {
    for block in blocks("toml") {
        Sandbox::new()
            .config(&block)
            .check("--tag none")
            .exits(3)
            .says("no benchmark was selected");
    }
}

#[test]
fn baseline_examples_are_valid() {
    for block in blocks("yaml")
        .iter()
        .filter(|block| block.contains("benchmarks:"))
    {
        Sandbox::new()
            .config("")
            .write("baselines/example.yaml", block)
            .check("")
            .exits(3);
    }
}

#[test]
fn the_gitlab_pipeline_gates_a_merge_request_in_a_shallow_clone() {
    let pipeline = blocks("yaml")
        .into_iter()
        .find(|block| block.contains("CI_PIPELINE_SOURCE"));
    let job = &serde_yaml::from_str::<serde_json::Value>(&pipeline.unwrap()).unwrap()["perf-gate"];
    let origin = Sandbox::new();
    let base = origin.bench("", "").commit();
    origin.git("checkout --quiet -b slower");
    origin.ms(150.0).commit();

    let runner = Sandbox::new()
        .env("BASE", &base)
        .env("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main");
    let lines = job["script"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line.as_str().unwrap());
    let clone = format!(
        "git clone -q --depth=1 file://{} job && cd job",
        origin.path("").display()
    );
    let script = format!(
        "set -e; PATH=$(dirname $0):$PATH; {clone}\n{}",
        Vec::from_iter(lines).join("\n")
    );
    runner.shell(&script).exits(1);
    let junit = job["artifacts"]["reports"]["junit"].as_str().unwrap();
    assert!(runner.read(&format!("job/{junit}")).contains("<failure"));
}
