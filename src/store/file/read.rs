//! From the text of one baseline file to a [`BaselineSet`].

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::VERSION;
use crate::model::text::with_suggestion;
use crate::model::{Baseline, BaselineSet, Card, CardId, Figure, MAX_METRICS, MetricId, Subtype};
use crate::store::yaml::{self, Mistake};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<Version>,
    subtype: Option<Subtype>,
    cards: Option<BTreeMap<CardId, Card>>,
    benchmarks: Option<IndexMap<String, Option<IndexMap<String, Baseline>>>>,
}

/// Any document, of which only the version is checked.
#[derive(Deserialize)]
struct Versioned {
    #[serde(rename = "version")]
    _version: Option<Version>,
}

/// A version that this perf-gate reads.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Version;

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<u32>() {
            Ok(1..=VERSION) => Ok(Self),
            Ok(newer @ 1..) => Err(format!(
                "version: {newer} is newer than this perf-gate reads; upgrade perf-gate"
            )),
            _ => Err(format!(
                "`{text}` is not a version; write `version: {VERSION}`"
            )),
        }
    }
}

/// Reads a file's text.
pub fn parse(source: &str) -> Result<BaselineSet, Mistake> {
    let mut metrics = 0;
    yaml::limits::check(source, |keys| {
        metrics += usize::from(matches!(keys, ["benchmarks", _, _]));
        if metrics > MAX_METRICS {
            return Err(format!(
                "the file is over the limit of {MAX_METRICS} metrics"
            ));
        }
        Ok(())
    })?;
    // A newer version explains any other mistake.
    let file: File = deserialize(source)
        .map_err(|mistake| deserialize::<Versioned>(source).err().unwrap_or(mistake))?;
    let mistake = |keys: &[&str], cause: String| Err(Mistake(line_of(source, keys), cause));
    let Some(benchmarks) = file.benchmarks else {
        return mistake(&[], "it has no `benchmarks`; is the file cut short?".into());
    };
    let mut entries = BTreeMap::new();
    for (benchmark, metrics) in benchmarks {
        let Some(metrics) = metrics.filter(|it| !it.is_empty()) else {
            let cause = format!("`{benchmark}` has no metric; is the file cut short?");
            return mistake(&[&benchmark], cause);
        };
        for (metric, entry) in metrics {
            let id = MetricId::new(&benchmark, &metric);
            if let Some((key, cause)) = problem(&entry) {
                return mistake(
                    &[&benchmark, &metric, key],
                    format!("{id}: `{key}` {cause}"),
                );
            }
            entries.insert(id, migrated(entry));
        }
    }
    Ok(BaselineSet {
        subtype: file.subtype,
        cards: file.cards.unwrap_or_default(),
        entries,
    })
}

/// A baseline as today's releases write it. For a single run, 0.1.0 named the card and left `runs` out.
fn migrated(mut entry: Baseline) -> Baseline {
    if entry.noise.is_none() && entry.cards.len() == 1 {
        entry.runs.get_or_insert(1);
    }
    entry
}

fn deserialize<T: DeserializeOwned>(source: &str) -> Result<T, Mistake> {
    serde_yaml::from_str(source).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ");
        let cause = cause.map_or(message.as_str(), |(cause, _)| cause);
        let line = error.location().map_or(1, |it| it.line());
        Mistake(line, with_suggestion(cause))
    })
}

/// The line that some keys lead to from `benchmarks`, in a text that is valid YAML.
pub fn line_of(source: &str, keys: &[&str]) -> usize {
    let path = [&["benchmarks"], keys].concat();
    let line = yaml::outline(source).map_or(1, |root| root.line_of(&path));
    line.min(source.lines().count())
}

/// The first field of a baseline that is invalid, and why.
fn problem(entry: &Baseline) -> Option<(&'static str, String)> {
    let Baseline { unit, method, .. } = entry;
    let better = entry.better.or(unit.better());
    let of_cards = entry.cards.values().map(|figure| ("cards", *figure));
    for (key, figure) in of_cards.chain([("value", entry.value)]) {
        if !Figure::is_usable(unit.to_base(figure), unit, better, method.as_deref()) {
            let cause = format!("is {figure:?}, but a baseline must be a finite number above zero");
            return Some((key, cause));
        }
    }
    if let Some(amount) = entry.absolute_threshold
        && !(amount.is_finite() && amount >= 0.0)
    {
        let cause = format!("is {amount}, but must be finite and not negative");
        return Some(("absolute_threshold", cause));
    }
    for (field, ratio) in [
        ("warm_mean_ratio", entry.warm_mean_ratio),
        ("mean_ratio", entry.mean_ratio),
    ] {
        if let Some(ratio) = ratio
            && !(ratio.is_finite() && ratio > 0.0)
        {
            return Some((
                field,
                format!("is {ratio}, but must be finite and above zero"),
            ));
        }
    }
    (entry.runs == Some(0)).then(|| ("runs", "is zero".into()))
}
