//! One metric's records as a series, with the rebaselines and changes of setup that can explain its steps.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::timeline::Position;
use super::{BaselineState, Cause, History, Kind, Record, Shift};
use crate::stats::{Observation, Step, TrendFit, median};

/// A rebaseline within this many commits of a step accepts the step. A later rebaseline merely
/// hides it.
const COMMITS_TO_ACCEPT: u32 = 3;
/// A change of setup is not reported if it moves the level by less than this, or by less than three
/// standard deviations.
const NOTABLE: f64 = 0.01;
/// A setup's level is not trusted for a finding until it has this many figures.
const FIGURES_FOR_LEVEL: usize = 2;

/// How one metric moved when a new setup first measured it.
pub struct SetupChange {
    /// The new setup's number, which all metrics share.
    pub setup: u32,
    /// The index of its first figure in the series.
    pub first_figure: usize,
    /// The difference of the levels' logarithms.
    pub size: f64,
    /// The move as a shift that the setup explains.
    pub shift: Shift,
    /// Whether a step at this commit would go unseen, and no rebaseline accepted one.
    pub may_hide_step: bool,
}

impl SetupChange {
    /// Whether the move is worth listing, in a series with this much noise.
    pub fn is_notable(&self, noise: f64) -> bool {
        self.size.abs() >= NOTABLE.max(3.0 * noise)
    }
}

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
    /// The same for each setup's first baseline, against the last baseline of any setup.
    first_baselines: Vec<(u32, Option<f64>)>,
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
        let mut last_of_any_setup: Option<f32> = None;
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
                        if previous.is_none()
                            && let Some(other) = last_of_any_setup
                        {
                            figures
                                .first_baselines
                                .push((at, Some((now - other).into())));
                        }
                        last_of_any_setup = Some(now);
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
    pub fn accepts(&self, step: &Shift) -> bool {
        let position = |commit| {
            self.commits
                .partition_point(|it| *it <= commit)
                .saturating_sub(1) as u32
        };
        let step = Step {
            before: position(step.from),
            after: position(step.to),
            size: step.change.ln_1p(),
        };
        is_accepted(&step, &self.rebaselines)
    }

    /// The steps of a fit, as shifts with no cause.
    pub fn steps_of<'a>(&'a self, fit: &'a TrendFit) -> impl Iterator<Item = Shift> + 'a {
        fit.steps
            .iter()
            .map(|it| self.shift(Kind::Step, (it.before, it.after), it.size, None))
    }

    /// A fit of what is left once some steps are taken out.
    pub fn fit_without(&self, steps: &[Shift]) -> TrendFit {
        let level = |it: &Observation| {
            let before = steps
                .iter()
                .filter(|step| step.to <= self.commits[it.at as usize]);
            Observation {
                value: it.value - before.map(|step| step.change.ln_1p()).sum::<f64>(),
                ..*it
            }
        };
        TrendFit::of(&Vec::from_iter(self.observations.iter().map(level)))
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

    /// The move that came with each setup after the first.
    pub fn changes_of_setup(
        &self,
        fit: &TrendFit,
        history: &History,
        places: &[Position],
    ) -> Vec<SetupChange> {
        let mut changes = Vec::new();
        for &(index, new) in self.first_of_setup.iter().skip(1) {
            let (then, now) = (self.observations[index - 1], self.observations[index]);
            let size = fit.offsets[now.setup as usize] - fit.offsets[then.setup as usize];
            let old = self.first_of_setup[then.setup as usize].1;
            let step = Step {
                before: then.at,
                after: now.at,
                size,
            };
            // Another power limit moves only the metrics that reach it, so the others prove nothing.
            let power_limit =
                |record: Record| history.runs[record.run as usize].runner.power_limit_w;
            changes.push(SetupChange {
                setup: places[new.run as usize].setup,
                first_figure: index,
                size,
                shift: self.shift(
                    Kind::Step,
                    (then.at, now.at),
                    size,
                    Some(cause(old, new, history)),
                ),
                may_hide_step: power_limit(old) == power_limit(new)
                    && self.is_replacement(index)
                    && !is_accepted(&step, &self.rebaselines)
                    && !is_accepted(&step, &self.first_baselines),
            });
        }
        changes
    }

    /// Whether the setup that starts at `index` took over from all earlier ones, and both levels are
    /// known. If an earlier setup measured this commit or a later one, it would show a step itself.
    fn is_replacement(&self, index: usize) -> bool {
        let (before, after) = self.observations.split_at(index);
        let (then, now) = (before[index - 1], after[0]);
        let has_level = |figures: &[Observation], setup: u32| {
            figures.iter().filter(|it| it.setup == setup).count() >= FIGURES_FOR_LEVEL
        };
        then.at < now.at
            && after.iter().all(|it| it.setup >= now.setup)
            && has_level(before, then.setup)
            && has_level(after, now.setup)
    }
}

fn is_accepted(step: &Step, rebaselines: &[(u32, Option<f64>)]) -> bool {
    rebaselines.iter().any(|(at, moved)| {
        (step.before + 1..=step.after + COMMITS_TO_ACCEPT).contains(at)
            && moved.is_none_or(|by| by / step.size >= 0.5)
    })
}

/// What differs between the setups of two records.
pub fn cause(old: Record, new: Record, history: &History) -> Cause {
    let a = &history.runs[old.run as usize];
    let b = &history.runs[new.run as usize];
    let [then, now] = [old, new].map(|it| &history.methods[it.method as usize]);
    if then.1 != now.1 {
        Cause::Workload
    } else if then != now {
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
    }
}
