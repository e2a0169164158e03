//! Finds JSON documents among log lines, and detects the format of each.

use std::fmt;

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

use serde_json::value::RawValue;

use super::{Error, bmf};
use crate::model::{Format, text};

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

/// Less specific keys, which count only if the whole document matches nothing in `MARKS`.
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

/// Converts a JSON error, given that its document starts on `first_line` of the file.
pub fn placed(error: &serde_json::Error, first_line: usize) -> Error {
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(cause, _)| cause);
    let hint = if error.is_eof() {
        "; is the file cut short?"
    } else {
        ""
    };
    Error::Malformed(format!(
        "line {}: {}{hint}",
        first_line + error.line().saturating_sub(1),
        text::clipped(&text::with_suggestion(cause), 300)
    ))
}

/// A cursor over the JSON documents in a text.
#[derive(Clone, Copy)]
pub struct Documents<'a> {
    text: &'a str,
    at: usize,
    /// Where the document taken last starts.
    start: usize,
}

/// Tells the start of a result from a log line such as `[INFO]` or `{'a': 1}`.
fn starts_document(rest: &str) -> bool {
    let mut marks = rest.chars().filter(|c| !c.is_whitespace());
    matches!(
        (marks.next(), marks.next(), marks.next()),
        (Some('{'), Some('"'), _)
            | (Some('['), Some('{'), Some('"'))
            | (Some('['), Some('['), Some('0'..='9'))
    )
}

impl<'a> Documents<'a> {
    /// Creates a cursor at the start of `text`.
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            start: 0,
        }
    }

    /// Moves to the next document, which starts a line or follows another. Says whether there is one.
    pub fn seek(&mut self) -> bool {
        loop {
            let rest = self.rest().trim_start();
            self.at = self.text.len() - rest.len();
            self.start = self.at;
            if starts_document(rest) {
                return true;
            }
            match rest.find(['\n', '\r']) {
                Some(end) => self.at += end,
                None => return false,
            }
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Whether the document here is an array.
    fn is_array(&self) -> bool {
        self.rest().starts_with('[')
    }

    /// Whether the document here is all that the text holds.
    pub fn is_alone(mut self) -> bool {
        self.text[..self.at].trim().is_empty()
            && (self.take::<IgnoredAny>().is_err() || self.rest().trim().is_empty())
    }

    /// Reads the document here, and moves past it.
    pub fn take<T: Deserialize<'a>>(&mut self) -> Result<T, Error> {
        let mut stream = serde_json::Deserializer::from_str(self.rest()).into_iter();
        let document = stream
            .next()
            .ok_or(Error::Empty)?
            .map_err(|error| placed(&error, self.line()))?;
        self.at += stream.byte_offset();
        Ok(document)
    }

    /// Passes the document here to `each`, or its items one by one if it is an array, and moves past it.
    ///
    /// Only one item is in memory at a time.
    pub fn take_each<T: Deserialize<'a>>(
        &mut self,
        mut each: impl FnMut(T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.is_array() {
            let item = self.take()?;
            return each(item).map_err(|error| self.mistake(&error.to_string()));
        }
        let items: Vec<&RawValue> = self.take()?;
        for (index, item) in items.into_iter().enumerate() {
            let offset = item.get().as_ptr().addr() - self.text.as_ptr().addr();
            let item = serde_json::from_str(item.get())
                .map_err(|error| placed(&error, text::line_at(self.text, offset)))?;
            each(item)
                .map_err(|error| Error::Malformed(format!("record {}: {error}", index + 1)))?;
        }
        Ok(())
    }

    /// Returns the unparsed text of the document here, and moves past it.
    pub fn take_text(&mut self) -> Result<&'a str, Error> {
        self.take::<IgnoredAny>()
            .map(|_| &self.text[self.start..self.at])
    }

    fn line(&self) -> usize {
        text::line_at(self.text, self.start)
    }

    /// Builds an error with the line of the document here, or of the one just taken.
    pub fn mistake(&self, cause: &str) -> Error {
        Error::Malformed(format!("line {}: {cause}", self.line()))
    }

    /// The format of the document here. Reads no further than it must, which is seldom past the first keys.
    pub fn detect(&self) -> Result<Option<Format>, Error> {
        let mut keys = Keys::default();
        let mut deserializer = serde_json::Deserializer::from_str(self.rest());
        let scanned = (&mut keys).deserialize(&mut deserializer);
        if let Err(error) = scanned
            && !keys.enough
        {
            return Err(placed(&error, self.line()));
        }
        // This avoids `take`, whose error counts the lines so far. That would take quadratic time
        // in a long file.
        let is_bmf = || {
            bmf::File::deserialize(&mut serde_json::Deserializer::from_str(self.rest()))
                .is_ok_and(|file| file.values().any(|measures| !measures.is_empty()))
        };
        let old_criterion =
            self.rest().starts_with("[[") && keys.names.is_empty() && self.is_alone();
        // cargo-criterion's other messages list names under `benchmarks`.
        if keys.names == ["reason", "benchmarks"] {
            return Ok(None);
        }
        let format = keys
            .marked(MARKS)
            .or_else(|| is_bmf().then_some(Format::Bmf))
            .or(keys.marked(WEAK_MARKS));
        Ok(format.or(old_criterion.then_some(Format::Criterion)))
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
