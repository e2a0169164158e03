//! `perf-gate check`.

use std::path::PathBuf;
use std::time::SystemTime;

use super::against::{self, OtherCommit};
use super::exit::{Error, Exit};
use super::flags::{self, flag};
use super::output::{Documents, Outputs};
use super::project::{Project, Schedule};
use super::{actions, rules};
use crate::gate::{self, Gate, Policy};
use crate::model::{Invocation, Outcome, Percent, Report};
use crate::render;
use crate::store::{Folder, git};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    base: against::Args,
    /// The smallest change for the worse that fails; outranks the baselines and the config
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    #[command(flatten)]
    rules: rules::Args,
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
    fn invocation(&self) -> Invocation {
        let check = [
            self.project.selection_flags(),
            flag("--threshold", self.threshold),
            self.base.flags(),
            flag("--thresholds-from", &self.rules.thresholds_from),
            self.strict.then(|| "--strict".into()).into_iter().collect(),
        ];
        Invocation {
            project: self.project.project_flags(),
            check: check.concat(),
        }
    }
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let mut project = Project::load(&args.project, false)?;
    let baselines = Folder::load(&project.baselines_dir)?.baselines();
    let outputs = Outputs::of_report(&args.documents, &args.bmf)?.sparing(&args.project.results)?;
    #[cfg(feature = "history")]
    let archive = args.recording.open(&project.plan.dir)?;
    let against = OtherCommit::open(&args.base, &project)?;

    let trusted = args.rules.load(&project)?;
    let mut changes = Vec::new();
    if let Some(trusted) = &trusted {
        // The base branch may have moved on, and what it did since is not this change's doing.
        let before = against.as_ref().map_or(trusted, |against| &against.rules);
        changes = gate::changes(before, &project.plan, &baselines);
        crate::gate::adopt(&mut project.plan, &trusted.plan);
    }
    project.narrow()?;
    trusted
        .iter()
        .for_each(|trusted| project.selection.remember(&trusted.plan));

    let policy = Policy {
        plan: &project.plan,
        selection: &project.selection,
        base_baselines: against.as_ref().map(|against| &against.rules.baselines),
        trusted: trusted.as_ref(),
        threshold: args.threshold,
        strict: args.strict,
        fixed_runs: !args.project.results.is_empty(),
    };
    let mut gate = Gate::new(&baselines, policy);
    let run = project.run(
        against.as_ref().map(OtherCommit::setup),
        Schedule::UntilSettled(&mut gate),
    )?;
    let (stage, shard) = (args.project.stage.clone(), args.project.shard);
    let time = Some(humantime::format_rfc3339_nanos(SystemTime::now()).to_string());
    let mut report = Report {
        invocation: args.invocation(),
        time,
        stage,
        shard,
        changes,
        ..gate.report(&run)
    };
    // Result files that name no commit are taken for those of the one that is checked out.
    let commit = &mut report.conditions.facts.commit;
    *commit = commit.take().or_else(|| git::head(&project.plan.dir));
    if project.cancel.is_set() {
        report.outcome = Outcome::Cancelled;
    }

    let excused = args.report_only && report.outcome != Outcome::Cancelled;
    let exit = if excused {
        Exit::Success
    } else {
        Exit::of(report.outcome, &project.cancel)
    };
    #[cfg(feature = "history")]
    let exit = archive.map_or(exit, |archive| {
        super::history::record(&archive, &report, &project.plan.dir, exit)
    });
    let exit = outputs.finish(&report, &render::terminal::render(&report), exit);
    if args.github {
        actions::tell(&report, args.documents.json.as_deref());
    }
    Ok(exit)
}
