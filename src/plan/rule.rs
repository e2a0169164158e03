//! The `[[rule]]` tables: settings for single cases, which have no table of their own in a config.

use std::fmt;
use std::time::SystemTime;

use super::{OnUnclear, Plan, Selection, SubtypeGlobs};
use crate::model::{MetricId, Percent, Subtype, Wildcard};

/// One `[[rule]]`.
#[derive(Debug, Clone)]
pub struct Rule {
    /// Its `match`, as it is written.
    pub pattern: String,
    /// The results that `match` selects, as `--filter` would.
    pub selection: Selection,
    /// The metrics of those results that it applies to, unless that is all of them.
    pub metric: Option<Wildcard>,
    /// The subtypes on which it applies.
    pub subtypes: SubtypeGlobs,
    /// The threshold that it sets.
    pub threshold: Option<Percent>,
    /// What an `unclear` verdict does to the check.
    pub unclear: Option<OnUnclear>,
    /// The reason for which its metrics are not judged.
    pub quarantine: Option<String>,
    /// The last day on which it applies.
    pub until: Option<Date>,
}

impl Rule {
    /// Whether it is about this metric.
    pub fn matches(&self, id: &MetricId) -> bool {
        self.selection.names(&id.benchmark)
            && self.metric.as_ref().is_none_or(|it| it.matches(&id.metric))
    }

    fn has_lapsed(&self, today: &Date) -> bool {
        self.until.as_ref().is_some_and(|until| until < today)
    }
}

/// A day in UTC, as `YYYY-MM-DD`, which sorts as text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date(String);

impl Date {
    /// The day of this year, month and day of the month.
    pub fn new(year: u16, month: u8, day: u8) -> Self {
        Self(format!("{year:04}-{month:02}-{day:02}"))
    }

    /// The day that holds a moment.
    pub fn of(time: SystemTime) -> Self {
        Self(humantime::format_rfc3339(time).to_string()[..10].into())
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Plan {
    /// The rules that apply on this subtype and this day, in the config's order.
    pub fn rules_in_force(&self, subtype: Option<&Subtype>, today: &Date) -> Vec<Rule> {
        let rules = self.rules.iter();
        rules
            .filter(|rule| rule.subtypes.admit(subtype) && !rule.has_lapsed(today))
            .cloned()
            .collect()
    }

    /// A warning for each rule that is past its last day.
    pub fn lapsed_rules(&self, today: &Date) -> Vec<String> {
        let mut warnings = Vec::new();
        for rule in self.rules.iter().filter(|rule| rule.has_lapsed(today)) {
            warnings.extend(rule.until.as_ref().map(|until| {
                format!(
                    "the rule for `{}` lapsed after {until}, and no longer applies; remove it, or move its `until`",
                    rule.pattern
                )
            }));
        }
        warnings
    }
}
