//! What became of each metric, as process runs are added.

use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{MetricId, Series, WorkloadFacts};

/// What became of a metric.
#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    /// It has figures.
    Measured(Series),
    /// It has figures, which are shown on request and never judged or stored.
    Shown(Series),
    /// It was left out on purpose, for this reason.
    Skipped(String),
    /// It has no valid figure, for this reason. The first line is a summary.
    Failed(String),
}

impl Reading {
    /// Adds later runs. A failure in any run stands: a benchmark is never retried until green.
    fn extend(&mut self, later: Self) {
        match (&mut *self, later) {
            (Self::Failed(_), _) | (Self::Skipped(_), Self::Skipped(_)) => {}
            (_, failed @ Self::Failed(_)) => *self = failed,
            (Self::Measured(series), Self::Measured(more))
            | (Self::Shown(series), Self::Shown(more)) => {
                if !series.unit.same_kind(&more.unit) {
                    *self = Self::Failed(format!(
                        "one run is in {} and another in {}",
                        series.unit, more.unit
                    ));
                } else if series.better != more.better || series.method != more.method {
                    *self = Self::Failed("its runs differ in direction or in timing method".into());
                } else if let Some(how) =
                    WorkloadFacts::difference(&series.workload, &more.workload)
                {
                    *self = Self::Failed(format!(
                        "its runs are of different workloads ({how}); give each workload a file and a benchmark of its own"
                    ));
                } else {
                    if series.details.shares_buffers && !more.details.shares_buffers {
                        Arc::make_mut(&mut series.details).shares_buffers = false;
                    }
                    let figures = Arc::make_mut(&mut series.figures);
                    figures.reserve_exact(more.figures.len());
                    figures.extend_from_slice(&more.figures);
                }
            }
            _ => *self = Self::Failed("it was measured in one run and skipped in another".into()),
        }
    }
}

/// Readings by metric, in the order of their ids.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Readings(BTreeMap<MetricId, Reading>);

impl Readings {
    /// A benchmark that failed or was skipped as a whole.
    pub fn whole(benchmark: &str, reading: Reading) -> Self {
        Self([(MetricId::whole(benchmark), reading)].into())
    }

    /// Adds a metric of one process run. One that comes twice fails: neither figure can be preferred.
    pub fn insert(&mut self, id: MetricId, reading: Reading) {
        let twice =
            || Reading::Failed("it appears twice in one run; give each result its own name".into());
        self.0
            .entry(id)
            .and_modify(|known| {
                if !matches!(known, Reading::Shown(_)) {
                    *known = twice()
                }
            })
            .or_insert(reading);
    }

    /// Adds another run of a metric.
    pub fn repeat(&mut self, id: MetricId, reading: Reading) {
        match self.0.entry(id) {
            Slot::Occupied(known) => known.into_mut().extend(reading),
            Slot::Vacant(slot) => drop(slot.insert(reading)),
        }
    }

    /// Adds the readings of other process runs.
    pub fn absorb(&mut self, later: Self) {
        if self.0.is_empty() {
            *self = later;
        } else if self.0.keys().eq(later.0.keys()) {
            // Runs of one benchmark have the same metrics, and then none need be looked up.
            for (known, reading) in self.0.values_mut().zip(later.0.into_values()) {
                known.extend(reading);
            }
        } else {
            for (id, reading) in later.0 {
                self.repeat(id, reading);
            }
        }
    }

    /// Treats the metrics that do not gate like those that do, for a command that judges nothing.
    pub fn promote_shown(&mut self) {
        for reading in self.0.values_mut() {
            if let Reading::Shown(series) = reading {
                *reading = Reading::Measured(series.clone());
            }
        }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// How many results have figures, however many metrics each has.
    pub fn case_count(&self) -> usize {
        BTreeSet::from_iter(self.measured().map(|(id, _)| &id.benchmark)).len()
    }

    /// Fails each metric below a config name that some of its `runs` process runs left out.
    pub fn require_runs(&mut self, name: &str, runs: usize) {
        let from_name = self.0.range_mut(MetricId::new(name, "")..);
        for (id, reading) in from_name.take_while(|(id, _)| id.benchmark.starts_with(name)) {
            if matches!(reading, Reading::Measured(series) if series.figures.len() < runs)
                && id.owners().any(|owner| owner == name)
            {
                *reading = Reading::Failed("some runs report it and others do not".into());
            }
        }
    }

    /// Drops the figures of each benchmark that failed as a whole.
    pub fn drop_tainted(&mut self) {
        let failed = self
            .iter()
            .filter(|(id, reading)| id.is_whole() && matches!(reading, Reading::Failed(_)));
        let failed: BTreeSet<String> = failed.map(|(id, _)| id.benchmark.to_string()).collect();
        if !failed.is_empty() {
            self.retain(|id| id.is_whole() || !id.owners().any(|owner| failed.contains(owner)));
        }
    }

    /// Rewrites each name, message and workload for which `edit` gives another text.
    pub fn edit_text(&mut self, edit: impl Fn(&str) -> Option<String>) {
        for reading in self.0.values_mut() {
            match reading {
                Reading::Failed(text) | Reading::Skipped(text) => {
                    *text = edit(text).unwrap_or(std::mem::take(text))
                }
                Reading::Measured(series) | Reading::Shown(series) => {
                    if let Some(edited) = series
                        .workload
                        .as_ref()
                        .and_then(|it| edit(&it.to_string()))
                    {
                        series.workload = edited.parse().ok();
                    }
                }
            }
        }
        let is_edited =
            |id: &MetricId, _: &mut Reading| edit(&id.benchmark).or(edit(&id.metric)).is_some();
        for (id, reading) in Vec::from_iter(self.0.extract_if(.., is_edited)) {
            let [benchmark, metric] = [id.benchmark, id.metric].map(|it| edit(&it).unwrap_or(it));
            self.insert(MetricId::new(benchmark, metric), reading);
        }
    }

    /// Moves the readings of each benchmark for which `other` gives another name.
    pub fn rename<'a>(&mut self, other: impl Fn(&str) -> Option<&'a str>) {
        for (id, reading) in Vec::from_iter(
            self.0
                .extract_if(.., |id, _| other(&id.benchmark).is_some()),
        ) {
            let name = other(&id.benchmark).unwrap_or(&id.benchmark);
            self.insert(MetricId::new(name, &id.metric), reading);
        }
    }

