//! Converts between the text of one baseline file and a [`BaselineSet`].

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;

use super::yaml::{self, Aliases, Mistake, Node, Tree};
use crate::model::{
    Baseline, BaselineSet, Better, Card, CardId, Clocks, MAX_METRICS, MetricId, Percent, Subtype,
    Unit, WorkloadFacts, text,
};

/// The version of the format.
const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    subtype: Option<Subtype>,
    #[serde(default)]
    cards: BTreeMap<CardId, Card>,
    benchmarks: Option<BTreeMap<String, Option<BTreeMap<String, RawEntry>>>>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a mapping such as {value: 12.5, unit: ms}"
)]
struct RawEntry {
    value: f64,
    unit: Unit,
    better: Option<Better>,
    threshold: Option<Percent>,
    absolute_threshold: Option<f64>,
    noise: Option<Percent>,
    runs: Option<u32>,
    mean_ratio: Option<f64>,
    clocks: Option<Clocks>,
    method: Option<String>,
    workload: Option<WorkloadFacts>,
    accepted: Option<String>,
    #[serde(default)]
    cards: BTreeMap<CardId, f64>,
}

/// Reads a file's text.
pub fn parse(source: &str) -> Result<BaselineSet, Mistake> {
    let root = yaml::outline(source)?;
    check_version(&root)?;
    let raw: RawFile = serde_yaml::from_str(source).map_err(|error| {
        let message = error.to_string();
        let cause = message
            .rsplit_once(" at line ")
            .map_or(message.as_str(), |(cause, _)| cause);
        Mistake(
            error.location().map_or(1, |place| place.line()),
            text::with_suggestion(cause),
        )
    })?;
    let cut_short = |path: &[&str], what: &str| {
        Mistake(
            root.line_of(path).min(source.lines().count()),
            format!("{what}; is the file cut short?"),
        )
    };
    let mut entries = BTreeMap::new();
    for (benchmark, metrics) in raw
        .benchmarks
        .ok_or_else(|| cut_short(&["benchmarks"], "it has no `benchmarks`"))?
    {
        let metrics = metrics.filter(|metrics| !metrics.is_empty());
        let metrics = metrics.ok_or_else(|| {
            cut_short(
                &["benchmarks", &benchmark],
                &format!("`{benchmark}` has no metric"),
            )
        })?;
        for (metric, raw) in metrics {
            let id = MetricId::new(&benchmark, metric);
            let entry = entry(raw).map_err(|(key, cause)| {
                Mistake(
                    root.line_of(&["benchmarks", &benchmark, &id.metric, key]),
                    format!("{id}: `{key}` {cause}"),
                )
            })?;
            entries.insert(id, entry);
        }
        if entries.len() > MAX_METRICS {
            return Err(Mistake(
                1,
                format!("it is over the limit of {MAX_METRICS} metrics"),
            ));
        }
    }
    Ok(BaselineSet {
        subtype: raw.subtype,
        cards: raw.cards,
        entries,
    })
}

/// The line on which a metric stands.
pub fn line_of(source: &str, id: &MetricId) -> usize {
    yaml::outline(source).map_or(1, |root| {
        root.line_of(&["benchmarks", &id.benchmark, &id.metric])
    })
}

/// Checks the version. This runs first, since a newer file may break every other rule.
fn check_version(root: &Node) -> Result<(), Mistake> {
    match root
        .get("version")
        .map(|node| (node.line, node.text(), node.text().parse::<u32>()))
    {
        None | Some((.., Ok(1..=VERSION))) => Ok(()),
        Some((line, _, Ok(newer @ 1..))) => Err(Mistake(
            line,
            format!("version {newer} is newer than this perf-gate reads; upgrade perf-gate"),
        )),
        Some((line, other, _)) => Err(Mistake(
            line,
            format!("`{other}` is not a version; write `version: {VERSION}`"),
        )),
    }
}

fn entry(raw: RawEntry) -> Result<Baseline, (&'static str, String)> {
    let RawEntry {
        value,
        unit,
        better,
        threshold,
        absolute_threshold,
        noise,
        runs,
        mean_ratio,
        clocks,
        method,
        workload,
        accepted,
        cards,
    } = raw;
    for (key, figure) in cards
        .values()
        .map(|figure| ("cards", *figure))
        .chain([("value", value)])
    {
        if !crate::model::Figure::is_usable(unit.to_base(figure), method.as_deref()) {
            return Err((
                key,
                format!("is {figure:?}, but a baseline must be a finite number above zero"),
            ));
        }
    }
    if let Some(bad) = absolute_threshold.filter(|amount| !(amount.is_finite() && *amount >= 0.0)) {
        return Err((
            "absolute_threshold",
            format!("is {bad}, but must be finite and not negative"),
        ));
    }
    if let Some(bad) = mean_ratio.filter(|ratio| !(ratio.is_finite() && *ratio > 0.0)) {
        return Err((
            "mean_ratio",
            format!("is {bad}, but must be finite and above zero"),
        ));
    }
    if runs == Some(0) {
        return Err(("runs", "is zero".into()));
    }
    let clocks = clocks.unwrap_or_default();
    Ok(Baseline {
        value,
        unit,
        better,
        threshold,
        absolute_threshold,
        noise,
        runs,
        mean_ratio,
        clocks,
        method,
        workload,
        accepted,
        cards,
    })
}

/// Renders the text of a new file.
pub fn render(set: &BaselineSet) -> Result<String, String> {
    let fields = tree(set);
    let lines = fields
        .children()
        .into_iter()
        .flatten()
        .map(|(key, value)| value.lines_after(key, 0, "\n"));
    let source = format!("{}\n", lines.collect::<String>().trim_start());
    verified(source, set)
}

/// Edits `source`, which parses to `old`, so that it parses to `new`. Comments and all unchanged
/// text are kept.
pub fn edit(source: &str, old: &BaselineSet, new: &BaselineSet) -> Result<String, String> {
    let root = yaml::outline(source).map_err(|mistake| mistake.1)?;
    let (old_tree, new_tree) = (tree(old), tree(new));
    let attempt = |aliases| {
        verified(
            yaml::patch(source, &root, &old_tree, &new_tree, aliases),
            new,
        )
    };
    attempt(Aliases::Keep).or_else(|_| attempt(Aliases::Expand))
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

fn tree(set: &BaselineSet) -> Tree {
    let mut benchmarks: IndexMap<String, IndexMap<String, Tree>> = IndexMap::new();
    for (id, entry) in &set.entries {
        benchmarks
            .entry(id.benchmark.clone())
            .or_default()
            .insert(id.metric.clone(), entry_tree(entry));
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
