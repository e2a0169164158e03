//! `perf-gate publish`.

use std::path::PathBuf;

use super::exit::Exit;
use super::loss::NoteLoss;
use super::output::{Documents, Outputs};
use super::{actions, repository};
use crate::bot::publish::{self, Published};
use crate::model::Cancel;
use crate::render;
use crate::session::Error;

#[derive(clap::Args)]
pub struct Args {
    /// Reports of `check` or `merge` [default: the artifacts of the workflow run]
    #[arg(value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// The pull request [default: the event's]
    #[arg(long, value_name = "N")]
    pr: Option<u64>,
    /// The commit that gets the status [default: the event's, else the pull request's head]
    #[arg(long, value_name = "SHA")]
    sha: Option<String>,
    /// Do not require the config's stages to have reported
    #[arg(long)]
    no_stages: bool,
    /// How the jobs before this one ended; the verdict of a run that only builds
    #[arg(
        long,
        value_name = "RESULT",
        env = "PERF_GATE_JOBS_RESULT",
        hide = true
    )]
    jobs_result: Option<String>,
    #[command(flatten)]
    documents: Documents,
    #[command(flatten)]
    repository: repository::Args,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let inputs = args.repository.inputs().files(&args.reports);
    let outputs = Outputs::of_fleet(&args.documents, &inputs)?;
    let context = args.repository.connect()?;
    let options = publish::Options {
        reports: &args.reports,
        pr: args.pr,
        sha: args.sha.as_ref(),
        no_stages: args.no_stages,
        jobs_succeeded: args.jobs_result.as_deref() == Some("success"),
    };
    let Published::Verdict { mut fleet, posted } = publish::run(&context, &options)? else {
        return Ok(Exit::Success);
    };
    if let Err(error) = posted {
        fleet.note_loss(format!("the verdict was not published: {error}"));
    }
    outputs.write_verdict(&mut fleet);
    actions::append("GITHUB_STEP_SUMMARY", &render::markdown::fleet(&fleet));
    outputs.print(&render::fleet::render(&fleet));
    Ok(Exit::of(fleet.outcome, &Cancel::default()))
}
