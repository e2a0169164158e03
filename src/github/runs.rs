//! Runs of the workflow that measures.
//!
//! They run on the default branch, so only their titles say which pull request and commit they
//! measure.

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::http::{Call, encoded};
use super::{Dispatch, Error, Pull, Repository, unless};

/// GitHub lists at most 1,000 runs.
const PAGES: usize = 10;

/// One run.
#[derive(Debug, Clone, Deserialize)]
pub struct WorkflowRun {
    /// The run's id.
    pub id: u64,
    display_title: String,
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

    fn dispatched(&self, since: Option<&str>, pages: usize) -> Result<Vec<WorkflowRun>, Error> {
        let since = since
            .map(|time| format!("&created={}", encoded(&format!(">={time}"))))
            .unwrap_or_default();
        let query = format!(
            "event=workflow_dispatch&branch={}{since}",
            encoded(self.default_branch()?)
        );
        let path = self.path(format!(
            "actions/workflows/{}/runs?{query}",
            encoded(&self.workflow)
        ));
        self.http.list(&path, Some("workflow_runs"), pages)
    }

    /// A pull request's runs, newest first.
    pub fn runs(&self, pull: &Pull) -> Result<Vec<WorkflowRun>, Error> {
        let mut runs = self.dispatched(pull.created_at.as_deref(), PAGES)?;
        let start = title_start(Some(pull.number));
        runs.retain(|run| run.display_title.starts_with(&start));
        runs.sort_by_key(|run| std::cmp::Reverse(run.id));
        Ok(runs)
    }

    /// Starts a run, unless one was already started for `cause`. Returns the run's id if GitHub
    /// reports it at once.
    pub fn dispatch(&self, dispatch: &Dispatch, cause: &str) -> Result<Option<u64>, Error> {
        let title = format!("{}{} for {cause}", title_start(dispatch.pr), dispatch.sha);
        let find = || {
            Ok(self
                .dispatched(None, 1)?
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
        let send = |body: &Value| {
            self.http
                .send(&Call::new(Method::POST, &path, Some(body)).once(&landed))
        };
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
        let details: Value = serde_json::from_slice(reply?.body()).unwrap_or_default();
        details["workflow_run_id"]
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
                self.http.send(&Call::new(Method::POST, &path, None)),
            )?;
            if answer.is_some() {
                cancelled += 1;
            }
        }
        Ok(cancelled)
    }
}
