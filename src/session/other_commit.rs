//! A commit other than the working tree: the base of a check, or either side of a bisection.

use std::path::{Path, PathBuf};

use super::commit_files::{CommitFiles, OnDisk, relative_to};
use super::earlier::Earlier;
use super::{Error, Project};
use crate::gate::schedule::BaseSide;
use crate::measure::{BuildPolicy, Tree};
use crate::model::Subtype;
use crate::model::text::short_commit;
use crate::plan::{Env, Plan};
use crate::store::{self, Checkout, git};

/// Where the base side of a check comes from.
#[derive(Debug, Clone)]
pub enum BaseChoice {
    /// `--against`: a revision, which perf-gate checks out and builds. `REV...` is its merge base.
    Revision(String),
    /// `--against-dir`: a checkout that the user has built.
    Folder(PathBuf),
}

/// Another commit's checkout and config.
pub struct OtherCommit {
    /// Its commit id, or its folder.
    name: String,
    /// The top of its checkout.
    root: PathBuf,
    /// The folder of the working tree that `root` stands for.
    pub working_root: PathBuf,
    /// The cached checkout, unless the user gave a folder.
    checkout: Option<Checkout>,
    /// Its links to the working tree's files, by their paths from the top.
    links: Vec<PathBuf>,
    /// Whether it runs with the working tree's config, because it has no valid one of its own.
    borrows_config: bool,
    /// The config by which it runs.
    pub plan: Plan,
    /// What a report should say of it.
    pub warnings: Vec<String>,
}

impl OtherCommit {
    /// Finds or makes the checkout of a check's base.
    pub fn open(
        choice: &BaseChoice,
        project: &Project,
        subtype: Option<&Subtype>,
    ) -> Result<Self, Error> {
        let revision = match choice {
            BaseChoice::Revision(revision) => revision,
            BaseChoice::Folder(dir) => return Self::in_folder(dir, project),
        };
        let top = git::top(&project.plan.dir)?;
        let tip = revision.strip_suffix("...");
        let commit = match tip {
            Some(tip) => git::merge_base_with_head(&top, tip)?,
            None => git::resolve(&top, revision)?,
        };
        if git::head(&top).as_ref() == Some(&commit)
            && (tip.is_some() || git::is_branch(&top, revision))
            && !git::is_dirty(&top)
        {
            return Err(Error::Broken(format!(
                "`--against {revision}` is the commit that is checked out, and no tracked file is edited, so there is no change to judge; \
                 `--against HEAD~1` judges the last commit, and `--against HEAD` tests the noise"
            )));
        }
        let mut base = Self::check_out(&commit, "", &top, project, subtype)?;
        let is_being_merged = git::resolve(&top, "MERGE_HEAD").is_ok_and(|it| it == commit);
        if git::fork_point(&top, &commit, "HEAD").is_some_and(|fork| fork != commit)
            && !is_being_merged
        {
            base.warnings.push(format!(
                "`{revision}` is not an ancestor of this commit, so what it gained since counts against this change; \
                 `--against {revision}...` runs the merge base"
            ));
        }
        Ok(base)
    }

    /// Checks out a commit of the repository at `top`, in the cache. Each variant of it has a checkout of its own.
    pub fn check_out(
        commit: &str,
        variant: &str,
        top: &Path,
        project: &Project,
        subtype: Option<&Subtype>,
    ) -> Result<Self, Error> {
        let checkout = Checkout::of(top, commit, variant, subtype, &project.cancel)?;
        let mut other = Self::load(commit.into(), project, top, checkout.dir())?;
        let linked = checkout.link(&other.plan.links)?;
        other.links = linked.files;
        for glob in linked.unmatched {
            other.warnings.push(format!(
                "`[checkout] link`: `{glob}` matches nothing in {}",
                top.display()
            ));
        }
        other.checkout = Some(checkout);
        Ok(other)
    }

    /// A fresh checkout of the working tree, to stand in for it as the head.
    pub fn copy_of_working_tree(top: &Path, project: &Project) -> Result<Self, Error> {
        let checkout = Checkout::of_working_tree(top, &project.cancel)?;
        let root = real_path(checkout.dir())?;
        Ok(Self {
            name: "the working tree".into(),
            plan: Plan {
                dir: root.join(relative_to(top, &project.plan.dir).unwrap_or_default()),
                ..project.plan.clone()
            },
            root,
            working_root: top.into(),
            links: checkout.link(&project.plan.links)?.files,
            checkout: Some(checkout),
            borrows_config: false,
            warnings: Vec::new(),
        })
    }

