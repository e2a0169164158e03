//! Finds a release of the project's own library that is loaded in place of the one that a side built.
//!
//! Such a release is the system's or a distribution's, and so counts as third-party by its origin.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::graph::Graph;
use super::kinds;
use super::origin::{Origin, Origins};
use super::usage::Usage;
use crate::model::Side;

/// A library that was loaded, and its namesake that a side made from an edited file and did not use.
pub struct Bypass {
    pub loaded: PathBuf,
    pub own: PathBuf,
    pub edit: PathBuf,
}

/// The shared libraries that builds have made, by their names without a version.
#[derive(Default)]
pub struct BuiltLibraries(HashMap<String, BTreeSet<PathBuf>>);

fn stem(library: &Path) -> &str {
    kinds::name_of(library)
        .split(".so")
        .next()
        .unwrap_or_default()
}

impl BuiltLibraries {
    /// Notes the libraries among some products.
    pub fn add<'p>(&mut self, products: impl IntoIterator<Item = &'p PathBuf>) {
        for library in products.into_iter().filter(|it| kinds::is_library(it)) {
            let namesakes = self.0.entry(stem(library).into()).or_default();
            namesakes.insert(library.clone());
        }
    }

    pub fn bypass(
        &self,
        usage: &Usage,
        side: Side,
        graph: &Graph,
        origins: &mut Origins,
    ) -> Option<Bypass> {
        let root = origins.trees.of(side).root;
        for loaded in &usage.unmade_libraries {
            for own in self.0.get(stem(loaded)).into_iter().flatten() {
                let is_own = own != loaded && origins.trees.holder(own) == Some(root);
                let Some(product) = graph.product_at(own).filter(|_| is_own) else {
                    continue;
                };
                let mut unreached = None;
                graph.trace_product(product, |input| {
                    let origin = origins.of(&input, side, graph);
                    if let Origin::Edit { path, .. } = &origin
                        && kinds::is_compiled_source(path)
                        && !usage.reached.contains(path)
                    {
                        unreached.get_or_insert_with(|| path.clone());
                    }
                    origin.has_history()
                });
                if let Some(edit) = unreached {
                    return Some(Bypass {
                        loaded: loaded.clone(),
                        own: own.clone(),
                        edit,
                    });
                }
            }
        }
        None
    }
}
