//! One rebaseline: measure, revise the baselines, and save them.

use std::path::PathBuf;

use super::measuring::{Commits, Measuring};
use super::{Error, Project, today};
use crate::gate::schedule::RunCount;
use crate::gate::{self, Policy, Update};
use crate::gate::{Action, Revision};
use crate::model::{BaselineSet, Baselines, Measurements, MetricId, Outcome};
use crate::store::{Folder, Writer};

/// The flags that only `rebaseline` has.
pub struct Options {
    /// The process runs of each benchmark, or `None` to measure nothing and only drop cards.
    pub runs: Option<usize>,
    /// Whether to pool this card with those already recorded.
    pub add: bool,
    /// Whether to move whole pools by the change that this card shows.
    pub move_pool: bool,
    /// The cards to take out of the pools, by id or UUID.
    pub drop_cards: Vec<String>,
    /// Whether to write the baselines that match every device.
    pub any_subtype: bool,
    /// Whether to remove the selected baselines that have no result.
    pub prune: bool,
    /// Why the new figures are accepted.
    pub reason: Option<String>,
    /// Whether to leave the files as they are.
    pub dry_run: bool,
}

/// How a rebaseline ended.
pub enum Rebaselined {
    /// The measurements were not valid, and nothing was written.
    Refused(Outcome),
    /// The baselines were revised.
    Revised {
        /// What happened to each baseline.
        revisions: Vec<Revision>,
        /// The files that changed, or would have in a dry run.
        files: Vec<PathBuf>,
    },
}

/// Measures the project, and writes its baselines.
pub fn run(project: &mut Project, options: &Options) -> Result<Rebaselined, Error> {
    project.narrow()?;
    for warning in project.idle_tags() {
        log::warn!("{warning}");
    }
    let dir = &project.baselines_dir;
    // A damaged file or a read-only folder should show before any GPU time is spent.
    let stored = Folder::load(dir)?.into_baselines();
    if !options.dry_run {
        Writer::probe(dir)?;
    }
    let mut measurements = None;
    if let Some(runs) = options.runs {
        let measured = Measuring::start(project)?.finish(
            project,
            Commits {
                baselines: Some(&stored),
                ..Commits::default()
            },
            RunCount::Fixed(runs),
        )?;
        if let Some(outcome) = refusal(&measured, project) {
            return Ok(Rebaselined::Refused(outcome));
        }
        measurements = Some(measured);
    }

    // The folder is read again under the lock, since another rebaseline may have ended meanwhile.
    let writer = if options.dry_run {
        None
    } else {
        Some(Writer::open(dir)?)
    };
    let folder = Folder::load(dir)?;
    let (mut sets, mut revisions) = match &measurements {
        Some(measurements) => revise(options, project, folder.baselines(), measurements),
        None => (folder.baselines().into_sets(), Vec::new()),
    };
    for card in &options.drop_cards {
        revisions.extend(drop_card(&mut sets, card)?);
    }
    let mut edits = Vec::new();
    for set in &sets {
        edits.extend(folder.edits(set)?);
    }
    if let Some(writer) = writer {
        writer.save(&edits)?;
    }
    let files = edits.into_iter().map(|edit| edit.path).collect();
    Ok(Rebaselined::Revised { revisions, files })
}

/// Logs what went wrong while measuring, and gives the outcome if that forbids storing anything.
fn refusal(measurements: &Measurements, project: &Project) -> Option<Outcome> {
    let faults = &measurements.conditions.faults;
    for warning in &measurements.warnings {
        log::warn!("{warning}");
    }
    for problem in faults.iter().chain(&measurements.unreadable) {
        log::error!("{problem}");
    }
    if project.cancel.is_set() {
        Some(Outcome::Cancelled)
    } else if !faults.is_empty() {
        Some(Outcome::Unfit)
    } else if !measurements.unreadable.is_empty() {
        Some(Outcome::Broken)
    } else {
        None
    }
}

/// Every set of baselines as it should be now, and what happened to each baseline.
fn revise(
    options: &Options,
    project: &Project,
    baselines: Baselines,
    measurements: &Measurements,
) -> (Vec<BaselineSet>, Vec<Revision>) {
    let rules = project
        .plan
        .rules_in_force(measurements.subtype.as_ref(), &today());
    let policy = Policy {
        rules: &rules,
        ..Policy::new(&project.plan, &project.selection)
    };
    // If nothing ran at all, only an explicit selection shows that the user wants baselines removed.
    let may_prune =
        options.prune && (!measurements.readings.is_empty() || project.options.selects_a_part());
    let update = Update {
        any_subtype: options.any_subtype,
        add: options.add,
        move_pool: options.move_pool,
        reason: options.reason.as_deref(),
        prunable: &|id: &MetricId| may_prune && project.selection.includes(id, &project.plan),
        threshold: &|id, baseline| policy.threshold(id, Some(baseline), baseline.method.as_deref()),
    };
    let (updated, mut revisions) = update.apply(&baselines, measurements);
    for revision in &mut revisions {
        if !matches!(revision.action, Action::Refused(_))
            && let Some(baseline) = updated.entries.get(&revision.id)
        {
            revision.sensitivity = gate::sensitivity(
                &policy,
                measurements,
                updated.entries.len(),
                &revision.id,
                baseline,
            );
        }
    }
    let mut sets = baselines.into_sets();
    if options.any_subtype {
        warn_of_shadowing(&sets, &revisions);
    }
    sets.retain(|set| set.subtype != updated.subtype);
    sets.push(updated);
    (sets, revisions)
}

/// A subtype's own baseline outranks the one for every device, so the new figure will not reach it.
fn warn_of_shadowing(sets: &[BaselineSet], revisions: &[Revision]) {
    for set in sets {
        if let Some(subtype) = &set.subtype
            && let Some(revision) = revisions.iter().find(|it| set.entries.contains_key(&it.id))
        {
            log::warn!(
                "{subtype} has baselines of its own, such as `{}`, and keeps to them",
                revision.id
            );
        }
    }
}

fn drop_card(sets: &mut [BaselineSet], card: &str) -> Result<Vec<Revision>, Error> {
    let mut revisions = Vec::new();
    for set in sets {
        revisions.extend(gate::drop_card(set, card)?);
    }
    if revisions.is_empty() {
        return Err(Error::Usage(format!(
            "no baseline has a card `{card}`; each file lists its own under `cards`"
        )));
    }
    Ok(revisions)
}
