//! The file that the tracer writes for each process. Memory does not grow with its events.
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `perf-gate-trace 1 ORIGIN` | the header, with the wall clock's nanoseconds, from which times count |
//! | `op SLOT kernel REGISTERS SHARED GRID BLOCK SYMBOL` | defines an operation; a shape is three numbers |
//! | `op SLOT copy BYTES IS_PAGEABLE DIRECTION`, `op SLOT sync NAME`, `op SLOT allocation NAME` | the same |
//! | `e SLOT CORRELATION START DURATION` | one use of the slot's latest operation |
//! | `range BEFORE LAST NAME` | an NVTX range, around the calls after `BEFORE` and up to `LAST` |
//! | `busy`, `whole` | work has been started; all work so far is in the file |
//! | `captured NAME` | an NVTX range lay within the capture of a graph |
//! | `device-graph` | a graph was made for launches from the device |
//! | `fault CAUSE` | the trace cannot be used |

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::{self, BufRead, Read, Seek};
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use super::Results;
use super::summary::traced;
use crate::model::{
    Event, LaunchShape, MetricId, Operation, OperationKind, Trace, Unit, Wildcard, Work, symbol,
};

/// The most events that are kept for an explanation. A steady loop shows in far fewer.
const MOST_EVENTS: usize = 300_000;
/// The most occurrences of ranges that are read.
const MOST_RANGES: usize = 1_000_000;
const LONGEST_LINE: u64 = 1 << 16;

/// Why a trace cannot be used. Each text follows "its trace".
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("is empty: no process of it used CUDA where the tracer could see it")]
    NoCuda,
    #[error("is empty: no kernel ran, or another profiler took CUPTI's records")]
    NoKernels,
    #[error("is cut short: a process was killed, or ended before its kernels did")]
    Cut,
    #[error(
        "needs libcupti, which was not found; install the CUDA toolkit's CUPTI or the wheel nvidia-cuda-cupti, or set CUDA_HOME"
    )]
    NoCupti,
    #[error("cannot be made while another profiler is in the process")]
    Rival,
    #[error(
        "lacks some kernels: they never ended, CUPTI dropped them or their times, or another profiler took their records"
    )]
    Incomplete,
    #[error("cannot be made: CUPTI gave the {0}; is it of a later CUDA than the driver?")]
    Cupti(String),
    #[error("has no NVTX range that `ranges` matches{0}")]
    NoRanges(String),
    #[error("has over {MOST_RANGES} occurrences of its `ranges`")]
    TooManyRanges,
    #[error("is damaged at line {0}")]
    Damaged(usize),
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether the program has simply given the GPU nothing to do.
    pub fn is_for_want_of_work(&self) -> bool {
        matches!(self, Self::NoCuda | Self::NoKernels)
    }
}

/// What to take from a trace.
#[derive(Debug, Clone, Default)]
pub struct Options<'a> {
    /// The NVTX ranges whose work is wanted.
    pub ranges: &'a [Wildcard],
    /// Only the events that start within these nanoseconds of the wall clock count, if this is set.
    pub window: Option<Range<u64>>,
    /// Whether the profile and the last events are wanted.
    pub keeps_events: bool,
}

/// The correlation ids within one occurrence of a range, and its work.
struct Occurrence {
    before: u32,
    last: u32,
    work: Work,
}

/// Calls `take` with the number and the text of each line. A last line with no end is cut short.
fn for_each_line(
    mut input: impl BufRead,
    mut take: impl FnMut(usize, &str) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if input
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)?
            == 0
        {
            break;
        }
        let text = line.strip_suffix(b"\n").ok_or(Error::Cut)?;
        take(number, &String::from_utf8_lossy(text))?;
    }
    Ok(())
}

/// Takes the next word of a line.
fn next<T: FromStr>(line: &mut &str) -> Option<T> {
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    *line = rest;
    word.parse().ok()
}

fn operation(line: &str) -> Option<Operation> {
    let (kind, mut rest) = line.split_once(' ')?;
    let rest = &mut rest;
    let (mut shape, mut bytes, mut is_pageable) = (LaunchShape::default(), 0, false);
    let kind = match kind {
        "kernel" => {
            shape = LaunchShape {
                registers: next(rest)?,
                shared: next(rest)?,
                grid: [next(rest)?, next(rest)?, next(rest)?],
                block: [next(rest)?, next(rest)?, next(rest)?],
            };
            OperationKind::Kernel
        }
        "copy" => {
            bytes = next(rest)?;
            is_pageable = next::<u8>(rest)? != 0;
            OperationKind::Copy
        }
        "sync" => OperationKind::Sync,
        "allocation" => OperationKind::Allocation,
        _ => return None,
    };
    let name = symbol::normalised(rest).into();
    Some(Operation {
        kind,
        name,
        shape,
        bytes,
        is_pageable,
    })
}

