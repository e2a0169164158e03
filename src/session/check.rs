//! One check: measure, judge, and make the report.

use std::time::SystemTime;

use super::commit_files::trusted_settings;
use super::measuring::measure;
use super::other_commit::OtherCommit;
use super::{BaseChoice, Error, Project};
use crate::gate::schedule::RunCount;
use crate::gate::{self, Gate, Policy};
use crate::model::{Baselines, Invocation, Outcome, Percent, Report};
use crate::store::git;

/// The flags that only `check` has.
pub struct Options {
    /// The commit to run in pairs with the working tree.
    pub base: Option<BaseChoice>,
    /// The revision whose thresholds apply.
    pub thresholds_from: Option<String>,
    /// A threshold that outranks every other.
    pub threshold: Option<Percent>,
    /// Whether a single `unclear` verdict fails the check.
    pub strict: bool,
    /// The flags as they were typed, for the report's advice to repeat.
    pub invocation: Invocation,
}

/// Checks a project against its baselines, and against the base commit if there is one.
pub fn run(
    project: &mut Project,
    baselines: &Baselines,
    options: Options,
) -> Result<Report, Error> {
    let base = match &options.base {
        Some(choice) => Some(OtherCommit::open(choice, project)?),
        None => None,
    };
    let trusted = match &options.thresholds_from {
        Some(revision) => trusted_settings(project, revision)?,
        None => None,
    };
    let mut changes = Vec::new();
    if let Some(trusted) = &trusted {
        // The base branch may have moved on, and its later edits are not this change's.
        let before = base.as_ref().map_or(trusted, |base| &base.settings);
        changes = gate::changes(
            (&before.plan, &before.baselines),
            (&project.plan, baselines),
        );
        gate::adopt(&mut project.plan, &trusted.plan);
    }
    project.narrow()?;
    if let Some(trusted) = &trusted {
        project.selection.remember(&trusted.plan);
    }

    let default = Policy::new(&project.plan, &project.selection);
    let policy = Policy {
        earlier_plan: base.as_ref().map(|base| &base.settings.plan),
        earlier_baselines: base.as_ref().map(|base| &base.settings.baselines),
        trusted: trusted.as_ref(),
        threshold: options.threshold,
        strict: options.strict || default.strict,
        fixed_runs: !project.options.results.is_empty(),
        jobs: project
            .plan
            .jobs_beside(project.options.stage.as_deref(), project.options.shard),
        ..default
    };
    let mut gate = Gate::new(baselines, policy);

    let measurements = measure(project, base.as_ref(), RunCount::UntilSettled(&mut gate))?;
    let mut report = Report {
        invocation: options.invocation,
        time: Some(humantime::format_rfc3339_nanos(SystemTime::now()).to_string()),
        stage: project.options.stage.clone(),
        shard: project.options.shard,
        narrowed_by: project.options.narrowing(),
        changes,
        ..gate.report(&measurements)
    };
    // Result files that name no commit are taken to be of the one that is checked out.
    if report.conditions.facts.commit.is_none() && !project.options.results.is_empty() {
        report.conditions.facts.commit = git::head(&project.plan.dir);
    }
    if project.cancel.is_set() {
        report.outcome = Outcome::Cancelled;
    }
    Ok(report)
}
