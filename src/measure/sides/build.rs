//! Build steps, and what they do to the other side.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::outputs::{self, Outputs, Start};
use super::trees::BuildPolicy;
use super::watch::{Access, Watch};
use super::{Sides, Starter, files, log_name, python};
use crate::measure::process::Launcher;
use crate::model::text::stable_hash;
use crate::model::{Abort, Benchmark, Command, Env, Part, Side};

/// A build step that is done on one side. Benchmarks often share one.
pub struct Build {
    pub side: Side,
    command: Command,
    env: Env,
    failure: Option<String>,
    /// The file that lets later checks skip it, in a cached checkout. It holds the outputs.
    stamp: Option<PathBuf>,
    /// What it wrote outside its checkout. That is only looked for in a cached checkout.
    pub outputs: Outputs,
    /// The edited files that it opened, if it ran in this check.
    access: Option<Access>,
}

/// What a later check needs to know of a build in a cached checkout.
#[derive(Serialize, Deserialize)]
struct Stamp {
    /// A bisection runs one commit on either side.
    was_base: bool,
    outputs: Outputs,
}

impl Build {
    /// Whether this is a benchmark's build step.
    pub fn is_of(&self, benchmark: &Benchmark) -> bool {
        benchmark.build.as_ref() == Some(&self.command) && benchmark.env == self.env
    }

    fn forget_stamp(&self) {
        if let Some(stamp) = &self.stamp {
            fs::remove_file(stamp).ok();
        }
    }
}

