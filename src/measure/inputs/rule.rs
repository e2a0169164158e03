//! The one rule by which a pair's record is judged.
//!
//! A side may use its own code, third-party code, and what the config shares. It may not use the
//! other side's version of an edited file in place of its own. And it may use unowned code only if
//! every edit is seen to reach the benchmark, since that code could otherwise be hiding one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::refusal::Unowned;
use super::sameness::Opened;
use super::servers::Address;
use super::usage::{Provenance, Usage};
use super::{kinds, toolchains};
use crate::measure::sides::{Trees, Variables};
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
pub fn foreign(usage: &Usage) -> Option<(&PathBuf, &Provenance)> {
    let foreign = usage
        .foreign
        .iter()
        .filter(|(edit, _)| !usage.reached.contains(*edit));
    foreign.min_by_key(|(edit, _)| kinds::is_document(edit))
}

/// Something unowned that a side depends on, with an edit that it may hide.
pub fn hidden_edit<'t>(
    side: Side,
    own: &Seen,
    other: &Seen,
    trees: &'t Trees,
) -> Option<(Unowned, &'t Path)> {
    let edits = trees
        .edits
        .in_need_of_evidence()
        .filter(|it| !kinds::is_document(it));
    let unseen: Vec<_> = edits
        .filter(|it| !own.usage.reached.contains(*it))
        .collect();
    if unseen.is_empty() {
        return None;
    }
    own.unowned().find_map(|unowned| {
        // What only this side uses may stand in for an edit that does reach the other.
        let is_hidden = |edit: &&&Path| {
            let has_version = trees.of(side).root.join(edit).exists();
            !other.usage.reached.contains(**edit) || has_version && !other.has(&unowned)
        };
        let likeliest = unseen
            .iter()
            .filter(is_hidden)
            .min_by_key(|it| !kinds::is_source(it));
        likeliest.map(|edit| (unowned.clone(), *edit))
    })
}
