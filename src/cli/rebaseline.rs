//! `perf-gate rebaseline`.

use std::num::NonZeroUsize;

use super::console;
use super::exit::{Error, Exit};
use super::flags;
use super::project::{Project, Schedule};
use crate::gate::Update;
use crate::model::{Action, BaselineSet, Baselines, Measurements, MetricId, Revision};
use crate::store::{Folder, Writer};
use crate::{gate, render};

#[derive(clap::Args)]
pub struct Args {
    /// Process runs of each benchmark
    #[arg(
        long,
        value_name = "N",
        default_value = "5",
        conflicts_with = "results"
    )]
    runs: NonZeroUsize,
    /// Pool this card with those already recorded, replacing its own earlier figures
    #[arg(long, conflicts_with = "any_subtype")]
    add: bool,
    /// Take a card, by id or UUID, out of the pools; measures nothing without --add
    #[arg(long, value_name = "ID", conflicts_with_all = ["any_subtype", "prune"])]
    drop_card: Vec<String>,
    /// Write the baselines that match every device
    #[arg(long)]
    any_subtype: bool,
    /// Remove the baselines within the selection that have no result
    #[arg(long)]
    prune: bool,
    /// Record why the change is intended; `check --against` then judges by these figures, not the pair
    #[arg(long, value_name = "REASON", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    comment: Option<String>,
    /// Show what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    project: flags::Args,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let measures = args.drop_card.is_empty() || args.add || !args.project.results.is_empty();
    let mut project = Project::load(&args.project, !measures)?;
    project.narrow()?;
    let dir = &project.baselines_dir;
    Folder::load(dir)?;
    if !args.dry_run {
        Writer::probe(dir)?;
    }
    let run = measures
        .then(|| project.run(None, Schedule::Fixed(args.runs.get())))
        .transpose()?;
    if let Some(exit) = run.as_ref().and_then(|run| refusal(run, &project)) {
        log::info!("no baseline was written");
        return Ok(exit);
    }

    // Read again under the lock: another rebaseline may have finished while we measured.
    let writer = (!args.dry_run).then(|| Writer::open(dir)).transpose()?;
    let folder = Folder::load(dir)?;
    let (sets, revisions) = revise(args, &project, folder.baselines(), run.as_ref())?;
    let mut edits = Vec::new();
    for set in &sets {
        edits.extend(folder.edits(set)?);
    }
    writer.map_or(Ok(()), |writer| writer.save(&edits))?;

    console::print(&render::rebaseline::render(&revisions));
    let verb = if args.dry_run { "Would write" } else { "Wrote" };
    edits
        .iter()
        .for_each(|edit| console::print(&format!("{verb} {}\n", edit.path.display())));
    let any =
        |wanted: fn(&Action) -> bool| revisions.iter().any(|revision| wanted(&revision.action));
    if any(|action| matches!(action, Action::Refused(_))) {
        return Err(Error::Broken(
            "what failed was not written; fix it and rebaseline again".into(),
        ));
    } else if !any(|action| !matches!(action, Action::Skipped(_))) {
        return Err(Error::Broken(
            "nothing was measured; check --filter and --tag".into(),
        ));
    } else if edits.is_empty() {
        console::print("The baselines are up to date.\n");
    }
    Ok(Exit::Success)
}

/// Says why nothing of a run may be stored, if that is so.
fn refusal(run: &Measurements, project: &Project) -> Option<Exit> {
    run.warnings
        .iter()
        .for_each(|warning| log::warn!("{warning}"));
    run.conditions
        .faults
        .iter()
        .chain(&run.unreadable)
        .for_each(|problem| log::error!("{problem}"));
    let unfit = (!run.conditions.faults.is_empty()).then_some(Exit::Unfit);
    project
        .cancel
        .signal()
        .map(Exit::Signal)
        .or(unfit)
        .or((!run.unreadable.is_empty()).then_some(Exit::Broken))
}

/// Every set as it should be, and an account of the changes.
fn revise(
    args: &Args,
    project: &Project,
    baselines: Baselines,
    run: Option<&Measurements>,
) -> Result<(Vec<BaselineSet>, Vec<Revision>), Error> {
    let policy = gate::Policy::new(&project.plan, &project.selection);
    // Where nothing ran at all, only a filter shows that the user means these entries to go.
    let sure = run.is_some_and(|run| !run.readings.is_empty())
        || !args.project.selection_flags().is_empty();
    let prunable =
        |id: &MetricId| args.prune && sure && project.selection.includes(id, &project.plan);
    let update = Update {
        any_subtype: args.any_subtype,
        add: args.add,
        reason: args.comment.as_deref(),
        prunable: &prunable,
        threshold: &|id, entry| policy.threshold(id, Some(entry)),
    };
    let (updated, mut revisions) = run.map(|run| update.apply(&baselines, run)).unzip();
    let mut sets = baselines.into_sets();
    for set in sets.iter().filter(|_| args.any_subtype) {
        let shadowed = revisions
            .iter()
            .flatten()
            .find(|revision| set.entries.contains_key(&revision.id));
        if let Some((subtype, revision)) = set.subtype.as_ref().zip(shadowed) {
            log::warn!(
                "{subtype} has baselines of its own, such as `{}`, and keeps to them",
                revision.id
            );
        }
    }
    if let Some((updated, run)) = updated.zip(run) {
        for revision in revisions.iter_mut().flatten() {
            let entry = updated
                .entries
                .get(&revision.id)
                .filter(|_| !matches!(revision.action, Action::Refused(_)));
            revision.sensitivity = entry.and_then(|entry| {
                gate::sensitivity(&policy, run, updated.entries.len(), &revision.id, entry)
            });
        }
        sets.retain(|set| set.subtype != updated.subtype);
        sets.push(updated);
    }
    for card in &args.drop_card {
        let dropped = sets
            .iter_mut()
            .map(|set| gate::drop_card(set, card))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        if dropped.is_empty() {
            return Err(Error::Usage(format!(
                "no baseline has a card `{card}`; each file lists its own under `cards`"
            )));
        }
        revisions.get_or_insert_default().extend(dropped);
    }
    Ok((sets, revisions.unwrap_or_default()))
}
