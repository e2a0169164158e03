//! The `[[stage]]` tables.

use toml::Spanned;

use super::Mistake;
use crate::model::text::unknown;
use crate::plan::{Benchmark, Stage};

/// Checks each stage against the others and the benchmarks.
pub fn validate(raw: Vec<Spanned<Stage>>, benchmarks: &[Benchmark]) -> Result<Vec<Stage>, Mistake> {
    let mut stages = Vec::new();
    for stage in raw {
        if let Some(cause) = problem(stage.get_ref(), &stages, benchmarks) {
            return Err(Mistake::at(
                &stage,
                format!("stage {:?}: {cause}", stage.get_ref().name),
            ));
        }
        stages.push(stage.into_inner());
    }
    Ok(stages)
}

fn problem(stage: &Stage, earlier: &[Stage], benchmarks: &[Benchmark]) -> Option<String> {
    // The name becomes part of an artifact's name, and appears in comma-separated lists.
    let fits = stage.name.starts_with(char::is_alphanumeric)
        && stage.name.len() <= 100
        && !stage.name.ends_with(' ')
        && stage
            .name
            .chars()
            .all(|c| c.is_alphanumeric() || " _-.+=[]()".contains(c));
    let tags = benchmarks
        .iter()
        .flat_map(|benchmark| &benchmark.tags)
        .map(String::as_str);
    if !fits {
        Some(
            "a name has up to 100 letters, digits, spaces and `_-.+=[]()`, and starts with a letter or digit"
                .into(),
        )
    } else if earlier
        .iter()
        .any(|other| other.name.eq_ignore_ascii_case(&stage.name))
    {
        Some("an earlier stage has this name".into())
    } else if stage.runs_on.is_empty() {
        Some("`runs_on` needs a runner's label".into())
    } else {
        // A stage that runs nothing would drop out of the matrix unnoticed.
        let first = stage.tags.first()?;
        if tags
            .clone()
            .any(|tag| stage.tags.iter().any(|own| own == tag))
        {
            return None;
        }
        Some(format!(
            "it selects no benchmark: {}",
            unknown("tag", first, tags)
        ))
    }
}
