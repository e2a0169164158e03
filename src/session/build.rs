//! Runs the selected benchmarks' build steps, and measures nothing.

use super::commit_files::trusted_settings;
use super::{Error, Project, signals};
use crate::{gate, measure};

/// What came of the builds.
pub struct Built {
    /// How many benchmarks were selected.
    pub selected: usize,
    /// A message for each benchmark whose build failed.
    pub failures: Vec<String>,
}

/// Builds what a check with the same flags would run.
pub fn run(project: &mut Project, thresholds_from: Option<&str>) -> Result<Built, Error> {
    if let Some(revision) = thresholds_from
        && let Some(trusted) = trusted_settings(project, revision)?
    {
        gate::adopt(&mut project.plan, &trusted.plan);
    }
    project.narrow()?;
    let benchmarks = project.selection.benchmarks(&project.plan);
    if benchmarks.is_empty() {
        return Err(Error::Broken(
            "no benchmark was selected; check --filter, --tag and --shard".into(),
        ));
    }
    signals::divert(&project.cancel);
    let logs = project.logs();
    let failures = measure::build(
        &benchmarks,
        &project.plan.dir,
        logs.as_deref(),
        &project.cancel,
    )
    .map_err(Error::Broken)?;
    Ok(Built {
        selected: benchmarks.len(),
        failures,
    })
}
