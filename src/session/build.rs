//! Runs the selected benchmarks' build steps, and measures nothing.

use super::commit_files::trusted_settings;
use super::measuring::working_root;
use super::{Error, Project, machine, signals};
use crate::measure::{BuildPolicy, Tree, Trees};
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
    let root = working_root(project)?;
    let tree = Tree::new(&root, &project.plan, BuildPolicy::Always);
    // A machine that only builds need not have a working GPU.
    let subtype = machine::identify(&project.options).1.subtype;
    let failures = measure::build(
        &benchmarks,
        Trees::only(tree, subtype, crate::store::cache_dir()),
        logs.as_deref(),
        &project.cancel,
    )
    .map_err(|abort| Error::Broken(abort.to_string()))?;
    Ok(Built {
        selected: benchmarks.len(),
        failures,
    })
}
