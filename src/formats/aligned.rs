//! Tables of aligned columns: a pandas DataFrame, which Triton's `perf_report` prints under a title, or tabulate's.

use std::sync::LazyLock;

use csv::StringRecord;
use regex::Regex;

use super::Error;
use super::definition::Definition;
use super::table::{self, Layout, Table, has_number};
use crate::model::Reader;

pub const FORMAT: Definition = Definition {
    names: &["triton"],
    help: "Triton's reports, printed or saved, and other tables of aligned columns",
    is_table: |table| table.layout != Layout::Markdown,
    read_tables: super::csv::read,
    takes_any_columns: true,
    ..Definition::BLANK
};

/// Words with single spaces between them.
static CELL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\S+(?: \S+)*").expect("a valid regex"));

/// The columns, counted in characters, at which a line's cells end.
fn ends(line: &str) -> Vec<usize> {
    let (mut done, mut column) = (0, 0);
    let advance = |cell: regex::Match| {
        column += line[done..cell.end()].chars().count();
        done = cell.end();
        column
    };
    CELL.find_iter(line).map(advance).collect()
}

/// A line's cells. If wide gaps do not give one for each column, it is cut where the columns end.
fn cells((index, line): (usize, &str), ends: &[usize]) -> Result<StringRecord, Error> {
    let mut cells = Vec::from_iter(CELL.find_iter(line).map(|it| it.as_str()));
    if cells.len() != ends.len() {
        cells.clear();
        let (mut rest, mut done) = (line, 0);
        for end in ends {
            let at = rest
                .char_indices()
                .nth(end - done)
                .map_or(rest.len(), |it| it.0);
            let (cell, later) = rest.split_at(at);
            let is_last = cells.len() + 1 == ends.len();
            let cuts_word = !cell.ends_with(' ') && later.starts_with(|c| c != ' ');
            if cuts_word || is_last && !later.trim().is_empty() {
                return Err(Error::Malformed(format!(
                    "line {}: its cells do not line up with the table's columns",
                    index + 1
                )));
            }
            cells.push(cell.trim());
            (rest, done) = (later, *end);
        }
    }
    if cells.iter().any(|it| ["..", "...", "\\"].contains(it)) {
        return Err(Error::Malformed(format!(
            "line {}: pandas has left out or wrapped a part of this table; print it with `to_string()`, or save it as CSV",
            index + 1
        )));
    }
    Ok(table::row(index, cells))
}

/// The tables that have a number. `lines` are those that are not blank, with their indices.
pub fn find(lines: &[(usize, &str)], reader: &Reader) -> Result<Vec<Table>, Error> {
    static RULE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^ *-+(?:  +-+)+ *$").expect("a valid regex"));
    static INDEXED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:[0-9]+|\.\.)  +\S").expect("a valid regex"));
    // Whether the table whose header is at a place is a frame, if there is one.
    let kind_at = |at: usize| {
        let [(_, header), (_, second), ..] = lines[at..] else {
            return None;
        };
        let is_frame = header.starts_with("  ")
            && second.starts_with("0  ")
            && header.contains(char::is_alphabetic);
        let is_ruled = RULE.is_match(second) && ends(header).len() == ends(second).len();
        (is_frame || is_ruled).then_some(is_frame)
    };
    let mut tables = Vec::new();
    let mut at = 0;
    while at < lines.len() {
        let Some(is_frame) = kind_at(at) else {
            at += 1;
            continue;
        };
        let (header, second) = (lines[at], lines[at + 1]);
        let first = at + if is_frame { 1 } else { 2 };
        let is_row = |(_, line): &&(usize, &str)| match is_frame {
            true => INDEXED.is_match(line),
            false => !RULE.is_match(line) && CELL.find_iter(line).nth(1).is_some(),
        };
        let mut count = lines[first..].iter().take_while(is_row).count();
        // The header of a table that follows at once is no row of this one.
        if count > 0
            && !is_frame
            && lines
                .get(first + count)
                .is_some_and(|it| RULE.is_match(it.1))
            && !has_number(&table::row(
                0,
                CELL.find_iter(lines[first + count - 1].1)
                    .map(|it| it.as_str()),
            ))
        {
            count -= 1;
        }
        let ends = ends(second.1);
        let mut body = lines[first..first + count].to_vec();
        // Other output may have broken into the table. After that, only a line that fits it exactly is a row.
        for later in (first + count..lines.len()).take_while(|it| kind_at(*it).is_none()) {
            let (line, own_ends) = (lines[later], self::ends(lines[later].1));
            let fits = match is_frame {
                true => line.1.starts_with(&format!("{}  ", body.len())),
                false => {
                    own_ends.len() == ends.len()
                        && own_ends.last() <= ends.last()
                        && has_number(&cells(line, &ends)?)
                }
            };
            if fits {
                body.push(line);
            }
        }
        table::within_limits(body.len(), ends.len())?;
        // A frame's index has no title, and says nothing.
        let own = usize::from(is_frame);
        let without_index =
            |line: &(usize, &str)| Ok(table::row(line.0, cells(*line, &ends)?.iter().skip(own)));
        let rows: Vec<_> = body
            .iter()
            .map(without_index)
            .collect::<Result<_, Error>>()?;
        if rows.iter().any(has_number)
            && let Some(mut table) =
                Table::new(Layout::Aligned, cells(header, &ends[own..])?, rows, reader)?
        {
            let above = lines[..at].last().map_or("", |(_, line)| line.trim());
            table.title = above.strip_suffix(':').unwrap_or_default().into();
            tables.push(table);
        }
        at = first + count;
    }
    Ok(tables)
}
