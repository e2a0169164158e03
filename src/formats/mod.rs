//! Turns a harness's output into readings. Each format has its own module, and none does I/O.
//!
//! [`documents`] finds JSON among log lines and [`table`] finds a table under its title. A format then
//! only passes what it finds to a [`ResultsBuilder`], which decides units, directions and which
//! metrics gate.

mod aiperf;
pub mod binary;
mod bmf;
mod builder;
pub mod cases;
mod columns;
pub mod criterion;
mod csv;
mod documents;
mod flashinfer;
mod github_action;
mod google;
mod hyperfine;
mod launchers;
mod llama_bench;
mod marks;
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
mod serving;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod titles;
pub mod trace;
mod trtllm_bench;
pub mod trtllm_csv;
mod unmatched;
mod vllm;

use std::borrow::Cow;
use std::path::Path;

use crate::model::{Conditions, Format, Reader, Readings, Subtype, text};
use builder::ResultsBuilder;
use documents::Documents;
pub use summary::reading;
use table::Table;
use unmatched::Unmatched;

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
        Format::names()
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
    let fits = |(format, is_log, _): &&Log| {
        !all_json && reader.format.is_none_or(|named| named == *format) && is_log(&text)
    };
    if let Some((.., read_log)) = LOGS.iter().find(fits) {
        read_log(&text, &mut builder)?;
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
        Found::Report(mut results) => {
            results.warn_of(&Unmatched::of(reader));
            if !results.unmatched.is_empty() {
                results.warnings.push(
                    "it is a saved report, to which include, exclude and rename do not apply"
                        .into(),
                );
            }
            *results
        }
        Found::Results(format) => Results {
            format: Some(format),
            ..builder.finish()?
        },
        // A table has no log lines in which invalid bytes could be ignored.
        Found::Nothing if has_bad_bytes() => {
            return Err(Error::Malformed(text::not_utf8(&text).0));
        }
        Found::Nothing if all_json && reader.format.is_none() => return Err(Error::Unrecognised),
        Found::Nothing => {
            read_table(&text, &written, &mut builder)?;
            builder.finish()?
        }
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

type Log = (
    Format,
    fn(&str) -> bool,
    fn(&str, &mut ResultsBuilder) -> Result<(), Error>,
);

/// Each log format, with the function that detects it and the function that reads it.
const LOGS: [Log; 6] = [
    (
        Format::LlamaBench,
        llama_bench::is_log,
        llama_bench::read_log,
    ),
    (Format::Aiperf, aiperf::is_csv, aiperf::read_csv),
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
    Results(Format),
    Nothing,
}

/// Reads every JSON document that is a result. Others are taken for log lines.
fn read_documents(text: &str, builder: &mut ResultsBuilder) -> Result<Found, Error> {
    let named = builder.reader.format;
    if matches!(
        named,
        Some(Format::Csv | Format::TrtllmCsv | Format::Flashinfer | Format::Nvcomp)
    ) {
        return Ok(Found::Nothing);
    }
    let mut documents = Documents::new(text);
    let mut kind = None;
    let mut report = None;
    while documents.seek() {
        // A file may have a million records, and detecting each would take as long as reading it.
        if kind == Some(Format::Json) && documents.starts_as_a_record() {
            native::read(&mut documents, builder)?;
            continue;
        }
        let detected = documents.detect()?;
        // A document that fills the file cannot be a log line, so the format that the user named
        // applies even if none was detected.
        let format = match named {
            Some(named) if detected.is_some() || documents.is_alone() => Some(named),
            _ => detected,
        };
        let Some(format) = format else {
            documents.take::<serde::de::IgnoredAny>()?;
            continue;
        };
        if let Some(earlier) = kind
            && (earlier != format || format == Format::Report)
        {
            return Err(documents.mistake(&format!(
                "a second document, of {format} after one of {earlier}; give each a file"
            )));
        }
        if kind.is_none() {
            documents.check_size(format)?;
        }
        kind = Some(format);
        let documents = &mut documents;
        match format {
            Format::Report => report = Some(report::read(documents.take_text()?)?),
            Format::Nvbench => nvbench::read(documents.take()?, builder)?,
            Format::GoogleBenchmark => google::read(documents.take()?, builder)?,
            Format::PytestBenchmark => pytest::read(documents.take()?, builder)?,
            Format::Hyperfine => hyperfine::read(documents.take()?, builder)?,
            Format::Criterion => criterion::read(documents.take()?, builder)?,
            Format::Vllm | Format::Sglang => vllm::read(documents, builder)?,
            Format::Aiperf => aiperf::read(documents.take()?, builder)?,
            Format::LlamaBench => llama_bench::read(documents, builder)?,
            Format::TrtllmBench => trtllm_bench::read(documents.take()?, builder)?,
            Format::Nvbandwidth => nvbandwidth::read(documents.take()?, builder)?,
            Format::NcclTests => nccl::read(documents.take()?, builder)?,
            Format::Bmf => bmf::read(documents.take()?, builder)?,
            Format::GithubActionBenchmark => github_action::read(documents.take()?, builder)?,
            _ => native::read(documents, builder)?,
        }
    }
    Ok(match report {
        Some(report) => Found::Report(Box::new(report)),
        None => kind.map_or(Found::Nothing, Found::Results),
    })
}

/// `written` is the text with any launcher's prefixes.
fn read_table(text: &str, written: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let named = builder.reader.format;
    let absent = || match named {
        None if text.contains("Serving Benchmark Result") => {
            Error::Malformed(serving::NOT_SAVED.into())
        }
        None => Error::Unrecognised,
        Some(format) => Error::Malformed(format!("it holds nothing in the format `{format}`")),
    };
    let mut table = Table::find(text, builder.reader)?.ok_or_else(absent)?;
    // If the header has no prefix, what looked like one belongs to a row's name, as in `1: warm-up`.
    if text.len() != written.len()
        && !launchers::is_prefixed(written, table::line(&table.header) as usize)
    {
        table = Table::find(written, builder.reader)?.ok_or_else(absent)?;
    }
    // Whoever names the key columns wants the table read as any other.
    let is_open = named.is_some() || builder.reader.keys.is_empty();
    match named {
        None | Some(Format::TrtllmCsv) if trtllm_csv::is_one(&table) => {
            trtllm_csv::read(&table, builder)
        }
        None | Some(Format::Nvcomp) if nvcomp::is_table(&table) => {
            nvcomp::read_table(&table, builder)
        }
        None | Some(Format::LlamaBench) if is_open && llama_bench::is_table(&table) => {
            llama_bench::read_table(&table, builder)
        }
        None | Some(Format::Flashinfer) if is_open && flashinfer::is_table(&table) => {
            flashinfer::read_table(&table, builder)
        }
        None | Some(Format::Csv) => csv::read(&table, builder),
        Some(_) => Err(absent()),
    }
}
