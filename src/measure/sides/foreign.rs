//! Finds the files that hold another commit's code, and that a side must therefore not run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use super::build::Build;
use super::environment::Environment;
use super::trees::{Tree, Trees};
use super::{files, python};
use crate::model::{Benchmark, Part, Side};

/// A checkout is compared up to this many files and folders.
const MOST_FILES: usize = 500_000;

/// A file that one side must not run.
#[derive(Debug, Clone)]
pub struct Foreign {
    pub path: PathBuf,
    /// The side that must not run it.
    pub to: Side,
    /// That side's own version of it, if it has one.
    pub own: Option<PathBuf>,
    pub origin: Origin,
}

/// Why a file is foreign.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// It lies in another checkout, and the side's own version differs.
    OtherCheckout,
    /// It was compiled from another checkout's edited sources, and the side builds nothing.
    BuiltBeforehand,
    /// It is the place where a Python has this file of another checkout installed.
    Installed { source: PathBuf },
    /// The side's build wrote it outside its checkout, when it had this fingerprint.
    Overwritten((u64, u64)),
}

impl Foreign {
    /// Whether it holds another commit's code now, just after a run of `side`.
    pub fn is_still_foreign(&self, side: Side) -> bool {
        match &self.origin {
            Origin::OtherCheckout | Origin::BuiltBeforehand => true,
            Origin::Installed { source } => side == self.to && files::are_equal(&self.path, source),
            Origin::Overwritten(built) => {
                files::fingerprint(&self.path).is_some_and(|now| now != *built)
            }
        }
    }
}

/// How another checkout differs from one side's.
struct Difference {
    side: Side,
    other_root: PathBuf,
    /// The files that both have, with other contents, by their paths from the top. Sources come first.
    differing: Vec<PathBuf>,
    /// The programs and libraries that only the other has, and that are newer than its edited sources.
    built: Vec<PathBuf>,
}

/// How the checkouts of a check differ from each other, once they are built.
pub struct Survey {
    differences: Vec<Difference>,
    /// The files of each checkout, by its top.
    listings: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The base's own programs, libraries and edited sources, if compiled sources differ.
    own_code_of_base: Option<Vec<PathBuf>>,
}

impl Survey {
    pub fn of(trees: &Trees) -> Self {
        let listings: Vec<_> = trees
            .roots()
            .into_iter()
            .map(|root| (root, list(root, trees)))
            .collect();
        let mut differences: Vec<Difference> = Vec::new();
        for side in [Side::Base, Side::Head] {
            let root = trees.of(side).root;
            for (other_root, listing) in listings.iter().filter(|(other, _)| *other != root) {
                // Which files differ does not depend on the direction, and is slow to find out.
                let reversed = differences
                    .iter()
                    .find(|it| it.other_root == root && trees.of(it.side).root == *other_root);
                let differing = reversed.map_or_else(
                    || differing(root, other_root, listing),
                    |it| it.differing.clone(),
                );
                let built = built_only_in(other_root, listing, &differing, root);
                differences.push(Difference {
                    side,
                    other_root: other_root.into(),
                    differing,
                    built,
                });
            }
        }

        let base = trees.of(Side::Base).root;
        let of_pair = differences
            .iter()
            .find(|it| it.side == Side::Base && it.other_root == trees.head.root);
        let sources = of_pair
            .iter()
            .flat_map(|it| &it.differing)
            .filter(|path| files::is_compiled_source(path));
        let mut own_code: Vec<PathBuf> = sources.map(|path| base.join(path)).collect();
        let edits_compiled_code = !own_code.is_empty();
        if edits_compiled_code {
            let listing = listings
                .iter()
                .filter(|(root, _)| *root == base)
                .flat_map(|(_, all)| all);
            own_code.extend(
                listing
                    .map(|path| base.join(path))
                    .filter(|path| files::is_native(path)),
            );
        }
        Self {
            differences,
            listings: listings
                .into_iter()
                .map(|(root, listing)| (root.into(), listing))
                .collect(),
            own_code_of_base: edits_compiled_code.then_some(own_code),
        }
    }

