//! Closes the culprits that later commits have undone.

use std::collections::HashMap;

use super::culprit::Gain;
use super::night::{Keeper, Purpose};
use super::{Culprit, Slowdown, State, Stop, Version};
use crate::gate::constants::GAIN_OVER_MARGIN;
use crate::model::{MetricId, Report, Verdict};

/// A message names a commit by at least this many digits.
const SHORTEST_ID: usize = 7;

impl Keeper<'_> {
    /// Sets aside what has happened on commits that do not lead to this one.
    pub(super) fn forget_other_branches(&mut self, head: &str) {
        for culprit in &mut self.night.watch.culprits {
            culprit.is_gone =
                culprit.is_in_code() && !self.trials.leads_to(&culprit.to.commit, head);
            if !culprit.is_gone {
                culprit
                    .gains
                    .retain(|it| self.trials.leads_to(&it.commit, head));
                culprit
                    .fixed_at
                    .take_if(|it| !self.trials.leads_to(it, head));
            }
        }
    }

    /// Pairs each commit that names a standing culprit, as a revert does, with its parent.
    pub(super) fn try_reverts(&mut self, line: &[Version]) -> Result<(), Stop> {
        let is_standing = |it: &&Culprit| it.state() != State::Fixed && it.commit.is_some();
        if !self.night.watch.culprits.iter().any(|it| is_standing(&it)) {
            return Ok(());
        }
        for pair in line.windows(2) {
            let (commit, described) = (&pair[1].commit, self.trials.describe(&pair[1].commit));
            let merged = described
                .branches
                .iter()
                .flat_map(|it| &it[1..])
                .map(|it| self.trials.describe(it).message);
            let messages = described.message.clone() + &merged.collect::<String>();
            let is_named = |it: &&Culprit| {
                let is_tried =
                    it.to == pair[1] || it.gains.iter().any(|gain| gain.commit == *commit);
                !is_tried
                    && it.commit.iter().chain([&it.key]).any(|id| {
                        id.get(..SHORTEST_ID)
                            .is_some_and(|id| messages.contains(id))
                    })
            };
            for culprit in Vec::from_iter(
                self.night
                    .watch
                    .culprits
                    .iter()
                    .filter(is_standing)
                    .filter(is_named)
                    .cloned(),
            ) {
                let (report, _) = self.compare(
                    pair,
                    culprit.slowdowns.iter().map(Slowdown::selected).collect(),
                    &[],
                    Purpose::Gains,
                )?;
                self.credit(
                    self.gains(|it| it.gain_in(&report, self.known(pair, &it.id))),
                    commit,
                    Some(&culprit.key),
                );
                self.trials.save(&self.night.watch)?;
            }
        }
        Ok(())
    }

    /// Looks for what has undone a line's culprits within the line itself, where they add up to more than its slowdowns.
    pub(super) fn try_later_commits(
        &mut self,
        line: &[Version],
        totals: &[Slowdown],
    ) -> Result<(), Stop> {
        self.try_reverts(line)?;
        for total in totals {
            let is_to_blame =
                |it: &Version| {
                    self.night.watch.culprits.iter().any(|culprit| {
                        culprit.to == *it && culprit.slowdown_of(&total.id).is_some()
                    })
                };
            let first = (1..line.len() - 1).find(|it| is_to_blame(&line[*it]));
            if let Some(first) =
                first.filter(|_| self.known(line, &total.id) - total.size > total.limit)
            {
                let rest = &line[first..];
                let (report, _) =
                    self.compare(rest, vec![total.selected()], &[], Purpose::Gains)?;
                self.credit(
                    self.gains(|it| it.gain_in(&report, self.known(rest, &it.id))),
                    &rest[rest.len() - 1].commit,
                    None,
                );
            }
        }
        Ok(())
    }

    /// Keeps the gains of a nightly check's other metrics, and tells of the open culprits that it can no longer close.
    pub(super) fn note_speedups(&mut self, report: &Report, head: &str) {
        let watch = &mut self.night.watch;
        let standing = Vec::from_iter(
            watch
                .culprits
                .iter()
                .filter(|it| it.state() != State::Fixed),
        );
        for finding in report
            .results
            .iter()
            .filter(|it| it.verdict == Verdict::Improved)
        {
            let is_new = watch
                .speedups
                .iter()
                .all(|it| it.id != finding.id || it.commit != head);
            let (low, high) = finding.interval.unwrap_or_default();
            if is_new
                && (low + high).abs() >= GAIN_OVER_MARGIN * (high - low)
                && standing
                    .iter()
                    .all(|it| it.slowdown_of(&finding.id).is_none())
            {
                let size = finding.change.unwrap_or_default().ln_1p().abs();
                watch.speedups.push(Gain {
                    commit: head.into(),
                    id: finding.id.clone(),
                    size,
                });
            }
        }
        for culprit in standing.iter().filter(|it| it.state() == State::Open) {
            let is_unmeasured = |it: &&Slowdown| {
                report
                    .results
                    .iter()
                    .all(|finding| !finding.id.covers(&it.id))
            };
            if let Some(Slowdown { id, .. }) = culprit.slowdowns.iter().find(is_unmeasured) {
                self.night.warnings.push(format!(
                    "{id} is no longer measured, so only `history accept` can close {}",
                    culprit.name()
                ));
            }
        }
    }

    /// How much better each metric of a standing culprit has become.
    pub(super) fn gains(
        &self,
        gain_of: impl Fn(&Slowdown) -> Option<f64>,
    ) -> HashMap<MetricId, f64> {
        let standing = self
            .night
            .watch
            .culprits
            .iter()
            .filter(|it| it.state() != State::Fixed);
        standing
            .flat_map(|it| &it.slowdowns)
            .filter_map(|it| Some((it.id.clone(), gain_of(it)?)))
            .collect()
    }

    /// Sets a commit's gains against the culprit that it names. With none, those go first whose size fits, and of these the open ones.
    pub(super) fn credit(
        &mut self,
        mut gains: HashMap<MetricId, f64>,
        commit: &str,
        named: Option<&str>,
    ) {
        let rank = |culprit: &Culprit| {
            let worst = &culprit.slowdowns[0];
            let misfit = (culprit.rest_of(worst) - gains.get(&worst.id).unwrap_or(&0.0)).abs();
            (misfit > worst.limit, culprit.state(), (misfit * 1e6) as u64)
        };
        let is_meant =
            |it: &&mut Culprit| it.state() != State::Fixed && named.is_none_or(|key| key == it.key);
        let mut standing = Vec::from_iter(self.night.watch.culprits.iter_mut().filter(is_meant));
        standing.sort_by_key(|it| rank(it));
        for culprit in standing {
            let share = |it: &Slowdown| {
                gains
                    .get(&it.id)
                    .filter(|gain| **gain > it.limit / 2.0)
                    .map_or(0.0, |gain| gain.min(culprit.rest_of(it)))
            };
            let is_undone = culprit
                .slowdowns
                .iter()
                .all(|it| culprit.rest_of(it) - share(it) <= it.limit.min(it.size / 2.0));
            // What is left of one that is undone is noise, and no allowance for later commits.
            let won = |it: &Slowdown| Gain {
                commit: commit.into(),
                id: it.id.clone(),
                size: if is_undone {
                    culprit.rest_of(it)
                } else {
                    share(it)
                },
            };
            for gain in Vec::from_iter(culprit.slowdowns.iter().map(won).filter(|it| it.size > 0.0))
            {
                gains
                    .entry(gain.id.clone())
                    .and_modify(|it| *it -= gain.size);
                culprit.gains.push(gain);
            }
            culprit.fixed_at = is_undone.then(|| commit.into());
        }
    }
}
