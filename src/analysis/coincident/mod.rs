//! Finds the steps that came with a new card or driver, but that it does not explain.
//!
//! One metric's series cannot tell such a step from a difference between setups. The subtype's other
//! metrics can: if they stayed where they were, the setup is no excuse.

use std::collections::HashMap;

use super::track::SetupChange;
use crate::analysis::{Cause, Trend};
use crate::stats::median;

/// With fewer other metrics than this, it is not known what the new setup does.
const MIN_OTHERS: usize = 3;
/// A step must be this many times the median move of the other metrics.
const BEYOND_OTHERS: f64 = 4.0;
/// A short series can look far quieter than it is. Its noise is doubled when it has this many
/// successive differences, and raised further when it has fewer.
const DIFFERENCES_TO_DOUBLE: f64 = 30.0;

/// How large a step must be before a new setup no longer explains it.
struct Limit {
    /// The smallest size, as a difference of logarithms.
    size: f64,
    /// The smallest size, in standard deviations of the metric's own noise.
    deviations: f64,
}

/// In `xtask/recordings`, steady kernels differ by up to 3% between cards. Metrics that depend on
/// the host differ by up to 41%, and only their noise of a few percent gives them away.
const NEW_CARD: Limit = Limit {
    size: 0.06,
    deviations: 15.0,
};
/// The card and its host are the same, so only noise has to be ruled out.
const NEW_DRIVER: Limit = Limit {
    size: 0.03,
    deviations: 4.0,
};

/// Turns each such step into a finding. Each trend comes with its changes of setup.
pub fn promote(trends: &mut [(Trend, Vec<SetupChange>)]) {
    let typical = typical_moves(trends);
    for (trend, changes) in trends {
        let Some(noise) = trend.noise else {
            continue;
        };
        let differences = trend.points.len() - changes.len() - 1;
        let noise = noise * (1.0 + DIFFERENCES_TO_DOUBLE / differences as f64);
        for change in changes {
            let Some(others) = typical.get(&(trend.subtype.clone(), change.setup)) else {
                continue;
            };
            if is_beyond_limit(change, noise) && change.size.abs() > BEYOND_OTHERS * others {
                make_finding(trend, change);
            }
        }
    }
}

/// The median size of the metrics' moves, for each subtype and new setup that has enough metrics.
fn typical_moves(trends: &[(Trend, Vec<SetupChange>)]) -> HashMap<(String, u32), f64> {
    let mut moves: HashMap<_, Vec<f64>> = HashMap::new();
    for (trend, changes) in trends {
        for change in changes {
            let key = (trend.subtype.as_str(), change.setup);
            moves.entry(key).or_default().push(change.size.abs());
        }
    }
    let mut typical = HashMap::new();
    for ((subtype, setup), mut sizes) in moves {
        // A metric is not compared with itself. Leaving out any size above the median gives the
        // same median, so one serves every metric that can be a finding.
        sizes.sort_by(f64::total_cmp);
        sizes.pop();
        if sizes.len() >= MIN_OTHERS {
            typical.insert((subtype.into(), setup), median(&sizes));
        }
    }
    typical
}

fn is_beyond_limit(change: &SetupChange, noise: f64) -> bool {
    let limit = match change.shift.cause {
        Some(Cause::Card) => NEW_CARD,
        Some(Cause::Driver) => NEW_DRIVER,
        _ => return false,
    };
    change.may_hide_step && change.size.abs() > limit.size.max(limit.deviations * noise)
}

fn make_finding(trend: &mut Trend, change: &SetupChange) {
    for shift in &mut trend.shifts {
        if *shift == change.shift {
            shift.cause = None;
        }
    }
    // The earlier figures were levelled to the new setup, which would hide the step in a chart.
    for point in &mut trend.points[..change.first_figure] {
        point.levelled /= change.size.exp();
    }
}

#[cfg(test)]
mod tests;
