//! Which benchmarks a command is about: `--filter` and `--tag`.

use globset::{Glob, GlobSet, GlobSetBuilder};

use super::{Benchmark, Invalid, MetricId, Plan};

/// The filters and tags of one invocation. Any filter may match, and any tag.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    filters: Vec<String>,
    globs: GlobSet,
    tags: Vec<String>,
}

impl Selection {
    /// Compiles the globs.
    pub fn new(filters: Vec<String>, tags: Vec<String>) -> Result<Self, Invalid> {
        let invalid = |error: globset::Error| Invalid(format!("--filter: {error}"));
        let mut globs = GlobSetBuilder::new();
        for filter in &filters {
            globs.add(Glob::new(filter).map_err(invalid)?);
        }
        Ok(Self { filters, globs: globs.build().map_err(invalid)?, tags })
    }

    /// The config entries to run: those that may yield a selected result.
    pub fn entries<'a>(&self, plan: &'a Plan) -> Vec<&'a Benchmark> {
        plan.benchmarks.iter().filter(|entry| self.has_tag(entry) && self.may_match(entry)).collect()
    }

    /// Whether a result or a baseline is within the selection.
    pub fn includes(&self, id: &MetricId, plan: &Plan) -> bool {
        match plan.owner(id) {
            Some(entry) if !self.has_tag(entry) => false,
            // An entry that failed as a whole may have held what the filter was after.
            Some(entry) if id.is_whole() && id.benchmark == entry.name => self.may_match(entry),
            Some(entry) => self.matches(&entry.name) || self.matches(&id.benchmark),
            None => self.tags.is_empty() && self.matches(&id.benchmark),
        }
    }

    fn has_tag(&self, entry: &Benchmark) -> bool {
        self.tags.is_empty() || entry.tags.iter().any(|tag| self.tags.contains(tag))
    }

    /// An id matches itself too, though it hold `[` or `{`, as pytest's do.
    fn matches(&self, name: &str) -> bool {
        self.filters.is_empty() || self.globs.is_match(name) || self.filters.iter().any(|text| text == name)
    }

    fn may_match(&self, entry: &Benchmark) -> bool {
        let below = format!("{}/", entry.name);
        let may_reach_below = |filter: &String| {
            let literal = filter.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
            literal.starts_with(&below) || (literal.len() < filter.len() && below.starts_with(literal))
        };
        self.matches(&entry.name)
            || match entry.known_ids() {
                Some(ids) => ids.iter().any(|id| self.matches(id)),
                None => self.filters.iter().any(may_reach_below),
            }
    }
}
