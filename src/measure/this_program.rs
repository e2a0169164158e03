//! Starts perf-gate itself again, as the watchdog or as the worker that times kernels.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// This program, with a hidden subcommand. The path still runs when a build step has replaced its file.
pub fn this_program(subcommand: &str) -> Command {
    let mut command = Command::new(format!("/proc/{}/exe", std::process::id()));
    command.arg0("perf-gate").arg(subcommand);
    command
}
