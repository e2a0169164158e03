//! Gives each side of a pair what it needs to run its own code: its variables, its builds and its
//! turn at a shared install. It has their commands recorded, and leaves the user's environment as it was.

mod build;
mod environment;
mod named_paths;
pub mod python;
mod recording;
mod restore;
mod setup_command;

use std::collections::HashMap;
use std::time::Duration;

use super::Variables;
use super::inputs::{Inputs, Ledger, Role};
use super::process::{Child, Launcher};
use super::record::Recorder;
use super::trees::Trees;
use crate::model::Side;
use crate::plan::{Abort, Benchmark, Command, VisibleDevices};
use build::Build;
use environment::Environment;
use recording::Recording;
pub use recording::{Recorders, Reviewed};
pub use restore::Restoration;
pub use setup_command::SetupCommand;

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
    active: Option<SetupCommand>,
    pub inputs: Inputs<'a>,
    recording: Recording,
    /// What is known of each side's earlier builds, once a pair has begun.
    ledgers: HashMap<Side, Ledger>,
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
            inputs: Inputs::new(trees.clone()),
            recording: Recording::new(&trees),
            ledgers: HashMap::new(),
            trees,
            builds: Vec::new(),
            active: None,
            restoration: Restoration::default(),
            warnings: Vec::new(),
        }
    }

    /// The variables of a benchmark's commands on one side.
    pub fn environment(&self, side: Side, benchmark: &Benchmark) -> Environment {
        Environment::new(&self.trees, self.trees.of(side), side, benchmark)
    }

    /// One of a benchmark's commands, ready to run on one side.
    pub fn step(&self, side: Side, benchmark: &Benchmark, command: &Command) -> SetupCommand {
        SetupCommand::new(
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
        // Even the working tree's own command leaves nothing installed if a signal stops it halfway.
        self.restoration
            .add_step(self.in_working_tree(benchmark, |it| it.activate.as_ref()));
        self.plan_to_retarget(side, benchmark, starter.launcher);
        self.inputs.note_servers(benchmark, Role::Activate);
        let failure = self
            .run_step(side, Role::Activate, benchmark, &step, starter)?
            .failure;
        self.mark_as_restored(&step, starter.launcher);
        if failure.is_none() {
            self.active = Some(step);
        }
        Ok(failure)
    }

    /// The working tree's version of one of a benchmark's commands.
    fn in_working_tree(
        &self,
        benchmark: &Benchmark,
        command_of: impl Fn(&Benchmark) -> Option<&Command>,
    ) -> SetupCommand {
        let tree = &self.trees.working_tree;
        // If the working tree no longer has the command, the other commit's is the best there is.
        let own = tree
            .plan
            .benchmark(&benchmark.name)
            .filter(|own| command_of(own).is_some())
            .unwrap_or(benchmark);
        let command = command_of(own).expect("the benchmark is about to run this command");
        SetupCommand::new(
            command,
            tree,
            Environment::new(&self.trees, tree, Side::Head, own),
            own,
        )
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
    pub fn insure(&mut self, step: SetupCommand, launcher: &Launcher) {
        self.restoration.add_first_step(step);
        launcher.after_kill(&self.restoration);
    }

    /// Runs a step without the launcher, and waits only briefly for it.
    pub fn run_in_a_hurry(&mut self, step: &SetupCommand) {
        let mut only = Restoration::default();
        only.add_step(step.clone());
        self.warnings.extend(only.run_detached(WAIT_AFTER_SIGNAL));
    }

    /// Notes that a step has run, and so is no longer owed to the user's environment.
    pub fn mark_as_restored(&mut self, step: &SetupCommand, launcher: &Launcher) {
        self.restoration.forget(step);
        launcher.after_kill(&self.restoration);
    }

    /// Leaves the user's environment with the working tree's code, and gives the warnings for the report.
    pub fn finish(mut self, launcher: &Launcher) -> Vec<String> {
        let starter = Starter {
            launcher,
            gpus: &[],
        };
        for step in self.restoration.steps() {
            let subject = format!("`{}`, which was to {},", step.text, step.purpose);
            match run(&step, "restore".into(), starter, &subject, None) {
                Ok(failure) => self.warnings.extend(failure),
                Err(_) => break,
            }
            self.mark_as_restored(&step, launcher);
        }
        // Steps are left only if the launcher has stopped. They then run without it.
        let restoration = std::mem::take(&mut self.restoration);
        self.warnings
            .extend(restoration.run_detached(WAIT_AFTER_SIGNAL));
        launcher.after_kill(&self.restoration);
        self.save_ledgers();
        self.warnings
    }
}

/// Runs a step. Gives its failure, if any, in a message that starts with `subject`.
pub fn run(
    step: &SetupCommand,
    log: String,
    starter: Starter,
    subject: &str,
    recorder: Option<&Recorder>,
) -> Result<Option<String>, Abort> {
    let child = Child {
        command: step.command(),
        gpus: starter.gpus,
        visible_devices: VisibleDevices::Uuid,
        spooled: false,
        log,
        recorder,
    };
    Ok(starter
        .launcher
        .run(child, step.timeout)?
        .success(subject)
        .err())
}
