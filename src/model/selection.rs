//! Which benchmarks a command is about: `--filter`, `--tag`, `--stage` and `--shard`.

use std::collections::HashSet;

use globset::{Glob, GlobSet, GlobSetBuilder};

use super::{Benchmark, Invalid, MetricId, Plan, Shard, Stage};

/// The filters and tags of one invocation. Any filter may match, and any tag.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    filters: Vec<String>,
    globs: GlobSet,
    /// A benchmark needs a tag from each of these lists. No list is empty.
    tags: Vec<Vec<String>>,
    /// A shard, and the benchmarks assigned to it.
    dealt: Option<(Shard, HashSet<String>)>,
    /// The benchmarks that the tags select in an earlier config.
    former: HashSet<String>,
    /// The one metric that counts.
    metric: Option<String>,
}

impl Selection {
    /// Compiles the globs.
    pub fn new(filters: Vec<String>, tags: Vec<String>) -> Result<Self, Invalid> {
        let invalid = |error: globset::Error| Invalid(format!("--filter: {error}"));
        let mut globs = GlobSetBuilder::new();
        for filter in &filters {
            globs.add(Glob::new(filter).map_err(invalid)?);
        }
        Ok(Self {
            filters,
            globs: globs.build().map_err(invalid)?,
            ..Self::default()
        }
        .tagged(tags))
    }

    /// Selects one metric of one benchmark.
    pub fn only(id: &MetricId) -> Result<Self, Invalid> {
        let literal = globset::escape(&id.benchmark).replace('\\', r"\\");
        Ok(Self {
            metric: Some(id.metric.clone()),
            ..Self::new(vec![literal], Vec::new())?
        })
    }

    fn tagged(mut self, tags: Vec<String>) -> Self {
        if !tags.is_empty() {
            self.tags.push(tags);
        }
        self
    }

    /// Narrows the selection to what a stage runs.
    pub fn within(self, stage: &Stage) -> Self {
        self.tagged(stage.tags.clone())
    }

    /// Narrows the selection to one shard. Benchmarks are assigned to shards round-robin.
    pub fn dealt_to(self, shard: Shard, plan: &Plan) -> Self {
        let hand = self
            .benchmarks(plan)
            .into_iter()
            .skip(shard.index as usize - 1)
            .step_by(shard.count as usize);
        Self {
            dealt: Some((
                shard,
                hand.map(|benchmark| benchmark.name.clone()).collect(),
            )),
            ..self
        }
    }

    /// Also selects the baselines of what `earlier` would have run, so that removing a benchmark is
    /// noticed.
    pub fn remember(&mut self, earlier: &Plan) {
        for benchmark in &earlier.benchmarks {
            if self.has_tags(benchmark) {
                self.former.insert(benchmark.name.clone());
            }
        }
    }

    /// The benchmarks to run: those that may yield a selected result.
    pub fn benchmarks<'a>(&self, plan: &'a Plan) -> Vec<&'a Benchmark> {
        plan.benchmarks
            .iter()
            .filter(|benchmark| self.admits(benchmark) && self.may_match(benchmark))
            .collect()
    }

    /// Whether a result or a baseline is within the selection.
    pub fn includes(&self, id: &MetricId, plan: &Plan) -> bool {
        let owner = plan.owner(id);
        // A benchmark that failed as a whole might have produced a result that a filter matches.
        let by_name =
            self.matches(&id.benchmark) || (id.is_whole() && self.may_match_below(&id.benchmark));
        // A result or baseline that belongs to no benchmark goes to the first shard, so that it is
        // reported once.
        let takes_strays = || {
            (self.tags.is_empty() || id.owners().any(|name| self.former.contains(name)))
                && self
                    .dealt
                    .as_ref()
                    .is_none_or(|(shard, _)| shard.index == 1)
        };
        (id.is_whole()
            || self
                .metric
                .as_ref()
                .is_none_or(|metric| *metric == id.metric))
            && owner.map_or_else(takes_strays, |benchmark| self.admits(benchmark))
            && (by_name || owner.is_some_and(|benchmark| self.matches(&benchmark.name)))
    }

    /// Whether a filter matches a benchmark id or one of its parent names. This is for use when
    /// there is no config to give the benchmark's name.
    pub fn names(&self, benchmark: &str) -> bool {
        self.filters.is_empty()
            || MetricId::whole(benchmark)
                .owners()
                .any(|name| self.matches(name))
    }

    /// The filters that match none of these ids, nor the config names that they fall under.
    pub fn idle_filters<'a>(&self, ids: impl Iterator<Item = &'a MetricId>) -> Vec<&str> {
        // If the only filter matches nothing, there is nothing to compare, and that is already
        // reported.
        if self.filters.len() < 2 || self.dealt.is_some() {
            return Vec::new();
        }
        let mut idle: Vec<_> = self
            .filters
            .iter()
            .map(String::as_str)
            .enumerate()
            .collect();
        for name in ids.flat_map(MetricId::owners) {
            let hits = self.globs.matches(name);
            idle.retain(|(index, text)| *text != name && !hits.contains(index));
        }
        idle.into_iter().map(|(_, text)| text).collect()
    }

    fn has_tags(&self, benchmark: &Benchmark) -> bool {
        self.tags
            .iter()
            .all(|wanted| benchmark.tags.iter().any(|tag| wanted.contains(tag)))
    }

    fn admits(&self, benchmark: &Benchmark) -> bool {
        self.has_tags(benchmark)
            && self
                .dealt
                .as_ref()
                .is_none_or(|(_, hand)| hand.contains(&benchmark.name))
    }

    /// Whether a filter matches `name`. A filter also matches its own text, since ids such as
    /// pytest's can contain `[` or `{`.
    fn matches(&self, name: &str) -> bool {
        self.filters.is_empty()
            || self.globs.is_match(name)
            || self.filters.iter().any(|text| text == name)
    }

    fn may_match(&self, benchmark: &Benchmark) -> bool {
        self.matches(&benchmark.name)
            || match benchmark.known_ids() {
                Some(ids) => ids.iter().any(|id| self.matches(id)),
                None => self.may_match_below(&benchmark.name),
            }
    }

    /// Whether some id that starts with `name/` could match.
    fn may_match_below(&self, name: &str) -> bool {
        let below = format!("{name}/");
        self.filters.iter().any(|filter| {
            let literal = filter
                .split(['*', '?', '[', '{', '\\'])
                .next()
                .unwrap_or_default();
            literal.starts_with(&below)
                || (literal.len() < filter.len() && below.starts_with(literal))
        })
    }
}
