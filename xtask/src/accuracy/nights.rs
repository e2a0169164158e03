//! The night watch on recorded noise. Commits are numbers, and each trial is a whole replayed check.

use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use perf_gate::internals::schedule::{BaseSide, Request, RunCount};
use perf_gate::internals::watch::{
    self, Culprit, Description, Slowdown, Stop, Tonight, Trial, Trials, Watch,
};
use perf_gate::internals::{Baselines, Gate, LoadedPackage, Plan, Policy, Report, Selection};

use super::replay::Suite;
use super::{Args, recordings};

const NIGHTS: usize = 100;
const COMMITS_A_NIGHT: usize = 20;
const NIGHTS_A_RELEASE: usize = 20;
/// Half of the nights are quiet, and the others have up to this many planted steps.
const MOST_STEPS: usize = 3;

/// A commit that makes one benchmark slower by twice its threshold.
struct Step {
    commit: usize,
    bench: usize,
}

struct Project<'a> {
    suite: &'a Suite,
    plan: Plan,
    steps: Vec<Step>,
    card: usize,
    rng: Rng,
    /// The pairs of process runs so far.
    pairs: usize,
}

fn number(commit: &str) -> usize {
    commit.parse().expect("a commit is a number")
}

impl Trials for Project<'_> {
    fn run(&mut self, trial: &Trial) -> Result<Report, Stop> {
        let commits = number(&trial.earlier.commit) + 1..=number(&trial.later.commit);
        let steps = self.steps.iter().filter(|it| commits.contains(&it.commit));
        let slowed = Vec::from_iter(
            steps.map(|it| (it.bench, 1.0 + 2.0 * self.suite.benches[it.bench].threshold)),
        );
        let selection = match &trial.only[..] {
            [] => Selection::default(),
            some => {
                Selection::only(some.iter().map(|it| it.0.clone()).collect()).expect("valid names")
            }
        };
        let base = BaseSide {
            name: "base",
            plan: &self.plan,
            borrows_config: false,
        };
        let request = Request {
            plan: &self.plan,
            selection: &selection,
            baselines: None,
            base: Some(base),
        };
        let policy = Policy {
            thresholds: Some(&trial.thresholds),
            confirms_gains: trial.confirms_gains,
            ..Policy::new(&self.plan, &selection)
        };
        let no_baselines = Baselines::default();
        let mut gate = Gate::new(&no_baselines, policy);
        let measured = self.suite.measure(
            request,
            RunCount::UntilSettled(&mut gate),
            self.card,
            &slowed,
            &mut self.rng,
        );
        let report = gate.report(&measured);
        self.pairs += report.results.iter().map(|it| it.runs).sum::<usize>();
        Ok(report)
    }

    fn line(&self, first: &str, last: &str) -> Vec<String> {
        (number(first)..=number(last))
            .map(|it| it.to_string())
            .collect()
    }

    fn leads_to(&self, first: &str, last: &str) -> bool {
        number(first) <= number(last)
    }

    fn describe(&self, _: &str) -> Description {
        Description::default()
    }

    fn reason_in_baselines(&self, _: &str, _: &str, _: &[Slowdown]) -> Option<String> {
        None
    }

    fn obstacle_to_pin(&self, _: &LoadedPackage) -> Option<String> {
        None
    }

    fn save(&mut self, _: &Watch) -> Result<(), Stop> {
        Ok(())
    }
}

/// Prints what a watch makes of one history, and fails if a target is missed.
pub fn run(dir: &Path, args: &Args) -> Result<()> {
    let cards = recordings::load(dir, "h100")?;
    let (suite, judged) = (
        recordings::suite(&cards, None),
        recordings::judged_range(cards.len(), args),
    );
    let mut project = Project {
        suite: &suite,
        plan: suite.plan(),
        steps: Vec::new(),
        card: 0,
        rng: args.rng(),
        pairs: 0,
    };
    // The paired checks and the pairs of runs of each night: first the quiet ones, and then the others.
    let (mut watch, mut costs) = (Watch::default(), [Vec::new(), Vec::new()]);
    for night in 0..NIGHTS {
        let (base, rng) = (night * COMMITS_A_NIGHT, &mut project.rng);
        let planted = if rng.bool() {
            0
        } else {
            rng.usize(1..=MOST_STEPS)
        };
        for commit in rng.choose_multiple(base + 1..=base + COMMITS_A_NIGHT, planted) {
            project.steps.push(Step {
                commit,
                bench: rng.usize(..suite.benches.len()),
            });
        }
        (project.card, project.pairs) = (rng.usize(judged.clone()), 0);
        let release = night / NIGHTS_A_RELEASE * NIGHTS_A_RELEASE * COMMITS_A_NIGHT;
        let [head, base, release] =
            [base + COMMITS_A_NIGHT, base, release].map(|it| it.to_string());
        // A night is quiet if no step is new, and none is left over from an earlier one.
        let is_named = |step: &Step| {
            let is_of_it = |it: &&Culprit| {
                it.slowdowns
                    .iter()
                    .any(|it| it.id.benchmark == suite.benches[step.bench].name)
            };
            let mut spans = watch
                .culprits
                .iter()
                .filter(is_of_it)
                .map(|it| number(&it.from.commit) + 1..=number(&it.to.commit));
            spans.any(|it| it.contains(&step.commit)) || step.commit <= number(&release)
        };
        let is_quiet = project.steps.iter().all(is_named);
        let kept = watch::keep(
            watch,
            &Tonight {
                head,
                base,
                release: Some(release),
            },
            &mut project,
        );
        costs[usize::from(!is_quiet)].push((kept.trials, project.pairs));
        watch = kept.watch;
    }

    let named = Vec::from_iter(
        watch
            .culprits
            .iter()
            .filter_map(|it| it.commit.as_deref().map(number)),
    );
    let found = project
        .steps
        .iter()
        .filter(|it| named.contains(&it.commit))
        .count();
    let (planted, innocent, ranges) = (
        project.steps.len(),
        named.len() - found,
        watch.culprits.len() - named.len(),
    );
    let closed = watch
        .culprits
        .iter()
        .filter(|it| it.fixed_at.is_some())
        .count();
    println!(
        "{found} of {planted} planted steps got the right commit, with {innocent} innocent commits, {ranges} ranges and {closed} closed too soon."
    );
    let mean = |nights: &[(usize, usize)], cost: fn(&(usize, usize)) -> usize| {
        nights.iter().map(cost).sum::<usize>() as f64 / nights.len() as f64
    };
    for (kind, nights) in ["quiet", "other"].iter().zip(&costs) {
        let (checks, pairs, most) = (
            mean(nights, |it| it.0),
            mean(nights, |it| it.1),
            nights.iter().map(|it| it.0).max().unwrap_or(0),
        );
        let over = nights.iter().filter(|it| it.0 > 2).count();
        println!(
            "{} {kind} nights took {checks:.2} paired checks and {pairs:.0} pairs of runs each; {over} took more than two, and the most was {most}.",
            nights.len()
        );
    }
    ensure!(
        found as f64 >= 0.95 * planted as f64,
        "too few steps got their commit"
    );
    ensure!(innocent <= 1, "too many innocent commits were named");
    ensure!(
        costs[0].iter().all(|it| it.0 <= 2),
        "a quiet night costs too much"
    );
    Ok(())
}
