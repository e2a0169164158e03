//! Runs that are narrowed to some of a command's cases: when they pay, and whether they worked.
//!
//! Whatever goes wrong with one, whole runs take over. So narrowing can cost time, but never a verdict.

use std::collections::BTreeSet;

use super::Scheduler;
use crate::gate::unsettled::UnsettledResults;
use crate::model::{Cases, MetricId, Reading, Readings, Series, Side};
use crate::plan::{Abort, Benchmark};
use crate::stats::{Variance, median};

/// A rebaseline narrows its runs only if at most one case in this many is selected.
const FEWEST_PER_SELECTED: usize = 4;
/// It keeps them if their median is within this many standard deviations of the whole run's figure.
const AGREEING_SDS: f64 = 3.5;
/// That margin is at least this much, and at most half the threshold, which bounds what it can hide.
const LEAST_MARGIN: f64 = 0.001;

impl<'a> Scheduler<'a> {
    /// Whether every side of a benchmark can be narrowed, and alike.
    fn can_narrow(&self, benchmark: &Benchmark) -> bool {
        !self.measurements.kept_whole.contains(&benchmark.name)
            && self.sides_of(benchmark).all(|it| {
                (it.benchmark.traits.can_narrow
                    || self.measurements.timed_by_call.contains(&benchmark.name))
                    && !it.benchmark.reads_unlike(benchmark)
            })
    }

    fn is_paired(&self, benchmark: &Benchmark) -> bool {
        self.base.contains_key(benchmark.name.as_str())
    }

    /// The selected cases of a benchmark, if they are known without a whole run and a pair will judge them.
    pub fn cases_known_ahead(&mut self, benchmark: &Benchmark) -> Option<BTreeSet<String>> {
        let name = &benchmark.name;
        let known = self.request.selection.known_cases(name)?;
        if !self.is_paired(benchmark) || !self.can_narrow(benchmark) {
            return None;
        }
        self.measurements
            .formats
            .extend(known.format.map(|it| (name.clone(), it)));
        Some(known.ids.clone())
    }

    /// The cases in doubt, if running only them is sound and is likely to cost less than whole runs.
    pub fn cases_in_doubt(
        &self,
        benchmark: &Benchmark,
        unsettled: &UnsettledResults,
    ) -> Option<BTreeSet<String>> {
        let cases = || unsettled.results.keys().cloned().collect();
        if self.measurements.only_narrowed.contains(&benchmark.name) {
            return Some(cases());
        }
        if unsettled.needs_whole_runs || !self.is_paired(benchmark) || !self.can_narrow(benchmark) {
            return None;
        }
        // Narrowed runs may have to make up for the whole runs, if they cannot be pooled with them. This
        // sets those, and two more, against two more whole runs.
        let head = &self.head[benchmark.name.as_str()];
        let to_make_up = head.whole.count.saturating_sub(head.narrowed.count);
        let is_cheaper = unsettled.results.len() * (to_make_up + 2) <= 2 * head.case_count;
        (is_cheaper && unsettled.results.len() < head.case_count).then(cases)
    }

    /// The selected cases, if a rebaseline of this many runs has had its one whole run and needs few of them.
    pub fn cases_for_baselines(
        &self,
        benchmark: &Benchmark,
        runs: usize,
    ) -> Option<BTreeSet<String>> {
        let head = &self.head[benchmark.name.as_str()];
        if head.whole.count != 1 || runs < 3 || !self.can_narrow(benchmark) {
            return None;
        }
        let all = MetricId::whole(&benchmark.name);
        let selected = self.measurements.readings.measured_under(&all);
        let cases: BTreeSet<String> = selected.map(|id| id.benchmark.to_string()).collect();
        let is_few = FEWEST_PER_SELECTED * cases.len() <= head.case_count;
        (is_few && !cases.is_empty()).then_some(cases)
    }

    /// Lets a rebaseline's narrowed runs stand for its whole run, if they agree. Says whether they do.
    pub fn adopt_narrowed_runs(&mut self, benchmark: &'a Benchmark) -> bool {
        let name = benchmark.name.as_str();
        let plan = self.request.plan;
        let of_benchmark = benchmark.threshold.unwrap_or(plan.threshold).fraction();
        let readings = self.measurements.readings.below(name);
        let mut adopted: Vec<_> = readings.map(|(id, it)| (id.clone(), it.clone())).collect();
        for (id, reading) in &mut adopted {
            let Reading::Measured(whole) = reading else {
                continue;
            };
            let of_rules = plan.rules.iter().filter(|rule| rule.matches(id));
            let threshold = of_rules
                .flat_map(|rule| rule.threshold)
                .fold(of_benchmark, |least, it| least.min(it.fraction()));
            match self.measurements.narrowed.series(id) {
                Some(alone) if agree(whole, alone, threshold) => whole.clone_from(alone),
                _ => {
                    self.keep_whole(
                        benchmark,
                        &format!("{id} has another figure when it runs alone"),
                    );
                    return false;
                }
            }
        }
        self.measurements.readings.remove_below(name);
        self.measurements
            .readings
            .absorb(adopted.into_iter().collect());
        true
    }

