//! The order of a night's work: tonight's commit, the leads, and then the last release.

use std::collections::{BTreeMap, HashMap};

use super::lead::{self, Lead, Task};
use super::surroundings::{self, Surroundings};
use super::{Bump, Culprit, Slowdown, State, Stop, Trial, Trials, Version, Watch};
use crate::model::text::short_commit;
use crate::model::{MetricId, Outcome, Report, Verdict};

/// The commits that a night is about.
#[derive(Debug, Clone)]
pub struct Tonight {
    pub head: String,
    /// An ancestor of it, or itself.
    pub base: String,
    /// The last release before that.
    pub release: Option<String>,
}

/// What came of a night, beside what the watch now knows.
#[derive(Debug, Clone, Default)]
pub struct Night {
    pub watch: Watch,
    /// The keys of the culprits that were accepted or fixed before it began.
    pub settled_before: Vec<String>,
    /// The number of its paired checks.
    pub trials: usize,
    /// Why it ended with work left.
    pub stop: Option<Stop>,
    /// The slowdowns that are still being searched for, worst first.
    pub pending: Vec<Slowdown>,
    /// What could not be settled.
    pub doubts: Vec<String>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl Night {
    pub fn outcome(&self) -> Outcome {
        let is_open = self
            .watch
            .culprits
            .iter()
            .any(|it| it.state() == State::Open);
        match self.stop {
            Some(Stop::Cancelled) => Outcome::Cancelled,
            _ if is_open || !self.pending.is_empty() => Outcome::Regression,
            Some(Stop::Broken(_)) => Outcome::Broken,
            Some(_) => Outcome::Unfit,
            None if !self.errors.is_empty() => Outcome::Broken,
            None if !self.doubts.is_empty() => Outcome::Unfit,
            None => Outcome::Pass,
        }
    }
}

/// A night in progress.
pub(super) struct Keeper<'a> {
    pub trials: &'a mut dyn Trials,
    pub night: Night,
}

/// Keeps one night's watch.
pub fn keep(watch: Watch, tonight: &Tonight, trials: &mut dyn Trials) -> Night {
    let settled = watch.culprits.iter().filter(|it| it.state() != State::Open);
    let settled_before = settled.map(|it| it.key.clone()).collect();
    let mut keeper = Keeper {
        trials,
        night: Night {
            watch,
            settled_before,
            ..Night::default()
        },
    };
    let stop = keeper.work(tonight).err();
    let mut pending = Vec::new();
    for lead in keeper
        .night
        .watch
        .leads
        .iter()
        .filter(|it| it.refines.is_none())
    {
        let unexplained = lead
            .slowdowns
            .iter()
            .filter(|it| keeper.is_unexplained(&lead.line, it));
        pending
            .extend(unexplained.map(|it| it.of_size(it.size - keeper.known(&lead.line, &it.id))));
    }
    pending.sort_by(|a, b| a.id.cmp(&b.id).then(b.size.total_cmp(&a.size)));
    pending.dedup_by(|a, b| a.id == b.id);
    pending.sort_by(|a, b| b.size.total_cmp(&a.size));
    Night {
        stop,
        pending,
        ..keeper.night
    }
}

