//! `perf-gate init`.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use super::console;
use super::exit::{Error, Exit};
use crate::config;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it
    #[arg(long, value_name = "FILE", default_value = config::FILE_NAME)]
    config: PathBuf,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let path = args.config.display();
    let failed = |error: std::io::Error| match error.kind() {
        ErrorKind::AlreadyExists => Error::Usage(format!("{path} exists already, and is left as it is")),
        _ => Error::Usage(format!("cannot write {path}: {error}")),
    };
    let mut file = std::fs::File::create_new(&args.config).map_err(failed)?;
    if let Err(error) = file.write_all(config::STARTER.as_bytes()) {
        std::fs::remove_file(&args.config).ok();
        return Err(failed(error));
    }
    console::print(&format!("Wrote {path}. Next: `perf-gate rebaseline`, then `perf-gate check`.\n"));
    Ok(Exit::Success)
}
