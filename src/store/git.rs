//! Questions to git. Nothing here changes a repository.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};

use super::Error;
use crate::model::text::is_commit;
use crate::model::{Cancel, Commit};

/// How to fix a shallow clone.
pub const DEEPEN: &str = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`";

/// A commit, and the ids of some of its parents.
pub type Node = (Commit, Vec<String>);

/// A git command that runs in `dir`.
pub fn command(dir: &Path) -> Command {
    let mut git = Command::new("git");
    // A hook that runs perf-gate has these set, and they would outrank `dir`.
    git.current_dir(dir)
        .stdin(Stdio::null())
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE");
    git
}

/// What a git command printed, without the last newline.
pub fn output(git: &mut Command) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&bytes(git)?)
        .trim_end_matches('\n')
        .into())
}

/// Whether git LFS holds any tracked file below a folder.
pub fn uses_lfs(dir: &Path) -> bool {
    output(command(dir).args(["ls-files", ":(attr:filter=lfs)"]))
        .is_ok_and(|files| !files.is_empty())
}

/// Gives git a text to read. It comes from a file, so neither side can wait for the other.
pub fn feeding<'a>(git: &'a mut Command, text: &str) -> Result<&'a mut Command, Error> {
    let file = tempfile::tempfile().and_then(|mut file| {
        file.write_all(text.as_bytes())
            .and(file.rewind())
            .map(|()| file)
    });
    Ok(git
        .stdin(file.map_err(|error| Error::Git(format!("cannot use a temporary file: {error}")))?))
}

fn bytes(git: &mut Command) -> Result<Vec<u8>, Error> {
    let output = git
        .output()
        .map_err(|error| Error::Git(format!("cannot run git: {error}")))?;
    if !output.status.success() {
        return Err(Error::Git(format!(
            "git failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    Ok(output.stdout)
}

/// Runs a git command that may take long, and ends it with its filters if perf-gate is asked to stop.
pub fn run_until_cancelled(git: &mut Command, cancel: &Cancel) -> Result<(), Error> {
    let failed = |error: io::Error| Error::Git(format!("cannot run git: {error}"));
    let mut stderr = tempfile::tempfile().map_err(failed)?;
    git.stdout(Stdio::null())
        .stderr(stderr.try_clone().map_err(failed)?);
    // In a session of its own, git and its filters can be signalled as one group.
    // SAFETY: `setsid` may be called between fork and exec.
    let mut child = unsafe { git.pre_exec(|| Ok(setsid().map(drop)?)) }
        .spawn()
        .map_err(failed)?;
    let status = loop {
        if cancel.is_set() {
            killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL).ok();
        }
        if let Some(status) = child.try_wait().map_err(failed)? {
            break status;
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    if status.success() {
        return Ok(());
    }
    let mut message = Vec::new();
    stderr
        .rewind()
        .and_then(|()| stderr.read_to_end(&mut message))
        .map_err(failed)?;
    Err(Error::Git(format!(
        "git failed: {}",
        String::from_utf8_lossy(&message).trim()
    )))
}

/// The paths in one folder of a commit, from the repository's top. None if there is no such folder.
pub fn list(top: &Path, commit: &str, dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let within = Path::new(".").join(dir).join("");
    let names = output(
        command(top)
            .args([
                "--literal-pathspecs",
                "ls-tree",
                "-z",
                "--name-only",
                commit,
            ])
            .arg(within),
    )?;
    Ok(names.split_terminator('\0').map(PathBuf::from).collect())
}

/// A file of a commit, by its path from the repository's top.
pub fn read(top: &Path, commit: &str, path: &Path) -> Result<Vec<u8>, Error> {
    bytes(command(top).args(["cat-file", "blob", &format!("{commit}:{}", path.display())]))
}

/// The contents of some blobs.
pub fn blobs<'a>(dir: &Path, ids: impl Iterator<Item = &'a str>) -> Result<Vec<Vec<u8>>, Error> {
    let asked: String = ids.flat_map(|id| [id, "\n"]).collect();
    let answer = bytes(feeding(
        command(dir).args(["cat-file", "--batch=%(objectsize)"]),
        &asked,
    )?)?;
    let mut rest = &answer[..];
    let mut next = || {
        let (size, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
        let (blob, after) =
            after[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
        rest = after.get(1..)?;
        Some(blob.to_vec())
    };
    asked
        .lines()
        .map(|id| next().ok_or_else(|| Error::Git(format!("git does not have the object {id}"))))
        .collect()
}

/// The commits that `git rev-list` gives for some options and revisions, each with its parents' ids.
fn commits(dir: &Path, options: &[&str], revisions: &str) -> Result<Vec<Node>, Error> {
    let mut git = command(dir);
    git.args(["rev-list", "--format=%H%x00%ct%x00%P%x00%s"])
        .args(options)
        .arg("--stdin");
    let parse = |line: &str| {
        let [id, seconds, parents, subject] = line.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        // The year 9999 is the last that can be written.
        let time = SystemTime::UNIX_EPOCH
            + Duration::from_secs(seconds.parse().unwrap_or(0).min(253_402_300_799));
        let commit = Commit {
            id: id.into(),
            time: humantime::format_rfc3339_seconds(time).to_string(),
            subject: subject.into(),
        };
        Some((
            commit,
            parents.split_whitespace().map(String::from).collect(),
        ))
    };
    Ok(output(feeding(&mut git, revisions)?)?
        .lines()
        .filter_map(parse)
        .collect())
}

fn lines<'a>(ids: impl IntoIterator<Item = &'a str>) -> String {
    ids.into_iter()
        .filter(|id| is_commit(id))
        .flat_map(|id| [id, "\n"])
        .collect()
}

/// Describes those of these commits that the repository has.
pub fn describe<'a>(dir: &Path, ids: impl IntoIterator<Item = &'a str>) -> Vec<Commit> {
    let found = commits(dir, &["--no-walk", "--ignore-missing"], &lines(ids));
    found
        .into_iter()
        .flatten()
        .map(|(commit, _)| commit)
        .collect()
}

/// The latest commits that `HEAD` has and `base` lacks, newest first and without merges.
pub fn since(dir: &Path, base: &str, most: usize) -> Vec<Commit> {
    let options = ["--no-merges", &format!("--max-count={most}")];
    let found = commits(dir, &options, &format!("HEAD\n^{base}\n")).unwrap_or_default();
    found.into_iter().map(|(commit, _)| commit).collect()
}

/// Those of these commits that the repository has, and the commits between them, parents first.
pub fn lineage<'a>(dir: &Path, ids: impl IntoIterator<Item = &'a str>) -> Vec<Commit> {
    let known = describe(dir, ids);
    // Without a limit, git would walk to the project's first commit.
    let Some(since) = known
        .iter()
        .map(|commit| format!("--since={}", commit.time))
        .min()
    else {
        return known;
    };
    let ids = lines(known.iter().map(|commit| commit.id.as_str()));
    commits(dir, &["--date-order", "--reverse", &since], &ids)
        .into_iter()
        .flatten()
        .map(|(commit, _)| commit)
        .collect()
}

/// The ids along the first parents of some revisions, newest first.
pub fn first_parents(dir: &Path, revisions: &[&str]) -> Result<Vec<String>, Error> {
    let ids = output(
        command(dir)
            .args(["rev-list", "--first-parent"])
            .args(revisions)
            .arg("--"),
    )?;
    Ok(ids.lines().map(String::from).collect())
}

/// The ids at the two ends of a range such as `v1.0..main`. A single revision has no start.
pub fn ends_of(dir: &Path, range: &str) -> Result<(Option<String>, String), Error> {
    if range.contains("...") {
        return Err(Error::Refused(format!(
            "`{range}` is no line of commits; write it with two dots"
        )));
    }
    let (start, end) = range
        .split_once("..")
        .map_or((None, range), |(start, end)| (Some(start), end));
    let commit = |name: &str| resolve(dir, if name.is_empty() { "HEAD" } else { name });
    Ok((start.map(commit).transpose()?, commit(end)?))
}

/// A commit in one of the formats of `git log`.
pub fn show(dir: &Path, commit: &str, format: &str) -> String {
    let format = format!("--format={format}");
    output(command(dir).args(["log", "-1", "--no-show-signature", &format, commit, "--"]))
        .unwrap_or_default()
}

/// The nearest of a commit and its first parents whose tag looks like a version, as `v1.2` and `1.2.0` do.
pub fn last_release(dir: &Path, commit: &str) -> Option<String> {
    let options = [
        "describe",
        "--tags",
        "--first-parent",
        "--abbrev=0",
        "--match=*[0-9].[0-9]*",
        "--match=v[0-9]*",
    ];
    let tag = output(command(dir).args(options).arg(commit)).ok()?;
    resolve(dir, &format!("refs/tags/{tag}")).ok()
}

/// The name of each tag, with the id of its commit.
pub fn tags(dir: &Path) -> Vec<(String, String)> {
    let format = "--format=%(refname:strip=2) %(objectname) %(*objectname)";
    let listing =
        output(command(dir).args(["for-each-ref", format, "refs/tags"])).unwrap_or_default();
    let tag = |line: &str| {
        let mut words = line.split_whitespace();
        Some((words.next()?.into(), words.last()?.into()))
    };
    listing.lines().filter_map(tag).collect()
}

/// The commits from `first` to `last`, both included, along first parents wherever those lead there.
/// Each has its other parents. `None` if `first` is no ancestor of `last`.
pub fn path(dir: &Path, first: &str, last: &str) -> Result<Option<Vec<Node>>, Error> {
    let between = commits(dir, &["--ancestry-path"], &format!("{last}\n^{first}\n"))?;
    let mut between: HashMap<_, _> = between
        .into_iter()
        .map(|found| (found.0.id.clone(), found))
        .collect();
    let (mut path, mut next) = (Vec::new(), last.to_owned());
    while next != first {
        let Some((commit, mut parents)) = between.remove(&next) else {
            return Ok(None);
        };
        let Some(way) = parents
            .iter()
            .position(|id| id == first || between.contains_key(id))
        else {
            return Ok(None);
        };
        next = parents.remove(way);
        path.push((commit, parents));
    }
    path.extend(
        describe(dir, [first])
            .into_iter()
            .map(|commit| (commit, Vec::new())),
    );
    path.reverse();
    Ok(Some(path))
}

/// Those of some commits that are no first parents of the one checked out or of the default branch. A shallow clone cannot tell.
pub fn strays<'a>(dir: &Path, ids: impl IntoIterator<Item = &'a str>) -> HashSet<String> {
    let branch = default_branch(dir);
    let tips = ["HEAD", &branch, &format!("origin/{branch}")].map(|tip| resolve(dir, tip).ok());
    let line = first_parents(
        dir,
        &Vec::from_iter(tips.iter().filter_map(Option::as_deref)),
    );
    let (Ok(line), false) = (line, is_shallow(dir)) else {
        return HashSet::new();
    };
    let known = HashSet::from_iter(describe(dir, ids).into_iter().map(|it| it.id));
    &known - &HashSet::from_iter(line)
}

/// Whether a clone lacks its older commits.
pub fn is_shallow(dir: &Path) -> bool {
    output(command(dir).args(["rev-parse", "--is-shallow-repository"]))
        .is_ok_and(|answer| answer == "true")
}

/// The latest commit that two have in common.
pub fn fork_point(dir: &Path, a: &str, b: &str) -> Option<String> {
    output(command(dir).args(["merge-base", a, b])).ok()
}

/// The latest commit that `revision` has in common with the one checked out.
pub fn merge_base_with_head(top: &Path, revision: &str) -> Result<String, Error> {
    fork_point(top, &resolve(top, revision)?, "HEAD").ok_or_else(|| {
        let mut message = format!("`{revision}` has no commit in common with HEAD");
        if is_shallow(top) {
            message += &format!(" in this shallow clone; {DEEPEN}");
        }
        Error::Git(message)
    })
}

/// Whether git ignores the baselines in a folder, given by its path from `top`.
pub fn is_ignored(top: &Path, dir: &Path) -> bool {
    let file = Path::new(".").join(dir).join("any.yaml");
    output(command(top).args(["check-ignore", "--quiet"]).arg(file)).is_ok()
}

/// Whether files that git tracks differ from the commit that is checked out.
pub fn is_dirty(dir: &Path) -> bool {
    output(command(dir).args([
        "--no-optional-locks",
        "status",
        "--porcelain",
        "--untracked-files=no",
    ]))
    .is_ok_and(|changes| !changes.is_empty())
}

/// Whether a revision is the name of a branch, here or of a remote.
pub fn is_branch(dir: &Path, revision: &str) -> bool {
    let full = output(command(dir).args([
        "rev-parse",
        "--verify",
        "--symbolic-full-name",
        "--end-of-options",
        revision,
    ]));
    !matches!(revision, "HEAD" | "@")
        && full.is_ok_and(|it| it.starts_with("refs/heads/") || it.starts_with("refs/remotes/"))
}

/// The commit checked out at `dir`, if it is in a repository that has one.
pub fn head(dir: &Path) -> Option<String> {
    output(command(dir).args(["rev-parse", "--verify", "HEAD"])).ok()
}

/// The top of the working tree that holds `dir`.
pub fn top(dir: &Path) -> Result<PathBuf, Error> {
    place(dir, &["--show-toplevel"])
}

/// The path that `git rev-parse` gives for these options in `dir`.
pub fn place(dir: &Path, options: &[&str]) -> Result<PathBuf, Error> {
    let mut line = bytes(command(dir).arg("rev-parse").args(options))?;
    line.pop();
    Ok(dir.join(OsString::from_vec(line)))
}

/// The full id of the commit that `revision` names.
pub fn resolve(repository: &Path, revision: &str) -> Result<String, Error> {
    let commit = format!("{revision}^{{commit}}");
    output(command(repository).args(["rev-parse", "--verify", "--end-of-options", &commit]))
        .map_err(|_| {
            Error::Git(if is_shallow(repository) {
                format!("`{revision}` is not in this shallow clone; {DEEPEN}")
            } else {
                format!("`{revision}` names no commit here; check its spelling, or `git fetch` it")
            })
        })
}

/// The remote's default branch, else the first of the usual names that is here, else the one checked out.
pub fn default_branch(dir: &Path) -> String {
    let ask = |args: &[&str]| output(command(dir).args(args)).ok();
    let of_remote = ask(&["symbolic-ref", "refs/remotes/origin/HEAD"])
        .map(|name| name.replacen("refs/remotes/origin/", "", 1));
    let usual = || {
        ["main", "master"]
            .into_iter()
            .find(|name| ask(&["rev-parse", "--verify", name]).is_some())
            .map(String::from)
    };
    of_remote
        .or_else(usual)
        .or_else(|| ask(&["symbolic-ref", "--short", "HEAD"]))
        .unwrap_or_else(|| "main".into())
}
