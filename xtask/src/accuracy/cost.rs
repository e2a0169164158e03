//! What checks of a large suite and of a serving sweep cost, by the product's own schedule.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use perf_gate::internals::schedule::{self, BaseSide, Request, RunCount};
use perf_gate::internals::{
    Abort, Baselines, Batch, Benchmark, Clocks, Executor, Gate, Measurements, MetricId, Outcome,
    Plan, Policy, ProcessRun, Selection, Side, Turn, Unavailable, Update, parse_config,
};

use super::Args;
use super::executor::{WHEN_ALONE, time};
use super::synthetic::normal;

const SUITE: &str = "[[benchmark]]\nname = 's'\ncommand = 'x {cases}'";
const CASES: usize = 200;
const SWEEP: &str = "[[service]]\nname = 'e'\nstart = 'x {model}'\nready_log = 'x'
[[benchmark]]\nname = 's'\nservice = 'e'\ncommand = 'x {batch}'\naxes = { model = [1, 2], batch = [1, 2, 3] }";

/// The standard deviations between process runs, and between the starts of a server.
const RUN_SD: f64 = 0.005;
const START_SD: f64 = 0.02;

/// The most case runs and the most starts of a check, on average.
const MOST_CASE_RUNS: f64 = 1000.0;
const MOST_STARTS: f64 = 16.0;
/// The most unchanged checks that may exit 1, and the most slowed ones that may exit 0.
const FALSE_ALARMS: f64 = 0.01;
const MISSES: f64 = 0.05;
/// The same for a noisy slowdown that only the first one or two pairs show, since the later ones are narrowed.
const MISSES_AMONG_OTHERS: f64 = 0.15;

/// The factor on the time of the first case or point, given its side and whether it runs alone.
type Change = fn(Side, bool, &mut Rng) -> f64;

const NONE: Change = |_, _, _| 1.0;
const SLOWED: Change = |side, _, _| if side == Side::Head { 1.1 } else { 1.0 };
const NOISY: Change = |_, _, rng| (0.1 * normal(rng)).exp();
const TWO_MODES: Change = |_, _, rng| if rng.f64() < 0.4 { 1.15 } else { 1.0 };
const SLOWED_AMONG_OTHERS: Change =
    |side, alone, rng| if alone { 1.0 } else { SLOWED(side, alone, rng) };
const SLOWED_AND_NOISY: Change =
    |side, alone, rng| SLOWED(side, alone, rng) * (0.03 * normal(rng)).exp();
const SLOWED_AMONG_OTHERS_AND_NOISY: Change =
    |side, alone, rng| SLOWED_AMONG_OTHERS(side, alone, rng).powi(2) * (0.06 * normal(rng)).exp();
const NOISY_AND_ALIKE: Change =
    |side, alone, rng| NOISY(side, alone, rng) * as_in_whole_runs(alone);
const SLOWED_AND_ALIKE: Change =
    |side, alone, rng| SLOWED_AND_NOISY(side, alone, rng) * as_in_whole_runs(alone);

/// The factor that gives a case the same speed in both kinds of run, so that they can be pooled.
fn as_in_whole_runs(is_alone: bool) -> f64 {
    if is_alone { WHEN_ALONE.recip() } else { 1.0 }
}

/// A name, a config, a change, the most checks that may exit 0 if that is a slowdown, and the most that they may cost on average.
type Scenario<'a> = (&'a str, &'a Plan, Change, Option<f64>, Option<f64>);

/// Draws process runs, and counts the case runs or the starts that they stand for.
struct Counting<'a> {
    change: Change,
    count: usize,
    rng: &'a mut Rng,
}

impl Counting<'_> {
    fn figure(&mut self, is_first: bool, batch: &Batch) -> f64 {
        let is_alone = batch.cases.is_some();
        let change = if is_first { self.change } else { NONE };
        let scale = if is_alone { WHEN_ALONE } else { 1.0 };
        // The runs of a rebaseline are not paired, and are of the code before the change.
        let side = if batch.is_paired {
            batch.side
        } else {
            Side::Base
        };
        scale * change(side, is_alone, self.rng) * (RUN_SD * normal(self.rng)).exp()
    }
}

impl Executor for Counting<'_> {
    fn gpus_for(&self, _: &Benchmark) -> Result<usize, Unavailable> {
        Ok(1)
    }

    fn build(&mut self, _: Side, _: &Benchmark, _: usize) -> Result<Option<String>, Abort> {
        Ok(None)
    }

    fn acquire(&mut self, _: usize) -> Result<(), Abort> {
        Ok(())
    }

    fn announce(&mut self, _: &Turn) {}

    fn run(&mut self, batch: &Batch) -> Result<Vec<Result<ProcessRun, String>>, Abort> {
        let mut runs = Vec::new();
        if batch.benchmarks[0].service.is_some() {
            self.count += 1;
            let of_start = (START_SD * normal(self.rng)).exp();
            for point in &batch.benchmarks {
                let figure = of_start * self.figure(point.name == "s/batch=1,model=1", batch);
                runs.push(vec![(MetricId::new("", "time"), time(figure))]);
            }
        } else {
            let names: Vec<String> = match &batch.cases {
                Some(cases) => cases.names.iter().cloned().collect(),
                None => (0..CASES).map(|case| case.to_string()).collect(),
            };
            self.count += names.len();
            let read = |name: &String| {
                (
                    MetricId::new(name, "time"),
                    time(self.figure(name == "0", batch)),
                )
            };
            runs.push(names.iter().map(read).collect());
        }
        let process_run = |readings: Vec<_>| ProcessRun {
            readings: readings.into_iter().collect(),
            took: Duration::from_secs(10),
            ..ProcessRun::default()
        };
        Ok(runs.into_iter().map(process_run).map(Ok).collect())
    }

    fn time_left(&self) -> Option<Duration> {
        None
    }

    fn clocks(&self) -> Clocks {
        Clocks::Unknown
    }
}

