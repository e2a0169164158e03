//! The page of `compare`.

use maud::{Markup, html};

use super::Page;
use super::changes::{Change, Scale};
use super::figures::{self, Side};
use super::parts::{Cell, ROWS, Tags, Tone, cards, notes, section, table, text, titles};
use crate::analysis::{CompareReport, Difference, Summary};
use crate::render::compare::{sentence, warnings};
use crate::render::words::{signed_percent, span};

/// The possible results of comparing B with A.
const STATES: [(Tone, &str); 3] = [
    (Tone::Bad, "worse"),
    (Tone::Good, "better"),
    (Tone::Plain, "alike"),
];

/// Renders the page that compares two sets of results.
pub fn compare(report: &CompareReport) -> String {
    let all = &report.results;
    let counts = (0..STATES.len()).map(|index| {
        (
            all.iter().filter(|it| state(it) == index).count(),
            STATES[index].1,
        )
    });
    let counts: Vec<_> = counts.filter(|(count, _)| *count > 0).collect();
    let tally: Vec<_> = counts
        .iter()
        .map(|(count, word)| format!("{count} {word}"))
        .collect();
    let how = "A dot is B's change against A, and its line the 95% interval. The two are alike where that holds zero.";
    Page {
        command: "compare",
        badge: None,
        headline: if all.is_empty() { "Nothing was compared".into() } else { format!("B against A: {}", tally.join(", ")) },
        context: ["A", "B"].iter().zip(&report.names).map(|(side, name)| format!("{side}: {name}")).collect(),
        notes: notes(Tone::Doubtful, "Warning", warnings(report)),
        states: counts.iter().map(|(_, word)| word.to_string()).collect(),
        sections: html! {
            (section("Changes", how, all.len(), || changes(all)))
            (section("Measurements", figures::CAPTION, all.len(), || cards("narrow", all.iter().map(|it| (&it.id, tags(it), charts(it))))))
        },
    }
    .render()
}

/// An index into [`STATES`].
fn state(difference: &Difference) -> usize {
    if difference.is_significant {
        usize::from(difference.change * difference.better.sign() < 0.0)
    } else {
        2
    }
}

fn tags(difference: &Difference) -> Tags {
    Tags::new(&difference.id, [], [STATES[state(difference)].1])
}

fn change(difference: &Difference) -> Change {
    let Difference {
        change,
        interval,
        better,
        ..
    } = *difference;
    Change {
        size: change,
        interval,
        threshold: None,
        better,
        tone: STATES[state(difference)].0,
    }
}

fn changes(all: &[Difference]) -> Markup {
    let scale = Scale::of(all.iter().take(ROWS).map(change));
    let header = [
        titles(["B is", "benchmark", "metric", "A", "B", "change"]),
        vec![scale.ruler()],
        titles(["95% interval"]),
    ];
    let row = |it: &Difference| {
        let (unit, (tone, word)) = (it.unit.fitting(it.a.median), STATES[state(it)]);
        let figure = |side: &Summary| {
            Cell::number(Some(side.median), |median| {
                format!("{} {unit}", unit.number(median))
            })
        };
        let cells = vec![
            Cell::state(tone, word, state(it)),
            Cell::name(&it.id.benchmark),
            Cell::name(&it.id.metric),
            figure(&it.a),
            figure(&it.b),
            Cell::number(Some(it.change), signed_percent),
            scale.cell(Some(change(it))),
            Cell::number(it.interval.map(|(low, _)| low), |_| {
                it.interval.map(span).unwrap_or_default()
            }),
        ];
        (tags(it), cells)
    };
    table(&header.concat(), all.iter().map(row))
}

fn charts(it: &Difference) -> Markup {
    let side = |label: &str, tone, summary: Summary, runs| Side {
        label: label.into(),
        tone,
        median: summary.median,
        sd: summary.sd,
        runs,
    };
    let sides = vec![
        side("A", Tone::Quiet, it.a, &it.figures[0]),
        side("B", STATES[state(it)].0, it.b, &it.figures[1]),
    ];
    html! { p { (text(&sentence(it))) } (figures::charts(&it.unit, it.better, &[sides])) }
}
