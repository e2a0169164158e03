//! Fetches from a clone's `origin`, as a job of GitHub Actions must for a commit that it has not checked out.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Error, git};

/// How to reach `origin`.
pub struct Origin<'a> {
    /// The address of GitHub's web pages, and a token for it.
    pub credentials: Option<(&'a str, &'a str)>,
    /// Whether LFS files stay pointers, as actions/checkout leaves them by default.
    pub keeps_lfs_pointers: bool,
}

/// What a git command printed, if it succeeded.
pub fn ask(dir: &Path, args: &[&str]) -> Option<String> {
    git::output(git::command(dir).args(args)).ok()
}

/// Whether a clone has the contents of its LFS files, or the filter that would fetch them.
pub fn has_lfs_files(dir: &Path) -> bool {
    ask(dir, &["config", "--local", "--get", "filter.lfs.smudge"]).is_some()
        || ask(dir, &["lfs", "ls-files"]).is_some_and(|files| files.contains(" * "))
}

impl Origin<'_> {
    /// Runs a git command that may need the token, and says whether it succeeded.
    ///
    /// Its messages are dropped, since they would repeat an input, in which the runner could find a command.
    pub fn run(&self, dir: &Path, args: &[&str]) -> bool {
        let mut git = git::command(dir);
        git.args(args).env("GIT_TERMINAL_PROMPT", "0");
        if self.keeps_lfs_pointers {
            git.env("GIT_LFS_SKIP_SMUDGE", "1");
        }
        if let Some((server, token)) = self.credentials
            && let header = format!("http.{server}/.extraheader")
            && ask(dir, &["config", "--get", &header]).is_none()
        {
            let login = BASE64_STANDARD.encode(format!("x-access-token:{token}"));
            let host = server.rsplit("://").next().unwrap_or(server);
            // Through the environment, which neither `ps` nor .git/config shows.
            git.env("GIT_CONFIG_COUNT", "2")
                .env("GIT_CONFIG_KEY_0", header)
                .env(
                    "GIT_CONFIG_VALUE_0",
                    format!("AUTHORIZATION: basic {login}"),
                )
                // As for actions/checkout, a submodule's SSH address stands for its HTTPS one.
                .env("GIT_CONFIG_KEY_1", format!("url.{server}/.insteadOf"))
                .env("GIT_CONFIG_VALUE_1", format!("git@{host}:"));
        }
        git::output(&mut git).is_ok()
    }

    fn fetch(&self, dir: &Path, depth: Option<&str>, revisions: &[&str]) -> bool {
        let mut args = vec!["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
        args.extend(depth.into_iter().chain(["--end-of-options", "origin"]));
        self.run(dir, &[&args, revisions].concat())
    }

    /// The id of a commit, which is fetched if the clone lacks it. `what` names it in an error.
    pub fn resolve(&self, dir: &Path, what: &str, revision: &str) -> Result<String, Error> {
        let fetched = || self.tip(dir, revision.strip_prefix("origin/").unwrap_or(revision));
        let found = git::resolve(dir, revision).ok().or_else(fetched);
        found.ok_or_else(|| {
            Error::Git(format!(
                "the commit for '{what}' cannot be found or fetched"
            ))
        })
    }

    /// Fetches what a name stands for on the remote now, and gives its id.
    pub fn tip(&self, dir: &Path, name: &str) -> Option<String> {
        let depth = git::is_shallow(dir).then_some("--depth=1");
        self.fetch(dir, depth, &[name])
            .then(|| git::resolve(dir, "FETCH_HEAD").ok())?
    }

    /// The latest commit that `commit` has in common with `HEAD`, for which a shallow clone gets their history.
    pub fn fork_point(&self, dir: &Path, commit: &str) -> Option<String> {
        if git::is_shallow(dir) {
            self.fetch(dir, Some("--unshallow"), &[commit, &git::head(dir)?]);
        }
        git::fork_point(dir, &self.resolve(dir, "against", commit).ok()?, "HEAD")
    }

    /// Fetches what a checkout of a commit needs beyond the commit: its LFS files, and its submodules' commits.
    pub fn complete(&self, dir: &Path, commit: &str) -> Result<(), Error> {
        let top = git::top(dir)?;
        if !self.keeps_lfs_pointers
            && ask(&top, &["lfs", "ls-files", commit]).is_some_and(|files| !files.is_empty())
            && !self.run(&top, &["lfs", "fetch", "origin", commit])
        {
            let cause = "the LFS files of the base commit cannot be fetched";
            return Err(Error::Git(cause.into()));
        }
        let tree = ask(&top, &["ls-tree", "-r", "-z", commit]).unwrap_or_default();
        let entries = tree.split('\0');
        let submodules =
            entries.filter_map(|it| it.strip_prefix("160000 commit ")?.split_once('\t'));
        for (pinned, path) in submodules {
            let folder = top.join(path);
            if !folder.exists() {
                self.stand_in_for(&top, commit, path, pinned);
            }
            if folder.join(".git").exists() {
                let pinned = self.resolve(&folder, "a submodule of the base", pinned)?;
                self.complete(&folder, &pinned)?;
            }
        }
        Ok(())
    }

    /// Makes a repository with no files where `commit` has a submodule that the change has moved or removed.
    fn stand_in_for(&self, top: &Path, commit: &str, path: &str, pinned: &str) -> Option<()> {
        let modules = format!("{commit}:.gitmodules");
        let setting = |args: &[&str]| ask(top, &[&["config", "--blob", &modules], args].concat());
        let key = setting(&[
            "--name-only",
            "--fixed-value",
            "--get-regexp",
            r"\.path$",
            path,
        ])?;
        let mut url = setting(&["--get", &format!("{}.url", key.strip_suffix(".path")?)])?;
        if url.starts_with("../") {
            url = format!("{}/{url}", ask(top, &["remote", "get-url", "origin"])?);
        }
        let folder = top.join(path);
        ask(top, &["init", "--quiet", "--", path])?;
        ask(&folder, &["remote", "add", "--", "origin", &url])?;
        if !self.fetch(&folder, Some("--depth=1"), &[pinned]) {
            fs::remove_dir_all(folder).ok();
            log::warn!("a submodule that only the base has cannot be fetched");
        }
        Some(())
    }
}
