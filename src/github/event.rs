//! What a job of GitHub Actions is told about why it runs.

use std::env;

use serde_json::Value;

use super::{Dispatch, Error};

/// What GitHub Actions tells this job about itself. Outside Actions, the fields are empty.
#[derive(Debug, Default)]
pub struct Context {
    /// The event that triggered the job.
    pub event: Event,
    /// The id of its workflow run. Later runs have higher ids, whatever their workflow.
    pub run: Option<u64>,
    /// The branch whose workflows are trusted.
    pub default_branch: Option<String>,
    /// The base URL of GitHub's web pages.
    pub server: String,
}

/// The events that perf-gate acts on.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "the fields are GitHub's own")]
pub enum Event {
    /// A person wrote a new comment on a pull request.
    Comment {
        pr: u64,
        id: u64,
        author: String,
        body: String,
    },
    /// A pull request has a new head, or is ready to be checked.
    Pull {
        pr: u64,
        sha: String,
        sender: String,
        retargeted: bool,
    },
    /// The default branch moved.
    Push { sha: String, before: Option<String> },
    /// A merge queue has a candidate for this branch.
    Queued { sha: String, branch: String },
    /// The bot started this run.
    Dispatched(Box<Dispatch>),
    /// A run for a pull request ended. `head` is `owner:branch`.
    RunEnded { run: u64, sha: String, head: String },
    /// Any event that perf-gate does not act on.
    #[default]
    Other,
}

impl Context {
    /// Reads the runner's environment variables and its event file.
    pub fn read() -> Result<Self, Error> {
        let payload: Value = match env::var_os("GITHUB_EVENT_PATH") {
            None => Value::Null,
            Some(path) => std::fs::read(path)
                .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
                .map_err(|error| {
                    Error::Setup(format!(
                        "cannot read the file in GITHUB_EVENT_PATH: {error}"
                    ))
                })?,
        };
        let name = env::var("GITHUB_EVENT_NAME").unwrap_or_default();
        let event = match payload["inputs"]["order"].as_str() {
            Some(dispatch) if name == "workflow_dispatch" => {
                Event::Dispatched(serde_json::from_str(dispatch).map_err(|error| {
                    Error::Setup(format!("the input `order` is not the bot's: {error}"))
                })?)
            }
            _ => event(&name, &payload).unwrap_or_default(),
        };
        Ok(Self {
            event,
            run: env::var("GITHUB_RUN_ID")
                .ok()
                .and_then(|id| id.parse().ok()),
            default_branch: payload["repository"]["default_branch"]
                .as_str()
                .map(String::from),
            server: env::var("GITHUB_SERVER_URL").unwrap_or_else(|_| "https://github.com".into()),
        })
    }
}

fn event(name: &str, payload: &Value) -> Option<Event> {
    let text = |pointer| payload.pointer(pointer)?.as_str().map(String::from);
    let number = |pointer| payload.pointer(pointer)?.as_u64();
    let action = payload["action"].as_str().unwrap_or_default();
    Some(match name {
        // This event also fires for plain issues, edits and bots' replies, which are all ignored.
        "issue_comment"
            if action == "created"
                && payload["issue"]["pull_request"].is_object()
                && payload["comment"]["user"]["type"] != "Bot" =>
        {
            Event::Comment {
                pr: number("/issue/number")?,
                id: number("/comment/id")?,
                author: text("/comment/user/login")?,
                body: text("/comment/body")?,
            }
        }
        "pull_request" | "pull_request_target" => Event::Pull {
            pr: number("/pull_request/number").or(number("/number"))?,
            sha: text("/pull_request/head/sha")?,
            sender: text("/sender/login").unwrap_or_default(),
            retargeted: payload["changes"]["base"].is_object(),
        },
        "push"
            if text("/ref")? == format!("refs/heads/{}", text("/repository/default_branch")?) =>
        {
            Event::Push {
                sha: text("/after")?,
                before: text("/before").filter(|sha| {
                    sha.bytes().any(|digit| digit != b'0') && payload["forced"] != true
                }),
            }
        }
        "merge_group" => Event::Queued {
            sha: text("/merge_group/head_sha")?,
            branch: text("/merge_group/base_ref")?
                .strip_prefix("refs/heads/")?
                .into(),
        },
        "workflow_run" if payload["workflow_run"]["event"] == "pull_request" => Event::RunEnded {
            run: number("/workflow_run/id")?,
            sha: text("/workflow_run/head_sha")?,
            head: format!(
                "{}:{}",
                text("/workflow_run/head_repository/owner/login")?,
                text("/workflow_run/head_branch")?
            ),
        },
        _ => return None,
    })
}
