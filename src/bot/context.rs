//! The project as GitHub shows it: its commits' files and its runs' reports.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::github::{self, Artifact, Repository};
use crate::model::Report;
use crate::model::text::{is_commit, short_commit};
use crate::plan::{CommitSettings, Job};
use crate::session::{CommitFiles, Error};
use crate::{formats, gate};

/// The project on GitHub.
pub struct BotContext {
    pub github: Repository,
    pub config: PathBuf,
    pub baselines: PathBuf,
}

/// One commit's files, through the API.
pub struct Remote<'a> {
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
    pub fn connect(
        settings: &github::Settings,
        config: PathBuf,
        baselines: PathBuf,
    ) -> Result<Self, Error> {
        Ok(Self {
            github: Repository::connect(settings)?,
            config,
            baselines,
        })
    }

    pub fn tree<'a>(&'a self, sha: &'a str) -> Remote<'a> {
        Remote {
            github: &self.github,
            sha,
            listed: RefCell::default(),
        }
    }

    /// Returns a commit's config and baselines, if they are valid.
    pub fn settings(&self, sha: &str) -> Result<Option<CommitSettings>, Error> {
        self.tree(sha)
            .settings_if_valid(&self.config, &self.baselines)
    }

    /// Downloads the report in an artifact. The report must name its commit.
    pub fn download(&self, artifact: &Artifact) -> Result<Report, String> {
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

    /// Finds a job's report among a run's artifacts, and enforces `settings` on it. The commit,
    /// stage and shard that the report claims are checked, never trusted.
    pub fn report_of(
        &self,
        job: &Job,
        artifacts: &[Artifact],
        sha: &str,
        settings: Option<&CommitSettings>,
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
        if let Some(settings) = settings {
            gate::enforce(&mut report, settings, &crate::session::today());
        }
        Ok(report)
    }

    /// A link to a workflow run.
    pub fn link(&self, run: u64) -> String {
        format!("[run {run}]({})", self.github.run_url(run))
    }
}

/// The bot's state while it handles one event.
pub struct Bot<'a> {
    pub context: &'a BotContext,
    /// What commands start with.
    pub prefix: &'a str,
    /// Where `rebaseline` also writes its patch, when it cannot push.
    pub patch: Option<&'a Path>,
    /// Names the event, so that it starts one run however often it is delivered.
    pub cause: String,
}
