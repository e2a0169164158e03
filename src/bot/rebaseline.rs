//! The bot's `rebaseline`: a commit, or else a patch, from the measurements of the head commit.

use std::collections::BTreeSet;
use std::path::Path;

use super::context::Bot;
use super::grammar::{Rebaseline, RunOptions};
use super::launch;
use super::refusal::{Error, Refusal};
use crate::gate;
use crate::gate::accept::{self, ReportedFinding};
use crate::github::{self, Pull};
use crate::model::text::count;
use crate::model::{Figure, Outcome, Report, Verdict};
use crate::plan::{CommitSettings, Plan, Selection};
use crate::render::escape::{fenced, prose};
use crate::render::words::{describe, subtype};
use crate::session;
use crate::session::CommitFiles;

/// A larger patch would not fit the reply.
const PATCH_IN_REPLY: usize = 40_000;
const LISTED: usize = 15;
const OTHER_CHECKS: &str = "GitHub does not start your other checks for a push by a workflow's token. \
    Approve them if they are waiting, or else push again or reopen this pull request.";

/// Accepts the head commit's measurements as baselines, and returns the reply.
pub fn accept(bot: &Bot, pull: &Pull, author: &str, options: &Rebaseline) -> Result<String, Error> {
    let context = bot.context;
    let sha = &pull.sha;
    let reason = options.waiver.reason();
    let trusted = context.settings(&context.github.fork_point(&pull.base_branch, sha)?.1)?;
    let reports = measurements(bot, pull, trusted.as_ref())?;
    let mut known = BTreeSet::new();
    let mut all: Vec<ReportedFinding> = Vec::new();
    for report in &reports {
        for finding in &report.results {
            // Reports come newest first, so this keeps each metric's newest finding.
            let is_first = known.insert((&report.subtype, &finding.id));
            if is_first {
                all.push((report, finding));
            }
        }
    }

    let tree = context.tree(sha);
    let folder = tree.folder(&context.baselines)?;
    let head = context.settings(sha)?.unwrap_or_else(|| CommitSettings {
        plan: Plan::empty(".".into()),
        baselines: folder.baselines(),
    });
    let wanted = wanted(&all, options, &head, trusted.as_ref())?;
    let mut edits = Vec::new();
    for set in accept::accept(&head.baselines, &wanted, &all, &reason) {
        edits.extend(folder.edits(&set).map_err(session::Error::from)?);
    }
    if edits.is_empty() {
        return Err(Refusal::NothingToAccept(sha.clone()).into());
    }
    let files: Vec<(&Path, &str)> = edits
        .iter()
        .map(|edit| (&*edit.path, &*edit.source))
        .collect();
    let account = account(&wanted);

    let obstacle = if pull.is_fork {
        "I cannot push to a fork".into()
    } else {
        let message = format!(
            "Accept a change in performance\n\n{reason}\n\nMeasured at {sha}, and accepted by {author}.\n"
        );
        let pushed = context
            .github
            .commit(sha, &message, &files)
            .and_then(|commit| {
                let advanced = context.github.advance(&pull.branch, sha, &commit)?;
                Ok(advanced.then_some(commit))
            });
        match pushed {
            Ok(Some(commit)) => {
                // A push by a job's own token starts no workflow.
                let mut moved = pull.clone();
                moved.sha = commit;
                let started = launch::pull(
                    bot,
                    &moved,
                    &RunOptions {
                        disable_fail_fast: true,
                        ..RunOptions::default()
                    },
                );
                let started = started.unwrap_or_else(|error| {
                    format!("No run was started for it: {}.", prose(&error.to_string()))
                });
                return Ok(format!(
                    "Pushed {}, which accepts:\n\n{account}\n{started} {OTHER_CHECKS}",
                    moved.sha
                ));
            }
            Ok(None) => {
                return Err(Refusal::BranchMoved(sha.clone()).into());
            }
            Err(refusal @ github::Error::Refused { .. }) => {
                format!("I cannot push ({})", prose(&refusal.to_string()))
            }
            Err(failure) => return Err(failure.into()),
        }
    };
    Ok(format!(
        "{obstacle}, so here is a patch for {sha}. It accepts:\n\n{account}\n{}",
        offer(bot, &patch(&tree, &files)?)?
    ))
}

