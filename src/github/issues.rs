//! The issues of the night watch. Each is recognised by a hidden first line and by its author.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{encoded, segments};
use super::comments::User;
use super::{Error, Repository, unless};
use crate::model::text::stable_hash;

/// Enough pages of 100 for all the issues and pull requests that one account has opened.
const PAGES: usize = 200;

/// One of perf-gate's issues.
#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    title: String,
    body: Option<String>,
    state: String,
}

impl Issue {
    pub fn is_about(&self, key: &str) -> bool {
        self.body
            .as_ref()
            .is_some_and(|it| it.starts_with(&marker(key)))
    }

    pub fn is_open(&self) -> bool {
        self.state == "open"
    }
}

/// The pull request that brought a commit.
#[derive(Deserialize)]
pub struct Origin {
    pub number: u64,
    pub user: Option<User>,
    merged_at: Option<String>,
}

/// A key may hold a package's name, and so any text. Its hash cannot end the comment.
fn marker(key: &str) -> String {
    format!("<!-- perf-gate culprit {:016x} -->", stable_hash(key))
}

impl Repository {
    /// Our issues, open and closed, oldest first.
    pub fn issues(&self) -> Result<Vec<Issue>, Error> {
        let query = format!(
            "issues?state=all&creator={}&sort=created&direction=asc",
            encoded(self.login()?)
        );
        self.client.list(&self.path(query), PAGES)
    }

    /// The merged pull request that holds a commit.
    pub fn origin_of(&self, commit: &str) -> Result<Option<Origin>, Error> {
        let pulls = self
            .client
            .list::<Origin>(&self.path(format!("commits/{}/pulls", segments(commit))), 1);
        Ok(unless(&[404, 422], pulls)?
            .into_iter()
            .flatten()
            .find(|it| it.merged_at.is_some()))
    }

    /// Opens the issue of a key.
    pub fn open_issue(&self, key: &str, title: &str, markdown: &str) -> Result<(), Error> {
        let issue = json!({ "title": title, "body": format!("{}\n{markdown}", marker(key)) });
        let landed = || Ok(self.issues()?.iter().any(|it| it.is_about(key)));
        self.client
            .post_once(&self.path("issues"), &issue, &landed)
            .map(drop)
    }

    /// Gives an issue this text and state. Says whether that changed anything.
    pub fn update_issue(
        &self,
        issue: &Issue,
        key: &str,
        title: &str,
        markdown: &str,
        is_open: bool,
    ) -> Result<bool, Error> {
        let body = format!("{}\n{markdown}", marker(key));
        if (
            issue.title.as_str(),
            issue.body.as_deref().map(str::trim_end),
            issue.is_open(),
        ) == (title, Some(body.trim_end()), is_open)
        {
            return Ok(false);
        }
        let changed = json!({ "title": title, "body": body, "state": if is_open { "open" } else { "closed" } });
        self.client.write::<Value>(
            Method::PATCH,
            &self.path(format!("issues/{}", issue.number)),
            Some(&changed),
        )?;
        Ok(true)
    }
}
