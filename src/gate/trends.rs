//! From recorded runs to each metric's steps and drift, and what explains them.

use indexmap::IndexMap;
use rayon::prelude::*;

use super::timeline::{Place, Timeline};
use crate::model::text::{count, round_to};
use crate::model::{
    Cause, Commit, History, Kind, Percent, Point, Record, Shift, Stored, Track, Trend, Trends,
};
use crate::stats::{Course, Observation, Step, median};

/// A baseline that follows a step within so many commits accepts it. A later rebaseline merely hides it.
const COMMITS_TO_ACCEPT: u32 = 3;
/// A setup that reads closer than this to the one before, or within three deviations, is not worth a word.
const NOTABLE: f64 = 0.01;
/// Fewer figures say nothing of their noise.
const FIGURES_FOR_NOISE: usize = 5;

/// Analyses every metric. `lineage` is what git knows of the commits, parents first.
pub fn trends(mut history: History, lineage: &[Commit], budget: Option<Percent>) -> Trends {
    let (timeline, budget) = (Timeline::new(&history.runs, lineage), budget.map(Percent::fraction));
    let tracks = std::mem::take(&mut history.tracks);
    let mut trends: Vec<_> =
        tracks.into_par_iter().map(|track| trend(track, &history, &timeline.runs, budget)).collect();

    let urgency =
        |trend: &Trend| (trend.findings().next().is_some(), trend.change * trend.better.sign() + 0.0);
    trends.sort_by(|a, b| {
        let by_name = (&a.id, &a.subtype).cmp(&(&b.id, &b.subtype));
        urgency(b).partial_cmp(&urgency(a)).map_or(by_name, |order| order.then(by_name))
    });
    let unfit = (history.unfit > 0)
        .then(|| format!("left out {} whose runner was at fault", count(history.unfit, "run")));
    Trends {
        commits: timeline.commits,
        trends,
        budget,
        problems: Vec::new(),
        warnings: unfit.into_iter().collect(),
    }
}

/// A track's figures as the statistics want them.
struct Figures {
    observations: Vec<Observation>,
    /// The commit at each of their places.
    commits: Vec<u32>,
    /// Each setup's first observation, and a record of it.
    debuts: Vec<(usize, Record)>,
    /// The places at which the baseline moved, and how far; `None` where a reason was given instead.
    rebaselines: Vec<(u32, Option<f64>)>,
}

impl Figures {
    fn of(mut records: Vec<Record>, places: &[Place]) -> Self {
        let place = |record: &Record| places[record.run as usize];
        let mut own: Vec<u32> = records.iter().map(|record| place(record).setup).collect();
        own.sort_unstable();
        own.dedup();
        // Where most cards are seen once, as in a cloud, none has a level to be known. They are then just noise.
        let is_fleeting = 2 * own.len() > records.len() && own.len() > 3;
        let setup_of = |record: &Record| {
            (if is_fleeting { place(record).setup_of_any_card } else { place(record).setup }, record.method)
        };
        records.sort_by_key(|record| (place(record).commit, setup_of(record)));

        let mut figures = Self {
            observations: Vec::new(),
            commits: Vec::new(),
            debuts: Vec::new(),
            rebaselines: Vec::new(),
        };
        // Each setup's last baseline, since the cards of a pool have one each.
        let mut setups: IndexMap<_, Option<f32>> = IndexMap::new();
        for alike in records.chunk_by(|a, b| (place(a).commit, setup_of(a)) == (place(b).commit, setup_of(b)))
        {
            let (first, commit) = (alike[0], place(&alike[0]).commit);
            figures.commits.extend((figures.commits.last() != Some(&commit)).then_some(commit));
            let (at, slot) = (figures.commits.len() as u32 - 1, setups.entry(setup_of(&first)));
            let setup = slot.index();
            figures
                .debuts
                .extend((setup == figures.debuts.len()).then_some((figures.observations.len(), first)));
            let last = slot.or_default();
            figures.rebaselines.extend(alike.iter().filter_map(|record| match record.baseline {
                Stored::Unknown => None,
                Stored::At(now) => {
                    last.replace(now).filter(|then| *then != now).map(|then| (at, Some((now - then).into())))
                }
                Stored::Moved(by) => Some((at, Some(by.into()))),
                Stored::Vouched => Some((at, None)),
            }));
            let value = match alike {
                [only] => only.value,
                _ => median(&alike.iter().map(|record| record.value).collect::<Vec<_>>()),
            };
            figures.observations.push(Observation { at, setup: setup as u32, value: value.ln() });
        }
        figures
    }

