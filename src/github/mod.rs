//! GitHub: its REST API, and the events of Actions.

mod artifacts;
mod client;
mod comments;
mod credentials;
mod dispatch;
mod event;
mod files;
mod issues;
mod pulls;
mod retry;
mod runs;
mod statuses;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use client::{Client, root_cause, segments};
use credentials::Credentials;
pub use dispatch::{Dispatch, PARTIAL, REQUIRED, Reused};
pub use event::{Context, Event};
pub use issues::Issue;
pub use octocrab::models::StatusState as State;
pub use octocrab::models::workflows::WorkflowListArtifact as Artifact;
pub use pulls::Pull;
pub use runs::WorkflowRun;
pub use statuses::{run_of, state_of};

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
        401 => "; check GITHUB_TOKEN, or the App's id and key",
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
    repository: Option<String>,
    /// The REST API's address
    #[arg(
        long,
        value_name = "URL",
        env = "GITHUB_API_URL",
        default_value = "https://api.github.com"
    )]
    api_url: String,
    /// Act as this GitHub App, whose private key is in PERF_GATE_APP_KEY
    #[arg(long, value_name = "ID", env = "PERF_GATE_APP_ID")]
    app_id: Option<u64>,
    /// Whose comments are perf-gate's own [default: the App, or the token's user, else github-actions[bot]]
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
    client: Client,
    name: String,
    workflow: String,
    login: OnceCell<String>,
    /// Caches file contents by blob id, since a pull request's commits share most of their files.
    blobs: RefCell<HashMap<String, Vec<u8>>>,
    /// What GitHub Actions tells this job about itself.
    pub context: Context,
}

impl Repository {
    /// Reads the environment. Nothing is sent yet, unless an App must sign in.
    pub fn connect(settings: &Settings) -> Result<Self, Error> {
        let credentials = Credentials::read(settings.app_id)?;
        let missing = || Error::Setup("give --repository, or set GITHUB_REPOSITORY".into());
        let name = settings.repository.as_ref().ok_or_else(missing)?;
        if name.split('/').map(str::is_empty).ne([false; 2]) {
            return Err(Error::Setup(format!("`{name}` is not OWNER/NAME")));
        }
        let (timeout, patience) = (settings.timeout, settings.patience);
        let login = settings.login.clone();
        let mut repository = Self {
            client: Client::new(&settings.api_url, &credentials, timeout, patience)?,
            name: name.clone(),
            workflow: settings.workflow.clone(),
            login: login.map_or_else(OnceCell::new, OnceCell::from),
            blobs: RefCell::default(),
            context: Context::read()?,
        };
        if let Credentials::App(..) = credentials {
            repository.act_as_installation()?;
        }
        Ok(repository)
    }

    /// From here on, the App's requests carry tokens that are good for this repository alone.
    fn act_as_installation(&mut self) -> Result<(), Error> {
        #[derive(serde::Deserialize)]
        struct Installation {
            id: u64,
            app_slug: String,
        }
        let found = unless(&[404], self.client.get(&self.path("installation")))?;
        let Some(Installation { id, app_slug }) = found else {
            let cause = format!("the App is not installed on {}", self.name);
            return Err(Error::Setup(cause));
        };
        self.login.get_or_init(|| format!("{app_slug}[bot]"));
        let name = self.name.split('/').skip(1).map(String::from);
        let installation = self.client.crab.installation_builder(id.into());
        let crab = installation.repositories(name.collect::<Vec<_>>()).build();
        self.client.crab = crab.map_err(|error| Error::Setup(root_cause(&error)))?;
        Ok(())
    }

    fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("/repos/{}/{rest}", segments(&self.name))
    }
}
