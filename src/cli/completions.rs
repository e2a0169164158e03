//! `perf-gate completions`.

use std::path::Path;

use clap::Command;
use clap_complete::Shell;

use super::exit::Exit;
use super::output;
use crate::session::Error;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args, all: &Command) -> Result<Exit, Error> {
    // The generator would offer the hidden subcommands too.
    let shown = all
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    let mut program = Command::new("perf-gate")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(shown.cloned());
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, all.get_name(), &mut script);
    // For bash, clap_complete spells a hyphen in the program's name in two ways, and then completes no flag.
    let script = String::from_utf8_lossy(&script).replace("perf__subcmd__gate", "perf__gate");
    let written = output::write(Path::new("-"), |out| out.write_all(script.as_bytes()));
    written
        .map(|()| Exit::Success)
        .map_err(|error| Error::Broken(format!("cannot write the script: {error}")))
}
