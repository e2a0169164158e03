//! The checkouts that take part in a check.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::model::{Pin, Side, Subtype};
use crate::plan::{Benchmark, Part, Plan};

/// Cargo takes a build of one checkout for that of another, so two must never share these folders.
pub const TARGET_FOLDERS: [&str; 2] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"];

/// When a checkout's build steps run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BuildPolicy {
    /// In every check.
    Always,
    /// Until they have succeeded, and again when what they read has changed.
    Once,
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
    /// Its links to the working tree's files, in order, by their paths from the top.
    pub links: &'a [PathBuf],
    /// The file that lists them.
    pub list_of_links: PathBuf,
    /// Whether a fresh checkout can still take its place.
    pub is_renewable: bool,
    /// The file that says what earlier checks built for it, and the folder of its JIT caches. Only a pair has them.
    pub ledger: PathBuf,
    pub jit: PathBuf,
}

impl<'a> Tree<'a> {
    /// A checkout that has no links, and of which nothing is kept.
    pub fn new(root: &'a Path, plan: &'a Plan, build_policy: BuildPolicy) -> Self {
        Self {
            root,
            plan,
            build_policy,
            links: &[],
            list_of_links: PathBuf::new(),
            is_renewable: false,
            ledger: PathBuf::new(),
            jit: PathBuf::new(),
        }
    }

    /// Has it keep its ledger and its JIT caches in a folder.
    pub fn with_state(self, folder: &Path) -> Self {
        Self {
            ledger: folder.join("ledger.json"),
            jit: folder.join("jit"),
            ..self
        }
    }

    /// Whether it lies in perf-gate's cache, from which it may be removed at any later time.
    pub fn is_cached(&self) -> bool {
        self.build_policy == BuildPolicy::Once
    }

    /// The folder in which its commands start.
    pub fn dir(&self) -> PathBuf {
        self.plan.dir.canonicalize().unwrap_or(self.root.into())
    }

    /// The folders outside it in which only its own commands build.
    pub fn own_folders(&self) -> impl Iterator<Item = PathBuf> {
        let targets = TARGET_FOLDERS
            .iter()
            .filter(|_| self.build_policy == BuildPolicy::Always);
        let targets = targets
            .flat_map(std::env::var_os)
            .flat_map(std::fs::canonicalize);
        targets.chain([self.jit.clone()])
    }
}

/// What a change edits, and what is known of the project. Paths start at the top of a checkout.
#[derive(Debug, Default)]
pub struct Edits {
    /// The tracked files that one side lacks, or that differ between the sides.
    pub files: BTreeSet<PathBuf>,
    /// Those among them that perf-gate reads itself: its config, its baselines, and lists of pins.
    pub settings: BTreeSet<PathBuf>,
    /// The sources in the working tree that git neither tracks nor ignores.
    pub untracked: BTreeSet<PathBuf>,
    /// The pins that differ.
    pub pins: Vec<Pin>,
    /// The submodules that the change moves, and of which the working tree has yet another commit.
    pub stale_submodules: Vec<PathBuf>,
    /// Whether a commit is compared with itself on purpose.
    pub is_test_of_noise: bool,
    /// The head's tracked files, in order.
    pub tracked: Vec<PathBuf>,
    /// The names of the Python distributions that the repository holds.
    pub project_names: BTreeSet<String>,
}

impl Edits {
    /// Whether git tracks a file on either side.
    pub fn is_tracked(&self, path: &Path) -> bool {
        self.files.contains(path)
            || self
                .tracked
                .binary_search_by(|it| it.as_path().cmp(path))
                .is_ok()
    }

    /// The edited files that bear on a benchmark only if its commands use them.
    pub fn in_need_of_evidence(&self) -> impl Iterator<Item = &Path> {
        self.files.difference(&self.settings).map(PathBuf::as_path)
    }
}

/// The two sides of a check, and the user's working tree.
#[derive(Debug, Clone)]
pub struct Trees<'a> {
    /// The user's own checkout. It is also the head side, except in a bisection or if its build is stale.
    pub working_tree: Tree<'a>,
    pub head: Tree<'a>,
    /// The base side of a pair.
    pub base: Option<Tree<'a>>,
    /// How the sides differ.
    pub edits: Rc<Edits>,
    /// The subtype of the device.
    pub subtype: Option<Subtype>,
    /// The autotuner's marks in the baselines of that subtype.
    pub tuning: Rc<str>,
    /// perf-gate's cache.
    pub cache: PathBuf,
}

impl<'a> Trees<'a> {
    /// The working tree, with no base.
    pub fn only(tree: Tree<'a>, subtype: Option<Subtype>, cache: PathBuf) -> Self {
        Self {
            working_tree: tree.clone(),
            head: tree,
            base: None,
            edits: Rc::default(),
            tuning: Rc::default(),
            subtype,
            cache,
        }
    }

    /// The checkout of one side.
    pub fn of(&self, side: Side) -> &Tree<'a> {
        match (side, &self.base) {
            (Side::Base, Some(base)) => base,
            _ => &self.head,
        }
    }

    /// The same, to be changed.
    pub fn of_mut(&mut self, side: Side) -> &mut Tree<'a> {
        match (side, &mut self.base) {
            (Side::Base, Some(base)) => base,
            _ => &mut self.head,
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

    /// The top of the checkout that holds a path with no symbolic link in it. One may lie within another.
    pub fn holder(&self, path: &Path) -> Option<&'a Path> {
        let roots = [
            self.working_tree.root,
            self.head.root,
            self.of(Side::Base).root,
        ];
        roots
            .into_iter()
            .filter(|root| path.starts_with(root))
            .max()
    }

    /// Whether the config hands a file of the working tree to both sides, as `{head}/PATH` in an `env` table.
    pub fn is_lent(&self, path: &Path) -> bool {
        let Tree { root, plan, .. } = &self.working_tree;
        let tables = [&plan.env]
            .into_iter()
            .chain(plan.benchmarks.iter().map(|it| &it.env));
        let mut pairs = tables
            .flat_map(|table| table.values())
            .flat_map(|value| value.parts().windows(2));
        pairs.any(|parts| match parts {
            [Part::Head, Part::Text(rest)] => {
                let inner = rest.split(':').next().unwrap_or_default().trim_matches('/');
                !inner.is_empty() && path.starts_with(root.join(inner))
            }
            _ => false,
        })
    }

    /// Whether both sides build and run a benchmark in the same way.
    pub fn have_same_config(&self, name: &str) -> bool {
        let described = |side| {
            let plan = self.of(side).plan;
            let Benchmark {
                build,
                activate,
                env,
                workload,
                all_cases,
                service,
                warmup,
                gpus,
                per_gpu,
                ..
            } = plan.benchmark(name)?;
            Some(format!(
                "{:?}",
                (
                    &plan.env, build, activate, env, workload, all_cases, service, warmup, gpus,
                    per_gpu
                )
            ))
        };
        described(Side::Head) == described(Side::Base)
    }

    /// For a path in another checkout, the path that stands for it in `tree`.
    pub fn counterpart(&self, path: &Path, tree: &Tree) -> Option<PathBuf> {
        let existing = path.ancestors().find(|part| part.exists())?;
        let real = existing
            .canonicalize()
            .ok()?
            .join(path.strip_prefix(existing).ok()?);
        let holder = self.holder(&real)?;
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
