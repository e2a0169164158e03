//! The checkouts that take part in a check.

use std::path::{Path, PathBuf};

use crate::model::{Plan, Side, Subtype};

/// When a checkout's build steps run.
#[derive(Debug, Clone)]
pub enum BuildPolicy {
    /// In every check.
    Always,
    /// Until they have succeeded, which is noted in this folder.
    Once(PathBuf),
    /// Never, since the user has built it.
    Never,
}

/// One commit's files on disk.
#[derive(Debug, Clone)]
pub struct Tree<'a> {
    /// Its top, as an absolute path with no symbolic link in it.
    pub root: &'a Path,
    /// The config by which it runs.
    pub plan: &'a Plan,
    /// When its build steps run.
    pub build_policy: BuildPolicy,
}

impl Tree<'_> {
    /// Whether it lies in perf-gate's cache, from which it may be removed at any later time.
    pub fn is_cached(&self) -> bool {
        matches!(self.build_policy, BuildPolicy::Once(_))
    }

    /// The folder in which its commands start.
    pub fn dir(&self) -> PathBuf {
        self.plan.dir.canonicalize().unwrap_or(self.root.into())
    }
}

/// The two sides of a check, and the user's working tree.
#[derive(Debug, Clone)]
pub struct Trees<'a> {
    /// The user's own checkout. It is also the head side, except in a bisection.
    pub working_tree: Tree<'a>,
    pub head: Tree<'a>,
    /// The base side of a pair.
    pub base: Option<Tree<'a>>,
    /// The tracked files that differ between the sides, by their paths from the top, if git knows them.
    pub edited: Vec<PathBuf>,
    /// The subtype of the device.
    pub subtype: Option<Subtype>,
    /// The folders that perf-gate itself writes to.
    pub own_folders: Vec<PathBuf>,
}

impl<'a> Trees<'a> {
    /// The working tree, with no base.
    pub fn only(tree: Tree<'a>, subtype: Option<Subtype>) -> Self {
        Self {
            working_tree: tree.clone(),
            head: tree,
            base: None,
            edited: Vec::new(),
            subtype,
            own_folders: Vec::new(),
        }
    }

    /// The checkout of one side.
    pub fn of(&self, side: Side) -> &Tree<'a> {
        match (side, &self.base) {
            (Side::Base, Some(base)) => base,
            _ => &self.head,
        }
    }

    /// Whether a side is the user's own checkout.
    pub fn is_working_tree(&self, side: Side) -> bool {
        self.of(side).root == self.working_tree.root
    }

    /// The top of each checkout, once.
    pub fn roots(&self) -> Vec<&'a Path> {
        let mut roots = vec![self.working_tree.root, self.head.root];
        roots.extend(self.base.as_ref().map(|base| base.root));
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    /// The tops of all checkouts but one.
    pub fn roots_other_than(&self, root: &Path) -> Vec<&'a Path> {
        self.roots()
            .into_iter()
            .filter(|other| *other != root)
            .collect()
    }

    /// For a path in another checkout, the path that stands for it in `tree`.
    pub fn counterpart(&self, path: &Path, tree: &Tree) -> Option<PathBuf> {
        let existing = path.ancestors().find(|part| part.exists())?;
        let real = existing
            .canonicalize()
            .ok()?
            .join(path.strip_prefix(existing).ok()?);
        // One checkout may lie within another, so the innermost is the one that holds the path.
        let holder = self
            .roots()
            .into_iter()
            .rfind(|root| real.starts_with(root))?;
        if !path.is_absolute() || holder == tree.root {
            return None;
        }
        Some(
            tree.root
                .join(real.strip_prefix(holder).ok()?)
                .components()
                .collect(),
        )
    }
}
