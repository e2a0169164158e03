//! `--results`: measurements that are read from files.

use std::path::Path;

use super::{Error, Options, machine};
use crate::formats::Results;
use crate::measure::files;
use crate::model::{Conditions, MAX_METRICS, Measurements, Reader, Reading};

/// The id of a result that names no benchmark. A file's name would differ from run to run.
const UNNAMED: &str = "default";

/// Reads the files, each as one process run, or as the runs that a saved report holds.
pub fn read(options: &Options) -> Result<Measurements, Error> {
    let mut all = Measurements {
        subtype: options.subtype.clone(),
        ..Measurements::default()
    };
    let mut recorded: Option<Conditions> = None;
    let mut counts = Vec::new();
    let mut unmatched = Vec::new();
    for path in &options.results {
        let results = match read_one(path, &options.reader, options.device.as_deref()) {
            Ok(results) => results,
            Err(problem) => {
                all.unreadable.push(problem);
                continue;
            }
        };
        all.unreadable.extend(results.unreadable);
        all.warnings.extend(results.warnings);
        unmatched.push(results.unmatched);
        if options.subtype.is_none()
            && let Some(named) = results.subtype
        {
            let this = named.map_err(|name| {
                Error::Usage(format!(
                    "{} names {name}, which covers several subtypes; give --subtype",
                    path.display()
                ))
            })?;
            let earlier = all.subtype.get_or_insert_with(|| this.clone());
            if *earlier != this {
                return Err(unlike(
                    path,
                    format!("is from {this}, and an earlier file from {earlier}"),
                ));
            }
        }
        if let Some(conditions) = results.conditions {
            // The check that saved this report has already told a lost result from a benchmark left out.
            for (id, reading) in results.readings.iter() {
                if matches!(reading, Reading::Skipped(_)) {
                    all.left_out.insert(id.benchmark.to_string());
                }
            }
            recorded = Some(joined(recorded, conditions).map_err(|how| unlike(path, how))?);
        }
        counts.push(results.readings.len());
        all.readings.absorb(results.readings);
        if all.readings.len() > MAX_METRICS {
            return Err(Error::Broken(format!(
                "the result files are together over the limit of {MAX_METRICS} metrics"
            )));
        }
    }
    all.warnings.extend(unmatched_in_all(&unmatched));
    // Files of different benchmarks share no metric, and runs of the same benchmarks share all.
    let share_all = counts.iter().all(|count| *count == all.readings.len());
    let share_none = counts.iter().sum::<usize>() == all.readings.len();
    if !share_all && !share_none {
        all.warnings
            .insert("some metrics are in only some of the result files".into());
    }
    all.readings.drop_tainted();
    if all.subtype.is_none() {
        let (_, here) = machine::identify(options);
        all.subtype = here.subtype;
        all.conditions = here.conditions;
    }
    if let Some(recorded) = recorded {
        all.conditions = recorded;
    }
    Ok(all)
}

/// Reads one file, or says what is wrong with it. Options that matched nothing are left out of its
/// warnings, for [`unmatched_in_all`] to judge.
pub fn read_one(path: &Path, reader: &Reader, device: Option<&str>) -> Result<Results, String> {
    let placed = |text: String| format!("{}: {text}", path.display());
    let results = files::read(path, reader, device).map_err(placed)?;
    let mut warnings = results.warnings;
    warnings.retain(|warning| !results.unmatched.contains(warning));
    let warnings = warnings.into_iter().map(placed).collect();
    Ok(Results {
        readings: results.readings.named(UNNAMED),
        warnings,
        ..results
    })
}

/// The warnings of the options that matched nothing in any file, given those of each file.
pub fn unmatched_in_all(files: &[Vec<String>]) -> Vec<String> {
    let mut warnings = files.first().cloned().unwrap_or_default();
    warnings.retain(|warning| files.iter().all(|file| file.contains(warning)));
    warnings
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
