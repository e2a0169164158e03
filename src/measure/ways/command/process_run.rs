//! Starts a command, and reads what it has printed or written.

use std::fmt::Display;
use std::mem::take;
use std::path::Path;

use super::{NoResults, Printed, WALL};
use crate::formats::{self, FileContext, Results};
use crate::measure::capture::{Spool, read_result, scratch_folder};
use crate::measure::process::{Child, Finished, RunContext};
use crate::measure::program::prepared;
use crate::measure::ways::copies;
use crate::measure::{files, memory};
use crate::model::{Better, MetricId, Reader, Readings, Unit, text};
use crate::plan::{Abort, Benchmark, Filling, Workload};

/// One process run of a command, or one on each card at once.
///
/// `filling` gives its placeholders other than `{output}`.
pub fn measure<'a>(
    benchmark: &Benchmark,
    filling: impl Fn(&str) -> Option<Filling<'a>>,
    context: &RunContext,
) -> Result<Printed, Abort> {
    let command = benchmark
        .workload
        .command
        .as_ref()
        .expect("only a kernel has no command");
    // A fresh folder each time, so that an old result can never be taken for a new one.
    let scratch = scratch_folder()?;
    let file = |copy: usize| {
        scratch.path().join(format!(
            "results{}.json",
            if copy == 0 {
                String::new()
            } else {
                copy.to_string()
            }
        ))
    };
    let child = |(copy, gpus)| {
        let with_output = command.with_output(&file(copy).to_string_lossy());
        let mut child = prepared(&with_output.filled(&filling), context.dir);
        child.env_clear().envs(&context.variables);
        if let Some(name) = formats::definition(benchmark.workload.reader.format).output_variable {
            child.env(name, file(copy));
        }
        let log = if benchmark.per_gpu {
            format!("{}.{copy}", context.log)
        } else {
            context.log.clone()
        };
        if benchmark.per_gpu {
            child.env("PERF_GATE_GPU_INDEX", copy.to_string());
        }
        Child {
            command: child,
            gpus,
            visible_devices: benchmark.visible_devices,
            spooled: !command.names_output()
                && [benchmark]
                    .into_iter()
                    .chain(context.also_as)
                    .any(|it| it.traits.reads_output),
            log,
            recorder: context.recorder,
        }
    };
    let cards: Vec<&[String]> = if benchmark.per_gpu {
        context.gpus.chunks(1).collect()
    } else {
        vec![context.gpus]
    };
    let children = cards.into_iter().enumerate().map(child).collect();
    let (finished, peaks) = memory::during(benchmark, context, || {
        context.launcher.run_all(children, benchmark.timeout)
    })?;
    let all = finished.into_iter().enumerate().map(|(copy, finished)| {
        let finished = finished.success("it").map_err(NoResults::Failed)?;
        read(finished, &file(copy), benchmark, context)
    });
    Ok(all.collect::<Result<_, _>>().map(|all| {
        let mut results = combined(all);
        results.readings.absorb(peaks);
        results
    }))
}

/// The results of one copy, or of a copy on each card.
fn combined(mut all: Vec<Results>) -> Results {
    if all.len() == 1 {
        return all.remove(0);
    }
    Results {
        readings: copies::combine(all.iter_mut().map(|it| take(&mut it.readings)).collect()),
        reread: copies::combine(all.iter_mut().map(|it| take(&mut it.reread)).collect()),
        ..all.remove(0)
    }
}

fn read(
    mut finished: Finished,
    file: &Path,
    benchmark: &Benchmark,
    context: &RunContext,
) -> Printed {
    // Only Criterion makes a folder of it, and what it prints is then no result.
    let spool = finished.spool.take().filter(|_| !file.is_dir());
    let failed = |cause| Err(NoResults::Failed(finished.failure(cause)));
    if spool.is_none() && !file.exists() && benchmark.traits.reads_output {
        return failed("it exited with code 0, but wrote nothing to {output}");
    } else if file.exists() && !file.is_file() && !file.is_dir() {
        return failed("its {output} is neither a plain file nor a folder");
    }
    let unreadable = |cause: &dyn Display| {
        NoResults::Unreadable(finished.failure(&format!("its output cannot be read: {cause}")))
    };
    let stdout = spool
        .map(Spool::into_bytes)
        .transpose()
        .map_err(|error| unreadable(&error))?;
    let is_silent = stdout.as_ref().is_some_and(|it| it.trim_ascii().is_empty());
    let Workload { reader, memory, .. } = &benchmark.workload;
    if is_silent && *memory && reader.format.is_none() && reader.patterns.is_empty() {
        return Ok(Results::default());
    }
    let hint = if is_silent {
        "; if it prints its figures to stderr, add `2>&1` to the command"
    } else {
        ""
    };
    let read_as = |benchmark, wants_extras| {
        results(&finished, file, stdout.as_deref(), benchmark, wants_extras)
    };
    let mut results = read_as(benchmark, context.wants_extras)
        .map_err(|cause| unreadable(&format!("{cause}{hint}")))?;
    let reread = context.also_as.and_then(|it| read_as(it, false).ok());
    results.reread = reread.map(|it| it.readings).unwrap_or_default();
    Ok(results)
}

/// Reads what a command printed, if that was kept, or else the file that it wrote.
fn results(
    finished: &Finished,
    file: &Path,
    stdout: Option<&[u8]>,
    benchmark: &Benchmark,
    wants_extras: bool,
) -> Result<Results, String> {
    let reader = &benchmark.workload.reader;
    let patterns = &reader.patterns;
    let readings = match stdout {
        _ if reader.format == Some(WALL) => {
            let reading = formats::reading(
                &[finished.took.as_secs_f64()],
                &Unit::seconds(),
                Better::Lower,
            );
            [(MetricId::new("", "time"), reading)].into_iter().collect()
        }
        // Its own way finds the figures.
        _ if !benchmark.traits.reads_output => Readings::default(),
        Some(bytes) if !patterns.is_empty() => {
            formats::patterns::read(&text::decode_lossy(bytes), patterns)
        }
        None if !patterns.is_empty() => {
            let bytes = read_result(file).map_err(|error| error.to_string())?;
            formats::patterns::read(&text::decode_lossy(&bytes), patterns)
        }
        None => {
            let read = |reader: &Reader| files::read(file, reader, None);
            return with_extras(read, reader, wants_extras).map_err(|cause| cause.to_string());
        }
        Some(bytes) => {
            let read = |reader: &Reader| formats::read(bytes, reader, FileContext::NONE);
            return with_extras(read, reader, wants_extras).map_err(|error| error.to_string());
        }
    };
    Ok(Results {
        readings,
        ..Results::default()
    })
}

/// Reads results, and then again for the metrics that do not gate, whose faults must not fail a benchmark.
fn with_extras<E>(
    read: impl Fn(&Reader) -> Result<Results, E>,
    reader: &Reader,
    wants_extras: bool,
) -> Result<Results, E> {
    let mut results = read(reader)?;
    if wants_extras {
        let of_all = Reader {
            all_metrics: true,
            ..reader.clone()
        };
        results.extras = read(&of_all).map(|all| all.readings).unwrap_or_default();
        results
            .extras
            .retain(|id| results.readings.series(id).is_none());
    }
    Ok(results)
}
