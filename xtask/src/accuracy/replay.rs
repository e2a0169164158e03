//! Whole checks, with draws in place of process runs. The schedule and the verdicts are the product's own.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;
use perf_gate::internals::schedule::{self, BaseSide, Request, RunCount};
use perf_gate::internals::{
    Baselines, CardId, Estimate, Figure, Gate, Measurements, MetricId, Moments, Outcome, Plan,
    Policy, Reading, Readings, Selection, Update, Variance, Verdict, median, parse_config,
};

use super::executor::ReplayExecutor;

/// `rebaseline`'s default.
const BASELINE_RUNS: usize = 5;

/// What a check has to go on.
#[derive(Debug, Clone, Copy)]
pub struct Mode {
    /// Whether the base commit is run.
    pub paired: bool,
    /// Where the baselines come from.
    pub pool: Pool,
}

/// The cards behind the baselines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    /// There are no baselines.
    None,
    /// The card of the check.
    Own,
    /// One card, and not that of the check.
    Another,
    /// Up to three cards, and not that of the check.
    Others,
}

/// One benchmark of a suite.
pub struct Bench {
    pub name: String,
    pub class: &'static str,
    pub threshold: f64,
}

/// One process run's circumstances.
pub struct Circumstances {
    pub card: usize,
    pub bench: usize,
    /// How many process runs came before it in this check.
    pub elapsed: usize,
    /// What the true time is multiplied by.
    pub factor: f64,
}

/// Gives each metric's figure for one process run.
pub type Draw = Box<dyn Fn(&Circumstances, &mut Rng) -> Vec<f64>>;

/// Benchmarks and the noise of their runs.
pub struct Suite {
    pub benches: Vec<Bench>,
    pub cards: usize,
    /// Those on which checks are made. The others only lend baselines.
    pub judged: Range<usize>,
    /// The config's `max_runs`, unless that is the default.
    pub max_runs: Option<u32>,
    /// Whether the benchmarks are the cases of one command, which can be narrowed to some of them.
    pub is_one_command: bool,
    pub draw: Draw,
}

/// Counts over many checks. With a slowdown, they are of the slowed benchmark's first metric alone.
#[derive(Debug, Default)]
pub struct Tally {
    pub checks: usize,
    /// The checks failed by perf-gate, by a fixed 10% rule and by a t-test.
    failed: [usize; 3],
    /// The checks that would exit with anything but 0, whichever metric is the cause.
    not_passed: usize,
    metrics: usize,
    unclear: usize,
    runs: usize,
}

impl Tally {
    pub fn share(&self, rule: usize) -> f64 {
        self.failed[rule] as f64 / self.checks as f64
    }

    pub fn not_passed_share(&self) -> f64 {
        self.not_passed as f64 / self.checks as f64
    }

    pub fn unclear_share(&self) -> f64 {
        self.unclear as f64 / self.metrics as f64
    }

    /// Per metric and side.
    pub fn mean_runs(&self) -> f64 {
        self.runs as f64 / self.metrics as f64
    }
}

/// The name of the one command.
const COMMAND: &str = "suite";

impl Suite {
    /// Checks on each card in turn. A slowdown goes to each benchmark of its class in turn, and to one metric.
    /// An empty class stands for all.
    pub fn replay(
        &self,
        mode: Mode,
        checks: usize,
        slowdown: Option<(&str, f64)>,
        rng: &mut Rng,
    ) -> Tally {
        let (plan, selection) = (self.plan(), Selection::default());
        let unpaired = Request {
            plan: &plan,
            selection: &selection,
            baselines: None,
            base: None,
        };
        let base = BaseSide {
            name: "base",
            plan: &plan,
            borrows_config: false,
        };
        let request = Request {
            base: mode.paired.then_some(base),
            ..unpaired
        };
        let mut tally = Tally {
            checks,
            ..Tally::default()
        };
        for check in 0..checks {
            let card = self.judged.start + check % self.judged.len();
            let slowed = slowdown.map(|(class, size)| {
                let members: Vec<_> = (0..self.benches.len())
                    .filter(|&i| class.is_empty() || self.benches[i].class == class)
                    .collect();
                (
                    members[check / self.judged.len().min(4) % members.len()],
                    1.0 + size,
                )
            });
            let (baselines, history) = self.baselines(unpaired, mode.pool, card, rng);
            let policy = Policy {
                rules: &plan.rules,
                ..Policy::new(&plan, &selection)
            };
            let mut gate = Gate::new(&baselines, policy);
            let run = self.measure(
                request,
                RunCount::UntilSettled(&mut gate),
                card,
                slowed.as_slice(),
                rng,
            );

            let target =
                slowed.map(|(bench, _)| MetricId::new(self.id_of(&self.benches[bench]), "m0"));
            let mut failed = [false; 3];
            let report = gate.report(&run);
            tally.not_passed += usize::from(report.outcome != Outcome::Pass);
            for finding in report
                .results
                .iter()
                .filter(|it| target.as_ref().is_none_or(|id| *id == it.id))
            {
                let logs = |figures: &[Figure]| {
                    figures
                        .iter()
                        .map(|figure| figure.median.ln())
                        .collect::<Vec<_>>()
                };
                let reference = match history.covering(&finding.id) {
                    Some((_, Reading::Measured(series))) if finding.base_figures.is_empty() => {
                        &series.figures
                    }
                    _ => &finding.base_figures,
                };
                let (ours, theirs) = (logs(&finding.figures), logs(reference));
                failed[0] |= finding.verdict == Verdict::Regressed;
                failed[1] |= median(&ours) - median(&theirs) > 0.1_f64.ln_1p();
                failed[2] |= t_test(&ours, &theirs);
                tally.metrics += 1;
                tally.unclear += usize::from(finding.verdict == Verdict::Unclear);
                tally.runs += finding.runs;
            }
            for (count, failed) in tally.failed.iter_mut().zip(failed) {
                *count += usize::from(failed);
            }
        }
        tally
    }

