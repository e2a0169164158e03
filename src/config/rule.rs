//! The `[[rule]]` tables.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::Mistake;
use crate::model::{Percent, Wildcard};
use crate::plan::{Date, OnUnclear, Rule, Selection, SubtypeGlobs};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawRule {
    /// A glob of results' ids.
    #[serde(rename = "match")]
    #[schemars(with = "String")]
    pattern: Spanned<String>,
    /// A glob of their metrics.
    metric: Option<Wildcard>,
    /// Globs of the subtypes on which it holds.
    #[serde(default)]
    subtypes: SubtypeGlobs,
    /// Their threshold.
    threshold: Option<Percent>,
    /// Whether an unclear verdict of theirs fails.
    unclear: Option<OnUnclear>,
    /// Why they are not judged for now.
    quarantine: Option<String>,
    /// The date on which the rule ends.
    until: Option<RawDate>,
}

/// A TOML date, with or without quotes.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "serde_json::Value")]
struct RawDate(Date);

impl TryFrom<Value> for RawDate {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let moment = match value {
            Value::Datetime(moment) => Some(moment),
            Value::String(text) => text.parse().ok(),
            _ => None,
        };
        match moment.filter(|it| it.time.is_none()).and_then(|it| it.date) {
            Some(date) => Ok(Self(Date::new(date.year, date.month, date.day))),
            None => Err("`until` is a date with no time, such as 2027-02-01"),
        }
    }
}

/// Validates a rule.
pub fn validate(raw: RawRule) -> Result<Rule, Mistake> {
    let pattern = raw.pattern.get_ref().clone();
    let mistake =
        |cause: &str| Mistake::at(&raw.pattern, format!("the rule for `{pattern}` {cause}"));
    match &raw.quarantine {
        Some(reason) if reason.trim().is_empty() => {
            return Err(mistake("needs a reason in `quarantine`"));
        }
        Some(_) if raw.until.is_none() => {
            return Err(mistake(
                "has a `quarantine` with no end; add a date such as `until = 2027-02-01`",
            ));
        }
        None if raw.threshold.is_none() && raw.unclear.is_none() => {
            return Err(mistake(
                "sets nothing; give it a `threshold`, `unclear` or `quarantine`",
            ));
        }
        _ => {}
    }
    let selection = Selection::new(vec![pattern.clone()], Vec::new())
        .map_err(|_| mistake("has a `match` that is too long for a glob"))?;
    Ok(Rule {
        pattern,
        selection,
        metric: raw.metric,
        subtypes: raw.subtypes,
        threshold: raw.threshold,
        unclear: raw.unclear,
        quarantine: raw.quarantine,
        until: raw.until.map(|date| date.0),
    })
}
