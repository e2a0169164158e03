//! How far a log ratio can be off by chance: between process runs, and between cards.

use crate::model::{Baseline, CardId};
use crate::stats::{Estimate, MEDIAN_COST, Moments, Ranks, Sample, Variance, median};

/// Assumed for a baseline that gives its noise but not its runs: `rebaseline`'s default.
const USUAL_RUNS: u32 = 5;

/// Runs whose variance is this many times the baseline's are no longer taken to share its noise.
const NOISIER: f64 = 4.0;

/// On work that the GPU bounds, cards of one product lie up to 3% apart, which is a deviation of
/// about 1%. A few cards can agree far better by chance, so less than this is never assumed.
const CARD_SD: f64 = 0.01;
/// A pool that deviates by more than this is bound by its hosts, which differ by tens of percent.
/// Of such a metric nothing is known but what the pool shows.
const GPU_BOUND_SD: f64 = 0.035;
/// One card shows no spread, but what moves between runs moves more between hosts.
const CARD_PER_RUN_SD: f64 = 3.0;
/// What the knowledge above is worth, in degrees of freedom.
const CARD_DF: f64 = 20.0;

/// Few runs or cards are taken to deviate by at most this many times what they show,
const MOST_HIDDEN: f64 = 4.0;
/// or else by this much between runs: more than all but a few of the recorded benchmarks do,
const WORST_RUN_SD: f64 = 0.1;
/// and this much between cards, which is the most that was recorded.
const WORST_CARD_SD: f64 = 0.25;

/// The error of a comparison.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Uncertainty {
    /// The noise of one run, or of one pair.
    noise: Variance,
    /// How many there were.
    runs: usize,
    /// The variance of the baseline's figure, which was estimated along with `noise`.
    baseline: f64,
    /// The part that comes from being on another card.
    card: Option<Variance>,
}

impl Uncertainty {
    /// A change with this error.
    pub fn around(&self, value: f64) -> Estimate {
        let within = Variance {
            variance: self.noise.variance / self.runs as f64 + self.baseline,
            ..self.noise
        };
        let error = self.card.map_or(within, |card| within + card);
        let worst = WORST_RUN_SD.powi(2) / self.runs as f64
            + self.card.map_or(0.0, |_| WORST_CARD_SD.powi(2));
        Estimate {
            value,
            error,
            ceiling: worst.max(MOST_HIDDEN.powi(2) * error.variance),
        }
    }

    /// Whether more runs would shrink the error by a tenth at most.
    pub fn is_mostly_fixed(&self) -> bool {
        self.noise.variance / (self.runs as f64) < 0.2 * self.around(0.0).error.variance
    }

    /// The error once there are `runs` in all.
    pub fn with_runs(&self, runs: usize) -> Self {
        // Trimming leaves three runs of five to estimate the noise from.
        let df = self.noise.df + 0.6 * runs.saturating_sub(self.runs) as f64;
        Self {
            noise: Variance { df, ..self.noise },
            runs,
            ..*self
        }
    }
}

/// Where a run stands to the cards behind a baseline.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CardIdentity<'a> {
    /// It is from this card, which the baseline may or may not have seen.
    Card(&'a CardId),
    /// It is from a card that the baseline has not seen.
    Unseen,
    /// Nothing says where it is from.
    Unknown,
}

/// What a baseline expects of a card.
pub struct Expectation {
    /// The figure that people see, in base units.
    pub value: f64,
    /// The figure that is tested against. Of a pool, the geometric mean varies less than the median.
    pub centre: f64,
    /// The error of a comparison with it, given any estimate of noise.
    pub error: Option<Uncertainty>,
}

