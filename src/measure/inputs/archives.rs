//! Finds the archives that serve as code. Most hold data, which can hide no edit.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use zip::ZipArchive;

use super::graph::{Graph, Input, ProductIndex};
use super::kinds;
use super::origin::{Origin, Origins};
use super::usage::Provenance;
use crate::model::Side;

/// The archives among all of a process run's inputs from which it has imported or unpacked code,
/// of those that it may not take on trust. Each has its origin.
pub fn with_code(
    inputs: &[Input],
    side: Side,
    graph: &Graph,
    origins: &mut Origins,
) -> Vec<(Provenance, Origin)> {
    let root = origins.trees.of(side).root;
    let mut doubtful = HashMap::new();
    for input in inputs.iter().filter(|it| kinds::is_archive(it.path)) {
        let origin = origins.of(input, side, graph);
        let is_others = input.product.is_some_and(|it| graph.maker(it).root != root);
        if is_others || matches!(origin, Origin::Unowned | Origin::System) {
            doubtful.insert(input.path, origin);
        }
    }
    if doubtful.is_empty() {
        return Vec::new();
    }
    let (mut has_modules, mut traced, mut found) = (HashMap::new(), HashSet::new(), Vec::new());
    for used in inputs {
        let is_imported = kinds::is_interpreted(used)
            && *has_modules
                .entry(used.path)
                .or_insert_with(|| has_python_modules(used.path));
        let mut sources = Vec::from_iter(is_imported.then_some(*used));
        if let Some(product) = used.product
            && origins.of(used, side, graph).has_history()
            && (is_imported || kinds::is_code(used.path))
        {
            // An interpreter may read a dataset, and then generate a kernel that owes nothing to it.
            let is_of_jit = is_of_jit(used, side, origins);
            if traced.insert((graph.lineage(product), is_of_jit)) {
                let read = archives_behind(product, graph).into_iter();
                sources.extend(read.filter(|it| !(is_of_jit && kinds::is_interpreted(it))));
            }
        }
        for source in sources {
            let provenance = Provenance {
                used: used.path.into(),
                source: source.path.into(),
                maker: used.product.map(|it| graph.maker(it).role),
                is_handed_over: false,
            };
            found.extend(doubtful.get(source.path).map(|it| (provenance, it.clone())));
        }
    }
    found
}

/// Whether a file lies where a JIT compiler leaves its work, or was a temporary one that is neither a
/// library nor named as one of the project's files.
fn is_of_jit(input: &Input, side: Side, origins: &Origins) -> bool {
    let mut own_folders = origins.trees.of(side).own_folders();
    let mut tracked = origins.trees.edits.tracked.iter();
    origins.is_in_cache(input.path)
        || own_folders.any(|it| input.path.starts_with(it))
        || !input.path.exists()
            && !kinds::is_library(input.path)
            && !tracked.any(|it| it.file_name() == input.path.file_name())
}

/// The archives that a product's writers have read themselves, through a pipe, or within another archive.
fn archives_behind(product: ProductIndex, graph: &Graph) -> Vec<Input<'_>> {
    let (mut pending, mut seen) = (vec![product], HashSet::from([product]));
    let mut archives = Vec::new();
    while let Some(product) = pending.pop() {
        let writers = graph.lineage(product).iter();
        for input in writers.flat_map(|it| graph.inputs_of(*it)) {
            let is_archive = kinds::is_archive(input.path);
            if is_archive {
                archives.push(input);
            }
            if is_archive || input.is_pipe() {
                pending.extend(input.product.filter(|it| seen.insert(*it)));
            }
        }
    }
    archives
}

/// Python can import from a zip file without unpacking it.
pub fn has_python_modules(path: &Path) -> bool {
    let is_module = |name: &[u8]| name.ends_with(b".py") || name.ends_with(b".pyc");
    path.extension().is_some_and(|it| it == "zip")
        && File::open(path).is_ok_and(|file| {
            ZipArchive::new(file).is_ok_and(|it| it.file_names_raw().any(is_module))
        })
}