    /// Files of which the base opens one if it runs its own build. `None` if no compiled source differs.
    pub fn signs_of_own_code(&self) -> Option<Vec<PathBuf>> {
        self.own_code_of_base.clone()
    }

    /// Whether a checkout has a file of which `name`, in a folder of Python packages, is a true copy.
    fn has_original(&self, root: &Path, site: &Path, name: &Path) -> bool {
        self.listings[root]
            .iter()
            .filter(|path| path.ends_with(name))
            .any(|path| files::are_equal(&root.join(path), &site.join(name)))
    }
}

/// A checkout's files, by their paths from its top. Other people's packages are left out.
fn list(root: &Path, trees: &Trees) -> Vec<PathBuf> {
    let others = trees.roots_other_than(root);
    let is_listed = |entry: &DirEntry| {
        let path = entry.path();
        if !entry.file_type().is_dir() || entry.depth() == 0 {
            return !path.ends_with(".git");
        }
        let is_environment = path.join("pyvenv.cfg").exists() || path.join("conda-meta").exists();
        let is_tooling = [".git", "node_modules", "__pycache__"]
            .iter()
            .any(|name| path.ends_with(name));
        !is_environment
            && !is_tooling
            && !others.contains(&path)
            && !trees.own_folders.iter().any(|own| own == path)
    };
    let entries = WalkDir::new(root)
        .into_iter()
        .filter_entry(is_listed)
        .flatten()
        .take(MOST_FILES);
    let files =
        entries.filter(|entry| entry.file_type().is_file() && !files::is_never_run(entry.path()));
    files
        .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.into()))
        .collect()
}

fn differing(root: &Path, other_root: &Path, listing: &[PathBuf]) -> Vec<PathBuf> {
    let differs = |path: &&PathBuf| {
        root.join(path).is_file() && !files::are_equal(&root.join(path), &other_root.join(path))
    };
    let mut differing: Vec<PathBuf> = listing.par_iter().filter(differs).cloned().collect();
    differing.sort_by_cached_key(|path| (!files::is_code(&root.join(path)), path.clone()));
    differing
}

fn built_only_in(
    other_root: &Path,
    listing: &[PathBuf],
    differing: &[PathBuf],
    root: &Path,
) -> Vec<PathBuf> {
    let modified = |path: &PathBuf| -> Option<SystemTime> {
        other_root.join(path).metadata().ok()?.modified().ok()
    };
    let sources = differing
        .iter()
        .filter(|path| files::is_compiled_source(path));
    let Some(edited_at) = sources.filter_map(modified).min() else {
        return Vec::new();
    };
    let this_program = std::env::current_exe().unwrap_or_default();
    let is_built = |path: &&PathBuf| {
        let file = other_root.join(path);
        !root.join(path).exists()
            && modified(path) >= Some(edited_at)
            && file != this_program
            && files::is_native(&file)
    };
    listing.iter().filter(is_built).cloned().collect()
}

/// The files that either side of a benchmark must not run, those outside the checkouts first.
pub fn find(trees: &Trees, survey: &Survey, builds: &[Build], name: &str) -> Vec<Foreign> {
    let mut outside = Vec::new();
    let mut inside = Vec::new();
    for side in [Side::Base, Side::Head] {
        let tree = trees.of(side);
        let Some(benchmark) = tree.plan.benchmark(name) else {
            return Vec::new();
        };
        let environment = Environment::new(trees, tree, side, benchmark);
        if benchmark.activate.is_none() {
            outside.extend(overwritten(builds, side));
        }
        for difference in survey.differences.iter().filter(|it| it.side == side) {
            outside.extend(installed(survey, difference, tree, benchmark, &environment));
            inside.extend(in_other_checkout(difference, tree, benchmark));
        }
    }
    let shared = declared_shared(trees, name);
    let is_shared_on_purpose = |foreign: &Foreign| {
        let may_be = foreign.origin == Origin::BuiltBeforehand || !files::is_code(&foreign.path);
        may_be
            && foreign
                .path
                .ancestors()
                .any(|path| shared.iter().any(|pattern| pattern.matches_path(path)))
    };
    outside
        .into_iter()
        .chain(inside)
        .filter(|it| !is_shared_on_purpose(it))
        .collect()
}

