//! The commands that talk to GitHub, and what they share: its view of the project, and of its reports.

pub mod bot;
mod launch;
pub mod publish;
mod rebaseline;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use crate::github::{self, Artifact, Repository};
use crate::model::text::{is_commit, short_commit};
use crate::model::{CommitSettings, Job, Report};
use crate::session::CommitFiles;
use crate::session::Error;
use crate::{config, formats, gate};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The config, from the repository's top
    #[arg(long, value_name = "FILE", env = "PERF_GATE_CONFIG", default_value = config::FILE_NAME, value_parser = inner_path)]
    config: PathBuf,
    /// The folder of baselines, from the repository's top [default: baselines, beside the config]
    #[arg(long, value_name = "DIR", value_parser = inner_path)]
    baselines: Option<PathBuf>,
    #[command(flatten)]
    settings: github::Settings,
}

fn inner_path(text: &str) -> Result<PathBuf, &'static str> {
    let parts = Path::new(text)
        .components()
        .filter(|part| *part != Component::CurDir);
    let inner = parts
        .clone()
        .all(|part| matches!(part, Component::Normal(_)));
    inner
        .then(|| parts.collect())
        .ok_or("give a path within the repository")
}

/// The project on GitHub.
struct BotContext {
    github: Repository,
    config: PathBuf,
    baselines: PathBuf,
}

/// One commit's files, through the API.
struct Remote<'a> {
    github: &'a Repository,
    sha: &'a str,
    listed: RefCell<HashMap<PathBuf, String>>,
}

impl CommitFiles for Remote<'_> {
    fn list(&self, dir: &Path) -> Result<Vec<PathBuf>, Error> {
        let files = self.github.files(self.sha, dir)?;
        self.listed.borrow_mut().extend(files.iter().cloned());
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }

    /// A file that was not listed is empty.
    fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        Ok(self
            .listed
            .borrow()
            .get(path)
            .map(|id| self.github.blob(id))
            .transpose()?
            .unwrap_or_default())
    }
}

impl BotContext {
    fn connect(args: &Args) -> Result<Self, Error> {
        let baselines = args
            .baselines
            .clone()
            .unwrap_or_else(|| args.config.with_file_name("baselines"));
        Ok(Self {
            github: Repository::connect(&args.settings)?,
            config: args.config.clone(),
            baselines,
        })
    }

    fn tree<'a>(&'a self, sha: &'a str) -> Remote<'a> {
        Remote {
            github: &self.github,
            sha,
            listed: RefCell::default(),
        }
    }

    /// A commit's config and baselines, if it has sound ones.
    fn rules(&self, sha: &str) -> Result<Option<CommitSettings>, Error> {
        self.tree(sha)
            .settings_if_valid(&self.config, &self.baselines)
    }

    /// The report in an artifact, which must name its commit.
    fn download(&self, artifact: &Artifact) -> Result<Report, String> {
        let wrong =
            |cause: String| format!("the artifact {} cannot be used: {cause}", artifact.name);
        let bytes = self
            .github
            .download(artifact)
            .map_err(|error| wrong(error.to_string()))?;
        let (mut reports, _) =
            formats::report::saved(&bytes).map_err(|error| wrong(error.to_string()))?;
        let named = |report: &Report| {
            report
                .conditions
                .facts
                .commit
                .as_deref()
                .is_some_and(is_commit)
        };
        reports
            .pop()
            .filter(|report| reports.is_empty() && named(report))
            .ok_or_else(|| wrong("it is not one check of one commit".into()))
    }

    /// A job's report among a run's artifacts, held to `rules`. Its word on what it is of is checked, never taken.
    fn report_of(
        &self,
        job: &Job,
        artifacts: &[Artifact],
        sha: &str,
        rules: Option<&CommitSettings>,
    ) -> Result<Report, String> {
        let artifact = artifacts
            .iter()
            .find(|artifact| artifact.name == job.artifact);
        let mut report = self.download(artifact.ok_or_else(|| format!("{job} has no report"))?)?;
        if report.conditions.facts.commit.as_deref() != Some(sha) {
            return Err(format!(
                "the report of {job} is of another commit than {}",
                short_commit(sha)
            ));
        } else if (report.stage.as_ref(), report.shard) != (Some(&job.stage), Some(job.shard)) {
            return Err(format!("the report of {job} is of another stage or shard"));
        }
        rules.inspect(|rules| gate::enforce(&mut report, rules));
        Ok(report)
    }

    /// A link to a workflow run.
    fn link(&self, run: u64) -> String {
        format!("[run {run}]({})", self.github.run_url(run))
    }
}
