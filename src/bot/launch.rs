//! Starts a run of the workflow that measures.

use std::collections::HashSet;

use super::context::Bot;
use super::grammar::RunOptions;
use super::refusal::{Error, Refusal};
use crate::gate;
use crate::github::{Dispatch, Pull, REQUIRED, Reused, State, WorkflowRun};
use crate::model::Narrowing;
use crate::model::Outcome;
use crate::model::text::count;
use crate::plan::CommitSettings;
use crate::session::CommitFiles;

/// Starts a run on a pull request's head commit, and returns the reply.
pub fn pull(bot: &Bot, pull: &Pull, options: &RunOptions) -> Result<String, Error> {
    let github = &bot.context.github;
    let (fork_point, tip) = github.fork_point(&pull.base_branch, &pull.sha)?;
    let (mut dispatch, settings) =
        dispatch(bot, &pull.sha, Some(&fork_point), Some(&tip), options)?;
    dispatch.pr = Some(pull.number);

    let mut earlier = github.runs(pull)?;
    let newest_before = earlier.first().map(|run| run.id);
    earlier.retain(|run| {
        run.sha() == dispatch.sha && options.reuse_test.flatten().is_none_or(|id| id == run.id)
    });
    let mut notes = Vec::new();
    if earlier.is_empty()
        && let Some(id) = options.reuse_test.flatten()
    {
        notes.push(format!(
            "Run {id} did not measure this commit, so nothing is reused."
        ));
    }
    if !options.disable_reuse_test && !options.skip_test {
        reuse(bot, &mut dispatch, &earlier, &settings)?;
    }
    let run = start(bot, &dispatch, &mut notes)?;

    // List the runs again, so that if two commands arrive at once only the later run survives.
    let runs = github.runs(pull)?;
    let ours_is_listed = runs.first().is_some_and(|newest| {
        run.map_or(Some(newest.id) > newest_before, |ours| newest.id >= ours)
    });
    let older = &runs[usize::from(ours_is_listed)..];
    let cancelled = github.cancel(older)?;
    if dispatch.partial {
        let text = format!(
            "a narrowed run took its place; comment `{} run`",
            dispatch.prefix
        );
        let abandoned = github.abandon(&dispatch.sha, REQUIRED, &text, older)?;
        if abandoned {
            notes.push(
                "The full run that it replaces is needed again for the required status.".into(),
            );
        }
    }
    if cancelled > 0 {
        notes.push(format!("Cancelled {}.", count(cancelled, "earlier run")));
    }
    Ok(notes.join(" "))
}

/// Starts a run on a merged commit. Its reports go into the history.
pub fn merged(
    bot: &Bot,
    sha: &str,
    before: Option<&str>,
    options: &RunOptions,
) -> Result<String, Error> {
    commit(
        bot,
        &Dispatch {
            record: true,
            ..dispatch(bot, sha, before, None, options)?.0
        },
    )
}

/// Starts a run on a commit in the merge queue.
///
/// The entries ahead of it may be merged on the strength of this run alone, so its base is the branch itself.
pub fn queued(bot: &Bot, sha: &str, branch: &str, options: &RunOptions) -> Result<String, Error> {
    let (base, _) = bot.context.github.fork_point(branch, sha)?;
    commit(
        bot,
        &dispatch(bot, sha, Some(&base), Some(&base), options)?.0,
    )
}

fn commit(bot: &Bot, dispatch: &Dispatch) -> Result<String, Error> {
    let mut notes = Vec::new();
    start(bot, dispatch, &mut notes)?;
    Ok(notes.join(" "))
}

/// Plans a run. The stages come from the base branch, so that a change can neither drop a stage nor
/// choose its runner.
fn dispatch(
    bot: &Bot,
    sha: &str,
    against: Option<&str>,
    thresholds_from: Option<&str>,
    options: &RunOptions,
) -> Result<(Dispatch, CommitSettings), Error> {
    let context = bot.context;
    let settings = context
        .tree(thresholds_from.unwrap_or(sha))
        .settings(&context.config, &context.baselines)?;
    let settings = settings.ok_or_else(|| Refusal::NoConfig(context.config.clone()))?;
    let dispatch = Dispatch {
        sha: sha.into(),
        against: against.map(String::from),
        thresholds_from: thresholds_from.map(String::from),
        jobs: options.stages.pipeline().jobs(&settings.plan)?,
        tags: options.stages.pipeline().test_backend.join(","),
        partial: options.is_narrowed(),
        fail_fast: !options.disable_fail_fast,
        verbose: options.detailed_log,
        build_only: options.skip_test,
        prefix: bot.prefix.into(),
        ..Dispatch::default()
    };
    Ok((dispatch, settings))
}

/// Moves the stages whose jobs all passed earlier from `dispatch.jobs` to `dispatch.reused`. A
/// stage's newest reports decide, so a later failure is never hidden.
fn reuse(
    bot: &Bot,
    dispatch: &mut Dispatch,
    runs: &[WorkflowRun],
    settings: &CommitSettings,
) -> Result<(), Error> {
    let mut decided = HashSet::new();
    for run in runs {
        let artifacts = bot.context.github.artifacts(run.id)?;
        let mut passed = Vec::new();
        for jobs in dispatch.jobs.chunk_by(|a, b| a.stage == b.stage) {
            let reported = artifacts
                .iter()
                .any(|artifact| jobs[0].shares_stage_with(&artifact.name));
            if !reported || decided.contains(&jobs[0].stage) {
                continue;
            }
            decided.insert(jobs[0].stage.clone());
            let reports = jobs.iter().map(|job| {
                bot.context
                    .report_of(job, &artifacts, &dispatch.sha, Some(settings))
            });
            let Ok(reports) = reports.collect::<Result<Vec<_>, _>>() else {
                continue;
            };
            // The base commit must match, since a pull request can be given another base branch.
            let against = if jobs[0].paired {
                dispatch.against.as_ref()
            } else {
                None
            };
            let reusable = reports.iter().all(|report| {
                report.base.as_ref() == against && !report.narrowed_by.contains(&Narrowing::Tag)
            });
            if reusable && gate::merge(reports, jobs, Vec::new()).outcome == Outcome::Pass {
                passed.extend(jobs.iter().map(|job| Reused {
                    job: job.clone(),
                    run: run.id,
                }));
            }
        }
        dispatch
            .jobs
            .retain(|job| !passed.iter().any(|reused| reused.job == *job));
        dispatch.reused.extend(passed);
    }
    Ok(())
}

fn start(bot: &Bot, dispatch: &Dispatch, notes: &mut Vec<String>) -> Result<Option<u64>, Error> {
    let github = &bot.context.github;
    let run = github.dispatch(dispatch, &bot.cause)?;
    let work = format!(
        "{} {}",
        if dispatch.build_only {
            "building in"
        } else {
            "measuring in"
        },
        count(dispatch.jobs.len(), "job")
    );
    github.set_status(
        &dispatch.sha,
        dispatch.status(),
        State::Pending,
        &work,
        run.or(github.context.run),
    )?;
    let started = run.map_or("a run".into(), |run| bot.context.link(run));
    notes.insert(
        0,
        format!("Started {started} on commit {}, {work}.", dispatch.sha),
    );
    if !dispatch.reused.is_empty() {
        notes.push(format!(
            "Reusing {} that passed.",
            count(dispatch.reused.len(), "job")
        ));
    }
    if dispatch.partial {
        notes.push("It is narrowed, and will not set the required status.".into());
    }
    Ok(run)
}
