//! Chooses and fetches the commits that the Action pairs with, and takes its thresholds from.

use std::path::Path;

use super::Error;
use crate::store::git;
use crate::store::origin::{self, Origin, ask};

/// The Action's inputs, and what its event tells.
pub struct Request<'a> {
    pub config: &'a Path,
    /// A revision, or `none`.
    pub against: Option<&'a str>,
    /// The same.
    pub thresholds_from: Option<&'a str>,
    /// The base of a pull request.
    pub base_sha: Option<&'a str>,
    /// The head of a pull request.
    pub head_sha: Option<&'a str>,
    /// The branch that a merge queue's entry is for, as `refs/heads/main`.
    pub queue_branch: Option<&'a str>,
    /// The address of GitHub's web pages, and a token for it.
    pub credentials: Option<(&'a str, &'a str)>,
}

/// The commits, which the clone now has.
pub struct Fetched {
    pub against: Option<String>,
    pub thresholds_from: Option<String>,
    /// Whether the base must get pointers in place of its LFS files, as the head has.
    pub keeps_lfs_pointers: bool,
    /// Whether the base branch was merged into the working tree, for want of a config.
    pub is_merged: bool,
    /// Whether actions/checkout has left a token where benchmarks can read it.
    pub has_stored_token: bool,
}

/// Fetches the commits that a request names or implies.
pub fn fetch(request: &Request) -> Result<Fetched, Error> {
    let config = std::path::absolute(request.config).map_err(|it| Error::Usage(it.to_string()))?;
    // A branch that is older than the config may lack its folder too.
    let dir = config.ancestors().skip(1).find(|it| it.is_dir());
    let dir = dir.unwrap_or(Path::new("/"));
    let mut origin = Origin {
        credentials: request.credentials,
        keeps_lfs_pointers: false,
    };
    let (base, fork_point) = defaults(request, &origin, dir)?;
    let id_of = |what, given: Option<&str>, default: Option<String>| {
        let revision = given.or(default.as_deref()).filter(|it| *it != "none");
        revision.map(|it| origin.resolve(dir, what, it)).transpose()
    };
    let mut against = id_of("against", request.against, fork_point)?;
    let thresholds_from = id_of("thresholds-from", request.thresholds_from, base)?;
    origin.keeps_lfs_pointers = against.is_some() && !origin::has_lfs_files(dir);

    let name = config.strip_prefix(dir).unwrap_or(&config).display();
    let has_config =
        |commit: &str| ask(dir, &["cat-file", "-e", &format!("{commit}:./{name}")]).is_some();
    // Such a branch has nothing to run, so its merge into the base branch is measured.
    let newer = thresholds_from.as_ref().filter(|base| {
        !config.exists()
            && has_config(base)
            && origin
                .fork_point(dir, base)
                .is_some_and(|it| !has_config(&it))
    });
    if let Some(base) = newer {
        merge(&origin, dir, base)?;
        against = against.and(Some(base.clone()));
    }
    if let Some(commit) = &against {
        origin.complete(dir, commit)?;
    }
    let stored = ["config", "--get-regexp", r"^http\..*\.extraheader$"];
    Ok(Fetched {
        is_merged: newer.is_some(),
        has_stored_token: ask(dir, &stored).is_some(),
        keeps_lfs_pointers: origin.keeps_lfs_pointers,
        against,
        thresholds_from,
    })
}

/// The tip of the base branch, and the commit at which the change leaves it.
fn defaults(
    request: &Request,
    origin: &Origin,
    dir: &Path,
) -> Result<(Option<String>, Option<String>), Error> {
    let unrelated = || Error::Usage("this commit shares no history with its base".into());
    // The entries ahead in a queue may be merged on the strength of this check alone, so they are part of its change.
    if let Some(branch) = request.queue_branch {
        let tip = origin.tip(dir, branch).ok_or_else(unrelated)?;
        let fork_point = origin.fork_point(dir, &tip).ok_or_else(unrelated)?;
        return Ok((Some(fork_point.clone()), Some(fork_point)));
    }
    let base = request.base_sha.map(String::from);
    let (Some(base_sha), Some(head_sha)) = (request.base_sha, request.head_sha) else {
        return Ok((base.clone(), base));
    };
    // A pull request's job checks out a merge into the base branch's tip, unless it was told otherwise.
    // Only the commit's own text has the parents that a shallow clone lacks.
    let commit = ask(dir, &["cat-file", "commit", "HEAD"]).unwrap_or_default();
    let header = commit.lines().take_while(|line| !line.is_empty());
    let parents: Vec<_> = header.filter_map(|it| it.strip_prefix("parent ")).collect();
    if parents.get(1) == Some(&head_sha) {
        return Ok((Some(parents[0].into()), Some(parents[0].into())));
    }
    if request.against.is_some() {
        return Ok((base, None));
    }
    let fork_point = origin.fork_point(dir, base_sha).ok_or_else(unrelated)?;
    Ok((base, Some(fork_point)))
}

/// Merges the base branch into the working tree.
fn merge(origin: &Origin, dir: &Path, base: &str) -> Result<(), Error> {
    origin.complete(dir, base)?;
    let author = [
        "-c",
        "user.name=perf-gate",
        "-c",
        "user.email=perf-gate@localhost",
    ];
    let merge = [&author[..], &["merge", "--no-commit", "--no-ff", base]].concat();
    let cause = if !origin.run(dir, &merge) {
        "this branch is older than the config, and conflicts with the base branch; merge that into it"
    } else if !origin.run(
        &git::top(dir)?,
        &["submodule", "update", "--init", "--recursive"],
    ) {
        "the submodules of the merge cannot be checked out"
    } else {
        return Ok(());
    };
    Err(Error::Usage(cause.into()))
}

/// In a container job the checkout belongs to the host's user, and git refuses it until it is trusted.
pub fn trust(workspace: &Path) {
    use std::os::unix::fs::MetadataExt;
    let is_ours = |it: std::fs::Metadata| it.uid() == nix::unistd::geteuid().as_raw();
    if !workspace.metadata().is_ok_and(is_ours) && git::top(workspace).is_err() {
        let name = workspace.to_string_lossy();
        ask(
            workspace,
            &["config", "--global", "--add", "safe.directory", &name],
        );
    }
}
