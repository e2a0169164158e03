//! Measures false alarms and missed slowdowns, on recordings and on synthetic noise.

mod cost;
mod executor;
mod few_runs;
mod modes;
mod nights;
mod recordings;
mod replay;
mod synthetic;
mod trends;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use fastrand::Rng;

use replay::{Mode, Suite, Tally};

#[derive(clap::Args)]
pub struct Args {
    /// A tenth of the checks, for CI; targets then allow for the larger sampling error
    #[arg(long)]
    quick: bool,
    /// Judge what `history` finds in series of commits, and not the verdicts of `check`
    #[arg(long, conflicts_with_all = ["only", "quick"])]
    history: bool,
    /// Make each paired scenario's benchmarks the cases of one command, whose runs are narrowed
    #[arg(long, conflicts_with = "history")]
    narrowing: bool,
    /// Count the case runs of a large suite and the starts of a server, and not the verdicts
    #[arg(long, conflicts_with_all = ["history", "narrowing", "only"])]
    cost: bool,
    /// Judge the culprits that `watch` names over 100 nights, and not the verdicts of `check`
    #[arg(long, conflicts_with_all = ["history", "narrowing", "cost", "only", "quick"])]
    watch: bool,
    /// Check on the two H100s that chose the gate's constants, and not on the two that chose none
    #[arg(long)]
    tuning: bool,
    /// Seeds every draw
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// A folder of cards, each a folder of JSON lines with `benchmark` and `samples_us`
    #[arg(long, value_name = "DIR")]
    recordings: Option<PathBuf>,
    /// Only the scenarios whose name holds this
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
}

impl Args {
    fn rng(&self) -> Rng {
        Rng::with_seed(self.seed)
    }

    /// How many of a scenario's checks to make.
    fn scaled(&self, checks: usize) -> usize {
        if self.quick { checks / 10 } else { checks }
    }

    /// What a quick run is allowed beyond a target: two standard errors of the share.
    fn slack(&self, share: f64, checks: usize) -> f64 {
        if self.quick {
            2.0 * (share * (1.0 - share) / checks as f64).sqrt()
        } else {
            0.0
        }
    }
}

/// A suite, a way of checking it, and what the gate must achieve.
struct Scenario {
    name: String,
    suite: Suite,
    mode: Mode,
    /// Unchanged checks; each slowdown gets half as many.
    checks: usize,
    /// The most unchanged checks that may fail.
    false_failures: Option<f64>,
    /// The most that may exit with anything but 0.
    not_passed: Option<f64>,
    /// The most runs per benchmark and side, on average, when unchanged.
    runs: Option<f64>,
    /// A class, its slowdown, and the least share that must be caught.
    slowdowns: Vec<(&'static str, f64, Option<f64>)>,
}

/// Prints a Markdown table of every scenario, and fails if a target is missed.
pub fn run(args: &Args) -> Result<()> {
    let dir = args
        .recordings
        .clone()
        .unwrap_or_else(|| crate::root().join("xtask/recordings"));
    if args.history {
        return trends::run(&dir, 4000, args.seed);
    }
    if args.watch {
        return nights::run(&dir, args);
    }
    if args.cost {
        return cost::run(args);
    }
    let mut scenarios = recordings::scenarios(&dir, args)?;
    scenarios.extend(synthetic::scenarios());
    scenarios.retain(|scenario| scenario.name.contains(&args.only));
    scenarios.retain(|scenario| scenario.mode.paired || !args.narrowing);
    for scenario in &mut scenarios {
        scenario.suite.is_one_command = args.narrowing;
    }
    ensure!(
        !scenarios.is_empty()
            || ["few runs", "modes"]
                .iter()
                .any(|it| args.only.starts_with(it)),
        "no scenario's name holds `{}`",
        args.only
    );

    println!(
        "| Scenario | Change | Checks | Not exit 0 | Regression | 10% rule | t-test | Unclear | Runs |"
    );
    println!("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    let mut missed = Vec::new();
    for scenario in &scenarios {
        missed.extend(
            evaluate(scenario, args)
                .into_iter()
                .map(|miss| format!("{}: {miss}", scenario.name)),
        );
    }
    missed.extend(few_runs::run(&dir, args)?);
    missed.extend(modes::run(args));
    ensure!(missed.is_empty(), "targets missed:\n{}", missed.join("\n"));
    Ok(())
}

fn evaluate(scenario: &Scenario, args: &Args) -> Vec<String> {
    let checks = args.scaled(scenario.checks);
    let replay = |checks, slowdown| {
        scenario
            .suite
            .replay(scenario.mode, checks, slowdown, &mut args.rng())
    };
    let mut missed = Vec::new();

    let unchanged = replay(checks, None);
    print_row(&scenario.name, "none", &unchanged);
    if scenario
        .false_failures
        .is_some_and(|most| unchanged.share(0) > most + args.slack(most, checks))
    {
        missed.push("too many unchanged checks fail".into());
    }
    if scenario
        .not_passed
        .is_some_and(|most| unchanged.not_passed_share() > most + args.slack(most, checks))
    {
        missed.push("too many unchanged checks do not exit 0".into());
    }
    if scenario
        .runs
        .is_some_and(|most| unchanged.mean_runs() > most)
    {
        missed.push("it takes too many runs".into());
    }
    for &(class, size, least) in &scenario.slowdowns {
        let slowed = replay(checks / 2, Some((class, size)));
        let change = format!("{class} +{:.0}%", size * 100.0);
        print_row("", change.trim(), &slowed);
        if least.is_some_and(|least| slowed.share(0) < least - args.slack(least, checks / 2)) {
            missed.push(format!("{change} is caught too seldom"));
        }
    }
    missed
}

fn print_row(name: &str, change: &str, tally: &Tally) {
    let shares = [
        tally.not_passed_share(),
        tally.share(0),
        tally.share(1),
        tally.share(2),
        tally.unclear_share(),
    ];
    let shares = shares
        .map(|share| format!("{:.1}%", share * 100.0))
        .join(" | ");
    println!(
        "| {name} | {change} | {} | {shares} | {:.1} |",
        tally.checks,
        tally.mean_runs()
    );
}
