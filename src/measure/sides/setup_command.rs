//! A command that gives no figures, with all that it takes to start it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::environment::Environment;
use crate::measure::program::prepared;
use crate::measure::trees::Tree;
use crate::model::text::stable_hash;
use crate::plan::{Benchmark, Command};

/// A build, an `activate`, or one of a service's commands.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SetupCommand {
    /// The command as the config has it.
    pub text: String,
    /// What it is for when a restoration runs it. This follows "to".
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

impl SetupCommand {
    /// One of a benchmark's commands, in a checkout.
    pub fn new(
        command: &Command,
        tree: &Tree,
        mut environment: Environment,
        benchmark: &Benchmark,
    ) -> Self {
        if benchmark.activate.as_ref() == Some(command) {
            // `cmake --install` otherwise keeps the other side's file if their times are within a second.
            environment
                .variables
                .insert("CMAKE_INSTALL_ALWAYS".into(), "1".into());
        }
        let dir = tree.dir();
        let process = prepared(&command.with_output(""), &dir);
        Self {
            text: command.to_string(),
            purpose: "restore the working tree's code".into(),
            timeout: benchmark.build_timeout,
            configured: format!("{:?} {:?}", tree.plan.env, benchmark.env),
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

    /// A hash of its text and of what the config sets for it, which is the same in every checkout.
    pub fn recipe(&self) -> u64 {
        stable_hash(format!("{}\0{}", self.text, self.configured))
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