/// What `entry` expects of the card that gave `sample`.
pub fn against_baseline(sample: &Sample, entry: &Baseline, whose: CardIdentity) -> Expectation {
    let figures: Vec<f64> = entry.cards.values().copied().collect();
    let own = if let CardIdentity::Card(card) = whose {
        entry.cards.get(card)
    } else {
        None
    };
    // Scaled, so that a `value` edited by hand moves every card along with it.
    let scaled = |figure: f64| entry.base_value() * (figure / median(&figures));
    let value = own.map_or(entry.base_value(), |own| scaled(*own));
    let pool_mean = || scaled(Moments::of(&logs(&figures)).mean.exp());
    let centre = if own.is_none() && figures.len() > 2 {
        pool_mean()
    } else {
        value
    };

    let runs = f64::from(entry.runs.unwrap_or(USUAL_RUNS));
    let df = (runs - 1.0).max(1.0) * figures.len().max(1) as f64;
    let stored = entry.noise.map(|noise| Variance {
        variance: noise.fraction().powi(2),
        df,
    });
    let noise = match (sample.spread, stored) {
        // A quiet baseline must not vouch for a runner that is noisier now.
        (Some(now), Some(then)) if now.variance > NOISIER * then.variance && now.df > 1.0 => {
            Some(now)
        }
        (Some(now), Some(then)) => Some(now.pooled(then)),
        (now, then) => now.or(then),
    };
    let elsewhere = own.is_none()
        && (figures.len() > 1 || (whose != CardIdentity::Unknown && stored.is_some()));
    let (then, now) = (
        stored.map_or(0.0, |it| it.variance),
        noise.map_or(0.0, |it| it.variance),
    );
    // What the cards' figures would show if the cards were all alike.
    let by_chance = then * MEDIAN_COST / runs;
    let card = elsewhere
        .then(|| between_cards(&figures, by_chance, then.max(now), entry.unit.is_timed()))
        .flatten();
    let baseline = if stored.is_some() && card.is_none() {
        then.max(now) * MEDIAN_COST / runs
    } else {
        0.0
    };
    let error = noise
        .or(card.map(|card| card.times(0.0)))
        .map(|noise| Uncertainty {
            noise,
            runs: sample.count,
            baseline,
            card,
        });
    Expectation {
        value,
        centre,
        error,
    }
}

fn logs(figures: &[f64]) -> Vec<f64> {
    figures.iter().map(|figure| figure.ln()).collect()
}

/// How far a card outside the pool may lie from the pool's middle, the error of that middle included.
fn between_cards(figures: &[f64], by_chance: f64, noise: f64, timed: bool) -> Option<Variance> {
    let with_middle = 1.0 + 1.0 / figures.len() as f64;
    match Variance::of(&logs(figures)) {
        // Sizes and counts owe nothing to a card's speed.
        seen if !timed || figures.is_empty() => Some(seen?.times(with_middle)),
        Some(seen) => {
            // Three cards show up to three times that variance by luck, 19 times in 20.
            let beyond_chance = (seen.variance - 3.0 * by_chance).max(0.0);
            let gpu_bound = 1.0 / (1.0 + (beyond_chance / GPU_BOUND_SD.powi(2)).powi(3));
            // A difference between cards that is small beside that luck would not have shown.
            let of_cards = beyond_chance.max(CARD_SD.powi(2)).max(by_chance / 2.0);
            let if_gpu_bound = of_cards * with_middle + by_chance / figures.len() as f64;
            let variance =
                gpu_bound * if_gpu_bound + (1.0 - gpu_bound) * seen.variance * with_middle;
            Some(Variance {
                variance,
                df: seen.df + CARD_DF * gpu_bound,
            })
        }
        None => {
            let sd = CARD_SD
                .max(CARD_PER_RUN_SD * noise.sqrt())
                .min(WORST_CARD_SD);
            Some(Variance {
                variance: sd * sd * with_middle,
                df: CARD_DF,
            })
        }
    }
}

/// The log ratio of head to base, its error and the runs' order, from runs that were taken in pairs.
///
/// Drift that both sides share cancels in each pair's difference. Without drift, pairing only
/// wastes degrees of freedom, so it is used where the differences vary clearly less than the runs.
pub fn between_sides(head: &[f64], base: &[f64]) -> Option<(f64, Uncertainty, Ranks)> {
    let differences: Vec<f64> = head
        .iter()
        .zip(base)
        .map(|(head, base)| head - base)
        .collect();
    let (ours, theirs, pairs) = (Sample::of(head), Sample::of(base), Sample::of(&differences));
    let (apart, paired) = (ours.spread? + theirs.spread?, pairs.spread?);
    let (change, noise, ranks) = if pairs.count >= 4 && paired.variance < apart.variance / 4.0 {
        (pairs.centre, paired, Ranks::paired(head, base))
    } else {
        (ours.centre - theirs.centre, apart, Ranks::apart(head, base))
    };
    Some((
        change,
        Uncertainty {
            noise,
            runs: pairs.count,
            baseline: 0.0,
            card: None,
        },
        ranks,
    ))
}
