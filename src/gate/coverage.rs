//! What a check was expected to measure, and did not.

use std::collections::HashSet;

use super::{Gate, verdict};
use crate::model::{Finding, Gpus, Measurements, MetricId, Reading, Verdict};

impl Gate<'_> {
    /// Findings for baselines that have no figure, then for failures and skips that have no baseline.
    pub(super) fn unmeasured(&self, measurements: &Measurements) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut listed = HashSet::new();
        let mut measured = measurements
            .readings
            .measured()
            .map(|(id, _)| id)
            .peekable();
        for id in self.baselines.ids(measurements.subtype.as_ref()) {
            // Both lists are mostly in one order, so a baseline that has a figure seldom needs a lookup.
            while measured.next_if(|other| *other < id).is_some() {}
            if measured.peek() == Some(&id) {
                continue;
            }
            if self.policy.selection.includes(id, self.policy.plan)
                && !self.is_for_other_gpu_count(measurements, id)
            {
                let covering = measurements.readings.covering(id);
                listed.extend(covering.map(|(id, _)| id));
                findings.extend(self.without_figure(
                    measurements,
                    id,
                    covering.map(|(_, reading)| reading),
                ));
            }
        }
        for (id, reading) in measurements.readings.iter() {
            if !listed.contains(id) {
                findings.extend(self.without_figure(measurements, id, Some(reading)));
            }
        }
        findings
    }

    /// The finding for a metric, unless it has figures that are judged.
    fn without_figure(
        &self,
        measurements: &Measurements,
        id: &MetricId,
        reading: Option<&Reading>,
    ) -> Option<Finding> {
        let stored = self.baselines.lookup(measurements.subtype.as_ref(), id);
        let (verdict, note) = match reading {
            Some(Reading::Measured(_)) => return None,
            Some(Reading::Shown(series)) if stored.is_none() => {
                let note = Some("shown only; `include` would gate it".into());
                return Some(Finding {
                    verdict: Verdict::Skipped,
                    note,
                    ..verdict::describe(id, series)
                });
            }
            Some(Reading::Shown(_)) => (
                Verdict::Missing,
                "it has a baseline, but no longer gates".into(),
            ),
            Some(Reading::Skipped(reason)) => match self.ran_before(measurements, id) {
                Some(evidence) => (
                    Verdict::Missing,
                    format!("{evidence}, but it is now skipped: {reason}"),
                ),
                None => (Verdict::Skipped, reason.clone()),
            },
            Some(Reading::Failed(cause)) => (
                Verdict::Failed,
                cause.lines().next().unwrap_or_default().into(),
            ),
            None if measurements.conditions.faults.is_empty() => {
                (Verdict::Missing, "it has a baseline, but no result".into())
            }
            None => (Verdict::Missing, "it was not measured".into()),
        };
        let mut finding = Finding {
            note: Some(note),
            ..Finding::new(id.clone(), verdict)
        };
        if let Some(stored) = stored {
            finding.unit = Some(stored.entry.unit.base());
            finding.baseline = Some(stored.entry.base_value());
            finding.baseline_subtype = stored.set.subtype.clone();
        }
        Some(finding)
    }

    /// What shows that something which its harness now skips can run on this subtype, if anything does.
    fn ran_before(&self, measurements: &Measurements, id: &MetricId) -> Option<&'static str> {
        if id.owners().any(|name| measurements.left_out.contains(name)) {
            return None;
        }
        let stored = self.baselines.lookup(measurements.subtype.as_ref(), id);
        if stored.is_some_and(|it| it.set.subtype.is_some()) {
            return Some("it has a baseline of this subtype");
        }
        // Removing the baseline is how a change says that the skip is intended.
        let earlier = self
            .policy
            .earlier_baselines
            .and_then(|all| all.set(measurements.subtype.as_ref()));
        let is_pruned = |id: &MetricId| earlier.is_some_and(|set| set.entries.contains_key(id));
        let mut of_base = measurements.base.as_ref()?.readings.measured_under(id);
        of_base
            .any(|id| !is_pruned(id))
            .then_some("the base commit runs it")
    }

    /// The results and benchmarks that the change drops, among those that no baseline would miss.
    pub(super) fn dropped(&self, measurements: &Measurements) -> Vec<MetricId> {
        let subtype = measurements.subtype.as_ref();
        let mut dropped = Vec::new();
        for benchmark in self
            .policy
            .earlier_plan
            .iter()
            .flat_map(|plan| &plan.benchmarks)
        {
            let id = MetricId::whole(&benchmark.name);
            let has_baseline = || {
                self.baselines
                    .ids(subtype)
                    .any(|id| id.owners().any(|name| name == benchmark.name))
            };
            if self.policy.plan.benchmark(&benchmark.name).is_none()
                && self.policy.selection.includes(&id, self.policy.plan)
                && !has_baseline()
            {
                dropped.push(id);
            }
        }
        if let Some(base) = &measurements.base
            && !measurements.cut_short
        {
            for (id, _) in base.readings.measured() {
                let is_gone = matches!(
                    measurements.readings.covering(id),
                    None | Some((_, Reading::Shown(_)))
                );
                if is_gone && self.baselines.lookup(subtype, id).is_none() {
                    dropped.push(id.clone());
                }
            }
        }
        dropped
    }

    /// Whether a baseline is of a benchmark for all GPUs, which ran on another number of them here.
    fn is_for_other_gpu_count(&self, measurements: &Measurements, id: &MetricId) -> bool {
        let (Some(benchmark), Some(gpus)) = (self.policy.plan.owner(id), measurements.gpus) else {
            return false;
        };
        benchmark.gpus == Some(Gpus::All)
            && id
                .benchmark
                .starts_with(&format!("{}{}", benchmark.name, Gpus::IN_ID))
            && id.owners().all(|owner| owner != benchmark.prefix(gpus))
    }
}
