//! `perf-gate check`.

use std::path::PathBuf;

use super::actions;
use super::exit::Exit;
use super::flags::{self, TrustArgs, flag};
use super::output::{Documents, Outputs};
use crate::model::{Invocation, Outcome, Percent};
use crate::render;
use crate::session::{BaseChoice, Error, Project, check};
use crate::store::Folder;

#[derive(clap::Args)]
pub struct Args {
    /// Also run this commit, in turns on the same card, and let the pair decide
    #[arg(long, value_name = "REV", conflicts_with_all = ["against_dir", "results"])]
    against: Option<String>,
    /// The same, with a base checkout that is already built
    #[arg(long, value_name = "DIR", conflicts_with = "results")]
    against_dir: Option<PathBuf>,
    /// The smallest change for the worse that fails; outranks the baselines and the config
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    #[command(flatten)]
    trust: TrustArgs,
    /// Exit 4 if any verdict is unclear
    #[arg(long)]
    strict: bool,
    /// Exit 0 whatever the verdict
    #[arg(long)]
    report_only: bool,
    #[command(flatten)]
    documents: Documents,
    /// Write the figures in Bencher Metric Format; `-` for stdout
    #[arg(long, value_name = "PATH")]
    bmf: Option<PathBuf>,
    /// Also write the outputs, summary and annotations of a GitHub Actions step
    #[arg(long)]
    github: bool,
    #[cfg(feature = "history")]
    #[command(flatten)]
    recording: super::history::Recording,
    #[command(flatten)]
    project: flags::Args,
}

impl Args {
    fn options(&self) -> check::Options {
        let mut typed = [
            self.project.selection_flags(),
            flag("--threshold", self.threshold),
            flag("--against", &self.against),
            flag(
                "--against-dir",
                self.against_dir.iter().map(|dir| dir.display()),
            ),
            flag("--thresholds-from", &self.trust.thresholds_from),
        ]
        .concat();
        if self.strict {
            typed.push("--strict".into());
        }
        let revision = self.against.clone().map(BaseChoice::Revision);
        check::Options {
            base: revision.or(self.against_dir.clone().map(BaseChoice::Folder)),
            thresholds_from: self.trust.thresholds_from.clone(),
            threshold: self.threshold,
            strict: self.strict,
            invocation: Invocation {
                project: self.project.project_flags(),
                check: typed,
            },
        }
    }
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let mut project = Project::load(args.project.options()?)?;
    let baselines = Folder::load(&project.baselines_dir)?.baselines();
    let outputs = Outputs::of_report(&args.documents, &args.bmf)?.sparing(&args.project.results)?;
    #[cfg(feature = "history")]
    let archive = args.recording.open(&project.plan.dir)?;

    let report = check::run(&mut project, &baselines, args.options())?;

    let mut exit = Exit::of(report.outcome, &project.cancel);
    if args.report_only && report.outcome != Outcome::Cancelled {
        exit = Exit::Success;
    }
    #[cfg(feature = "history")]
    if let Some(archive) = archive
        && let Err(error) = crate::session::history::record(&archive, &report, &project.plan.dir)
    {
        log::error!("the run was not recorded: {error}");
        exit = exit.after_loss();
    }
    exit = outputs.finish(&report, &render::terminal::render(&report), exit);
    if args.github {
        actions::tell(&report, args.documents.json.as_deref());
    }
    Ok(exit)
}
