//! Publishes a fleet's verdict: the commit status, and the one comment on the pull request.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::context::BotContext;
use crate::github::{self, Dispatch, Event, PARTIAL, Pull, REQUIRED, State};
use crate::model::text::{is_commit, short_commit};
use crate::model::{Fleet, Narrowing, Outcome, Report};
use crate::plan::{CommitSettings, Pipeline};
use crate::render::escape::code;
use crate::session::{Error, saved_reports};
use crate::{gate, render};

/// The flags of `publish`.
pub struct Options<'a> {
    /// Saved reports. Without any, the workflow run's artifacts are read.
    pub reports: &'a [PathBuf],
    /// The pull request, where the event does not name it.
    pub pr: Option<u64>,
    /// The commit that gets the status, where the event does not name it.
    pub sha: Option<&'a String>,
    /// Whether the config's stages need not have reported.
    pub no_stages: bool,
    /// Whether the workflow's earlier jobs succeeded.
    pub jobs_succeeded: bool,
}

/// What was published.
pub enum Published {
    /// The run only built, and did so successfully.
    Build,
    /// The verdict, and whether GitHub took it.
    Verdict {
        fleet: Fleet,
        posted: Result<(), Error>,
    },
}

/// What a verdict is about. It comes from the event and the flags, never from a report.
struct Target<'a> {
    sha: String,
    pull: Option<Pull>,
    /// The workflow run that measured.
    run: Option<u64>,
    dispatch: Option<&'a Dispatch>,
    /// Whether only some of the benchmarks were asked for, so that the required status is not its to set.
    is_partial: bool,
}

impl Target<'_> {
    fn set_status(
        &self,
        context: &BotContext,
        state: State,
        text: &str,
    ) -> Result<bool, github::Error> {
        context.github.set_status(
            &self.sha,
            if self.is_partial { PARTIAL } else { REQUIRED },
            state,
            text,
            self.run,
        )
    }
}

/// Merges the reports, sets the status and writes the comment.
pub fn run(context: &BotContext, options: &Options) -> Result<Published, Error> {
    let (reports, problems) = saved_reports::read(options.reports);
    // If GitHub fails, the verdict on the reports at hand still reaches the log and the exit code.
    let unposted = |error| Published::Verdict {
        fleet: gate::merge(reports.clone(), &[], problems.clone()),
        posted: Err(error),
    };
    let mut target = match target(options, context) {
        Ok(target) => target,
        Err(usage @ Error::Usage(_)) => return Err(usage),
        Err(error) => return Ok(unposted(error)),
    };
    if target.dispatch.is_some_and(|dispatch| dispatch.build_only) {
        return built(options, context, &target);
    }
    match gather(options, context, &target, reports.clone(), problems.clone()) {
        Ok(fleet) => {
            // In a run of the bot's, a filter is a fault of the job, which the verdict shows.
            target.is_partial |= target.dispatch.is_none()
                && fleet
                    .reports
                    .iter()
                    .any(|it| it.narrowed_by.contains(&Narrowing::Filter));
            let posted = post(context, &target, &fleet);
            Ok(Published::Verdict { fleet, posted })
        }
        Err(error) => {
            // Otherwise the status would stay pending for ever.
            target
                .set_status(context, State::Error, &format!("no verdict: {error}"))
                .ok();
            Ok(unposted(error))
        }
    }
}

/// A run that only builds leaves no report, so the jobs' own result is the verdict.
fn built(options: &Options, context: &BotContext, target: &Target) -> Result<Published, Error> {
    let succeeded = options.jobs_succeeded;
    let (state, text) = if succeeded {
        (State::Success, "it builds")
    } else {
        (State::Error, "a build failed, or was stopped")
    };
    target.set_status(context, state, text)?;
    if succeeded {
        Ok(Published::Build)
    } else {
        Err(Error::Broken(text.into()))
    }
}

