//! Finds the edited scripts for which an interpreter has loaded a stand-in.
//!
//! The record cannot tell running a script from reading it, as a linter does. So that one process has read a side's own
//! version is no evidence while another loads a different one in its place.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::graph::{Graph, ProcessIndex};
use super::origin::{Origin, Origins};
use super::{kinds, toolchains};
use crate::model::Side;

/// The edits of which a process has loaded another version, or an unowned namesake, and not its side's own.
pub fn replaced_in(
    process: ProcessIndex,
    edits: &BTreeSet<PathBuf>,
    side: Side,
    graph: &Graph,
    origins: &mut Origins,
) -> BTreeSet<PathBuf> {
    let (mut own, mut replaced) = (BTreeSet::new(), BTreeSet::new());
    for input in graph.inputs_of(process).filter(kinds::is_imported) {
        match origins.of(&input, side, graph) {
            Origin::Edit { path, is_own: true } => _ = own.insert(path),
            Origin::Edit { path, .. } => _ = replaced.insert(path),
            Origin::Unowned | Origin::System => {
                let is_namesake = |edit: &&PathBuf| {
                    module_of(edit) == module_of(input.path) && !toolchains::is_packaged(input.path)
                };
                replaced.extend(edits.iter().filter(is_namesake).cloned());
            }
            _ => {}
        }
    }
    &replaced - &own
}

/// The last part of the name by which a script is imported.
fn module_of(script: &Path) -> Option<&OsStr> {
    match script.ends_with("__init__.py") {
        true => script.parent()?.file_name(),
        false => script.file_name(),
    }
}
