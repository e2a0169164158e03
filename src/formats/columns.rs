//! Which columns of a table name a row, and which hold figures. docs/tables.md states these rules.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::Error;
use super::builder::snake_case;
use super::meanings::Meaning;
use super::table::{Table, is_blank};
use super::titles::Title;
use crate::model::Reader;
use crate::model::case_name::is_circumstance;
use crate::model::text::unknown;

/// What a column is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It is part of a row's name.
    Key,
    /// It is a metric that gates by default.
    Figure,
    /// It is a spread or a ratio, which gates only on request.
    Derived,
    /// It is not read.
    Unused,
}

/// What a column's cells are.
#[derive(Clone, Copy, PartialEq)]
pub enum Cells {
    Text,
    Dates,
    /// Whole numbers with no unit.
    Whole,
    /// Those, and some words.
    WholeOrText,
    Numbers,
}

/// A column of a table.
pub struct Column<'a> {
    /// Its position.
    pub at: usize,
    pub title: Title<'a>,
    pub cells: Cells,
    pub role: Role,
}

/// The columns that say something of the figures in their row.
pub struct Labels {
    pub metric: Option<usize>,
    pub unit: Option<usize>,
    pub better: Option<usize>,
}

impl Labels {
    /// Finds them by their titles.
    pub fn of(table: &Table) -> Self {
        Self {
            metric: table.column("metric"),
            unit: table.column("unit").or(table
                .header
                .iter()
                .position(|it| snake_case(it) == "metric_unit")),
            better: table.column("better"),
        }
    }
}

/// The columns other than the labels, with their roles.
pub fn of<'a>(
    table: &'a Table,
    labels: &Labels,
    reader: &Reader,
) -> Result<Vec<Column<'a>>, Error> {
    let mut columns = Vec::new();
    for at in 0..table.header.len() {
        let title = Title::of(&table.header[at]);
        let cells = cells(table, at, &title);
        // Numbers with no title are pandas's index, or a spreadsheet's margin.
        let is_index = title.name.is_empty() && cells != Cells::Text && !is_sweep(table, at);
        if !is_index && ![labels.metric, labels.unit, labels.better].contains(&Some(at)) {
            columns.push(Column {
                at,
                title,
                cells,
                role: Role::Figure,
            });
        }
    }
    if reader.keys.is_empty() {
        by_the_rules(table, &mut columns, labels, reader);
        return Ok(columns);
    }
    let find = |key: &String| {
        table
            .column(key)
            .ok_or_else(|| Error::Malformed(unknown("column", key, &table.header)))
    };
    let keys: Vec<usize> = reader.keys.iter().map(find).collect::<Result<_, _>>()?;
    for column in &mut columns {
        column.role = match column.by_itself(reader) {
            _ if keys.contains(&column.at) => Role::Key,
            Some(Role::Key) => Role::Unused,
            other => other.unwrap_or(Role::Figure),
        };
    }
    Ok(columns)
}

/// Whether a column with no title does not count the rows, and has a figure right after it, so that nothing else can name them.
fn is_sweep(table: &Table, at: usize) -> bool {
    let numbers = Vec::from_iter(
        table
            .rows
            .iter()
            .map_while(|row| row[at].parse::<u64>().ok()),
    );
    let is_count = numbers.first() <= Some(&1) && numbers.windows(2).all(|it| it[1] <= it[0] + 1);
    at == 0
        && numbers.len() == table.rows.len()
        && !is_count
        && table
            .header
            .get(1)
            .is_some_and(|it| Title::of(it).is_timed())
}