fn target<'a>(options: &Options, context: &'a BotContext) -> Result<Target<'a>, Error> {
    let job_context = &context.github.context;
    let (pr, sha, run, dispatch) = match &job_context.event {
        Event::Dispatched(dispatch) => (
            dispatch.pr,
            Some(&dispatch.sha),
            job_context.run,
            Some(&**dispatch),
        ),
        Event::Pull { pr, sha, .. } => (Some(*pr), Some(sha), job_context.run, None),
        Event::Push { sha, .. } | Event::Queued { sha, .. } => {
            (None, Some(sha), job_context.run, None)
        }
        Event::RunEnded { run, sha, .. } => (None, Some(sha), Some(*run), None),
        Event::Comment { .. } | Event::Other => (None, None, job_context.run, None),
    };
    let pull = match (options.pr.or(pr), &job_context.event) {
        (Some(number), _) => Some(context.github.pull(number)?),
        // For a fork, this event names no pull request.
        (None, Event::RunEnded { head, .. }) => context.github.pull_from(head)?,
        _ => None,
    };
    let sha = options
        .sha
        .or(sha)
        .or(pull.as_ref().map(|pull| &pull.sha))
        .filter(|sha| is_commit(sha));
    let sha = sha.ok_or_else(|| {
        Error::Usage("this event names no commit; give --pr, or a full id as --sha".into())
    })?;
    if options.reports.is_empty() && run.is_none() {
        return Err(Error::Usage(
            "outside a workflow run there are no artifacts; name the reports".into(),
        ));
    }
    Ok(Target {
        sha: sha.to_lowercase(),
        pull,
        run,
        dispatch,
        is_partial: dispatch.is_some_and(|it| it.partial),
    })
}

/// Computes the verdict with the base branch's settings. The change's edits to the config and
/// baselines are read from GitHub, not from the reports.
fn gather(
    options: &Options,
    context: &BotContext,
    target: &Target,
    mut reports: Vec<Report>,
    mut problems: Vec<String>,
) -> Result<Fleet, Error> {
    let (fork_point, tip) = match (target.dispatch, &target.pull) {
        (Some(dispatch), _) => (dispatch.against.clone(), dispatch.thresholds_from.clone()),
        (_, Some(pull)) => Some(context.github.fork_point(&pull.base_branch, &target.sha)?).unzip(),
        _ => (None, None),
    };
    let settings = |sha: &Option<String>| {
        sha.as_deref()
            .map(|sha| context.settings(sha))
            .transpose()
            .map(Option::flatten)
    };
    let trusted = settings(&tip)?;

    let mut required = Vec::new();
    if let (Some(dispatch), Some(run), []) = (target.dispatch, target.run, options.reports) {
        for found in dispatched_reports(context, dispatch, run, trusted.as_ref())? {
            sort(found, &mut reports, &mut problems);
        }
    } else {
        if let (Some(run), []) = (target.run, options.reports) {
            for artifact in &context.github.artifacts(run)? {
                sort(context.download(artifact), &mut reports, &mut problems);
            }
        }
        problems.extend(drop_strays(context, &target.sha, &mut reports)?);
        if let Some(settings) = &trusted {
            for report in &mut reports {
                gate::enforce(report, settings, &crate::session::today());
            }
            if !options.no_stages {
                required = Pipeline::default().jobs(&settings.plan).unwrap_or_default();
            }
        }
    }

    let mut fleet = gate::merge(reports, &required, problems);
    if tip.is_some()
        && let Some((before, after)) = settings(&fork_point)?.zip(context.settings(&target.sha)?)
    {
        fleet.changes = gate::changes(
            (&before.plan, &before.baselines),
            (&after.plan, &after.baselines),
        );
    }
    Ok(fleet)
}

fn sort(found: Result<Report, String>, reports: &mut Vec<Report>, problems: &mut Vec<String>) {
    match found {
        Ok(report) => reports.push(report),
        Err(problem) => problems.push(problem),
    }
}

