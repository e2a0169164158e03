//! The pieces that pages share: notes, sortable tables and filter tags.

use std::borrow::Cow;

use maud::{Markup, html};

use crate::model::text::{clipped, printable};
use crate::model::{Better, Finding, MetricId, Unit, Verdict};
use crate::render::table::SHOWN;

/// The most rows of a table, and the most metrics with charts. More would make a browser slow.
pub const ROWS: usize = 2000;
/// See [`ROWS`].
pub const CHARTS: usize = 200;
/// The longest name or line, in characters.
const LONGEST: usize = 2000;
/// A name of this length, as a subtype has, stays on one line.
const LONGEST_UNBROKEN: usize = 16;

/// The meaning of a colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Bad,
    Doubtful,
    Good,
    Plain,
    Quiet,
}

impl Tone {
    /// A pass is plain, so that what moved stands out.
    pub fn of(finding: &Finding) -> Self {
        match finding.verdict {
            Verdict::Unclear if finding.blocks => Self::Bad,
            Verdict::Regressed | Verdict::Failed | Verdict::Missing => Self::Bad,
            Verdict::Unclear | Verdict::Inherited | Verdict::New => Self::Doubtful,
            Verdict::Improved => Self::Good,
            Verdict::Pass => Self::Plain,
            Verdict::Skipped => Self::Quiet,
        }
    }

    /// The tone of a change that is known to be real.
    pub fn of_change(change: f64, better: Better) -> Self {
        if change * better.sign() > 0.0 {
            Self::Bad
        } else {
            Self::Good
        }
    }

    /// Its class in the style sheet.
    pub fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Doubtful => "doubtful",
            Self::Good => "good",
            Self::Plain => "plain",
            Self::Quiet => "quiet",
        }
    }
}

/// A user's text on one line.
pub fn text(text: &str) -> Cow<'_, str> {
    match clipped(text, LONGEST) {
        Cow::Borrowed(whole) => printable(whole),
        Cow::Owned(part) => printable(&part).into_owned().into(),
    }
}

/// "in us; lower is better".
pub fn legend(unit: &Unit, better: Better) -> String {
    format!("in {unit}; {better} is better")
}

/// The first of some messages, in one box. A message's further lines are a program's output.
pub fn notes(
    tone: Tone,
    label: &str,
    messages: impl IntoIterator<Item = impl AsRef<str>>,
) -> Markup {
    let message = |message: &str| {
        let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
        html! {
            p { (prose(first)) }
            @if !rest.is_empty() { pre { @for line in rest.lines() { (text(&line.replace('\t', "    "))) "\n" } } }
        }
    };
    aside(
        tone,
        label,
        messages.into_iter().map(|it| message(it.as_ref())),
    )
}

/// The first of some paragraphs, in one box.
pub fn aside(tone: Tone, label: &str, mut paragraphs: impl Iterator<Item = Markup>) -> Markup {
    let shown: Vec<_> = paragraphs.by_ref().take(SHOWN).collect();
    let more = paragraphs.count();
    html! {
        @if !shown.is_empty() {
            aside.(tone.class()) {
                b { (label) }
                div {
                    @for paragraph in shown { (paragraph) }
                    @if more > 0 { p { "... and " (more) " more" } }
                }
            }
        }
    }
}

/// A line in which what stands in backticks is code.
pub fn prose(line: &str) -> Markup {
    let line = text(line);
    let is_paired = line.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, part) in line.split(|c| is_paired && c == '`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// The attributes by which the page's filter matches a row or a chart.
pub struct Tags {
    name: String,
    states: String,
}

impl Tags {
    /// The tags of a metric, with its subtypes and states.
    pub fn new<'a>(
        id: &MetricId,
        subtypes: impl IntoIterator<Item = &'a str>,
        states: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let name = subtypes
            .into_iter()
            .fold(id.to_string(), |name, subtype| name + " " + subtype);
        let states: Vec<_> = states.into_iter().map(|state| state.to_string()).collect();
        Self {
            name: text(&name).into_owned(),
            states: states.join(" "),
        }
    }
}

