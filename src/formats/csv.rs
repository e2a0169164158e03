//! Any table with a header: some columns name a row, and each of the others is a metric.

use csv::StringRecord;
use indexmap::IndexMap;

use super::builder::{Data, Metric, Way, with_parameters};
use super::table::{Table, is_blank, is_unit, line};
use super::{Error, ResultsBuilder};
use crate::model::Better;
use crate::model::text::unknown;

/// What a column holds.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    /// Whole numbers with no unit: a parameter, or a coarse figure.
    Whole,
    Figures,
}

/// Splits a column title into name and unit: `time (ms)`, `time [ms]`, `time in ms` or `time_ms`.
fn name_and_unit(title: &str) -> (&str, Option<&str>) {
    let bracketed = title
        .strip_suffix([')', ']'])
        .and_then(|rest| rest.rsplit_once(['(', '[']));
    // Some suffixes only look like units: `time_min` is a minimum, and `n_b` is not in bytes.
    let suffixed = title
        .rsplit_once(['_', ' '])
        .filter(|(_, unit)| !["min", "h", "b", "bytes"].contains(&&*unit.to_lowercase()));
    let found = [bracketed, title.rsplit_once(" in "), suffixed]
        .into_iter()
        .flatten()
        .find(|(_, unit)| is_unit(unit));
    found
        .filter(|(name, _)| !name.trim().is_empty())
        .map_or((title, None), |(name, unit)| (name.trim(), Some(unit)))
}

fn kind(table: &Table, column: usize) -> Kind {
    let cells: Vec<_> = table
        .rows
        .iter()
        .map(|row| &row[column])
        .filter(|cell| !is_blank(cell))
        .map(|cell| table.quantity(cell))
        .collect();
    let has_unit = name_and_unit(&table.header[column]).1.is_some();
    match cells.iter().flatten().count() {
        // A few words among numbers are mistakes, which must not turn a metric into a name.
        numbers if 2 * numbers < cells.len() && !(has_unit && numbers > 0) => Kind::Text,
        1.. if !has_unit
            && cells
                .iter()
                .flatten()
                .all(|(number, unit)| number.fract() == 0.0 && unit.is_none()) =>
        {
            Kind::Whole
        }
        _ => Kind::Figures,
    }
}

/// Guesses the columns that name a row when the user gives none: the text columns, and columns of
/// whole numbers that come before the first column of figures.
fn usual_keys(
    table: &Table,
    columns: &[(usize, Kind)],
    builder: &mut ResultsBuilder,
) -> Vec<usize> {
    let figures = columns
        .iter()
        .position(|(_, kind)| *kind == Kind::Figures)
        .unwrap_or(0);
    let is_key = |(at, (_, kind)): &(usize, &(usize, Kind))| {
        *kind == Kind::Text || (*at < figures && *kind == Kind::Whole)
    };
    let keys: Vec<usize> = columns
        .iter()
        .enumerate()
        .filter(is_key)
        .map(|(_, (column, _))| *column)
        .collect();
    let numbers: Vec<_> = columns
        .iter()
        .skip(1)
        .filter(|(at, kind)| *kind == Kind::Whole && keys.contains(at))
        .map(|(at, _)| &table.header[*at])
        .collect();
    if !numbers.is_empty() {
        builder.warn(format!(
            "{} are taken for parameters, not figures; `keys` or --key names the parameters",
            numbers.join(", ")
        ));
    }
    match columns {
        [(first, _), _, ..]
            if keys.is_empty() && name_and_unit(&table.header[*first]).1.is_none() =>
        {
            vec![*first]
        }
        _ => keys,
    }
}

/// Reads a table. Every metric gates by default, and rows with the same keys are samples.
pub fn read(table: &Table, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let [metric, unit, better] = ["metric", "unit", "better"].map(|name| table.column(name));
    // A column with no title is pandas's index, or a spreadsheet's margin.
    let titled = (0..table.header.len()).filter(|&at| ![metric, unit, better].contains(&Some(at)));
    let columns: Vec<_> = titled
        .map(|at| (at, kind(table, at)))
        .filter(|(at, kind)| !table.header[*at].is_empty() || *kind == Kind::Text)
        .collect();
    let named = builder.reader.keys.iter().map(|key| {
        table
            .column(key)
            .ok_or_else(|| Error::Malformed(unknown("column", key, &table.header)))
    });
    let keys = if builder.reader.keys.is_empty() {
        usual_keys(table, &columns, builder)
    } else {
        named.collect::<Result<_, _>>()?
    };
    let values: Vec<usize> = columns
        .iter()
        .filter(|(at, kind)| *kind != Kind::Text && !keys.contains(at))
        .map(|(at, _)| *at)
        .collect();
    let texts: Vec<usize> = columns
        .iter()
        .filter(|(at, kind)| *kind == Kind::Text && keys.contains(at))
        .map(|(at, _)| *at)
        .collect();
    let title = if let [only] = texts[..] {
        Some(only)
    } else {
        ["benchmark", "name"]
            .iter()
            .find_map(|name| table.column(name))
            .filter(|at| keys.contains(at))
    };

    let mut found: IndexMap<_, Vec<f64>> = IndexMap::new();
    for row in &table.rows {
        if builder.reader.keys.is_empty() {
            for &key in keys.iter().filter(|key| !texts.contains(key)) {
                // A typo in a numeric parameter would otherwise create a separate benchmark.
                table.figure(row, key)?;
            }
        }
        let benchmark = name(table, row, title, &keys);
        let cell =
            |column: Option<usize>| column.map(|at| &row[at]).filter(|cell| !cell.is_empty());
        let better = cell(better)
            .map(str::parse::<Better>)
            .transpose()
            .map_err(|invalid| Error::Malformed(format!("line {}: {invalid}", line(row))))?;
        for &column in &values {
            let (name, in_title) = name_and_unit(&table.header[column]);
            let name = match cell(metric) {
                Some(metric) if values.len() == 1 => metric.into(),
                Some(metric) => format!("{metric} {name}"),
                None => name.into(),
            };
            let unit = table
                .quantity(&row[column])
                .and_then(|(_, unit)| unit)
                .or(in_title)
                .or(cell(unit));
            let samples = found
                .entry((benchmark.clone(), name, column, unit, better))
                .or_default();
            if !samples.is_empty()
                && values.len() > 1
                && !keys.is_empty()
                && builder.reader.keys.is_empty()
            {
                let fix = "name the columns that tell rows apart with `keys` or --key";
                return Err(Error::Malformed(format!(
                    "line {}: an earlier row is also `{benchmark}`; {fix}",
                    line(row)
                )));
            }
            samples.push(table.figure(row, column)?);
        }
    }
    for ((benchmark, name, _, unit, better), samples) in &found {
        builder.put(
            benchmark,
            Metric::main(name, *unit).way(better.map_or(Way::Unsaid, Way::Stated)),
            Data::Samples(samples),
        )?;
    }
    Ok(())
}

fn name(table: &Table, row: &StringRecord, title: Option<usize>, keys: &[usize]) -> String {
    let parameters = keys
        .iter()
        .filter(|at| Some(**at) != title)
        .map(|&at| (&table.header[at], table.spelling(&row[at])));
    with_parameters(title.map_or("", |at| &row[at]), parameters.collect())
}
