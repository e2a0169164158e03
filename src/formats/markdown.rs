//! Markdown tables, among other lines.

use super::definition::Definition;
use super::table::{self, Layout, Table, has_number};
use super::titles::Title;
use super::{Error, csv};
use crate::model::Reader;

pub const FORMAT: Definition = Definition {
    names: &["markdown", "md"],
    help: "Markdown tables",
    is_table: |table| table.layout == Layout::Markdown,
    read_tables: csv::read,
    takes_any_columns: true,
    ..Definition::BLANK
};

/// Whether a line is the one below a header, such as `| --- | --: |`.
fn is_rule(line: &str) -> bool {
    line.contains('|') && line.contains('-') && line.chars().all(|c| "|-: \t".contains(c))
}

/// A line's cells, without emphasis. Unless `at_every_bar`, a bar within a word, as in `(up|down)`, is text.
fn cells(line: &str, at_every_bar: bool) -> Vec<String> {
    let inner = line.strip_prefix('|').unwrap_or(line);
    let inner = inner.strip_suffix('|').unwrap_or(inner);
    let mut cells: Vec<String> = Vec::new();
    for piece in inner.split('|') {
        match cells.last_mut() {
            Some(last) if last.ends_with('\\') => {
                last.pop();
                last.extend(["|", piece]);
            }
            Some(last) if !at_every_bar && !last.ends_with(' ') && !piece.starts_with(' ') => {
                last.extend(["|", piece])
            }
            _ => cells.push(piece.into()),
        }
    }
    let plain = |cell: &String| {
        cell.trim()
            .trim_matches('`')
            .trim_start_matches("**")
            .trim_end_matches("**")
            .into()
    };
    cells.iter().map(plain).collect()
}

/// The tables that have a number. `lines` are those that are not blank, with their indices.
pub fn find(lines: &[(usize, &str)], reader: &Reader) -> Result<Vec<Table>, Error> {
    let is_header = |at: &usize| lines[at - 1].1.contains('|') && is_rule(lines[*at].1);
    let starts = Vec::from_iter((1..lines.len()).filter(is_header).map(|rule| rule - 1));
    let mut tables = Vec::new();
    let mut above = 0;
    for (nth, &start) in starts.iter().enumerate() {
        let end = starts.get(nth + 1).map_or(lines.len(), |next| *next);
        let (index, header) = (lines[start].0, lines[start].1.trim());
        let has_borders = header.starts_with('|');
        let header = table::row(index, cells(header, true).iter().map(String::as_str));
        let mut rows = Vec::new();
        for &(index, line) in lines.get(start + 2..end).unwrap_or_default() {
            let line = line.trim();
            // A log's lines may stand between bordered rows. A box, such as nvidia-smi's, has bars of its own.
            if line.starts_with("+-") || !has_borders && !line.contains('|') {
                break;
            } else if has_borders && !line.starts_with('|') {
                continue;
            }
            let mut ways = [true, false].into_iter().map(|it| cells(line, it));
            let fitting =
                ways.find(|it| it.len() == header.len() && (line.ends_with('|') || !has_borders));
            let fitting = fitting.ok_or_else(|| {
                Error::Malformed(format!(
                    "line {}: this row is cut short, or other output broke into it",
                    index + 1
                ))
            })?;
            rows.push(table::row(index, fitting.iter().map(String::as_str)));
            table::within_limits(rows.len(), header.len())?;
        }
        if rows.iter().any(has_number)
            && let Some(mut table) = Table::new(Layout::Markdown, header, rows, reader)?
        {
            table.title = title(&lines[above..start]).into();
            tables.push(table);
        }
        above = start;
    }
    // A title is needed only among tables with the same first column and a metric in common. Elsewhere it may be any line of a log.
    for at in 0..tables.len() {
        let names = |table: &Table| {
            Vec::from_iter(table.header.iter().map(|it| Title::of(it).name.to_owned()))
        };
        let own = names(&tables[at]);
        if tables
            .iter()
            .map(names)
            .filter(|it| it[0] == own[0] && it[1..].iter().any(|name| own.contains(name)))
            .nth(1)
            .is_none()
        {
            tables[at].title.clear();
        }
    }
    Ok(tables)
}

/// The last heading among the lines above a table, or else the last of them that is no row.
fn title<'a>(above: &[(usize, &'a str)]) -> &'a str {
    let mut lines = above.iter().rev().map(|(_, line)| line.trim());
    let found = lines
        .clone()
        .find(|it| it.starts_with('#'))
        .or_else(|| lines.find(|it| !it.contains('|')));
    found.unwrap_or_default().trim_matches(['#', '*', ':', ' '])
}
