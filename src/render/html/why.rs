//! Where the time of each slowdown went.

use maud::{Markup, html};

use super::axis::Axis;
use super::parts::{Tags, Tone, cards, prose, section};
use crate::model::{Explanation, Report};
use crate::render::explanation::{accounts, share, subject};
use crate::render::words::subtype;

const CAPTION: &str = "A bar is a cause's share of the slowdown, by traced runs of both sides.";

/// A card for each slowdown of which anything is known.
pub fn render(reports: &[Report]) -> Markup {
    let mut all = Vec::new();
    for report in reports {
        for account in accounts(report) {
            let verdicts = report
                .results
                .iter()
                .filter(|it| it.id == *account.id)
                .map(|it| it.verdict);
            let body = html! {
                @if reports.len() > 1 { p.caption { (subtype(report)) } }
                @if let Some(explanation) = account.explanation { (chart(explanation)) }
                ul { @for line in &account.lines { li { (prose(line)) } } }
            };
            all.push((
                account.id,
                Tags::new(account.id, [subtype(report)], verdicts),
                body,
            ));
        }
    }
    section("Why", CAPTION, all.len(), || cards("wide", all.into_iter()))
}

fn chart(explanation: &Explanation) -> Markup {
    let axis = Axis::new(0.0, 1.0);
    let mut bars: Vec<_> = explanation
        .causes
        .iter()
        .map(|it| (subject(it), it.share, Tone::Bad))
        .collect();
    if !bars.is_empty() {
        bars.push(("unexplained".into(), explanation.unexplained, Tone::Quiet));
    }
    html! {
        div.chart {
            @for (label, size, tone) in bars {
                span.label { (prose(&label)) }
                svg.bar.(tone.class()) height="18" role="img" aria-label=(share(size)) {
                    rect y="2" height="14" width=(axis.at(size)) {}
                }
                span.number { (share(size)) }
            }
        }
    }
}
