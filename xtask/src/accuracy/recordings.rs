//! Scenarios from real cards. Process runs are drawn with replacement.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use perf_gate::internals::median;
use serde::Deserialize;

use super::replay::{Bench, Mode, Pool, Suite};
use super::{Args, Scenario};
use crate::files_below;

/// Each class, its benchmarks, and its threshold in a paired check.
pub const CLASSES: [(&str, &[&str], f64); 4] = [
    (
        "steady",
        &[
            "copy",
            "fma_chain",
            "reduce",
            "transpose",
            "gather",
            "histogram",
        ],
        0.01,
    ),
    ("short", &["tiny", "triad"], 0.05),
    (
        "capped",
        &["matmul_8192", "matmul_1024", "attention", "softmax"],
        0.05,
    ),
    ("host", &["encoder_step", "upload_epoch"], 0.10),
];

#[derive(Deserialize)]
struct Line {
    benchmark: String,
    samples_us: Vec<f64>,
}

/// Each benchmark's run medians.
pub type Card = BTreeMap<String, Vec<f64>>;

/// The cards whose folder starts with `prefix`.
pub fn load(dir: &Path, prefix: &str) -> Result<Vec<Card>> {
    let mut cards: BTreeMap<_, Card> = BTreeMap::new();
    for file in files_below(dir)?
        .iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "jsonl"))
    {
        let folder = file
            .parent()
            .and_then(Path::file_name)
            .unwrap_or_default()
            .to_string_lossy();
        for line in std::fs::read_to_string(file)?
            .lines()
            .filter(|_| folder.starts_with(prefix))
        {
            let line: Line =
                serde_json::from_str(line).with_context(|| file.display().to_string())?;
            let runs = cards
                .entry(folder.to_string())
                .or_default()
                .entry(line.benchmark)
                .or_default();
            runs.push(median(&line.samples_us) * 1e-6);
        }
    }
    let complete = |card: &Card| {
        CLASSES
            .iter()
            .flat_map(|class| class.1)
            .all(|name| card.contains_key(*name))
    };
    ensure!(
        cards.values().all(complete),
        "a card in {} lacks some of the 14 benchmarks",
        dir.display()
    );
    Ok(cards.into_values().collect())
}

/// The 14 recorded benchmarks, with one threshold for all or else that of each class.
pub fn suite(cards: &[Card], threshold: Option<f64>) -> Suite {
    let of_class = |&(class, names, own): &(&'static str, &'static [&str], f64)| {
        names.iter().map(move |&name| Bench {
            name: name.into(),
            class,
            threshold: threshold.unwrap_or(own),
        })
    };
    let benches: Vec<Bench> = CLASSES.iter().flat_map(of_class).collect();
    let runs: Vec<Vec<_>> = cards
        .iter()
        .map(|card| {
            benches
                .iter()
                .map(|bench| card[&bench.name].clone())
                .collect()
        })
        .collect();
    Suite {
        benches,
        cards: cards.len(),
        judged: 0..cards.len(),
        max_runs: None,
        is_one_command: false,
        draw: Box::new(move |run, rng| {
            let runs = &runs[run.card][run.bench];
            vec![runs[rng.usize(..runs.len())] * run.factor]
        }),
    }
}

/// The first this many H100s chose the gate's constants.
const TUNING_CARDS: usize = 2;

/// The H100s on which checks are made: those that chose no constant, unless `--tuning` asks for the others.
pub fn judged_range(cards: usize, args: &Args) -> Range<usize> {
    match args.tuning {
        _ if args.recordings.is_some() => 0..cards,
        true => 0..TUNING_CARDS,
        false => TUNING_CARDS..cards,
    }
}

pub fn judged(dir: &Path, args: &Args) -> Result<Vec<Card>> {
    let cards = load(dir, "h100")?;
    Ok(cards[judged_range(cards.len(), args)].into())
}

pub fn scenarios(dir: &Path, args: &Args) -> Result<Vec<Scenario>> {
    let (h100, h200) = (load(dir, "h100")?, load(dir, "h200")?);
    ensure!(
        h100.len() >= 2,
        "{} needs two or more folders named h100-*",
        dir.display()
    );
    let paired = |name: &str, cards: &[Card], pool, host_target: Option<f64>| Scenario {
        name: name.into(),
        suite: suite(cards, None),
        mode: Mode { paired: true, pool },
        checks: 4000,
        false_failures: Some(0.01),
        not_passed: host_target.map(|_| 0.03),
        runs: host_target.map(|_| 5.1),
        slowdowns: vec![
            ("steady", 0.02, Some(0.95)),
            ("short", 0.10, Some(0.95)),
            ("capped", 0.10, Some(0.95)),
            ("host", 0.25, host_target),
        ],
    };
    let stored = |name: &str, pool, false_failures: Option<f64>| Scenario {
        name: name.into(),
        suite: suite(&h100, Some(0.05)),
        mode: Mode {
            paired: false,
            pool,
        },
        checks: 4000,
        false_failures,
        not_passed: None,
        runs: None,
        slowdowns: vec![
            ("steady", 0.10, Some(0.95)),
            ("capped", 0.20, false_failures.map(|_| 0.95)),
        ],
    };
    let mut all = vec![
        paired("H100, `--against`", &h100, Pool::None, Some(0.9)),
        paired(
            "H100, `--against`, with pooled baselines",
            &h100,
            Pool::Others,
            Some(0.9),
        ),
        stored(
            "H100, baselines pooled over the other cards",
            Pool::Others,
            Some(0.03),
        ),
        stored("H100, baselines of the same card", Pool::Own, None),
        stored("H100, baselines of one other card", Pool::Another, None),
    ];
    for scenario in &mut all {
        scenario.suite.judged = judged_range(h100.len(), args);
    }
    all.extend((!h200.is_empty()).then(|| paired("H200, `--against`", &h200, Pool::None, None)));
    Ok(all)
}
