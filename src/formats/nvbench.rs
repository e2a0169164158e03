//! Reads nvbench's JSON, from 2021 on. Its version number stayed the same while summary tags were
//! added and removed, so the parser looks for each tag instead.
//!
//! Before 2022 every list was an object keyed by name, and a summary was known by its title.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::builder::{Data, Metric, snake_case, with_parameters};
use super::definition::Definition;
use super::members::Members;
use super::{Error, ResultsBuilder};
use crate::model::text::round_to;
use crate::model::{Reading, WorkloadFacts};
use crate::stats::median;

pub const FORMAT: Definition = Definition {
    names: &["nvbench"],
    help: "nvbench's --json or --jsonbin",
    marks: &[&["meta", "devices"], &["devices", "benchmarks"]],
    in_each_record: Some("\"summaries\""),
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    pick_cases,
    before_cases: &[
        "-a",
        "--axis",
        "-d",
        "--device",
        "--devices",
        "--timeout",
        "--min-samples",
        "--skip-time",
        "--stopping-criterion",
        "--min-time",
        "--max-noise",
        "--max-angle",
        "--min-r2",
        "--profile",
        "--run-once",
        "--no-batch",
        "--disable-blocking-kernel",
        "--throttle-threshold",
        "--throttle-recovery-delay",
        "--cold-warmup-runs",
        "--cold-max-warmup-walltime",
    ],
    ..Definition::BLANK
};

/// Each timer's metric name and tag prefix. The first timer that a state has is its `time`, which
/// gates by default.
const TIMERS: [(&str, &str); 4] = [
    ("time", "nv/cold/time/gpu"),
    ("time", "nv/cpu_only/time/cpu"),
    ("batch_time", "nv/batch/time/gpu"),
    ("cpu_time", "nv/cold/time/cpu"),
];

/// The tag, metric and unit of nvbench's own rates.
const RATES: [(&str, &str, &str); 5] = [
    ("nv/cold/bw/global/bytes_per_second", "bandwidth", "B/s"),
    ("nv/cold/bw/item_rate", "item_rate", "items/s"),
    ("nv/cpu_only/bw/global/bytes_per_second", "bandwidth", "B/s"),
    ("nv/cpu_only/bw/item_rate", "item_rate", "items/s"),
    (
        "nv/element_count/bytes_per_second",
        "bytes_per_second",
        "B/s",
    ),
];

/// The old layout's titles, and the tags that took their place.
const TITLES: [(&str, &str); 9] = [
    ("Average GPU Time (Cold)", "nv/cold/time/gpu/mean"),
    (
        "GPU Relative Standard Deviation (Cold)",
        "nv/cold/time/gpu/stdev/relative",
    ),
    ("Average CPU Time (Cold)", "nv/cold/time/cpu/mean"),
    (
        "CPU Relative Standard Deviation (Cold)",
        "nv/cold/time/cpu/stdev/relative",
    ),
    ("Number of Samples (Cold)", "nv/cold/sample_size"),
    ("Average GPU Time (Batch)", "nv/batch/time/gpu/mean"),
    ("Number of Samples (Batch)", "nv/batch/sample_size"),
    ("Element Throughput", "nv/cold/bw/item_rate"),
    (
        "Average Global Memory Throughput",
        "nv/cold/bw/global/bytes_per_second",
    ),
];

/// A whole file. It borrows its text, most of which is descriptions that are never copied.
#[derive(Deserialize)]
struct File<'a> {
    #[serde(default)]
    devices: Option<Vec<Device>>,
    #[serde(borrow)]
    benchmarks: Members<Scalar<'a>, Benchmark<'a>>,
}

#[derive(Deserialize)]
struct Device {
    id: i64,
    name: String,
}

#[derive(Deserialize)]
struct Benchmark<'a> {
    name: String,
    #[serde(borrow)]
    states: Members<Scalar<'a>, State<'a>>,
}

#[derive(Deserialize)]
struct State<'a> {
    device: Option<i64>,
    #[serde(borrow, default)]
    axis_values: Members<Scalar<'a>, Field<'a>>,
    #[serde(borrow, default)]
    summaries: Members<Scalar<'a>, Summary<'a>>,
    #[serde(default)]
    is_skipped: bool,
    skip_reason: Option<String>,
}

/// The parts of a summary that are needed. It is kept small, as a file has tens of thousands.
#[derive(Deserialize)]
#[serde(from = "Written<'a>")]
struct Summary<'a> {
    #[serde(borrow)]
    tag: Cow<'a, str>,
    hint: Cow<'a, str>,
    /// The figure, which is NaN rather than absent if it is not a number. For a sidecar file, this
    /// is the number of samples.
    number: f64,
    filename: Option<Box<str>>,
}

#[derive(Deserialize)]
struct Written<'a> {
    #[serde(borrow, default)]
    tag: Scalar<'a>,
    #[serde(borrow, default)]
    hint: Scalar<'a>,
    #[serde(borrow, default)]
    data: Members<Scalar<'a>, Field<'a>>,
    /// Where the old layout has its figure.
    #[serde(borrow, default)]
    value: Scalar<'a>,
}

