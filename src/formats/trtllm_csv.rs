//! TensorRT-LLM's CSV, in which it keeps both baselines and results.

use indexmap::IndexSet;

use super::builder::{Data, Direction, Metric};
use super::definition::Definition;
use super::table::{Table, is_blank, line};
use super::{Error, ResultsBuilder};
use crate::model::{Better, MetricId, Reader, Subtype, text};

pub const FORMAT: Definition = Definition {
    names: &["trtllm-csv"],
    help: "TensorRT-LLM's CSV of baselines",
    is_table: is_one,
    read_tables: |tables, builder| tables.iter().try_for_each(|it| read(it, builder)),
    ..Definition::BLANK
};

/// One row.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    /// The row's line in the file.
    pub line: u64,
    /// The network, and the kind of metric. `perf_case_name` holds a CI stage, and would make a poor id.
    pub id: MetricId,
    /// The device subtype. `None` matches every device.
    pub subtype: Option<Subtype>,
    /// The figure.
    pub value: f64,
    /// The figure's unit, if perf-gate knows the kind of metric.
    pub unit: Option<&'static str>,
    /// The direction: that of the kind of metric, or else what the threshold's sign says.
    pub better: Option<Better>,
    /// The relative threshold as a fraction, which is negative where higher is better.
    pub threshold: Option<f64>,
    /// The absolute threshold, in the figure's unit.
    pub absolute_threshold: Option<f64>,
}

/// The unit and direction of a `metric_type`. The file gives no units, and its signs are not always right.
fn quantity(kind: &str) -> Option<(&'static str, Better)> {
    let has = |words: &[&str]| words.iter().any(|word| kind.contains(word));
    Some(match kind {
        "SEQ_THROUGHPUT" => ("requests/s", Better::Higher),
        "KV_CACHE_SIZE" => ("GiB", Better::Higher),
        "INFERENCE_PEAK_GPU_MEMORY" => ("GiB", Better::Lower),
        "BUILD_TIME" => ("s", Better::Lower),
        _ if has(&["THROUGHPUT"]) => ("tokens/s", Better::Higher),
        _ if has(&["_MEMORY", "ENGINE_SIZE"]) => ("MiB", Better::Lower),
        _ if has(&["_TIME", "_LATENCY", "TTFT", "E2EL"]) => ("ms", Better::Lower),
        _ => return None,
    })
}

const REQUIRED: [&str; 3] = ["network_name", "metric_type", "perf_metric"];

/// Whether a table has the columns of TensorRT-LLM's CSV.
pub fn is_one(table: &Table) -> bool {
    REQUIRED.iter().all(|name| table.column(name).is_some())
}

/// The rows of a file.
pub fn rows(bytes: &[u8], reader: &Reader) -> Result<Vec<Row>, Error> {
    let text = text::decode(bytes).map_err(|invalid| Error::Malformed(invalid.0))?;
    rows_of(&super::delimited::find(&text, reader)?.ok_or(Error::Empty)?)
}

fn rows_of(table: &Table) -> Result<Vec<Row>, Error> {
    let [Some(network), Some(kind), Some(value)] = REQUIRED.map(|name| table.column(name)) else {
        return Err(Error::Malformed(format!(
            "it lacks one of the columns {}",
            REQUIRED.join(", ")
        )));
    };
    let [subtype, threshold, absolute] =
        ["device_subtype", "threshold", "absolute_threshold"].map(|name| table.column(name));
    let row = |cells: &csv::StringRecord| {
        let given = |column: Option<usize>| column.filter(|at| !is_blank(&cells[*at]));
        let wrong = |cause: String| Error::Malformed(format!("line {}: {cause}", line(cells)));
        let number = |at| {
            table.figure(cells, at).map(|number| {
                if cells[at].ends_with('%') {
                    number / 100.0
                } else {
                    number
                }
            })
        };
        let kind = cells[kind].to_uppercase();
        let threshold = given(threshold).map(number).transpose()?;
        let by_sign = threshold.filter(|it| *it != 0.0).map(|it| {
            if it < 0.0 {
                Better::Higher
            } else {
                Better::Lower
            }
        });
        if kind.is_empty() || cells[network].is_empty() {
            return Err(wrong("it names no network or no metric".into()));
        }
        let (unit, better) = quantity(&kind).unzip();
        Ok(Row {
            line: line(cells),
            subtype: given(subtype)
                .map(|at| cells[at].parse())
                .transpose()
                .map_err(|invalid: crate::model::Invalid| wrong(invalid.0))?,
            value: table.figure(cells, value)?,
            absolute_threshold: given(absolute).map(number).transpose()?.map(f64::abs),
            id: MetricId::new(&cells[network], kind),
            better: better.or(by_sign),
            unit,
            threshold,
        })
    };
    table.rows.iter().map(row).collect()
}

/// Reads the table as results. It takes the rows of one subtype, and rows with no subtype for the
/// metrics that those do not cover.
pub fn read(table: &Table, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let rows = rows_of(table)?;
    let used: IndexSet<&str> = rows
        .iter()
        .filter_map(|row| Some(row.subtype.as_ref()?.as_str()))
        .collect();
    let listed: Vec<_> = used
        .iter()
        .enumerate()
        .map(|(index, name)| (index.to_string(), *name))
        .collect();
    let chosen = if used.is_empty() {
        None
    } else {
        used[builder.choose_device(&listed)?]
            .parse::<Subtype>()
            .ok()
    };
    let own: IndexSet<&MetricId> = rows
        .iter()
        .filter(|row| row.subtype.is_some() && row.subtype == chosen)
        .map(|row| &row.id)
        .collect();
    for row in rows.iter().filter(|row| {
        if row.subtype.is_some() {
            row.subtype == chosen
        } else {
            !own.contains(&row.id)
        }
    }) {
        let metric = Metric::main(&row.id.metric, row.unit)
            .direction(row.better.map_or(Direction::Unsaid, Direction::Stated));
        builder.put(&row.id.benchmark, metric, Data::Value(row.value))?;
    }
    if let Some(subtype) = chosen {
        builder.subtype(Ok(subtype));
    }
    Ok(())
}
