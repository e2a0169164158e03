//! `perf-gate.toml`, validated into a [`Plan`].

mod clocks;
mod expression;
mod kernel;
mod output;
mod rule;
mod schema;
mod sides;
mod stage;
mod stage_flags;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::Spanned;

use crate::model::{Benchmark, Budget, Plan, Workload, text};
use schema::{RawBenchmark, RawConfig};
pub use stage_flags::StageFlags;

/// The config's usual name.
pub const FILE_NAME: &str = "perf-gate.toml";
/// What `init` writes.
pub const STARTER: &str = include_str!("starter.toml");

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
        .and_then(|raw| plan(raw, dir))
        .map_err(|Mistake(span, cause)| Error::Invalid {
            path: path.into(),
            line: text::line_at(source, span.start),
            cause,
        })
}

fn plan(raw: RawConfig, dir: &Path) -> Result<Plan, Mistake> {
    let budget = Budget {
        min_runs: raw.min_runs.map_or(Budget::default().min_runs, Into::into),
        max_runs: raw.max_runs.map_or(Budget::default().max_runs, Into::into),
        max_time: raw.max_time.map_or(Budget::default().max_time, Into::into),
    };
    let mut benchmarks: Vec<Benchmark> = Vec::new();
    for table in raw.benchmark {
        check_name(&table.name, &benchmarks)?;
        benchmarks.push(benchmark(table, budget)?);
    }
    let threshold = raw.threshold.unwrap_or(Plan::DEFAULT_THRESHOLD);
    let stages = stage::validate(raw.stage, &benchmarks)?;
    Ok(Plan {
        dir: dir.into(),
        threshold,
        unclear: raw.unclear,
        env: sides::env(raw.env)?,
        links: sides::links(raw.checkout)?,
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

/// A result's id must lead back to exactly one benchmark.
fn check_name(name: &Spanned<String>, earlier: &[Benchmark]) -> Result<(), Mistake> {
    let text = name.get_ref();
    if text
        .split('/')
        .any(|part| matches!(part.trim(), "" | "." | ".."))
        || text.contains(char::is_control)
    {
        return Err(Mistake::at(
            name,
            format!("{text:?} cannot name a benchmark"),
        ));
    }
    let within = |a: &str, b: &str| {
        a.strip_prefix(b)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    match earlier
        .iter()
        .find(|other| within(text, &other.name) || within(&other.name, text))
    {
        Some(other) if other.name == *text => Err(Mistake::at(
            name,
            format!("duplicate benchmark name `{text}`"),
        )),
        Some(other) => Err(Mistake::at(
            name,
            format!("`{text}` and `{}` could share ids; rename one", other.name),
        )),
        None => Ok(()),
    }
}

fn benchmark(mut raw: RawBenchmark, inherited: Budget) -> Result<Benchmark, Mistake> {
    let gpus = raw.gpus.map(|gpus| gpus.0);
    if raw.per_gpu && (gpus.is_none() || raw.command.is_none()) {
        return Err(raw.mistake("has `per_gpu`, which is for a `command` with `gpus`"));
    }
    let budget = Budget {
        min_runs: raw.min_runs.map_or(inherited.min_runs, Into::into),
        max_runs: raw.max_runs.map_or(inherited.max_runs, Into::into),
        max_time: raw.max_time.map_or(inherited.max_time, Into::into),
    };
    if budget.min_runs > budget.max_runs {
        let Budget {
            min_runs, max_runs, ..
        } = budget;
        return Err(raw.mistake(&format!(
            "has a `min_runs` of {min_runs}, which is above its `max_runs` of {max_runs}"
        )));
    }
    let workload = match (raw.command.take(), raw.kernel.take()) {
        (Some(_), Some(_)) => {
            return Err(raw.mistake("has both a `command` and a `kernel`; keep one"));
        }
        (None, None) => return Err(raw.mistake("needs a `command` or a [benchmark.kernel]")),
        (None, Some(_))
            if raw.format.is_some() || !raw.metric.is_empty() || raw.has_reading_options() =>
        {
            return Err(raw.mistake(
                "is a kernel, which takes no `format`, `metric` or other option of reading",
            ));
        }
        (None, Some(kernel)) => Workload::Kernel(kernel::expand(kernel, gpus)?),
        (Some(command), None) => Workload::Command(command.0, output::of(&mut raw)?),
    };
    let default = Benchmark::new(raw.name.into_inner(), workload);
    Ok(Benchmark {
        build: raw.build.map(|command| command.0),
        activate: raw.activate.map(|command| command.0),
        env: sides::env(raw.env)?,
        threshold: raw.threshold,
        timeout: raw.timeout.map_or(default.timeout, Into::into),
        build_timeout: raw.build_timeout.map_or(default.build_timeout, Into::into),
        budget,
        tags: raw.tags,
        subtypes: raw.subtypes,
        optional: raw.optional,
        gpus,
        per_gpu: raw.per_gpu,
        shared_gpu: raw.shared_gpu,
        ..default
    })
}
