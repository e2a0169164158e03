//! `--budget`: what to run when there may not be time for everything.

use std::time::Duration;

use super::{Scheduler, Wanted};
use crate::model::Side;

impl<'a> Scheduler<'a> {
    /// The steps of the next round. With no budget, that is all of them.
    ///
    /// Under one, every benchmark first gets its `min_runs`. Each later round is then a single step: the
    /// one with the likeliest regression, among those that there is time for.
    pub fn within_budget(&mut self, mut steps: Vec<Vec<Wanted<'a>>>) -> Vec<Vec<Wanted<'a>>> {
        let Some(left) = self.executor.time_left() else {
            return steps;
        };
        let is_owed = |step: &Vec<Wanted>| {
            step.iter()
                .any(|it| self.is_short_of_min_runs(it.benchmark))
        };
        if steps.iter().any(is_owed) {
            steps.retain(is_owed);
            return steps;
        }
        let was_any_wanted = !steps.is_empty();
        steps.retain(|step| self.likely_time(step) <= left);
        self.measurements.is_out_of_time = was_any_wanted && steps.is_empty();

        let suspicion = |step: &Vec<Wanted>| {
            let all = step.iter().map(|it| it.unsettled.highest_suspicion());
            all.fold(f64::NEG_INFINITY, f64::max)
        };
        steps.sort_by(|a, b| suspicion(b).total_cmp(&suspicion(a)));
        steps.truncate(1);
        steps
    }

    /// How long a step will take on both sides, going by the last batch of its first benchmark.
    fn likely_time(&self, step: &[Wanted]) -> Duration {
        let wanted = &step[0];
        let times = self
            .sides_of(wanted.benchmark)
            .map(|it| match &wanted.cases {
                None => it.whole.last,
                Some(_) if it.narrowed.count > 0 => it.narrowed.last,
                Some(cases) => it.whole.last * cases.len() as u32 / it.case_count.max(1) as u32,
            });
        times.sum()
    }

    /// Ends a check whose budget ran out during a build or a run.
    ///
    /// A benchmark that lacks a run on either side was not compared, and so keeps the check from passing.
    pub fn run_out_of_time(&mut self) {
        self.measurements.is_out_of_time = true;
        for benchmark in self.request.selection.benchmarks(self.request.plan) {
            let name = benchmark.name.as_str();
            let is_reached = if self.head.contains_key(name) {
                self.sides_of(benchmark).all(|it| self.main_runs(it) > 0)
            } else {
                // It has failed or been skipped, or else its build was not reached.
                self.measurements.readings.below(name).next().is_some()
            };
            if !is_reached {
                self.readings_mut(Side::Base).remove_below(name);
                self.skip(
                    name,
                    "the time of --budget ran out before it was measured".into(),
                );
                self.measurements.not_reached.push(name.into());
            } else if self.head.contains_key(name) && self.is_short_of_min_runs(benchmark) {
                self.measurements
                    .not_reached
                    .push(format!("the min_runs of {name}"));
            }
        }
    }
}
