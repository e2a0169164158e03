//! Turns a harness's output into readings. Each format has its own module, and none does I/O.
//!
//! [`documents`] finds JSON among log lines and [`tables`] finds tables. A format then
//! only passes what it finds to a [`ResultsBuilder`], which decides units, directions and which
//! metrics gate.

mod aiperf;
mod aligned;
mod asv;
pub mod binary;
mod bmf;
mod builder;
mod captures;
mod cases;
mod columns;
pub mod criterion;
mod csv;
mod definition;
mod delimited;
mod documents;
mod flashinfer;
mod github_action;
mod google;
mod hyperfine;
mod launchers;
mod llama_batched;
mod llama_bench;
mod markdown;
mod marks;
mod meanings;
mod members;
mod native;
mod nccl;
mod number;
mod nvbandwidth;
mod nvbench;
mod nvcomp;
pub mod patterns;
mod perf_analyzer;
mod pytest;
mod pytorch;
mod questions;
pub mod report;
mod serving;
mod summary;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod titles;
pub mod trace;
mod tritonbench;
mod trtllm_bench;
pub mod trtllm_csv;
mod unmatched;
mod vllm;

use std::borrow::Cow;
use std::path::Path;

use crate::model::{Cases, Conditions, Format, OutputCheck, Reader, Readings, Subtype, text};
pub use builder::{Data, Metric, ResultsBuilder};
pub use definition::Definition;
use documents::Documents;
pub use summary::reading;
use unmatched::Unmatched;

/// Every format. Where several recognise a file, the first has it, so the least specific come last.
pub const FORMATS: &[Definition] = &[
    report::FORMAT,
    nvbench::FORMAT,
    google::FORMAT,
    pytest::FORMAT,
    hyperfine::FORMAT,
    criterion::FORMAT,
    asv::FORMAT,
    tritonbench::FORMAT,
    vllm::SGLANG,
    vllm::FORMAT,
    llama_bench::FORMAT,
    llama_batched::FORMAT,
    aiperf::FORMAT,
    perf_analyzer::FORMAT,
    flashinfer::FORMAT,
    trtllm_bench::FORMAT,
    trtllm_csv::FORMAT,
    nccl::FORMAT,
    nvbandwidth::FORMAT,
    nvcomp::FORMAT,
    pytorch::FORMAT,
    bmf::FORMAT,
    github_action::FORMAT,
    native::FORMAT,
    markdown::FORMAT,
    aligned::FORMAT,
    csv::FORMAT,
];

/// The name of each format.
pub fn names() -> impl Iterator<Item = &'static str> + Clone {
    FORMATS.iter().map(|it| it.names[0])
}

/// The format of this name or alias, in any letter case.
pub fn named(name: &str) -> Option<&'static Definition> {
    let is_it = |own: &&str| own.eq_ignore_ascii_case(name.trim());
    FORMATS.iter().find(|it| it.names.iter().any(is_it))
}

/// The definition of a format, or else one that recognises nothing.
pub fn definition(format: Option<Format>) -> &'static Definition {
    format
        .and_then(|it| named(it.0))
        .unwrap_or(&Definition::BLANK)
}

/// The arguments that make a harness run these cases and no others, or why there are none.
///
/// `later` are the words of the command that will follow them.
pub fn pick_cases(cases: &Cases, reader: &Reader, later: &[&str]) -> Result<Vec<String>, String> {
    /// Linux limits one argument to 128 KiB, and a shell line is one argument.
    const MAX_BYTES: usize = 100_000;
    let names = Vec::from_iter(cases.names.iter().map(|name| reader.before_rename(name)));
    let definition = definition(cases.format);
    if let Some(option) = later.iter().find(|it| definition.before_cases.contains(it)) {
        return Err(format!(
            "`{option}` would hold for the last case only; put it before {{cases}}"
        ));
    }
    let arguments = (definition.pick_cases)(&names)?;
    if arguments.iter().map(|it| it.len() + 3).sum::<usize>() > MAX_BYTES {
        return Err("their names are too long for a command line".into());
    }
    Ok(arguments)
}

/// The contents of one result file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Results {
    /// The readings, under the file's own names. A result that names no benchmark has an empty
    /// name.
    pub readings: Readings,
    /// Its metrics that do not gate, if they were read apart from the others.
    pub extras: Readings,
    /// The same output as the other side of a pair reads it, if that has another way.
    pub reread: Readings,
    /// The format of its documents, if it is JSON or a folder of Criterion's.
    pub format: Option<Format>,
    /// Whether they are from tables that are printed for people, and so count for less than the calls of the timer behind them.
    pub is_for_people: bool,
    /// Whether each case is one callable, which perf-gate has timed itself and can time without the others.
    pub is_timed_by_call: bool,
    /// How some cases' outputs compare between the sides, by all runs so far.
    pub outputs: Vec<(String, OutputCheck)>,
    /// The subtype of the device that the file names, or `Err` with the name if it covers several
    /// products.
    pub subtype: Option<Result<Subtype, String>>,
    /// The conditions of the measurement, if the file records them.
    pub conditions: Option<Conditions>,
    /// The files that a saved check could not read.
    pub unreadable: Vec<String>,
    /// The choices that were made in reading it.
    pub warnings: Vec<String>,
    /// Those of the warnings that name an option which matched nothing. It may match in another file.
    pub unmatched: Vec<String>,
}

