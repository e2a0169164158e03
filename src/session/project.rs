//! The project that a session works on: its config, its folders and the selected benchmarks.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Error;
use crate::device::{self, Permission};
use crate::model::text::unknown;
use crate::model::{Cancel, ClockMode, Narrowing, Reader, Shard, Subtype};
use crate::plan::{Plan, Selection};
use crate::{config, store};

/// What the user chose to run, and on what. Each field is the flag of the same name.
#[derive(Debug, Clone)]
pub struct Options {
    pub config: Option<PathBuf>,
    pub baselines: Option<PathBuf>,
    pub filters: Vec<String>,
    pub tags: Vec<String>,
    pub stage: Option<String>,
    pub shard: Option<Shard>,
    pub device: Option<String>,
    pub subtype: Option<Subtype>,
    pub clocks: Option<ClockMode>,
    pub gpu_wait: Duration,
    pub watch_period: Duration,
    pub logs: Option<PathBuf>,
    /// Result files to read. If there are any, no benchmark is run.
    pub results: Vec<PathBuf>,
    /// How to read those files.
    pub reader: Reader,
    /// The `[[benchmark]]` table for a command after `--`. On every commit, it takes the place of all others.
    pub ad_hoc: Option<String>,
}

impl Options {
    /// The path of the config file.
    pub fn config_path(&self) -> &Path {
        self.config
            .as_deref()
            .unwrap_or(Path::new(config::FILE_NAME))
    }

    /// How the selection is narrowed beyond its stage and shard.
    pub fn narrowing(&self) -> Vec<Narrowing> {
        let mut narrowing = Vec::new();
        if !self.filters.is_empty() || self.ad_hoc.is_some() {
            narrowing.push(Narrowing::Filter);
        }
        if !self.tags.is_empty() {
            narrowing.push(Narrowing::Tag);
        }
        narrowing
    }

    /// Whether the user asked for only a part of the suite.
    pub fn selects_a_part(&self) -> bool {
        !self.narrowing().is_empty() || self.stage.is_some() || self.shard.is_some()
    }
}

/// A config and a selection from it, validated before anything is measured.
#[derive(Clone)]
pub struct Project {
    pub options: Options,
    pub plan: Plan,
    pub selection: Selection,
    pub baselines_dir: PathBuf,
    /// Whether this runner allows its clocks to be changed.
    pub permission: Permission,
    /// Set when a signal asks perf-gate to stop.
    pub cancel: Cancel,
    /// When the time of `--budget` ends.
    pub deadline: Option<Instant>,
}

impl Project {
    /// Loads the config, which must exist unless the results come from files.
    pub fn load(options: Options) -> Result<Self, Error> {
        let needs_config = options.results.is_empty() && options.ad_hoc.is_none();
        Self::new(options, needs_config)
    }

    /// Loads the config if there is one, for a command that will run no benchmark.
    pub fn load_without_benchmarks(options: Options) -> Result<Self, Error> {
        Self::new(options, false)
    }

    fn new(options: Options, needs_config: bool) -> Result<Self, Error> {
        let may_be_absent = !needs_config && options.config.is_none();
        let mut plan = match config::load(options.config_path()) {
            Err(config::Error::Absent(_)) if may_be_absent => Plan::empty(".".into()),
            other => other?,
        };
        let mut filters = options.filters.clone();
        if let Some(table) = &options.ad_hoc {
            let parsed = config::parse(table, Path::new("the command"));
            plan.benchmarks = parsed
                .map_err(|error| match error {
                    config::Error::Invalid { cause, .. } => Error::Usage(cause),
                    other => other.into(),
                })?
                .benchmarks;
            plan.dir = ".".into();
            // The baselines of the config's own benchmarks are not missing.
            if filters.is_empty() {
                filters.push(plan.benchmarks[0].name.clone());
            }
        }
        for benchmark in &mut plan.benchmarks {
            benchmark.workload.reader.all_metrics = options.reader.all_metrics;
        }
        let baselines_dir = match &options.baselines {
            Some(dir) => dir.clone(),
            None => plan
                .dir
                .strip_prefix(".")
                .unwrap_or(&plan.dir)
                .join("baselines"),
        };
        Ok(Self {
            permission: device::permission()?,
            selection: Selection::new(filters, options.tags.clone())?,

            cancel: Cancel::default(),
            deadline: None,
            baselines_dir,
            options,
            plan,
        })
    }

    /// Narrows the selection to the stage and the shard. Call it once the plan is final.
    pub fn narrow(&mut self) -> Result<(), Error> {
        if let Some(name) = &self.options.stage {
            self.selection = std::mem::take(&mut self.selection).within(self.plan.stage(name)?);
        }
        if let Some(shard) = self.options.shard {
            self.selection = std::mem::take(&mut self.selection).dealt_to(shard, &self.plan);
        }
        Ok(())
    }

    /// A warning for each tag that matches nothing. A misspelt tag beside a good one would otherwise
    /// leave its benchmarks out unnoticed.
    pub fn idle_tags(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for tag in self.selection.idle_tags(&self.plan) {
            let known = self.plan.benchmarks.iter().flat_map(|it| &it.tags);
            warnings.push(unknown("tag", tag, known.map(String::as_str)));
        }
        warnings
    }

    /// Makes the folder of logs. If it cannot be written, this warns and no logs are kept.
    pub fn logs(&self) -> Option<PathBuf> {
        let default = self.plan.dir.join(".perf-gate/logs");
        let dir = self.options.logs.clone().unwrap_or(default);
        if let Err(error) = store::ignored_folder(&dir) {
            log::warn!("no logs are kept in {}: {error}", dir.display());
            return None;
        }
        Some(dir)
    }

    /// The config's file name, without its folder.
    pub fn config_name(&self) -> &Path {
        let name = self.options.config_path().file_name();
        name.map_or(Path::new(config::FILE_NAME), Path::new)
    }
}
