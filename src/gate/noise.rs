//! How far a log ratio can be off by chance: between process runs, and between cards.

use crate::model::{CardId, Entry};
use crate::stats::{MEDIAN_COST, Sample, Spread, median};

/// Assumed for a baseline that gives its noise but not its runs: `rebaseline`'s default.
const USUAL_RUNS: u32 = 5;

/// The error of a comparison, in two parts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Error {
    /// The part that more runs shrink.
    runs: Spread,
    /// The part that lies in the baseline. It was estimated along with `runs`.
    baseline: f64,
    /// The part that comes from being on another card.
    card: Option<Spread>,
}

impl Error {
    /// Both parts together.
    pub fn total(&self) -> Spread {
        let within = Spread { variance: self.runs.variance + self.baseline, ..self.runs };
        self.card.map_or(within, |card| within + card)
    }

    /// Whether more runs would shrink the error by a tenth at most.
    pub fn is_mostly_fixed(&self) -> bool {
        self.runs.variance < 0.2 * self.total().variance
    }

    /// The error after `factor` times the runs, which is `added` more.
    pub fn after(&self, factor: f64, added: f64) -> Self {
        Self { runs: Spread { variance: self.runs.variance / factor, df: self.runs.df + added }, ..*self }
    }
}

/// The figure that a baseline expects of a card, in base units, and the error of a comparison with it.
pub fn against_baseline(sample: &Sample, entry: &Entry, card: Option<&CardId>) -> (f64, Option<Error>) {
    let figures: Vec<f64> = entry.cards.values().copied().collect();
    let own = card.and_then(|card| entry.cards.get(card));
    // Scaled, so that a `value` edited by hand moves every card along with it.
    let expected = entry.base_value() * own.map_or(1.0, |own| own / median(&figures));

    let runs = f64::from(entry.runs.unwrap_or(USUAL_RUNS));
    let df = (runs - 1.0).max(1.0) * figures.len().max(1) as f64;
    let stored = entry.noise.map(|noise| Spread { variance: noise.fraction().powi(2), df });
    let noise = match (sample.spread, stored) {
        // A quiet baseline must not vouch for a runner that is noisier now.
        (Some(now), Some(then)) if now.variance > then.variance && now.df > 1.0 => Some(now),
        (Some(now), Some(then)) => Some(now.pooled(then)),
        (now, then) => now.or(then),
    };
    let between_cards = own.is_none().then(|| between_cards(&figures)).flatten();
    let error = noise.map(|noise| Error {
        runs: noise.times(1.0 / sample.count as f64),
        baseline: stored.map_or(0.0, |then| then.variance.max(noise.variance) * MEDIAN_COST / runs),
        card: between_cards,
    });
    (expected, error)
}

/// How far a card outside the pool may lie from the pool's middle.
fn between_cards(figures: &[f64]) -> Option<Spread> {
    let logs: Vec<f64> = figures.iter().map(|figure| figure.ln()).collect();
    Some(Spread::of(&logs)?.times(1.0 + 1.0 / logs.len() as f64))
}
