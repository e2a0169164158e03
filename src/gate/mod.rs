//! Every decision: the verdicts, what runs next, what a change may not alter, and what a rebaseline
//! writes. No I/O.

#[cfg(feature = "github")]
pub mod accept;
mod bisect;
mod bisection;
mod comparison;
mod constants;
mod coverage;
mod decision;
mod describe;
mod enforce;
mod gpu_first;
mod kept_names;
mod losses;
mod merge;
mod narrowed;
mod noise;
mod outcome;
mod peers;
mod policy;
mod reference;
mod revision;
pub mod schedule;
mod sensitivity;
mod shift;
#[cfg(test)]
mod tests;
mod trust;
mod unsettled;
mod update;
mod verdict;
#[allow(missing_docs, reason = "a field whose name says it all has no comment")]
pub mod watch;

use std::collections::{BTreeMap, HashMap};

use crate::model::{
    Baselines, Finding, Measurements, MetricId, OutputCheck, Reference, Report, Verdict,
};
pub use bisect::Search;
pub use bisection::{Answer, Bisection, Trial};
use decision::Decision;
pub use enforce::enforce;
use gpu_first::{has_regressed, lacks_one_pair, waits_for_gpu};
pub use kept_names::keep_names;
pub use merge::merge;
use outcome::Notes;
use peers::Peers;
pub use policy::Policy;
use reference::count_at_risk;
pub use revision::{Action, Caveat, Revision, Sensitivity};
pub use sensitivity::sensitivity;
pub use trust::{adopt, changes};
use unsettled::UnsettledResults;
pub use update::{Update, drop_card};

/// Judges the measurements of one check as they come in.
#[derive(Debug)]
pub struct Gate<'a> {
    baselines: &'a Baselines,
    policy: Policy<'a>,
    /// The metrics that have passed. Among hundreds from one process, some would otherwise always
    /// drift back into doubt and keep that process running.
    ///
    /// Each has the number of its runs then, since a pass lapses if those are discarded.
    passed: HashMap<MetricId, usize>,
}

impl<'a> Gate<'a> {
    /// A gate that has seen nothing yet.
    pub fn new(baselines: &'a Baselines, policy: Policy<'a>) -> Self {
        Self {
            baselines,
            policy,
            passed: HashMap::new(),
        }
    }

    /// Forgets what has passed, since measuring starts again.
    pub fn start_over(&mut self) {
        self.passed.clear();
    }

    /// The benchmarks that another process run, or pair of runs, could help to settle.
    fn unsettled(&mut self, measurements: &Measurements) -> BTreeMap<&'a str, UnsettledResults> {
        let (metrics, _) = self.compare_all(measurements);
        let count = count_at_risk(&metrics);
        let mut unsettled: BTreeMap<&str, UnsettledResults> = BTreeMap::new();
        let worse_on_gpu = self.scripts_with(&metrics, |comparison, test| {
            has_regressed(comparison, test) || lacks_one_pair(comparison, test)
        });
        for metric in &metrics {
            let id = metric.id;
            let (Some(benchmark), Ok(comparison)) =
                (self.policy.plan.owner(id), &metric.comparison)
            else {
                continue;
            };
            let test = self.policy.test(id, count, Peers::default());
            let has_passed = self
                .passed
                .get(id)
                .is_some_and(|runs| *runs <= comparison.runs)
                && !comparison.is_suspect();
            if has_passed
                || metric.runs() >= test.max_runs
                || waits_for_gpu(metric.series.method.as_deref())
                    && worse_on_gpu.contains(benchmark.name.as_str())
            {
                continue;
            }
            // In a paired check, a baseline judges only for as long as the pair does not.
            let is_final = measurements.base.is_none() || comparison.against == Reference::Base;
            let output = measurements.outputs.get(&id.benchmark);
            let may_be_wrong = comparison.medians.value < -comparison.limit
                && matches!(output, Some(OutputCheck::Pending(_)));
            let needs_more =
                may_be_wrong || self.policy.confirms_gains && comparison.has_unsettled_gain();
            match verdict::early_decision(comparison, &test).filter(|_| !needs_more) {
                None => unsettled
                    .entry(&benchmark.name)
                    .or_default()
                    .add(metric, comparison),
                Some(Decision::Within | Decision::Better)
                    if is_final && !comparison.is_unchanged =>
                {
                    self.passed.insert(id.clone(), comparison.runs);
                }
                Some(_) => {}
            }
        }
        unsettled
    }

    /// The verdicts on everything that has been measured so far.
    pub fn report(&self, measurements: &Measurements) -> Report {
        let (metrics, quarantined) = self.compare_all(measurements);
        let peers = Peers::of(&metrics);
        let count = count_at_risk(&metrics);
        let mut notes = Notes::of(measurements);
        let mut results = Vec::with_capacity(metrics.len());
        let worse_on_gpu = self.scripts_with(&metrics, has_regressed);
        for metric in metrics {
            let test = self.policy.test(metric.id, count, peers);
            let mut finding = verdict::finding(metric, &test, &self.policy, &mut notes);
            verdict::fail_if_output_differs(&mut finding, &mut notes);
            let owner = || self.policy.plan.owner(&finding.id);
            if finding.verdict == Verdict::Unclear
                && waits_for_gpu(finding.method.as_deref())
                && owner().is_some_and(|it| worse_on_gpu.contains(it.name.as_str()))
            {
                finding.blocks = false;
                finding.suggested_threshold = None;
                finding.note = Some(Finding::LEFT_FOR_GPU.into());
            }
            results.push(finding);
        }
        for metric in quarantined {
            results.push(verdict::in_quarantine(&metric, &self.policy));
        }
        let lost = self.lost(measurements);
        // Only a pair shows that the base would have measured it, but a strict check asks in any case.
        let must_declare = measurements.base.is_some() || self.policy.is_strict();
        let undeclared = lost.iter().filter(|it| {
            must_declare && !self.is_declared_since(self.policy.earlier_plan, it, measurements)
        });
        let undeclared: Vec<_> = undeclared.collect();
        notes
            .errors
            .extend(self.demand_declaration(&undeclared, measurements));
        results.extend(self.unmeasured(measurements, &undeclared));
        if self.policy.selection.is_everything() && !measurements.cut_short {
            for rule in self.policy.rules {
                // The cases of a benchmark that failed or was skipped as a whole are not known.
                let may_match = |id: &MetricId| {
                    rule.matches(id)
                        || id.is_whole() && rule.selection.includes(id, self.policy.plan)
                };
                if !results.iter().any(|finding| may_match(&finding.id)) {
                    notes.warn(format!("the rule for `{}` matches nothing", rule.pattern));
                }
            }
        }
        let ids = results.iter().map(|finding| &finding.id);
        for filter in self.policy.selection.idle_filters(ids) {
            notes.warn(format!("--filter {filter} matches nothing"));
        }
        notes.into_report(results, lost, self.baselines, &self.policy)
    }
}
