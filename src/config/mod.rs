//! `perf-gate.toml`, validated into a [`Plan`].

pub mod ad_hoc;
mod benchmark;
mod clocks;
mod expansion;
mod expression;
mod kernel;
mod kernel_arguments;
pub mod manifests;
mod output;
mod rule;
mod schema;
mod service;
mod sides;
mod stage;
mod stage_flags;
pub mod starter;
mod sweep;
#[cfg(test)]
mod tests;
mod values;
mod watch;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::Spanned;

use crate::model::text;
use crate::plan::{Budget, Plan};
use schema::RawConfig;
pub use schema::json_schema;
pub use stage_flags::StageFlags;

/// The config's usual name.
pub const FILE_NAME: &str = "perf-gate.toml";

/// Room for some 50,000 benchmarks.
const MAX_BYTES: u64 = 16 << 20;

/// Why a config cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no such file.
    #[error("there is no {0}; `perf-gate init` writes one, and --config names another")]
    Absent(PathBuf),
    /// The file cannot be read as text.
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, String),
    /// Something in it is wrong.
    #[error("{}:{line}: {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong.
        cause: String,
    },
}

/// A mistake, and the bytes of the config that hold it.
struct Mistake(Range<usize>, String);

impl Mistake {
    fn at<T>(place: &Spanned<T>, cause: impl Into<String>) -> Self {
        Self(place.span(), cause.into())
    }
}

/// Reads and validates a config file.
pub fn load(path: &Path) -> Result<Plan, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::Absent(path.into()),
            _ => Error::Unreadable(path.into(), error.to_string()),
        })?;
    read(&bytes, path)
}

/// Validates the bytes of the config at `path`.
pub fn read(bytes: &[u8], path: &Path) -> Result<Plan, Error> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::Unreadable(
            path.into(),
            format!("it is over the limit of {} MiB", MAX_BYTES >> 20),
        ));
    }
    parse(
        &text::decode(bytes).map_err(|invalid| Error::Unreadable(path.into(), invalid.0))?,
        path,
    )
}

/// Validates the text of the config at `path`.
pub fn parse(source: &str, path: &Path) -> Result<Plan, Error> {
    let dir = path
        .parent()
        .filter(|dir| !dir.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    toml::from_str(source)
        .map_err(|error| {
            Mistake(
                error.span().unwrap_or(0..0),
                text::with_suggestion(error.message()),
            )
        })
        .and_then(|raw| plan(raw, dir, source.len()))
        .map_err(|Mistake(span, cause)| Error::Invalid {
            path: path.into(),
            line: text::line_at(source, span.start),
            cause,
        })
}

fn plan(mut raw: RawConfig, dir: &Path, length: usize) -> Result<Plan, Mistake> {
    for table in &mut raw.benchmark {
        table.explain = table.explain.or(raw.explain);
    }
    let budget = Budget {
        min_runs: raw.min_runs.map_or(Budget::default().min_runs, Into::into),
        max_runs: raw.max_runs.map_or(Budget::default().max_runs, Into::into),
        max_time: raw.max_time.map_or(Budget::default().max_time, Into::into),
    };
    let services = service::validate(raw.service)?;
    let benchmarks = benchmark::validate(raw.benchmark, budget, &services, length)?;
    let threshold = raw.threshold.unwrap_or(Plan::DEFAULT_THRESHOLD);
    let stages = stage::validate(raw.stage, &benchmarks)?;
    Ok(Plan {
        dir: dir.into(),
        threshold,
        unclear: raw.unclear,
        env: sides::env(raw.env)?,
        links: sides::links(raw.checkout.link)?,
        shared: sides::shared(raw.checkout.shared)?,
        dropped: raw.dropped,
        pin: raw.watch.pin()?,
        clocks: raw.clocks.into(),
        benchmarks,
        stages,
        rules: raw
            .rule
            .into_iter()
            .map(rule::validate)
            .collect::<Result<_, _>>()?,
    })
}
