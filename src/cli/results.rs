//! `--results`: a run put together from files.

use std::path::Path;

use super::exit::Error;
use super::flags::Args;
use super::project::this_machine;
use crate::formats::Results;
use crate::measure::files;
use crate::model::{Conditions, Measurements, Reader};

/// The id of a result that names no benchmark. A file's name would differ from run to run.
const UNNAMED: &str = "default";

/// Reads the files, each as one process run, or as the runs that a saved report holds.
pub fn read(args: &Args) -> Result<Measurements, Error> {
    let mut run = Measurements {
        subtype: args.rig.subtype.clone(),
        ..Measurements::default()
    };
    let mut recorded: Option<Conditions> = None;
    let mut counts = Vec::new();
    for path in &args.results {
        let Results {
            readings,
            subtype,
            conditions,
            unreadable,
            warnings,
        } = match read_one(path, &args.reader, args.rig.device.as_deref()) {
            Ok(results) => results,
            Err(problem) => {
                run.unreadable.push(problem);
                continue;
            }
        };
        run.unreadable.extend(unreadable);
        run.warnings.extend(warnings);
        let vague = |name| {
            Error::Usage(format!(
                "{} names {name}, which is no one subtype; give --subtype",
                path.display()
            ))
        };
        match (
            &run.subtype,
            subtype
                .filter(|_| args.rig.subtype.is_none())
                .transpose()
                .map_err(vague)?,
        ) {
            (Some(earlier), Some(this)) if *earlier != this => {
                return Err(unlike(
                    path,
                    format!("is from {this}, and an earlier file from {earlier}"),
                ));
            }
            (_, this) => run.subtype = run.subtype.or(this),
        }
        if let Some(conditions) = conditions {
            recorded = Some(joined(recorded, conditions).map_err(|how| unlike(path, how))?);
        }
        counts.push(readings.len());
        run.readings.absorb(readings);
    }
    // Files of different benchmarks share nothing, and runs of the same ones share all.
    if counts.iter().any(|count| *count != run.readings.len())
        && counts.iter().sum::<usize>() != run.readings.len()
    {
        run.warnings
            .insert("some metrics are in only some of the result files".into());
    }
    run.readings.drop_tainted();
    if run.subtype.is_none() {
        let here = this_machine(&args.rig).1;
        (run.subtype, run.conditions) = (here.subtype, here.conditions);
    }
    run.conditions = recorded.unwrap_or(run.conditions);
    Ok(run)
}

/// Reads one file, or says what is wrong with it.
pub fn read_one(path: &Path, reader: &Reader, device: Option<&str>) -> Result<Results, String> {
    let placed = |text: String| format!("{}: {text}", path.display());
    let results = files::read(path, reader, device).map_err(placed)?;
    let warnings = results.warnings.into_iter().map(placed).collect();
    Ok(Results {
        readings: results.readings.named(UNNAMED),
        warnings,
        ..results
    })
}

fn unlike(path: &Path, how: String) -> Error {
    Error::Usage(format!(
        "{} {how}; they cannot be runs of one measurement",
        path.display()
    ))
}

/// What holds for the runs of two files together.
fn joined(earlier: Option<Conditions>, this: Conditions) -> Result<Conditions, String> {
    let Some(mut all) = earlier else {
        return Ok(this);
    };
    if !all.clocks.comparable(this.clocks) {
        return Err(format!(
            "has clocks {}, and an earlier file {}",
            this.clocks.describe(),
            all.clocks.describe()
        ));
    }
    if all.card != this.card {
        (all.card, all.facts) = Default::default();
    }
    all.faults.extend(this.faults);
    Ok(all)
}
