//! Converts between the text of one baseline file and a [`BaselineSet`].

mod parse;

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::yaml::{self, Aliases, Mistake, Tree};
use crate::model::{Baseline, BaselineSet, Card, Clocks};
pub use parse::{line_of, parse};

/// The version of the format.
const VERSION: u32 = 1;

/// Renders the text of a new file.
pub fn render(set: &BaselineSet) -> Result<String, String> {
    let mut source = String::new();
    let head = tree(set, |_| false);
    for (key, value) in head.children().into_iter().flatten() {
        source += &value.lines_after(key, 0, "\n");
    }
    if !set.entries.is_empty() {
        source.truncate(source.len() - " {}".len());
    }
    // The entries are written one by one, since a tree of them all would take 20 times their text.
    let mut benchmark = None;
    for (id, entry) in &set.entries {
        if benchmark.replace(&id.benchmark) != Some(&id.benchmark) {
            source += &yaml::key_line(&id.benchmark, 2, "\n");
        }
        source += &entry_tree(entry).lines_after(&id.metric, 4, "\n");
    }
    source.remove(0);
    source.push('\n');
    verified(source, set)
}

/// Edits `source`, which parses to `old`, so that it parses to `new`. Comments and all unchanged
/// text are kept.
pub fn edit(source: &str, old: &BaselineSet, new: &BaselineSet) -> Result<String, String> {
    let attempt = |aliases, is_wanted: &dyn Fn(&str) -> bool| {
        let patched = {
            let root = yaml::outline(source).ok_or("it is not valid YAML")?;
            yaml::patch(
                source,
                &root,
                &tree(old, is_wanted),
                &tree(new, is_wanted),
                aliases,
            )
        };
        verified(patched, new)
    };
    let mut changed = BTreeSet::new();
    for id in old.entries.keys().chain(new.entries.keys()) {
        if old.entries.get(id) != new.entries.get(id) {
            changed.insert(id.benchmark.as_str());
        }
    }
    // The benchmarks that changed are enough, unless the text around them must be written anew.
    attempt(Aliases::Keep, &|name| changed.contains(name))
        .or_else(|_| attempt(Aliases::Keep, &|_| true))
        .or_else(|_| attempt(Aliases::Expand, &|_| true))
}

/// Returns `source` only if it parses back to `meant`, so that a faulty edit is never saved.
fn verified(source: String, meant: &BaselineSet) -> Result<String, String> {
    match parse(&source) {
        Ok(read) if read == *meant => Ok(source),
        Ok(_) => {
            Err("its YAML is laid out in a way that cannot be edited safely; simplify it".into())
        }
        Err(Mistake(_, cause)) => Err(format!("it would not read back ({cause})")),
    }
}

/// The document of a set, with those of its benchmarks that are wanted.
fn tree(set: &BaselineSet, is_wanted: impl Fn(&str) -> bool) -> Tree {
    let mut benchmarks: IndexMap<String, IndexMap<String, Tree>> = IndexMap::new();
    for (id, entry) in set
        .entries
        .iter()
        .filter(|(id, _)| is_wanted(&id.benchmark))
    {
        benchmarks
            .entry(id.benchmark.to_string())
            .or_default()
            .insert(id.metric.to_string(), entry_tree(entry));
    }
    let benchmarks = benchmarks
        .into_iter()
        .map(|(name, metrics)| (name, Tree::Block(metrics)))
        .collect();
    let cards = set
        .cards
        .iter()
        .map(|(id, card)| (id.to_string(), card_tree(card)))
        .collect();
    Tree::fields([
        ("version", Some(Tree::plain(VERSION))),
        (
            "subtype",
            Some(set.subtype.as_ref().map_or(Tree::plain("null"), Tree::text)),
        ),
        (
            "cards",
            (!set.cards.is_empty()).then_some(Tree::Block(cards)),
        ),
        ("benchmarks", Some(Tree::Block(benchmarks))),
    ])
}

fn entry_tree(entry: &Baseline) -> Tree {
    let cards = entry
        .cards
        .iter()
        .map(|(id, figure)| (id.to_string(), Tree::plain(figure)))
        .collect();
    Tree::fields([
        ("value", Some(Tree::plain(entry.value))),
        ("unit", Some(Tree::text(&entry.unit))),
        ("better", entry.better.map(Tree::plain)),
        ("threshold", entry.threshold.map(Tree::plain)),
        (
            "absolute_threshold",
            entry.absolute_threshold.map(Tree::plain),
        ),
        ("noise", entry.noise.map(Tree::plain)),
        ("runs", entry.runs.map(Tree::plain)),
        ("mean_ratio", entry.mean_ratio.map(Tree::plain)),
        (
            "clocks",
            (entry.clocks != Clocks::Unknown).then(|| Tree::plain(entry.clocks)),
        ),
        ("method", entry.method.as_ref().map(Tree::text)),
        ("workload", entry.workload.as_ref().map(Tree::text)),
        (
            "cards",
            (!entry.cards.is_empty()).then_some(Tree::Flow(cards)),
        ),
        ("accepted", entry.accepted.as_ref().map(Tree::text)),
    ])
}

fn card_tree(card: &Card) -> Tree {
    let fields = Tree::fields([
        ("uuid", card.uuid.as_ref().map(Tree::text)),
        ("name", card.name.as_ref().map(Tree::text)),
        ("pci_id", card.pci_id.as_ref().map(Tree::text)),
        ("driver", card.driver.as_ref().map(Tree::text)),
        ("memory_mib", card.memory_mib.map(Tree::plain)),
        ("memory_mhz", card.memory_mhz.map(Tree::plain)),
        ("power_limit_w", card.power_limit_w.map(Tree::plain)),
        ("host_cpu", card.host_cpu.as_ref().map(Tree::text)),
        ("commit", card.commit.as_ref().map(Tree::text)),
    ]);
    Tree::Block(fields.children().cloned().unwrap_or_default())
}

#[cfg(test)]
mod tests;
