//! `perf-gate check`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use super::actions;
use super::exit::Exit;
use super::flag;
use super::flags::{self, TrustArgs};
use super::inputs::Inputs;
#[cfg(feature = "history")]
use super::loss::NoteLoss;
use super::output::{Documents, Outputs};
use crate::model::{Cancel, Explain, Invocation, Outcome, Percent};
use crate::render;
use crate::session::{BaseChoice, Error, Project, check};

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
    /// Bound the whole check, and spend what is left after one run of each benchmark on the likeliest regressions
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with = "results")]
    budget: Option<Duration>,
    /// The most process runs of a benchmark on each side; outranks the config
    #[arg(long, value_name = "N", conflicts_with = "results")]
    max_runs: Option<NonZeroU32>,
    /// Start no more runs of a benchmark after this much time; outranks the config
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with = "results")]
    max_time: Option<Duration>,
    /// When to run both sides again, traced, to say why one is slower [default: auto]
    #[arg(long, value_name = "WHEN")]
    explain: Option<Explain>,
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
            flag("--explain", self.explain),
            flag("--budget", self.budget.map(humantime::format_duration)),
            flag("--max-runs", self.max_runs),
            flag("--max-time", self.max_time.map(humantime::format_duration)),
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
            budget: self.budget,
            max_runs: self.max_runs.map(Into::into),
            max_time: self.max_time,
            explain: self.explain.unwrap_or_default(),
            invocation: Invocation {
                project: self.project.project_flags(),
                check: typed,
                command: self.project.measuring.command.clone(),
                config: None,
            },
            #[cfg(feature = "history")]
            history: None,
        }
    }

    fn inputs(&self, project: &Project) -> Inputs {
        let mut inputs = Inputs::of(project);
        if let Some(base) = &self.against_dir {
            inputs = inputs
                .files([base.join(project.config_name())])
                .baselines(&base.join("baselines"));
        }
        #[cfg(feature = "history")]
        let inputs = inputs.history(&self.recording.archive(&project.plan.dir));
        inputs
    }

    /// The exit code, and a last line for people where the outcome alone does not explain it.
    fn exit(&self, outcome: Outcome, has_loss: bool, cancel: &Cancel) -> (Exit, &'static str) {
        if !self.report_only || outcome == Outcome::Cancelled {
            (Exit::of(outcome, cancel), "")
        } else if has_loss {
            (
                Exit::Broken,
                "The exit code is 3 despite --report-only, because something could not be written.\n",
            )
        } else {
            (
                Exit::Success,
                "The exit code is 0 whatever the verdict, because of --report-only.\n",
            )
        }
    }
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let mut project = Project::load(args.project.options()?)?;
    let outputs = Outputs::of_report(&args.documents, &args.bmf, &args.inputs(&project))?;
    #[cfg(feature = "history")]
    let archive = args.recording.open(&project.plan.dir)?;

    let options = check::Options {
        #[cfg(feature = "history")]
        history: archive.clone(),
        ..args.options()
    };
    let mut report = check::run(&mut project, options)?;

    let errors_of_check = report.errors.len();
    #[cfg(feature = "history")]
    if args.recording.record
        && let Some(archive) = &archive
        && let Err(error) = crate::session::history::record(archive, &report, &project.plan.dir)
    {
        report.note_loss(format!("the run was not recorded: {error}"));
    }
    let lost = outputs.write_verdict(&mut report);
    if args.github {
        let json = args.documents.json.as_deref();
        actions::tell(&report, json.filter(|path| !lost.contains(path)));
    }
    let has_loss = report.errors.len() > errors_of_check;
    let (exit, last_line) = args.exit(report.outcome, has_loss, &project.cancel);
    outputs.print(&(render::terminal::render(&report) + last_line));
    Ok(exit)
}
