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
        let owner = plan.owner(id);
        // A benchmark that failed as a whole may have held what a filter was after.
        let by_name = self.matches(&id.benchmark) || (id.is_whole() && self.may_match_below(&id.benchmark));
        owner.map_or(self.tags.is_empty(), |entry| self.has_tag(entry))
            && (by_name || owner.is_some_and(|entry| self.matches(&entry.name)))
    }

    /// The filters that match none of these ids, nor the config names that they fall under.
    pub fn idle_filters<'a>(&self, ids: impl Iterator<Item = &'a MetricId>) -> Vec<&str> {
        // A sole filter that matches nothing leaves nothing to compare, which says as much.
        if self.filters.len() < 2 {
            return Vec::new();
        }
        let mut idle: Vec<_> = self.filters.iter().map(String::as_str).enumerate().collect();
        for name in ids.flat_map(MetricId::owners) {
            let hits = self.globs.matches(name);
            idle.retain(|(index, text)| *text != name && !hits.contains(index));
        }
        idle.into_iter().map(|(_, text)| text).collect()
    }

    fn has_tag(&self, entry: &Benchmark) -> bool {
        self.tags.is_empty() || entry.tags.iter().any(|tag| self.tags.contains(tag))
    }

    /// An id matches itself too, though it hold `[` or `{`, as pytest's do.
    fn matches(&self, name: &str) -> bool {
        self.filters.is_empty() || self.globs.is_match(name) || self.filters.iter().any(|text| text == name)
    }

    fn may_match(&self, entry: &Benchmark) -> bool {
        self.matches(&entry.name)
            || match entry.known_ids() {
                Some(ids) => ids.iter().any(|id| self.matches(id)),
                None => self.may_match_below(&entry.name),
            }
    }

    /// Whether some id that starts with `name/` could match.
    fn may_match_below(&self, name: &str) -> bool {
        let below = format!("{name}/");
        self.filters.iter().any(|filter| {
            let literal = filter.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
            literal.starts_with(&below) || (literal.len() < filter.len() && below.starts_with(literal))
        })
    }
}
