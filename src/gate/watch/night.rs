//! The order of a night's work: tonight's commit, the leads, and then the last release.

use std::collections::BTreeMap;

use super::lead;
use super::{Slowdown, State, Stop, Trial, Trials, Version, Watch};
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

/// What a comparison of a line's ends is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Nightly,
    Slowdowns,
    /// Gains, as well as slowdowns.
    Gains,
}

/// A night in progress.
pub(super) struct Keeper<'a> {
    pub trials: &'a mut dyn Trials,
    pub night: Night,
    /// The slowdowns of the packages that have gone back to their good versions tonight.
    pub taken_back: Vec<Slowdown>,
}

/// Keeps one night's watch.
pub fn keep(watch: Watch, tonight: &Tonight, trials: &mut dyn Trials) -> Night {
    let settled = watch.culprits.iter().filter(|it| it.state() != State::Open);
    let settled_before = settled.map(|it| it.key.clone()).collect();
    let mut keeper = Keeper {
        trials,
        taken_back: Vec::new(),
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
        .chain(&keeper.night.watch.postponed)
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
        self.forget_other_branches(&tonight.head);
        let watch = &mut self.night.watch;
        if watch.examined.is_none() {
            watch.examined = Some(tonight.base.clone());
            self.trials.save(watch)?;
        }
        watch.leads.append(&mut watch.postponed);
        // With no new commit, only what it runs on can have moved, and that can wait for the unfinished work.
        let is_unfinished = !watch.leads.is_empty() || watch.audited != watch.examined;
        if tonight.base != tonight.head || watch.last_night.is_none() || !is_unfinished {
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
            if self.trials.leads_to(&earlier.commit, &later.commit) {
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

    /// What the known culprits add to a metric's score along a line. One that only undoes a speedup there adds nothing.
    pub(super) fn known(&self, line: &[Version], id: &MetricId) -> f64 {
        let watch = &self.night.watch;
        let added: f64 = watch.culprits.iter().map(|it| it.share_in(line, id)).sum();
        let speedups = watch.speedups.iter().filter(|it| it.is_within(line, id));
        added - speedups.map(|it| it.size).sum::<f64>().min(added.max(0.0))
    }

    /// Compares the ends of a line, and gives the slowdowns that go beyond those of the known culprits.
    pub(super) fn compare(
        &mut self,
        line: &[Version],
        only: Vec<(MetricId, bool)>,
        limits: &[Slowdown],
        purpose: Purpose,
    ) -> Result<(Report, Vec<Slowdown>), Stop> {
        let culprits = self.night.watch.culprits.clone();
        let within = Vec::from_iter(
            culprits
                .iter()
                .filter(|it| it.fixed_at.is_none() && line[1..].contains(&it.to)),
        );
        // The culprits' sizes are estimates, whose errors must not add up to a slowdown.
        let allowed = |keeper: &Self, id: &MetricId| {
            let margins = within
                .iter()
                .filter_map(|it| it.slowdown_of(id))
                .map(|it| it.margin.powi(2));
            let known = keeper.known(line, id);
            if known > 0.0 {
                known + margins.sum::<f64>().sqrt()
            } else {
                0.0
            }
        };
        let blamed = BTreeMap::from_iter(
            culprits
                .iter()
                .flat_map(|it| &it.slowdowns)
                .map(|it| (&it.id, it)),
        );
        let raised = blamed
            .values()
            .copied()
            .filter(|it| allowed(self, &it.id) > 0.0)
            .chain(limits);
        let thresholds = raised
            .map(|it| it.threshold_at(allowed(self, &it.id) + it.limit))
            .collect();
        let (earlier, later) = (&line[0], &line[line.len() - 1]);
        let report = self.run(&Trial {
            earlier,
            later,
            only,
            thresholds,
            explains: false,
            is_nightly: purpose == Purpose::Nightly,
            confirms_gains: purpose != Purpose::Slowdowns,
        })?;

        let mut slowdowns = Vec::from_iter(
            report
                .results
                .iter()
                .filter_map(|it| Slowdown::of(it, allowed(self, &it.id))),
        );
        // A revert within the line may hide a new slowdown, which no threshold can show. Against a release, that is no loss.
        let is_audit = purpose == Purpose::Slowdowns && limits.is_empty();
        for (id, undone) in blamed
            .into_iter()
            .filter(|(id, _)| !is_audit && self.known(line, id) < 0.0)
        {
            if let Some((finding, score)) = undone.in_pair(&report)
                && undone.bounds(finding, score).0 - self.known(line, id) > undone.limit
                && slowdowns.iter().all(|it| it.id != *id)
            {
                slowdowns.push(undone.of_size(score));
            }
        }
        Ok((report, slowdowns))
    }

    /// Compares tonight's commit with the last one that was examined.
    fn examine(&mut self, Tonight { head, base, .. }: &Tonight) -> Result<(), Stop> {
        let line = lead::of_commits(&self.trials.line(base, head));
        self.try_reverts(&line)?;
        let (report, slowdowns) = self.compare(&line, Vec::new(), &[], Purpose::Nightly)?;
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
        let is_examined = !has_failed
            && (report.is_settled() || !slowdowns.is_empty() || has_figures && is_base_broken);
        self.night.watch.examined = Some(if is_examined { head } else { base }.clone());
        self.note_metrics(&report, [base, head], is_examined);
        self.note_speedups(&report, head);
        self.credit(
            self.gains(|it| it.gain_in(&report, self.known(&line, &it.id))),
            head,
            None,
        );
        if line.len() > 1 {
            self.start_search(&line, slowdowns, 0, None);
        }
        self.look_around(head, &report);
        Ok(())
    }
}
