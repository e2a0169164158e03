//! Whether the two sides ran the same bytes, and which third-party code differs between them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::contents;
use super::graph::{Activity, Graph, ProductIndex};
use super::kinds;
use super::origin::{Origin, Origins};
use super::packages::{Package, Packages};
use super::usage::Usage;
use crate::measure::Trees;
use crate::model::{PackageChange, Side};

/// What a file outside the checkouts held when a side first used it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// No command of the check has written it.
    Untouched,
    /// One has, and this is its digest.
    Made(Option<u64>),
}

/// The files that one side's processes have opened, but for third-party ones.
#[derive(Debug, Default)]
pub struct Opened {
    /// Those in any checkout, by their paths from its top.
    inside: BTreeSet<PathBuf>,
    outside: BTreeMap<PathBuf, State>,
    traced: BTreeSet<ProductIndex>,
}

impl Opened {
    /// Call this right after a process run, before the other side is activated.
    pub fn add(&mut self, activity: &Activity, side: Side, graph: &Graph, origins: &mut Origins) {
        let root = origins.trees.of(side).root;
        for input in activity
            .processes
            .clone()
            .flat_map(|it| graph.inputs_of(it))
        {
            let path = input.path;
            let is_ignored = input.is_pipe()
                || path.iter().any(|part| part == ".git")
                || matches!(
                    origins.of(&input, side, graph),
                    Origin::ThirdParty(_) | Origin::System
                )
                || origins.is_in_cache(path);
            match origins.trees.holder(path) {
                _ if path.starts_with(&origins.trees.of(side).jit) => {
                    self.add_sources(input.product, graph, &origins.trees)
                }
                _ if is_ignored => {}
                Some(holder) => self
                    .inside
                    .extend(path.strip_prefix(holder).map(PathBuf::from)),
                // A temporary file follows from the run's other inputs.
                None if !path.exists() => {}
                None => {
                    let state = || {
                        input.product.map_or(State::Untouched, |_| {
                            State::Made(contents::digest(path, root))
                        })
                    };
                    self.outside.entry(path.into()).or_insert_with(state);
                }
            }
        }
    }

    /// A file of a JIT cache has no counterpart, and stands for the sources that it was compiled from.
    fn add_sources(&mut self, product: Option<ProductIndex>, graph: &Graph, trees: &Trees) {
        let Some(product) = product.filter(|it| self.traced.insert(*it)) else {
            return;
        };
        graph.trace_product(product, |input| {
            let source = trees
                .holder(input.path)
                .and_then(|it| input.path.strip_prefix(it).ok());
            self.inside.extend(
                source
                    .filter(|it| trees.edits.files.contains(*it))
                    .map(PathBuf::from),
            );
            true
        });
    }

    pub fn outside(&self) -> impl Iterator<Item = &PathBuf> {
        self.outside.keys()
    }

    /// Whether some installed or generated code is no longer what this side used.
    pub fn has_moved(&self, root: &Path) -> bool {
        self.outside.iter().any(|(path, state)| {
            matches!(state, State::Made(then) if kinds::is_code(path) && contents::digest(path, root) != *then)
        })
    }

    /// Whether both sides have used the same bytes.
    pub fn is_same_as(&self, base: &Self, trees: &Trees) -> bool {
        let [ours, theirs] = [Side::Head, Side::Base].map(|side| trees.of(side).root);
        let is_alike = |path: &PathBuf| {
            contents::are_alike((&ours.join(path), ours), (&theirs.join(path), theirs))
        };
        // The edited files are the likeliest to differ, and the quickest to compare.
        let (edited, others): (Vec<_>, Vec<_>) = self
            .inside
            .union(&base.inside)
            .partition(|it| trees.edits.files.contains(*it));
        let mut of_one_side = self.inside.symmetric_difference(&base.inside);
        // The record does not show a file that is only listed, or tested for.
        let is_unseen_switch = |edit: &Path| {
            ours.join(edit).exists() != theirs.join(edit).exists()
                && !kinds::is_source(edit)
                && !kinds::is_document(edit)
        };
        self.outside == base.outside
            && !of_one_side.any(|it| trees.edits.is_tracked(it))
            && !trees.edits.in_need_of_evidence().any(is_unseen_switch)
            && edited.into_iter().chain(others).all(is_alike)
    }
}

/// The packages and the libraries that the sides loaded, and that differ between them.
pub fn differences(
    head: &Usage,
    base: &Usage,
    packages: &mut Packages,
    trees: &Trees,
) -> Vec<PackageChange> {
    let mut changes = Vec::new();
    for name in BTreeSet::from_iter(head.packages.keys().chain(base.packages.keys())) {
        // A side that found its kernels in a cache has not imported the compiler, and has it all the same.
        let [ours, theirs] = [head, base].map(|usage| {
            let installed = || {
                usage
                    .packages
                    .values()
                    .find_map(|other| packages.beside(other, name))
            };
            usage
                .packages
                .get(name)
                .cloned()
                .or_else(installed)
                .as_deref()
                .map(version_of)
        });
        changes.push(PackageChange {
            name: name.clone(),
            head: ours,
            base: theirs,
        });
    }
    let [ours, theirs] = [head, base].map(|usage| {
        BTreeMap::from_iter(
            usage
                .libraries
                .iter()
                .filter_map(|it| Library::at(it, trees)),
        )
    });
    for name in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
        let both = [ours.get(name), theirs.get(name)];
        let has_moved =
            matches!(both, [Some(a), Some(b)] if a.version == b.version && a.differs_from(b));
        let [head, base] = both.map(|library| {
            library.map(|it| {
                if has_moved {
                    it.path.display().to_string()
                } else {
                    it.version.into()
                }
            })
        });
        changes.push(PackageChange {
            name: (*name).into(),
            head,
            base,
        });
    }
    changes.retain(|it| it.head != it.base);
    changes
}

fn version_of(package: &Package) -> String {
    match &package.commit {
        Some(commit) => format!("{}@{commit:.12}", package.version),
        None => package.version.clone(),
    }
}

/// A shared library that belongs to no package.
struct Library<'a> {
    path: &'a Path,
    /// What follows `.so.` in its name.
    version: &'a str,
    is_in_checkout: bool,
}

impl<'a> Library<'a> {
    /// The library at a path, with its name. An interpreter's modules and a project's plain `.so` files are none.
    fn at(path: &'a Path, trees: &Trees) -> Option<(&'a str, Self)> {
        let (name, version) = kinds::name_of(path).split_once(".so")?;
        let is_in_checkout = trees.holder(path).is_some();
        let library = Self {
            path,
            version: version.strip_prefix('.').unwrap_or("unversioned"),
            is_in_checkout,
        };
        (name.starts_with("lib") && !(is_in_checkout && version.is_empty()))
            .then_some((name, library))
    }

    fn differs_from(&self, other: &Self) -> bool {
        let are_own = self.is_in_checkout && other.is_in_checkout;
        !are_own && !contents::are_equal(self.path, other.path)
    }
}
