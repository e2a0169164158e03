//! Turns what a harness wrote into readings. A file per format; no I/O.
//!
//! [`documents`] finds JSON among log lines and [`table`] finds a table under its title. A format then
//! only writes what it finds on a [`ResultsBuilder`], which settles units, directions and what gates.

mod bmf;
mod builder;
pub mod criterion;
mod csv;
mod documents;
mod github_action;
mod google;
mod hyperfine;
mod members;
mod native;
mod nccl;
mod number;
mod nvbandwidth;
mod nvbench;
mod nvcomp;
pub mod patterns;
mod pytest;
pub mod report;
mod table;
#[cfg(test)]
mod tests;
mod trtllm_bench;
pub mod trtllm_csv;
mod vllm;

use std::path::Path;

use crate::model::{Conditions, Format, Reader, Readings, Subtype, text};
use builder::ResultsBuilder;
pub use builder::reading;
use documents::Documents;
use table::Table;

/// The contents of one result file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Results {
    /// By the names in the file. A result that names no benchmark has an empty name.
    pub readings: Readings,
    /// The device that the file names; or else that name, where it covers several products.
    pub subtype: Option<Result<Subtype, String>>,
    /// The circumstances, where the file records them.
    pub conditions: Option<Conditions>,
    /// The files that a saved check could not read.
    pub unreadable: Vec<String>,
    /// The choices that were made in reading it.
    pub warnings: Vec<String>,
}

/// What lies around a result file.
#[derive(Clone, Copy)]
pub struct FileContext<'a> {
    /// Its own name.
    pub name: &'a str,
    /// Reads a file, by its path from this one's folder.
    pub beside: &'a dyn Fn(&Path) -> Option<Vec<u8>>,
    /// Which device to take, of a file that has several.
    pub device: Option<&'a str>,
}

impl FileContext<'_> {
    /// Those of a stream.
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
        "its format is not recognised; name one, or pick figures out of it with [[benchmark.metric]]"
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
    let text = text::decode_lossy(bytes);
    if matches!(text.trim(), "" | "[]") {
        return Err(Error::Empty);
    }
    let mut builder = ResultsBuilder::new(reader, context);
    // A log is known by lines that no JSON or table has, and may quote either.
    let all_json = text.trim_start().starts_with('{') && text.trim_end().ends_with('}');
    let fits = |(format, is_log, _): &&Log| {
        !all_json && reader.format.is_none_or(|named| named == *format) && is_log(&text)
    };
    if let Some((.., read_log)) = LOGS.iter().find(fits) {
        read_log(&text, &mut builder)?;
        return builder.finish();
    }
    let results = match read_documents(&number::quote_non_finite(&text), &mut builder)? {
        Found::Report(results) => *results,
        Found::Results => builder.finish()?,
        // A table has no log lines in which invalid bytes could be ignored.
        Found::Nothing if text.contains(char::REPLACEMENT_CHARACTER) => {
            return Err(Error::Malformed(text::not_utf8(&text).0));
        }
        Found::Nothing => {
            read_table(&text, &mut builder)?;
            builder.finish()?
        }
    };
    // Invalid bytes may lie in log lines, but a name or a unit must not be guessed at.
    if text.contains(char::REPLACEMENT_CHARACTER) && results.is_garbled() {
        return Err(Error::Malformed(text::not_utf8(&text).0));
    }
    Ok(results)
}

impl Results {
    fn is_garbled(&self) -> bool {
        let garbled = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
        self.readings
            .iter()
            .any(|(id, _)| garbled(&id.benchmark) || garbled(&id.metric))
            || self
                .readings
                .measured()
                .any(|(_, series)| garbled(&series.unit.to_string()))
    }
}

type Log = (
    Format,
    fn(&str) -> bool,
    fn(&str, &mut ResultsBuilder) -> Result<(), Error>,
);

/// Each kind of log: how it is known, and how it is read.
const LOGS: [Log; 4] = [
    (
        Format::TrtllmBench,
        trtllm_bench::is_log,
        trtllm_bench::read_log,
    ),
    (Format::NcclTests, nccl::is_log, nccl::read_log),
    (
        Format::Nvbandwidth,
        nvbandwidth::is_log,
        nvbandwidth::read_log,
    ),
    (Format::Nvcomp, nvcomp::is_log, nvcomp::read_log),
];

enum Found {
    Report(Box<Results>),
    Results,
    Nothing,
}

/// Reads every JSON document that is a result. Others are taken for log lines.
fn read_documents(text: &str, builder: &mut ResultsBuilder) -> Result<Found, Error> {
    let named = builder.reader.format;
    if matches!(
        named,
        Some(Format::Csv | Format::TrtllmCsv | Format::Nvcomp | Format::NcclTests)
    ) {
        return Ok(Found::Nothing);
    }
    let (mut documents, mut kind, mut report) = (Documents::new(text), None, None);
    while documents.seek() {
        let detected = documents.detect()?;
        // A document that fills the file can be no log line, so the format that was named gets its say.
        let Some(format) = named
            .filter(|_| detected.is_some() || documents.is_alone())
            .or(detected)
        else {
            documents.take::<serde::de::IgnoredAny>()?;
            continue;
        };
        if let Some(earlier) = kind
            .replace(format)
            .filter(|earlier| *earlier != format || format == Format::Report)
        {
            return Err(documents.mistake(&format!(
                "a second document, of {format} after one of {earlier}; give each a file"
            )));
        }
        let documents = &mut documents;
        match format {
            Format::Report => report = Some(report::read(documents.take_text()?)?),
            Format::Nvbench => nvbench::read(documents.take()?, builder)?,
            Format::GoogleBenchmark => google::read(documents.take()?, builder)?,
            Format::PytestBenchmark => pytest::read(documents.take()?, builder)?,
            Format::Hyperfine => hyperfine::read(documents.take()?, builder)?,
            Format::Criterion => criterion::read(documents.take()?, builder)?,
            Format::Vllm => vllm::read(documents, builder)?,
            Format::TrtllmBench => trtllm_bench::read(documents.take()?, builder)?,
            Format::Nvbandwidth => nvbandwidth::read(documents.take()?, builder)?,
            Format::Bmf => bmf::read(documents.take()?, builder)?,
            Format::GithubActionBenchmark => github_action::read(documents.take()?, builder)?,
            _ => native::read(documents, builder)?,
        }
    }
    Ok(report
        .map(Box::new)
        .map(Found::Report)
        .or(kind.map(|_| Found::Results))
        .unwrap_or(Found::Nothing))
}

fn read_table(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let named = builder.reader.format;
    let absent = || match named {
        None if text.contains("Serving Benchmark Result") => {
            Error::Malformed(vllm::NOT_SAVED.into())
        }
        None => Error::Unrecognised,
        Some(format) => Error::Malformed(format!("it holds nothing in the format `{format}`")),
    };
    let table = Table::find(text, builder.reader.decimal)?.ok_or_else(absent)?;
    match named {
        None | Some(Format::TrtllmCsv) if trtllm_csv::is_one(&table) => {
            trtllm_csv::read(&table, builder)
        }
        None | Some(Format::Nvcomp) if nvcomp::is_table(&table) => {
            nvcomp::read_table(&table, builder)
        }
        None | Some(Format::Csv) => csv::read(&table, builder),
        Some(_) => Err(absent()),
    }
}
