//! What a check was expected to measure, and did not.

use std::collections::HashSet;

use super::{Gate, verdict};
use crate::model::{Finding, Measurements, MetricId, Reading, Verdict};
use crate::plan::Gpus;

impl Gate<'_> {
    /// Findings for baselines that have no figure, for failures and skips that have no baseline, and for what is lost.
    pub fn unmeasured(
        &self,
        measurements: &Measurements,
        undeclared: &[&MetricId],
    ) -> Vec<Finding> {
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
                && !self.is_declared(id, measurements)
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
        for lost in undeclared {
            let note = "the base commit has it, and this change does not";
            let mut known = findings
                .iter_mut()
                .filter(|it| lost.covers(&it.id) || it.id.covers(lost))
                .peekable();
            if known.peek().is_none() {
                findings.push(Finding {
                    note: Some(note.into()),
                    ..Finding::new((*lost).clone(), Verdict::Missing)
                });
                continue;
            }
            for skipped in known.filter(|it| it.verdict == Verdict::Skipped) {
                skipped.verdict = Verdict::Missing;
                skipped.note = skipped
                    .note
                    .take()
                    .map(|why| format!("the base commit runs it, but it is now skipped: {why}"));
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
            Some(Reading::Shown(series))
                if stored.is_none() || self.is_declared(id, measurements) =>
            {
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
            Some(Reading::Skipped(reason))
                if stored.is_some_and(|it| it.set.subtype.is_some())
                    && !id.owners().any(|it| measurements.left_out.contains(it))
                    && !self.is_declared(id, measurements) =>
            {
                (
                    Verdict::Missing,
                    format!("it has a baseline of this subtype, but it is now skipped: {reason}"),
                )
            }
            Some(Reading::Skipped(reason)) => (Verdict::Skipped, reason.clone()),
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
