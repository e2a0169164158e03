//! Maps values to positions on a chart, and picks round numbers for the ticks.

use maud::{Markup, html};

use crate::model::Unit;

/// A linear scale.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Axis {
    low: f64,
    high: f64,
}

impl Axis {
    /// An axis from exactly `low` to `high`. One for figures that are all zero goes to one.
    pub fn new(low: f64, high: f64) -> Self {
        let high = if low == high { low + 1.0 } else { high };
        Self { low, high }
    }

    /// An axis that covers `values` with a margin. If they are all equal, they lie in its middle.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = values
            .into_iter()
            .fold((f64::MAX, f64::MIN), |(low, high), x| {
                (low.min(x), high.max(x))
            });
        let margin = (0.06 * (high - low)).max(2e-4 * high.abs());
        Self::new(low - margin, high + margin)
    }

    /// A value's position from 0 to 1, clamped to the ends of the axis.
    pub fn share(self, value: f64) -> f64 {
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// A value's place, as an SVG length.
    pub fn at(self, value: f64) -> String {
        length(self.share(value))
    }

    /// The distance between two values, as an SVG length.
    pub fn between(self, from: f64, to: f64) -> String {
        length((self.share(to) - self.share(from)).max(0.0))
    }

    /// Up to five values that are round when divided by `scale`, each with its label.
    pub fn ticks(self, scale: f64) -> Vec<(f64, String)> {
        let (low, high) = (self.low / scale, self.high / scale);
        let step = round_up((high - low) / 5.0);
        let decimals = (-step.log10().floor()).clamp(0.0, 12.0) as usize;
        let values = (0..=5).map(|n| ((low / step).ceil() + f64::from(n)) * step + 0.0);
        let label = |value: f64| {
            if value < 1e7 {
                format!("{value:.decimals$}")
            } else {
                format!("{value:.3e}")
            }
        };
        values
            .take_while(|value| *value <= high)
            .map(|value| (value * scale, label(value)))
            .collect()
    }

    /// Ticks that are round in `unit`. The axis itself is in the base unit.
    pub fn ticks_in(self, unit: &Unit) -> Vec<(f64, String)> {
        self.ticks(unit.to_base(1.0))
    }

    /// Labels, to stand below or above a chart of the same width.
    pub fn ruler(self, ticks: &[(f64, String)]) -> Markup {
        html! { svg.ruler height="16" aria-hidden="true" { @for (value, label) in ticks { text x=(self.at(*value)) y="12" { (label) } } } }
    }
}

/// Formats a fraction of a chart's width or height as an SVG length.
pub fn length(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Rounds up to the next of 1, 2, 5, 10, 20 and so on.
pub fn round_up(value: f64) -> f64 {
    let power = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .find(|step| step * power >= value)
        .unwrap_or(10.0)
        * power
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_round_and_distinct() {
        let labels = |axis: Axis, scale| {
            axis.ticks(scale)
                .into_iter()
                .map(|tick| tick.1)
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(labels(Axis::new(0.0, 430e-6), 1e-6), "0 100 200 300 400");
        assert_eq!(
            labels(Axis::around([184.41e-6, 184.52e-6]), 1e-6),
            "184.40 184.45 184.50 184.55"
        );
        assert_eq!(labels(Axis::around([7.0]), 1.0), "6.999 7.000 7.001");
        assert_eq!(labels(Axis::new(-0.07, 0.07), 0.01), "-5 0 5");
    }
}
