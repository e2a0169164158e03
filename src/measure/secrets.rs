//! Keeps a CI job's credentials and control files from the code under test.
//!
//! This stops accidents, such as a benchmark that prints its environment. It is no sandbox.

use std::env;
use std::process::Command;

const TOKENS: [&str; 8] = [
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "INPUT_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "CI_JOB_TOKEN",
];

/// What is written to these files sets a step's outputs, or the environment of later steps.
const CONTROL_FILES: [&str; 5] = [
    "GITHUB_OUTPUT",
    "GITHUB_ENV",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
];

/// A shorter value is a placeholder, and may occur by chance in unrelated variables.
const SHORTEST_TOKEN: usize = 16;

/// Removes the tokens and control files from a child's environment, along with any other variable
/// that contains a token.
pub fn withhold(child: &mut Command) {
    let tokens: Vec<_> = TOKENS
        .iter()
        .flat_map(env::var)
        .filter(|token| token.len() >= SHORTEST_TOKEN)
        .collect();
    for (name, value) in env::vars_os() {
        let named = TOKENS
            .iter()
            .chain(&CONTROL_FILES)
            .any(|known| name == *known);
        if named
            || tokens
                .iter()
                .any(|token| value.to_string_lossy().contains(token))
        {
            child.env_remove(name);
        }
    }
}
