//! Finds the edited scripts for which an interpreter has loaded a stand-in.
//!
//! The record cannot tell running a script from reading it, as a linter does. So that one process has read a side's own
//! version is no evidence while another loads a different one in its place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::graph::{Graph, ProcessIndex};
use super::origin::{Origin, Origins};
use super::{kinds, toolchains};
use crate::model::Side;

/// The edits of which a process has loaded another version, or a namesake from before the check, and not its side's own.
pub fn replaced_in(
    process: ProcessIndex,
    edits: &BTreeSet<PathBuf>,
    side: Side,
    graph: &Graph,
    origins: &mut Origins,
) -> BTreeSet<PathBuf> {
    let root = origins.trees.of(side).root;
    let (mut own, mut replaced) = (BTreeSet::new(), BTreeSet::new());
    for input in graph.inputs_of(process).filter(kinds::is_imported) {
        let origin = origins.of(&input, side, graph);
        let is_from_before = || match origin {
            Origin::Unowned | Origin::System => !toolchains::is_packaged(input.path),
            Origin::Own if input.product.is_none() => {
                let in_checkout = input.path.strip_prefix(root);
                in_checkout.is_ok_and(|it| !origins.trees.edits.is_tracked(it))
            }
            _ => false,
        };
        let namesakes = edits.iter().filter(|edit| {
            edit.file_name() == input.path.file_name()
                && import_path(&root.join(edit)) == import_path(input.path)
        });
        replaced.extend(namesakes.filter(|_| is_from_before()).cloned());
        match origin {
            Origin::Edit { path, is_own: true } => _ = own.insert(path),
            Origin::Edit { path, .. } => _ = replaced.insert(path),
            _ => {}
        }
    }
    &replaced - &own
}

/// A script's path from the folder that holds its outermost package, which is how Python names it.
fn import_path(script: &Path) -> Option<&Path> {
    let mut folders = script.ancestors().skip(1);
    let outside = folders.find(|it| !it.join("__init__.py").exists())?;
    script.strip_prefix(outside).ok()
}
