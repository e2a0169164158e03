//! GitHub: its REST API, and the events of Actions.

mod artifacts;
mod comments;
mod dispatch;
mod event;
mod files;
mod http;
mod pulls;
mod retry;
mod runs;
mod statuses;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

pub use artifacts::Artifact;
pub use dispatch::{Dispatch, Reused};
pub use event::{Context, Event};
pub use pulls::Pull;
pub use runs::WorkflowRun;
pub use statuses::{PARTIAL, REQUIRED, State};

/// Why GitHub did not do as it was asked. No message holds a token or a signed URL.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The flags or the environment are wrong.
    #[error("{0}")]
    Setup(String),
    /// GitHub refused the request, and a retry would not help.
    #[error("GitHub refused {request} with {status}: {message}{}", hint(*.status))]
    Refused {
        /// The method and the path.
        request: String,
        /// The HTTP status.
        status: u16,
        /// GitHub's own words.
        message: String,
    },
    /// GitHub gave no usable answer in the time allowed.
    #[error("GitHub did not answer {0}: {1}")]
    Unanswered(String, String),
    /// GitHub's answer cannot be used.
    #[error("{0}")]
    Unusable(String),
}

fn hint(status: u16) -> &'static str {
    match status {
        401 => "; check GITHUB_TOKEN",
        403 | 404 => "; check the job's `permissions`",
        _ => "",
    }
}

/// Turns a refusal with one of these statuses into `None`.
fn unless<T>(statuses: &[u16], answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(Error::Refused { status, .. }) if statuses.contains(&status) => Ok(None),
        other => other.map(Some),
    }
}

/// How to reach GitHub. The token is read from `GITHUB_TOKEN` or `GH_TOKEN`, never from a flag.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "GitHub")]
pub struct Settings {
    /// The repository
    #[arg(long, value_name = "OWNER/NAME", env = "GITHUB_REPOSITORY")]
    repository: String,
    /// The REST API's address
    #[arg(
        long,
        value_name = "URL",
        env = "GITHUB_API_URL",
        default_value = "https://api.github.com"
    )]
    api_url: String,
    /// Whose comments are perf-gate's own [default: the token's user, else github-actions[bot]]
    #[arg(long, value_name = "NAME", env = "PERF_GATE_LOGIN")]
    login: Option<String>,
    /// The file name of the workflow that measures
    #[arg(
        long,
        value_name = "FILE",
        env = "PERF_GATE_WORKFLOW",
        default_value = "perf-gate.yml"
    )]
    workflow: String,
    /// The limit for one request
    #[arg(long, value_name = "TIME", env = "PERF_GATE_TIMEOUT", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// The limit for all waiting on rate limits and failures
    #[arg(long, value_name = "TIME", env = "PERF_GATE_PATIENCE", default_value = "5m", value_parser = humantime::parse_duration)]
    patience: Duration,
}

/// One repository, as one job sees it.
pub struct Repository {
    http: http::Http,
    name: String,
    workflow: String,
    login: OnceCell<String>,
    /// Caches file contents by blob id, since a pull request's commits share most of their files.
    blobs: RefCell<HashMap<String, Vec<u8>>>,
    /// What GitHub Actions tells this job about itself.
    pub context: Context,
}

impl Repository {
    /// Reads the environment. Nothing is sent yet.
    pub fn connect(settings: &Settings) -> Result<Self, Error> {
        let token = ["GITHUB_TOKEN", "GH_TOKEN"]
            .iter()
            .flat_map(std::env::var)
            .find(|token| !token.is_empty());
        let token = token.filter(|token| token.trim().bytes().all(|byte| byte.is_ascii_graphic()));
        let token = token.ok_or_else(|| Error::Setup("GITHUB_TOKEN holds no token".into()))?;
        if settings
            .repository
            .split('/')
            .map(str::is_empty)
            .ne([false; 2])
        {
            return Err(Error::Setup(format!(
                "`{}` is not OWNER/NAME",
                settings.repository
            )));
        }
        Ok(Self {
            http: http::Http::new(
                &settings.api_url,
                token.trim(),
                settings.timeout,
                settings.patience,
            )?,
            name: settings.repository.clone(),
            workflow: settings.workflow.clone(),
            login: settings
                .login
                .clone()
                .map_or_else(OnceCell::new, OnceCell::from),
            blobs: RefCell::default(),
            context: Context::read()?,
        })
    }

    fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("/repos/{}/{rest}", http::segments(&self.name))
    }
}
