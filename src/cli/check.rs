//! `perf-gate check`.

use std::path::PathBuf;

use super::against::{self, Against};
use super::exit::{Error, Exit};
use super::output::Outputs;
use super::project::{self, Project, Schedule, flag};
use crate::gate::{Gate, Policy};
use crate::model::{Invocation, Outcome, Percent};
use crate::render;
use crate::store::Folder;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    project: project::Args,
    #[command(flatten)]
    base: against::Args,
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
    let outputs = Outputs::open(&[(&args.json, render::json)])?.sparing(&args.project.results)?;
    let against = Against::open(&args.base, &project)?;

    let policy = Policy {
        plan: &project.plan,
        selection: &project.selection,
        base_baselines: against.as_ref().map(|against| &against.baselines),
        threshold: args.threshold,
        strict: args.strict,
        fixed_runs: !args.project.results.is_empty(),
    };
    let mut gate = Gate::new(&baselines, policy);
    let run = project.run(against.as_ref().map(Against::setup), Schedule::UntilSettled(&mut gate))?;
    let mut report = gate.report(&run);
    let strict = args.strict.then(|| "--strict".into()).into_iter().collect();
    let own =
        [args.project.selection_flags(), flag("--threshold", args.threshold), args.base.flags(), strict];
    report.invocation = Invocation { project: args.project.project_flags(), check: own.concat() };
    if project.cancel.is_set() {
        report.outcome = Outcome::Cancelled;
    }
    Ok(outputs.finish(&report, &render::terminal::render(&report), Exit::of(report.outcome, &project.cancel)))
}