/// The occurrences of the wanted ranges. A range is written when it ends, so this takes a pass of its own.
fn occurrences(
    input: impl BufRead,
    wanted: &[Wildcard],
) -> Result<BTreeMap<String, Vec<Occurrence>>, Error> {
    let mut all: BTreeMap<String, Vec<Occurrence>> = BTreeMap::new();
    let mut count = 0;
    for_each_line(input, |number, line| {
        let Some(mut rest) = line.strip_prefix("range ") else {
            return Ok(());
        };
        let (before, last) = next(&mut rest)
            .zip(next(&mut rest))
            .ok_or(Error::Damaged(number))?;
        if wanted.iter().any(|glob| glob.matches(rest)) {
            all.entry(rest.into()).or_default().push(Occurrence {
                before,
                last,
                work: Work::default(),
            });
            count += 1;
        }
        if count > MOST_RANGES {
            Err(Error::TooManyRanges)
        } else {
            Ok(())
        }
    })?;
    for of_name in all.values_mut() {
        of_name.sort_by_key(|it| (it.before, std::cmp::Reverse(it.last)));
        // A range within another of its name, as in a recursive function, is part of that one.
        of_name.dedup_by(|inner, outer| inner.before < outer.last && inner.last <= outer.last);
    }
    Ok(all)
}

/// The state of the pass that reads the events.
struct Reader<'a> {
    options: &'a Options<'a>,
    origin: u64,
    slots: HashMap<u16, Arc<Operation>>,
    /// The occurrences of the ranges of all names, by their starts, each with the latest end so far.
    ranges: Vec<(String, Occurrence, u32)>,
    /// The lowest and the highest correlation id within the window.
    correlations: (u32, u32),
    events: VecDeque<Event>,
    trace: Trace,
}

impl Reader<'_> {
    /// Takes in a line other than a mark. Gives `None` if it is damaged.
    fn take(&mut self, keyword: &str, mut rest: &str) -> Option<()> {
        match keyword {
            "perf-gate-trace" => self.origin = rest.strip_prefix("1 ")?.parse().ok()?,
            "op" => drop(
                self.slots
                    .insert(next(&mut rest)?, Arc::new(operation(rest)?)),
            ),
            "e" => {
                let event = Event {
                    operation: self.slots.get(&next(&mut rest)?)?.clone(),
                    correlation: next(&mut rest)?,
                    start: next(&mut rest)?,
                    duration: next(&mut rest)?,
                };
                event.start.checked_add(event.duration)?;
                self.add(event);
            }
            "range" => {}
            "captured" if self.options.ranges.iter().any(|it| it.matches(rest)) => {
                _ = self.trace.warnings.insert(format!(
                    "the range `{rest}` lies within the capture of a graph, and so holds none of its replays; put it around the replay"
                ));
            }
            "captured" => {}
            "device-graph" => {
                let warning =
                    "it makes a graph for launches from the device, whose work no trace shows";
                self.trace.warnings.insert(warning.into());
            }
            _ => return None,
        }
        Some(())
    }

    fn add(&mut self, event: Event) {
        let time = self.origin.saturating_add(event.start);
        if self
            .options
            .window
            .as_ref()
            .is_some_and(|window| !window.contains(&time))
        {
            return;
        }
        self.trace.work.add(&event);
        let (first, last) = self.correlations;
        self.correlations = (first.min(event.correlation), last.max(event.correlation));
        let started = self
            .ranges
            .partition_point(|(_, it, _)| it.before < event.correlation);
        for (name, occurrence, latest_end) in self.ranges[..started].iter_mut().rev() {
            if *latest_end < event.correlation {
                break;
            }
            if event.correlation <= occurrence.last {
                occurrence.work.add(&event);
                if self.options.keeps_events {
                    self.trace
                        .range_profiles
                        .entry(name.clone())
                        .or_default()
                        .add(&event);
                }
            }
        }
        if self.options.keeps_events {
            self.trace.profile.add(&event);
            if self.events.len() == MOST_EVENTS {
                self.events.pop_front();
            }
            self.events.push_back(event);
        }
    }
}

