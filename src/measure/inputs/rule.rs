//! The one rule by which a pair's record is judged.
//!
//! A side may use its own code, third-party code, and what the config shares. It may not use the
//! other side's version of an edited file in place of its own. And it may use unowned code only if
//! every edit is seen to reach the benchmark, since that code could otherwise be hiding one.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::bytes::Regex;

use super::graph::Role;
use super::refusal::Unowned;
use super::sameness::Opened;
use super::servers::Address;
use super::usage::{Provenance, Usage};
use super::{kinds, toolchains};
use crate::measure::{Trees, Variables};
use crate::model::Side;

/// All that is on record of one side of a benchmark.
#[derive(Debug, Default)]
pub struct Seen {
    pub usage: Usage,
    pub opened: Opened,
    /// The variables of its commands.
    pub variables: Variables,
    /// The servers on this machine that it used and did not start.
    pub servers: BTreeSet<Address>,
    pub unrecorded: BTreeSet<PathBuf>,
    /// Whether it talked to any server that it did not start, shared or not, here or elsewhere.
    pub has_outside_server: bool,
}

impl Seen {
    fn unowned(&self) -> impl Iterator<Item = Unowned> {
        let code = self.usage.surely_unowned().cloned().map(Unowned::Code);
        let servers = self.servers.iter().cloned().map(Unowned::Server);
        let unrecorded = self
            .unrecorded
            .iter()
            .filter(|it| !toolchains::is_self_contained(it));
        code.chain(servers)
            .chain(unrecorded.cloned().map(Unowned::Unrecorded))
    }

    fn has(&self, unowned: &Unowned) -> bool {
        match unowned {
            Unowned::Code(found) => self.usage.unowned.contains_key(&found.source),
            Unowned::Server(address) => self.servers.contains(address),
            Unowned::Unrecorded(_) => !self.unrecorded.is_empty(),
        }
    }
}

/// An edited file of which one process run used another version, and nothing of its own.
///
/// Its own version is no excuse for code that the other side's build or `activate` compiled from it, nor
/// for code from an archive that the other side's build has packed.
pub fn foreign(usage: &Usage) -> Option<(&PathBuf, &Provenance)> {
    let is_installed = |found: &Provenance| {
        let is_compiled = matches!(found.maker, Some(Role::Build | Role::Activate))
            && kinds::is_compiled_source(&found.source)
            && kinds::is_code(&found.used);
        let is_packed = found.maker == Some(Role::Build) && usage.archives.contains(&found.used);
        found.is_handed_over && (is_compiled || is_packed)
    };
    let foreign = usage.foreign.iter();
    let foreign =
        foreign.filter(|(edit, found)| !usage.reached.contains(*edit) || is_installed(found));
    foreign.min_by_key(|(edit, _)| kinds::is_document(edit))
}

/// Whether an edit reaches a side. One to a header must do so through every tracked source that includes it.
fn reaches(edit: &Path, seen: &Seen, side: Side, trees: &Trees) -> bool {
    let root = trees.of(side).root;
    let include = format!(
        r#"#\s*include\s*["<]([^">]*/)?{}[">]"#,
        regex::escape(kinds::name_of(edit))
    );
    let is_unused_includer = |source: &PathBuf, include: &Regex| {
        let file = root.join(source);
        kinds::is_compiled_source(source)
            && !seen.usage.found.contains(&file)
            && fs::read(file).is_ok_and(|text| include.is_match(&text))
    };
    let include = Regex::new(&include)
        .ok()
        .filter(|_| kinds::is_compiled_source(edit));
    seen.usage.reached.contains(edit)
        && include.is_none_or(|include| {
            !trees
                .edits
                .tracked
                .iter()
                .any(|it| is_unused_includer(it, &include))
        })
}

/// Something unowned that a side depends on, with an edit that it may hide.
pub fn hidden_edit<'t>(
    side: Side,
    own: &Seen,
    other: &Seen,
    trees: &'t Trees,
) -> Option<(Unowned, &'t Path)> {
    let edits = trees.edits.in_need_of_evidence();
    let edits: Vec<_> = edits.filter(|it| !kinds::is_document(it)).collect();
    if edits.is_empty() {
        return None;
    }
    let unseen = LazyCell::new(|| {
        let unseen = edits.iter().filter(|it| !reaches(it, own, side, trees));
        Vec::from_iter(unseen.map(|it| (*it, reaches(it, other, side.other(), trees))))
    });
    own.unowned().find_map(|unowned| {
        // What only this side uses may stand in for an edit that does reach the other.
        let hidden = unseen.iter().filter(|(edit, reaches_other)| {
            !reaches_other || trees.of(side).root.join(edit).exists() && !other.has(&unowned)
        });
        let likeliest = hidden.min_by_key(|(edit, _)| !kinds::is_source(edit));
        likeliest.map(|(edit, _)| (unowned.clone(), *edit))
    })
}
