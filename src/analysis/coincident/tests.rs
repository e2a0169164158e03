use std::collections::BTreeMap;

use fastrand::Rng;

use crate::analysis::trends;
use crate::analysis::{BaselineState, History, Origin, Record, Runner, Track, Trends};
use crate::model::{Better, MetricId, Unit};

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
        methods: vec![(None, 0)],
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
            pairs: Vec::new(),
        });
    }
    trends(history, &Default::default(), None)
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
