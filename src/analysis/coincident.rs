//! Finds the steps that came with a new card or driver, but that it does not explain.
//!
//! One metric's series cannot tell such a step from a difference between setups. The subtype's other
//! metrics can: if they stayed where they were, the setup is no excuse.

use std::collections::HashMap;

use super::track::SetupChange;
use crate::model::{Cause, Trend};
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
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;

    use crate::analysis::trends;
    use crate::model::{
        BaselineState, Better, History, MetricId, Origin, Record, Runner, Track, Trends, Unit,
    };

    /// The figures of each benchmark's process runs on one card.
    type Card = BTreeMap<String, Vec<f64>>;

    const SUITES: usize = 300;

    fn recorded_cards() -> [Card; 4] {
        ["a", "b", "c", "d"].map(|name| {
            let root = env!("CARGO_MANIFEST_DIR");
            let path = format!("{root}/xtask/recordings/h100-{name}/medians.jsonl");
            let mut card = Card::new();
            for line in std::fs::read_to_string(path).unwrap().lines() {
                let run: serde_json::Value = serde_json::from_str(line).unwrap();
                let figures = card.entry(run["benchmark"].as_str().unwrap().into());
                figures
                    .or_default()
                    .push(run["samples_us"][0].as_f64().unwrap());
            }
            card
        })
    }

    /// Analyses all 14 benchmarks on a card that is replaced at `swap`, when `copy` slows by
    /// `factor`.
    fn replaced(cards: &[Card; 4], rng: &mut Rng, commits: u32, swap: u32, factor: f64) -> Trends {
        let old = rng.usize(..4);
        let new = (old + rng.usize(1..4)) % 4;
        let card_at = |commit| if commit < swap { old } else { new };
        let mut history = History {
            methods: vec![None],
            ..History::default()
        };
        for commit in 0..commits {
            history.runs.push(Origin {
                time: format!("{commit:09}"),
                runner: Runner {
                    card: Some(card_at(commit).to_string()),
                    ..Runner::default()
                },
                ..Origin::default()
            });
        }
        for name in cards[0].keys() {
            let record = |commit| {
                let mut value = *rng.choice(&cards[card_at(commit)][name]).unwrap();
                if name == "copy" && commit >= swap {
                    value *= factor;
                }
                Record {
                    run: commit,
                    method: 0,
                    value,
                    baseline: BaselineState::Unknown,
                }
            };
            history.tracks.push(Track {
                subtype: String::new(),
                id: MetricId::new(name, "time"),
                unit: Unit::seconds(),
                better: Better::Lower,
                records: (0..commits).map(record).collect(),
            });
        }
        trends(history, &[], None)
    }

    /// The share of suites with a finding at the swap, in a benchmark that `counts`.
    fn share_with_finding(commits: u32, factor: f64, counts: fn(&str) -> bool) -> f64 {
        let cards = recorded_cards();
        let mut rng = Rng::with_seed(1);
        let mut found = 0.0;
        for _ in 0..SUITES {
            let swap = rng.u32(2..=commits - 2);
            let all = replaced(&cards, &mut rng, commits, swap, factor).trends;
            let counted = all.iter().filter(|trend| counts(&trend.id.benchmark));
            let mut findings = counted.flat_map(|trend| trend.findings());
            if findings.any(|shift| (shift.from + 1, shift.to) == (swap, swap)) {
                found += 1.0;
            }
        }
        let share = found / SUITES as f64;
        println!(
            "{commits} commits, factor {factor}: {:.1}% have a finding",
            100.0 * share
        );
        share
    }

    #[test]
    fn replacing_a_real_card_is_rarely_a_finding() {
        for commits in [12, 30] {
            assert!(share_with_finding(commits, 1.0, |_| true) <= 0.02);
        }
    }

    #[test]
    fn a_steady_kernel_that_slows_with_a_new_card_is_found() {
        assert!(share_with_finding(30, 1.1, |name| name == "copy") >= 0.85);
    }
}
