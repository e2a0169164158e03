//! Keeps a CI job's credentials and control files from the code under test.
//!
//! This stops accidents, such as a benchmark that prints its environment. It is no sandbox.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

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

/// This process's variables, without the tokens, the control files and any other that contains a token.
pub fn public_variables() -> BTreeMap<OsString, OsString> {
    let tokens: Vec<_> = TOKENS
        .iter()
        .flat_map(env::var)
        .filter(|token| token.len() >= SHORTEST_TOKEN)
        .collect();
    let is_public = |(name, value): &(OsString, OsString)| {
        let is_listed = TOKENS
            .iter()
            .chain(&CONTROL_FILES)
            .any(|known| name == known);
        !is_listed
            && !tokens
                .iter()
                .any(|token| value.to_string_lossy().contains(token))
    };
    env::vars_os().filter(is_public).collect()
}
