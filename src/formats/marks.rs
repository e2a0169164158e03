//! Tells the format of a JSON document by its keys.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::bmf;
use crate::model::Format;

/// The keys that identify each format when a document has all of them. For an array, the keys of
/// its first item count.
const MARKS: &[(Format, &[&str])] = &[
    (Format::Report, &["version", "outcome"]),
    (Format::Nvbench, &["meta", "devices"]),
    (Format::Nvbench, &["devices", "benchmarks"]),
    (Format::GoogleBenchmark, &["context", "benchmarks"]),
    (Format::PytestBenchmark, &["machine_info"]),
    (Format::Criterion, &["iters", "times"]),
    (Format::Criterion, &["reason", "measured_values"]),
    (Format::Sglang, &["dataset_name", "server_info"]),
    (Format::Sglang, &["dataset_name", "random_input_len"]),
    (Format::Vllm, &["completed", "request_throughput"]),
    (Format::Vllm, &["total_num_tokens", "tokens_per_second"]),
    (Format::Vllm, &["avg_latency", "latencies"]),
    (Format::Aiperf, &["aiperf_version"]),
    (
        Format::Aiperf,
        &["request_throughput", "request_latency", "request_count"],
    ),
    (Format::LlamaBench, &["n_gen", "avg_ts"]),
    (Format::TrtllmBench, &["world_info", "performance"]),
    (Format::Nvbandwidth, &["nvbandwidth"]),
    (Format::NcclTests, &["nccl_version", "config"]),
];

/// Less specific keys, which count only if the document matches nothing in `MARKS` and has their shape.
const WEAK_MARKS: &[(Format, &[&str])] = &[
    (Format::Json, &["benchmark"]),
    (Format::Json, &["samples"]),
    (Format::GithubActionBenchmark, &["name", "value"]),
    (Format::Json, &["value"]),
    (Format::Json, &["unit"]),
    (Format::Json, &["skipped"]),
    (Format::Json, &["failed"]),
    (Format::Hyperfine, &["results"]),
    (Format::GoogleBenchmark, &["benchmarks"]),
];

/// The format of the document that starts `text`. Reads no further than it must, which is seldom past the first keys.
pub fn detect(
    text: &str,
    is_alone: impl Fn() -> bool,
) -> Result<Option<Format>, serde_json::Error> {
    let mut keys = Keys::default();
    let scanned = (&mut keys).deserialize(&mut serde_json::Deserializer::from_str(text));
    if let Err(error) = scanned
        && !keys.enough
    {
        return Err(error);
    }
    // cargo-criterion's other messages list names under `benchmarks`.
    if keys.names == ["reason", "benchmarks"] {
        return Ok(None);
    }
    if let Some(format) = keys.marked(MARKS) {
        return Ok(Some(format));
    }
    if read::<bmf::Probe>(text).is_some_and(|probe| probe.has_a_measure) {
        return Ok(Some(Format::Bmf));
    }
    if text.starts_with("[[") && keys.names.is_empty() && is_alone() {
        return Ok(Some(Format::Criterion));
    }
    Ok(keys
        .marked(WEAK_MARKS)
        .filter(|format| has_shape_of(*format, &keys, text)))
}

fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    T::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()
}

/// Many programs write `results`, `benchmarks` or `failed`, so what these hold must fit too.
#[expect(dead_code, reason = "these fields only have to be there")]
fn has_shape_of(format: Format, keys: &Keys, text: &str) -> bool {
    #[derive(Deserialize)]
    struct Command {
        command: IgnoredAny,
    }
    #[derive(Deserialize)]
    struct Hyperfine {
        results: Vec<Command>,
    }
    #[derive(Deserialize)]
    struct Row {
        name: IgnoredAny,
        real_time: Option<IgnoredAny>,
    }
    #[derive(Deserialize)]
    struct Google {
        benchmarks: Vec<Row>,
    }
    #[derive(Deserialize)]
    struct Reasons {
        failed: Option<String>,
        skipped: Option<String>,
    }
    // A document that is cut short goes to its format's parser, whose error says so.
    let is_damaged = || read::<IgnoredAny>(text).is_none();
    let has_only_reasons = keys
        .names
        .iter()
        .all(|key| key == "failed" || key == "skipped");
    match format {
        Format::Hyperfine => read::<Hyperfine>(text).is_some() || is_damaged(),
        Format::GoogleBenchmark => read::<Google>(text).map_or_else(is_damaged, |file| {
            file.benchmarks.is_empty() || file.benchmarks.iter().any(|row| row.real_time.is_some())
        }),
        Format::Json if has_only_reasons && text.starts_with('{') => {
            read::<Reasons>(text).is_some()
        }
        _ => true,
    }
}

/// Collects, in lower case, those keys of a document that help to identify its format.
#[derive(Default)]
struct Keys {
    names: Vec<String>,
    enough: bool,
}

impl Keys {
    fn marked(&self, marks: &[(Format, &[&str])]) -> Option<Format> {
        marks
            .iter()
            .find(|(_, keys)| {
                keys.iter()
                    .all(|key| self.names.iter().any(|name| name == key))
            })
            .map(|mark| mark.0)
    }

    /// Stops the scan with an error, since serde has no other way to stop early.
    fn stop<E: de::Error>(&mut self) -> Result<(), E> {
        self.enough = true;
        Err(E::custom("enough"))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Keys {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Keys {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let key = key.trim().to_lowercase();
            if MARKS
                .iter()
                .chain(WEAK_MARKS)
                .any(|(_, keys)| keys.contains(&&*key))
                && !self.names.contains(&key)
            {
                self.names.push(key);
                if self.marked(MARKS).is_some() {
                    break;
                }
            }
            map.next_value::<IgnoredAny>()?;
        }
        self.stop()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        // Whatever the first item is, it is all that is needed.
        items.next_element_seed(&mut *self).ok();
        self.stop()
    }
}