/// What a side's builds wrote outside their checkout. One benchmark may rely on another's build.
fn overwritten(builds: &[Build], side: Side) -> Vec<Foreign> {
    let outputs = builds
        .iter()
        .filter(|build| build.side == side)
        .flat_map(|build| &build.outputs);
    let mut found = Vec::new();
    for (path, built) in outputs.filter(|(path, _)| !python::is_metadata(path)) {
        let foreign = Foreign {
            path: path.clone(),
            to: side,
            own: None,
            origin: Origin::Overwritten(*built),
        };
        if foreign.is_still_foreign(side) {
            found.push(foreign);
        }
    }
    found
}

/// Where a Python has, or may come to have, another checkout's version of a file installed.
fn installed(
    survey: &Survey,
    difference: &Difference,
    tree: &Tree,
    benchmark: &Benchmark,
    environment: &Environment,
) -> Vec<Foreign> {
    let foreign = |path, own, origin| Foreign {
        path,
        to: difference.side,
        own,
        origin,
    };
    let edits_compiled_code = difference
        .differing
        .iter()
        .any(|path| files::is_compiled_source(path));
    let mut found = Vec::new();
    for site in &environment.site_packages {
        // With `activate`, what is installed now says nothing of what a side will run.
        let from_other = match benchmark.activate {
            Some(_) => Vec::new(),
            None => python::installed_from(site, &difference.other_root),
        };
        for path in &difference.differing {
            // A package may lie at any depth of its checkout, as in `src/engine` or `python/engine`.
            let parts: Vec<_> = path.iter().collect();
            let names = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
            for name in names.filter(|name| site.join(name).is_file()) {
                let copy = site.join(&name);
                // The other checkout may have been edited since it was installed.
                let is_surely_foreign =
                    from_other.contains(&copy) && !survey.has_original(tree.root, site, &name);
                let source = if is_surely_foreign {
                    copy.clone()
                } else {
                    difference.other_root.join(path)
                };
                let origin = Origin::Installed { source };
                found.push(foreign(copy, Some(tree.root.join(path)), origin));
            }
        }
        if edits_compiled_code && !site.starts_with(tree.root) {
            let libraries = from_other.into_iter().filter(|it| files::is_native(it));
            found.extend(
                libraries
                    .map(|path| foreign(path.clone(), None, Origin::Installed { source: path })),
            );
        }
    }
    found
}

fn in_other_checkout(difference: &Difference, tree: &Tree, benchmark: &Benchmark) -> Vec<Foreign> {
    let foreign = |path: &PathBuf, own, origin| Foreign {
        path: difference.other_root.join(path),
        to: difference.side,
        own,
        origin,
    };
    let mut found = Vec::new();
    if benchmark.build.is_none() && benchmark.activate.is_none() {
        found.extend(
            difference
                .built
                .iter()
                .map(|path| foreign(path, None, Origin::BuiltBeforehand)),
        );
    }
    for path in &difference.differing {
        found.push(foreign(
            path,
            Some(tree.root.join(path)),
            Origin::OtherCheckout,
        ));
    }
    found
}

/// The paths of the working tree that the config shares on purpose, by `link` or by `{head}/...` in `env`.
fn declared_shared(trees: &Trees, name: &str) -> Vec<glob::Pattern> {
    let plan = trees.working_tree.plan;
    let mut globs: Vec<String> = plan.links.iter().map(|link| format!("/{link}")).collect();
    let own = plan
        .benchmark(name)
        .into_iter()
        .flat_map(|benchmark| benchmark.env.values());
    for parts in plan
        .env
        .values()
        .chain(own)
        .flat_map(|value| value.parts().windows(2))
    {
        if let [Part::Head, Part::Text(rest)] = parts {
            let path = rest
                .split(':')
                .next()
                .unwrap_or_default()
                .trim_end_matches('/');
            globs.extend(path.starts_with('/').then(|| glob::Pattern::escape(path)));
        }
    }
    let root = glob::Pattern::escape(&trees.working_tree.root.to_string_lossy());
    globs
        .iter()
        .flat_map(|glob| glob::Pattern::new(&format!("{root}{glob}")))
        .collect()
}
