//! Build steps.

use std::path::{Path, PathBuf};

use super::Failure;
use super::command::prepared;
use super::process::Launcher;
use crate::model::text::stable_hash;
use crate::model::{Benchmark, Cancel, Command};

/// When a checkout's build steps run.
#[derive(Debug, Clone, Default)]
pub enum Building {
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
    building: Building,
    /// A build may depend on the card, as with `-arch=native`.
    subtype: String,
    done: Vec<(Command, Option<String>)>,
}

impl Builds {
    /// For a checkout in which nothing has run yet in this check.
    pub fn new(building: Building, subtype: String) -> Self {
        Self { building, subtype, done: Vec::new() }
    }

    /// Runs an entry's build step, unless the same step has run.
    pub(super) fn ensure(
        &mut self,
        entry: &Benchmark,
        dir: &Path,
        launcher: &Launcher,
    ) -> Result<(), Failure> {
        let Some(build) = &entry.build else { return Ok(()) };
        if let Some((_, failure)) = self.done.iter().find(|(done, _)| done == build) {
            return failure.clone().map_or(Ok(()), |cause| Err(Failure::Benchmark(cause)));
        }
        let stamp = match &self.building {
            Building::Always => None,
            Building::Once(stamps) => Some(
                stamps.join(format!("{:016x}", stable_hash(format!("{build:?} {dir:?} {}", self.subtype)))),
            ),
            Building::Never => return Ok(()),
        };
        if stamp.as_ref().is_some_and(|stamp| stamp.exists()) {
            return Ok(());
        }
        log::info!("building {} in {}", entry.name, dir.display());
        let built = launcher.run(prepared(build, dir, ""), entry.build_timeout, None);
        let built = built.and_then(|finished| finished.success("its build"));
        self.done.push((build.clone(), built.as_ref().err().map(Failure::to_string)));
        built?;
        Ok(stamp.map_or(Ok(()), |stamp| std::fs::write(stamp, ""))?)
    }
}

/// Runs the build steps of some entries, and gives what went wrong with each that failed.
pub fn build(entries: &[&Benchmark], dir: &Path, cancel: &Cancel) -> Vec<String> {
    let (mut builds, launcher) = (Builds::default(), Launcher::new(None, cancel));
    let failure = |entry: &&Benchmark| {
        builds.ensure(entry, dir, &launcher).err().map(|cause| format!("{}: {cause}", entry.name))
    };
    entries.iter().filter_map(failure).collect()
}
