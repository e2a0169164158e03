//! The `[[rule]]` tables: settings for single cases, which have no table of their own in a config.

use std::fmt;
use std::time::SystemTime;

use strum::{EnumMessage, VariantArray};

use super::{Selection, SubtypeGlobs};
use crate::model::{MetricId, Percent, Wildcard};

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

    pub(super) fn has_lapsed(&self, today: &Date) -> bool {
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

/// What an `unclear` verdict does to a check, if it does not block it anyway.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum OnUnclear {
    /// It is reported, and the check can still pass.
    #[default]
    Warn,
    /// It fails the check, as under `--strict`.
    Fail,
}

crate::model::serde_as_choice!(OnUnclear, "choice");
