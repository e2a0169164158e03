//! Questions to git.

use std::path::Path;
use std::process::{Command, Stdio};

/// The commit checked out at `dir`, if it is in a repository that has one.
pub fn head(dir: &Path) -> Option<String> {
    let output = Command::new("git")
        .args(["rev-parse", "--verify", "HEAD"])
        .current_dir(dir)
        .stdin(Stdio::null())
        .output();
    let output = output.ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}
