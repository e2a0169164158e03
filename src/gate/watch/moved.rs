//! Suspects the packages and the driver that have moved since the last night, with no commit.

use super::lead::{self, Lead, Task};
use super::night::{Keeper, Purpose};
use super::surroundings::{self, Surroundings};
use super::{Bump, Slowdown, Stop};
use crate::model::Report;

impl Keeper<'_> {
    /// Compares what tonight's check ran on with what the last night's did.
    pub(super) fn look_around(&mut self, head: &str, report: &Report) {
        let last = self.night.watch.last_night.take();
        let now = Surroundings::of(head, report, last.as_ref());
        for culprit in self
            .night
            .watch
            .culprits
            .iter_mut()
            .filter(|it| !it.is_in_code())
        {
            let is_back = culprit
                .package
                .as_ref()
                .is_some_and(|it| now.version_of(&it.name) == Some(&it.good));
            if is_back && culprit.fixed_at.is_none() {
                culprit.fixed_at = Some(head.into());
                self.taken_back.extend(culprit.slowdowns.iter().cloned());
            }
        }
        if let Some(last) = last {
            self.suspect_what_moved(head, report, [&last, &now]);
        }
        self.night.watch.last_night = Some(now);
    }

    fn suspect_what_moved(&mut self, head: &str, report: &Report, [last, now]: [&Surroundings; 2]) {
        let mut old = last.moved_packages(now, report);
        let names = [Bump::DRIVER]
            .into_iter()
            .chain(old.iter().map(|it| it.name.as_str()));
        let bumps = Vec::from_iter(names.filter_map(|it| last.bump(now, it)));
        old.retain(|package| {
            let obstacle = self.trials.obstacle_to_pin(package);
            let warning = obstacle
                .as_ref()
                .map(|why| format!("{} has moved, and cannot be put back: {why}", package.name));
            self.night.warnings.extend(warning);
            obstacle.is_none()
        });
        let shifts = last.shifts(now, report);
        if old.is_empty() {
            self.judge_by_figures(head, &bumps, shifts);
        } else {
            let shifts = shifts.map(|all| {
                all.into_iter()
                    .filter(|it| it.size.abs() > it.limit / 2.0)
                    .collect()
            });
            self.night.watch.leads.push(Lead::new(
                lead::of_packages(head, &old),
                Vec::new(),
                Task::Moved { shifts, bumps },
            ));
        }
    }

    /// How a metric's score is to move, for the packages that have gone back.
    fn expected(&self, of: &Slowdown) -> f64 {
        -self
            .taken_back
            .iter()
            .filter(|it| it.id == of.id)
            .map(|it| it.size)
            .sum::<f64>()
    }

    /// Lets the figures of two nights judge what no pair can.
    fn judge_by_figures(&mut self, head: &str, bumps: &[Bump], shifts: Option<Vec<Slowdown>>) {
        let Some(Bump { name, good, bad }) = bumps.first() else {
            return;
        };
        let Some(mut shifts) = shifts else {
            let warning = format!(
                "{name} went from {good} to {bad}, and no figure of the same commit on this card shows what that did"
            );
            return self.night.warnings.push(warning);
        };
        let gain_of = |it: &Slowdown| {
            shifts
                .iter()
                .find(|shift| shift.id == it.id)
                .map(|shift| self.expected(it) - shift.size)
        };
        self.credit(self.gains(gain_of), head, None);
        shifts.retain(|it| it.size > it.limit);
        if !shifts.is_empty() {
            self.blame(surroundings::suspect(head, bumps, shifts));
        }
    }

    /// Pairs a commit with itself on the old packages. What they do not explain is left to the figures.
    pub(super) fn try_old_packages(
        &mut self,
        lead: &Lead,
        mut shifts: Option<Vec<Slowdown>>,
        mut bumps: Vec<Bump>,
    ) -> Result<(), Stop> {
        let (old, head) = (&lead.line[0], &lead.line[0].commit);
        let (report, slowdowns) = self.compare(&lead.line, Vec::new(), &[], Purpose::Gains)?;
        if report.results.iter().any(|it| it.against.is_some()) {
            self.credit(
                self.gains(|it| it.gain_in(&report, self.expected(it))),
                head,
                None,
            );
            bumps.retain(|it| old.pins.iter().all(|pin| pin.name != it.name));
            for shift in shifts.iter_mut().flatten() {
                shift.size -= shift.in_pair(&report).map_or(0.0, |it| it.1);
            }
            self.start_search(&lead.line, slowdowns, 0, None);
        } else if self.note_failure(lead, &report) && shifts.is_none() {
            self.postpone(lead.clone());
        }
        self.judge_by_figures(head, &bumps, shifts);
        Ok(())
    }
}
