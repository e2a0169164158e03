//! Tables and remarks for a terminal. They carry colour, which the output stream drops for a file.

use std::fmt::Write;
use std::iter::repeat_n;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::model::Verdict;
use crate::model::text::printable;

/// The style for a failure.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
/// The style for something that needs attention.
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
/// The style for a success.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// The style for minor details.
pub const QUIET: Style = Style::new().dimmed();

/// The most rows or remarks of one kind. The JSON has them all.
pub const SHOWN: usize = 50;

/// How a verdict looks.
pub fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Regressed | Verdict::Failed | Verdict::Missing => BAD,
        Verdict::Unclear | Verdict::Inherited | Verdict::New => DOUBTFUL,
        Verdict::Improved | Verdict::Pass => GOOD,
        Verdict::Skipped => QUIET,
    }
}

/// The index and the width of each column that has something in it.
fn columns<const N: usize>(
    header: [&str; N],
    rows: &[(Style, [String; N])],
) -> Vec<(usize, usize)> {
    let column = |i: usize| {
        let widths = rows.iter().map(|(_, cells)| printable(&cells[i]).width());
        let widest = widths.max().filter(|width| *width > 0)?;
        Some((i, widest.max(header[i].trim_start_matches('>').width())))
    };
    (0..N).filter_map(column).collect()
}

/// The width that [`table`] would take.
pub fn width_of<const N: usize>(header: [&str; N], rows: &[(Style, [String; N])]) -> usize {
    let with_gaps = columns(header, rows)
        .into_iter()
        .map(|(_, width)| width + 2);
    with_gaps.sum::<usize>().saturating_sub(2)
}

/// Lays out rows under a header. A title that starts with `>` aligns its column to the right,
/// a column with nothing in it is left out, and each row's first cell takes the row's style.
pub fn table<const N: usize>(header: [&str; N], rows: &[(Style, [String; N])]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let titles = header.map(|title| title.trim_start_matches('>'));
    let columns = columns(header, rows);
    let lay_out = |cells: [&str; N]| {
        let mut line = String::with_capacity(columns.iter().map(|(_, width)| width + 2).sum());
        let last = cells.iter().rposition(|cell| !cell.is_empty());
        for &(i, width) in columns.iter().take_while(|(i, _)| Some(*i) <= last) {
            let cell = printable(cells[i]);
            let room = width.saturating_sub(cell.width());
            let before = if header[i].starts_with('>') { room } else { 0 };
            line.extend(repeat_n(' ', before));
            line += &cell;
            line.extend(repeat_n(' ', room - before + 2));
        }
        line.truncate(line.trim_end().len());
        line
    };
    let bold = Style::new().bold();
    let mut text = format!("{bold}{}{bold:#}\n", lay_out(titles));
    for (style, cells) in rows {
        let line = lay_out(cells.each_ref().map(String::as_str));
        let (first, rest) = line.split_at_checked(cells[0].len()).unwrap_or((&line, ""));
        writeln!(text, "{style}{first}{style:#}{rest}").expect("a string takes any text");
    }
    text
}

/// `label: text`, with any further lines of the text set off below it.
pub fn remark(style: Style, label: &str, text: &str) -> String {
    let lines: Vec<_> = text
        .lines()
        .map(|line| printable(&line.replace('\t', "    ")).into_owned())
        .collect();
    format!("{style}{label}:{style:#} {}\n", lines.join("\n  | "))
}

/// A remark for each of the first texts, and how many more there are.
pub fn remarks(style: Style, label: &str, texts: &[String]) -> String {
    let more = (texts.len() > SHOWN).then(|| format!("... and {} more", texts.len() - SHOWN));
    texts
        .iter()
        .take(SHOWN)
        .chain(&more)
        .map(|text| remark(style, label, text))
        .collect()
}

/// A title in bold, and below it a line for each item. With no items, it is nothing.
pub fn list(title: &str, items: &[String]) -> String {
    if items.is_empty() {
        return String::new();
    }
    let bold = Style::new().bold();
    let mut text = format!("{bold}{}{bold:#}\n", printable(title));
    for item in items {
        text += &format!("  {}\n", printable(item));
    }
    text
}

/// The parts that are not empty, with a blank line between them.
pub fn paragraphs<const N: usize>(parts: [String; N]) -> String {
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