/// One cell of a table.
#[derive(Default)]
pub struct Cell {
    content: Option<Markup>,
    /// What it sorts by, if not by its text.
    key: Option<f64>,
    class: Option<&'static str>,
}

impl Cell {
    /// A user's text. Only a long one may wrap.
    pub fn name(name: &str) -> Self {
        Self {
            content: Some(html! { (text(name)) }),
            key: None,
            class: (name.len() > LONGEST_UNBROKEN).then_some("name"),
        }
    }

    /// A word in colour, which sorts by its rank.
    pub fn state(tone: Tone, word: impl ToString, rank: usize) -> Self {
        let content = html! { span.badge.(tone.class()) { (word.to_string()) } };
        Self {
            content: Some(content),
            key: Some(rank as f64),
            class: None,
        }
    }

    /// A number, if there is one.
    pub fn number(value: Option<f64>, show: impl FnOnce(f64) -> String) -> Self {
        Self {
            content: value.map(|value| html! { (text(&show(value))) }),
            key: value,
            class: Some("number"),
        }
    }

    /// A cell with arbitrary content.
    pub fn of(content: Option<Markup>, key: Option<f64>, class: &'static str) -> Self {
        Self {
            content,
            key,
            class: Some(class),
        }
    }
}

/// A table that sorts by any column. Empty columns are left out.
pub fn table(header: &[Markup], rows: impl ExactSizeIterator<Item = (Tags, Vec<Cell>)>) -> Markup {
    let (all, rows) = (rows.len(), Vec::from_iter(rows.take(ROWS)));
    let filled = |column: usize| {
        rows.iter()
            .map(|(_, cells)| &cells[column])
            .find(|cell| cell.content.is_some())
    };
    let columns: Vec<_> = (0..header.len())
        .filter_map(|column| Some((column, filled(column)?.class)))
        .collect();
    html! {
        div.scroll { table {
            thead { tr { @for &(column, class) in &columns { th class=[class] { button type="button" { (header[column]) } } } } }
            tbody {
                @for (tags, cells) in &rows {
                    tr data-name=(tags.name) data-states=(tags.states) {
                        @for cell in columns.iter().map(|(column, _)| &cells[*column]) {
                            td class=[cell.class] data-key=[cell.key] { @if let Some(content) = &cell.content { (content) } }
                        }
                    }
                }
            }
        } }
        (left_out(all, ROWS, "rows"))
    }
}

/// The titles of some columns.
pub fn titles<'a>(titles: impl IntoIterator<Item = &'a str>) -> Vec<Markup> {
    titles
        .into_iter()
        .map(|title| html! { (text(title)) })
        .collect()
}

/// A metric's charts, for each of the first metrics.
pub fn cards<'a>(
    class: &str,
    cards: impl ExactSizeIterator<Item = (&'a MetricId, Tags, Markup)>,
) -> Markup {
    let all = cards.len();
    html! {
        div.cards.(class) {
            @for (id, tags, charts) in cards.take(CHARTS) {
                article data-name=(tags.name) data-states=(tags.states) {
                    h3 { (text(&id.benchmark)) " " span.quiet { (text(&id.metric)) } }
                    (charts)
                }
            }
        }
        (left_out(all, CHARTS, "metrics"))
    }
}

/// A section, unless there is nothing to put in it.
pub fn section(title: &str, caption: &str, items: usize, body: impl FnOnce() -> Markup) -> Markup {
    html! { @if items > 0 { section { h2 { (title) } p.caption { (caption) } (body()) } } }
}

fn left_out(all: usize, most: usize, what: &str) -> Markup {
    html! { @if all > most { p.caption { (all - most) " more " (what) " are left out; the JSON has them all." } } }
}
