//! The flags that say how to read result files.

use super::flag;
use crate::model::{Better, Decimal, Format, Reader, Unit, Wildcard};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading result files")]
pub struct ReadingArgs {
    /// Their format [default: detected]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = super::choices::formats())]
    format: Option<Format>,
    /// The unit of the figures for which a file gives none
    #[arg(long)]
    unit: Option<Unit>,
    /// The direction of the figures for which a file gives none
    #[arg(long, value_name = "WAY", ignore_case = true)]
    better: Option<Better>,
    /// Gate these metrics too; may be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<Wildcard>,
    /// Do not gate these metrics; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Wildcard>,
    /// Give a metric or benchmark another name; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = renaming)]
    rename: Vec<(String, String)>,
    /// A column of a table that names a row and is no figure; may be repeated
    #[arg(long = "key", value_name = "COLUMN")]
    keys: Vec<String>,
    /// A table's decimal mark, where its numbers could be read both ways
    #[arg(long, value_name = "MARK", ignore_case = true)]
    decimal: Option<Decimal>,
    /// A fact of the workload that may differ; may be repeated
    #[arg(long, value_name = "FACT")]
    ignore_workload: Vec<String>,
    /// Also show the metrics that do not gate
    #[arg(long)]
    all_metrics: bool,
}

fn renaming(text: &str) -> Result<(String, String), &'static str> {
    let names = text
        .rsplit_once('=')
        .filter(|(old, new)| !old.is_empty() && !new.is_empty());
    names
        .map(|(old, new)| (old.into(), new.into()))
        .ok_or("write it as OLD=NEW")
}

impl ReadingArgs {
    pub fn reader(&self) -> Reader {
        let flags = self.clone();
        Reader {
            format: flags.format,
            unit: flags.unit,
            better: flags.better,
            include: flags.include,
            exclude: flags.exclude,
            rename: flags.rename,
            keys: flags.keys,
            decimal: flags.decimal,
            ignore_workload: flags.ignore_workload,
            all_metrics: flags.all_metrics,
            ..Reader::default()
        }
    }

    /// These flags as the user gave them.
    pub fn as_typed(&self) -> Vec<String> {
        [
            flag("--format", self.format),
            flag("--unit", &self.unit),
            flag("--better", self.better),
            flag("--include", &self.include),
            flag("--exclude", &self.exclude),
            flag(
                "--rename",
                self.rename.iter().map(|(old, new)| format!("{old}={new}")),
            ),
            flag("--key", &self.keys),
            flag("--decimal", self.decimal),
            flag("--ignore-workload", &self.ignore_workload),
        ]
        .concat()
    }
}
