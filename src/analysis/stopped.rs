//! Finds the metrics that have stopped reporting.

use std::collections::{BTreeSet, HashMap};

use super::History;
use super::timeline::Timeline;
use crate::model::MetricId;

/// The commits at which one config entry ran on one subtype.
#[derive(Default)]
struct Entry {
    /// Those at which all its cases ran.
    whole: BTreeSet<u32>,
    /// Those at which it gave a metric for the first time.
    novel: BTreeSet<u32>,
}

/// For each subtype and metric that has stopped, its last commit with a figure and the first without.
pub fn find(history: &History, timeline: &Timeline) -> HashMap<(String, MetricId), (u32, u32)> {
    let commit_of = |run: u32| timeline.runs[run as usize].commit;
    let entry_of = |id: &MetricId| id.benchmark.split('/').next().map(String::from);
    let (mut entries, mut lasts) = (HashMap::<_, Entry>::new(), HashMap::new());
    for track in &history.tracks {
        let commits = || track.records.iter().map(|it| commit_of(it.run));
        let entry = entries
            .entry((&track.subtype, entry_of(&track.id)))
            .or_default();
        let whole = track
            .records
            .iter()
            .filter(|it| history.runs[it.run as usize].is_whole);
        entry.whole.extend(whole.map(|it| commit_of(it.run)));
        entry.novel.extend(commits().min());
        let last = lasts.entry((&track.subtype, &track.id)).or_insert(0);
        *last = commits().fold(*last, u32::max);
    }

    let mut stopped = HashMap::new();
    for ((subtype, id), last) in lasts {
        let names = id.owners().map(MetricId::whole).chain([id.clone()]);
        let gaps = names
            .filter_map(|it| history.gaps.get(&(subtype.clone(), it)))
            .flatten();
        let (faults, excuses): (Vec<_>, Vec<_>) = gaps
            .map(|it| (commit_of(it.run), it.is_fault))
            .partition(|it| it.1);
        let last_seen = excuses.iter().fold(last, |last, it| last.max(it.0));
        let failed = faults
            .iter()
            .map(|it| it.0)
            .filter(|it| *it > last_seen)
            .min();
        // Where a new metric appears as this one goes, it has only been renamed.
        let entry = &entries[&(subtype, entry_of(id))];
        let vanished = entry
            .whole
            .range(last + 1..)
            .next()
            .filter(|it| last_seen == last && !entry.novel.contains(it));
        if let Some(first_without) = failed.or(vanished.copied()) {
            stopped.insert((subtype.clone(), id.clone()), (last, first_without));
        }
    }
    stopped
}
