//! The one stopping rule: is a change worse than its threshold, within it, or not known yet?

use super::comparison::Comparison;
use super::constants::*;
use super::peers::Peers;
use super::shift::Shift;
use crate::model::Reference;

/// Whether more evidence can follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// More runs can be made.
    Early,
    /// No more runs will be made.
    Last,
}

/// What the evidence shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// The change is past the threshold, and noise cannot explain it.
    Worse,
    /// It is not settled, but too probably worse to let through. Only a last look gives this.
    Probable,
    Open,
    Within,
    /// It is a gain of more than the threshold.
    Better,
}

/// The test of one metric in one check.
#[derive(Debug, Clone, Copy)]
pub struct Test {
    /// Its share of the false alarms.
    pub level: f64,
    pub max_runs: usize,
    pub peers: Peers,
}

impl Test {
    /// The p-value that a regression needs. The last look has most of the level, and the others share the rest.
    pub fn level_at(&self, look: Look) -> f64 {
        match look {
            Look::Last if self.max_runs == 1 => self.level,
            Look::Last => self.level * (1.0 - EARLY_SHARE),
            Look::Early => self.level * EARLY_SHARE / self.max_runs as f64,
        }
    }

    /// The runs after which the ranks alone can reach its level, so that a second mode cannot be the cause.
    ///
    /// By chance, n runs all exceed n others once in C(2n, n), and all exceed a baseline once in 2^n.
    pub fn runs_beyond_modes(&self, against: Reference) -> usize {
        let (mut runs, mut orderings) = (1, 2.0);
        while orderings * self.level < 1.0 {
            runs += 1;
            orderings *= match against {
                Reference::Base => (4 * runs - 2) as f64 / runs as f64,
                Reference::Baseline => 2.0,
            };
        }
        runs
    }

    pub fn decide(&self, comparison: &Comparison, look: Look) -> Decision {
        let Comparison {
            medians,
            limit,
            runs,
            ..
        } = comparison;
        if comparison.is_unchanged && medians.value.abs() <= *limit {
            return Decision::Within;
        }
        if look == Look::Early && (*runs < comparison.first_look || !medians.noise.is_known()) {
            return Decision::Open;
        }
        // A median must be past the threshold and differ from zero. A mean, which one sample can move, must be shown past it.
        let mut shifts = [(medians, 0.0)]
            .into_iter()
            .chain(comparison.means.as_deref().map(|it| (it, *limit)));
        if shifts.any(|(shift, zero)| self.shows(comparison, shift, zero, look)) {
            return Decision::Worse;
        }
        let is_within = match look {
            Look::Early => {
                !comparison.is_suspect()
                    && medians.p_value_below(*limit) <= UNLIKELY
                    && medians.p_value_below(2.0 * limit) <= RULED_OUT
            }
            Look::Last => {
                if !comparison.is_unchanged && self.is_probable(comparison) {
                    return Decision::Probable;
                }
                // A single run has no spread, and only the threshold can judge it.
                let is_bounded =
                    medians.noise.own.is_none() || medians.p_value_below(2.0 * limit) <= PLAUSIBLE;
                // A few runs' means are too easily moved by one sample to stand in the way.
                let is_over =
                    comparison.is_over() || *runs >= MANY_PAIRS && comparison.is_suspect();
                !is_over && is_bounded
            }
        };
        if !is_within {
            Decision::Open
        } else if medians.value < -limit && medians.p_value_below(0.0) <= FALSE_ALARMS {
            // A wrong "improved" fails nobody, so its level is not split among the metrics.
            Decision::Better
        } else {
            Decision::Within
        }
    }

    /// Whether a slowdown that is not settled must still not be let through.
    fn is_probable(&self, comparison: &Comparison) -> bool {
        let Comparison {
            limit,
            runs,
            against,
            ..
        } = *comparison;
        let (shift, is_pair) = (comparison.worst_shift(), against == Reference::Base);
        if comparison.is_gross()
            || is_pair && comparison.is_over() && (runs >= MANY_PAIRS || shift.value > GROSS_SHIFT)
        {
            return true;
        }
        // A baseline may be from another host or day, so a large shift against one must also differ from zero.
        let is_large = comparison.medians.value > LARGE_SHIFT / (runs as f64).sqrt()
            && (shift.noise.own.is_none() || shift.p_value_above(limit) <= UNLIKELY)
            && (is_pair || shift.p_value_above(0.0) <= RULED_OUT);
        let is_clear = shift.noise.is_known() && shift.p_value_above(limit) <= RULED_OUT;
        // Runs that are steadier than their peers may each have stayed in one mode by chance.
        let own_sd = shift.noise.own.map_or(0.0, |it| it.variance.sqrt());
        (is_large || is_clear)
            && (own_sd >= self.peers.usual_sd
                || shift.value > GROSS_SHIFT.min(MODE_GAP * self.peers.usual_sd))
    }

    /// Whether a shift is past the threshold, and neither noise nor a second mode can explain its distance from `zero`.
    fn shows(&self, comparison: &Comparison, shift: &Shift, zero: f64, look: Look) -> bool {
        let Comparison {
            limit,
            runs,
            against,
            has_modes,
            ..
        } = *comparison;
        let is_beyond_modes = match look {
            _ if has_modes && runs >= self.runs_beyond_modes(against) => true,
            Look::Early => !has_modes && runs >= FIRST_LOOK,
            Look::Last if !has_modes || comparison.is_exact => true,
            // With no runs to come, it is enough that nothing in this check has modes so far apart.
            Look::Last => {
                shift.value > MODE_GAP * self.peers.widest_sd
                    && (against == Reference::Baseline || runs > FIRST_LOOK)
            }
        };
        shift.value > limit
            && is_beyond_modes
            && shift.p_value_above(zero) <= self.level_at(look)
            && (look == Look::Last || shift.p_value_above(limit) <= UNLIKELY)
    }
}
