//! `perf-gate rebaseline`.

use std::num::NonZeroUsize;

use super::exit::Exit;
use super::{console, flags};
use crate::gate::Action;
use crate::render;
use crate::session::rebaseline::{self, Rebaselined};
use crate::session::{Error, Project};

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
    /// Move every card of a pooled baseline by the change that this card shows, and so keep the pool
    #[arg(long, conflicts_with_all = ["add", "drop_card"])]
    move_pool: bool,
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
    let mut project = if measures {
        Project::load(args.project.options()?)?
    } else {
        Project::load_without_benchmarks(args.project.options()?)?
    };
    let options = rebaseline::Options {
        runs: measures.then_some(args.runs.get()),
        add: args.add,
        move_pool: args.move_pool,
        drop_cards: args.drop_card.clone(),
        any_subtype: args.any_subtype,
        prune: args.prune,
        reason: args.comment.clone(),
        dry_run: args.dry_run,
    };
    let (revisions, files) = match rebaseline::run(&mut project, &options)? {
        Rebaselined::Revised { revisions, files } => (revisions, files),
        Rebaselined::Refused(outcome) => {
            log::info!("no baseline was written");
            return Ok(Exit::of(outcome, &project.cancel));
        }
    };

    console::print(&render::rebaseline::render(&revisions));
    console::print(&render::rebaseline::written(&files, args.dry_run));
    if revisions
        .iter()
        .any(|it| matches!(it.action, Action::Refused(_)))
    {
        return Err(Error::Broken(
            "what failed was not written; fix it and rebaseline again".into(),
        ));
    }
    if revisions
        .iter()
        .all(|it| matches!(it.action, Action::Skipped(_)))
    {
        return Err(Error::Broken(
            "nothing was measured; check --filter and --tag".into(),
        ));
    }
    if files.is_empty() {
        console::print("The baselines are up to date.\n");
    }
    Ok(Exit::Success)
}
