//! Files and commits through the API, so that a job with a write token never checks a pull request out.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::http::{Call, segments};
use super::{Error, Repository, unless};

/// Anything that git names by its hash.
#[derive(Deserialize)]
pub(super) struct Object {
    pub sha: String,
}

#[derive(Deserialize)]
struct Commit {
    tree: Object,
    parents: Vec<Object>,
}

impl Repository {
    /// The files in one folder of a commit, each with the id of its contents.
    pub fn files(&self, sha: &str, dir: &Path) -> Result<Vec<(PathBuf, String)>, Error> {
        let path = self.path(format!("contents/{}", segments(&dir.to_string_lossy())));
        let listing = unless(
            &[404],
            self.http
                .get::<Value>(&format!("{}?ref={sha}", path.trim_end_matches('/'))),
        )?;
        let file = |entry: &Value| {
            Some((
                entry["path"].as_str()?.into(),
                entry["sha"].as_str()?.into(),
            ))
        };
        let entries = listing.iter().filter_map(Value::as_array).flatten();
        Ok(entries
            .filter(|entry| entry["type"] == "file")
            .filter_map(file)
            .collect())
    }

    /// Fetches a file's contents by their blob id, and caches them.
    pub fn blob(&self, id: &str) -> Result<Vec<u8>, Error> {
        if let Some(known) = self.blobs.borrow().get(id) {
            return Ok(known.clone());
        }
        let path = self.path(format!("git/blobs/{id}"));
        let bytes = self
            .http
            .send(&Call::new(Method::GET, &path, None).raw())?
            .into_body();
        self.blobs.borrow_mut().insert(id.into(), bytes.clone());
        Ok(bytes)
    }

    /// The commit that a branch is at.
    pub fn tip(&self, branch: &str) -> Result<Option<String>, Error> {
        let answer = unless(
            &[404],
            self.http
                .get::<Value>(&self.path(format!("git/ref/heads/{}", segments(branch)))),
        )?;
        Ok(answer.and_then(|answer| answer["object"]["sha"].as_str().map(String::from)))
    }

    /// Whether `commit` is a merge with `head` as its second parent, like the commit that a
    /// `pull_request` job checks out.
    pub fn merges(&self, commit: &str, head: &str) -> Result<bool, Error> {
        let found = unless(
            &[404, 422],
            self.http
                .get::<Commit>(&self.path(format!("git/commits/{commit}"))),
        )?;
        Ok(found.is_some_and(|commit| {
            commit
                .parents
                .get(1)
                .is_some_and(|parent| parent.sha == head)
        }))
    }

    /// Makes a commit on top of `parent` that changes these files and no others. No branch moves.
    pub fn commit(
        &self,
        parent: &str,
        message: &str,
        files: &[(&Path, &str)],
    ) -> Result<String, Error> {
        let base: Commit = self.http.get(&self.path(format!("git/commits/{parent}")))?;
        let entry = |(path, text): &(&Path, &str)| json!({ "path": path, "mode": "100644", "type": "blob", "content": text });
        let tree = json!({ "base_tree": base.tree.sha, "tree": files.iter().map(entry).collect::<Vec<_>>() });
        let tree: Object = self
            .http
            .write(Method::POST, &self.path("git/trees"), &tree)?;
        let commit = json!({ "message": message, "tree": tree.sha, "parents": [parent] });
        Ok(self
            .http
            .write::<Object>(Method::POST, &self.path("git/commits"), &commit)?
            .sha)
    }

    /// Moves a branch from `from` to its child `to`. Returns `false` if the branch is not at
    /// `from`.
    pub fn advance(&self, branch: &str, from: &str, to: &str) -> Result<bool, Error> {
        // GitHub checks only for a fast-forward, which a branch that was rewound would pass.
        if self.tip(branch)?.as_deref() != Some(from) {
            return Ok(false);
        }
        let path = self.path(format!("git/refs/heads/{}", segments(branch)));
        match self
            .http
            .write::<Value>(Method::PATCH, &path, &json!({ "sha": to, "force": false }))
        {
            Err(Error::Refused { .. }) if self.tip(branch)?.as_deref() != Some(from) => Ok(false),
            other => other.map(|_| true),
        }
    }
}
