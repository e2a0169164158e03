//! `perf-gate fetch-base`, the Action's step before the check. `action.yml` sets its variables.

use std::env;
use std::io::{self, Write};
use std::path::Path;

use super::actions;
use super::exit::Exit;
use crate::config;
use crate::render::annotations;
use crate::session::action_base::{self, Request};

/// Gives the ids of the commits as the step's outputs.
pub fn run() -> Exit {
    let names = [
        "CONFIG",
        "AGAINST",
        "THRESHOLDS_FROM",
        "BASE_SHA",
        "HEAD_SHA",
        "QUEUE_BRANCH",
        "TOKEN",
        "GITHUB_SERVER_URL",
    ];
    let values = names.map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    let [
        config,
        against,
        thresholds_from,
        base_sha,
        head_sha,
        queue_branch,
        token,
        server,
    ] = values.each_ref().map(Option::as_deref);
    if let Some(workspace) = env::var_os("GITHUB_WORKSPACE") {
        action_base::trust(Path::new(&workspace));
    }
    let annotate = |severity, message: &str| {
        let command = annotations::commands(severity, "perf-gate", vec![message.into()]);
        io::stderr().write_all(command.as_bytes()).ok();
    };
    let fetched = match action_base::fetch(&Request {
        config: Path::new(config.unwrap_or(config::FILE_NAME)),
        against,
        thresholds_from,
        base_sha,
        head_sha,
        queue_branch,
        credentials: server.zip(token),
    }) {
        Ok(fetched) => fetched,
        Err(error) => {
            annotate("error", &error.to_string());
            return Exit::Usage;
        }
    };
    if fetched.is_merged {
        let notice =
            "this branch is older than the config, so its merge into the base branch is measured";
        annotate("notice", notice);
    }
    if fetched.has_stored_token {
        let warning = "benchmarks can read the token that actions/checkout stored; give it 'persist-credentials: false'";
        annotate("warning", warning);
    }
    let outputs = format!(
        "against={}\nthresholds-from={}\nlfs-pointers={}\n",
        fetched.against.unwrap_or_default(),
        fetched.thresholds_from.unwrap_or_default(),
        fetched.keeps_lfs_pointers
    );
    actions::append("GITHUB_OUTPUT", &outputs);
    Exit::Success
}