impl<'a> From<Written<'a>> for Summary<'a> {
    fn from(
        Written {
            tag,
            hint,
            data,
            value,
        }: Written<'a>,
    ) -> Self {
        let field = |name| {
            data.values()
                .find(|field| field.name.0 == name)
                .map(|field| &*field.value.0)
        };
        let number = field("value")
            .or(field("size"))
            .unwrap_or(&value.0)
            .parse()
            .unwrap_or(f64::NAN);
        Self {
            tag: tag.0,
            hint: hint.0,
            number,
            filename: field("filename").map(Box::from),
        }
    }
}

#[derive(Deserialize)]
struct Field<'a> {
    #[serde(borrow, default)]
    name: Scalar<'a>,
    #[serde(borrow, default, rename = "type")]
    kind: Scalar<'a>,
    #[serde(borrow, default)]
    value: Scalar<'a>,
}

/// A value as text, whether it is written as a string, a number or the old `{"type", "value"}`.
#[derive(Default)]
struct Scalar<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Scalar<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or a number")
    }
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self, E> {
        Ok(Self(text.into()))
    }
    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.to_owned().into()))
    }
    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Ok(Self(number.to_string().into()))
    }
    fn visit_i64<E>(self, number: i64) -> Result<Self, E> {
        Ok(Self(number.to_string().into()))
    }
    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Ok(Self(number.to_string().into()))
    }
    fn visit_bool<E>(self, truth: bool) -> Result<Self, E> {
        Ok(Self(truth.to_string().into()))
    }
    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| self)
    }
    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<Scalar, _>()? {
            if key.0 == "value" {
                self = value;
            }
        }
        Ok(self)
    }
}

/// A state's summaries by their tags.
struct Tags<'a>(Vec<(&'a str, &'a Summary<'a>)>);

impl<'a> Tags<'a> {
    fn of(state: &'a State) -> Self {
        let tag = |title: &'a str| {
            TITLES
                .iter()
                .find(|(old, _)| *old == title)
                .map_or(title, |(_, tag)| tag)
        };
        Self(
            state
                .summaries
                .0
                .iter()
                .map(|(title, it)| {
                    (
                        if title.0.is_empty() {
                            &*it.tag
                        } else {
                            tag(&title.0)
                        },
                        it,
                    )
                })
                .collect(),
        )
    }

    fn get(&self, start: &str, end: &str) -> Option<&'a Summary<'a>> {
        self.0
            .iter()
            .filter(|(tag, _)| tag.len() == start.len() + end.len())
            .find(|(tag, _)| tag.strip_prefix(start) == Some(end))
            .map(|(_, summary)| *summary)
    }

    fn number(&self, start: &str, end: &str) -> Option<f64> {
        self.get(start, end).map(|summary| summary.number)
    }

    /// Returns the number of samples in the pass, such as `nv/cold`, that a tag belongs to.
    fn count(&self, tag: &str) -> Option<f64> {
        self.number(
            tag.match_indices('/')
                .nth(1)
                .map_or(tag, |(at, _)| &tag[..at]),
            "/sample_size",
        )
    }
}

/// Reads the states of one device.
fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let states = || {
        file.benchmarks
            .values()
            .flat_map(|benchmark| benchmark.states.values())
    };
    let name_of = |id| {
        file.devices
            .iter()
            .flatten()
            .find(|device| device.id == id)
            .map_or("", |device| &device.name)
    };
    // `devices` also lists those that were not used. A benchmark of the CPU alone has none.
    let used: indexmap::IndexSet<i64> = states()
        .filter_map(|state| state.device)
        .filter(|id| *id >= 0)
        .collect();
    let listed: Vec<_> = used
        .iter()
        .map(|id| (id.to_string(), name_of(*id)))
        .collect();
    let chosen = if used.is_empty() {
        None
    } else {
        Some(used[builder.choose_device(&listed)?])
    };
    if let Some(name) = chosen.map(name_of).filter(|name| !name.is_empty()) {
        builder.device(name);
    }

    for benchmark in file.benchmarks.values() {
        let mut seen = HashSet::new();
        for state in benchmark
            .states
            .values()
            .filter(|state| state.device.is_none_or(|id| id < 0 || Some(id) == chosen))
        {
            let id = with_parameters(
                &benchmark.name,
                state.axis_values.0.iter().map(axis).collect(),
            );
            if state.is_skipped {
                let reason = state.skip_reason.clone().unwrap_or_default();
                if reason.starts_with("Unexpected error") {
                    builder.fail(&id, reason)?;
                } else {
                    builder.mark(&id, None, Reading::Skipped(reason))?;
                }
            } else {
                let again = !seen.insert(id.clone());
                measured(&id, &Tags::of(state), again, builder)?;
            }
        }
    }
    Ok(())
}

fn axis<'a>((key, field): &'a (Scalar, Field)) -> (&'a str, String) {
    // A range of floats is written with its rounding errors.
    let value = if field.kind.0 == "float64"
        && let Ok(float) = field.value.0.parse()
    {
        round_to(float, 12).to_string()
    } else {
        field.value.0.to_string()
    };
    (
        if key.0.is_empty() {
            &field.name.0
        } else {
            &key.0
        },
        value,
    )
}