    /// Runs some cases of a benchmark once on each side, and records the runs if all of them worked.
    pub fn run_narrowed(
        &mut self,
        benchmark: &'a Benchmark,
        ids: &BTreeSet<String>,
    ) -> Result<(), Abort> {
        let name = benchmark.name.as_str();
        let prefix = benchmark.prefix(self.head[name].gpus);
        let in_output = |id: &String| Some(id.strip_prefix(&prefix)?.strip_prefix('/')?.to_owned());
        let cases = Cases {
            format: self.measurements.formats.get(name).copied(),
            names: ids
                .iter()
                .map(|id| in_output(id).unwrap_or_default())
                .collect(),
        };
        let mut runs = Vec::new();
        for side in self.sides_of_narrowed_run(name) {
            let mut batch = self.batches(&[(name, side)]).remove(0);
            batch.cases = Some(cases.clone());
            let run = match self.executor.run(&batch)?.remove(0) {
                Ok(run) => run,
                Err(cause) => {
                    let summary = cause.lines().next().unwrap_or_default();
                    self.keep_whole(benchmark, &format!("on the {side}, {summary}"));
                    return Ok(());
                }
            };
            if let Some(cause) = run.refusal {
                self.retire(Side::Head, name, Reading::Failed(cause));
                return Ok(());
            }
            self.note(name, &run);
            let mut readings = run.readings.under(&prefix);
            if let Some(problem) = self.problem_with(&readings, name, ids) {
                self.keep_whole(benchmark, &format!("on the {side}, {problem}"));
                return Ok(());
            }
            let (plan, selection) = (self.request.plan, self.request.selection);
            readings
                .retain(|id| ids.contains(id.benchmark.as_str()) && selection.includes(id, plan));
            runs.push((side, readings, run.took));
        }
        if let [(_, first, _), (_, second, _)] = &runs[..]
            && self.head[name].whole.count == 0
            && first
                .measured()
                .map(|(id, _)| id)
                .ne(second.measured().map(|(id, _)| id))
        {
            self.keep_whole(benchmark, "the two sides report different metrics");
            return Ok(());
        }

        let has_no_whole_run = self.head[name].whole.count == 0;
        for (side, readings, took) in runs {
            if has_no_whole_run {
                self.measurements.only_narrowed.insert(name.into());
                self.readings_mut(side).absorb(readings);
            } else {
                self.narrowed_mut(side).absorb(readings);
            }
            if let Some(progress) = self.runnable_mut(side).get_mut(name) {
                progress.narrowed.add(took, 1);
            }
        }
        Ok(())
    }

    /// What shows that a harness did not run just the cases that it was asked for, if anything does.
    fn problem_with(
        &self,
        readings: &Readings,
        name: &str,
        ids: &BTreeSet<String>,
    ) -> Option<String> {
        let returned: BTreeSet<&str> = readings
            .measured()
            .map(|(id, _)| id.benchmark.as_str())
            .collect();
        if let Some(id) = ids.iter().find(|id| !returned.contains(id.as_str())) {
            return Some(format!("{id} was asked for, and gave no figure"));
        }
        // A metric that only the head has is never in doubt, and so is not expected of either side.
        let base = self.measurements.base.as_ref().map(|base| &base.readings);
        let all = MetricId::whole(name);
        let mut expected = self
            .measurements
            .readings
            .measured_under(&all)
            .filter(|id| {
                ids.contains(id.benchmark.as_str())
                    && base.is_none_or(|base| base.series(id).is_some())
            });
        if let Some(id) = expected.find(|id| readings.series(id).is_none()) {
            return Some(format!("{id} was asked for, and gave no figure"));
        }
        if returned.len() > ids.len() && returned.len() == self.head[name].case_count {
            return Some("it ran every case; what picks all of them belongs in `all_cases`".into());
        }
        None
    }

    /// Discards a benchmark's narrowed runs, and gives it only whole runs from now on.
    fn keep_whole(&mut self, benchmark: &'a Benchmark, cause: &str) {
        let name = benchmark.name.as_str();
        self.measurements.kept_whole.insert(name.into());
        let warning = format!("{name}: went back to whole runs from narrowed ones: {cause}");
        self.measurements.warnings.insert(warning);
        let had_no_whole_run = self.measurements.only_narrowed.remove(name);
        for side in [Side::Head, Side::Base] {
            self.narrowed_mut(side).remove_below(name);
            if had_no_whole_run {
                self.readings_mut(side).remove_below(name);
            }
            if let Some(progress) = self.runnable_mut(side).get_mut(name) {
                progress.narrowed.count = 0;
            }
        }
    }
}

/// Whether a case's figures when it runs alone are close enough to its figure in one whole run.
fn agree(whole: &Series, alone: &Series, threshold: f64) -> bool {
    let logs: Vec<f64> = alone.medians().into_iter().map(f64::ln).collect();
    let sd = Variance::of(&logs).map_or(0.0, |it| it.variance.sqrt());
    let margin = (AGREEING_SDS * sd).max(LEAST_MARGIN).min(threshold / 2.0);
    (median(&logs) - median(&whole.medians()).ln()).abs() <= margin
}