impl Sides<'_> {
    /// Runs a benchmark's build step, unless the same step is done. Gives its failure, if any.
    pub fn build(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        starter: Starter,
    ) -> Result<Option<String>, Abort> {
        let Some(command) = &benchmark.build else {
            return Ok(None);
        };
        if let Some(done) = self.build_of(side, benchmark) {
            return Ok(done.failure.clone());
        }
        let tree = self.trees.of(side);
        let stamp = match &tree.build_policy {
            BuildPolicy::Never => return Ok(None),
            BuildPolicy::Always => None,
            BuildPolicy::Once(stamps) => {
                let key = format!(
                    "{command:?} {:?} {:?} {:?}",
                    tree.plan.dir, tree.plan.env, benchmark.env
                );
                Some(stamps.join(format!("{:016x}", stable_hash(key))))
            }
        };
        let stored = stamp
            .as_ref()
            .and_then(|it| serde_json::from_slice(&fs::read(it).ok()?).ok())
            .filter(|stored| self.still_holds(stored, side, benchmark));
        let mut build = Build {
            side,
            command: command.clone(),
            env: benchmark.env.clone(),
            failure: None,
            stamp,
            outputs: Outputs::new(),
            access: None,
        };
        match stored {
            Some(Stamp { outputs, .. }) => build.outputs = outputs,
            None => self.run_build(&mut build, benchmark, starter)?,
        }
        if side == Side::Head && build.failure.is_none() {
            build.failure = self.same_sources(&build, benchmark);
        }
        let failure = build.failure.clone();
        self.builds.push(build);
        Ok(failure)
    }

    /// Whether an earlier build can stand for this one. Only the checkout itself is sure to be as it was.
    fn still_holds(&self, stamp: &Stamp, side: Side, benchmark: &Benchmark) -> bool {
        let roots = self.trees.roots();
        let mut products = stamp
            .outputs
            .iter()
            .filter(|(path, _)| {
                // Other files in a checkout are most likely logs, or the user's own edits during the build.
                let is_outside = !roots.iter().any(|root| path.starts_with(root));
                (is_outside || files::is_code(path)) && !python::is_metadata(path)
            })
            .peekable();
        let mut templates = self
            .trees
            .of(side)
            .plan
            .env
            .values()
            .chain(benchmark.env.values());
        let may_depend_on_side = products.peek().is_some()
            || templates.any(|template| template.parts().contains(&Part::Side));
        if may_depend_on_side && stamp.was_base != (side == Side::Base) {
            return false;
        }
        products.all(|(path, built)| files::fingerprint(path) == Some(*built))
    }

    fn build_of(&self, side: Side, benchmark: &Benchmark) -> Option<&Build> {
        self.builds
            .iter()
            .find(|build| build.side == side && build.is_of(benchmark))
    }

    fn run_build(
        &mut self,
        build: &mut Build,
        benchmark: &Benchmark,
        starter: Starter,
    ) -> Result<(), Abort> {
        let side = build.side;
        // If this build fails halfway, the one before it is spoilt too.
        build.forget_stamp();
        let tree = self.trees.of(side).clone();
        log::info!("building {} in {}", benchmark.name, tree.plan.dir.display());
        let is_suspect = |other: &Build| {
            other.access.is_some()
                && (!other.outputs.is_empty() || !self.foreign_sources(other).is_empty())
        };
        if tree.is_cached()
            || self
                .builds
                .iter()
                .any(|other| other.side != side && is_suspect(other))
        {
            self.touch_edited_files(side);
        }
        self.plan_to_retarget(side, benchmark, starter.launcher);

        let step = self.step(side, benchmark, &build.command);
        let start = Start::now()?;
        let watch = self.watch_edited_files(side, benchmark);
        let log = format!("{}.build", log_name(side, &benchmark.name));
        let result = super::run(&step, log, starter, "its build");
        build.access = Some(watch.map(Watch::finish).unwrap_or_default());
        if tree.is_cached() {
            build.outputs = outputs::since(
                start,
                &self.trees,
                &tree,
                benchmark,
                &self.environment(side, benchmark),
            );
            if build.outputs.keys().any(|path| files::is_code(path)) {
                self.plan_to_restore(side, benchmark, |it| it.build.as_ref(), starter.launcher);
            }
        }
        build.failure = result?;
        if self.trees.is_working_tree(side) {
            self.mark_as_restored(&step, starter.launcher);
        }
        if build.failure.is_none()
            && self.foreign_sources(build).is_empty()
            && let Some(stamp) = &build.stamp
            && let Ok(contents) = serde_json::to_vec(&Stamp {
                was_base: side == Side::Base,
                outputs: build.outputs.clone(),
            })
        {
            fs::write(stamp, contents)?;
        }
        Ok(())
    }

    /// Makes a side's edited files newer than anything that the other side's build wrote.
    ///
    /// If the two share an output, `make` would otherwise find it up to date, and nothing would
    /// show that it is the other side's.
    fn touch_edited_files(&self, side: Side) {
        // The clock of files ticks every few milliseconds, so the present may not yet be newer.
        std::thread::sleep(std::time::Duration::from_millis(10));
        for path in &self.trees.edited {
            let path = self.trees.of(side).root.join(path);
            if path.is_file() && !path.is_symlink() {
                File::open(path)
                    .and_then(|file| file.set_modified(SystemTime::now()))
                    .ok();
            }
        }
    }

    fn watch_edited_files(&mut self, side: Side, benchmark: &Benchmark) -> Option<Watch> {
        let roots = self.trees.roots();
        let edited = self
            .trees
            .edited
            .iter()
            .filter(|path| !files::is_never_run(path));
        let paths: Vec<_> = edited
            .flat_map(|path| roots.iter().map(move |root| root.join(path)))
            .collect();
        if paths.is_empty() {
            return None;
        }
        self.start_watch(paths, &self.environment(side, benchmark).variables)
    }

    /// The edited files that a build opened in another checkout, and not in its own.
    fn foreign_sources<'b>(&self, build: &'b Build) -> Vec<&'b PathBuf> {
        let Some(access) = &build.access else {
            return Vec::new();
        };
        let tree = self.trees.of(build.side);
        let is_foreign = |path: &&PathBuf| {
            self.trees
                .counterpart(path, tree)
                .is_some_and(|own| !access.opened.contains(&own) && !files::are_equal(path, &own))
        };
        access.opened.iter().filter(is_foreign).collect()
    }

    /// A message if the two sides' builds both read one checkout's version of an edited file.
    fn same_sources(&self, head: &Build, benchmark: &Benchmark) -> Option<String> {
        let base = self.build_of(
            Side::Base,
            self.trees.of(Side::Base).plan.benchmark(&benchmark.name)?,
        )?;
        for (build, other) in [(base, head), (head, base)] {
            let opened_by_other = &other.access.as_ref()?.opened;
            if let Some(path) = self
                .foreign_sources(build)
                .into_iter()
                .filter(|it| opened_by_other.contains(*it))
                .min()
            {
                return Some(format!(
                    "both sides were built from the same code: the {}'s build read {}, and not its own version of that file\n\
                     Name the sources by paths from the config's folder, or by $PERF_GATE_ROOT.",
                    build.side,
                    path.display()
                ));
            }
        }
        None
    }

    /// For a benchmark whose sides overwrite each other's output: no later check may reuse its builds.
    pub(super) fn distrust_builds(&mut self, benchmark: &Benchmark, launcher: &Launcher) {
        for build in self.builds.iter().filter(|build| !build.outputs.is_empty()) {
            build.forget_stamp();
        }
        if !self.trees.is_working_tree(Side::Head) {
            self.plan_to_restore(Side::Head, benchmark, |it| it.build.as_ref(), launcher);
        }
    }
}
