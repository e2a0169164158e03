//! One self-contained page that works offline.
//!
//! Charts are SVG, drawn here, so a page is whole without its script, which only sorts, filters and switches the
//! theme. maud escapes all text, and the script is given no data.

mod axis;
mod changes;
mod compare;
mod figures;
mod parts;
mod releases;
mod trend_chart;
mod trends;
mod verdicts;
mod why;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::escape::hiding_commands;
pub use compare::compare;
use parts::Tone;
pub use releases::between;
pub use trends::trends;
pub use verdicts::{fleet, report};

/// The content security policy: a page can fetch nothing and send nothing.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// What every page has.
struct Page<'a> {
    /// The subcommand that made the page, such as `check`.
    command: &'a str,
    /// The conclusion in a word.
    badge: Option<(Tone, String)>,
    headline: String,
    /// What was measured, where and when.
    context: Vec<String>,
    notes: Markup,
    /// The states, such as verdicts, that its rows and charts have, and can be filtered by.
    states: Vec<String>,
    sections: Markup,
}

impl Page<'_> {
    fn render(self) -> String {
        let word = self
            .badge
            .as_ref()
            .map(|(_, word)| format!("{word}, "))
            .unwrap_or_default();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { "perf-gate " (self.command) ": " (word) (parts::text(&self.headline)) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header {
                        p.brand { "perf-gate " (self.command) }
                        h1 {
                            @if let Some((tone, word)) = &self.badge { span.badge.(tone.class()) { (word) } " " }
                            (parts::text(&self.headline))
                        }
                        @for line in self.context.iter().take(super::table::SHOWN) { p.context { (parts::text(line)) } }
                    }
                    (self.notes)
                    nav #controls hidden {
                        input #filter type="search" placeholder="Filter by name" aria-label="Filter by name";
                        select #state aria-label="Filter by state" {
                            option value="" { "all" }
                            @for state in &self.states { option { (state) } }
                        }
                        output #count {}
                        button #theme type="button" { "Light or dark" }
                    }
                    main { (self.sections) }
                    script type="module" { (PreEscaped(include_str!("page.js"))) }
                }
            }
        };
        hiding_commands(page.into_string() + "\n", "&#91;")
    }
}
