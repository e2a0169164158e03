//! Sorts recorded runs by commit, and groups them by setup.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::{Origin, Runner};
use crate::model::{Clocks, Commit};

/// The order of the commits, and the position of each run.
pub struct Timeline {
    /// Each commit's id, or the time of a run without one.
    pub commits: IndexSet<String>,
    /// The position of each run, in the order given.
    pub runs: Vec<Position>,
}

/// One run's commit and setup.
#[derive(Debug, Clone, Copy)]
pub struct Position {
    /// An index into the commits.
    pub commit: u32,
    /// A number shared by runs with the same card, driver, power limit and clock state.
    pub setup: u32,
    /// A number shared by runs that differ at most in their card.
    pub setup_of_any_card: u32,
}

impl Timeline {
    /// Orders runs by `lineage` (git's commits, parents first), then by commit date. The time of
    /// measurement only breaks ties, because jobs overtake each other and old commits may be
    /// measured late. Those of the `others` that git knows get a place too.
    pub fn new<'a>(
        runs: &'a [Origin],
        lineage: &[Commit],
        others: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let mut latest = "";
        let mut known = HashMap::new();
        for (rank, commit) in lineage.iter().enumerate() {
            // A wrong clock can date a commit before its parent.
            latest = latest.max(&commit.time);
            known.insert(commit.id.as_str(), (latest, rank + 1));
        }
        fn name(run: &Origin) -> &str {
            run.commit.as_deref().unwrap_or(&run.time)
        }
        let mut order: IndexMap<&str, ((&str, usize), &str)> = IndexMap::new();
        for run in runs {
            let dated = (run.committed.as_deref().unwrap_or(&run.time), 0);
            let key = (
                known.get(name(run)).copied().unwrap_or(dated),
                run.time.as_str(),
            );
            order
                .entry(name(run))
                .and_modify(|first| *first = key.min(*first))
                .or_insert(key);
        }
        for id in others {
            if let Some(key) = known.get(id) {
                order.entry(id).or_insert((*key, ""));
            }
        }
        order.sort_by(|a, a_key, b, b_key| (a_key, a).cmp(&(b_key, b)));

        let mut setups = Setups::default();
        let place = |run: &Origin| Position {
            commit: order
                .get_index_of(name(run))
                .expect("every run is in the order") as u32,
            setup: setups.number(run.runner.clone(), run.clocks),
            setup_of_any_card: setups.number(
                Runner {
                    card: None,
                    ..run.runner.clone()
                },
                run.clocks,
            ),
        };
        Self {
            runs: runs.iter().map(place).collect(),
            commits: order.keys().map(|&name| name.into()).collect(),
        }
    }

    /// A commit's index, if it has one.
    pub fn place_of(&self, commit: &str) -> Option<u32> {
        self.commits.get_index_of(commit).map(|it| it as u32)
    }
}

#[derive(Default)]
struct Setups {
    seen: HashMap<Runner, Vec<(Clocks, u32)>>,
    count: u32,
}

impl Setups {
    fn number(&mut self, runner: Runner, clocks: Clocks) -> u32 {
        let states = self.seen.entry(runner).or_default();
        // Unknown clocks are comparable with any state, but must not merge two states that differ.
        let is_alike = |seen: Clocks| {
            seen.comparable(clocks) && (seen == Clocks::Unknown) == (clocks == Clocks::Unknown)
        };
        if let Some((_, number)) = states.iter().find(|(seen, _)| is_alike(*seen)) {
            return *number;
        }
        self.count += 1;
        states.push((clocks, self.count));
        self.count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(commit: &str, committed: &str, time: &str) -> Origin {
        Origin {
            commit: Some(commit.into()),
            committed: Some(committed.into()),
            time: time.into(),
            ..Origin::default()
        }
    }

    #[test]
    fn ancestry_outranks_dates_and_dates_outrank_the_time_of_measuring() {
        let runs = [
            run("child", "1", "5"),
            run("unknown", "0", "9"),
            run("parent", "2", "8"),
            run("child", "1", "7"),
        ];
        assert_eq!(
            Vec::from_iter(Timeline::new(&runs, &[], []).commits),
            ["unknown", "child", "parent"]
        );
        let commit = |id: &str, time: &str| Commit {
            id: id.into(),
            time: time.into(),
            subject: String::new(),
        };
        let timeline = Timeline::new(&runs, &[commit("parent", "2"), commit("child", "1")], []);
        assert_eq!(
            timeline
                .runs
                .iter()
                .map(|place| place.commit)
                .collect::<Vec<_>>(),
            [2, 0, 1, 2]
        );
    }
}
