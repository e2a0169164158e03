//! What is known of a history's commits, beside their figures.

use std::collections::HashSet;

use super::timeline::Timeline;
use crate::model::{Commit, MetricId};

/// What git and the night watch know.
#[derive(Debug, Clone, Default)]
pub struct Landmarks {
    /// The commits, parents first.
    pub lineage: Vec<Commit>,
    /// The commits to report on, if not all. Earlier ones only show the level from which these start.
    pub range: Option<CommitRange>,
    pub marks: Vec<Mark>,
}

/// The commits of `start..end`.
#[derive(Debug, Clone, Default)]
pub struct CommitRange {
    pub start: String,
    /// Those after the start.
    pub later: HashSet<String>,
}

/// A tag or a culprit.
#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    pub commit: String,
    pub kind: MarkKind,
    /// By what share a culprit has made its worst metric worse.
    pub worsening: f64,
    /// A tag's name, or a sentence on a culprit.
    pub text: String,
    /// The subtype and the metrics that it is about. With none, it is about all.
    pub metrics: Option<(String, Vec<MetricId>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MarkKind {
    Tag,
    /// A culprit that is neither accepted nor undone.
    Open,
    Accepted,
    Fixed,
}

impl Mark {
    pub fn is_about(&self, subtype: &str, id: &MetricId) -> bool {
        self.metrics
            .as_ref()
            .is_none_or(|(own, ids)| own == subtype && ids.contains(id))
    }
}

impl Landmarks {
    /// The place of the first commit whose figures are shown, and of the first whose steps count.
    pub(super) fn starts(&self, timeline: &Timeline) -> (u32, u32) {
        let Some(CommitRange { start, later }) = &self.range else {
            return (0, 0);
        };
        let first = timeline.commits.iter().position(|it| later.contains(it));
        let first = first.unwrap_or(timeline.commits.len()) as u32;
        (
            timeline.place_of(start).map_or(first, |it| it.min(first)),
            first,
        )
    }

    /// Whether the commits after `from`, up to `to`, hold one that is accepted, and no culprit that is still open.
    pub(super) fn accept(
        &self,
        (from, to): (u32, u32),
        subtype: &str,
        id: &MetricId,
        timeline: &Timeline,
    ) -> bool {
        let has = |kind| {
            let marks = self
                .marks
                .iter()
                .filter(|it| it.kind == kind && it.is_about(subtype, id));
            marks
                .filter_map(|it| timeline.place_of(&it.commit))
                .any(|it| from < it && it <= to)
        };
        has(MarkKind::Accepted) && !has(MarkKind::Open)
    }
}
