//! `perf-gate merge`.

use std::path::{Path, PathBuf};

use super::exit::Exit;
use super::inputs::Inputs;
use super::output::{Documents, Outputs};
use crate::model::Cancel;
use crate::plan::Pipeline;
use crate::session::Error;
use crate::session::saved_reports;
use crate::{config, gate, render};

#[derive(clap::Args)]
pub struct Args {
    /// Reports of `check --json`
    #[arg(value_name = "REPORT", required = true)]
    reports: Vec<PathBuf>,
    /// The config, whose stages must all have reported [default: perf-gate.toml, if it is there]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Require no stage
    #[arg(long, conflicts_with_all = ["config", "StageFlags"])]
    no_stages: bool,
    #[command(flatten)]
    stages: config::StageFlags,
    #[command(flatten)]
    documents: Documents,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let inputs = Inputs::beside(args.config.as_deref()).files(&args.reports);
    let outputs = Outputs::of_fleet(&args.documents, &inputs)?;
    let pipeline = args.stages.pipeline();
    let usual = pipeline == Pipeline::default();
    let required = match config::load(
        args.config
            .as_deref()
            .unwrap_or(Path::new(config::FILE_NAME)),
    ) {
        _ if args.no_stages => Vec::new(),
        Err(config::Error::Absent(_)) if usual && args.config.is_none() => Vec::new(),
        Ok(plan) if usual && plan.stages.iter().all(|stage| stage.post_merge) => Vec::new(),
        plan => pipeline.jobs(&plan?)?,
    };
    let (reports, problems) = saved_reports::read(&args.reports);
    if !required.is_empty() && reports.iter().all(|report| report.stage.is_none()) {
        log::warn!("no report names a stage; give each check --stage, or merge with --no-stages");
    }
    let mut fleet = gate::merge(reports, &required, problems);
    outputs.write_verdict(&mut fleet);
    outputs.print(&render::fleet::render(&fleet));
    Ok(Exit::of(fleet.outcome, &Cancel::default()))
}
