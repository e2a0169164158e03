//! The page of `history compare`.

use maud::html;

use super::Page;
use super::parts::{Cell, Tags, Tone, notes, section, table, titles};
use crate::analysis::{Between, Movement};
use crate::render::releases::{by_subtype, cells, tally};
use crate::render::words::signed_percent;

const STATES: [&str; 4] = ["worse", "better", "flat", "unknown"];

fn row(it: &Movement) -> (Tags, Vec<Cell>) {
    let (tone, state) = match it.change.filter(|_| it.is_significant()) {
        Some(change) => (
            Tone::of_change(change, it.better),
            usize::from(it.worsening() < 0.0),
        ),
        None => (Tone::Plain, if it.interval.is_some() { 2 } else { 3 }),
    };
    let [a, b, _, interval, note] = cells(it);
    let cells = vec![
        Cell::state(tone, STATES[state], state),
        Cell::name(&it.id.benchmark),
        Cell::name(&it.id.metric),
        Cell::number(it.a, |_| a),
        Cell::number(it.b, |_| b),
        Cell::number(it.change, signed_percent),
        Cell::number(it.interval.map(|it| it.0), |_| interval),
        it.differs.map(|_| Cell::name(&note)).unwrap_or_default(),
    ];
    (
        Tags::new(&it.id, [it.subtype.as_str()], [STATES[state]]),
        cells,
    )
}

/// Renders a table for each subtype.
pub fn between(all: &Between) -> String {
    let header = titles([
        "result",
        "benchmark",
        "metric",
        &all.a,
        &all.b,
        "change",
        "95% interval",
        "note",
    ]);
    Page {
        command: "history compare",
        badge: None,
        headline: format!("From {} to {}", all.a, all.b),
        context: Vec::new(),
        notes: html! {
            (notes(Tone::Bad, "Error", &all.problems))
            (notes(Tone::Doubtful, "Warning", &all.warnings))
        },
        states: STATES.map(String::from).into(),
        sections: html! {
            @for results in by_subtype(all) {
                (section(&results[0].subtype, &tally(results), results.len(), || table(&header, results.iter().map(row))))
            }
        },
    }
    .render()
}