fn cells(table: &Table, at: usize, title: &Title) -> Cells {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}").expect("a valid regex"));
    let (mut filled, mut numbers, mut dates, mut are_whole) = (0, 0, 0, true);
    for cell in table
        .rows
        .iter()
        .map(|row| &row[at])
        .filter(|cell| !is_blank(cell))
    {
        filled += 1;
        let times = cell
            .strip_suffix(['x', '×'])
            .filter(|_| title.meaning == Some(Meaning::Ratio));
        match table.quantity(times.unwrap_or(cell)) {
            Some((number, unit)) => {
                numbers += 1;
                are_whole &= number.fract() == 0.0 && unit.is_none();
            }
            None => dates += usize::from(DATE.is_match(cell)),
        }
    }
    if dates > 0 && dates == filled {
        Cells::Dates
    // A few words among numbers are mistakes, which must not turn a metric into a name.
    } else if 2 * numbers < filled && !(title.unit.is_some() && numbers > 0) {
        Cells::Text
    } else if numbers == 0 || !are_whole {
        Cells::Numbers
    } else if numbers == filled {
        Cells::Whole
    } else {
        Cells::WholeOrText
    }
}

impl Column<'_> {
    /// Its role, where its title and its cells settle that.
    fn by_itself(&self, reader: &Reader) -> Option<Role> {
        let title = &self.title;
        Some(match (self.cells, title.meaning) {
            (Cells::Dates, _) => Role::Unused,
            _ if is_circumstance(title.name) && !title.is_timed() => Role::Unused,
            (Cells::Text, _) => Role::Key,
            _ if title.is_derived() => Role::Derived,
            _ if title.is_timed() || reader.declaration(title.name).is_some() => Role::Figure,
            (_, Some(Meaning::Setting)) if !reader.gates(title.name, false) => Role::Key,
            (_, Some(_)) => Role::Figure,
            _ => return None,
        })
    }
}

/// Whole numbers before the first figure are keys. So is the first column, if nothing else is.
fn by_the_rules(table: &Table, columns: &mut [Column], labels: &Labels, reader: &Reader) {
    let mut roles = Vec::from_iter(columns.iter().map(|it| it.by_itself(reader)));
    let is_whole = |it: &Column| {
        matches!(it.cells, Cells::Whole | Cells::WholeOrText) && it.title.unit.is_none()
    };
    let is_figure = |at: usize| roles[at].map_or(!is_whole(&columns[at]), |it| it == Role::Figure);
    let first_figure = (0..columns.len()).find(|at| is_figure(*at));
    for at in 0..first_figure.unwrap_or(columns.len().saturating_sub(1)) {
        let keys = Vec::from_iter(
            (0..at)
                .filter(|it| roles[*it] == Some(Role::Key))
                .map(|it| columns[it].at),
        );
        // Where all numbers are whole, only a short title, such as `N`, marks a key.
        let is_key = columns[at].title.name.len() <= 2
            || first_figure.is_some() && !is_rounded(table, columns[at].at, &keys);
        match roles[at] {
            None if is_key => roles[at] = Some(Role::Key),
            None => break,
            Some(_) => {}
        }
    }
    if let [first, _, ..] = &columns[..]
        && labels.metric.is_none()
        && roles[0].is_none()
        && first.title.unit.is_none()
        && !roles.contains(&Some(Role::Key))
        && !reader.gates(first.title.name, false)
    {
        roles[0] = Some(Role::Key);
    }
    for (column, role) in columns.iter_mut().zip(roles) {
        column.role = role.unwrap_or(Role::Figure);
    }
}

/// Whether whole numbers are figures that were rounded, as `12.0` is beside `9.6`, after keys that already tell the rows apart.
fn is_rounded(table: &Table, at: usize, keys: &[usize]) -> bool {
    let decimals = |cell: &str| cell.rsplit_once(['.', ',']).map(|(_, digits)| digits.len());
    let is_like_last = |row: &csv::StringRecord| {
        matches!(decimals(&row[at]), Some(1 | 2))
            && decimals(&row[at]) == decimals(&row[table.header.len() - 1])
    };
    let is_constant =
        table.rows.len() > 1 && table.rows.iter().all(|row| row[at] == table.rows[0][at]);
    let mut seen = HashSet::new();
    !keys.is_empty()
        && !is_constant
        && table.rows.iter().all(|row| {
            is_like_last(row) && seen.insert(Vec::from_iter(keys.iter().map(|key| &row[*key])))
        })
}
