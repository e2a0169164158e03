//! `perf-gate watch`.

use std::path::PathBuf;
use std::time::Duration;

use super::exit::Exit;
use super::flags::{self, MeasuringArgs};
use super::inputs::Inputs;
use super::output::Outputs;
use super::{actions, flag};
use crate::model::{Explain, Percent};
use crate::render;
use crate::session::{Error, Project, history, watch};
use crate::store::Folder;

#[derive(clap::Args)]
pub struct Args {
    /// The commit to compare with [default: the last one examined on this subtype, or at first the parent]
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// Stop after this long; the next `watch` goes on from there
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    budget: Option<Duration>,
    /// The smallest change for the worse to look for; outranks the baselines and the config
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    /// Whether to trace each culprit and its parent, to say why it is slower
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    explain: Explain,
    /// Write the culprits as JSON; `-` for stdout
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Write them as Markdown; `-` for stdout
    #[arg(long, value_name = "PATH")]
    markdown: Option<PathBuf>,
    /// The folder of recorded runs [default: .perf-gate/history, beside the config]
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    #[command(flatten)]
    measuring: MeasuringArgs,
    /// Keep an issue for each culprit, and obey `accept` comments there
    #[cfg(feature = "github")]
    #[arg(long, help_heading = "GitHub")]
    github: bool,
    #[cfg(feature = "github")]
    #[command(flatten)]
    settings: crate::github::Settings,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let flags = flags::Args::from(args.measuring.clone());
    let project = Project::load(flags.options()?)?;
    let baselines = Folder::load(&project.baselines_dir)?.into_baselines();
    let archive = history::archive(
        args.history.as_deref(),
        project
            .options
            .config_path()
            .parent()
            .unwrap_or(&project.plan.dir),
    );
    let documents = [
        (&args.json, render::watch::json as fn(&_) -> _),
        (&args.markdown, render::watch::markdown),
    ];
    let outputs = Outputs::open(&documents, &Inputs::of(&project).history(&archive))?;
    #[cfg(feature = "github")]
    let github = args
        .github
        .then(|| crate::github::Repository::connect(&args.settings))
        .transpose()?;
    let cancel = project.cancel.clone();

    let command = &args.measuring.command;
    let after_dashes = if command.is_empty() {
        Vec::new()
    } else {
        [&["--".into()], &command[..]].concat()
    };
    let config = flag("--config", [project.config_name().display()]);
    let options = watch::Options {
        since: args.since.clone(),
        budget: args.budget,
        threshold: args.threshold,
        explain: args.explain,
        scope: [config, flags.selection_flags(), after_dashes.clone()]
            .concat()
            .join(" "),
        flags: [flags.project_flags(), after_dashes].concat(),
    };
    #[cfg_attr(not(feature = "github"), allow(unused_mut))]
    let mut night = watch::run(project, baselines, &archive, options)?;
    #[cfg(feature = "github")]
    if let Some(github) = github.filter(|_| !cancel.is_set()) {
        match crate::bot::culprits::sync(&github, &archive) {
            Ok(changes) => changes.iter().for_each(|it| log::info!("{it}")),
            Err(error) => night.errors.push(error.to_string()),
        }
        watch::notes::apply_acceptances(&archive, &mut night.watch)?;
    }
    actions::append("GITHUB_STEP_SUMMARY", &render::watch::markdown(&night));
    Ok(outputs.finish(
        &night,
        &render::watch::render(&night),
        Exit::of(night.outcome(), &cancel),
    ))
}
