//! What the base commit measures and the change does not. It must be declared, however it went.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::Gate;
use crate::model::{Measurements, MetricId, Reading, Wildcard};
use crate::plan::{Benchmark, Plan};

impl Gate<'_> {
    /// The results and the whole benchmarks that only the base commit runs here.
    pub fn lost(&self, measurements: &Measurements) -> Vec<MetricId> {
        let (plan, selection) = (self.policy.plan, self.policy.selection);
        let mut lost = Vec::new();
        for earlier in self
            .policy
            .earlier_plan
            .iter()
            .flat_map(|it| selection.before_change(it))
        {
            let now = plan
                .benchmark(&earlier.name)
                .filter(|it| selection.has_tags(it));
            // An optional benchmark that this machine cannot run was skipped before, too.
            let is_newly_left_out = |now: &Benchmark| {
                let was_optional = earlier.optional && earlier.gpus == now.gpus;
                now.reason_to_skip(measurements.subtype.as_ref()).is_some()
                    || !was_optional && now.optional && measurements.left_out.contains(&now.name)
            };
            if earlier.subtypes.admit(measurements.subtype.as_ref())
                && now.is_none_or(is_newly_left_out)
            {
                lost.push(MetricId::whole(&earlier.name));
            }
        }
        let of_base = measurements.base.iter().filter(|_| !measurements.cut_short);
        for (id, _) in of_base.flat_map(|base| base.readings.measured()) {
            let reading = measurements
                .readings
                .covering(id)
                .map(|(_, reading)| reading);
            if !matches!(reading, Some(Reading::Measured(_) | Reading::Failed(_))) {
                lost.push(id.clone());
            }
        }
        lost
    }

    /// Whether the config lists a loss in `dropped`, or the change removes its baselines.
    pub fn is_declared(&self, id: &MetricId, measurements: &Measurements) -> bool {
        self.is_declared_since(None, id, measurements)
    }

    /// The same, but a glob that `earlier` has too was for another change, and does not count.
    pub fn is_declared_since(
        &self,
        earlier: Option<&Plan>,
        id: &MetricId,
        measurements: &Measurements,
    ) -> bool {
        let subtype = measurements.subtype.as_ref();
        let is_pruned = self
            .policy
            .earlier_baselines
            .is_some_and(|earlier| match id.is_whole() {
                false => {
                    earlier.lookup(subtype, id).is_some()
                        && self.baselines.lookup(subtype, id).is_none()
                }
                true => {
                    [earlier, self.baselines].map(|all| all.ids(subtype).any(|it| id.covers(it)))
                        == [true, false]
                }
            });
        let lists = |now: &[Wildcard], before: Option<&Vec<Wildcard>>, name: &str| {
            let count = |globs: &[Wildcard], glob: &Wildcard| {
                globs
                    .iter()
                    .filter(|it| it.to_string() == glob.to_string())
                    .count()
            };
            now.iter().any(|glob| {
                glob.matches(name) && count(now, glob) > before.map_or(0, |it| count(it, glob))
            })
        };
        let is_listed = self.entry_of(id).is_some_and(|entry| {
            let before =
                earlier.and_then(|it| it.benchmarks.iter().find(|it| it.entry == entry.entry));
            let with_metric = format!("{}/{}", id.benchmark, id.metric);
            let cases = id.owners().filter(|it| it.len() > entry.entry.len());
            let names = cases.chain([with_metric.as_str(), &id.metric]);
            let mut names = names.flat_map(|it| [it, within(entry, it)]);
            names.any(|name| lists(&entry.dropped, before.map(|it| &it.dropped), name))
        });
        let owner = self.policy.plan.owner(id);
        let is_gone =
            id.is_whole() || owner.is_none_or(|it| measurements.left_out.contains(&it.name));
        let is_entry_listed = |name| {
            lists(
                &self.policy.plan.dropped,
                earlier.map(|it| &it.dropped),
                name,
            )
        };
        is_pruned || is_listed || is_gone && id.owners().any(is_entry_listed)
    }

    /// A benchmark of the config entry that an id lies below.
    fn entry_of(&self, id: &MetricId) -> Option<&Benchmark> {
        let mut all = self.policy.plan.benchmarks.iter();
        all.find(|it| {
            id.owners().any(|name| name == it.entry) && !(id.is_whole() && id.benchmark == it.entry)
        })
    }

    /// An error for each config entry with undeclared losses, which gives the line that declares them.
    pub fn demand_declaration(
        &self,
        undeclared: &[&MetricId],
        measurements: &Measurements,
    ) -> Vec<String> {
        let mut by_entry: BTreeMap<_, (Option<&Benchmark>, IndexSet<String>)> = BTreeMap::new();
        for id in undeclared {
            let entry = self.entry_of(id);
            let keeps_case = measurements
                .readings
                .below(&id.benchmark)
                .any(|(other, it)| {
                    other.benchmark == id.benchmark && matches!(it, Reading::Measured(_))
                });
            let name = match entry {
                Some(entry) if keeps_case || id.benchmark == entry.entry => {
                    within(entry, &format!("{}/{}", id.benchmark, id.metric)).into()
                }
                Some(entry) => within(entry, &id.benchmark).into(),
                None => id.benchmark.to_string(),
            };
            by_entry
                .entry(entry.map(|it| &it.entry))
                .or_insert((entry, IndexSet::new()))
                .1
                .insert(name);
        }
        let message = |(entry, names): (Option<&Benchmark>, IndexSet<String>)| {
            let listed = entry
                .map_or(&self.policy.plan.dropped, |it| &it.dropped)
                .iter()
                .map(ToString::to_string);
            let all: Vec<_> = listed
                .chain(names.iter().cloned())
                .map(|it| quoted(&it))
                .collect();
            let line = format!("    dropped = [{}]", all.join(", "));
            let Some(entry) = entry else {
                return format!(
                    "the base commit runs benchmarks here that this change does not\nIf that is intended, say so at the top of the config:\n{line}"
                );
            };
            let rename = self
                .likely_rename(entry, undeclared, measurements)
                .unwrap_or_default();
            format!(
                "{}: the base commit has results that this change lacks\nIf that is intended, say so in its [[benchmark]]:\n{line}{rename}",
                entry.entry
            )
        };
        by_entry.into_values().map(message).collect()
    }

    /// Advice for an entry that has lost one name of a case or a metric, and gained another.
    fn likely_rename(
        &self,
        entry: &Benchmark,
        lost: &[&MetricId],
        measurements: &Measurements,
    ) -> Option<String> {
        let (base, all) = (
            &measurements.base.as_ref()?.readings,
            MetricId::whole(&entry.entry),
        );
        let gained = measurements
            .readings
            .measured_under(&all)
            .filter(|id| base.covering(id).is_none());
        let (gained, lost): (Vec<_>, Vec<_>) = (
            gained.collect(),
            lost.iter().copied().filter(|it| all.covers(it)).collect(),
        );
        let case = |id: &MetricId| {
            Some(
                id.benchmark
                    .strip_prefix(&self.policy.plan.owner(id)?.name)?
                    .trim_start_matches('/')
                    .to_owned(),
            )
        };
        let cases = [&lost, &gained]
            .map(|ids| IndexSet::<_>::from_iter(ids.iter().filter_map(|it| case(it))));
        let metrics = [&lost, &gained]
            .map(|ids| IndexSet::<_>::from_iter(ids.iter().map(|it| it.metric.to_string())));
        let [old, new] = if cases[0] == cases[1] {
            &metrics
        } else {
            &cases
        }
        .each_ref()
        .map(|names| {
            names
                .first()
                .filter(|it| names.len() == 1 && !it.is_empty())
        });
        let can_rename = entry.traits.can_rename;
        let line = format!("rename = {{ {} = {} }}", quoted(new?), quoted(old?));
        can_rename.then(|| {
            format!(
                "\nIf it was only renamed, keep its name, so that it is still compared:\n    {line}"
            )
        })
    }
}

/// A name without that of its config entry.
fn within<'n>(entry: &Benchmark, name: &'n str) -> &'n str {
    name.strip_prefix(&entry.entry)
        .and_then(|it| it.strip_prefix('/'))
        .unwrap_or(name)
}

/// A TOML string. JSON's escapes are among TOML's.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