/// Reads the trace of one process, which must be whole.
pub fn read(mut input: impl BufRead + Seek, options: &Options) -> Result<Trace, Error> {
    let mut ranges = Vec::new();
    if !options.ranges.is_empty() {
        for (name, of_name) in occurrences(&mut input, options.ranges)? {
            ranges.extend(of_name.into_iter().map(|it| (name.clone(), it, 0)));
        }
        input.rewind()?;
    }
    ranges.sort_by_key(|(_, it, _)| it.before);
    let mut latest = 0;
    for (_, occurrence, latest_end) in &mut ranges {
        latest = latest.max(occurrence.last);
        *latest_end = latest;
    }

    let mut reader = Reader {
        options,
        origin: 0,
        slots: HashMap::new(),
        ranges,
        correlations: (u32::MAX, 0),
        events: VecDeque::new(),
        trace: Trace::default(),
    };
    let mut is_whole = false;
    for_each_line(input, |number, line| {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("busy", _) => is_whole = false,
            ("whole", _) => is_whole = true,
            ("fault", "no-cupti") => return Err(Error::NoCupti),
            ("fault", "rival") => return Err(Error::Rival),
            ("fault", "dropped" | "unreported" | "untimed") => return Err(Error::Incomplete),
            ("fault", cause) => return Err(Error::Cupti(cause.into())),
            (keyword, rest) => {
                reader.take(keyword, rest).ok_or(Error::Damaged(number))?;
                // A process that has done nothing yet has nothing to lose.
                is_whole |= number == 1;
            }
        }
        Ok(())
    })?;
    if !is_whole {
        return Err(Error::Cut);
    }

    let mut trace = reader.trace;
    for (name, occurrence, _) in reader.ranges {
        let (first, last) = reader.correlations;
        if options.window.is_none() || occurrence.last >= first && occurrence.before <= last {
            trace.ranges.entry(name).or_default().push(occurrence.work);
        }
    }
    trace.events = reader.events.into();
    trace
        .events
        .sort_by_key(|event| (event.correlation, event.start));
    Ok(trace)
}

/// The results of `format = "gpu"`: one for the whole run, or one for each name of a range.
pub fn results(processes: &[Trace], ranges: &[Wildcard]) -> Result<Results, Error> {
    let mut samples: BTreeMap<&str, Vec<Work>> = BTreeMap::new();
    if !ranges.is_empty() {
        for (name, occurrences) in processes.iter().flat_map(|trace| &trace.ranges) {
            samples.entry(name).or_default().extend(occurrences);
        }
    } else {
        let sum = |of: fn(&Work) -> f64| processes.iter().map(|trace| of(&trace.work)).sum();
        let all = Work {
            gpu_seconds: sum(|it| it.gpu_seconds),
            launches: sum(|it| it.launches),
            copied_bytes: sum(|it| it.copied_bytes),
            syncs: sum(|it| it.syncs),
        };
        samples.insert("", vec![all]);
    }
    let warnings = BTreeSet::from_iter(processes.iter().flat_map(|it| it.warnings.clone()));
    if samples.is_empty() {
        return Err(Error::NoRanges(
            warnings.iter().flat_map(|it| ["; ", it]).collect(),
        ));
    }
    let mut results = Results {
        warnings: Vec::from_iter(warnings),
        ..Results::default()
    };
    for glob in ranges
        .iter()
        .filter(|glob| !samples.keys().any(|name| glob.matches(name)))
    {
        results.warnings.push(format!(
            "`{glob}` in `ranges` matches no NVTX range that was closed"
        ));
    }
    for (name, works) in samples {
        let of = |figure: fn(&Work) -> f64| Vec::from_iter(works.iter().map(figure));
        let unit = |text: &str| text.parse::<Unit>().expect("a valid unit");
        for (metric, samples, unit) in [
            ("gpu_time", of(|it| it.gpu_seconds), Unit::seconds()),
            ("launches", of(|it| it.launches), unit("launches")),
            ("copied_bytes", of(|it| it.copied_bytes), unit("B")),
            ("syncs", of(|it| it.syncs), unit("syncs")),
        ] {
            results
                .readings
                .insert(MetricId::new(name, metric), traced(&samples, &unit));
        }
    }
    Ok(results)
}
