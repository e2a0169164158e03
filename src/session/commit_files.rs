//! Loads another commit's config and baselines, from a checkout, from git or from GitHub.

use std::path::{Path, PathBuf};

use super::{Error, Project};
use crate::config;
use crate::plan::{CommitSettings, Plan};
use crate::store::{self, Folder, git};

/// The files of one commit.
pub trait CommitFiles {
    /// The paths in a folder. A folder that does not exist has none.
    fn list(&self, dir: &Path) -> Result<Vec<PathBuf>, Error>;

    /// The bytes of a file that [`CommitFiles::list`] gave.
    fn read(&self, path: &Path) -> Result<Vec<u8>, Error>;

    /// The commit's folder of baselines.
    fn folder(&self, dir: &Path) -> Result<Folder, Error> {
        Folder::of(dir, self.list(dir)?, |path| self.read(path))
    }

    /// The commit's config, if it has one.
    fn plan(&self, config: &Path) -> Result<Option<Plan>, Error> {
        let dir = config.parent().unwrap_or(Path::new(""));
        if !self.list(dir)?.iter().any(|path| path == config) {
            return Ok(None);
        }
        Ok(Some(config::read(&self.read(config)?, config)?))
    }

    /// The commit's config and baselines, or `None` if it has neither.
    fn settings(&self, config: &Path, baselines: &Path) -> Result<Option<CommitSettings>, Error> {
        let baselines = self.folder(baselines)?.into_baselines();
        let plan = match self.plan(config)? {
            Some(plan) => plan,
            None if baselines.sets().is_empty() => return Ok(None),
            None => Plan::empty(config.parent().unwrap_or(Path::new("")).into()),
        };
        Ok(Some(CommitSettings { plan, baselines }))
    }

    /// The same, but a damaged file only warns. Otherwise no change could ever repair it.
    fn settings_if_valid(
        &self,
        config: &Path,
        baselines: &Path,
    ) -> Result<Option<CommitSettings>, Error> {
        match self.settings(config, baselines) {
            Err(
                damage @ (Error::Config(_)
                | Error::Store(store::Error::Invalid { .. } | store::Error::Read(..))),
            ) => {
                log::warn!("another commit's thresholds cannot be used: {damage}");
                Ok(None)
            }
            other => other,
        }
    }
}

/// A commit that is checked out. Its paths are ordinary paths on disk.
pub struct OnDisk;

impl CommitFiles for OnDisk {
    fn list(&self, dir: &Path) -> Result<Vec<PathBuf>, Error> {
        Ok(store::files::list(dir)?)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        Ok(store::files::read(path)?)
    }
}

/// A commit in a local repository. Its paths start at the repository's top.
pub struct InGit<'a> {
    pub top: &'a Path,
    pub commit: &'a str,
}

impl CommitFiles for InGit<'_> {
    fn list(&self, dir: &Path) -> Result<Vec<PathBuf>, Error> {
        Ok(git::list(self.top, self.commit, dir)?)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        Ok(git::read(self.top, self.commit, path)?)
    }
}

/// The project's config and baselines as they are in the commit of `--thresholds-from`.
pub fn trusted_settings(
    project: &Project,
    revision: &str,
) -> Result<Option<CommitSettings>, Error> {
    let top = git::top(&project.plan.dir)?;
    let from_top = |path: &Path| {
        relative_to(&top, path).ok_or_else(|| {
            Error::Usage(format!(
                "--thresholds-from: {} is outside the repository",
                path.display()
            ))
        })
    };
    let config = from_top(&project.plan.dir)?.join(project.config_name());
    let baselines = from_top(&project.baselines_dir)?;
    let commit = git::resolve(&top, revision)?;
    InGit {
        top: &top,
        commit: &commit,
    }
    .settings_if_valid(&config, &baselines)
}

/// `path` relative to `dir`, if it lies within it. The last parts of `path` need not exist.
pub fn relative_to(dir: &Path, path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let existing = path.ancestors().find(|part| part.exists())?;
    let real = existing
        .canonicalize()
        .ok()?
        .join(path.strip_prefix(existing).ok()?);
    Some(real.strip_prefix(dir.canonicalize().ok()?).ok()?.into())
}
