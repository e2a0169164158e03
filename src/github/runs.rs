//! Runs of the workflow that measures.
//!
//! They run on the default branch, so only their titles say which pull request and commit they
//! measure. GitHub's list of runs can lag, and an old pull request's runs are many pages down. So only
//! its newest page is read, and the links of the head's statuses name the rest.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::encoded;
use super::{Dispatch, Error, Pull, Repository, unless};

/// The most runs that are looked up one by one for a pull request.
const MOST_LOOKUPS: usize = 10;

/// One run. octocrab's type lacks the title.
#[derive(Debug, Clone, Deserialize)]
pub struct WorkflowRun {
    /// The run's id.
    pub id: u64,
    display_title: String,
    event: String,
    head_branch: Option<String>,
    status: Option<String>,
    conclusion: Option<String>,
}

impl WorkflowRun {
    /// The commit that it measures.
    pub fn sha(&self) -> &str {
        self.display_title
            .split_once(" at ")
            .and_then(|(_, rest)| rest.split(' ').next())
            .unwrap_or_default()
    }

    /// Whether it was stopped, so that its verdict says nothing of the code.
    pub fn was_cancelled(&self) -> bool {
        self.conclusion.as_deref() == Some("cancelled")
    }

    /// Whether the run is still queued or running.
    pub fn is_live(&self) -> bool {
        self.status.as_deref() != Some("completed")
    }
}

fn title_start(pr: Option<u64>) -> String {
    format!(
        "perf-gate{} at ",
        pr.map(|number| format!(" #{number}")).unwrap_or_default()
    )
}

impl Repository {
    fn default_branch(&self) -> Result<&str, Error> {
        self.context
            .default_branch
            .as_deref()
            .ok_or_else(|| Error::Setup("the event names no default branch".into()))
    }

    /// The newest hundred runs, of all pull requests.
    fn dispatched(&self) -> Result<Vec<WorkflowRun>, Error> {
        let query = format!(
            "event=workflow_dispatch&branch={}",
            encoded(self.default_branch()?)
        );
        let path = self.path(format!(
            "actions/workflows/{}/runs?{query}",
            encoded(&self.workflow)
        ));
        self.client.list(&path, 1)
    }

    /// A pull request's recent runs, and those on its head, newest first.
    pub fn runs(&self, pull: &Pull) -> Result<Vec<WorkflowRun>, Error> {
        self.runs_including(pull, None)
    }

    /// The same, and also the run that wrote its report, however old that is.
    pub fn runs_back_to_report(&self, pull: &Pull) -> Result<Vec<WorkflowRun>, Error> {
        self.runs_including(pull, self.run_of_report(pull.number)?)
    }

    fn runs_including(&self, pull: &Pull, also: Option<u64>) -> Result<Vec<WorkflowRun>, Error> {
        let mut runs = self.dispatched()?;
        let mut named = self.runs_in_statuses(&pull.sha)?;
        named.extend(also);
        named.retain(|id| runs.iter().all(|run| run.id != *id));
        for id in named.into_iter().rev().take(MOST_LOOKUPS) {
            runs.extend(unless(
                &[404],
                self.client
                    .get::<WorkflowRun>(&self.path(format!("actions/runs/{id}"))),
            )?);
        }
        let (start, branch) = (title_start(Some(pull.number)), self.default_branch()?);
        // Any workflow can give itself such a title, but only the default branch's is trusted.
        runs.retain(|run| {
            run.display_title.starts_with(&start)
                && run.event == "workflow_dispatch"
                && run.head_branch.as_deref() == Some(branch)
        });
        runs.sort_by_key(|run| std::cmp::Reverse(run.id));
        Ok(runs)
    }

    /// Starts a run, unless one was already started for `cause`. Returns the run's id if GitHub
    /// reports it at once.
    pub fn dispatch(&self, dispatch: &Dispatch, cause: &str) -> Result<Option<u64>, Error> {
        let title = format!("{}{} for {cause}", title_start(dispatch.pr), dispatch.sha);
        let find = || {
            Ok(self
                .dispatched()?
                .into_iter()
                .find(|run| run.display_title == title)
                .map(|run| run.id))
        };
        if let Some(earlier) = find()? {
            return Ok(Some(earlier));
        }
        let path = self.path(format!(
            "actions/workflows/{}/dispatches",
            encoded(&self.workflow)
        ));
        let inputs = json!({ "title": title, "order": json!(dispatch).to_string() });
        let mut body =
            json!({ "ref": self.default_branch()?, "inputs": inputs, "return_run_details": true });
        let landed = || find().map(|found| found.is_some());
        let send = |body: &Value| self.client.post_once(&path, body, &landed);
        let reply = match send(&body) {
            // An older Enterprise Server does not know the flag.
            Err(Error::Refused {
                status: 422,
                message,
                ..
            }) if message.contains("return_run_details") => {
                if let Some(fields) = body.as_object_mut() {
                    fields.remove("return_run_details");
                }
                send(&body)
            }
            other => other,
        };
        reply?["workflow_run_id"]
            .as_u64()
            .map_or_else(find, |id| Ok(Some(id)))
    }

    /// Cancels those of `runs` that have not ended, and returns how many were cancelled.
    pub fn cancel(&self, runs: &[WorkflowRun]) -> Result<usize, Error> {
        let mut cancelled = 0;
        for run in runs.iter().filter(|run| run.is_live()) {
            let path = self.path(format!("actions/runs/{}/cancel", run.id));
            // GitHub answers 409 if the run has just ended by itself.
            let answer = unless(
                &[409],
                self.client.write::<Value>(Method::POST, &path, None),
            )?;
            if answer.is_some() {
                cancelled += 1;
            }
        }
        Ok(cancelled)
    }
}
