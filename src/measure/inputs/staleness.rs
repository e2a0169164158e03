//! Finds the builds that may be older than their sources or their dependencies.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::contents::modified_at;
use super::graph::{Graph, ProductIndex};
use super::origin::{Origin, Origins};
use super::usage::Usage;
use super::{contents, kinds};
use crate::model::{PackageChange, Side};

/// A side that has to be checked out and built afresh before its figures mean anything.
#[derive(Debug, Clone)]
pub struct Stale {
    pub side: Side,
    pub reason: String,
}

/// A product of the working tree that its build has left as it was, though the base's record shows that it should not have.
///
/// The base was built from nothing, so its record tells what each product is really made from, also
/// where a Makefile forgets a header or uv looks only at pyproject.toml.
pub fn in_working_tree(
    head: &Usage,
    base: &Usage,
    graph: &Graph,
    origins: &mut Origins,
) -> Option<Stale> {
    let [ours, theirs] = [Side::Head, Side::Base].map(|side| origins.trees.of(side).root);
    let mut left_alone = Vec::new();
    for (path, product) in &base.products {
        let own = ours.join(path.strip_prefix(theirs).ok()?);
        if own.ends_with("CMakeCache.txt") && graph.has_found(&own) {
            let [own_options, options] = [(&own, ours), (path, theirs)].map(cmake_options);
            if let Some(option) = own_options.symmetric_difference(&options).next() {
                let name = option.split(':').next().unwrap_or_default();
                let reason = format!("{} keeps another {name} than the base's", own.display());
                return Some(Stale {
                    side: Side::Head,
                    reason,
                });
            }
        }
        if own.is_file()
            && graph.product_at(&own).is_none()
            && !origins
                .trees
                .edits
                .is_tracked(path.strip_prefix(theirs).ok()?)
        {
            left_alone.push((own, path, *product));
        }
    }
    if !left_alone.iter().any(|(own, ..)| head.found.contains(own)) {
        return None;
    }
    let (mut sources_by_lineage, mut times) = (HashMap::new(), HashMap::new());
    for (own, path, product) in left_alone {
        let sources = sources_by_lineage.entry(graph.lineage(product));
        let Sources { edit, newest } =
            sources.or_insert_with(|| Sources::of(product, graph, origins, &mut times));
        let built = modified_at(&own);
        let newer = newest
            .as_ref()
            .filter(|(time, _)| Some(*time) > built)
            .map(|(_, source)| source);
        let is_same = || contents::are_alike((&own, ours), (path, theirs));
        // An installer that has compiled an edit also writes text which has nothing to do with it.
        let is_telling =
            |edit| !head.reached.contains(edit) || kinds::is_code(&own) && !kinds::is_source(&own);
        let (state, source) = match (&*edit, newer) {
            (Some(edit), _) if is_telling(edit) && is_same() => (
                "has the same bytes as the base's, in spite of the edit to",
                edit,
            ),
            (_, Some(source)) if !is_same() => ("is older than", source),
            _ => continue,
        };
        return Some(Stale {
            side: Side::Head,
            reason: format!("{} {state} {}", own.display(), source.display()),
        });
    }
    None
}

/// The settings in a `CMakeCache.txt`, in which the path of its checkout plays no part. They outlive the command that set them.
fn cmake_options((file, root): (&PathBuf, &Path)) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let is_option = |line: &&str| {
        [
            ":BOOL=",
            ":STRING=",
            ":UNINITIALIZED=",
            ":FILEPATH=",
            ":PATH=",
        ]
        .iter()
        .any(|it| line.contains(it))
    };
    let options = text.lines().filter(is_option);
    options
        .map(|it| it.replace(&*root.to_string_lossy(), ""))
        .collect()
}

/// What a product of the base was made from, as the working tree has it.
#[derive(Default)]
struct Sources {
    /// One of the edited files.
    edit: Option<PathBuf>,
    /// The newest among those, and among the code from outside the checkout.
    newest: Option<(SystemTime, PathBuf)>,
}

impl Sources {
    /// `times` remembers which outside files count and when they changed, since most products share their headers.
    fn of<'g>(
        product: ProductIndex,
        graph: &'g Graph,
        origins: &mut Origins,
        times: &mut HashMap<&'g Path, Option<SystemTime>>,
    ) -> Self {
        let mut sources = Self::default();
        let root = origins.trees.head.root;
        let mut is_guess = graph.product(product).is_guess;
        graph.trace_product(product, |input| {
            let origin = origins.of(&input, Side::Base, graph);
            is_guess |= input.product.is_some_and(|it| graph.product(it).is_guess);
            match &origin {
                Origin::Edit { path, .. } if !kinds::is_document(path) => {
                    sources.add_edit(root, path)
                }
                _ if input.product.is_none() => {
                    let time = *times.entry(input.path).or_insert_with(|| {
                        let counts = origins.trees.holder(input.path).is_none()
                            && is_built_in(input.path, &origin);
                        counts.then(|| modified_at(input.path))?
                    });
                    sources.add(input.path, time);
                }
                _ => {}
            }
            origin.has_history()
        });
        // What a server compiled may have been made from any source.
        for edit in origins
            .trees
            .edits
            .files
            .iter()
            .filter(|it| is_guess && kinds::is_compiled_source(it))
        {
            sources.add_edit(root, edit);
        }
        sources
    }

    fn add_edit(&mut self, root: &Path, edit: &Path) {
        self.edit.get_or_insert_with(|| edit.into());
        let source = root.join(edit);
        self.add(&source, modified_at(&source));
    }

    fn add(&mut self, source: &Path, time: Option<SystemTime>) {
        if time > self.newest.as_ref().map(|(newest, _)| *newest) {
            self.newest = time.map(|time| (time, source.into()));
        }
    }
}

/// Whether a file from outside the checkout shapes what is compiled with it, as a header or a compiler does.
fn is_built_in(path: &Path, origin: &Origin) -> bool {
    let is_compiler = || {
        !kinds::is_named_as_code(path)
            && kinds::is_code(path)
            && kinds::name_of(path).contains("cc")
    };
    *origin != Origin::Shared && (kinds::is_compiled_source(path) || is_compiler())
}

/// A side whose own environment has another version of a package than the other's, for no reason but its age.
pub fn by_packages(
    changes: &[PackageChange],
    usages: [&Usage; 2],
    graph: &Graph,
    origins: &Origins,
) -> Option<Stale> {
    let trees = &origins.trees;
    let is_pinned = |change: &&PackageChange| {
        trees
            .edits
            .pins
            .iter()
            .any(|pin| pin.package == change.name)
    };
    for change in changes.iter().filter(|it| !is_pinned(it)) {
        let [ours, theirs] =
            [&change.head, &change.base].map(|it| it.as_deref().unwrap_or("absent"));
        for (side, usage) in [Side::Head, Side::Base].into_iter().zip(usages) {
            let Some(package) = usage.packages.get(&change.name) else {
                continue;
            };
            let installed = graph
                .product_at(&package.metadata.join("RECORD"))
                .or(graph.product_at(&package.metadata));
            let is_old = installed.is_none_or(|it| graph.maker(it).is_earlier);
            if is_old
                && trees.holder(&package.metadata) == Some(trees.of(side).root)
                && trees.of(side).is_renewable
            {
                let reason = format!(
                    "{} is {theirs} on the base and {ours} on the head, and no pin tells them apart",
                    change.name
                );
                return Some(Stale { side, reason });
            }
        }
    }
    None
}
