//! `perf-gate import`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::console;
use super::exit::{Error, Exit};
use crate::formats::trtllm_csv::{self, Row};
use crate::measure::read_result;
use crate::model::text::count;
use crate::model::{
    Baseline, BaselineSet, Decimal, Figure, MetricId, Percent, Reader, Subtype, Unit,
};
use crate::store::{Folder, Writer};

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
    let wrong = |cause: String| Error::Usage(format!("{}: {cause}", args.file.display()));
    let bytes = read_result(&args.file).map_err(|error| wrong(error.to_string()))?;
    let rows = trtllm_csv::rows(
        &bytes,
        &Reader {
            decimal: args.decimal,
            ..Reader::default()
        },
    );
    let sets = sets(args, &rows.map_err(|error| wrong(error.to_string()))?).map_err(wrong)?;

    let writer = (!args.dry_run)
        .then(|| Writer::open(&args.baselines))
        .transpose()?;
    let folder = Folder::load(&args.baselines)?;
    let (stored, mut edits, mut account) = (folder.baselines(), Vec::new(), String::new());
    for (subtype, entries) in sets {
        let name = subtype
            .as_ref()
            .map_or("every device".into(), ToString::to_string);
        account += &format!("{} for {name}\n", count(entries.len(), "baseline"));
        let mut set = stored
            .set(subtype.as_ref())
            .cloned()
            .unwrap_or(BaselineSet {
                subtype,
                ..BaselineSet::default()
            });
        for (id, entry) in entries {
            if set.entries.get(&id).is_some_and(|old| *old != entry) && !args.force {
                return Err(Error::Usage(format!(
                    "`{id}` has another baseline for {name} already; --force replaces it"
                )));
            }
            set.entries.insert(id, entry);
        }
        edits.extend(folder.edits(&set)?);
    }
    writer.map_or(Ok(()), |writer| writer.save(&edits))?;
    account.extend(edits.iter().map(|edit| {
        format!(
            "{} {}\n",
            if args.dry_run { "Would write" } else { "Wrote" },
            edit.path.display()
        )
    }));
    console::print(&format!("{account}\n{RULE}"));
    Ok(Exit::Success)
}

type Sets = BTreeMap<Option<Subtype>, BTreeMap<MetricId, Baseline>>;

fn sets(args: &Args, rows: &[Row]) -> Result<Sets, String> {
    let (mut sets, mut corrected) = (Sets::new(), BTreeSet::new());
    for row in rows {
        let at = |cause: &str| format!("line {}: `{}` {cause}", row.line, row.id.metric);
        let unit = row
            .unit
            .and_then(|unit| unit.parse().ok())
            .or(args.unit.clone());
        let unit: Unit =
            unit.ok_or_else(|| at("is a kind of metric whose unit is not known; give --unit"))?;
        let better = row
            .better
            .or(unit.better())
            .ok_or_else(|| at("has no threshold whose sign would give its direction"))?;
        if !Figure::USABLE.contains(&unit.to_base(row.value)) {
            log::warn!(
                "{}",
                at(&format!(
                    "is {}, which can be no baseline, and is left out",
                    row.value
                ))
            );
            continue;
        }
        if row
            .threshold
            .is_some_and(|signed| signed * better.sign() < 0.0)
            && corrected.insert(&row.id.metric)
        {
            log::warn!(
                "{}",
                at(&format!(
                    "is imported as {better}-is-better, though the sign of its threshold says otherwise"
                ))
            );
        }
        let entry = Baseline {
            better: Some(better).filter(|better| unit.better() != Some(*better)),
            threshold: row
                .threshold
                .map(|signed| Percent::from_fraction(signed.abs()).rounded(12)),
            absolute_threshold: row.absolute_threshold,
            ..Baseline::new(row.value, unit)
        };
        let under = args
            .under
            .as_ref()
            .map(|name| format!("{name}/"))
            .unwrap_or_default();
        let id = MetricId::new(under + &row.id.benchmark, &row.id.metric);
        if sets
            .entry(row.subtype.clone())
            .or_default()
            .insert(id, entry.clone())
            .is_some_and(|earlier| earlier != entry)
        {
            return Err(at(
                "has other figures on an earlier line; give each row its `device_subtype`",
            ));
        }
    }
    Ok(sets)
}