    /// Has the product's schedule measure the suite on one card.
    pub fn measure(
        &self,
        request: Request,
        count: RunCount,
        card: usize,
        slowed: &[(usize, f64)],
        rng: &mut Rng,
    ) -> Measurements {
        let mut measurements = Measurements {
            subtype: "replay".parse().ok(),
            ..Measurements::default()
        };
        measurements.conditions.card = Some(CardId::of(&card.to_string()));
        let mut executor = ReplayExecutor {
            suite: self,
            card,
            slowed,
            elapsed: 0,
            rng,
        };
        schedule::measure(request, count, &mut executor, measurements)
    }

    fn id_of(&self, bench: &Bench) -> String {
        if self.is_one_command {
            format!("{COMMAND}/{}", bench.name)
        } else {
            bench.name.clone()
        }
    }

    pub fn plan(&self) -> Plan {
        let mut config = self
            .max_runs
            .map(|runs| format!("max_runs = {runs}\n"))
            .unwrap_or_default();
        if self.is_one_command {
            writeln!(
                config,
                "[[benchmark]]\nname = '{COMMAND}'\ncommand = 'x {{cases}}'"
            )
            .unwrap();
        }
        for bench in &self.benches {
            let (id, percent) = (self.id_of(bench), bench.threshold * 100.0);
            let table = if self.is_one_command {
                format!("[[rule]]\nmatch = '{id}'")
            } else {
                format!("[[benchmark]]\nname = '{id}'\ncommand = 'x'")
            };
            writeln!(config, "{table}\nthreshold = '{percent}%'").unwrap();
        }
        parse_config(&config, "replay.toml".as_ref()).expect("a valid config")
    }

    /// What `rebaseline --add` makes of the pool's cards, and all their runs for the other rules.
    fn baselines(
        &self,
        request: Request,
        pool: Pool,
        card: usize,
        rng: &mut Rng,
    ) -> (Baselines, Readings) {
        let cards: Vec<usize> = match pool {
            Pool::None => Vec::new(),
            Pool::Own => vec![card],
            Pool::Another => vec![(card + rng.usize(1..self.cards)) % self.cards],
            Pool::Others => (1..self.cards.min(4))
                .map(|step| (card + step) % self.cards)
                .collect(),
        };
        let (mut baselines, mut history) = (Baselines::default(), Readings::default());
        for card in cards {
            let run = self.measure(request, RunCount::Fixed(BASELINE_RUNS), card, &[], rng);
            let (set, _) = Update {
                any_subtype: false,
                reason: None,
                add: true,
                move_pool: false,
                prunable: &|_| false,
                threshold: &|_, _| Plan::DEFAULT_THRESHOLD,
            }
            .apply(&baselines, &run);
            baselines.add(set);
            history.absorb(run.readings);
        }
        (baselines, history)
    }
}

/// Student's two-sample test of "slower", one-sided at 5%, with no threshold and no correction.
fn t_test(ours: &[f64], theirs: &[f64]) -> bool {
    let Some(spread) = [ours, theirs]
        .into_iter()
        .filter_map(Variance::of)
        .reduce(Variance::pooled)
    else {
        return false;
    };
    let error = spread.times(1.0 / ours.len() as f64 + 1.0 / theirs.len() as f64);
    Estimate::new(Moments::of(ours).mean - Moments::of(theirs).mean, error).p_value_above(0.0)
        < 0.05
}
