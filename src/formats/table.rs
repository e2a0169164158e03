//! A table's cells, however it was laid out: their numbers, units and decimal mark.

use csv::StringRecord;

use super::Error;
use super::number::spelt;
use super::titles::is_unit;
use crate::model::{Decimal, Reader};

/// A table is held in memory, and these keep it under a gigabyte.
const MAX_ROWS: usize = 3_000_000;
const MAX_CELLS: usize = 30_000_000;

/// How a table's columns are marked.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// By this byte, as in a CSV file.
    Delimited(u8),
    /// By bars.
    Markdown,
    /// By spaces, as pandas and tabulate print them.
    Aligned,
}

/// A header and the rows below it, all equally wide.
pub struct Table {
    /// How it was written.
    pub layout: Layout,
    /// What tells it from the other tables of its file, if anything does.
    pub title: String,
    /// The columns' names.
    pub header: StringRecord,
    /// The data rows. There is always at least one.
    pub rows: Vec<StringRecord>,
    decimal: Decimal,
}

/// The line on which a row starts.
pub fn line(row: &StringRecord) -> u64 {
    row.position().map_or(1, csv::Position::line)
}

/// A row of these cells, on the line of this index.
pub fn row<'a>(index: usize, cells: impl IntoIterator<Item = &'a str>) -> StringRecord {
    let mut row = StringRecord::from_iter(cells);
    row.set_position(Some(
        csv::Position::new().set_line(index as u64 + 1).clone(),
    ));
    row
}

/// Refuses a table that is too large.
pub fn within_limits(rows: usize, columns: usize) -> Result<(), Error> {
    if rows > MAX_ROWS || rows * columns > MAX_CELLS {
        return Err(Error::Malformed(format!(
            "it is over the limit of {MAX_ROWS} rows or {MAX_CELLS} cells"
        )));
    }
    Ok(())
}

/// A cell's number and the unit after it, as in `12.5 ms`, `12.5 ± 0.1 ms` or `12.5 ms (2.0x)`.
pub fn split_unit(cell: &str) -> (&str, Option<&str>) {
    let has_ratio = ["x)", "×)", "%)"].iter().any(|it| cell.ends_with(it));
    let cell = cell
        .rsplit_once(" (")
        .filter(|_| has_ratio)
        .map_or(cell, |it| it.0);
    if let Some((figure, spread)) = cell.split_once('±').or(cell.split_once("+/-")) {
        let (number, unit) = split_last_unit(figure.trim_end_matches([' ', '(']));
        return (
            number,
            unit.or(split_last_unit(spread).1.filter(|it| *it != "%")),
        );
    }
    split_last_unit(cell)
}

fn split_last_unit(cell: &str) -> (&str, Option<&str>) {
    let (number, unit) = cell.split_at(
        cell.rfind(|c: char| c.is_ascii_digit())
            .map_or(0, |last| last + 1),
    );
    let unit = unit.trim();
    if !unit.is_empty() && is_unit(unit) {
        (number, Some(unit))
    } else {
        (cell, None)
    }
}

/// How a cell reads with a decimal point, and with a decimal comma.
pub fn both_ways(cell: &str) -> [Option<f64>; 2] {
    [Decimal::Point, Decimal::Comma].map(|decimal| spelt(split_unit(cell).0, decimal))
}

pub fn has_number(row: &StringRecord) -> bool {
    row.iter().any(|cell| both_ways(cell) != [None; 2])
}

impl Table {
    /// The table of these rows, unless there are none. The first may be a row of units.
    pub fn new(
        layout: Layout,
        mut header: StringRecord,
        mut rows: Vec<StringRecord>,
        reader: &Reader,
    ) -> Result<Option<Self>, Error> {
        if let Some(mut joined) = rows.first().and_then(|first| with_units(&header, first)) {
            rows.remove(0);
            joined.set_position(header.position().cloned());
            header = joined;
        }
        let decimal = reader
            .decimal
            .map_or_else(|| decimal_mark(&rows, layout), Ok)?;
        Ok((!rows.is_empty()).then_some(Self {
            layout,
            title: String::new(),
            header,
            rows,
            decimal,
        }))
    }