impl Keeper<'_> {
    fn work(&mut self, tonight: &Tonight) -> Result<(), Stop> {
        let watch = &mut self.night.watch;
        watch.start.get_or_insert(tonight.base.clone());
        // With no new commit, only what it runs on can have moved, and that can wait for the unfinished work.
        let is_unfinished = !watch.leads.is_empty() || watch.audited != watch.examined;
        if tonight.base != tonight.head || watch.examined.is_none() || !is_unfinished {
            self.examine(tonight)?;
            self.trials.save(&self.night.watch)?;
        }
        self.follow_leads()?;
        if self.night.watch.audited.as_ref() != Some(&tonight.head) {
            self.audit(tonight)?;
            self.night.watch.audited = Some(tonight.head.clone());
            self.trials.save(&self.night.watch)?;
        }
        self.follow_leads()
    }

    fn follow_leads(&mut self) -> Result<(), Stop> {
        loop {
            let leads = &self.night.watch.leads;
            let by_rank = |a: &usize, b: &usize| {
                leads[*a]
                    .rank()
                    .partial_cmp(&leads[*b].rank())
                    .unwrap_or(a.cmp(b))
            };
            let Some(first) = (0..leads.len()).max_by(by_rank) else {
                return Ok(());
            };
            let lead = leads[first].clone();
            // A force push may have taken its commits away.
            let (earlier, later) = lead.ends();
            if !self.trials.line(&earlier.commit, &later.commit).is_empty() {
                self.follow(&lead)?;
            }
            self.night.watch.leads.remove(first);
            self.trials.save(&self.night.watch)?;
        }
    }

    pub(super) fn run(&mut self, trial: &Trial) -> Result<Report, Stop> {
        let report = self.trials.run(trial)?;
        self.night.trials += 1;
        Ok(report)
    }

    /// What the known culprits add to a metric's score along a line.
    pub(super) fn known(&self, line: &[Version], id: &MetricId) -> f64 {
        self.night
            .watch
            .culprits
            .iter()
            .map(|it| it.share_in(line, id))
            .sum()
    }

    /// Compares the ends of a line, and gives the slowdowns that go beyond those of the known culprits.
    pub(super) fn compare(
        &mut self,
        line: &[Version],
        only: &[Slowdown],
        is_nightly: bool,
    ) -> Result<(Report, Vec<Slowdown>), Stop> {
        let allowed = |keeper: &Self, id: &MetricId| keeper.known(line, id).max(0.0);
        let blamed = self
            .night
            .watch
            .culprits
            .iter()
            .flat_map(|it| &it.slowdowns);
        let raised = blamed.filter(|it| allowed(self, &it.id) > 0.0).chain(only);
        let thresholds =
            BTreeMap::from_iter(raised.map(|it| it.threshold_at(allowed(self, &it.id) + it.limit)));
        let (earlier, later) = (&line[0], &line[line.len() - 1]);
        let report = self.run(&Trial {
            earlier,
            later,
            only,
            thresholds,
            explains: false,
            is_nightly,
        })?;
        let slowdowns = report
            .results
            .iter()
            .filter_map(|it| Slowdown::of(it, allowed(self, &it.id)))
            .collect();
        Ok((report, slowdowns))
    }

    /// Compares tonight's commit with the last one that was examined.
    fn examine(&mut self, Tonight { head, base, .. }: &Tonight) -> Result<(), Stop> {
        let commits = self.trials.line(base, head);
        let line = lead::of_commits(&commits);
        let (report, slowdowns) = self.compare(&line, &[], true)?;
        self.night.errors.extend(report.errors.iter().cloned());
        self.night.warnings.extend(report.warnings.iter().cloned());
        if !report.is_settled() && slowdowns.is_empty() {
            self.night.doubts.push(format!(
                "nothing was settled between {} and {}",
                short_commit(base),
                short_commit(head)
            ));
        }
        // While a benchmark fails, the last commit on which it ran stays the base.
        let has_failed = report
            .results
            .iter()
            .any(|it| it.verdict == Verdict::Failed && it.value.is_none());
        let has_figures = report.results.iter().any(|it| it.value.is_some());
        let is_base_broken = report.results.iter().all(|it| it.against.is_none());
        if !has_failed
            && (report.is_settled() || !slowdowns.is_empty() || has_figures && is_base_broken)
        {
            self.night.watch.examined = Some(head.clone());
        }
        let gains = self.gains(|it| it.gain_in(&report, self.known(&line, &it.id)));
        self.credit(gains, &commits[1..], head);
        if line.len() > 1 {
            self.start_search(&line, slowdowns, 0, None);
        }
        self.look_around(head, &report);
        Ok(())
    }

    /// Compares tonight's commit with the last release, or else with the start, so that small steps add up.
    fn audit(
        &mut self,
        Tonight {
            head,
            base,
            release,
        }: &Tonight,
    ) -> Result<(), Stop> {
        let watch = &self.night.watch;
        let release = release
            .clone()
            .filter(|it| watch.unusable_release.as_ref() != Some(it));
        let Some(anchor) = release
            .clone()
            .or(watch.start.clone())
            .filter(|it| it != base || base == head)
        else {
            return Ok(());
        };
        let line = lead::of_commits(&self.trials.line(&anchor, head));
        if line.len() < 2 {
            // The start is gone with a force push, or nothing has been committed since.
            self.night.watch.start = Some(head.clone());
            return Ok(());
        }
        let (report, slowdowns) = self.compare(&line, &[], false)?;
        let runs_here = report.results.iter().any(|it| it.value.is_some());
        if runs_here && report.results.iter().all(|it| it.against.is_none()) {
            let anchor = short_commit(&anchor);
            self.night.warnings.push(format!("{anchor} has no benchmark that runs here, so small steps are added up from a later commit"));
            match release {
                Some(_) => self.night.watch.unusable_release = release,
                None => self.night.watch.start = Some(head.clone()),
            }
        }
        self.start_search(&line, slowdowns, 0, None);
        Ok(())
    }

    /// Looks for packages and drivers that have moved since the last night, with no commit.
    fn look_around(&mut self, head: &str, report: &Report) {
        let last = self.night.watch.last_night.take();
        let now = Surroundings::of(head, report, last.as_ref());
        for culprit in self
            .night
            .watch
            .culprits
            .iter_mut()
            .filter(|it| !it.is_in_code())
        {
            if culprit
                .package
                .as_ref()
                .is_some_and(|it| now.version_of(&it.name) == Some(&it.good))
            {
                culprit.fixed_at.get_or_insert(head.into());
            }
        }
        if let Some(last) = last {
            self.suspect_what_moved(head, report, [&last, &now]);
        }
        self.night.watch.last_night = Some(now);
    }

    fn suspect_what_moved(&mut self, head: &str, report: &Report, [last, now]: [&Surroundings; 2]) {
        let mut old = last.moved_packages(now, report);
        let mut untestable = Vec::from_iter(last.bump(now, Bump::DRIVER));
        old.retain(|package| {
            let obstacle = self.trials.obstacle_to_pin(package);
            untestable.extend(obstacle.as_ref().and(last.bump(now, &package.name)));
            let warning = obstacle
                .as_ref()
                .map(|why| format!("{} has moved, and cannot be put back: {why}", package.name));
            self.night.warnings.extend(warning);
            obstacle.is_none()
        });
        let shifts = last.shifts(now, report).filter(|_| !untestable.is_empty());
        if let (None, Some(Bump { name, good, bad })) = (&shifts, untestable.first()) {
            let warning = format!(
                "{name} went from {good} to {bad}, and no figure of the same commit on this card shows what that did"
            );
            self.night.warnings.push(warning);
        }
        let mut shifts = shifts.unwrap_or_default();
        let gain_of = |it: &Slowdown| {
            shifts
                .iter()
                .find(|shift| shift.id == it.id)
                .map(|shift| -shift.size)
        };
        self.credit(
            self.gains(|it| gain_of(it).filter(|gain| *gain > it.limit / 2.0)),
            &[],
            head,
        );
        shifts.retain(|it| it.size > it.limit);
        let suspect =
            (!shifts.is_empty()).then(|| surroundings::suspect(head, &untestable, shifts));
        if old.is_empty() {
            suspect.into_iter().for_each(|it| self.blame(it));
        } else {
            let task = Task::Moved {
                suspect: suspect.map(Box::new),
            };
            self.night
                .watch
                .leads
                .push(Lead::new(lead::of_packages(head, &old), Vec::new(), task));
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
            .filter(|it| it.fixed_at.is_none());
        standing
            .flat_map(|it| &it.slowdowns)
            .filter_map(|it| Some((it.id.clone(), gain_of(it)?)))
            .collect()
    }

    /// Sets gains against the culprits: first those that the new commits name, and then those whose size fits best.
    pub(super) fn credit(
        &mut self,
        mut gains: HashMap<MetricId, f64>,
        new_commits: &[String],
        head: &str,
    ) {
        if gains.is_empty() {
            return;
        }
        let messages: String = new_commits
            .iter()
            .map(|it| self.trials.describe(it).message)
            .collect();
        let misfit = |culprit: &Culprit| {
            let is_named = [&culprit.key]
                .into_iter()
                .chain(&culprit.commit)
                .any(|it| messages.contains(it.get(..7).unwrap_or(it)));
            let worst = &culprit.slowdowns[0];
            (
                !is_named,
                (worst.size - worst.recovered - gains.get(&worst.id).unwrap_or(&0.0)).abs(),
            )
        };
        let is_final = self.night.watch.examined.as_deref() == Some(head);
        let mut standing = Vec::from_iter(
            self.night
                .watch
                .culprits
                .iter_mut()
                .filter(|it| it.fixed_at.is_none()),
        );
        standing.sort_by(|a, b| {
            misfit(a)
                .partial_cmp(&misfit(b))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        for culprit in standing {
            let mut slowdowns = culprit.slowdowns.clone();
            for slowdown in &mut slowdowns {
                if let Some(gain) = gains
                    .get_mut(&slowdown.id)
                    .filter(|it| **it > slowdown.limit / 2.0)
                {
                    let share = gain.min(slowdown.size - slowdown.recovered);
                    slowdown.recovered += share;
                    *gain -= share;
                }
            }
            if slowdowns
                .iter()
                .all(|it| it.size - it.recovered <= it.limit.min(it.size / 2.0))
            {
                culprit.fixed_at = Some(head.into());
            } else if is_final {
                // Otherwise tomorrow's check has the same base, and would count this gain again.
                culprit.slowdowns = slowdowns;
            }
        }
    }
}
