//! Finds the archives with no owner that serve as code. Most hold data, which can hide no edit.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use zip::ZipArchive;

use super::graph::{Graph, Input, Role};
use super::kinds;
use super::origin::{Origin, Origins};
use super::usage::Provenance;
use crate::model::Side;

/// Those among all of a process run's inputs from which it has imported or unpacked code.
pub fn with_code(
    inputs: &[Input],
    side: Side,
    graph: &Graph,
    origins: &mut Origins,
) -> Vec<Provenance> {
    let is_interpreted = |input: &Input| input.user.is_some_and(kinds::is_interpreter);
    let provenance = |used: &Input, archive: &Input| Provenance {
        used: used.path.into(),
        source: archive.path.into(),
        maker: used.product.map(|it| graph.maker(it).role),
        is_handed_over: false,
    };
    let (mut archives, mut found) = (HashSet::new(), Vec::new());
    for input in inputs.iter().filter(|it| kinds::is_archive(it.path)) {
        if matches!(
            origins.of(input, side, graph),
            Origin::Unowned | Origin::System
        ) {
            archives.insert(input.path);
            if is_interpreted(input) && has_python_modules(input.path) {
                found.push(provenance(input, input));
            }
        }
    }
    if archives.is_empty() {
        return found;
    }
    let mut traced = HashSet::new();
    for used in inputs {
        if let Some(product) = used.product
            && origins.of(used, side, graph).has_history()
            && kinds::is_code(used.path)
            && traced.insert(graph.lineage(product))
        {
            // A benchmark's interpreter may read a dataset, and then compile a kernel that owes nothing to it.
            let is_built = matches!(graph.maker(product).role, Role::Build | Role::Activate);
            graph.trace_product(product, |input| {
                if archives.contains(input.path) && (is_built || !is_interpreted(&input)) {
                    found.push(provenance(used, &input));
                }
                origins.of(&input, side, graph).has_history()
            });
        }
    }
    found
}

/// Python can import from a zip file without unpacking it.
fn has_python_modules(path: &Path) -> bool {
    let is_module = |name: &[u8]| name.ends_with(b".py") || name.ends_with(b".pyc");
    path.extension().is_some_and(|it| it == "zip")
        && File::open(path).is_ok_and(|file| {
            ZipArchive::new(file).is_ok_and(|it| it.file_names_raw().any(is_module))
        })
}