fn dispatched_reports(
    context: &BotContext,
    dispatch: &Dispatch,
    run: u64,
    settings: Option<&CommitSettings>,
) -> Result<Vec<Result<Report, String>>, Error> {
    let mut by_run: BTreeMap<u64, Vec<_>> = BTreeMap::from([(run, dispatch.jobs.iter().collect())]);
    for reused in &dispatch.reused {
        by_run.entry(reused.run).or_default().push(&reused.job);
    }
    let mut found = Vec::new();
    for (run, jobs) in by_run {
        let artifacts = context.github.artifacts(run)?;
        found.extend(
            jobs.into_iter()
                .map(|job| context.report_of(job, &artifacts, &dispatch.sha, settings)),
        );
    }
    Ok(found)
}

/// Removes the reports that name neither `sha` nor a merge of it, and returns a problem for each
/// such commit.
fn drop_strays(
    context: &BotContext,
    sha: &str,
    reports: &mut Vec<Report>,
) -> Result<Vec<String>, Error> {
    let named: BTreeSet<String> = reports
        .iter()
        .filter_map(|report| report.conditions.facts.commit.clone())
        .collect();
    let mut problems = Vec::new();
    for commit in named.into_iter().filter(|commit| commit != sha) {
        if !(is_commit(&commit) && context.github.merges(&commit, sha)?) {
            reports.retain(|report| report.conditions.facts.commit.as_ref() != Some(&commit));
            problems.push(format!(
                "a report is of another commit than {}: {}",
                short_commit(sha),
                short_commit(&commit)
            ));
        }
    }
    Ok(problems)
}

/// Sets the status and writes the comment, each even if the other fails.
fn post(context: &BotContext, target: &Target, fleet: &Fleet) -> Result<(), Error> {
    let headline = render::markdown::headline(fleet.outcome, &fleet.reports);
    let text = fleet
        .problems
        .first()
        .map_or(headline.clone(), |problem| format!("{headline}; {problem}"));
    let status = target.set_status(context, github::state_of(fleet.outcome), &text);
    let shown = match (&status, &target.pull) {
        (Ok(false), _) => false,
        (_, None) => true,
        // A narrowed run with no reports says less than the existing comment, so that one stays.
        (_, Some(_)) if target.is_partial && fleet.reports.is_empty() => true,
        (_, Some(pull)) => {
            let overtaken = target.dispatch.is_some()
                && context.github.runs(pull)?.first().map(|newest| newest.id) > target.run;
            if overtaken {
                false
            } else {
                let markdown =
                    render::markdown::fleet(fleet) + &footer(context, target, pull, fleet.outcome);
                context
                    .github
                    .show_report(pull.number, target.run, &markdown)?
            }
        }
    };
    if !shown {
        log::info!("a later run or command has replaced this report, so it is not shown");
    }
    Ok(status.map(drop)?)
}

fn footer(context: &BotContext, target: &Target, pull: &Pull, outcome: Outcome) -> String {
    let mut sentences = vec![format!(
        "This report is for commit {}{}.",
        target.sha,
        target
            .run
            .map(|run| format!(", in {}", context.link(run)))
            .unwrap_or_default()
    )];
    if pull.sha != target.sha {
        sentences.push("**The pull request has moved on since.**".into());
    }
    if target.is_partial {
        sentences
            .push("**This run was narrowed, and leaves the required status as it is.**".into());
    }
    if let Some(dispatch) = target.dispatch {
        let reused: BTreeSet<_> = dispatch.reused.iter().map(|reused| reused.run).collect();
        sentences.extend(
            reused
                .into_iter()
                .take(5)
                .map(|run| format!("Some stages are reused from {}.", context.link(run))),
        );
        if outcome == Outcome::Regression {
            let accept = code(&format!("{} rebaseline --comment REASON", dispatch.prefix));
            sentences.push(format!(
                "To accept an intended change from here, comment {accept}."
            ));
        }
    }
    format!("\n---\n\n{}\n", sentences.join(" "))
}
