//! Finds the tables in a text, and gives each to its format.

use super::definition::Definition;
use super::table::{Layout, Table, line};
use super::{Error, ResultsBuilder, aligned, candidates, delimited, launchers, markdown};
use crate::model::Reader;

/// Reads them, and says whether there were any. `written` is the text with any launcher's prefixes.
pub fn read(text: &str, written: &str, builder: &mut ResultsBuilder) -> Result<bool, Error> {
    let reader = builder.reader;
    let lines = text
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty());
    let lines = Vec::from_iter(lines);
    let printed = markdown::find(&lines, reader).and_then(|mut tables| {
        tables.extend(aligned::find(&lines, reader)?);
        tables.retain(|it| format_of(it, reader).is_some());
        Ok(tables)
    });
    // The commas in a printed table's cells are no delimiters.
    let find_saved = |text| {
        delimited::find(
            &without(text, printed.as_deref().unwrap_or_default()),
            reader,
        )
    };
    let mut saved = find_saved(text);
    // If the header has no prefix, what looked like one belongs to a row's name, as in `1: warm-up`.
    if let Ok(Some(table)) = &saved
        && text.len() != written.len()
        && !launchers::is_prefixed(written, line(&table.header) as usize)
    {
        saved = find_saved(written);
    }
    let saved = saved.map(|found| found.filter(|it| format_of(it, reader).is_some()));
    let tables = match (saved, printed) {
        (Ok(Some(table)), printed) => {
            for other in printed.unwrap_or_default() {
                builder.warn(format!(
                    "the table on line {} is left out, since another is saved with delimiters; give each a file",
                    line(&other.header)
                ));
            }
            vec![table]
        }
        (_, Err(error)) => return Err(error),
        (Err(error), Ok(printed)) if printed.is_empty() => return Err(error),
        (_, Ok(printed)) => printed,
    };
    let name = |table: &Table| format_of(table, reader).map(Definition::format);
    for alike in tables.chunk_by(|a, b| name(a) == name(b)) {
        let format = format_of(&alike[0], reader).expect("the others are dropped");
        (format.read_tables)(alike, builder)?;
    }
    if tables
        .iter()
        .all(|it| !matches!(it.layout, Layout::Delimited(_)))
    {
        builder.mark_as_for_people();
    }
    Ok(!tables.is_empty())
}

/// Whoever names the key columns wants a table read as any other.
fn format_of(table: &Table, reader: &Reader) -> Option<&'static Definition> {
    let is_allowed = |it: &&Definition| {
        it.takes_any_columns || reader.keys.is_empty() || reader.format.is_some()
    };
    candidates(reader.format)
        .filter(is_allowed)
        .find(|it| (it.is_table)(table))
}

/// A text with the lines of some tables left empty.
fn without<'a>(text: &'a str, tables: &[Table]) -> std::borrow::Cow<'a, str> {
    if tables.is_empty() {
        return text.into();
    }
    let mut lines = Vec::from_iter(text.lines());
    for row in tables
        .iter()
        .flat_map(|it| it.rows.iter().chain([&it.header]))
    {
        lines[line(row) as usize - 1] = "";
    }
    lines.join("\n").into()
}
