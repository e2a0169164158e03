//! `--against` and `--against-dir`: the base commit's checkout, config and baselines.

use std::path::{Path, PathBuf};

use super::exit::Error;
use super::flags::flag;
use super::project::Project;
use super::rules::below;
use crate::config;
use crate::measure::{BaseSetup, BuildPolicy};
use crate::model::text::short_commit;
use crate::model::{CommitSettings, Plan};
use crate::store::{Checkout, Folder, git};

#[derive(clap::Args)]
#[group(id = "base", multiple = false, conflicts_with = "results")]
pub struct Args {
    /// Also run this commit, in turns on the same card, and let the pair decide
    #[arg(long, value_name = "REV")]
    against: Option<String>,
    /// The same, with a base checkout that is already built
    #[arg(long, value_name = "DIR")]
    against_dir: Option<PathBuf>,
}

impl Args {
    /// The flags as they were given.
    pub fn flags(&self) -> Vec<String> {
        [
            flag("--against", &self.against),
            flag(
                "--against-dir",
                self.against_dir.iter().map(|dir| dir.display()),
            ),
        ]
        .concat()
    }
}

/// Another commit: the base side of a check, or either side in a bisection.
pub struct OtherCommit {
    name: String,
    checkout: Option<Checkout>,
    borrows_config: bool,
    /// The base's baselines and config; this change's config, where the base has none.
    pub rules: CommitSettings,
}

impl OtherCommit {
    /// Finds or makes the base checkout, if one was asked for.
    pub fn open(args: &Args, project: &Project) -> Result<Option<Self>, Error> {
        let own = &project.plan.dir;
        match (&args.against, &args.against_dir) {
            (Some(revision), _) => {
                let top = git::top(own)?;
                Self::at(&git::resolve(&top, revision)?, &top, project).map(Some)
            }
            (_, Some(dir)) if !dir.is_dir() => Err(Error::Usage(format!(
                "--against-dir: {} is no folder",
                dir.display()
            ))),
            (_, Some(dir)) => {
                // DIR stands for the repository's top, the current folder or the config's: the first that fits.
                let tops = git::top(own).into_iter().chain([".".into()]);
                let fits =
                    |top: &PathBuf| below(top, own).is_some_and(|inner| dir.join(inner).is_dir());
                let top = tops.into_iter().find(fits).unwrap_or_else(|| own.clone());
                let against = Self::read(dir.display().to_string(), project, (&top, dir));
                if below(own, &against.rules.plan.dir)
                    .is_some_and(|inner| inner.as_os_str().is_empty())
                {
                    log::warn!(
                        "--against-dir is this very checkout, so the check can show only noise"
                    );
                }
                Ok(Some(against))
            }
            (None, None) => Ok(None),
        }
    }

    /// A commit of the repository whose top is `top`, checked out aside.
    pub fn at(commit: &str, top: &Path, project: &Project) -> Result<Self, Error> {
        let checkout = Checkout::of(top, commit)?;
        let read = Self::read(commit.into(), project, (top, checkout.dir()));
        Ok(Self {
            checkout: Some(checkout),
            ..read
        })
    }

    /// Damage on the base side only warns, or no change could ever mend it.
    fn read(name: String, project: &Project, (own_top, base_top): (&Path, &Path)) -> Self {
        let twin = |path: &Path| below(own_top, path).map(|inner| base_top.join(inner));
        let dir = twin(&project.plan.dir).unwrap_or_else(|| base_top.into());
        let own = config::load(&dir.join(project.config_name()));
        let borrows_config = own.is_err();
        let plan = own.unwrap_or_else(|error| {
            if !matches!(error, config::Error::Absent(_)) {
                log::warn!(
                    "{} runs with the working tree's config, since its own is damaged: {error}",
                    short_commit(&name)
                );
            }
            Plan {
                dir,
                ..project.plan.clone()
            }
        });
        let folder = twin(&project.baselines_dir).map(|dir| Folder::load(&dir));
        let folder = folder.and_then(|folder| {
            folder
                .map_err(|error| log::warn!("the base's baselines: {error}"))
                .ok()
        });
        let baselines = folder.map(|folder| folder.baselines()).unwrap_or_default();
        Self {
            name,
            checkout: None,
            borrows_config,
            rules: CommitSettings { plan, baselines },
        }
    }

    /// What measuring needs to know of it.
    pub fn setup(&self) -> BaseSetup<'_> {
        let building = self
            .checkout
            .as_ref()
            .map_or(BuildPolicy::Never, |checkout| {
                BuildPolicy::Once(checkout.stamps())
            });
        BaseSetup {
            name: &self.name,
            plan: &self.rules.plan,
            borrows_config: self.borrows_config,
            building,
        }
    }
}