    /// The position of a column, in any letter case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let plain = |text: &str| super::builder::snake_case(text);
        self.header
            .iter()
            .position(|title| title == name)
            .or_else(|| {
                self.header
                    .iter()
                    .position(|title| plain(title) == plain(name))
            })
    }

    /// A cell's number, and its unit if it has one.
    pub fn quantity<'a>(&self, cell: &'a str) -> Option<(f64, Option<&'a str>)> {
        let (number, unit) = split_unit(cell);
        Some((spelt(number, self.decimal)?, unit))
    }

    /// A cell as a part of an id. A bare number has one spelling, since Triton writes 256 as `256.000000`.
    pub fn spelling(&self, cell: &str) -> String {
        match self.quantity(cell) {
            Some((number, None)) => number.to_string(),
            _ => cell.into(),
        }
    }

    /// Reads a cell that must be a figure. A blank or `n/a` becomes NaN, which fails its metric.
    pub fn figure(&self, row: &StringRecord, column: usize) -> Result<f64, Error> {
        let cell = &row[column];
        self.quantity(cell)
            .map(|(number, _)| number)
            .or(is_blank(cell).then_some(f64::NAN))
            .ok_or_else(|| {
                Error::Malformed(format!(
                    "line {}: {cell:.40?} under `{}` is not a number",
                    line(row),
                    &self.header[column]
                ))
            })
    }
}

/// The header with each unit in its title, if `row` is a row of units.
fn with_units(header: &StringRecord, row: &StringRecord) -> Option<StringRecord> {
    let units: Vec<&str> = row
        .iter()
        .map(|cell| cell.trim_matches(['(', ')', '[', ']']))
        .collect();
    let joined = |(title, unit): (&str, &&str)| {
        if is_blank(unit) {
            title.into()
        } else {
            format!("{title} ({unit})")
        }
    };
    units
        .iter()
        .all(|unit| is_blank(unit) || is_unit(unit))
        .then(|| {
            header
                .iter()
                .zip(&units)
                .map(joined)
                .collect::<Vec<String>>()
                .into()
        })
}

/// Whether a cell says that there is no figure.
pub fn is_blank(cell: &str) -> bool {
    [
        "", "-", "nan", "-nan", "inf", "-inf", "infinity", "na", "n/a", "#n/a", "null", "none",
    ]
    .iter()
    .any(|word| cell.eq_ignore_ascii_case(word))
}

/// Detects the decimal mark. One number that can be read only one way decides for the table.
fn decimal_mark(rows: &[StringRecord], layout: Layout) -> Result<Decimal, Error> {
    let (mut point, mut comma, mut doubtful) = (None, None, None);
    for (row, cell) in rows
        .iter()
        .flat_map(|row| row.iter().map(move |cell| (row, cell)))
        .filter(|(_, cell)| cell.contains(['.', ',']))
    {
        match both_ways(cell) {
            [Some(_), None] => point = point.or(Some((row, cell))),
            [None, Some(_)] => comma = comma.or(Some((row, cell))),
            // Semicolons suggest a locale in which 1.234 means 1234.
            [Some(a), Some(b)]
                if a != b && (cell.contains(',') || layout == Layout::Delimited(b';')) =>
            {
                doubtful = doubtful.or(Some((row, cell)))
            }
            _ => {}
        }
    }
    let (row, problem) = match (point, comma, doubtful) {
        (Some((_, other)), Some((row, cell)), _) => (
            row,
            format!("{cell} has a decimal comma, but {other} a point"),
        ),
        (None, None, Some((row, cell))) => (
            row,
            format!("{cell} can be read with a decimal point or a decimal comma"),
        ),
        (_, Some(_), _) => return Ok(Decimal::Comma),
        _ => return Ok(Decimal::Point),
    };
    Err(Error::Malformed(format!(
        "line {}: {problem}; set `decimal`, or give --decimal, as \"point\" or \"comma\"",
        line(row)
    )))
}
