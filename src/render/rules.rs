//! The `[[rule]]` tables that a report suggests for noisy cases. They work when pasted into a config.

use std::time::Duration;

use super::escape::hiding_commands;
use crate::model::Report;
use crate::plan::{Date, Selection};

/// If more cases than this are noisy, the runner is the likelier cause, and no rule is suggested.
const MOST_RULES: usize = 5;
/// The length of a suggested quarantine.
const QUARANTINE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A rule for each metric whose noise is too wide for its threshold, unless there is none.
pub fn for_noisy_cases(report: &Report) -> Option<String> {
    let time = report.time.as_deref();
    let time = time.and_then(|text| humantime::parse_rfc3339(text).ok());
    let mut rules = Vec::new();
    for finding in &report.results {
        let Some(threshold) = finding.suggested_threshold else {
            continue;
        };
        if rules.len() == MOST_RULES {
            return None;
        }
        let ids = report.results.iter().map(|other| &other.id);
        let pattern = Selection::filter_for(&finding.id.benchmark, ids);
        let mut rule = format!("[[rule]]\nmatch = {}\n", toml_string(&pattern));
        rule += &format!(
            "metric = {}\n",
            toml_string(&globset::escape(&finding.id.metric))
        );
        rule += &format!("threshold = \"{:.0}%\"\n", 100.0 * threshold);
        if let Some(time) = time {
            rule += "# Or, to stop judging it for a month:\n";
            rule += &format!(
                "# quarantine = \"REASON\"\n# until = {}\n",
                Date::of(time + QUARANTINE)
            );
        }
        rules.push(rule);
    }
    (!rules.is_empty()).then(|| rules.join("\n"))
}

/// TOML's basic strings take JSON's escapes.
fn toml_string(text: &str) -> String {
    hiding_commands(serde_json::Value::from(text).to_string(), r"\u005B")
}
