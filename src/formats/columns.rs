//! Which columns of a table name a row, and which hold figures.

use csv::StringRecord;

use super::table::{Table, is_blank};
use super::titles::Title;
use super::{Error, ResultsBuilder};
use crate::model::Unit;
use crate::model::text::unknown;

/// Repeated runs keep a size or a count within this factor. A wider spread is a sweep.
const SPREAD_OF_A_SIZE: f64 = 1.25;
/// A timing that grows in every row, and by this factor in all, is a sweep too.
const GROWTH_OF_A_TIMING: f64 = 2.0;

/// What a column holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    /// Whole numbers with no unit: a parameter, or a coarse figure.
    Whole,
    Figures,
}

/// A column of a table.
pub struct Column<'a> {
    /// Its position.
    pub at: usize,
    pub title: Title<'a>,
    pub kind: Kind,
}

impl<'a> Column<'a> {
    /// Looks at a column's title and cells.
    pub fn of(table: &'a Table, at: usize) -> Self {
        let title = Title::of(&table.header[at]);
        let (mut cells, mut numbers, mut are_whole) = (0, 0, true);
        for cell in table
            .rows
            .iter()
            .map(|row| &row[at])
            .filter(|cell| !is_blank(cell))
        {
            cells += 1;
            if let Some((number, unit)) = table.quantity(cell) {
                numbers += 1;
                are_whole &= number.fract() == 0.0 && unit.is_none();
            }
        }
        // A few words among numbers are mistakes, which must not turn a metric into a name.
        let kind = if 2 * numbers < cells && !(title.unit.is_some() && numbers > 0) {
            Kind::Text
        } else if numbers > 0 && are_whole && !title.names_a_figure() {
            Kind::Whole
        } else {
            Kind::Figures
        };
        Self { at, title, kind }
    }

    /// Whether its numbers in some rows look like the points of a sweep, and not like samples of one figure.
    pub fn is_swept(&self, numbers: &[f64]) -> bool {
        let unit = self.title.unit.as_ref().or(self.title.likely_unit.as_ref());
        let is_timed = self.title.sense.is_some()
            || unit.is_some_and(|it| it.parse::<Unit>().is_ok_and(|it| it.is_timed()));
        let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
        let most = numbers.iter().copied().fold(0.0, f64::max);
        if is_timed {
            numbers.len() > 2
                && numbers.is_sorted_by(|a, b| a < b)
                && most >= GROWTH_OF_A_TIMING * least
        } else {
            most > SPREAD_OF_A_SIZE * least
        }
    }
}

/// The positions of the columns that name a row: those that the user gives, or else the usual ones.
pub fn keys(
    table: &Table,
    columns: &[Column],
    builder: &mut ResultsBuilder,
) -> Result<Vec<usize>, Error> {
    if builder.reader.keys.is_empty() {
        return Ok(usual_keys(table, columns, builder));
    }
    let named = builder.reader.keys.iter().map(|key| {
        table
            .column(key)
            .ok_or_else(|| Error::Malformed(unknown("column", key, &table.header)))
    });
    named.collect()
}

/// The text columns, and the columns of whole numbers that come before the first column of figures.
fn usual_keys(table: &Table, columns: &[Column], builder: &mut ResultsBuilder) -> Vec<usize> {
    let mut keys = Vec::new();
    let mut doubtful = Vec::new();
    let mut is_before_figures = columns.iter().any(|column| column.kind == Kind::Figures);
    for (index, column) in columns.iter().enumerate() {
        match column.kind {
            Kind::Text => keys.push(column.at),
            Kind::Whole if is_before_figures && !is_rounded_figure(table, column, &keys) => {
                keys.push(column.at);
                if index > 0 {
                    doubtful.push(column.title.name);
                }
            }
            _ => is_before_figures = false,
        }
    }
    if !doubtful.is_empty() {
        builder.warn(format!(
            "{} are taken for parameters, not figures; `keys` or --key names the parameters",
            doubtful.join(", ")
        ));
    }
    if let [first, _, ..] = columns
        && keys.is_empty()
        && is_leading_parameter(table, first, builder)
    {
        keys.push(first.at);
    }
    keys
}

/// Whether whole numbers are figures that happen to be whole, as `12.0` is where all have one decimal.
///
/// That needs earlier `keys` which already tell the rows apart. Sizes such as `N`, and columns that
/// are constant or repeat a key, are parameters all the same.
fn is_rounded_figure(table: &Table, column: &Column, keys: &[usize]) -> bool {
    let cells = |at: usize| table.rows.iter().map(move |row| &row[at]);
    let has_few_decimals = |cell: &str| {
        cell.rsplit_once(['.', ','])
            .is_some_and(|(_, zeros)| zeros.len() <= 2)
    };
    let is_constant =
        table.rows.len() > 1 && cells(column.at).all(|cell| cell == &table.rows[0][column.at]);
    if keys.is_empty()
        || column.title.name.len() <= 2
        || !cells(column.at).all(has_few_decimals)
        || is_constant
        || keys.iter().any(|key| cells(*key).eq(cells(column.at)))
    {
        return false;
    }
    let mut seen = std::collections::HashSet::new();
    let name = |row: &'_ StringRecord| {
        keys.iter()
            .map(|key| row[*key].to_string())
            .collect::<Vec<_>>()
    };
    table.rows.iter().all(|row| seen.insert(name(row)))
}

/// Whether the first column of a table with no other key is its parameter, as `x` or `size (MB)` is.
fn is_leading_parameter(table: &Table, first: &Column, builder: &ResultsBuilder) -> bool {
    if !first.title.names_a_figure() {
        return true;
    }
    let is_size = first
        .title
        .unit
        .as_ref()
        .is_some_and(|it| it.parse::<Unit>().is_ok_and(|it| !it.is_timed()));
    let numbers = table
        .rows
        .iter()
        .filter_map(|row| table.quantity(&row[first.at]));
    let numbers: Vec<f64> = numbers.map(|(number, _)| number).collect();
    is_size && first.is_swept(&numbers) && !builder.reader.gates(first.title.name, false)
}
