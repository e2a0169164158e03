//! A history on a branch of a git remote. The working tree, the index and local branches are left alone.
//!
//! A push acts as a compare-and-swap. A writer that loses a race adds its files on top of the
//! winner's commit, and tries again.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Archive, is_run, table};
use crate::model::text::count;
use crate::store::{Error, git};

/// Each lost race is another writer's success, so this many writers can all get through.
const ATTEMPTS: u32 = 200;
/// The limit on failures in a row while the branch does not move. Those are not lost races, unless
/// another writer held the branch's lock just then.
const ATTEMPTS_UNOPPOSED: u32 = 4;
/// The number of files that one git command reads or stores.
const BATCH: usize = 256;

/// A remote's branch.
pub struct Branch<'a> {
    /// A folder of the repository whose remotes and credentials are used.
    pub repository: &'a Path,
    /// A remote's name or URL.
    pub remote: &'a str,
    /// The branch's name.
    pub name: &'a str,
}

/// A commit's entries by name, each as `git ls-tree` describes it: mode, type and id.
type Entries = BTreeMap<String, String>;

impl Branch<'_> {
    /// Pushes the files that the branch lacks. Returns their number, and a problem for each
    /// unreadable file that was held back.
    pub fn push(&self, archive: &Archive) -> Result<(usize, Vec<String>), Error> {
        let own = archive.names()?;
        self.retrying(|tip| {
            let mut entries = self.entries(tip)?;
            let lacking = Vec::from_iter(own.iter().filter(|name| !entries.contains_key(*name)));
            let (mut sound, mut problems) = (Vec::new(), Vec::new());
            for (name, table) in lacking.iter().zip(archive.read(&lacking, &table::names())) {
                match table {
                    Ok(_) => sound.push(name.to_string()),
                    Err(problem) => problems.push(problem),
                }
            }
            if !sound.is_empty() {
                entries.extend(sound.iter().cloned().zip(self.store(archive, &sound)?));
                let commit = self.commit(
                    &entries,
                    tip,
                    &format!("Record {}", count(sound.len(), "run")),
                )?;
                let change = format!("{commit}:{}", self.reference());
                git::output(self.git().args([
                    "push",
                    "--quiet",
                    "--no-follow-tags",
                    "--recurse-submodules=no",
                    "--",
                    self.remote,
                    &change,
                ]))?;
            }
            Ok((sound.len(), problems))
        })
    }

    /// Fetches the files that the folder lacks. Returns their number, or `None` if the branch does
    /// not exist yet.
    pub fn pull(&self, archive: &Archive) -> Result<Option<usize>, Error> {
        let Some(entries) = self.retrying(|tip| tip.map(|_| self.entries(tip)).transpose())? else {
            return Ok(None);
        };
        archive.prepare()?;
        let own = archive.names()?;
        let lacking = entries
            .iter()
            .filter(|(name, _)| is_run(name) && !own.contains(*name));
        let lacking: Vec<_> = lacking
            .filter_map(|(name, entry)| Some((name, entry.strip_prefix("100644 blob ")?)))
            .collect();
        for batch in lacking.chunks(BATCH) {
            let blobs = git::blobs(self.repository, batch.iter().map(|(_, id)| *id))?;
            for ((name, _), bytes) in batch.iter().zip(blobs) {
                archive.put(name, &bytes)?;
            }
        }
        Ok(Some(lacking.len()))
    }

    fn git(&self) -> Command {
        git::command(self.repository)
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    /// Calls `work` with the branch's tip until it succeeds, or fails for a reason other than a
    /// race with another writer.
    fn retrying<T>(
        &self,
        mut work: impl FnMut(Option<&str>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        git::output(self.git().args(["check-ref-format", &self.reference()]))
            .map_err(|_| Error::Refused(format!("`{}` cannot name a branch", self.name)))?;
        let mut tip = self.tip()?;
        let mut attempts = 0;
        let mut unopposed = 0;
        loop {
            let error = match work(tip.as_deref()) {
                Err(error @ Error::Git(_)) => error,
                other => return other,
            };
            attempts += 1;
            // A random pause keeps the writers that lost from colliding again.
            let most = 100 << attempts.min(4);
            std::thread::sleep(Duration::from_millis(
                RandomState::new().hash_one(attempts) % most,
            ));
            let before = std::mem::replace(&mut tip, self.tip()?);
            unopposed = if before == tip { unopposed + 1 } else { 0 };
            if attempts == ATTEMPTS || unopposed == ATTEMPTS_UNOPPOSED {
                return Err(error);
            }
        }
    }

    fn tip(&self) -> Result<Option<String>, Error> {
        let listing =
            git::output(
                self.git()
                    .args(["ls-remote", "--", self.remote, &self.reference()]),
            )?;
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs
            .find(|(_, name)| *name == self.reference())
            .map(|(id, _)| id.into()))
    }

    /// Fetches the branch, and lists what it holds at `tip`.
    fn entries(&self, tip: Option<&str>) -> Result<Entries, Error> {
        let Some(tip) = tip else {
            return Ok(Entries::new());
        };
        // A ref of our own makes the next fetch incremental.
        let refspec = format!("+{}:refs/perf-gate/{}", self.reference(), self.name);
        let quietly = [
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-gc",
            "--refmap=",
        ];
        let fetched =
            git::output(
                self.git()
                    .arg("fetch")
                    .args(quietly)
                    .args(["--", self.remote, &refspec]),
            );
        // The fetch can fail when writers that share a clone race for that ref. The objects are
        // still there, so its error counts only if the listing fails too.
        let listing = git::output(self.git().args(["ls-tree", "-z", "--full-tree", tip]))
            .map_err(|error| fetched.err().unwrap_or(error))?;
        let entries = listing
            .split_terminator('\0')
            .filter_map(|line| line.split_once('\t'));
        let entries: Entries = entries
            .map(|(entry, name)| (name.into(), entry.into()))
            .collect();
        let is_note = |name: &str| name.starts_with('.') || name.ends_with(".md");
        if !(entries.keys().any(|name| is_run(name))
            && entries.keys().all(|name| is_run(name) || is_note(name)))
        {
            let name = self.name;
            return Err(Error::Refused(format!(
                "the branch `{name}` holds something other than a history; give another as --branch"
            )));
        }
        Ok(entries)
    }

    /// Stores files as git objects, and returns their tree entries.
    fn store(&self, archive: &Archive, names: &[String]) -> Result<Vec<String>, Error> {
        let dir = std::path::absolute(archive.dir())
            .map_err(|error| Error::Read(archive.dir().into(), error.to_string()))?;
        let mut ids = Vec::new();
        for batch in names.chunks(BATCH) {
            let paths = batch.iter().map(|name| dir.join(name));
            let listed = git::output(
                self.git()
                    .args(["hash-object", "-w", "--no-filters", "--"])
                    .args(paths),
            )?;
            ids.extend(listed.lines().map(|id| format!("100644 blob {id}")));
        }
        Ok(ids)
    }

    fn commit(
        &self,
        entries: &Entries,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String, Error> {
        let listing: String = entries
            .iter()
            .map(|(name, entry)| format!("{entry}\t{name}\0"))
            .collect();
        // A partial clone has not fetched the earlier files, and need not.
        let tree = git::output(git::feeding(
            self.git().args(["mktree", "-z", "--missing"]),
            &listing,
        )?)?;
        let mut commit = self.git();
        if ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"]
            .iter()
            .any(|who| git::output(self.git().args(["var", who])).is_err())
        {
            commit.args([
                "-c",
                "user.name=perf-gate",
                "-c",
                "user.email=perf-gate@localhost",
            ]);
        }
        git::output(
            commit
                .args(["commit-tree", &tree, "-m", message])
                .args(parent.iter().flat_map(|parent| ["-p", parent])),
        )
    }
}