/// One paired check, with baselines from five runs of the base if asked. Gives its count and its outcome.
fn check(plan: &Plan, change: Change, with_baselines: bool, rng: &mut Rng) -> (usize, Outcome) {
    let selection = Selection::default();
    let mut request = Request {
        plan,
        selection: &selection,
        baselines: None,
        base: None,
    };
    let mut baselines = Baselines::default();
    if with_baselines {
        let mut executor = Counting {
            change,
            count: 0,
            rng,
        };
        let runs = schedule::measure(
            request,
            RunCount::Fixed(5),
            &mut executor,
            Measurements::default(),
        );
        let update = Update {
            any_subtype: true,
            reason: None,
            add: false,
            move_pool: false,
            prunable: &|_| false,
            threshold: &|_, _| Plan::DEFAULT_THRESHOLD,
        };
        baselines.add(update.apply(&Baselines::default(), &runs).0);
    }
    request.base = Some(BaseSide {
        name: "base",
        plan,
        borrows_config: false,
    });
    let mut gate = Gate::new(&baselines, Policy::new(plan, &selection));
    let mut executor = Counting {
        change,
        count: 0,
        rng,
    };
    let count = RunCount::UntilSettled(&mut gate);
    let measurements = schedule::measure(request, count, &mut executor, Measurements::default());
    (executor.count, gate.report(&measurements).outcome)
}

/// Prints a Markdown table, and fails if a target is missed.
pub fn run(args: &Args) -> Result<()> {
    let [suite, sweep] = [SUITE, SWEEP]
        .map(|text| parse_config(text, "cost.toml".as_ref()).expect("a valid config"));
    let scenarios: [Scenario; 11] = [
        ("suite, unchanged", &suite, NONE, None, Some(MOST_CASE_RUNS)),
        (
            "one case +10%",
            &suite,
            SLOWED,
            Some(MISSES),
            Some(MOST_CASE_RUNS),
        ),
        (
            "one case with an SD of 10%",
            &suite,
            NOISY,
            None,
            Some(MOST_CASE_RUNS),
        ),
        (
            "one case with two modes, 15% apart",
            &suite,
            TWO_MODES,
            None,
            Some(MOST_CASE_RUNS),
        ),
        (
            "one case +10%, with an SD of 3%",
            &suite,
            SLOWED_AND_NOISY,
            Some(MISSES),
            None,
        ),
        (
            "one case +10%, but not when it runs alone",
            &suite,
            SLOWED_AMONG_OTHERS,
            Some(MISSES),
            None,
        ),
        (
            "the same with +21% and an SD of 6%",
            &suite,
            SLOWED_AMONG_OTHERS_AND_NOISY,
            Some(MISSES_AMONG_OTHERS),
            None,
        ),
        (
            "one case with an SD of 10%, as fast alone",
            &suite,
            NOISY_AND_ALIKE,
            None,
            Some(MOST_CASE_RUNS),
        ),
        (
            "one case +10%, with an SD of 3%, as fast alone",
            &suite,
            SLOWED_AND_ALIKE,
            Some(MISSES),
            None,
        ),
        ("sweep, unchanged", &sweep, NONE, None, Some(MOST_STARTS)),
        ("one point +10%", &sweep, SLOWED, Some(MISSES), None),
    ];
    println!(
        "| Check | Baselines | Case runs or starts: mean | 95th percentile | Exit 1 | Not exit 0 |"
    );
    println!("| --- | --- | ---: | ---: | ---: | ---: |");
    let mut missed = Vec::new();
    for (name, plan, change, misses, most) in scenarios {
        let checks = args.scaled(if plan.benchmarks.len() == 1 {
            1000
        } else {
            4000
        });
        for with_baselines in [false, true] {
            let mut rng = args.rng();
            let mut all: Vec<_> = (0..checks)
                .map(|_| check(plan, change, with_baselines, &mut rng))
                .collect();
            all.sort_unstable();
            let mean = all.iter().map(|(count, _)| *count as f64).sum::<f64>() / checks as f64;
            let share =
                |outcome| all.iter().filter(|it| it.1 == outcome).count() as f64 / checks as f64;
            let (regressions, passes) = (share(Outcome::Regression), share(Outcome::Pass));
            println!(
                "| {name} | {} | {mean:.1} | {} | {:.1}% | {:.1}% |",
                if with_baselines { "yes" } else { "no" },
                all[checks * 95 / 100].0,
                100.0 * regressions,
                100.0 * (1.0 - passes)
            );
            if most.is_some_and(|most| mean > most) {
                missed.push(format!("{name}: it costs too much"));
            }
            let (wrong, limit) = match misses {
                Some(limit) => (passes, limit),
                None => (regressions, FALSE_ALARMS),
            };
            if wrong > limit + args.slack(limit, checks) {
                missed.push(format!("{name}: too many wrong outcomes"));
            }
        }
    }
    ensure!(missed.is_empty(), "targets missed:\n{}", missed.join("\n"));
    Ok(())
}
