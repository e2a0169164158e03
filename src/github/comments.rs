//! perf-gate's comments. Each is recognised by a hidden first line and also by its author, since
//! anyone can copy the line.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Error, Repository, unless};

const REPORT: &str = "<!-- perf-gate report";
/// The author of whatever a job's own token writes.
const ACTIONS: &str = "github-actions[bot]";
/// Enough pages of 100 for the 2,500 comments that a pull request can have.
const PAGES: usize = 30;

/// octocrab's type cannot hold the comment of a deleted user.
#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    pub body: Option<String>,
    pub user: Option<User>,
}

#[derive(Deserialize)]
pub struct User {
    pub login: String,
}

fn reply_marker(to: u64) -> String {
    format!("<!-- perf-gate reply to {to} -->")
}

/// The run's id in what follows a report's marker.
fn run_in(rest: &str) -> Option<u64> {
    rest.split_whitespace().next()?.parse().ok()
}

impl Repository {
    pub(super) fn login(&self) -> Result<&str, Error> {
        if let Some(known) = self.login.get() {
            return Ok(known);
        }
        // Only a personal token may read `/user`. A job's token is refused.
        let user = unless(&[401, 403, 404], self.client.get::<User>("/user"))?;
        Ok(self
            .login
            .get_or_init(|| user.map_or(ACTIONS.into(), |user| user.login)))
    }

    /// The comments on a pull request or an issue, oldest first.
    pub fn comments(&self, number: u64) -> Result<Vec<Comment>, Error> {
        self.client
            .list(&self.path(format!("issues/{number}/comments")), PAGES)
    }

    /// The id of our first comment that starts with `marker`, and its text after that.
    fn find(&self, pr: u64, marker: &str) -> Result<Option<(u64, String)>, Error> {
        for Comment { id, body, user } in self.comments(pr)? {
            if let Some((rest, user)) = body
                .as_deref()
                .and_then(|body| body.strip_prefix(marker))
                .zip(user)
                && user.login.eq_ignore_ascii_case(self.login()?)
            {
                return Ok(Some((id, rest.into())));
            }
        }
        Ok(None)
    }

    fn post(&self, pr: u64, marker: &str, text: &str) -> Result<(), Error> {
        let path = self.path(format!("issues/{pr}/comments"));
        let body = json!({ "body": text });
        let landed = || Ok(self.find(pr, marker)?.is_some());
        self.client.post_once(&path, &body, &landed).map(drop)
    }

    /// The run that wrote the pull request's report comment.
    pub fn run_of_report(&self, pr: u64) -> Result<Option<u64>, Error> {
        Ok(self.find(pr, REPORT)?.and_then(|(_, rest)| run_in(&rest)))
    }

    /// Creates or updates the pull request's report comment, unless a run later than `run` has
    /// written it. Returns whether it was written.
    pub fn show_report(&self, pr: u64, run: Option<u64>, markdown: &str) -> Result<bool, Error> {
        let text = format!("{REPORT} {} -->\n{markdown}", run.unwrap_or(0));
        let Some((id, rest)) = self.find(pr, REPORT)? else {
            self.post(pr, REPORT, &text)?;
            return Ok(true);
        };
        if run.is_some() && run_in(&rest) > run {
            return Ok(false);
        }
        self.client.write::<Value>(
            Method::PATCH,
            &self.path(format!("issues/comments/{id}")),
            Some(&json!({ "body": text })),
        )?;
        Ok(true)
    }

    /// Whether a comment has its reply already, as when an event is delivered twice.
    pub fn has_replied(&self, pr: u64, to: u64) -> Result<bool, Error> {
        Ok(self.find(pr, &reply_marker(to))?.is_some())
    }

    /// Answers a comment.
    pub fn reply(&self, pr: u64, to: u64, markdown: &str) -> Result<(), Error> {
        let marker = reply_marker(to);
        self.post(pr, &marker, &format!("{marker}\n{markdown}"))
    }
}
