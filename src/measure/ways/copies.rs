//! Combines the results of copies of a benchmark that ran at once, one on each card.

use crate::model::{Better, Figure, Reading, Readings, Series};

/// Returns each rate's share of the total, or nothing for a single card.
pub fn shares(rates: &[f64]) -> Vec<f64> {
    let total: f64 = rates.iter().sum();
    rates
        .iter()
        .map(|rate| rate / total)
        .filter(|share| rates.len() > 1 && share.is_finite())
        .collect()
}

/// Sums rates over the cards. For any other metric, takes the worst card's figure.
pub fn combine(copies: Vec<Readings>) -> Readings {
    let (cards, mut all) = (copies.len(), Readings::default());
    for copy in copies {
        all.absorb(copy);
    }
    let combined = all.iter().map(|(id, reading)| {
        let reading = match reading {
            Reading::Measured(series) if series.figures.len() != cards => {
                Reading::Failed("not every card's copy reports it once".into())
            }
            Reading::Measured(series) => Reading::Measured(of_cards(series.clone())),
            Reading::Shown(series) => Reading::Shown(of_cards(series.clone())),
            other => other.clone(),
        };
        (id.clone(), reading)
    });
    combined.collect()
}

/// Reduces a series with one figure per card to a single figure.
fn of_cards(mut series: Series) -> Series {
    let (medians, sign) = (series.medians(), series.better.sign());
    if series.unit.is_timed() {
        std::sync::Arc::make_mut(&mut series.details).shares = shares(
            &medians
                .iter()
                .map(|x| if series.unit.is_time() { x.recip() } else { *x })
                .collect::<Vec<_>>(),
        );
    }
    let worst = series
        .figures
        .iter()
        .copied()
        .max_by(|a, b| (sign * a.median).total_cmp(&(sign * b.median)));
    let adds_up =
        series.unit.is_timed() && !series.unit.is_time() && series.better == Better::Higher;
    let figures = if adds_up {
        vec![Figure::single(medians.iter().sum())]
    } else {
        worst.into_iter().collect()
    };
    series.figures = figures.into();
    series
}
