//! `--results`: a run put together from files.

use std::path::Path;

use super::exit::Error;
use super::project::{Args, this_machine};
use crate::formats::{self, Results};
use crate::measure::read_result;
use crate::model::{Conditions, Format, Run};

/// The id of a result that names no benchmark. A file's name would differ from run to run.
const UNNAMED: &str = "default";

/// Reads the files, each as one process run, or as the runs that a saved report holds.
pub fn read(args: &Args) -> Result<Run, Error> {
    let mut run = Run { subtype: args.subtype.clone(), ..Run::default() };
    let mut recorded: Option<Conditions> = None;
    for path in &args.results {
        match read_one(path, args.format) {
            Err(problem) => run.unreadable.push(problem),
            Ok(Results { readings, subtype, conditions, unreadable }) => {
                run.unreadable.extend(unreadable);
                match (&run.subtype, subtype.filter(|_| args.subtype.is_none())) {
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
                run.readings.absorb(readings);
            }
        }
    }
    run.readings.drop_tainted();
    if run.subtype.is_none() {
        let here = this_machine(args).1;
        (run.subtype, run.conditions) = (here.subtype, here.conditions);
    }
    run.conditions = recorded.unwrap_or(run.conditions);
    Ok(run)
}

/// Reads one file, or says what is wrong with it.
pub fn read_one(path: &Path, format: Option<Format>) -> Result<Results, String> {
    let problem = |cause: String| format!("{}: {cause}", path.display());
    let bytes = read_result(path).map_err(|error| problem(error.to_string()))?;
    let results = formats::read(&bytes, format).map_err(|error| problem(error.to_string()))?;
    Ok(Results { readings: results.readings.named(UNNAMED), ..results })
}

fn unlike(path: &Path, how: String) -> Error {
    Error::Usage(format!("{} {how}; they cannot be runs of one measurement", path.display()))
}

/// What holds for the runs of two files together.
fn joined(earlier: Option<Conditions>, this: Conditions) -> Result<Conditions, String> {
    let Some(mut all) = earlier else { return Ok(this) };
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
