//! What `history` finds in series made from the recordings. Each commit gets one process run, which is the least.

use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use perf_gate::internals::{
    BaselineState, Better, History, Kind, MetricId, Origin, Record, Runner, Shift, Track, Unit,
    trends,
};

use super::recordings::{CLASSES, Card, load};

/// Who measures each commit.
#[derive(Clone, Copy, PartialEq)]
enum Fleet {
    One,
    /// One card, whose runs come in the order of their recording, and so keep any wandering that they have.
    InOrder,
    Replaced,
    Pool,
    Fleeting,
}

const FLEETS: [(Fleet, &str); 5] = [
    (Fleet::One, "one card"),
    (Fleet::InOrder, "one card, runs in recorded order"),
    (Fleet::Replaced, "a card that is replaced"),
    (Fleet::Pool, "a pool of four cards"),
    (Fleet::Fleeting, "a new card for every commit"),
];

struct Maker<'a> {
    cards: &'a [Card],
    fleet: Fleet,
    rng: Rng,
}

impl Maker<'_> {
    /// The findings in one series of one of some benchmarks. `factor` is what the code does to each commit.
    fn findings(
        &mut self,
        benchmarks: &[&str],
        commits: u32,
        factor: impl Fn(u32) -> f64,
    ) -> Vec<Shift> {
        let (rng, cards) = (&mut self.rng, self.cards.len());
        let benchmark = benchmarks[rng.usize(..benchmarks.len())];
        let (first, other, swap, start) = (
            rng.usize(..cards),
            rng.usize(1..cards),
            rng.u32(1..commits),
            rng.usize(..1000),
        );
        let (mut runs, mut records) = (Vec::new(), Vec::new());
        for commit in 0..commits {
            let card = match self.fleet {
                Fleet::Pool | Fleet::Fleeting => rng.usize(..cards),
                Fleet::Replaced if commit >= swap => (first + other) % cards,
                _ => first,
            };
            let name = if self.fleet == Fleet::Fleeting {
                commit as usize
            } else {
                card
            };
            let runner = Runner {
                card: Some(name.to_string()),
                ..Runner::default()
            };
            runs.push(Origin {
                time: format!("{commit:09}"),
                runner,
                ..Origin::default()
            });
            let own = &self.cards[card][benchmark];
            let run = if self.fleet == Fleet::InOrder {
                (start + commit as usize) % own.len()
            } else {
                rng.usize(..own.len())
            };
            records.push(Record {
                run: commit,
                method: 0,
                value: own[run] * factor(commit),
                baseline: BaselineState::Unknown,
            });
        }
        let id = MetricId::new(benchmark, "time");
        let track = Track {
            subtype: String::new(),
            id,
            unit: Unit::seconds(),
            better: Better::Lower,
            records,
            pairs: Vec::new(),
        };
        let history = History {
            runs,
            tracks: vec![track],
            methods: vec![(None, 0)],
            ..History::default()
        };
        trends(history, &Default::default(), None).trends[0]
            .findings()
            .copied()
            .collect()
    }

    /// Whether a step of 3% in 60 commits is the one finding, and its range strays by one commit at most.
    fn places_step(&mut self) -> bool {
        let culprit = self.rng.u32(10..50);
        let found = self.findings(
            CLASSES[0].1,
            60,
            |commit| if commit < culprit { 1.0 } else { 1.03 },
        );
        matches!(found[..], [Shift { kind: Kind::Step, from, to, .. }] if from + 2 >= culprit && to <= culprit + 1)
    }

    fn finds_drift(&mut self) -> bool {
        let found = self.findings(CLASSES[0].1, 30, |commit| 1.003_f64.powi(commit as i32));
        matches!(found[..], [Shift { kind: Kind::Drift, change, .. }] if change > 0.0)
    }

    fn has_false_finding(&mut self, commits: u32) -> bool {
        let all: Vec<_> = CLASSES.iter().flat_map(|class| class.1).copied().collect();
        !self.findings(&all, commits, |_| 1.0).is_empty()
    }
}

/// Prints a Markdown table from so many series a figure, and fails if a target is missed.
pub fn run(dir: &Path, series: usize, seed: u64) -> Result<()> {
    let cards = load(dir, "h100")?;
    ensure!(
        cards.len() >= 2,
        "{} needs two or more folders named h100-*",
        dir.display()
    );
    println!(
        "| Measured on | 3% step placed | Drift found | False findings in 30 commits | In 100 | In 1,000 |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    let mut missed = Vec::new();
    for (fleet, name) in FLEETS {
        let mut maker = Maker {
            cards: &cards,
            fleet,
            rng: Rng::with_seed(seed),
        };
        let mut share = |holds: &dyn Fn(&mut Maker) -> bool| {
            (0..series).filter(|_| holds(&mut maker)).count() as f64 / series as f64
        };
        let found = [
            share(&|maker| maker.places_step()),
            share(&|maker| maker.finds_drift()),
        ];
        let false_findings =
            [30, 100, 1000].map(|commits| share(&|maker| maker.has_false_finding(commits)));
        let cells: Vec<_> = found
            .iter()
            .chain(&false_findings)
            .map(|share| format!("{:.1}%", 100.0 * share))
            .collect();
        println!("| {name} | {} |", cells.join(" | "));

        // Where no card is seen twice, the 3% between cards is noise as large as the step.
        let finds_too_little = fleet != Fleet::Fleeting && found.iter().any(|share| *share < 0.95);
        missed.extend(
            (finds_too_little || false_findings.iter().any(|share| *share > 0.01)).then_some(name),
        );
    }
    ensure!(
        missed.is_empty(),
        "targets are missed on {}",
        missed.join("; ")
    );
    Ok(())
}
