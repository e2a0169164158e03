//! Any table with a header: some columns name a row, and each of the others is a metric.

use csv::StringRecord;
use indexmap::IndexMap;

use super::builder::{Data, Direction, Metric, with_parameters, within_limit};
use super::columns::{self, Column, Kind};
use super::definition::Definition;
use super::table::{Table, line};
use super::titles::Title;
use super::{Error, ResultsBuilder};
use crate::model::{Better, Reader, Unit};

pub const FORMAT: Definition = Definition {
    names: &["csv", "tsv", "triton"],
    help: "Any table with a header, such as Triton's",
    is_table: |_| true,
    read_table: read,
    ..Definition::BLANK
};

const NAME_THE_KEYS: &str = "name the columns that tell rows apart with `keys` or --key";

/// The cells that are samples of one metric.
struct Samples {
    /// The unit that the file gives to the first of them. All are converted to it.
    unit: Option<Unit>,
    /// Whether that is from a `unit` column which serves several columns of figures.
    shares_unit: bool,
    values: Vec<f64>,
}

/// The samples by benchmark, by the `metric` cell, by the index of the column, and by the `better` cell.
type Found<'a> = IndexMap<(String, &'a str, usize, Option<Better>), Samples>;

/// Reads a table. Every metric gates by default, and rows with the same keys are samples.
fn read(table: &Table, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let special = ["metric", "unit", "better"].map(|name| table.column(name));
    let mut columns: Vec<Column> = (0..table.header.len())
        .filter(|at| !special.contains(&Some(*at)))
        .map(|at| Column::of(table, at))
        .collect();
    // A column with no title is pandas's index, or a spreadsheet's margin.
    columns.retain(|column| !column.title.name.is_empty() || column.kind == Kind::Text);
    let keys = columns::keys(table, &columns, builder)?;
    let (key_columns, mut values): (Vec<_>, Vec<_>) =
        columns.into_iter().partition(|it| keys.contains(&it.at));
    values.retain(|column| column.kind != Kind::Text);
    let found = collect(table, &keys, &key_columns, &values, builder.reader)?;

    let reader = builder.reader;
    let name_of = |metric: &str, column: &Column| match metric {
        "" => column.title.name.to_string(),
        _ if values.len() == 1 => metric.into(),
        _ => format!("{metric} {}", column.title.name),
    };
    let own_direction =
        |samples: &Samples| samples.unit.as_ref().or(reader.unit.as_ref())?.better();
    let some_lack_a_direction = found.iter().any(|((_, metric, index, better), samples)| {
        better.is_none()
            && own_direction(samples).is_none()
            && reader.gates(&name_of(metric, &values[*index]), true)
    });
    for ((benchmark, metric, index, better), samples) in &found {
        let column = &values[*index];
        let name = name_of(metric, column);
        if values.len() > 1 && column.is_swept(&samples.values) && !reader.gates(&name, false) {
            let problem =
                format!("`{name}` looks like the parameter of a sweep, whose rows are no samples");
            if reader.keys.is_empty() {
                return Err(Error::Malformed(format!(
                    "{problem}; {NAME_THE_KEYS}, or else `include` it as a metric"
                )));
            }
            builder.warn(format!("{problem}; {NAME_THE_KEYS}"));
        }
        if column.title.may_be_a_rate() && reader.gates(&name, true) {
            builder.warn(format!(
                "`{name}` is read as a time in seconds; if it is a rate, title it `{name}/s`"
            ));
        }
        let counts_mishaps =
            column.title.counts_mishaps && samples.unit.as_ref().is_some_and(Unit::is_rate);
        // The user's direction is for the columns that have none, and never for a stated time or rate.
        let is_settled = some_lack_a_direction || samples.unit.as_ref().is_some_and(Unit::is_timed);
        let way = match (better, own_direction(samples)) {
            (Some(stated), _) => Direction::Stated(*stated),
            (None, _) if counts_mishaps => Direction::Stated(Better::Lower),
            (None, Some(own))
                if is_settled
                    && (samples.unit.is_some() || reader.declaration(&name).is_none()) =>
            {
                Direction::Stated(own)
            }
            _ => Direction::Unsaid,
        };
        if better.is_none() {
            check_direction(&name, samples, &way, reader)?;
        }
        let unit = samples.unit.as_ref().map(Unit::to_string);
        let metric = Metric::main(&name, unit.as_deref()).direction(way);
        builder.put(benchmark, metric, Data::Samples(&samples.values))?;
    }
    Ok(())
}

