//! Pull requests, and who may give the bot commands on them.

use octocrab::models::IssueState;
use octocrab::models::pulls::PullRequest;
use serde::Deserialize;
use serde_json::Value;

use super::client::{encoded, segments};
use super::{Error, Repository, unless};

/// What the bot needs of a pull request.
#[derive(Debug, Clone)]
pub struct Pull {
    /// The pull request's number.
    pub number: u64,
    /// The commit with the proposed change.
    pub sha: String,
    /// The branch that holds it.
    pub branch: String,
    /// The branch that it is to be merged into.
    pub base_branch: String,
    /// Whether it is a draft.
    pub draft: bool,
    /// Whether it is neither merged nor closed.
    pub is_open: bool,
    /// Whether people without write permission can move its head.
    pub is_fork: bool,
}

impl From<PullRequest> for Pull {
    fn from(pull: PullRequest) -> Self {
        // A deleted fork has no repository.
        let [head, base] = [&pull.head.repo, &pull.base.repo].map(|it| Some(it.as_ref()?.id));
        Self {
            number: pull.number,
            sha: pull.head.sha,
            branch: pull.head.ref_field,
            base_branch: pull.base.ref_field,
            draft: pull.draft.unwrap_or_default(),
            is_open: pull.state == Some(IssueState::Open),
            is_fork: head.is_none() || head != base,
        }
    }
}

impl Repository {
    /// A pull request as it is now.
    pub fn pull(&self, number: u64) -> Result<Pull, Error> {
        let path = self.path(format!("pulls/{number}"));
        self.client.get::<PullRequest>(&path).map(Pull::from)
    }

    /// The open pull request from `owner:branch`.
    pub fn pull_from(&self, head: &str) -> Result<Option<Pull>, Error> {
        let path = self.path(format!("pulls?state=open&head={}", encoded(head)));
        let mut pulls = self.client.list::<PullRequest>(&path, 1)?;
        Ok(pulls.pop().map(Pull::from))
    }

    /// Whether a user may push. Being a member or having triage is not enough.
    pub fn may_write(&self, login: &str) -> Result<bool, Error> {
        let answer = self
            .client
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
            self.client.get::<Comparison>(&path)?.merge_base_commit.sha,
            tip,
        ))
    }
}
