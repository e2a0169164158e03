//! Finds the builds that may be older than their sources or their dependencies.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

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
    let mut sources_by_lineage = HashMap::new();
    for (own, path, product) in left_alone {
        let sources = sources_by_lineage.entry(graph.lineage(product));
        let Sources { edit, newest } =
            sources.or_insert_with(|| Sources::of(product, graph, origins));
        let built = own.metadata().and_then(|it| it.modified()).ok();
        let newer = newest
            .as_ref()
            .filter(|(time, _)| Some(*time) > built)
            .map(|(_, source)| source);
        let is_same = || contents::are_alike((&own, ours), (path, theirs));
        let (state, source) = match (&*edit, newer) {
            (Some(edit), _) if is_same() => (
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

/// What a product of the base was made from, as the working tree has it.
#[derive(Default)]
struct Sources {
    /// One of the edited files.
    edit: Option<PathBuf>,
    /// The newest among those, and among the code from outside the checkout.
    newest: Option<(SystemTime, PathBuf)>,
}

impl Sources {
    fn of(product: ProductIndex, graph: &Graph, origins: &mut Origins) -> Self {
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
                _ if input.product.is_none()
                    && origins.trees.holder(input.path).is_none()
                    && is_built_in(input.path, &origin) =>
                {
                    sources.add(input.path);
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
        self.add(&root.join(edit));
    }

    fn add(&mut self, source: &Path) {
        if let Ok(time) = source.metadata().and_then(|it| it.modified()) {
            self.newest = self.newest.take().max(Some((time, source.into())));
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
        let (Some(ours), Some(theirs)) = (&change.head, &change.base) else {
            continue;
        };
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