/// Refuses a direction that a metric's name contradicts, as when `throughput` gets the milliseconds
/// that were meant for another column. A time or a rate that is stated for it alone is believed.
fn check_direction(
    name: &str,
    samples: &Samples,
    way: &Direction,
    reader: &Reader,
) -> Result<(), Error> {
    let (Some(unit), Some(sense)) = (
        samples.unit.as_ref().or(reader.unit.as_ref()),
        Title::of(name).sense,
    ) else {
        return Ok(());
    };
    let direction = match way {
        Direction::Stated(better) => Some(*better),
        _ => reader.better.or(unit.better()),
    };
    let is_believed = samples.unit.as_ref().is_some_and(Unit::is_timed) && !samples.shares_unit;
    match direction {
        Some(better)
            if better != sense
                && !is_believed
                && reader.gates(name, true)
                && reader.declaration(name).is_none() =>
        {
            Err(Error::Malformed(format!(
                "`{name}` does not look like a figure in {unit} that is better {better}; \
                 put its unit in its title or in a [[benchmark.metric]], or `exclude` it"
            )))
        }
        _ => Ok(()),
    }
}

fn collect<'a>(
    table: &'a Table,
    keys: &[usize],
    key_columns: &[Column],
    values: &[Column],
    reader: &Reader,
) -> Result<Found<'a>, Error> {
    let [metric, unit_column, better] = ["metric", "unit", "better"].map(|name| table.column(name));
    let texts: Vec<usize> = key_columns
        .iter()
        .filter(|it| it.kind == Kind::Text)
        .map(|it| it.at)
        .collect();
    let title = match texts[..] {
        [only] => Some(only),
        _ => table
            .column("benchmark")
            .or(table.column("name"))
            .filter(|at| keys.contains(at)),
    };
    let likely_units: Vec<Option<&str>> = values.iter().map(|it| likely_unit(it, reader)).collect();
    let mut found = Found::new();
    for row in &table.rows {
        let wrong = |cause: String| Error::Malformed(format!("line {}: {cause}", line(row)));
        if reader.keys.is_empty() {
            for &key in keys.iter().filter(|key| !texts.contains(key)) {
                // A typo in a numeric parameter would otherwise create a separate benchmark.
                table.figure(row, key)?;
            }
        }
        let benchmark = name(table, row, title, keys);
        let cell =
            |column: Option<usize>| column.map(|at| &row[at]).filter(|cell| !cell.is_empty());
        let better = cell(better)
            .map(str::parse::<Better>)
            .transpose()
            .map_err(|invalid| wrong(invalid.0))?;
        for (index, column) in values.iter().enumerate() {
            let in_cell = table.quantity(&row[column.at]).and_then(|(_, unit)| unit);
            let written = in_cell
                .or(column.title.unit.as_deref())
                .or(cell(unit_column))
                .or(likely_units[index]);
            let unit = written
                .map(str::parse::<Unit>)
                .transpose()
                .map_err(|invalid| wrong(invalid.0))?;
            let key = (
                benchmark.clone(),
                cell(metric).unwrap_or_default(),
                index,
                better,
            );
            let samples = found.entry(key).or_insert_with(|| Samples {
                unit: unit.clone(),
                shares_unit: values.len() > 1
                    && in_cell.is_none()
                    && column.title.unit.is_none()
                    && cell(unit_column).is_some(),
                values: Vec::with_capacity(1),
            });
            if !samples.values.is_empty()
                && texts
                    .iter()
                    .any(|at| row[*at].is_empty() && !table.rows[0][*at].is_empty())
            {
                return Err(wrong("its name is blank, as below a spreadsheet's merged cell; fill that in on every row".into()));
            }
            if !samples.values.is_empty()
                && values.len() > 1
                && !keys.is_empty()
                && reader.keys.is_empty()
            {
                return Err(wrong(format!(
                    "an earlier row is also `{benchmark}`; {NAME_THE_KEYS}"
                )));
            }
            let figure = table.figure(row, column.at)?;
            samples.values.push(match (&samples.unit, &unit) {
                (first, this) if first == this || figure.is_nan() => figure,
                (Some(first), Some(this)) if first.same_kind(this) => {
                    first.express(this.to_base(figure))
                }
                _ => {
                    return Err(wrong(format!(
                        "an earlier sample of `{benchmark}` is in another kind of unit"
                    )));
                }
            });
            within_limit(found.len())?;
        }
    }
    Ok(found)
}

/// The unit that a title suggests, unless the user has given one that agrees with it.
fn likely_unit<'a>(column: &'a Column, reader: &Reader) -> Option<&'a str> {
    let likely = column.title.likely_unit.as_deref()?;
    let is_declared = reader
        .declaration(column.title.name)
        .is_some_and(|it| it.unit.is_some());
    let direction = likely.parse::<Unit>().ok()?.better();
    let agrees = reader
        .unit
        .as_ref()
        .is_some_and(|it| it.is_timed() && it.better() == direction);
    if is_declared || agrees {
        None
    } else {
        Some(likely)
    }
}

fn name(table: &Table, row: &StringRecord, title: Option<usize>, keys: &[usize]) -> String {
    let parameters = keys
        .iter()
        .filter(|at| Some(**at) != title)
        .map(|&at| (&table.header[at], table.spelling(&row[at])));
    with_parameters(title.map_or("", |at| &row[at]), parameters.collect())
}
