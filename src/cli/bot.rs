//! `perf-gate bot`.

use std::path::PathBuf;

use super::exit::Exit;
use super::{console, repository};
use crate::bot;
use crate::model::text::printable;
use crate::session::Error;

#[derive(clap::Args)]
pub struct Args {
    /// What commands start with
    #[arg(long, value_name = "WORD", env = "PERF_GATE_PREFIX", default_value = "/perf-gate", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prefix: String,
    /// Where `rebaseline` also writes its patch, when it cannot push
    #[arg(long, value_name = "PATH")]
    patch: Option<PathBuf>,
    #[command(flatten)]
    repository: repository::Args,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    if let Some(patch) = &args.patch {
        args.repository.inputs().refuse_overwrite(patch)?;
    }
    let context = args.repository.connect()?;
    let account = bot::answer_event(&context, &args.prefix, args.patch.as_deref())?;
    for line in account.lines() {
        console::print(&format!("{}\n", printable(line)));
    }
    Ok(Exit::Success)
}
