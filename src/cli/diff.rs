//! `perf-gate diff`.

use std::path::PathBuf;
use std::slice;

use super::exit::Exit;
use super::inputs::Inputs;
use super::output::Outputs;
use crate::measure::binaries;
use crate::render;
use crate::session::Error;

#[derive(clap::Args)]
pub struct Args {
    /// A cubin, fatbin, object, library or program
    a: PathBuf,
    /// A later build of it
    b: PathBuf,
    /// Write the differences as JSON; `-`, or no path, for stdout
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
    /// Write Markdown that fits a pull request's comment; `-`, or no path, for stdout
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "-")]
    markdown: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let outputs = Outputs::open(
        &[
            (&args.json, render::json),
            (&args.markdown, render::diff::markdown),
        ],
        &Inputs::beside(None).files([args.a.clone(), args.b.clone()]),
    )?;
    let diff = binaries::diff(slice::from_ref(&args.a), slice::from_ref(&args.b))
        .map_err(Error::Broken)?;
    Ok(outputs.finish(&diff, &render::diff::terminal(&diff), Exit::Success))
}
