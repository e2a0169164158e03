//! `perf-gate check`.

use std::path::PathBuf;

use super::exit::{Error, Exit};
use super::output::Outputs;
use super::project::{self, Project};
use crate::gate::{Gate, Policy};
use crate::model::{Outcome, Percent};
use crate::render;
use crate::store::Folder;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    project: project::Args,
    /// The smallest change for the worse that fails; outranks the baselines and the config
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    /// Exit 4 if any verdict is unclear
    #[arg(long)]
    strict: bool,
    /// Write the JSON report; `-` for stdout
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let project = Project::load(&args.project, false)?;
    let baselines = Folder::load(&project.baselines_dir)?.baselines();
    let outputs = Outputs::open(&[(&args.json, render::json)])?;

    let policy = Policy {
        plan: &project.plan,
        selection: &project.selection,
        threshold: args.threshold,
        strict: args.strict,
        fixed_runs: !args.project.results.is_empty(),
    };
    let mut gate = Gate::new(&baselines, policy);
    let run = project.run(|rig, _| rig.affordable(&gate.suspects(rig.run())))?;
    let mut report = gate.report(&run);
    if project.cancel.is_set() {
        report.outcome = Outcome::Cancelled;
    }
    Ok(outputs.finish(&report, &render::terminal::render(&report), Exit::of(report.outcome, &project.cancel)))
}
