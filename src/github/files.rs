//! Files and commits through the API, so that a job with a write token never checks a pull request out.

use std::path::{Path, PathBuf};

use http::Method;
use octocrab::models::repos::{self, ContentItems};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::segments;
use super::{Error, Repository, unless};

/// Anything that git names by its hash.
#[derive(Deserialize)]
pub struct Object {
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
        let path = format!("{}?ref={sha}", path.trim_end_matches('/'));
        let listing = unless(&[404], self.client.get::<ContentItems>(&path))?;
        let entries = listing.into_iter().flat_map(|it| it.items);
        // A file that has the folder's name is given in its place.
        let files = entries.filter(|it| it.r#type == "file" && Path::new(&it.path) != dir);
        Ok(files.map(|it| (it.path.into(), it.sha)).collect())
    }

    /// Fetches a file's contents by their blob id, and caches them.
    pub fn blob(&self, id: &str) -> Result<Vec<u8>, Error> {
        if let Some(known) = self.blobs.borrow().get(id) {
            return Ok(known.clone());
        }
        let path = self.path(format!("git/blobs/{id}"));
        let bytes = self
            .client
            .download(&path, "application/vnd.github.raw+json")?;
        self.blobs.borrow_mut().insert(id.into(), bytes.clone());
        Ok(bytes)
    }

    /// The commit that a branch is at.
    pub fn tip(&self, branch: &str) -> Result<Option<String>, Error> {
        let path = self.path(format!("git/ref/heads/{}", segments(branch)));
        let found = unless(&[404], self.client.get::<repos::Ref>(&path))?;
        Ok(found.and_then(|it| match it.object {
            repos::Object::Commit { sha, .. } => Some(sha),
            _ => None,
        }))
    }

    /// Whether `commit` is a merge with `head` as its second parent, like the commit that a
    /// `pull_request` job checks out.
    pub fn merges(&self, commit: &str, head: &str) -> Result<bool, Error> {
        let found = unless(
            &[404, 422],
            self.client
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
        let base: Commit = self
            .client
            .get(&self.path(format!("git/commits/{parent}")))?;
        let entry = |(path, text): &(&Path, &str)| json!({ "path": path, "mode": "100644", "type": "blob", "content": text });
        let tree = json!({ "base_tree": base.tree.sha, "tree": files.iter().map(entry).collect::<Vec<_>>() });
        let tree: Object = self
            .client
            .write(Method::POST, &self.path("git/trees"), Some(&tree))?;
        let commit = json!({ "message": message, "tree": tree.sha, "parents": [parent] });
        Ok(self
            .client
            .write::<Object>(Method::POST, &self.path("git/commits"), Some(&commit))?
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
        match self.client.write::<Value>(
            Method::PATCH,
            &path,
            Some(&json!({ "sha": to, "force": false })),
        ) {
            Err(Error::Refused { .. }) if self.tip(branch)?.as_deref() != Some(from) => Ok(false),
            other => other.map(|_| true),
        }
    }
}
