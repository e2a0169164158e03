//! Makes each side of a pair run its own code, and notices when it does not.
//!
//! Two checkouts are not enough for that. An installed package, a search path or a build's output
//! can lie outside both, or name one of them, and both sides then run the same code and agree.

mod build;
mod environment;
mod files;
mod foreign;
mod guard;
mod outputs;
pub mod python;
mod restore;
mod trees;
mod watch;

use std::time::Duration;

use super::process::{Child, Launcher};
use crate::model::{Abort, Benchmark, Command, Side, VisibleDevices};
use build::Build;
use environment::{Environment, Variables};
use guard::Guard;
pub use restore::Restoration;
pub use restore::Step;
pub use trees::{BuildPolicy, Tree, Trees};
use watch::Watch;

/// After a signal, this is how long perf-gate waits for the working tree to be activated again.
/// A CI runner allows about 7 s for everything.
const WAIT_AFTER_SIGNAL: Duration = Duration::from_secs(3);

/// How the processes of one step are started.
#[derive(Clone, Copy)]
pub struct Starter<'a> {
    pub launcher: &'a Launcher,
    /// The UUIDs of the GPUs that they may see.
    pub gpus: &'a [String],
}

/// The state of both sides during one check.
pub struct Sides<'a> {
    pub trees: Trees<'a>,
    builds: Vec<Build>,
    /// The `activate` command that ran last.
    active: Option<Step>,
    guard: Guard,
    /// What is still needed to point the user's environment at the working tree again.
    restoration: Restoration,
    /// What the report should warn of.
    pub warnings: Vec<String>,
}

/// The name of a log: the benchmark's, with the side if that is the base.
pub fn log_name(side: Side, name: &str) -> String {
    match side {
        Side::Head => name.into(),
        Side::Base => format!("{name}.base"),
    }
}

impl<'a> Sides<'a> {
    /// Starts with nothing built or activated.
    pub fn new(trees: Trees<'a>) -> Self {
        Self {
            trees,
            builds: Vec::new(),
            active: None,
            guard: Guard::default(),
            restoration: Restoration::default(),
            warnings: Vec::new(),
        }
    }

    /// The variables of a benchmark's commands on one side.
    pub fn environment(&self, side: Side, benchmark: &Benchmark) -> Environment {
        Environment::new(&self.trees, self.trees.of(side), side, benchmark)
    }

    /// One of a benchmark's commands, ready to run on one side.
    pub fn step(&self, side: Side, benchmark: &Benchmark, command: &Command) -> Step {
        Step::new(
            command,
            self.trees.of(side),
            self.environment(side, benchmark),
            benchmark,
        )
    }

    /// Runs a benchmark's `activate` command, unless that was the last to run. Gives its failure, if any.
    pub fn activate(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        starter: Starter,
    ) -> Result<Option<String>, Abort> {
        let Some(command) = &benchmark.activate else {
            return Ok(None);
        };
        let step = self.step(side, benchmark, command);
        if self
            .active
            .as_ref()
            .is_some_and(|active| active.is_same_as(&step))
        {
            return Ok(None);
        }
        self.active = None;
        if !self.trees.is_working_tree(side) {
            self.plan_to_restore(side, benchmark, |it| it.activate.as_ref(), starter.launcher);
        }
        let log = format!("{}.activate", log_name(side, &benchmark.name));
        let failure = run(&step, log, starter, "its `activate` command")?;
        if failure.is_none() {
            self.mark_as_restored(&step, starter.launcher);
            self.active = Some(step);
        }
        Ok(failure)
    }

    /// Notes that another commit may take over the user's environment, and how to undo that.
    fn plan_to_restore(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        command_of: impl Fn(&Benchmark) -> Option<&Command>,
        launcher: &Launcher,
    ) {
        let tree = &self.trees.working_tree;
        // If the working tree no longer has the command, the other commit's is the best there is.
        let own = tree
            .plan
            .benchmark(&benchmark.name)
            .filter(|own| command_of(own).is_some())
            .unwrap_or(benchmark);
        if let Some(command) = command_of(own) {
            let environment = Environment::new(&self.trees, tree, Side::Head, own);
            self.restoration
                .add_step(Step::new(command, tree, environment, own));
        }
        self.plan_to_retarget(side, benchmark, launcher);
    }

    /// Notes that an editable install may come to name this side's checkout.
    fn plan_to_retarget(&mut self, side: Side, benchmark: &Benchmark, launcher: &Launcher) {
        let tree = self.trees.of(side);
        if tree.is_cached() {
            let mut sites = self.environment(side, benchmark).site_packages;
            sites.retain(|site| !site.starts_with(tree.root));
            self.restoration
                .add_installs(sites, tree.root, self.trees.working_tree.root);
        }
        launcher.after_kill(&self.restoration);
    }

