//! Turns TensorRT-LLM's CSV of baselines into YAML baselines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Error;
use crate::formats::trtllm_csv::{self, Row};
use crate::measure::read_result;
use crate::model::{
    Baseline, BaselineSet, Decimal, Figure, MetricId, Percent, Reader, Subtype, Unit,
};
use crate::store::{Folder, Writer};

/// The flags of `import`, by their names.
pub struct Options<'a> {
    pub file: &'a Path,
    pub baselines: &'a Path,
    pub under: Option<&'a str>,
    pub unit: Option<&'a Unit>,
    pub decimal: Option<Decimal>,
    pub force: bool,
    pub dry_run: bool,
}

/// What was imported.
pub struct Imported {
    /// The name of each subtype, and how many baselines it got.
    pub counts: Vec<(String, usize)>,
    /// The files that changed, or would have in a dry run.
    pub files: Vec<PathBuf>,
}

/// Reads the CSV, and adds its rows to the folder of baselines.
pub fn run(options: &Options) -> Result<Imported, Error> {
    let wrong = |cause: String| Error::Usage(format!("{}: {cause}", options.file.display()));
    let bytes = read_result(options.file).map_err(|error| wrong(error.to_string()))?;
    let reader = Reader {
        decimal: options.decimal,
        ..Reader::default()
    };
    let rows = trtllm_csv::rows(&bytes, &reader).map_err(|error| wrong(error.to_string()))?;
    let sets = sets(options, &rows).map_err(wrong)?;

    let writer = if options.dry_run {
        None
    } else {
        Some(Writer::open(options.baselines)?)
    };
    let folder = Folder::load(options.baselines)?;
    let stored = folder.baselines();
    let mut counts = Vec::new();
    let mut edits = Vec::new();
    for (subtype, baselines) in sets {
        let device = subtype
            .as_ref()
            .map_or("every device".into(), ToString::to_string);
        counts.push((device.clone(), baselines.len()));
        let mut set = stored
            .set(subtype.as_ref())
            .cloned()
            .unwrap_or(BaselineSet {
                subtype,
                ..BaselineSet::default()
            });
        for (id, baseline) in baselines {
            if set.entries.get(&id).is_some_and(|old| *old != baseline) && !options.force {
                return Err(Error::Usage(format!(
                    "`{id}` has another baseline for {device} already; --force replaces it"
                )));
            }
            set.entries.insert(id, baseline);
        }
        edits.extend(folder.edits(&set)?);
    }
    if let Some(writer) = writer {
        writer.save(&edits)?;
    }
    let files = edits.into_iter().map(|edit| edit.path).collect();
    Ok(Imported { counts, files })
}

type Sets = BTreeMap<Option<Subtype>, BTreeMap<MetricId, Baseline>>;

fn sets(options: &Options, rows: &[Row]) -> Result<Sets, String> {
    let (mut sets, mut corrected) = (Sets::new(), BTreeSet::new());
    for row in rows {
        let at = |cause: &str| format!("line {}: `{}` {cause}", row.line, row.id.metric);
        let unit = row
            .unit
            .and_then(|unit| unit.parse().ok())
            .or(options.unit.cloned());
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
        let under = options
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
