//! Figures picked out of a command's text by `[[benchmark.metric]]`.

use super::reading;
use crate::model::{MetricId, Pattern, Reading, Readings};

/// Returns one reading for each pattern. Every match is a sample.
pub fn read(text: &str, patterns: &[Pattern]) -> Readings {
    patterns
        .iter()
        .map(|pattern| (MetricId::new("", &pattern.name), search(text, pattern)))
        .collect()
}

fn search(text: &str, pattern: &Pattern) -> Reading {
    let mut samples = Vec::new();
    for found in pattern
        .regex
        .captures_iter(text)
        .filter_map(|groups| groups.get(1))
    {
        match found.as_str().trim().parse() {
            Ok(sample) => samples.push(sample),
            Err(_) => {
                let line = crate::model::text::line_at(text, found.start());
                return Reading::Failed(format!(
                    "line {line} of the output: {:.40?} is not a number",
                    found.as_str()
                ));
            }
        }
    }
    if samples.is_empty() {
        return Reading::Failed(format!(
            "nothing in the output matches `{}`; stderr is read only with `2>&1` in the command",
            pattern.regex
        ));
    }
    reading(&samples, &pattern.unit, pattern.better)
}
