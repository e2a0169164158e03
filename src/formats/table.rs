//! A table as programs and spreadsheets save it: with any delimiter and decimal mark, and under a title.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::Error;
use super::number::spelt;
use super::titles::is_unit;
use crate::model::{Decimal, Format, Reader, Unit};

/// A comma comes last, since it may also be a decimal mark.
const DELIMITERS: [u8; 3] = [b'\t', b';', b','];
/// The header is looked for within this many rows.
const PREAMBLE: usize = 1000;
/// A table is held in memory, and these keep it under a gigabyte.
const MAX_ROWS: usize = 3_000_000;
const MAX_CELLS: usize = 30_000_000;

/// A header and the rows below it, all equally wide.
pub struct Table {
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

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    // Reading from a string, nothing can fail.
    reader
        .into_records()
        .flatten()
        .filter(|row| row.iter().any(|cell| !cell.is_empty()))
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

/// A cell's number and the unit after it, as in `12.5 ms` or `12.5 ± 0.1 ms`.
fn split_unit(cell: &str) -> (&str, Option<&str>) {
    if let Some((figure, spread)) = cell.split_once('±').or(cell.split_once("+/-")) {
        let (number, unit) = split_last_unit(figure.trim());
        return (number, unit.or(split_last_unit(spread).1));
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
fn both_ways(cell: &str) -> [Option<f64>; 2] {
    [Decimal::Point, Decimal::Comma].map(|decimal| spelt(split_unit(cell).0, decimal))
}

fn has_number(row: &StringRecord) -> bool {
    row.iter().any(|cell| both_ways(cell) != [None; 2])
}

/// Returns the header's row index, and how many rows with numbers have the same width.
fn header(text: &str, delimiter: u8) -> Option<(usize, usize)> {
    let rows: Vec<_> = records(text, delimiter).take(PREAMBLE).collect();
    let mut widths = BTreeMap::new();
    for row in &rows {
        if row.len() > 1 && has_number(row) {
            *widths.entry(row.len()).or_insert(0) += 1;
        }
    }
    let (width, count) = widths.into_iter().max_by_key(|(_, count)| *count)?;
    let fits = |row: &StringRecord| row.len() == width && filled(row) > 1;
    let first_data = (1..rows.len())
        .find(|&at| fits(&rows[at]) && has_number(&rows[at]) && rows[..at].iter().any(fits))?;
    // A header holds no number, unless its columns are named by numbers. Among such rows, the
    // fullest is the header, since a title has fewer cells filled.
    let above = (0..first_data).filter(|&at| fits(&rows[at]));
    let at = above.max_by_key(|&at| {
        (
            !has_number(&rows[at]),
            filled(&rows[at]),
            std::cmp::Reverse(at),
        )
    })?;
    // Some programs write rows that are shorter than their header.
    if has_number(&rows[at])
        && let Some(wider) = rows[..at]
            .iter()
            .rposition(|row| filled(row) > width && !has_number(row))
    {
        return Some((wider, count));
    }
    rows[at]
        .iter()
        .any(|cell| !cell.is_empty() && both_ways(cell) == [None; 2])
        .then_some((at, count))
}

/// Whether a header's numbers can be the points of a sweep, as in `name,128,256`, and not a first row of figures.
fn is_plausible(header: &StringRecord) -> bool {
    let mut numbers = Vec::new();
    for cell in header {
        let (number, unit) = split_unit(cell);
        let Some(number) = spelt(number, Decimal::Point).or(spelt(number, Decimal::Comma)) else {
            continue;
        };
        let unit = unit.and_then(|unit| unit.parse::<Unit>().ok());
        if number.fract() != 0.0 || unit.as_ref().is_some_and(Unit::is_timed) {
            return false;
        }
        numbers.push(unit.map_or(number, |unit| unit.to_base(number)));
    }
    numbers.len() != 1 && numbers.is_sorted_by(|a, b| a < b)
}

impl Table {
    /// The table in a text, if there is one.
    pub fn find(text: &str, reader: &Reader) -> Result<Option<Self>, Error> {
        let candidates = DELIMITERS
            .iter()
            .rev()
            .filter_map(|&delimiter| Some((delimiter, header(text, delimiter)?)));
        let Some((delimiter, (at, _))) = candidates.max_by_key(|(_, (_, count))| *count) else {
            return Ok(None);
        };
        let mut rest = records(text, delimiter).skip(at);
        let Some(header) = rest.next() else {
            return Ok(None);
        };
        if reader.format != Some(Format("csv")) && !is_plausible(&header) {
            return Err(Error::Malformed(format!(
                "line {} holds figures, and so is no table's header unless you give --format csv; {}",
                line(&header),
                Error::Unrecognised
            )));
        }
        let mut rows = Vec::new();
        // Skip repeated headers, which come from appending to a file, and log lines, which have no
        // delimiter.
        for row in
            rest.filter(|row| !row.iter().eq(&header) && row.len() > 1 && !row[0].starts_with("# "))
        {
            if row.len() < header.len()
                || row.iter().skip(header.len()).any(|cell| !cell.is_empty())
            {
                let found = row.len();
                let wanted = header.len();
                return Err(Error::Malformed(format!(
                    "line {}: it has {found} cells, but the header on line {} has {wanted}",
                    line(&row),
                    line(&header)
                )));
            }
            rows.push(row);
            if rows.len() > MAX_ROWS || rows.len() * header.len() > MAX_CELLS {
                return Err(Error::Malformed(format!(
                    "it is over the limit of {MAX_ROWS} rows or {MAX_CELLS} cells"
                )));
            }
        }
        let header = match rows.first().and_then(|first| with_units(&header, first)) {
            Some(joined) => {
                rows.remove(0);
                joined
            }
            None => header,
        };
        let decimal = reader
            .decimal
            .map_or_else(|| decimal_mark(&rows, delimiter), Ok)?;
        Ok((!rows.is_empty()).then_some(Self {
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
fn decimal_mark(rows: &[StringRecord], delimiter: u8) -> Result<Decimal, Error> {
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
            [Some(a), Some(b)] if a != b && (cell.contains(',') || delimiter == b';') => {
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
