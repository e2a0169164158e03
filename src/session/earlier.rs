//! The config and baselines from before a change, against which its edits are found.
//!
//! They are those of the merge base. The base branch may have moved on since, and what it did
//! there is not this change's doing.

use std::path::Path;

use super::Project;
use super::commit_files::{CommitFiles, InGit, OnDisk, relative_to};
use crate::model::Baselines;
use crate::plan::Plan;
use crate::store::git;

/// What the project was like before the change, as far as that is known.
#[derive(Default)]
pub struct Earlier {
    /// Its config, if it had a valid one.
    pub plan: Option<Plan>,
    /// Its baselines. This is `None` if they are damaged, or are kept where git has no past of them.
    pub baselines: Option<Baselines>,
}

impl Earlier {
    /// As of the merge base of the working tree and `commit`, or as of `commit` if git knows of none.
    pub fn at_merge_base(project: &Project, top: &Path, commit: &str) -> Self {
        let commit = git::fork_point(top, commit, "HEAD").unwrap_or(commit.into());
        Self::load(
            project,
            &InGit {
                top,
                commit: &commit,
            },
            top,
            Path::new(""),
        )
    }

    /// As in the checkout at `other_top`, which stands for the working tree's folder `top`.
    pub fn in_folder(project: &Project, top: &Path, other_top: &Path) -> Self {
        Self::load(project, &OnDisk, top, other_top)
    }

    /// Damage is not reported here, since loading the base or the trusted commit warns of it.
    fn load(project: &Project, files: &impl CommitFiles, top: &Path, other_top: &Path) -> Self {
        let mut earlier = Self::default();
        if let Some(dir) =
            relative_to(top, &project.plan.dir).filter(|_| project.options.ad_hoc.is_none())
        {
            earlier.plan = files
                .plan(&other_top.join(dir).join(project.config_name()))
                .ok()
                .flatten();
        }
        if let Some(dir) = relative_to(top, &project.baselines_dir)
            && !git::is_ignored(top, &dir)
        {
            earlier.baselines = files
                .folder(&other_top.join(dir))
                .ok()
                .map(|it| it.into_baselines());
        }
        earlier
    }
}
