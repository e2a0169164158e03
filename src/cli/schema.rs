//! `perf-gate schema`.

use std::path::Path;

use super::exit::Exit;
use super::output;
use crate::config;
use crate::session::Error;

pub fn run() -> Result<Exit, Error> {
    output::write(Path::new("-"), |out| {
        writeln!(out, "{:#}", config::json_schema().as_value())
    })
    .map_err(|error| Error::Broken(format!("cannot write the schema: {error}")))?;
    Ok(Exit::Success)
}
