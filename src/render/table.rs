//! Tables and remarks for a terminal. They carry colour, which the output stream drops for a file.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table as Grid, presets};

use crate::model::text::printable;

/// Something is wrong.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
/// Something needs a look.
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
/// All is well.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// It hardly matters.
pub const QUIET: Style = Style::new().dimmed();

/// Lays out rows under a header. A title that starts with `>` aligns its column to the right,
/// a column with nothing in it is left out, and each row's first cell takes the row's style.
pub fn table<const N: usize>(header: [&str; N], rows: &[(Style, [String; N])]) -> String {
    let used: Vec<usize> = (0..N).filter(|&i| rows.iter().any(|(_, cells)| !cells[i].is_empty())).collect();
    let mut grid = Grid::new();
    grid.load_style(presets::NOTHING).set_header(used.iter().map(|&i| header[i].trim_start_matches('>')));
    grid.add_rows(rows.iter().map(|(_, cells)| used.iter().map(|&i| printable(&cells[i]))));
    for (column, &i) in grid.column_iter_mut().zip(&used) {
        column.set_padding((0, 2));
        if header[i].starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    // Colour goes on after the layout, which would count its codes as width.
    let styles =
        std::iter::once(None).chain(rows.iter().map(|(style, cells)| Some((*style, cells[0].len()))));
    let paint = |(line, style): (String, Option<(Style, usize)>)| {
        let line = line.trim_end();
        let (style, length) = style.unwrap_or((Style::new().bold(), line.len()));
        let (first, rest) = line.split_at_checked(length).unwrap_or((line, ""));
        format!("{style}{first}{style:#}{rest}\n")
    };
    if rows.is_empty() { String::new() } else { grid.lines().zip(styles).map(paint).collect() }
}

/// `label: text`, with any further lines of the text set off below it.
pub fn remark(style: Style, label: &str, text: &str) -> String {
    let lines: Vec<_> =
        text.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned()).collect();
    format!("{style}{label}:{style:#} {}\n", lines.join("\n  | "))
}
