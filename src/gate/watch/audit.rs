//! Adds up the small steps: tonight's commit against the last release, or else against each metric's first commit.

use std::collections::{BTreeMap, HashSet};

use super::night::{Keeper, Purpose, Tonight};
use super::{Stop, lead};
use crate::model::text::{count, short_commit};
use crate::model::{MetricId, Report};

impl Keeper<'_> {
    /// Notes where each metric of a nightly check was first measured. If the check is complete, the others have ended.
    pub(super) fn note_metrics(
        &mut self,
        report: &Report,
        [base, head]: [&str; 2],
        is_complete: bool,
    ) {
        let mut known = BTreeMap::from_iter(std::mem::take(&mut self.night.watch.first_seen));
        let starts = HashSet::<_>::from_iter(known.values().cloned());
        let lost = Vec::from_iter(
            starts
                .into_iter()
                .filter(|it| !self.trials.leads_to(it, head)),
        );
        let measured = Vec::from_iter(
            report
                .results
                .iter()
                .filter(|it| it.value.is_some() && !it.quarantined),
        );
        let ids = HashSet::<_>::from_iter(measured.iter().map(|it| &it.id));
        known.retain(|id, commit| !lost.contains(commit) && (ids.contains(id) || !is_complete));
        for finding in measured {
            let first = if finding.against.is_some() {
                base
            } else {
                head
            };
            known.entry(finding.id.clone()).or_insert(first.into());
        }
        self.night.watch.first_seen = Vec::from_iter(known);
    }

    pub(super) fn audit(
        &mut self,
        Tonight {
            head,
            base,
            release,
        }: &Tonight,
    ) -> Result<(), Stop> {
        // The nightly check has just made the comparison with its base.
        let is_known = |commit: &String| commit == base || commit == head;
        let mut rest = self.night.watch.first_seen.clone();
        match release {
            Some(release) if is_known(release) => return Ok(()),
            Some(release) => {
                let lacking = self.add_up(release, head, Vec::new())?;
                rest.retain(|(id, _)| lacking.contains(id));
            }
            None => {}
        }
        let mut by_start: BTreeMap<String, Vec<MetricId>> = BTreeMap::new();
        for (id, commit) in rest.into_iter().filter(|it| !is_known(&it.1)) {
            by_start.entry(commit).or_default().push(id);
        }
        for (start, mut ids) in by_start {
            let is_all = ids.len() == self.night.watch.first_seen.len();
            let only = ids
                .iter()
                .filter(|_| !is_all)
                .map(|it| (it.clone(), false))
                .collect();
            let lacking = self.add_up(&start, head, only)?;
            ids.retain(|it| lacking.contains(it));
            if let Some(first) = ids.first() {
                self.night.warnings.push(format!(
                    "small steps were not added up for {}, such as {first}, for want of a comparison with {}; if that commit no longer runs, tag a release",
                    count(ids.len(), "metric"), short_commit(&start)
                ));
            }
        }
        Ok(())
    }

    /// Starts a search for what is slower than at an earlier commit, and gives the metrics of the head that that commit lacks or fails.
    fn add_up(
        &mut self,
        earlier: &str,
        head: &str,
        only: Vec<(MetricId, bool)>,
    ) -> Result<HashSet<MetricId>, Stop> {
        let line = lead::of_commits(&self.trials.line(earlier, head));
        if line.len() < 2 {
            return Ok(HashSet::new());
        }
        let (report, slowdowns) = self.compare(&line, only, &[], Purpose::Slowdowns)?;
        self.start_search(&line, slowdowns, 0, None);
        Ok(report
            .results
            .into_iter()
            .filter(|it| it.value.is_some() && it.against.is_none())
            .map(|it| it.id)
            .collect())
    }
}
