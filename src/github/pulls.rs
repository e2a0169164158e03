//! Pull requests, and who may give the bot commands on them.

use serde::Deserialize;
use serde_json::Value;

use super::http::{encoded, segments};
use super::{Error, Repository, unless};

/// A pull request.
#[derive(Debug, Clone, Deserialize)]
pub struct Pull {
    /// The pull request's number.
    pub number: u64,
    /// The branch with the proposed change.
    pub head: End,
    /// The branch that it is to be merged into.
    pub base: End,
    /// Whether it is a draft.
    #[serde(default)]
    pub draft: bool,
    state: String,
}

/// One end of a pull request.
#[derive(Debug, Clone, Deserialize)]
pub struct End {
    /// The branch.
    #[serde(rename = "ref")]
    pub branch: String,
    /// The commit. For the base, this is not always the branch's tip.
    pub sha: String,
    /// The repository, which is null for a deleted fork.
    repo: Option<Named>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Named {
    full_name: String,
}

impl Pull {
    /// Whether it is neither merged nor closed.
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    /// Whether people without write permission can move its head.
    pub fn is_fork(&self) -> bool {
        self.head.repo.is_none() || self.head.repo != self.base.repo
    }
}

impl Repository {
    /// A pull request as it is now.
    pub fn pull(&self, number: u64) -> Result<Pull, Error> {
        self.http.get(&self.path(format!("pulls/{number}")))
    }

    /// The open pull request from `owner:branch`.
    pub fn pull_from(&self, head: &str) -> Result<Option<Pull>, Error> {
        Ok(self
            .http
            .list(
                &self.path(format!("pulls?state=open&head={}", encoded(head))),
                None,
                1,
            )?
            .pop())
    }

    /// Whether a user may push. Being a member or having triage is not enough.
    pub fn may_write(&self, login: &str) -> Result<bool, Error> {
        let answer = self
            .http
            .get::<Value>(&self.path(format!("collaborators/{}/permission", encoded(login))));
        Ok(unless(&[404], answer)?
            .is_some_and(|answer| matches!(answer["permission"].as_str(), Some("write" | "admin"))))
    }

    /// Returns the merge base of a commit and a branch, and the branch's tip.
    pub fn fork_point(&self, branch: &str, sha: &str) -> Result<(String, String), Error> {
        #[derive(Deserialize)]
        struct Comparison {
            merge_base_commit: super::files::Object,
        }
        // Compare by commit id, since a tag can have the same name as a branch.
        let tip = self
            .tip(branch)?
            .ok_or_else(|| Error::Unusable(format!("there is no branch {branch}")))?;
        let path = self.path(format!("compare/{tip}...{}?per_page=1", segments(sha)));
        Ok((
            self.http.get::<Comparison>(&path)?.merge_base_commit.sha,
            tip,
        ))
    }
}
