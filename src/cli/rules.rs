//! The config and baselines of another commit, read without checking it out.

use std::path::{Path, PathBuf};

use super::exit::Error;
use super::project::Project;
use crate::config;
use crate::model::{CommitSettings, Plan};
use crate::store::{self, Folder, git};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Take thresholds, run budgets and stages from this commit, and show what the change edits
    #[arg(long, value_name = "REV")]
    pub thresholds_from: Option<String>,
}

/// The files of one commit, by their paths from the repository's top.
pub trait CommitFiles {
    /// What a folder holds; nothing if it is not there.
    fn list(&self, dir: &Path) -> Result<Vec<PathBuf>, Error>;

    /// A file's bytes.
    fn read(&self, path: &Path) -> Result<Vec<u8>, Error>;

    /// A folder of baselines.
    fn folder(&self, dir: &Path) -> Result<Folder, Error> {
        Folder::of(dir, self.list(dir)?, |path| self.read(path))
    }

    /// The commit's rules; `None` if it has neither config nor baselines.
    fn rules(&self, config: &Path, baselines: &Path) -> Result<Option<CommitSettings>, Error> {
        let baselines = self.folder(baselines)?.baselines();
        let dir = config.parent().unwrap_or(Path::new(""));
        if self.list(dir)?.iter().any(|path| path == config) {
            return Ok(Some(CommitSettings {
                plan: config::read(&self.read(config)?, config)?,
                baselines,
            }));
        }
        Ok((!baselines.sets().is_empty()).then(|| CommitSettings {
            plan: Plan::empty(dir.into()),
            baselines,
        }))
    }

    /// The same, but damage only warns, or no change could ever mend it.
    fn rules_if_sound(
        &self,
        config: &Path,
        baselines: &Path,
    ) -> Result<Option<CommitSettings>, Error> {
        match self.rules(config, baselines) {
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

struct Local {
    top: PathBuf,
    commit: String,
}

impl CommitFiles for Local {
    fn list(&self, dir: &Path) -> Result<Vec<PathBuf>, Error> {
        Ok(git::list(&self.top, &self.commit, dir)?)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        Ok(git::read(&self.top, &self.commit, path)?)
    }
}

/// `path` as seen from `from`, if it lies within it. Its last parts need not exist.
pub fn below(from: &Path, path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let real = path.ancestors().find_map(|part| {
        Some(
            part.canonicalize()
                .ok()?
                .join(path.strip_prefix(part).ok()?),
        )
    })?;
    Some(real.strip_prefix(from.canonicalize().ok()?).ok()?.into())
}

impl Args {
    /// The rules that the project has in that commit, if one was named.
    pub fn load(&self, project: &Project) -> Result<Option<CommitSettings>, Error> {
        let Some(revision) = &self.thresholds_from else {
            return Ok(None);
        };
        let top = git::top(&project.plan.dir)?;
        let outside = |path: &Path| {
            Error::Usage(format!(
                "--thresholds-from: {} is outside the repository",
                path.display()
            ))
        };
        let inner = |path: &Path| below(&top, path).ok_or_else(|| outside(path));
        let (config, baselines) = (
            inner(&project.plan.dir)?.join(project.config_name()),
            inner(&project.baselines_dir)?,
        );
        Local {
            commit: git::resolve(&top, revision)?,
            top,
        }
        .rules_if_sound(&config, &baselines)
    }
}
