//! Points the user's environment at the working tree again, after another commit has had it.
//!
//! The watchdog holds a copy of what is left to do, so that this also happens after SIGKILL.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::python;
use super::trees::Tree;
use crate::measure::command::prepared;
use crate::model::{Benchmark, Command};

/// A command that gives no figures, such as a build, with all that it takes to start it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    /// The command as the config has it.
    pub text: String,
    /// What it is for when a [`Restoration`] runs it. This follows "to".
    pub purpose: String,
    pub timeout: Duration,
    /// What the config sets for it. Two steps that agree in this and in their text and folder are the same.
    configured: String,
    program: OsString,
    args: Vec<OsString>,
    dir: PathBuf,
    #[serde(with = "as_pairs")]
    pub variables: BTreeMap<OsString, OsString>,
}

/// JSON's keys are text, which a variable's name need not be.
mod as_pairs {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, OsString};

    type Variables = BTreeMap<OsString, OsString>;

    pub fn serialize<S: Serializer>(
        variables: &Variables,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(variables)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Variables, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}

impl Step {
    /// One of a benchmark's commands, in a checkout.
    pub fn new(
        command: &Command,
        tree: &Tree,
        environment: Environment,
        benchmark: &Benchmark,
    ) -> Self {
        let dir = tree.dir();
        let process = prepared(&command.with_output(""), &dir);
        Self {
            text: command.to_string(),
            purpose: "restore the working tree's code".into(),
            timeout: benchmark.build_timeout,
            configured: format!("{:?}", benchmark.env),
            program: process.get_program().into(),
            args: process.get_args().map(OsString::from).collect(),
            dir,
            variables: environment.variables,
        }
    }

    /// Whether running one of the two makes running the other needless.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.text, &self.dir, &self.configured) == (&other.text, &other.dir, &other.configured)
    }

    /// The process to start.
    pub fn command(&self) -> process::Command {
        let mut command = process::Command::new(&self.program);
        command
            .args(&self.args)
            .current_dir(&self.dir)
            .env_clear()
            .envs(&self.variables);
        command
    }
}

/// What is still needed to give the user's environment back to the working tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Restoration {
    /// The command that stops a running server, and the working tree's builds and activations that must run again.
    steps: Vec<Step>,
    /// Folders of Python packages, each with a cached checkout that they may name, and the working tree.
    installs: BTreeSet<(PathBuf, PathBuf, PathBuf)>,
}

impl Restoration {
    /// The steps that are still to be run.
    pub fn steps(&self) -> Vec<Step> {
        self.steps.clone()
    }

    /// Adds a step, unless it is there already.
    pub fn add_step(&mut self, step: Step) {
        self.forget(&step);
        self.steps.push(step);
    }

    /// Adds a step that is to run before all others.
    pub fn add_first_step(&mut self, step: Step) {
        self.steps.insert(0, step);
    }

    /// Notes that a step has been run.
    pub fn forget(&mut self, step: &Step) {
        self.steps.retain(|other| !other.is_same_as(step));
    }

    /// Notes that editable installs in `sites` may name `checkout`, and should name `working_tree`.
    pub fn add_installs(&mut self, sites: Vec<PathBuf>, checkout: &Path, working_tree: &Path) {
        self.installs.extend(
            sites
                .into_iter()
                .map(|site| (site, checkout.into(), working_tree.into())),
        );
    }

    /// Does all that is left, with no launcher. A step that outlasts `wait` goes on by itself.
    ///
    /// Gives a warning for each step that is not known to have succeeded.
    pub fn run_detached(self, wait: Duration) -> Vec<String> {
        for (site, checkout, working_tree) in &self.installs {
            python::retarget(site, checkout, working_tree);
        }
        let start = Instant::now();
        let mut warnings = Vec::new();
        for step in self.steps {
            let mut command = step.command();
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0);
            let status = command.spawn().and_then(|mut child| {
                while start.elapsed() < wait && child.try_wait()?.is_none() {
                    std::thread::sleep(Duration::from_millis(10));
                }
                child.try_wait()
            });
            let state = match status {
                Ok(Some(status)) if status.success() => continue,
                Ok(None) => "is still running",
                _ => "failed; run it yourself",
            };
            warnings.push(format!(
                "`{}`, which was to {}, {state}",
                step.text, step.purpose
            ));
        }
        warnings
    }
}
