//! `perf-gate build`.

use super::console;
use super::exit::Exit;
use super::flags::{self, TrustArgs};
use crate::model::text::count;
use crate::session::build::{self, Built};
use crate::session::{Error, Project};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    project: flags::Args,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let mut project = Project::load(args.project.options()?)?;
    let built = build::run(&mut project, args.trust.thresholds_from.as_deref());
    if let Some(signal) = project.cancel.signal() {
        return Ok(Exit::Signal(signal));
    }
    let Built { selected, failures } = built?;
    for failure in &failures {
        log::error!("{failure}");
    }
    let ready = selected - failures.len();
    console::print(&format!(
        "{ready} of {} ready to run.\n",
        count(selected, "benchmark")
    ));
    Ok(if failures.is_empty() {
        Exit::Success
    } else {
        Exit::Broken
    })
}
