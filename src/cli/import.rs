//! `perf-gate import`.

use std::path::PathBuf;

use super::console;
use super::exit::Exit;
use crate::model::text::count;
use crate::model::{Decimal, Unit};
use crate::render;
use crate::session::{Error, import};

const RULE: &str = "\
TensorRT-LLM fails a metric when |baseline - value| > absolute + |threshold| x value, in either direction.
perf-gate fails it when it is worse by more than the threshold, as a share of the baseline, and also by more than the
absolute threshold. That is stricter: its 20% on a time lets 25% through, and more with the absolute part.
";

#[derive(clap::Args)]
pub struct Args {
    /// TensorRT-LLM's CSV of baselines
    file: PathBuf,
    /// The folder of baselines
    #[arg(long, value_name = "DIR", default_value = "baselines")]
    baselines: PathBuf,
    /// Put each id under this name, for a [[benchmark]] that writes such a CSV
    #[arg(long, value_name = "NAME")]
    under: Option<String>,
    /// The unit of the kinds of metric that perf-gate does not know
    #[arg(long)]
    unit: Option<Unit>,
    /// The decimal mark, where the numbers could be read both ways
    #[arg(long, value_name = "MARK", ignore_case = true)]
    decimal: Option<Decimal>,
    /// Replace the baselines that are there already
    #[arg(long)]
    force: bool,
    /// Show what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let imported = import::run(&import::Options {
        file: &args.file,
        baselines: &args.baselines,
        under: args.under.as_deref(),
        unit: args.unit.as_ref(),
        decimal: args.decimal,
        force: args.force,
        dry_run: args.dry_run,
    })?;
    for (device, baselines) in &imported.counts {
        console::print(&format!("{} for {device}\n", count(*baselines, "baseline")));
    }
    console::print(&render::rebaseline::written(&imported.files, args.dry_run));
    console::print(&format!("\n{RULE}"));
    Ok(Exit::Success)
}
