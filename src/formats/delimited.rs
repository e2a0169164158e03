//! Finds a table as programs and spreadsheets save it: with any delimiter, and under a title.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::Error;
use super::number::spelt;
use super::table::{self, Layout, Table, both_ways, has_number, line, split_unit, within_limits};
use crate::model::{Decimal, Format, Reader, Unit};

/// A comma comes last, since it may also be a decimal mark.
const DELIMITERS: [u8; 3] = [b'\t', b';', b','];
/// The header is looked for within this many rows.
const PREAMBLE: usize = 1000;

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

/// The table in a text, if there is one.
pub fn find(text: &str, reader: &Reader) -> Result<Option<Table>, Error> {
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
        if row.len() < header.len() || row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let found = row.len();
            let wanted = header.len();
            return Err(Error::Malformed(format!(
                "line {}: it has {found} cells, but the header on line {} has {wanted}",
                line(&row),
                line(&header)
            )));
        }
        rows.push(row);
        within_limits(rows.len(), header.len())?;
    }
    let header = with_titles(text, delimiter, header, &mut rows);
    Table::new(Layout::Delimited(delimiter), header, rows, reader)
}

/// Where a header is repeated under different titles, as for a forward and a backward pass, gives the titles a column.
fn with_titles(
    text: &str,
    delimiter: u8,
    header: StringRecord,
    rows: &mut [StringRecord],
) -> StringRecord {
    // A line with a number may be any line of a log, unless it is marked as a title.
    let is_title = |line: &str| {
        line.starts_with('#') || line.ends_with(':') || !line.contains(|c: char| c.is_ascii_digit())
    };
    let (mut titles, mut above) = (BTreeMap::new(), String::new());
    for row in records(text, delimiter) {
        if row.iter().eq(&header) {
            titles.insert(line(&row), above.trim_matches(['#', ':', ' ']).to_owned());
        }
        above = if filled(&row) == 1 && is_title(&row[0]) {
            row[0].into()
        } else {
            String::new()
        };
    }
    if titles.values().any(String::is_empty)
        || titles.values().all(|it| Some(it) == titles.values().next())
    {
        return header;
    }
    let widened = |row: &StringRecord, first: &str| {
        table::row(line(row) as usize - 1, [first].into_iter().chain(row))
    };
    for row in rows {
        *row = widened(
            row,
            titles.range(..line(row)).next_back().map_or("", |it| it.1),
        );
    }
    widened(&header, "table")
}
