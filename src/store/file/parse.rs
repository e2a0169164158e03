//! From the text of one baseline file to a [`BaselineSet`].

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::VERSION;
use crate::model::{
    Baseline, BaselineSet, Better, Card, CardId, Clocks, MAX_METRICS, MetricId, Percent, Subtype,
    Unit, WorkloadFacts,
};
use crate::store::yaml::{self, Mistake};

/// Files up to this size are read a second time after a mistake, to look for a more basic one.
const SECOND_LOOK_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawFile {
    #[serde(rename = "version")]
    _version: Option<Version>,
    subtype: Option<Subtype>,
    #[serde(default)]
    cards: BTreeMap<CardId, Card>,
    benchmarks: Option<Entries>,
}

/// Any document, of which only the YAML and the version are checked.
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
                "{newer} is newer than this perf-gate reads; upgrade perf-gate"
            )),
            _ => Err(format!(
                "`{text}` is not a version; write `version: {VERSION}`"
            )),
        }
    }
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

/// The baselines under `benchmarks`. Each is validated as it is read, and the first that is invalid is kept.
#[derive(Default)]
struct Entries {
    valid: Vec<(MetricId, Baseline)>,
    /// The keys that lead to the first mistake, and what it is.
    mistake: Option<(Vec<String>, String)>,
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping of benchmarks")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut count = 0;
        while let Some(benchmark) = map.next_key::<String>()? {
            let before = count;
            map.next_value_seed(Metrics {
                benchmark: &benchmark,
                entries: &mut self,
                count: &mut count,
            })?;
            if count == before {
                count += 1;
                let cause = format!("`{benchmark}` has no metric; is the file cut short?");
                self.mistake.get_or_insert((vec![benchmark], cause));
            }
        }
        Ok(self)
    }
}

/// Adds the metrics of one benchmark to the entries.
struct Metrics<'a> {
    benchmark: &'a str,
    entries: &'a mut Entries,
    /// The metrics of the file so far, valid or not.
    count: &'a mut usize,
}

impl<'de> DeserializeSeed<'de> for Metrics<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Metrics<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping of metrics")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((metric, raw)) = map.next_entry::<String, RawEntry>()? {
            *self.count += 1;
            if *self.count > MAX_METRICS {
                return Err(de::Error::custom(format!(
                    "the file is over the limit of {MAX_METRICS} metrics"
                )));
            }
            let id = MetricId::new(self.benchmark, metric);
            match entry(raw) {
                Ok(mut entry) => {
                    // Neighbours mostly have one unit, and then share its text.
                    if let Some((_, last)) = self.entries.valid.last()
                        && last.unit == entry.unit
                    {
                        entry.unit = last.unit.clone();
                    }
                    self.entries.valid.push((id, entry));
                }
                Err((key, cause)) => {
                    let cause = format!("{id}: `{key}` {cause}");
                    self.entries.mistake.get_or_insert((
                        vec![id.benchmark.into(), id.metric.into(), key.into()],
                        cause,
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Reads a file's text.
pub fn parse(source: &str) -> Result<BaselineSet, Mistake> {
    let raw: RawFile = yaml::read(source).map_err(|mistake| {
        // Broken YAML, or a newer version, explains any other mistake.
        let is_small = source.len() <= SECOND_LOOK_BYTES;
        let basic = is_small.then(|| yaml::read::<Versioned>(source).err());
        basic.flatten().unwrap_or(mistake)
    })?;
    let Some(entries) = raw.benchmarks else {
        let cause = "it has no `benchmarks`; is the file cut short?";
        return Err(Mistake(line_of(source, &[]), cause.into()));
    };
    if let Some((keys, cause)) = entries.mistake {
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        return Err(Mistake(line_of(source, &keys), cause));
    }
    Ok(BaselineSet {
        subtype: raw.subtype,
        cards: raw.cards,
        entries: entries.valid.into_iter().collect(),
    })
}

/// The line that some keys lead to from `benchmarks`, in a text that is valid YAML.
pub fn line_of(source: &str, keys: &[&str]) -> usize {
    let path = [&["benchmarks"], keys].concat();
    let line = yaml::outline(source).map_or(1, |root| root.line_of(&path));
    line.min(source.lines().count())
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
        if !crate::model::Figure::is_usable(
            unit.to_base(figure),
            &unit,
            better.or(unit.better()),
            method.as_deref(),
        ) {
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
