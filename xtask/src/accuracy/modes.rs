//! Scenarios in which one benchmark of six has process runs in two modes. The threshold is 5%.

use super::Args;
use super::replay::{Bench, Circumstances, Mode, Pool, Suite};
use super::synthetic::normal;

const CHECKS: usize = 2000;
/// The most unchanged checks that may report a regression.
const FALSE_ALARMS: f64 = 0.01;

/// The levels that its runs take with equal chances, on the base and on a slower head.
type Levels = [&'static [f64]; 2];

/// Each has the most checks of the slowdown that may exit 0.
const SCENARIOS: [(&str, Levels, f64); 3] = [
    (
        "two modes 40% apart, +12%",
        [&[1.0, 1.4], &[1.12, 1.568]],
        0.10,
    ),
    (
        "two modes a factor of two apart, 2x",
        [&[1.0, 2.0], &[2.0, 4.0]],
        0.04,
    ),
    (
        "a third of the process runs 4x",
        [&[1.0], &[1.0, 1.0, 4.0]],
        0.40,
    ),
];

fn suite([base, head]: Levels) -> Suite {
    let bench = |index| Bench {
        name: format!("b{index}"),
        class: if index == 0 { "modal" } else { "steady" },
        threshold: 0.05,
    };
    let draw = move |run: &Circumstances, rng: &mut fastrand::Rng| {
        let levels = match run.bench {
            0 if run.factor > 1.0 => head,
            0 => base,
            _ => &[1.0],
        };
        vec![levels[rng.usize(..levels.len())] * (0.01 * normal(rng)).exp()]
    };
    Suite {
        benches: (0..6).map(bench).collect(),
        cards: 1,
        judged: 0..1,
        max_runs: None,
        is_one_command: false,
        draw: Box::new(draw),
    }
}

/// Prints a Markdown table of the scenarios that `args` choose, and gives the targets that are missed.
pub fn run(args: &Args) -> Vec<String> {
    println!(
        "\n| Modes | Runs allowed | Unchanged: exit 1 | Unchanged: not exit 0 | Slowed: exit 0 | Slowed: exit 1 |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    let (mode, checks) = (
        Mode {
            paired: true,
            pool: Pool::None,
        },
        args.scaled(CHECKS),
    );
    let mut missed = Vec::new();
    for (name, levels, most_misses) in SCENARIOS
        .into_iter()
        .filter(|it| format!("modes: {}", it.0).contains(&args.only))
    {
        for runs in [3, 4, 24] {
            let suite = Suite {
                max_runs: Some(runs),
                is_one_command: args.narrowing,
                ..suite(levels)
            };
            let [unchanged, slowed] = [None, Some(("modal", 1.0))]
                .map(|it| suite.replay(mode, checks, it, &mut args.rng()));
            let shares = [
                unchanged.share(0),
                unchanged.not_passed_share(),
                1.0 - slowed.not_passed_share(),
                slowed.share(0),
            ];
            println!(
                "| {name} | {runs} | {} |",
                shares.map(|it| format!("{:.1}%", 100.0 * it)).join(" | ")
            );
            let is_above = |share: f64, most: f64| share > most + args.slack(most, checks);
            if is_above(shares[0], FALSE_ALARMS) || runs == 24 && is_above(shares[2], most_misses) {
                missed.push(format!(
                    "{name}, with {runs} runs allowed: too many wrong outcomes"
                ));
            }
        }
    }
    missed
}
