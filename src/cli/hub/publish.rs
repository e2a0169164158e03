//! `perf-gate publish`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::BotContext;
use crate::cli::actions;
use crate::cli::exit::Exit;
use crate::cli::output::{Documents, Outputs};
use crate::github::{self, Dispatch, Event, Pull, REQUIRED, State};
use crate::model::text::{is_commit, short_commit};
use crate::model::{Cancel, CommitSettings, Fleet, Outcome, Pipeline, Report};
use crate::render::escape::code;
use crate::session::Error;
use crate::session::saved_reports;
use crate::{gate, render};

#[derive(clap::Args)]
pub struct Args {
    /// Reports of `check` or `merge` [default: the artifacts of the workflow run]
    #[arg(value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// The pull request [default: the event's]
    #[arg(long, value_name = "N")]
    pr: Option<u64>,
    /// The commit that gets the status [default: the event's, else the pull request's head]
    #[arg(long, value_name = "SHA")]
    sha: Option<String>,
    /// Do not require the config's stages to have reported
    #[arg(long)]
    no_stages: bool,
    /// How the jobs before this one ended; the verdict of a run that only builds
    #[arg(
        long,
        value_name = "RESULT",
        env = "PERF_GATE_JOBS_RESULT",
        hide = true
    )]
    jobs_result: Option<String>,
    #[command(flatten)]
    documents: Documents,
    #[command(flatten)]
    hub: super::Args,
}

/// What a verdict is about. It comes from the event and the flags, never from a report.
struct Target<'a> {
    sha: String,
    pull: Option<Pull>,
    /// The workflow run that measured.
    run: Option<u64>,
    dispatch: Option<&'a Dispatch>,
}

impl Target<'_> {
    fn set_status(
        &self,
        hub: &BotContext,
        state: State,
        text: &str,
    ) -> Result<bool, github::Error> {
        hub.github.set_status(
            &self.sha,
            self.dispatch.map_or(REQUIRED, Dispatch::status),
            state,
            text,
            self.run,
        )
    }
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let outputs = Outputs::of_fleet(&args.documents)?.sparing(&args.reports)?;
    let hub = BotContext::connect(&args.hub)?;
    let (reports, problems) = saved_reports::read(&args.reports);
    // Whatever GitHub fails at, the verdict on what is at hand still reaches the log and the exit code.
    let at_hand = || gate::merge(reports.clone(), &[], problems.clone());
    let (fleet, posted) = match target(args, &hub) {
        Err(usage @ Error::Usage(_)) => return Err(usage),
        Err(error) => (at_hand(), Err(error)),
        Ok(target) if target.dispatch.is_some_and(|dispatch| dispatch.build_only) => {
            return built(args, &hub, &target);
        }
        Ok(target) => match gather(args, &hub, &target, reports.clone(), problems.clone()) {
            Ok(fleet) => {
                let posted = post(&hub, &target, &fleet);
                (fleet, posted)
            }
            Err(error) => {
                // Or it would stay pending for ever.
                target
                    .set_status(&hub, State::Error, &format!("no verdict: {error}"))
                    .ok();
                (at_hand(), Err(error))
            }
        },
    };
    actions::append("GITHUB_STEP_SUMMARY", &render::markdown::fleet(&fleet));
    let exit = outputs.finish(
        &fleet,
        &render::fleet::render(&fleet),
        Exit::of(fleet.outcome, &Cancel::default()),
    );
    let Err(error) = posted else { return Ok(exit) };
    log::error!("the verdict was not published: {error}");
    Ok(exit.after_loss())
}

/// A run that only builds leaves no report, so the jobs' own result is the verdict.
fn built(args: &Args, hub: &BotContext, target: &Target) -> Result<Exit, Error> {
    let succeeded = args.jobs_result.as_deref() == Some("success");
    let (state, text) = if succeeded {
        (State::Success, "it builds")
    } else {
        (State::Error, "a build failed, or was stopped")
    };
    target.set_status(hub, state, text)?;
    if succeeded {
        Ok(Exit::Success)
    } else {
        Err(Error::Broken(text.into()))
    }
}

fn target<'a>(args: &Args, hub: &'a BotContext) -> Result<Target<'a>, Error> {
    let context = &hub.github.context;
    let (pr, sha, run, dispatch) = match &context.event {
        Event::Dispatched(dispatch) => (
            dispatch.pr,
            Some(&dispatch.sha),
            context.run,
            Some(&**dispatch),
        ),
        Event::Pull { pr, sha, .. } => (Some(*pr), Some(sha), context.run, None),
        Event::Push { sha, .. } | Event::Queued { sha, .. } => (None, Some(sha), context.run, None),
        Event::RunEnded { run, sha, .. } => (None, Some(sha), Some(*run), None),
        Event::Comment { .. } | Event::Other => (None, None, context.run, None),
    };
    let pull = match (args.pr.or(pr), &context.event) {
        (Some(number), _) => Some(hub.github.pull(number)?),
        // For a fork, this event names no pull request.
        (None, Event::RunEnded { head, .. }) => hub.github.pull_from(head)?,
        _ => None,
    };
    let sha = args
        .sha
        .as_ref()
        .or(sha)
        .or(pull.as_ref().map(|pull| &pull.head.sha))
        .filter(|sha| is_commit(sha));
    let sha = sha.ok_or_else(|| {
        Error::Usage("this event names no commit; give --pr, or a full id as --sha".into())
    })?;
    if args.reports.is_empty() && run.is_none() {
        return Err(Error::Usage(
            "outside a workflow run there are no artifacts; name the reports".into(),
        ));
    }
    Ok(Target {
        sha: sha.to_lowercase(),
        pull,
        run,
        dispatch,
    })
}