    /// Checks it out anew, so that its builds start from nothing.
    pub fn renew(&self, project: &Project) -> Result<(), Error> {
        if let Some(checkout) = &self.checkout {
            checkout.renew(&project.cancel)?;
            checkout.link(&self.plan.links)?;
        }
        Ok(())
    }

    /// The top of its checkout.
    pub fn root(&self) -> &Path {
        &self.root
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
        let mut base = Self::load(dir.display().to_string(), project, &top, dir)?;
        if base.root == base.working_root {
            base.warnings.push(
                "--against-dir is this very checkout, so the check can show only noise".into(),
            );
        }
        Ok(base)
    }

    fn load(
        name: String,
        project: &Project,
        working_root: &Path,
        root: &Path,
    ) -> Result<Self, Error> {
        let [working_root, root] = [working_root, root].map(real_path);
        let (working_root, root) = (working_root?, root?);
        let dir = root.join(relative_to(&working_root, &project.plan.dir).unwrap_or_default());
        let commit = short_commit(&name);
        let mut warnings = Vec::new();
        // A damaged config only warns. Otherwise no change could ever repair it.
        let own_plan = OnDisk.plan(&dir.join(project.config_name())).unwrap_or_else(|error| {
            warnings.push(format!("{commit} runs with the working tree's config, since its own is damaged: {error}"));
            None
        });
        let own_plan = own_plan.filter(|_| project.options.ad_hoc.is_none());
        let borrows_config = own_plan.is_none();
        let plan = match own_plan {
            Some(plan) => with_setup_of(plan, &project.plan),
            None if dir.is_dir() => Plan {
                dir,
                ..project.plan.clone()
            },
            None => {
                warnings.push(format!(
                    "{commit} does not have the config's folder, so it runs no benchmark"
                ));
                Plan::empty(dir)
            }
        };
        Ok(Self {
            name,
            root,
            working_root,
            checkout: None,
            links: Vec::new(),
            borrows_config,
            plan,
            warnings,
        })
    }

    /// Its commit id, unless the user gave a folder.
    pub fn commit(&self) -> Option<&str> {
        self.checkout.as_ref().map(|_| self.name.as_str())
    }

    /// The project before the change, if this is the base of a check.
    pub fn earlier(&self, project: &Project) -> Earlier {
        match self.commit() {
            Some(commit) => Earlier::at_merge_base(project, &self.working_root, commit),
            None => Earlier::in_folder(project, &self.working_root, &self.root),
        }
    }

    /// What the executor needs to know of it.
    pub fn tree(&self, subtype: Option<&Subtype>) -> Result<Tree<'_>, Error> {
        let Some(checkout) = &self.checkout else {
            let state = store::state_of(&self.root, subtype)?;
            return Ok(Tree::new(&self.root, &self.plan, BuildPolicy::Never).with_state(&state));
        };
        Ok(Tree {
            links: &self.links,
            list_of_links: checkout.list_of_links(),
            is_renewable: true,
            ..Tree::new(&self.root, &self.plan, BuildPolicy::Once).with_state(&checkout.state())
        })
    }

    /// What the schedule needs to know of it.
    pub fn as_base(&self) -> BaseSide<'_> {
        BaseSide {
            name: &self.name,
            plan: &self.plan,
            borrows_config: self.borrows_config,
        }
    }
}

/// An absolute path with no symbolic link in it.
pub fn real_path(path: &Path) -> Result<PathBuf, Error> {
    path.canonicalize()
        .map_err(|error| Error::Usage(format!("cannot use {}: {error}", path.display())))
}

/// Adds to an older config what the working tree's has for keeping the sides apart.
///
/// Otherwise the change that adds those keys could never be checked, nor older commits bisected.
/// Other variables are not passed on, since setting one may be the very change that is slower.
fn with_setup_of(mut plan: Plan, working: &Plan) -> Plan {
    let inherit = |own: &mut Env, from: &Env| {
        for (name, value) in from.iter().filter(|(_, value)| value.tells_sides_apart()) {
            own.entry(name.clone()).or_insert_with(|| value.clone());
        }
    };
    inherit(&mut plan.env, &working.env);
    for link in &working.links {
        if !plan.links.contains(link) {
            plan.links.push(link.clone());
        }
    }
    for benchmark in &mut plan.benchmarks {
        if let Some(newer) = working.benchmark(&benchmark.name) {
            inherit(&mut benchmark.env, &newer.env);
            // The cure for an `activate` that leaves files behind is a step before it.
            let [old, new] = [&benchmark.activate, &newer.activate]
                .map(|it| it.as_ref().map(ToString::to_string));
            if new.is_some_and(|new| new.ends_with(&old.unwrap_or_default())) {
                benchmark.activate.clone_from(&newer.activate);
            }
        }
    }
    plan
}
