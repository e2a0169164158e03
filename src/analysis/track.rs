//! One metric's records as a series, with the rebaselines and changes of setup that can explain its steps.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::timeline::Position;
use crate::model::{BaselineState, Cause, History, Kind, Record, Shift};
use crate::stats::{Observation, Step, TrendFit, median};

/// A rebaseline within this many commits of a step accepts the step. A later rebaseline merely
/// hides it.
const COMMITS_TO_ACCEPT: u32 = 3;
/// A change of setup is not reported if it moves the level by less than this, or by less than three
/// standard deviations.
const NOTABLE: f64 = 0.01;

/// A track's figures, prepared for [`TrendFit`].
#[derive(Default)]
pub struct Observations {
    /// There is one observation for each commit and setup.
    pub observations: Vec<Observation>,
    /// The commit at each position of the series.
    pub commits: Vec<u32>,
    /// Each setup's first observation, and a record of it.
    first_of_setup: Vec<(usize, Record)>,
    /// The positions at which the baseline moved, and by how much. The amount is `None` if a reason
    /// was given instead.
    rebaselines: Vec<(u32, Option<f64>)>,
}

impl Observations {
    /// Builds the series from records in any order.
    pub fn of(mut records: Vec<Record>, places: &[Position]) -> Self {
        let place = |record: &Record| places[record.run as usize];
        records.sort_unstable_by_key(|record| (place(record).commit, place(record).setup));
        let visits = records.chunk_by(|a, b| {
            (place(a).commit, place(a).setup) == (place(b).commit, place(b).setup)
        });
        let visitors: Vec<u32> = visits.map(|visit| place(&visit[0]).setup).collect();
        let known = visitors.iter().collect::<BTreeSet<_>>().len();
        // If most cards measure only one commit, as in a cloud, their levels cannot be estimated.
        // Differences between cards are then treated as noise.
        let cards_rarely_repeat = 2 * known > visitors.len() && known > 3;
        let setup_of = |record: &Record| {
            (
                if cards_rarely_repeat {
                    place(record).setup_of_any_card
                } else {
                    place(record).setup
                },
                record.method,
            )
        };
        records.sort_by_key(|record| (place(record).commit, setup_of(record), record.run));

        let mut figures = Self::default();
        // Each setup's last baseline, since the cards of a pool have one each.
        let mut setups: IndexMap<_, Option<f32>> = IndexMap::new();
        for alike in records
            .chunk_by(|a, b| (place(a).commit, setup_of(a)) == (place(b).commit, setup_of(b)))
        {
            let (first, commit) = (alike[0], place(&alike[0]).commit);
            if figures.commits.last() != Some(&commit) {
                figures.commits.push(commit);
            }
            let at = figures.commits.len() as u32 - 1;
            let slot = setups.entry(setup_of(&first));
            let setup = slot.index();
            if setup == figures.first_of_setup.len() {
                figures
                    .first_of_setup
                    .push((figures.observations.len(), first));
            }
            let last = slot.or_default();
            for record in alike {
                match record.baseline {
                    BaselineState::Unknown => {}
                    BaselineState::At(now) => {
                        let previous = last.replace(now);
                        if let Some(previous) = previous
                            && previous != now
                        {
                            figures
                                .rebaselines
                                .push((at, Some((now - previous).into())));
                        }
                    }
                    BaselineState::Moved(by) => figures.rebaselines.push((at, Some(by.into()))),
                    BaselineState::Vouched => figures.rebaselines.push((at, None)),
                }
            }
            let value = match alike {
                [only] => only.value,
                _ => median(&alike.iter().map(|record| record.value).collect::<Vec<_>>()),
            };
            figures.observations.push(Observation {
                at,
                setup: setup as u32,
                value: value.ln(),
            });
        }
        figures
    }

    /// How many figures have an earlier one on their setup.
    pub fn repeats(&self) -> usize {
        self.observations.len() - self.first_of_setup.len()
    }

    /// Whether a rebaseline accepted a step, by moving at least half as far or by giving a reason.
    pub fn accepts(&self, step: &Step) -> bool {
        self.rebaselines.iter().any(|(at, moved)| {
            (step.before + 1..=step.after + COMMITS_TO_ACCEPT).contains(at)
                && moved.is_none_or(|by| by / step.size >= 0.5)
        })
    }

    /// Builds the [`Shift`] for a change of `size` between two positions.
    pub fn shift(
        &self,
        kind: Kind,
        (from, to): (u32, u32),
        size: f64,
        cause: Option<Cause>,
    ) -> Shift {
        Shift {
            kind,
            from: self.commits[from as usize],
            to: self.commits[to as usize],
            change: size.exp_m1(),
            cause,
        }
    }

    /// The jumps that came with a new setup.
    pub fn changes_of_setup(
        &self,
        fit: &TrendFit,
        history: &History,
    ) -> impl Iterator<Item = Shift> {
        self.first_of_setup
            .iter()
            .skip(1)
            .filter_map(move |&(index, new)| {
                let (then, now) = (self.observations[index - 1], self.observations[index]);
                let size = fit.offsets[now.setup as usize] - fit.offsets[then.setup as usize];
                let old = self.first_of_setup[then.setup as usize].1;
                let (a, b) = (
                    &history.runs[old.run as usize],
                    &history.runs[new.run as usize],
                );
                let cause = if old.method != new.method {
                    Cause::Method
                } else if !a.clocks.comparable(b.clocks) {
                    Cause::Clocks
                } else if a.runner.card != b.runner.card {
                    Cause::Card
                } else if a.runner.driver != b.runner.driver {
                    Cause::Driver
                } else if a.runner.power_limit_w != b.runner.power_limit_w {
                    Cause::PowerLimit
                } else {
                    Cause::Clocks
                };
                (size.abs() >= NOTABLE.max(3.0 * fit.noise))
                    .then(|| self.shift(Kind::Step, (then.at, now.at), size, Some(cause)))
            })
    }
}