/// The valid reports on the head commit, newest first.
fn measurements(
    bot: &Bot,
    pull: &Pull,
    trusted: Option<&CommitSettings>,
) -> Result<Vec<Report>, Error> {
    let context = bot.context;
    let mut reports = Vec::new();
    for run in context
        .github
        .runs(pull)?
        .iter()
        .filter(|run| run.sha() == pull.sha)
    {
        for artifact in context.github.artifacts(run.id)? {
            match context.download(&artifact) {
                Ok(report) => reports.push(report),
                Err(problem) => log::warn!("{problem}"),
            }
        }
    }
    reports.retain(|report| {
        let sound = report.conditions.faults.is_empty()
            && report.unreadable.is_empty()
            && report.outcome != Outcome::Cancelled;
        sound
            && report.subtype.is_some()
            && report.conditions.facts.commit.as_ref() == Some(&pull.sha)
    });
    if let Some(settings) = trusted {
        for report in &mut reports {
            gate::enforce(report, settings, &crate::session::today());
        }
    }
    if reports.is_empty() {
        return Err(Refusal::NotMeasured {
            sha: pull.sha.clone(),
            prefix: bot.prefix.into(),
        }
        .into());
    }
    Ok(reports)
}

/// Selects the findings that this change affected, within the command's filters.
fn wanted<'a>(
    all: &[ReportedFinding<'a>],
    options: &Rebaseline,
    head: &CommitSettings,
    trusted: Option<&CommitSettings>,
) -> Result<Vec<ReportedFinding<'a>>, Error> {
    let selection = Selection::new(options.filter.clone(), Vec::new())?;
    let is_wanted = |(report, finding): &ReportedFinding| {
        let pool = report
            .stage
            .as_deref()
            .and_then(|name| trusted?.plan.stage(name).ok()?.gpu_type.as_ref());
        let of_type = options.gpu_type.is_empty()
            || report
                .subtype
                .iter()
                .chain(pool)
                .any(|key| options.gpu_type.contains(key));
        let usable = finding.series().is_some_and(|series| {
            series.medians().iter().all(|x| {
                Figure::is_usable(
                    *x,
                    &series.unit,
                    Some(series.better),
                    series.method.as_deref(),
                )
            })
        });
        let moved = match finding.verdict {
            Verdict::Missing => finding.series().is_none(),
            // A failure has figures only where its unit, method or workload has changed.
            Verdict::Regressed | Verdict::Failed => usable,
            Verdict::Improved => {
                usable
                    && head
                        .baselines
                        .lookup(report.subtype.as_ref(), &finding.id)
                        .is_some()
            }
            // A new metric has had one run, which makes a poor baseline. So it is accepted only on
            // request, or when the report settled no other metric.
            Verdict::New => usable && (report.inconclusive || !options.filter.is_empty()),
            _ => false,
        };
        moved && of_type && selection.includes(&finding.id, &head.plan)
    };
    Ok(all.iter().copied().filter(is_wanted).collect())
}

fn account(wanted: &[ReportedFinding]) -> String {
    let line = |(report, finding): &ReportedFinding| {
        format!(
            "- {}\n",
            prose(&format!("On {}, {}", subtype(report), describe(finding)))
        )
    };
    let mut text: String = wanted.iter().take(LISTED).map(line).collect();
    if wanted.len() > LISTED {
        text += &format!("- and {}\n", count(wanted.len() - LISTED, "more metric"));
    }
    text
}

/// Builds a diff for `git apply`.
fn patch(tree: &impl CommitFiles, files: &[(&Path, &str)]) -> Result<String, Error> {
    let mut patch = String::new();
    for (path, new) in files {
        let name = path.display();
        let old =
            String::from_utf8(tree.read(path)?).map_err(|_| Refusal::CannotPatch(path.into()))?;
        // The tab ends a name that holds spaces.
        let from = if old.is_empty() {
            "/dev/null".into()
        } else {
            format!("a/{name}\t")
        };
        patch += &similar::TextDiff::from_lines(old.as_str(), new)
            .unified_diff()
            .header(&from, &format!("b/{name}\t"))
            .to_string();
    }
    Ok(patch)
}

fn offer(bot: &Bot, patch: &str) -> Result<String, Error> {
    let mut ways = Vec::new();
    if patch.len() <= PATCH_IN_REPLY {
        ways.push(format!(
            "Give it to `git apply`, then commit and push.\n\n{}",
            fenced("diff", patch)
        ));
    }
    if let Some(path) = bot.patch {
        std::fs::write(path, patch).map_err(|error| {
            session::Error::Usage(format!("cannot write {}: {error}", path.display()))
        })?;
        if let Some(run) = bot.context.github.context.run {
            ways.push(format!("It is an artifact of {}.", bot.context.link(run)));
        }
    }
    if ways.is_empty() {
        return Err(Refusal::PatchTooLarge.into());
    }
    Ok(ways.join("\n"))
}
