//! `perf-gate bisect`.

use std::path::PathBuf;

use super::exit::Exit;
use super::flags::{self, MeasuringArgs};
use super::inputs::Inputs;
use super::output::Outputs;
use crate::gate::Answer;
use crate::model::{Explain, Outcome, Percent, Pin};
use crate::render;
use crate::session::{Error, Project, bisect};
use crate::store::Folder;

#[derive(clap::Args)]
pub struct Args {
    /// A commit from before the slowdown
    #[arg(long, value_name = "REV")]
    good: String,
    /// A commit that has it
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    bad: String,
    /// Only compare the ends, with this version of a package put on the good one by `[watch] pin`; may be repeated
    #[arg(long, value_name = "PACKAGE==VERSION", value_parser = package)]
    good_with: Vec<(String, String)>,
    /// The smallest change for the worse to look for; outranks the baselines and the config
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    /// Whether to trace the culprit and its parent, to say why it is slower
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    explain: Explain,
    /// Write the answer and its evidence as JSON; `-` for stdout
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    #[command(flatten)]
    measuring: MeasuringArgs,
}

fn package(text: &str) -> Result<(String, String), &'static str> {
    let (name, version) = text
        .split_once("==")
        .ok_or("write it as PACKAGE==VERSION")?;
    Ok((Pin::normalised(name), version.into()))
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let project = Project::load(flags::Args::from(args.measuring.clone()).options()?)?;
    let baselines = Folder::load(&project.baselines_dir)?.into_baselines();
    let outputs = Outputs::open(&[(&args.json, render::json)], &Inputs::of(&project))?;
    let cancel = project.cancel.clone();

    let found = bisect::run(
        project,
        baselines,
        [&args.good, &args.bad],
        &args.good_with,
        args.threshold,
        args.explain,
    )?;

    let outcome = match found.answer {
        Answer::Culprit | Answer::Range | Answer::Packages | Answer::NotReproduced => Outcome::Pass,
        Answer::Unclear | Answer::Unfit => Outcome::Unfit,
        Answer::Broken => Outcome::Broken,
        Answer::Cancelled => Outcome::Cancelled,
    };
    let exit = Exit::of(outcome, &cancel);
    Ok(outputs.finish(&found, &render::bisection::render(&found), exit))
}
