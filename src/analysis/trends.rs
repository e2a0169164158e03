//! Finds each metric's steps and drift in recorded runs, and their causes.

use rayon::prelude::*;

use super::coincident;
use super::timeline::{Position, Timeline};
use super::track::{Observations, SetupChange};
use super::{Cause, History, Kind, Point, Shift, Track, Trend, Trends};
use crate::model::text::{count, round_to};
use crate::model::{Better, Commit, Percent};
use crate::stats::{Observation, TrendFit};

/// A change of this many standard deviations gets a warning, even before it is a finding.
const SUSPICIOUS: f64 = 6.0;
/// The noise is not reported with fewer figures than this.
const FIGURES_FOR_NOISE: usize = 5;

/// Analyses every metric. `lineage` is what git knows of the commits, parents first.
pub fn trends(mut history: History, lineage: &[Commit], budget: Option<Percent>) -> Trends {
    let timeline = Timeline::new(&history.runs, lineage);
    let budget = budget.map(Percent::fraction);
    let tracks = std::mem::take(&mut history.tracks);
    let mut fitted: Vec<_> = tracks
        .into_par_iter()
        .map(|track| trend(track, &history, &timeline.runs))
        .collect();
    coincident::promote(&mut fitted);
    let mut trends: Vec<_> = fitted.into_iter().map(|(trend, _)| trend).collect();
    for trend in &mut trends {
        trend.change = unaccepted(&trend.shifts, trend.better);
        trend.over_budget =
            budget.is_some_and(|budget| trend.change * trend.better.sign() > budget);
    }

    let urgency = |trend: &Trend| {
        (
            trend.findings().next().is_some(),
            trend.change * trend.better.sign() + 0.0,
        )
    };
    trends.sort_by(|a, b| {
        let by_name = (&a.id, &a.subtype).cmp(&(&b.id, &b.subtype));
        urgency(b)
            .partial_cmp(&urgency(a))
            .map_or(by_name, |order| order.then(by_name))
    });
    let mut warnings = Vec::new();
    if history.unfit > 0 {
        warnings.push(format!(
            "left out {} whose runner was at fault",
            count(history.unfit, "run")
        ));
    }
    let mut problems = Vec::new();
    if let Some(budget) = budget {
        let uncompared: Vec<_> = trends.iter().filter(|trend| trend.commits < 2).collect();
        if let Some(first) = uncompared.first() {
            if uncompared.len() == trends.len() {
                problems.push(
                    "--max-drift compared nothing, since no metric has figures of two commits; record \
                     more commits, run `history pull`, or widen --commits"
                        .into(),
                );
            } else {
                warnings.push(format!(
                    "--max-drift does not cover {} with figures of only one commit, such as {} on {}",
                    count(uncompared.len(), "metric"),
                    first.id,
                    first.subtype
                ));
            }
        }
        warnings.extend(trends.iter().filter_map(|trend| unconfirmed(trend, budget)));
    }
    Trends {
        commits: timeline.commits,
        known_commits: lineage
            .iter()
            .map(|it| (it.id.clone(), it.clone()))
            .collect(),
        trends,
        budget,
        problems,
        warnings,
    }
}

/// Fits one metric. Its total change is left at zero, since the other metrics may add a finding.
fn trend(
    Track {
        subtype,
        id,
        unit,
        better,
        records,
    }: Track,
    history: &History,
    places: &[Position],
) -> (Trend, Vec<SetupChange>) {
    let figures = Observations::of(records, places);
    let (observations, fit) = (&figures.observations, TrendFit::of(&figures.observations));
    let last = observations[observations.len() - 1];

    let steps = fit.steps.iter().map(|step| {
        figures.shift(
            Kind::Step,
            (step.before, step.after),
            step.size,
            figures.accepts(step).then_some(Cause::Accepted),
        )
    });
    let drift = fit
        .drift
        .map(|size| figures.shift(Kind::Drift, (0, last.at), size, None));
    let mut shifts: Vec<_> = steps.chain(drift).collect();
    let changes = figures.changes_of_setup(&fit, history, places);
    for change in &changes {
        if change.is_notable(fit.noise) {
            shifts.push(change.shift);
        }
    }

    let offset = |observation: &Observation| fit.offsets[observation.setup as usize];
    let point = |observation: &Observation| Point {
        commit: figures.commits[observation.at as usize],
        value: observation.value.exp(),
        levelled: (observation.value - offset(observation) + offset(&last)).exp(),
    };
    let points: Vec<_> = observations.iter().map(point).collect();
    // Taking logarithms and back leaves rounding error in the last digits.
    let exact = |value: f64| round_to(value, 12);
    let trend = Trend {
        subtype,
        id,
        unit,
        better,
        commits: figures.commits.len(),
        first: exact(points[0].value),
        latest: exact(last.value.exp()),
        noise: (figures.repeats() >= FIGURES_FOR_NOISE).then_some(fit.noise),
        change: 0.0,
        over_budget: false,
        shifts,
        points,
    };
    (trend, changes)
}

/// The change since the start, excluding accepted changes. Undoing an accepted slowdown does not
/// count as a gain. Nor does an accepted gain, although it can cancel slowdowns that nobody
/// accepted.
fn unaccepted(shifts: &[Shift], better: Better) -> f64 {
    let (mut owed, mut allowed) = (0.0_f64, 0.0_f64);
    let mut in_order = shifts.to_vec();
    in_order.sort_by_key(|shift| (shift.kind == Kind::Step, shift.to));
    for shift in in_order {
        let worsening = shift.change.ln_1p() * better.sign();
        match shift.cause {
            None if worsening > 0.0 => owed += worsening,
            Some(Cause::Accepted) if worsening > 0.0 => allowed += worsening,
            None | Some(Cause::Accepted) => {
                let repaid = owed.clamp(0.0, -worsening);
                let undone = allowed.min(-worsening - repaid);
                owed -= if shift.cause.is_none() {
                    -worsening - undone
                } else {
                    repaid
                };
                allowed -= undone;
            }
            Some(_) => {}
        }
    }
    (owed * better.sign()).exp_m1() + 0.0
}

/// Warns if the latest figure is worse than the first by more than the budget, but no finding
/// confirms it. One figure is not enough for a finding.
fn unconfirmed(trend: &Trend, budget: f64) -> Option<String> {
    let of_code = trend
        .shifts
        .iter()
        .filter(|shift| matches!(shift.cause, None | Some(Cause::Accepted)));
    let found: f64 = of_code.map(|shift| shift.change.ln_1p()).sum();
    let rest = (trend.points.last()?.levelled / trend.points.first()?.levelled).ln() - found;
    let worsening = rest.exp_m1() * trend.better.sign();
    (!trend.over_budget && worsening > budget.max(SUSPICIOUS * trend.noise.unwrap_or(0.0))).then(|| {
        let (id, subtype, percent) = (&trend.id, &trend.subtype, 100.0 * worsening);
        format!("{id} on {subtype}: its latest figure is {percent:.1}% worse than its first, but too few commits show that")
    })
}