/// The verdict by the base branch's rules. What the change edits is read from GitHub, not from the reports.
fn gather(
    args: &Args,
    hub: &BotContext,
    target: &Target,
    mut reports: Vec<Report>,
    mut problems: Vec<String>,
) -> Result<Fleet, Error> {
    let (fork_point, tip) = match (target.dispatch, &target.pull) {
        (Some(dispatch), _) => (dispatch.against.clone(), dispatch.thresholds_from.clone()),
        (_, Some(pull)) => Some(hub.github.fork_point(&pull.base.branch, &target.sha)?).unzip(),
        _ => (None, None),
    };
    let rules = |sha: &Option<String>| {
        sha.as_deref()
            .map(|sha| hub.rules(sha))
            .transpose()
            .map(Option::flatten)
    };
    let trusted = rules(&tip)?;

    let mut required = Vec::new();
    if let (Some(dispatch), Some(run), []) = (target.dispatch, target.run, &args.reports[..]) {
        dispatched_reports(hub, dispatch, run, trusted.as_ref())?
            .into_iter()
            .for_each(|found| sort(found, &mut reports, &mut problems));
    } else {
        if let (Some(run), []) = (target.run, &args.reports[..]) {
            hub.github
                .artifacts(run)?
                .iter()
                .for_each(|artifact| sort(hub.download(artifact), &mut reports, &mut problems));
        }
        problems.extend(drop_strays(hub, &target.sha, &mut reports)?);
        if let Some(rules) = &trusted {
            reports
                .iter_mut()
                .for_each(|report| gate::enforce(report, rules));
            required = Pipeline::default()
                .jobs(&rules.plan)
                .ok()
                .filter(|_| !args.no_stages)
                .unwrap_or_default();
        }
    }

    let mut fleet = gate::merge(reports, &required, problems);
    if tip.is_some()
        && let Some((before, after)) = rules(&fork_point)?.zip(hub.rules(&target.sha)?)
    {
        fleet.changes = gate::changes(&before, &after.plan, &after.baselines);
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
    hub: &BotContext,
    dispatch: &Dispatch,
    run: u64,
    rules: Option<&CommitSettings>,
) -> Result<Vec<Result<Report, String>>, Error> {
    let mut by_run: BTreeMap<u64, Vec<_>> = BTreeMap::from([(run, dispatch.jobs.iter().collect())]);
    dispatch
        .reused
        .iter()
        .for_each(|reused| by_run.entry(reused.run).or_default().push(&reused.job));
    let mut found = Vec::new();
    for (run, jobs) in by_run {
        let artifacts = hub.github.artifacts(run)?;
        found.extend(
            jobs.into_iter()
                .map(|job| hub.report_of(job, &artifacts, &dispatch.sha, rules)),
        );
    }
    Ok(found)
}

/// Takes out the reports that name neither `sha` nor a merge of it, and says so.
fn drop_strays(
    hub: &BotContext,
    sha: &str,
    reports: &mut Vec<Report>,
) -> Result<Vec<String>, Error> {
    let named: BTreeSet<String> = reports
        .iter()
        .filter_map(|report| report.conditions.facts.commit.clone())
        .collect();
    let mut problems = Vec::new();
    for commit in named.into_iter().filter(|commit| commit != sha) {
        if !(is_commit(&commit) && hub.github.merges(&commit, sha)?) {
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
fn post(hub: &BotContext, target: &Target, fleet: &Fleet) -> Result<(), Error> {
    let headline = render::markdown::headline(fleet.outcome, &fleet.reports);
    let text = fleet
        .problems
        .first()
        .map_or(headline.clone(), |problem| format!("{headline}; {problem}"));
    let status = target.set_status(hub, fleet.outcome.into(), &text);
    let shown = match (&status, &target.pull) {
        (Ok(false), _) => false,
        (_, None) => true,
        // That says less than the comment that is there.
        _ if fleet.reports.is_empty()
            && target.dispatch.is_some_and(|dispatch| dispatch.partial) =>
        {
            true
        }
        (_, Some(pull)) => {
            let overtaken = target.dispatch.is_some()
                && hub.github.runs(pull)?.first().map(|newest| newest.id) > target.run;
            let markdown =
                || render::markdown::fleet(fleet) + &footer(hub, target, pull, fleet.outcome);
            !overtaken
                && hub
                    .github
                    .show_report(pull.number, target.run, &markdown())?
        }
    };
    if !shown {
        log::info!("a later run or command has spoken, so this report is not shown");
    }
    Ok(status.map(drop)?)
}

fn footer(hub: &BotContext, target: &Target, pull: &Pull, outcome: Outcome) -> String {
    let mut sentences = vec![format!(
        "Of commit {}{}.",
        target.sha,
        target
            .run
            .map(|run| format!(", in {}", hub.link(run)))
            .unwrap_or_default()
    )];
    sentences.extend(
        (pull.head.sha != target.sha).then(|| "**The pull request has moved on since.**".into()),
    );
    if let Some(dispatch) = target.dispatch {
        let reused: BTreeSet<_> = dispatch.reused.iter().map(|reused| reused.run).collect();
        sentences.extend(
            reused
                .into_iter()
                .take(5)
                .map(|run| format!("Some stages are reused from {}.", hub.link(run))),
        );
        sentences.extend(
            dispatch.partial.then(|| {
                "**This run was narrowed, and leaves the required status as it is.**".into()
            }),
        );
        let accept = code(&format!("{} rebaseline --comment REASON", dispatch.prefix));
        sentences.extend(
            (outcome == Outcome::Regression)
                .then(|| format!("To accept an intended change from here, comment {accept}.")),
        );
    }
    format!("\n---\n\n{}\n", sentences.join(" "))
}
