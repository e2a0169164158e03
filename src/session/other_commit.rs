//! A commit other than the working tree: the base of a check, or either side of a bisection.

use std::path::{Path, PathBuf};

use super::commit_files::{CommitFiles, OnDisk, relative_to};
use super::{Error, Project};
use crate::gate::schedule::BaseSide;
use crate::measure::BuildPolicy;
use crate::model::text::short_commit;
use crate::model::{Baselines, CommitSettings, Plan};
use crate::store::{Checkout, git};

/// Where the base side of a check comes from.
#[derive(Debug, Clone)]
pub enum BaseChoice {
    /// `--against`: a revision, which perf-gate checks out and builds.
    Revision(String),
    /// `--against-dir`: a checkout that the user has built.
    Folder(PathBuf),
}

/// Another commit's checkout, config and baselines.
pub struct OtherCommit {
    /// Its commit id, or its folder.
    name: String,
    /// The cached checkout, unless the user gave a folder.
    checkout: Option<Checkout>,
    /// Whether it runs with the working tree's config, because it has no valid one of its own.
    borrows_config: bool,
    /// Its config and baselines.
    pub settings: CommitSettings,
}

impl OtherCommit {
    /// Finds or makes the checkout of a check's base.
    pub fn open(choice: &BaseChoice, project: &Project) -> Result<Self, Error> {
        match choice {
            BaseChoice::Revision(revision) => {
                let top = git::top(&project.plan.dir)?;
                Self::check_out(&git::resolve(&top, revision)?, &top, project)
            }
            BaseChoice::Folder(dir) => Self::in_folder(dir, project),
        }
    }

    /// Checks out a commit of the repository at `top`, in the cache.
    pub fn check_out(commit: &str, top: &Path, project: &Project) -> Result<Self, Error> {
        let checkout = Checkout::of(top, commit)?;
        let loaded = Self::load(commit.into(), project, top, checkout.dir());
        Ok(Self {
            checkout: Some(checkout),
            ..loaded
        })
    }

    fn in_folder(dir: &Path, project: &Project) -> Result<Self, Error> {
        if !dir.is_dir() {
            return Err(Error::Usage(format!(
                "--against-dir: {} is not a folder",
                dir.display()
            )));
        }
        // The folder may stand for the repository's top, the current folder or the config's folder.
        // The first of these under which it has the config's folder is taken.
        let config_dir = &project.plan.dir;
        let mut candidates = git::top(config_dir).into_iter().chain([".".into()]);
        let fits = |top: &PathBuf| {
            relative_to(top, config_dir).is_some_and(|inner| dir.join(inner).is_dir())
        };
        let top = candidates.find(fits).unwrap_or_else(|| config_dir.clone());
        let base = Self::load(dir.display().to_string(), project, &top, dir);
        if relative_to(config_dir, &base.settings.plan.dir) == Some(PathBuf::new()) {
            log::warn!("--against-dir is this very checkout, so the check can show only noise");
        }
        Ok(base)
    }

    /// A damaged file in the other commit only warns. Otherwise no change could ever repair it.
    fn load(name: String, project: &Project, own_top: &Path, other_top: &Path) -> Self {
        let counterpart =
            |path: &Path| relative_to(own_top, path).map(|inner| other_top.join(inner));
        let dir = counterpart(&project.plan.dir).unwrap_or_else(|| other_top.into());
        let own_plan = OnDisk.plan(&dir.join(project.config_name())).unwrap_or_else(|error| {
            let commit = short_commit(&name);
            log::warn!("{commit} runs with the working tree's config, since its own is damaged: {error}");
            None
        });
        let borrows_config = own_plan.is_none();
        let plan = own_plan.unwrap_or_else(|| Plan {
            dir,
            ..project.plan.clone()
        });

        let mut baselines = Baselines::default();
        if let Some(dir) = counterpart(&project.baselines_dir) {
            match OnDisk.folder(&dir) {
                Ok(folder) => baselines = folder.baselines(),
                Err(error) => log::warn!("the base's baselines cannot be used: {error}"),
            }
        }
        Self {
            name,
            checkout: None,
            borrows_config,
            settings: CommitSettings { plan, baselines },
        }
    }

    /// When its build steps run.
    pub fn build_policy(&self) -> BuildPolicy {
        match &self.checkout {
            Some(checkout) => BuildPolicy::Once(checkout.stamps()),
            None => BuildPolicy::Never,
        }
    }

    /// What the schedule needs to know of it.
    pub fn as_base(&self) -> BaseSide<'_> {
        BaseSide {
            name: &self.name,
            plan: &self.settings.plan,
            borrows_config: self.borrows_config,
        }
    }
}
