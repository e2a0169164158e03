//! Runs two commits in pairs, each in a checkout of its own: one trial of `bisect` or of `watch`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use super::measuring::{Commits, Measuring};
use super::other_commit::OtherCommit;
use super::{Error, Project, pins, today};
use crate::gate::schedule::RunCount;
use crate::gate::watch::Version;
use crate::gate::{self, Gate, Policy};
use crate::model::text::short_commit;
use crate::model::{Baselines, Explain, Format, Measurements, MetricId, Percent, Report};
use crate::plan::{CommitSettings, KnownCases, Selection};
use crate::store::git;

/// What stays the same from trial to trial.
pub struct Bench {
    /// The working tree, with the selection of the next trial.
    pub project: Project,
    /// The working tree's config and baselines, which set the thresholds and the run limits.
    trusted: CommitSettings,
    pub top: PathBuf,
    /// The format of each benchmark's output, as the trials have shown it.
    formats: BTreeMap<String, Format>,
}

/// How one trial is made.
#[derive(Default)]
pub struct Terms<'a> {
    /// A threshold for all metrics, and those for single ones.
    pub threshold: Option<Percent>,
    pub thresholds: Option<&'a BTreeMap<MetricId, Percent>>,
    pub explain: Explain,
    /// Whether the later commit is built afresh, even if it is in the cache.
    pub renews: bool,
    /// Whether an apparent gain gets more runs.
    pub confirms_gains: bool,
}

impl Bench {
    pub fn new(project: Project, baselines: Baselines) -> Result<Self, Error> {
        Ok(Self {
            top: git::top(&project.plan.dir)?,
            trusted: CommitSettings {
                plan: project.plan.clone(),
                baselines,
            },
            formats: BTreeMap::new(),
            project,
        })
    }

    /// Selects some metrics, each with whether narrowed runs have shown its slowdown. Only then can those alone follow it.
    pub fn select(&mut self, metrics: &[(&MetricId, bool)]) -> Result<(), Error> {
        let mut selection = Selection::only(metrics.iter().map(|it| it.0.clone()).collect())?;
        for benchmark in &self.trusted.plan.benchmarks {
            let own = Vec::from_iter(
                metrics
                    .iter()
                    .filter(|(id, _)| id.owners().any(|name| name == benchmark.name)),
            );
            let format = self.formats.get(&benchmark.name).copied();
            if !own.is_empty() && format.is_some() && own.iter().all(|(_, narrowed)| *narrowed) {
                let ids = own.iter().map(|(id, _)| id.benchmark.clone()).collect();
                selection.know(&benchmark.name, KnownCases { format, ids });
            }
        }
        self.project.selection = selection;
        Ok(())
    }

    /// Gives the report, and the measurements behind it.
    pub fn run(
        &mut self,
        [earlier, later]: [&Version; 2],
        terms: &Terms,
    ) -> Result<(Report, Measurements), Error> {
        log::info!(
            "running {} against {}",
            described(later),
            described(earlier)
        );
        let project = &self.project;
        let measuring = Measuring::start(project)?;
        let [head, base] = [later, earlier].map(|version| {
            let variant = if version.pins.is_empty() {
                String::new()
            } else {
                described(version)
            };
            let mut commit = OtherCommit::check_out(
                &version.commit,
                &variant,
                &self.top,
                project,
                measuring.subtype(),
            )?;
            pins::add_to(&mut commit.plan, project.plan.pin.as_ref(), &version.pins);
            Ok::<_, Error>(commit)
        });
        let (base, mut head) = (base?, head?);
        if terms.renews {
            head.renew(project)?;
        }
        gate::adopt(&mut head.plan, &self.trusted.plan);

        let mut rules = head.plan.rules_in_force(measuring.subtype(), &today());
        // Whoever names a case wants it followed, in quarantine or not.
        if !project.options.filters.is_empty() {
            for rule in &mut rules {
                rule.quarantine = None;
            }
        }
        let policy = Policy {
            earlier_plan: Some(&base.plan),
            trusted: Some(&self.trusted),
            threshold: terms.threshold,
            thresholds: terms.thresholds,
            trusts_reading: true,
            confirms_gains: terms.confirms_gains,
            finds_all: true,
            rules: &rules,
            ..Policy::new(&head.plan, &project.selection)
        };
        let no_baselines = Baselines::default();
        let mut gate = Gate::new(&no_baselines, policy);
        let commits = Commits {
            head: Some(&head),
            base: Some(&base),
            explain: terms.explain,
            baselines: None,
        };
        let measurements = measuring.finish(project, commits, RunCount::UntilSettled(&mut gate))?;
        let report = Report {
            time: Some(humantime::format_rfc3339_nanos(SystemTime::now()).to_string()),
            narrowed_by: project.options.narrowing(),
            ..gate.report(&measurements)
        };
        self.formats.extend(measurements.formats.clone());
        Ok((report, measurements))
    }
}

fn described(version: &Version) -> String {
    let pins = version
        .pins
        .iter()
        .map(|it| format!(" {}=={}", it.name, it.version));
    pins.fold(short_commit(&version.commit).into(), |text: String, pin| {
        text + &pin
    })
}
