//! A server that perf-gate starts for the benchmarks that are its clients.

use std::time::Duration;

use regex::Regex;

use super::{Command, Env, VisibleDevices};

/// One `[[service]]`, with the values of one point's axes filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Service {
    /// The name of its table, and then the axes that it uses, as in `engine/model=8b`.
    pub name: String,
    /// The command that runs it.
    pub start: Command,
    /// What shows that it can take requests.
    pub ready: Readiness,
    /// How long that may take.
    pub ready_timeout: Duration,
    /// The command that clears its state before each run of a client.
    pub reset: Option<Command>,
    /// The command that asks it to stop, before signals do.
    pub stop: Option<Command>,
    /// Its own variables, which are set after the config's.
    pub env: Env,
    /// How it is told of its GPUs.
    pub visible_devices: VisibleDevices,
}

impl Service {
    /// The placeholder for the free TCP port that each start gets.
    pub const PORT: &str = "port";

    /// The variables of a service or its client, for a start that has this port.
    pub fn with_port(env: &Env, port: &str) -> Env {
        let mut env = env.clone();
        for value in env.values_mut() {
            *value = value.with(Self::PORT, port);
        }
        env
    }
}

/// The sign that a server is ready.
#[derive(Debug, Clone)]
pub enum Readiness {
    /// A GET of this URL succeeds.
    Url(String),
    /// A line of its output matches.
    LogLine(Regex),
}

impl PartialEq for Readiness {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Url(ours), Self::Url(theirs)) => ours == theirs,
            (Self::LogLine(ours), Self::LogLine(theirs)) => ours.as_str() == theirs.as_str(),
            _ => false,
        }
    }
}
