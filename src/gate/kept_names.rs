//! A result keeps the name that its baseline, or the other side of a pair, has for the same case.
//!
//! That name may hold a path or a version, or lack a setting that the command has since begun to sweep.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{Baselines, MetricId, Readings, Subtype, WorkloadFacts, case_name};

/// Some cases by their names.
type Cases<'a> = BTreeMap<&'a str, &'a Option<WorkloadFacts>>;

/// Renames the readings of one run. `prefix` starts each of their names, and `earlier` has the other side's runs.
pub fn keep_names(
    readings: &mut Readings,
    prefix: &str,
    baselines: Option<&Baselines>,
    subtype: Option<&Subtype>,
    earlier: Option<&Readings>,
) {
    let stored = |id| baselines.and_then(|it| it.lookup(subtype, id));
    if readings.measured().all(|(id, _)| stored(id).is_some()) {
        return;
    }
    let mut known = Cases::new();
    for (id, _) in earlier.iter().flat_map(|it| it.below(prefix)) {
        let series = earlier.and_then(|it| it.series(id));
        known.extend(series.map(|it| (id.benchmark.as_str(), &it.workload)));
    }
    for set in [None, subtype].iter().flat_map(|it| baselines?.set(*it)) {
        let from_prefix = set.entries.range(MetricId::new(prefix, "")..);
        let below = from_prefix.take_while(|(id, _)| id.benchmark.starts_with(prefix));
        known.extend(below.map(|(id, it)| (id.benchmark.as_str(), &it.workload)));
    }
    let mut new = Cases::from_iter(
        readings
            .measured()
            .map(|(id, it)| (id.benchmark.as_str(), &it.workload)),
    );
    new.retain(|name, _| known.remove(name).is_none());
    let names = matched(&new, &known);
    readings.rename(|name| names.get(name).map(String::as_str));
}

/// The known name of each new one, where each of the two fits the other and no third.
fn matched(new: &Cases, known: &Cases) -> HashMap<String, String> {
    let mut by_core: HashMap<String, Vec<&str>> = HashMap::new();
    for (name, workload) in known {
        by_core.entry(core(name, workload)).or_default().push(name);
    }
    let mut claims: HashMap<&str, BTreeSet<&str>> = HashMap::new();
    for (name, workload) in new {
        let mut fitting = by_core
            .get(&core(name, workload))
            .cloned()
            .unwrap_or_default();
        fitting.retain(|other| WorkloadFacts::difference(workload, known[other]).is_none());
        if let [only] = fitting[..] {
            claims.entry(only).or_default().insert(name);
        }
    }
    claims.retain(|_, names| names.len() == 1);
    let pairs = claims
        .iter()
        .flat_map(|(old, names)| names.iter().map(|it| (it.to_string(), old.to_string())));
    pairs.collect()
}

/// A name without its circumstances, and without the settings that its workload has too.
fn core(name: &str, workload: &Option<WorkloadFacts>) -> String {
    case_name::as_asked(name, |key| {
        workload
            .iter()
            .flat_map(WorkloadFacts::facts)
            .any(|(fact, _)| fact == key)
    })
}
