//! Takes an intended change into the baselines, from the reports that found it. No I/O.

use std::collections::HashMap;

use super::update::entry::measured;
use super::update::{forget_unused_cards, pool};
use crate::model::{
    Baseline, BaselineSet, Baselines, Clocks, Finding, MetricId, Report, Series, Subtype, Verdict,
};

/// A finding, and the report that it is in.
pub type ReportedFinding<'a> = (&'a Report, &'a Finding);

/// Every set as it should be once the `wanted` sightings are accepted. `all` are those of the whole fleet.
pub fn accept(
    baselines: &Baselines,
    wanted: &[ReportedFinding],
    all: &[ReportedFinding],
    reason: &str,
) -> Vec<BaselineSet> {
    let mut peers: HashMap<&MetricId, Vec<&Finding>> = HashMap::new();
    all.iter()
        .for_each(|(_, finding)| peers.entry(&finding.id).or_default().push(finding));
    let mut sets = baselines.sets().to_vec();
    for &(report, finding) in wanted {
        let found = baselines.lookup(report.subtype.as_ref(), &finding.id);
        let of_any = found.is_some_and(|found| found.set.subtype.is_none());
        let shared =
            of_any && is_shared(finding, peers.get(&finding.id).map_or(&[], Vec::as_slice));
        let set = set_of(&mut sets, report.subtype.as_ref().filter(|_| !shared));
        let Some(series) = finding.series() else {
            set.entries.remove(&finding.id);
            continue;
        };
        let (card, clocks) = if shared {
            (None, Clocks::Unknown)
        } else {
            (report.conditions.card.as_ref(), report.conditions.clocks)
        };
        let old = found.map(|found| found.entry);
        let entry = old
            .filter(|_| !of_any)
            .and_then(|old| moved_pool(old, &series, report, finding))
            .unwrap_or_else(|| {
                set.cards
                    .extend(card.map(|card| (card.clone(), report.conditions.facts.clone())));
                measured(&series, old, card, clocks)
            });
        set.entries.insert(
            finding.id.clone(),
            Baseline {
                accepted: Some(reason.into()),
                ..entry
            },
        );
    }
    sets.iter_mut()
        .filter(|set| baselines.set(set.subtype.as_ref()) != Some(set))
        .for_each(forget_unused_cards);
    sets
}

fn set_of<'a>(sets: &'a mut Vec<BaselineSet>, subtype: Option<&Subtype>) -> &'a mut BaselineSet {
    let index = sets
        .iter()
        .position(|set| set.subtype.as_ref() == subtype)
        .unwrap_or_else(|| {
            sets.push(BaselineSet {
                subtype: subtype.cloned(),
                ..BaselineSet::default()
            });
            sets.len() - 1
        });
    &mut sets[index]
}

/// Whether a baseline for every device has moved on every device. One subtype's time cannot show that.
fn is_shared(finding: &Finding, peers: &[&Finding]) -> bool {
    let agrees = |peer: &&Finding| match peer.value.zip(finding.value) {
        Some((theirs, ours)) => {
            (theirs / ours - 1.0).abs() <= finding.threshold.unwrap_or(0.0) / 2.0
        }
        None => peer.value == finding.value,
    };
    let timed = finding.verdict != Verdict::Missing
        && finding.unit.as_ref().is_some_and(|unit| unit.is_timed());
    peers.iter().all(agrees) && (peers.len() > 1 || !timed)
}

/// The pool of `old` moved as a whole, if it is one and this card's change can speak for it.
fn moved_pool(
    old: &Baseline,
    series: &Series,
    report: &Report,
    finding: &Finding,
) -> Option<Baseline> {
    if old.cards.len() <= 1 || !pool::is_comparable(old, series, report.conditions.clocks) {
        return None;
    }
    let cards = pool::figures(old);
    // A card outside the pool speaks for it only if the base commit ran there as the pool would.
    let threshold = finding.threshold?;
    let near_pool = |base: &f64| {
        cards
            .values()
            .any(|figure| (base / figure - 1.0).abs() <= threshold)
    };
    let own = report
        .conditions
        .card
        .as_ref()
        .and_then(|card| cards.get(card).copied());
    let before = own.or(finding
        .base
        .map(|base| old.unit.express(base))
        .filter(near_pool))?;
    Some(pool::shifted(old, before, series))
}
