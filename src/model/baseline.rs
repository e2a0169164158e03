//! Baselines, and which of them applies to a device.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Better, Card, CardId, Clocks, MetricId, Percent, Subtype, Unit, WorkloadFacts};

/// The baseline of one metric. Every figure is in `unit`, as it stands in the file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a mapping such as {value: 12.5, unit: ms}"
)]
pub struct Baseline {
    /// The median of the cards' figures. Finite and above zero.
    pub value: f64,
    /// The unit, as written.
    pub unit: Unit,
    /// The direction, where it is not the unit's own.
    pub better: Option<Better>,
    /// A threshold set by hand.
    pub threshold: Option<Percent>,
    /// An absolute threshold that a change must also exceed.
    pub absolute_threshold: Option<f64>,
    /// The standard deviation between process runs on one card.
    pub noise: Option<Percent>,
    /// The process runs behind each card's figure.
    pub runs: Option<u32>,
    /// The mean of a run's samples, without the first, over their median.
    pub warm_mean_ratio: Option<f64>,
    /// The same with the first sample, as release 0.2.0 stored it.
    pub mean_ratio: Option<f64>,
    /// The state of the clocks.
    #[serde(default, skip_serializing_if = "Clocks::is_unknown")]
    pub clocks: Clocks,
    /// How it was timed.
    pub method: Option<String>,
    /// What the harness said it ran. Without it, any workload matches.
    pub workload: Option<WorkloadFacts>,
    /// The marks of the autotuner's winners that it was measured with, which later runs prefer.
    pub tuning: Option<String>,
    /// Each card's own figure.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cards: BTreeMap<CardId, f64>,
    /// Why its figure was accepted. A change that sets this is judged against this baseline, not
    /// against its base commit.
    pub accepted: Option<String>,
}

impl Baseline {
    /// A minimal baseline, as written by hand: a value and its unit.
    pub fn new(value: f64, unit: Unit) -> Self {
        Self {
            value,
            unit,
            better: None,
            threshold: None,
            absolute_threshold: None,
            noise: None,
            runs: None,
            warm_mean_ratio: None,
            mean_ratio: None,
            clocks: Clocks::Unknown,
            method: None,
            workload: None,
            tuning: None,
            accepted: None,
            cards: BTreeMap::new(),
        }
    }

    /// The value in the base unit.
    pub fn base_value(&self) -> f64 {
        self.unit.to_base(self.value)
    }
}

/// The baselines of one subtype, or those that match every device.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BaselineSet {
    /// `None` matches every device.
    pub subtype: Option<Subtype>,
    /// The cards that the baselines refer to.
    pub cards: BTreeMap<CardId, Card>,
    /// The baseline of each metric.
    pub entries: BTreeMap<MetricId, Baseline>,
}

/// The baseline that applies to a metric, and the set it came from.
#[derive(Debug, Clone, Copy)]
pub struct Match<'a> {
    /// The set that holds it.
    pub set: &'a BaselineSet,
    /// The baseline.
    pub entry: &'a Baseline,
}

/// All baselines of a project: at most one set per subtype.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Baselines(Vec<BaselineSet>);

impl Baselines {
    /// Adds a set, joining it with an earlier one of its subtype.
    pub fn add(&mut self, set: BaselineSet) {
        match self.0.iter_mut().find(|known| known.subtype == set.subtype) {
            Some(known) => {
                known.cards.extend(set.cards);
                known.entries.extend(set.entries);
            }
            None => self.0.push(set),
        }
    }

    /// The set of exactly this subtype; with `None`, the null set.
    pub fn set(&self, subtype: Option<&Subtype>) -> Option<&BaselineSet> {
        self.0.iter().find(|set| set.subtype.as_ref() == subtype)
    }

    /// Every set.
    pub fn sets(&self) -> &[BaselineSet] {
        &self.0
    }

    /// Consumes this and returns its sets.
    pub fn into_sets(self) -> Vec<BaselineSet> {
        self.0
    }

    /// The subtypes that have baselines.
    pub fn subtypes(&self) -> impl Iterator<Item = &Subtype> {
        self.0.iter().filter_map(|set| set.subtype.as_ref())
    }

    /// Finds the baseline for exactly this subtype, or else the one that matches every device.
    /// Another subtype's never applies.
    pub fn lookup(&self, subtype: Option<&Subtype>, id: &MetricId) -> Option<Match<'_>> {
        let within = |key| {
            self.set(key).and_then(|set| {
                Some(Match {
                    set,
                    entry: set.entries.get(id)?,
                })
            })
        };
        within(subtype).or_else(|| within(None))
    }

    /// The autotuner's marks in the baselines that apply to this subtype, with spaces between.
    pub fn tuning(&self, subtype: Option<&Subtype>) -> String {
        let entries = self.ids(subtype).filter_map(|id| self.lookup(subtype, id));
        let marks = entries.filter_map(|it| it.entry.tuning.as_deref());
        Vec::from_iter(BTreeSet::from_iter(marks.flat_map(str::split_whitespace))).join(" ")
    }

    /// Every metric that has a baseline for this subtype, once.
    pub fn ids(&self, subtype: Option<&Subtype>) -> impl Iterator<Item = &MetricId> {
        let exact = subtype.and_then(|_| self.set(subtype));
        let null = self
            .set(None)
            .into_iter()
            .flat_map(|set| set.entries.keys());
        let unshadowed =
            null.filter(move |id| !exact.is_some_and(|set| set.entries.contains_key(id)));
        exact
            .into_iter()
            .flat_map(|set| set.entries.keys())
            .chain(unshadowed)
    }
}