/// What a parser may need besides the contents of a result file.
#[derive(Clone, Copy)]
pub struct FileContext<'a> {
    /// The result file's name.
    pub name: &'a str,
    /// Reads another file, given its path relative to the result file's folder.
    pub beside: &'a dyn Fn(&Path) -> Option<Vec<u8>>,
    /// The device to read when the file has results for several.
    pub device: Option<&'a str>,
}

impl FileContext<'_> {
    /// The context of a stream, which has no name and no neighbouring files.
    pub const NONE: Self = Self {
        name: "",
        beside: &|_| None,
        device: None,
    };
}

/// Why a result file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It holds no result.
    #[error("it holds no results")]
    Empty,
    /// It is in no format that perf-gate knows.
    #[error(
        "its format is not recognised; perf-gate reads {}, and the `regex` of a [[benchmark.metric]] picks figures out of any other text",
        Vec::from_iter(names()).join(", ")
    )]
    Unrecognised,
    /// It breaks its format's rules, or leaves something unsaid. The text says where, and what to do.
    #[error("{0}")]
    Malformed(String),
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        documents::placed(&error, 1)
    }
}

/// Reads a result file, detecting its format unless one is given.
pub fn read(bytes: &[u8], reader: &Reader, context: FileContext) -> Result<Results, Error> {
    let written = text::decode_lossy(bytes);
    let is_object =
        |text: &str| text.trim_start().starts_with('{') && text.trim_end().ends_with('}');
    let text = if is_object(&written) {
        Cow::from(&*written)
    } else {
        launchers::without_prefixes(&written)
    };
    if matches!(text.trim(), "" | "[]") {
        return Err(Error::Empty);
    }
    let mut builder = ResultsBuilder::new(reader, context);
    // Logs are tried first. A log may quote JSON or a table, but has lines that neither has.
    let all_json = is_object(&text);
    let mut candidates = candidates(reader.format);
    if let Some(format) = candidates.find(|it| !all_json && (it.is_log)(&text)) {
        (format.read_log)(&text, &mut builder)?;
        return builder.finish();
    }
    let has_bad_bytes = || text.contains(char::REPLACEMENT_CHARACTER);
    let mut found = read_documents(&text, &mut builder);
    // A bare NaN is rare and is not JSON, so a large file is searched for one only after an error.
    if found.is_err()
        && let Cow::Owned(quoted) = number::quote_non_finite(&text)
    {
        builder = ResultsBuilder::new(reader, context);
        found = read_documents(&quoted, &mut builder);
    }
    let results = match found? {
        Some(format) => Results {
            format: Some(format),
            ..builder.finish()?
        },
        // A table has no log lines in which invalid bytes could be ignored.
        None if has_bad_bytes() => {
            return Err(Error::Malformed(text::not_utf8(&text).0));
        }
        None if all_json && reader.format.is_none() => return Err(Error::Unrecognised),
        None if tables::read(&text, &written, &mut builder)? => builder.finish()?,
        None => return Err(absence(&text, reader.format)),
    };
    // Invalid bytes may lie in log lines, but a name or a unit must not be guessed at.
    if results.is_garbled() && has_bad_bytes() {
        return Err(Error::Malformed(text::not_utf8(&text).0));
    }
    Ok(results)
}

impl Results {
    fn warn_of(&mut self, unmatched: &Unmatched) {
        self.unmatched = unmatched.warnings();
        self.warnings.extend(self.unmatched.clone());
    }

    fn is_garbled(&self) -> bool {
        let garbled = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
        self.readings
            .iter()
            .any(|(id, _)| garbled(&id.benchmark) || garbled(&id.metric))
            || self
                .readings
                .measured()
                .any(|(_, series)| garbled(series.unit.symbol()))
    }
}

/// The format that the user has named, or else all of them.
fn candidates(named: Option<Format>) -> impl Iterator<Item = &'static Definition> {
    FORMATS
        .iter()
        .filter(move |it| named.is_none_or(|named| named == it.format()))
}

/// Reads every JSON document that is a result, and gives their format. Others are taken for log lines.
fn read_documents(text: &str, builder: &mut ResultsBuilder) -> Result<Option<Format>, Error> {
    let named = builder.reader.format;
    if candidates(named).all(|it| it.read_json.is_none()) {
        return Ok(None);
    }
    let mut documents = Documents::new(text);
    let mut kind = None;
    while documents.seek() {
        let detected = documents.detect()?;
        // A document that fills the file cannot be a log line, so the format that the user named
        // applies even if none was detected.
        let format = match named {
            Some(named) if detected.is_some() || documents.is_alone() => Some(named),
            _ => detected,
        };
        let definition = definition(format);
        let Some((format, read)) = format.zip(definition.read_json) else {
            documents.take::<serde::de::IgnoredAny>()?;
            continue;
        };
        match (kind, definition.in_each_record) {
            (Some(earlier), _) if earlier != format => {
                return Err(documents.mistake(&format!(
                    "a second document, of {format} after one of {earlier}; give each a file"
                )));
            }
            (None, Some(in_each_record)) => documents.check_size(in_each_record)?,
            _ => {}
        }
        kind = Some(format);
        read(&mut documents, builder)?;
    }
    Ok(kind)
}

/// Why a text that holds no results cannot be read.
fn absence(text: &str, named: Option<Format>) -> Error {
    match named {
        None if text.contains("Serving Benchmark Result") => {
            Error::Malformed(serving::NOT_SAVED.into())
        }
        None => Error::Unrecognised,
        Some(format) => Error::Malformed(format!("it holds nothing in the format `{format}`")),
    }
}
