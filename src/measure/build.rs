//! Build steps.

use std::path::{Path, PathBuf};

use super::Failure;
use super::command::prepared;
use super::process::{Child, Launcher, Place};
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
        Self {
            building,
            subtype,
            done: Vec::new(),
        }
    }

    /// Runs an entry's build step, unless the same step has run. Gives what went wrong with it, if anything did.
    pub(super) fn ensure(
        &mut self,
        entry: &Benchmark,
        place: &Place,
    ) -> Result<Option<String>, Failure> {
        let Some(build) = &entry.build else {
            return Ok(None);
        };
        if let Some((_, failure)) = self.done.iter().find(|(done, _)| done == build) {
            return Ok(failure.clone());
        }
        let stamp = match &self.building {
            Building::Always => None,
            Building::Once(stamps) => Some(stamps.join(format!(
                "{:016x}",
                stable_hash(format!("{build:?} {:?} {}", place.dir, self.subtype))
            ))),
            Building::Never => return Ok(None),
        };
        if stamp.as_ref().is_some_and(|stamp| stamp.exists()) {
            return Ok(None);
        }
        log::info!("building {} in {}", entry.name, place.dir.display());
        let child = Child {
            command: prepared(build, place.dir, ""),
            gpus: place.gpus,
            spooled: false,
            log: format!("{}.build", place.log),
        };
        let failure = place
            .launcher
            .run(child, entry.build_timeout)?
            .success("its build")
            .err();
        stamp
            .filter(|_| failure.is_none())
            .map_or(Ok(()), |stamp| std::fs::write(stamp, ""))?;
        self.done.push((build.clone(), failure.clone()));
        Ok(failure)
    }
}

/// Runs the build steps of some entries, and gives what went wrong with each that failed.
pub fn build(
    entries: &[&Benchmark],
    dir: &Path,
    logs: Option<&Path>,
    cancel: &Cancel,
) -> Result<Vec<String>, String> {
    let (mut builds, launcher) = (
        Builds::default(),
        Launcher::new(cancel, logs).map_err(|failure| failure.to_string())?,
    );
    let mut failures = Vec::new();
    for entry in entries {
        let place = Place {
            launcher: &launcher,
            dir,
            gpus: &[],
            cache: dir,
            log: entry.name.clone(),
        };
        let failure = builds
            .ensure(entry, &place)
            .map_err(|failure| failure.to_string())?;
        failures.extend(failure.map(|cause| format!("{}: {cause}", entry.name)));
    }
    Ok(failures)
}
