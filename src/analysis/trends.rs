//! Finds each metric's steps and drift in recorded runs, and their causes.

use std::collections::HashSet;

use rayon::prelude::*;

use super::timeline::Timeline;
use super::track::{Observations, SetupChange};
use super::{
    Cause, History, Kind, Landmarks, Mark, MarkKind, Pair, Point, Shift, Track, Trend, Trends,
};
use super::{coincident, stopped};
use crate::model::text::{count, round_to};
use crate::model::{Better, Percent};
use crate::stats::{Observation, TrendFit};

/// A change of this many standard deviations gets a warning, even before it is a finding.
const SUSPICIOUS: f64 = 6.0;
/// The noise is not reported with fewer figures than this.
const FIGURES_FOR_NOISE: usize = 5;

/// A pair adds a step unless other steps in its commits make up this share of it.
const COVERED: f64 = 0.75;

/// Analyses every metric.
pub fn trends(mut history: History, landmarks: &Landmarks, budget: Option<Percent>) -> Trends {
    let pairs = history.tracks.iter().flat_map(|it| &it.pairs);
    let bases = pairs.filter_map(|it| history.runs[it.run as usize].base.as_deref());
    let marked = landmarks.marks.iter().map(|it| it.commit.as_str());
    let timeline = Timeline::new(&history.runs, &landmarks.lineage, bases.chain(marked));
    let budget = budget.map(Percent::fraction);
    let mut stopped = stopped::find(&history, &timeline);
    let tracks = std::mem::take(&mut history.tracks);
    let starts = landmarks.starts(&timeline);
    let mut fitted: Vec<_> = tracks
        .into_par_iter()
        .filter_map(|track| trend(track, &history, &timeline, starts))
        .collect();
    coincident::promote(&mut fitted);
    let mut trends: Vec<_> = fitted.into_iter().map(|(trend, _)| trend).collect();
    for trend in &mut trends {
        let key = (trend.subtype.clone(), trend.id.clone());
        if let Some(&(from, to)) = stopped.get(&key)
            && trend.points.last().is_some_and(|it| it.commit == from)
        {
            stopped.remove(&key);
            trend.shifts.push(Shift {
                kind: Kind::Stopped,
                from,
                to,
                change: 0.0,
                cause: None,
            });
        }
        for shift in trend
            .shifts
            .iter_mut()
            .filter(|it| it.cause.is_none() && it.kind != Kind::Drift)
        {
            shift.cause = landmarks
                .accept((shift.from, shift.to), &key.0, &key.1, &timeline)
                .then_some(Cause::Accepted);
        }
        trend.change = unaccepted(&trend.shifts, trend.better);
        // A pair has confirmed an open culprit, even where no commit is to blame.
        let is_shown = |it: &&Mark| {
            timeline
                .place_of(&it.commit)
                .is_some_and(|place| place >= starts.1)
        };
        let open = landmarks
            .marks
            .iter()
            .filter(|it| it.kind == MarkKind::Open && it.is_about(&key.0, &key.1));
        let worst = open
            .filter(is_shown)
            .map(|it| it.worsening)
            .fold(trend.change * trend.better.sign(), f64::max);
        trend.over_budget = budget.is_some_and(|budget| worst > budget);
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
    if history.uncommitted > 0 {
        warnings.push(format!(
            "left out {} with uncommitted edits",
            count(history.uncommitted, "run")
        ));
    }
    let mut problems = Vec::new();
    if let Some(budget) = budget {
        let has_stopped = |trend: &&Trend| trend.findings().any(|it| it.kind == Kind::Stopped);
        if let [first, others @ ..] = &Vec::from_iter(trends.iter().filter(has_stopped))[..] {
            problems.push(format!(
                "--max-drift no longer covers {} with no figure of late, such as {} on {}; if that is intended, \
                 run `history accept` on the commit at which it stopped",
                count(others.len() + 1, "metric"), first.id, first.subtype
            ));
        }
        let uncompared: Vec<_> = trends
            .iter()
            .filter(|trend| trend.commits < 2 && trend.shifts.is_empty())
            .collect();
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
    let measured = timeline
        .runs
        .iter()
        .map(|it| it.commit)
        .filter(|it| *it >= starts.0);
    let placed = |mark: &Mark| (timeline.place_of(&mark.commit), mark.clone());
    Trends {
        measured: HashSet::<_>::from_iter(measured).len(),
        marks: landmarks.marks.iter().map(placed).collect(),
        commits: timeline.commits.into_iter().collect(),
        known_commits: landmarks
            .lineage
            .iter()
            .map(|it| (it.id.clone(), it.clone()))
            .collect(),
        trends,
        budget,
        problems,
        warnings,
    }
}

/// Adds the steps that paired checks have shown, and that the figures alone have not.
///
/// A pair shares its host, and so sees a step that the differences between nights would hide.
fn add_steps_of_pairs(
    steps: &mut Vec<Shift>,
    pairs: &[Pair],
    figures: &Observations,
    history: &History,
    timeline: &Timeline,
) {
    let span = |pair: &Pair| {
        let to = timeline.runs[pair.run as usize].commit;
        let base = history.runs[pair.run as usize].base.as_ref()?;
        // A shallow clone may not know the base, which is then taken to be the commit that was measured before.
        let earlier = || figures.commits.iter().rfind(|it| **it < to).copied();
        let from = timeline.place_of(base).or_else(earlier)?;
        (from < to).then_some((from, to, pair.size))
    };
    let mut spans = Vec::from_iter(pairs.iter().filter_map(span));
    spans.sort_by_key(|(from, to, _)| (*to, to - from));
    for (from, to, size) in spans {
        let within = steps.iter().filter(|it| it.from < to && from < it.to);
        let known: f64 = within.map(|it| it.change.ln_1p()).sum();
        if known / size < COVERED {
            let change = (size - known).exp_m1();
            steps.push(Shift {
                kind: Kind::Step,
                from,
                to,
                change,
                cause: None,
            });
        }
    }
}

/// Fits one metric from the given starts, if it has figures there. Its total change is left at zero,
/// since the other metrics may add a finding.
fn trend(
    Track {
        subtype,
        id,
        unit,
        better,
        mut records,
        pairs,
    }: Track,
    history: &History,
    timeline: &Timeline,
    (first_shown, first_counted): (u32, u32),
) -> Option<(Trend, Vec<SetupChange>)> {
    let places = &timeline.runs;
    let is_shown = |run: u32| places[run as usize].commit >= first_shown;
    let has_earlier = !records.iter().all(|it| is_shown(it.run));
    let mut figures = Observations::of(records.clone(), places);
    let mut fit = TrendFit::of(&figures.observations);
    let mut steps = Vec::from_iter(figures.steps_of(&fit));
    add_steps_of_pairs(&mut steps, &pairs, &figures, history, timeline);
    let is_accepted = |figures: &Observations, step: Shift| Shift {
        cause: figures.accepts(&step).then_some(Cause::Accepted),
        ..step
    };
    steps = steps
        .into_iter()
        .map(|it| is_accepted(&figures, it))
        .collect();
    if has_earlier || steps.len() > fit.steps.len() {
        records.retain(|it| is_shown(it.run));
        records.first()?;
        figures = Observations::of(records, places);
        fit = figures.fit_without(&steps);
        steps.extend(figures.steps_of(&fit).map(|it| is_accepted(&figures, it)));
    }
    steps.retain(|it| it.to >= first_counted);
    steps.sort_by_key(|it| it.to);
    let observations = &figures.observations;
    let last = observations[observations.len() - 1];

    let drift = fit
        .drift
        .map(|size| figures.shift(Kind::Drift, (0, last.at), size, None));
    let mut shifts: Vec<_> = steps.into_iter().chain(drift).collect();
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
    Some((trend, changes))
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