    /// Notes a step that must run even if perf-gate is cancelled or killed, until it is marked as done.
    pub fn insure(&mut self, step: Step, launcher: &Launcher) {
        self.restoration.add_first_step(step);
        launcher.after_kill(&self.restoration);
    }

    /// Runs a step without the launcher, and waits only briefly for it.
    pub fn run_in_a_hurry(&mut self, step: &Step) {
        let mut only = Restoration::default();
        only.add_step(step.clone());
        self.warnings.extend(only.run_detached(WAIT_AFTER_SIGNAL));
    }

    /// Notes that a step has run, and so is no longer owed to the user's environment.
    pub fn mark_as_restored(&mut self, step: &Step, launcher: &Launcher) {
        self.restoration.forget(step);
        launcher.after_kill(&self.restoration);
    }

    /// Starts to watch which side's files the next process run opens, given its benchmarks and variables.
    pub fn watch(&mut self, benchmarks: &[&Benchmark], variables: &Variables) -> Option<Watch> {
        self.trees.base.as_ref()?;
        for benchmark in benchmarks
            .iter()
            .filter(|it| it.shared_gpu && it.service.is_none())
        {
            self.warnings.push(format!(
                "{}: if it measures a server that perf-gate did not start, both sides measure that one server's code; \
                 let a [[service]] start it",
                benchmark.name
            ));
        }
        let files = self
            .guard
            .files_to_watch(&self.trees, &self.builds, benchmarks);
        self.start_watch(files, variables)
    }

    fn start_watch(
        &mut self,
        files: Vec<std::path::PathBuf>,
        variables: &Variables,
    ) -> Option<Watch> {
        match Watch::start(files, variables) {
            Ok(watch) => Some(watch),
            Err(error) => {
                self.warnings.push(format!(
                    "cannot check that each side runs its own code: {error}; raise the limits in /proc/sys/fs/inotify"
                ));
                None
            }
        }
    }

    /// Ends a watch. Gives a message for each benchmark whose sides have now both run the same code.
    pub fn review(
        &mut self,
        watch: Option<Watch>,
        side: Side,
        benchmarks: &[&Benchmark],
        launcher: &Launcher,
    ) -> Vec<Option<String>> {
        let Some(access) = watch.map(Watch::finish) else {
            return vec![None; benchmarks.len()];
        };
        let mut messages = Vec::new();
        for benchmark in benchmarks {
            let Some(foreign) = self.guard.review(&benchmark.name, side, &access) else {
                messages.push(None);
                continue;
            };
            if matches!(foreign.origin, foreign::Origin::Overwritten(_)) {
                self.distrust_builds(benchmark, launcher);
            }
            let environment = self.environment(foreign.to, benchmark);
            messages.push(Some(guard::message(&foreign, benchmark, &environment)));
        }
        messages
    }

    /// Ends the watch of a process that ran both sides. Says whether either may have run the other's code.
    pub fn may_have_run_foreign_code(
        &self,
        watch: Option<Watch>,
        benchmarks: &[&Benchmark],
    ) -> bool {
        let Some(access) = watch.map(Watch::finish) else {
            return false;
        };
        benchmarks
            .iter()
            .any(|it| self.guard.suspects(&it.name, &access))
    }

    /// Leaves the user's environment with the working tree's code, and gives the warnings for the report.
    pub fn finish(mut self, launcher: &Launcher) -> Vec<String> {
        self.warnings.extend(self.guard.warnings());
        let starter = Starter {
            launcher,
            gpus: &[],
        };
        for step in self.restoration.steps() {
            let subject = format!("`{}`, which was to {},", step.text, step.purpose);
            match run(&step, "restore".into(), starter, &subject) {
                Ok(failure) => self.warnings.extend(failure),
                Err(_) => break,
            }
            self.mark_as_restored(&step, launcher);
        }
        // Steps are left only if the launcher has stopped. They then run without it.
        self.warnings
            .extend(self.restoration.run_detached(WAIT_AFTER_SIGNAL));
        self.warnings
    }
}

/// Runs a step. Gives its failure, if any, in a message that starts with `subject`.
pub fn run(
    step: &Step,
    log: String,
    starter: Starter,
    subject: &str,
) -> Result<Option<String>, Abort> {
    let child = Child {
        command: step.command(),
        gpus: starter.gpus,
        visible_devices: VisibleDevices::Uuid,
        spooled: false,
        log,
    };
    Ok(starter
        .launcher
        .run(child, step.timeout)?
        .success(subject)
        .err())
}