/// Records one state's metrics. `again` means that an axis repeats a value, so that this state is
/// another run of an earlier one.
fn measured(id: &str, tags: &Tags, again: bool, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut timers = TIMERS
        .iter()
        .filter_map(|(name, tag)| Some((*name, *tag, tags.number(tag, "/mean")?)))
        .enumerate()
        .peekable();
    if timers.peek().is_none() {
        return builder.fail(
            id,
            "nvbench has no time for it; was it run with --profile?".into(),
        );
    }
    for (rank, (name, tag, mean)) in timers {
        let samples = if rank == 0 {
            sidecar(tags, mean, builder)
        } else {
            None
        };
        let sd = tags.number(tag, "/stdev/absolute").or(tags
            .number(tag, "/stdev/relative")
            .map(|share| share * mean));
        let middle = samples
            .as_deref()
            .map(median)
            .or(tags.number(tag, "/median"));
        let summary = Data::summary(middle.unwrap_or(mean), Some(mean), sd, tags.count(tag));
        let summary = summary.spread_like(samples.as_deref().unwrap_or_default());
        let statistic = if middle.is_some() { "median" } else { "mean" };
        let timer = tag.rsplit('/').next().map(String::from);
        let workload = WorkloadFacts::of([("timer", timer), ("statistic", Some(statistic.into()))]);
        let metric = Metric::main(name, "s").gating(rank == 0).repeating(again);
        builder.put(id, metric.workload(&workload), summary)?;
    }
    for (tag, summary) in &tags.0 {
        let (name, unit) = match RATES.iter().find(|rate| rate.0 == *tag) {
            Some((_, name, unit)) => (Cow::from(*name), Some(*unit)),
            None if tag.starts_with("nv/") => continue,
            None => (snake_case(tag).into(), unit_of(&summary.hint)),
        };
        if !name.is_empty() && builder.wants(&name) && !summary.number.is_nan() {
            builder.put(
                id,
                Metric::extra(&name, unit).repeating(again),
                Data::summary(summary.number, None, None, tags.count(tag)),
            )?;
        }
    }
    Ok(())
}

fn unit_of(hint: &str) -> Option<&'static str> {
    match hint {
        "duration" => Some("s"),
        "bytes" => Some("B"),
        "byte_rate" => Some("B/s"),
        "item_rate" => Some("items/s"),
        "percentage" => Some("ratio"),
        _ => None,
    }
}

/// The samples that `--jsonbin` wrote, if they are beside the file and are this run's.
fn sidecar(tags: &Tags, mean: f64, builder: &mut ResultsBuilder) -> Option<Vec<f64>> {
    let (_, summary) = tags
        .0
        .iter()
        .find(|(tag, _)| tag.starts_with("nv/json/bin:") && tag.ends_with("/sample_times"))?;
    // The path may be from a working folder that is long gone, and the file may have been renamed with its folder.
    let recorded = Path::new(summary.filename.as_deref()?);
    let folders = [
        format!("{}-bin", builder.context.name).into(),
        recorded.parent()?.file_name()?.to_owned(),
    ];
    let samples = |folder: &std::ffi::OsString| {
        let bytes = (builder.context.beside)(&Path::new(folder).join(recorded.file_name()?))?;
        let samples: Vec<f64> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|word| f32::from_le_bytes(*word).into())
            .collect();
        // Each run overwrites the sidecar files, so check that these samples belong to this run.
        let same_mean =
            (samples.iter().sum::<f64>() / samples.len() as f64 / mean - 1.0).abs() < 1e-5;
        (same_mean && summary.number == samples.len() as f64).then_some(samples)
    };
    let found = folders.iter().find_map(samples);
    if found.is_none() && tags.get("nv/cold/time/gpu", "/median").is_none() {
        builder.warn(
            "its --jsonbin samples are not beside it, or are another run's; means stand in for medians"
                .into(),
        );
    }
    found
}

fn pick_cases(names: &[&str]) -> Result<Vec<String>, String> {
    let groups: Result<Vec<_>, _> = names.iter().map(|id| arguments_of_state(id)).collect();
    Ok(groups?.concat())
}

/// `-b NAME -a AXIS=VALUE ...` for one state. Lists of values would make a product of the axes.
///
/// A power-of-two axis needs no `[pow2]`. That changes only the state's own name, which no id holds.
fn arguments_of_state(id: &str) -> Result<Vec<String>, String> {
    let before_axes = id.split_once('=').map_or("", |(start, _)| start);
    let (name, axes) = match before_axes.rfind('/') {
        Some(slash) => (&id[..slash], id[slash + 1..].split(',').collect()),
        None => (id, Vec::new()),
    };
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(format!("nvbench would take the name `{name}` for an index"));
    }
    let mut group = vec!["-b".into(), name.into()];
    for axis in axes {
        if !axis.contains('=') || axis.contains([':', '[', ']']) {
            return Err(format!(
                "nvbench cannot pick `{id}`, which has one of `,:[]` on an axis"
            ));
        }
        group.extend(["-a".into(), axis.into()]);
    }
    Ok(group)
}
