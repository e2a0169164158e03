//! One check: measure, judge, and make the report.

use std::time::{Duration, Instant, SystemTime};

use super::commit_files::trusted_settings;
use super::earlier::Earlier;
use super::measuring::{Commits, Measuring};
use super::other_commit::OtherCommit;
use super::{BaseChoice, Error, Project, today};
use crate::analysis;
use crate::gate::schedule::RunCount;
use crate::gate::{self, Gate, Policy};
use crate::measure::Mask;
use crate::model::{Explain, Finding, Invocation, Outcome, Percent, Report, Subtype};
#[cfg(feature = "history")]
use crate::store::history::Archive;
use crate::store::{Folder, git};

/// The most commits between the sides that a report lists.
const MOST_COMMITS: usize = 20;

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
    /// When the two sides are traced.
    pub explain: Explain,
    /// The time that the whole check may take.
    pub budget: Option<Duration>,
    /// The most process runs of a benchmark, whatever the config says.
    pub max_runs: Option<u32>,
    /// The same for their time.
    pub max_time: Option<Duration>,
    /// The flags as they were typed, for the report's advice to repeat.
    pub invocation: Invocation,
    /// The history, which knows how noisy each metric is.
    #[cfg(feature = "history")]
    pub history: Option<Archive>,
}

/// Checks a project against its baselines, and against the base commit if there is one.
pub fn run(project: &mut Project, options: Options) -> Result<Report, Error> {
    if options.explain == Explain::Always && options.base.is_none() {
        return Err(Error::Usage(
            "--explain always compares two sides; add --against or --against-dir".into(),
        ));
    }
    let start = Instant::now();
    let is_dirty = git::is_dirty(&project.plan.dir);
    project.deadline = options.budget.and_then(|budget| start.checked_add(budget));
    let trusted = match &options.thresholds_from {
        Some(revision) => trusted_settings(project, revision)?,
        None => None,
    };
    let baselines = &Folder::load(&project.baselines_dir)?.into_baselines();
    let measuring = Measuring::start(project)?;
    let base = match &options.base {
        Some(choice) => open_base(choice, project, measuring.subtype())?,
        None => None,
    };
    let earlier = match (&base, &options.thresholds_from) {
        (Some(base), _) => base.earlier(project),
        (None, Some(revision)) => {
            let top = git::top(&project.plan.dir)?;
            Earlier::at_merge_base(project, &top, &git::resolve(&top, revision)?)
        }
        (None, None) => Earlier::default(),
    };
    let mut changes = gate::changes(
        (
            earlier.plan.as_ref().unwrap_or(&project.plan),
            earlier.baselines.as_ref().unwrap_or(baselines),
        ),
        (&project.plan, baselines),
    );
    let mask = Mask::new(earlier.plan.iter().chain([&project.plan]));
    changes
        .iter_mut()
        .flat_map(|it| it.from.iter_mut().chain(&mut it.to))
        .for_each(|it| mask.apply(it));
    if let Some(trusted) = &trusted {
        gate::adopt(&mut project.plan, &trusted.plan);
    }
    for benchmark in &mut project.plan.benchmarks {
        benchmark
            .budget
            .set_limits(options.max_runs, options.max_time);
    }
    project.narrow()?;
    project.selection.learn_cases(&project.plan, baselines);
    // A baseline that the change edits may have to judge, and that takes whole runs.
    if !changes.is_empty() {
        project.selection.forget_cases();
    }
    for plan in trusted.iter().map(|it| &it.plan).chain(&earlier.plan) {
        project.selection.remember(plan);
    }

    #[cfg(feature = "history")]
    let recorded_noise = (options.history.as_ref().zip(measuring.subtype()))
        .map(|(archive, subtype)| super::history::noise_of_runs(archive, subtype));
    #[cfg(not(feature = "history"))]
    let recorded_noise = None;

    let today = today();
    let rules = project.plan.rules_in_force(measuring.subtype(), &today);
    let policy = Policy {
        earlier_plan: earlier.plan.as_ref(),
        earlier_baselines: earlier.baselines.as_ref(),
        trusted: trusted.as_ref(),
        recorded_noise: recorded_noise.as_ref(),
        threshold: options.threshold,
        rules: &rules,
        strict: options.strict,
        fixed_runs: !project.options.results.is_empty(),
        jobs: project
            .plan
            .jobs_beside(project.options.stage.as_deref(), project.options.shard),
        ..Policy::new(&project.plan, &project.selection)
    };
    let mut gate = Gate::new(baselines, policy);

    let commits = Commits {
        head: None,
        base: base.as_ref(),
        explain: options.explain,
        baselines: Some(baselines),
    };
    let measurements = measuring.finish(project, commits, RunCount::UntilSettled(&mut gate))?;
    let mut report = Report {
        invocation: Invocation {
            config: project.options.ad_hoc.clone(),
            ..options.invocation
        },
        time: Some(humantime::format_rfc3339_nanos(SystemTime::now()).to_string()),
        stage: project.options.stage.clone(),
        shard: project.options.shard,
        narrowed_by: project.options.narrowing(),
        changes,
        ..gate.report(&measurements)
    };
    let Invocation {
        command, config, ..
    } = &mut report.invocation;
    command
        .iter_mut()
        .chain(config)
        .for_each(|it| mask.apply(it));
    analysis::add_context(&mut report.results, &measurements);
    if let Some(commit) = base.as_ref().and_then(OtherCommit::commit)
        && report.results.iter().any(Finding::is_slowdown)
    {
        report.commits = git::since(&project.plan.dir, commit, MOST_COMMITS);
    }
    if let Some(cost) = &mut report.cost {
        cost.seconds = start.elapsed().as_secs_f64();
    }
    report.warnings.extend(project.idle_tags());
    report.warnings.extend(project.plan.lapsed_rules(&today));
    // Result files that name no commit are taken to be of the one that is checked out.
    if report.conditions.facts.commit.is_none() && !project.options.results.is_empty() {
        report.conditions.facts.commit = git::head(&project.plan.dir);
    }
    report.uncommitted = is_dirty && report.conditions.facts.commit == git::head(&project.plan.dir);
    if project.cancel.is_set() {
        report.outcome = Outcome::Cancelled;
    }
    Ok(report)
}

/// Opens the base. If a signal interrupts that, the check goes on without it, to its cancelled report.
fn open_base(
    choice: &BaseChoice,
    project: &Project,
    subtype: Option<&Subtype>,
) -> Result<Option<OtherCommit>, Error> {
    match OtherCommit::open(choice, project, subtype) {
        Err(_) if project.cancel.is_set() => Ok(None),
        other => other.map(Some),
    }
}
