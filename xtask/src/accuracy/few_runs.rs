//! Scenarios in which a benchmark is so slow that it gets only one to five runs a side.
//!
//! The threshold is 5%. A check counts here by its exit code, as CI would see it.

use std::path::Path;

use anyhow::Result;

use super::replay::{Mode, Pool, Suite};
use super::{Args, recordings, synthetic};

/// The most unchanged checks that may report a regression, in every scenario.
const FALSE_ALARMS: f64 = 0.01;
/// The most checks of a slowdown that may exit 0.
const MISSES: f64 = 0.05;
/// The runs allowed, the most unchanged checks that may exit with anything but 0, and the slowdown.
const TARGETS: [(u32, f64, f64); 4] = [
    (1, 0.20, 0.30),
    (2, 0.12, 0.25),
    (3, 0.08, 0.20),
    (5, 0.08, 0.15),
];
const CHECKS: usize = 4000;

/// Prints a Markdown table of the scenarios that `args` choose, and gives the targets that are missed.
pub fn run(dir: &Path, args: &Args) -> Result<Vec<String>> {
    let recorded =
        || recordings::judged(dir, args).map(|cards| recordings::suite(&cards, Some(0.05)));
    let normal = || synthetic::twenty_metrics(synthetic::NORMAL_3);
    let two_modes = || synthetic::twenty_metrics(synthetic::TWO_MODES_10);
    let paired = Mode {
        paired: true,
        pool: Pool::None,
    };
    let own_card = Mode {
        paired: false,
        pool: Pool::Own,
    };
    // The last item says whether every target applies, or only that for false alarms.
    let scenarios: [(&str, Suite, Mode, bool); 9] = [
        ("20 metrics, SD 3%", normal(), paired, true),
        ("H100 recordings", recorded()?, paired, true),
        ("two modes, 10% apart", two_modes(), paired, false),
        (
            "heavy tails",
            synthetic::twenty_metrics(synthetic::HEAVY_TAILS_3),
            paired,
            false,
        ),
        (
            "a timer tick of 8%",
            synthetic::twenty_metrics(synthetic::TICK_8),
            paired,
            false,
        ),
        (
            "SD 3%, by baselines of the same card",
            normal(),
            own_card,
            false,
        ),
        (
            "H100 recordings, by baselines of the same card",
            recorded()?,
            own_card,
            false,
        ),
        (
            "two modes, by baselines of the same card",
            two_modes(),
            own_card,
            false,
        ),
        (
            "H100 recordings, paired, with those baselines",
            recorded()?,
            Mode {
                paired: true,
                ..own_card
            },
            false,
        ),
    ];

    println!(
        "\n| Few runs | Runs allowed | Unchanged: exit 1 | Unchanged: not exit 0 | Slowdown | Slowed: exit 0 | Slowed: exit 1 |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    let checks = args.scaled(CHECKS);
    let mut missed = Vec::new();
    for (name, mut suite, mode, has_all_targets) in scenarios {
        if !format!("few runs: {name}").contains(&args.only) || args.narrowing && !mode.paired {
            continue;
        }
        suite.is_one_command = args.narrowing;
        for (runs, most_not_passed, slowdown) in TARGETS {
            suite.max_runs = Some(runs);
            let unchanged = suite.replay(mode, checks, None, &mut args.rng());
            let slowed = suite.replay(mode, checks, Some(("", slowdown)), &mut args.rng());
            let [false_alarms, not_passed, misses, caught] = [
                unchanged.share(0),
                unchanged.not_passed_share(),
                1.0 - slowed.not_passed_share(),
                slowed.share(0),
            ];
            println!(
                "| {} | {runs} | {:.1}% | {:.1}% | +{:.0}% | {:.1}% | {:.1}% |",
                if runs == 1 { name } else { "" },
                100.0 * false_alarms,
                100.0 * not_passed,
                100.0 * slowdown,
                100.0 * misses,
                100.0 * caught
            );
            let mut limits = vec![("unchanged checks exit 1", false_alarms, FALSE_ALARMS)];
            if has_all_targets {
                limits.push((
                    "unchanged checks do not exit 0",
                    not_passed,
                    most_not_passed,
                ));
                limits.push(("slowdowns exit 0", misses, MISSES));
            }
            for (what, share, most) in limits {
                if share > most + args.slack(most, checks) {
                    missed.push(format!("{name}, with {runs} runs allowed: too many {what}"));
                }
            }
        }
    }
    Ok(missed)
}
