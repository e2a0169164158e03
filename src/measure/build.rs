//! Build steps.

use std::path::{Path, PathBuf};

use super::Abort;
use super::command::prepared;
use super::process::{Child, Launcher, RunContext};
use crate::model::text::stable_hash;
use crate::model::{Benchmark, Cancel, Command};

/// When a checkout's build steps run.
#[derive(Debug, Clone, Default)]
pub enum BuildPolicy {
    /// In every check.
    #[default]
    Always,
    /// Until they have succeeded, which is noted in this folder.
    Once(PathBuf),
    /// It is built already.
    Never,
}

/// The build steps that have run in one checkout. Benchmarks often share one.
#[derive(Debug, Default)]
pub struct Builds {
    /// A build may depend on the card, as with `-arch=native`.
    subtype: String,
    done: Vec<((PathBuf, Command), Option<String>)>,
}

impl Builds {
    /// Starts with no build step done.
    pub fn new(subtype: String) -> Self {
        Self {
            subtype,
            done: Vec::new(),
        }
    }

    /// Runs an entry's build step, unless the same step has run. Gives what went wrong with it, if anything did.
    pub(super) fn ensure(
        &mut self,
        benchmark: &Benchmark,
        policy: &BuildPolicy,
        context: &RunContext,
    ) -> Result<Option<String>, Abort> {
        let Some(build) = &benchmark.build else {
            return Ok(None);
        };
        let key = (context.dir.to_owned(), build.clone());
        if let Some((_, failure)) = self.done.iter().find(|(done, _)| *done == key) {
            return Ok(failure.clone());
        }
        let stamp = match policy {
            BuildPolicy::Always => None,
            BuildPolicy::Once(stamps) => Some(stamps.join(format!(
                "{:016x}",
                stable_hash(format!("{build:?} {:?} {}", context.dir, self.subtype))
            ))),
            BuildPolicy::Never => return Ok(None),
        };
        if stamp.as_ref().is_some_and(|stamp| stamp.exists()) {
            return Ok(None);
        }
        log::info!("building {} in {}", benchmark.name, context.dir.display());
        let child = Child {
            command: prepared(build, context.dir, ""),
            gpus: context.gpus,
            spooled: false,
            log: format!("{}.build", context.log),
        };
        let failure = context
            .launcher
            .run(child, benchmark.build_timeout)?
            .success("its build")
            .err();
        stamp
            .filter(|_| failure.is_none())
            .map_or(Ok(()), |stamp| std::fs::write(stamp, ""))?;
        self.done.push((key, failure.clone()));
        Ok(failure)
    }
}

/// Runs the build steps of some entries, and gives what went wrong with each that failed.
pub fn build(
    benchmarks: &[&Benchmark],
    dir: &Path,
    logs: Option<&Path>,
    cancel: &Cancel,
) -> Result<Vec<String>, String> {
    let (mut builds, launcher) = (
        Builds::default(),
        Launcher::new(cancel, logs).map_err(|failure| failure.to_string())?,
    );
    let mut failures = Vec::new();
    for benchmark in benchmarks {
        let context = RunContext {
            launcher: &launcher,
            dir,
            gpus: &[],
            cache: dir,
            log: benchmark.name.clone(),
        };
        let failure = builds
            .ensure(benchmark, &BuildPolicy::Always, &context)
            .map_err(|failure| failure.to_string())?;
        failures.extend(failure.map(|cause| format!("{}: {cause}", benchmark.name)));
    }
    Ok(failures)
}
