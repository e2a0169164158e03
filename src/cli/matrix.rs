//! `perf-gate matrix`.

use std::path::PathBuf;

use super::exit::Exit;
use super::inputs::Inputs;
use super::output::Outputs;
use crate::config;
use crate::session::Error;

#[derive(clap::Args)]
pub struct Args {
    /// The config
    #[arg(long, value_name = "FILE", default_value = config::FILE_NAME)]
    config: PathBuf,
    #[command(flatten)]
    stages: config::StageFlags,
    /// Where to write it; `-` for stdout
    #[arg(long, value_name = "PATH", default_value = "-")]
    json: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let jobs = args.stages.pipeline().jobs(&config::load(&args.config)?)?;
    // On one line, as a step's output must be.
    let outputs = Outputs::open(
        &[(&args.json, |matrix: &serde_json::Value| {
            format!("{matrix}\n")
        })],
        &Inputs::beside(Some(&args.config)),
    )?;
    Ok(outputs.finish(&serde_json::json!({ "include": jobs }), "", Exit::Success))
}