    /// Whether a baseline followed at least half of a step.
    fn accepts(&self, step: &Step) -> bool {
        self.rebaselines.iter().any(|(at, moved)| {
            (step.before + 1..=step.after + COMMITS_TO_ACCEPT).contains(at)
                && moved.is_none_or(|by| by / step.size >= 0.5)
        })
    }

    fn shift(&self, kind: Kind, (from, to): (u32, u32), size: f64, cause: Option<Cause>) -> Shift {
        Shift {
            kind,
            from: self.commits[from as usize],
            to: self.commits[to as usize],
            change: size.exp_m1(),
            cause,
        }
    }

    /// The jumps that came with a new setup.
    fn changes_of_setup(&self, course: &Course, history: &History) -> impl Iterator<Item = Shift> {
        self.debuts.iter().skip(1).filter_map(move |&(index, new)| {
            let (then, now) = (self.observations[index - 1], self.observations[index]);
            let size = course.offsets[now.setup as usize] - course.offsets[then.setup as usize];
            let old = self.debuts[then.setup as usize].1;
            let (a, b) = (&history.runs[old.run as usize], &history.runs[new.run as usize]);
            let cause = match () {
                () if old.method != new.method => Cause::Method,
                () if !a.clocks.comparable(b.clocks) => Cause::Clocks,
                () if a.runner.card != b.runner.card => Cause::Card,
                () if a.runner.driver != b.runner.driver => Cause::Driver,
                () if a.runner.power_limit_w != b.runner.power_limit_w => Cause::PowerLimit,
                () => Cause::Clocks,
            };
            (size.abs() >= NOTABLE.max(3.0 * course.noise))
                .then(|| self.shift(Kind::Step, (then.at, now.at), size, Some(cause)))
        })
    }
}

fn trend(
    Track { subtype, id, unit, better, records }: Track,
    history: &History,
    places: &[Place],
    budget: Option<f64>,
) -> Trend {
    let figures = Figures::of(records, places);
    let (observations, course) = (&figures.observations, Course::of(&figures.observations));
    let last = observations[observations.len() - 1];

    let steps = course.steps.iter().map(|step| {
        figures.shift(
            Kind::Step,
            (step.before, step.after),
            step.size,
            figures.accepts(step).then_some(Cause::Accepted),
        )
    });
    let drift = course.drift.map(|size| figures.shift(Kind::Drift, (0, last.at), size, None));
    let shifts: Vec<_> = steps.chain(drift).chain(figures.changes_of_setup(&course, history)).collect();
    let unexplained = shifts.iter().filter(|shift| shift.cause.is_none());
    let change = unexplained.map(|shift| 1.0 + shift.change).product::<f64>() - 1.0;

    let offset = |observation: &Observation| course.offsets[observation.setup as usize];
    let point = |observation: &Observation| Point {
        commit: figures.commits[observation.at as usize],
        value: observation.value.exp(),
        levelled: (observation.value - offset(observation) + offset(&last)).exp(),
    };
    let points: Vec<_> = observations.iter().map(point).collect();
    // The way through logarithms leaves noise in the last digits.
    let exact = |value: f64| round_to(value, 12);
    Trend {
        subtype,
        id,
        unit,
        better,
        commits: figures.commits.len(),
        first: exact(points[0].value),
        latest: exact(last.value.exp()),
        noise: (points.len() - figures.debuts.len() >= FIGURES_FOR_NOISE).then_some(course.noise),
        change,
        over_budget: budget.is_some_and(|budget| change * better.sign() > budget),
        shifts,
        points,
    }
}