    /// Keeps the metrics for which `wanted` holds.
    pub fn retain(&mut self, mut wanted: impl FnMut(&MetricId) -> bool) {
        self.0.retain(|id, _| wanted(id));
    }

    /// Drops the readings of a benchmark, and of those named below it.
    pub fn remove_below(&mut self, name: &str) {
        self.retain(|id| id.owners().all(|owner| owner != name));
    }

    /// A metric's figures, if it has any that are judged.
    pub fn series(&self, id: &MetricId) -> Option<&Series> {
        match self.0.get(id)? {
            Reading::Measured(series) => Some(series),
            _ => None,
        }
    }

    /// A metric's own reading, or else that of a whole benchmark which holds it.
    pub fn covering(&self, id: &MetricId) -> Option<(&MetricId, &Reading)> {
        let whole = || {
            id.owners()
                .find_map(|owner| self.0.get_key_value(&MetricId::whole(owner)))
        };
        self.0.get_key_value(id).or_else(whole)
    }

    /// All readings.
    pub fn iter(&self) -> impl Iterator<Item = (&MetricId, &Reading)> {
        self.0.iter()
    }

    /// The metrics that have figures.
    pub fn measured(&self) -> impl Iterator<Item = (&MetricId, &Series)> {
        self.iter().filter_map(|(id, reading)| match reading {
            Reading::Measured(series) => Some((id, series)),
            _ => None,
        })
    }

    /// The metrics that have figures and that `id` stands for: itself, or all those of a whole benchmark.
    pub fn measured_under<'a>(&'a self, id: &'a MetricId) -> impl Iterator<Item = &'a MetricId> {
        self.below(&id.benchmark)
            .filter_map(move |(other, reading)| {
                let is_covered = other == id || id.is_whole();
                (is_covered && matches!(reading, Reading::Measured(_))).then_some(other)
            })
    }

    /// The readings of a benchmark, and of those named below it.
    pub fn below<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a MetricId, &'a Reading)> {
        let from_name = self.0.range(MetricId::new(name, "")..);
        from_name
            .take_while(move |(id, _)| id.benchmark.starts_with(name))
            .filter(move |(id, _)| id.owners().any(|owner| owner == name))
    }

    /// The metrics and benchmarks that failed, each with its message.
    pub fn failures(&self) -> impl Iterator<Item = (&MetricId, &str)> {
        self.iter().filter_map(|(id, reading)| match reading {
            Reading::Failed(cause) => Some((id, cause.as_str())),
            _ => None,
        })
    }

    /// Whether there is no reading at all.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives a name to the results that have none.
    pub fn named(mut self, name: &str) -> Self {
        // An empty name sorts first.
        while let Some(first) = self.0.first_entry()
            && first.key().benchmark.is_empty()
        {
            let (id, reading) = first.remove_entry();
            self.insert(MetricId::new(name, id.metric), reading);
        }
        self.drop_tainted();
        self
    }

    /// Puts a config name before each id.
    pub fn under(self, name: &str) -> Self {
        let rename = |id: MetricId| match id.benchmark.as_str() {
            "" => MetricId::new(name, id.metric),
            inner => MetricId::new(format!("{name}/{inner}"), id.metric),
        };
        self.0
            .into_iter()
            .map(|(id, reading)| (rename(id), reading))
            .collect()
    }
}

impl FromIterator<(MetricId, Reading)> for Readings {
    fn from_iter<I: IntoIterator<Item = (MetricId, Reading)>>(items: I) -> Self {
        let mut readings = Self::default();
        for (id, reading) in items {
            readings.insert(id, reading);
        }
        readings.drop_tainted();
        readings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Better, Figure};

    fn run(unit: &str, value: f64) -> Readings {
        let series = Series::new(
            &unit.parse().unwrap(),
            Better::Lower,
            vec![Figure::single(value)],
        );
        [(MetricId::new("a/b", "time"), Reading::Measured(series))]
            .into_iter()
            .collect()
    }

    #[test]
    fn runs_accumulate_until_one_disagrees() {
        let mut all = run("s", 1.0);
        all.absorb(run("s", 2.0));
        assert_eq!(all.measured().next().unwrap().1.medians(), [1.0, 2.0]);
        all.absorb(run("B", 3.0));
        all.absorb(run("s", 4.0));
        assert_eq!(all.measured().count(), 0);
    }

    #[test]
    fn a_whole_benchmark_covers_only_what_lies_below_it() {
        let readings = Readings::whole("a", Reading::Skipped("no GPU".into()));
        for (benchmark, covered) in [("a", true), ("a/b/c", true), ("ab", false), ("b/a", false)] {
            assert_eq!(
                readings
                    .covering(&MetricId::new(benchmark, "time"))
                    .is_some(),
                covered,
                "{benchmark}"
            );
        }
    }
}
