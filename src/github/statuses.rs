//! Commit statuses.
//!
//! Each status links to the workflow run that it reports on, and never replaces a later run's
//! status. So a cancelled run that still reports cannot undo a newer verdict or a `skip`.

use std::collections::BTreeSet;

use http::Method;
use octocrab::models::Status;
use serde_json::{Value, json};

use super::{Error, PARTIAL, REQUIRED, Repository, State, WorkflowRun};
use crate::model::Outcome;
use crate::model::text::{clipped, printable};

/// The state that a check's outcome gives its commit.
pub fn state_of(outcome: Outcome) -> State {
    match outcome {
        Outcome::Pass => State::Success,
        Outcome::Regression => State::Failure,
        Outcome::Broken | Outcome::Unfit | Outcome::Cancelled => State::Error,
    }
}

/// In the link of a status set by a command, this precedes the id of the last run it overrules.
const OVER: &str = "#over-";

/// The run that a status reports on, or `None` if a command set it.
pub fn run_of(status: &Status) -> Option<u64> {
    number_after(status, "/actions/runs/")
}

fn number_after(status: &Status, mark: &str) -> Option<u64> {
    status
        .target_url
        .as_ref()?
        .rsplit_once(mark)?
        .1
        .parse()
        .ok()
}

fn is_named(status: &Status, name: &str) -> bool {
    let context = status.context.as_ref();
    context.is_some_and(|it| it.eq_ignore_ascii_case(name))
}

impl Repository {
    /// The page of a workflow run.
    pub fn run_url(&self, run: u64) -> String {
        format!("{}/{}/actions/runs/{run}", self.context.server, self.name)
    }

    fn all_statuses(&self, sha: &str) -> Result<Vec<Status>, Error> {
        self.client
            .list(&self.path(format!("commits/{sha}/statuses")), 10)
    }

    /// A commit's statuses of one name, newest first.
    pub fn statuses(&self, sha: &str, name: &str) -> Result<Vec<Status>, Error> {
        let mut all = self.all_statuses(sha)?;
        all.retain(|status| is_named(status, name));
        Ok(all)
    }

    /// The runs that perf-gate's statuses on a commit link to.
    pub fn runs_in_statuses(&self, sha: &str) -> Result<BTreeSet<u64>, Error> {
        let mut all = self.all_statuses(sha)?;
        all.retain(|status| is_named(status, REQUIRED) || is_named(status, PARTIAL));
        Ok(all.iter().filter_map(run_of).collect())
    }

    /// Sets a status for `run`, unless a later run has set one. Returns whether it was set.
    pub fn set_status(
        &self,
        sha: &str,
        name: &str,
        state: State,
        text: &str,
        run: Option<u64>,
    ) -> Result<bool, Error> {
        // A quick run can report before the bot has marked it as pending.
        let outranks = |other: &Status| {
            number_after(other, OVER) >= run
                || run_of(other) > run
                || (run_of(other) == run && state == State::Pending)
        };
        if run.is_some() && self.statuses(sha, name)?.iter().any(outranks) {
            return Ok(false);
        }
        self.post_status(sha, name, state, text, run.map(|run| self.run_url(run)))?;
        Ok(true)
    }

    /// Sets a status for a bot command. Neither `runs` nor any run before this one can replace it.
    pub fn overrule(
        &self,
        sha: &str,
        name: &str,
        state: State,
        text: &str,
        runs: &[WorkflowRun],
    ) -> Result<(), Error> {
        let link = self.context.run.map(|own| {
            format!(
                "{}{OVER}{}",
                self.run_url(own),
                runs.iter().map(|run| run.id).fold(own, u64::max)
            )
        });
        self.post_status(sha, name, state, text, link)
    }

    /// Turns a pending status into an error, since the cancelled `runs` may never report. Returns
    /// whether the status was pending.
    pub fn abandon(
        &self,
        sha: &str,
        name: &str,
        text: &str,
        runs: &[WorkflowRun],
    ) -> Result<bool, Error> {
        let waits = self
            .statuses(sha, name)?
            .first()
            .is_some_and(|status| status.state == State::Pending);
        if waits {
            self.overrule(sha, name, State::Error, text, runs)?;
        }
        Ok(waits)
    }

    fn post_status(
        &self,
        sha: &str,
        name: &str,
        state: State,
        text: &str,
        link: Option<String>,
    ) -> Result<(), Error> {
        // GitHub refuses more than 140 characters, and any character that takes four bytes in
        // UTF-8.
        let text = printable(text).replace(|c: char| c.len_utf8() > 3, "?");
        let mut body =
            json!({ "state": state, "context": name, "description": clipped(&text, 140) });
        if let Some(link) = link {
            body["target_url"] = link.into();
        }
        self.client
            .write::<Value>(
                Method::POST,
                &self.path(format!("statuses/{sha}")),
                Some(&body),
            )
            .map(drop)
    }
}
