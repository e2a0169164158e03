//! Which benchmarks a command is about: `--filter`, `--tag`, `--stage` and `--shard`.

use std::collections::HashSet;

use globset::{Glob, GlobSet, GlobSetBuilder};

use super::{Benchmark, Invalid, MetricId, Plan, Shard, Stage};

/// The characters that start something other than plain text in a glob.
const GLOB_SYNTAX: [char; 5] = ['*', '?', '[', '{', '\\'];

/// The filters and tags of one invocation. Any filter may match, and any tag.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    filters: Vec<String>,
    globs: GlobSet,
    /// The tags that the user gave, without a stage's.
    given_tags: Vec<String>,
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
    /// Compiles the globs. A filter that is not a valid glob matches only its own text.
    pub fn new(filters: Vec<String>, tags: Vec<String>) -> Result<Self, Invalid> {
        let invalid = |error: globset::Error| Invalid(format!("--filter: {error}"));
        let mut globs = GlobSetBuilder::new();
        for filter in &filters {
            let glob = Glob::new(filter).or_else(|_| Glob::new(&escaped(filter)));
            globs.add(glob.map_err(invalid)?);
        }
        Ok(Self {
            filters,
            globs: globs.build().map_err(invalid)?,
            given_tags: tags.clone(),
            ..Self::default()
        }
        .tagged(tags))
    }

    /// Selects one metric of one benchmark.
    pub fn only(id: &MetricId) -> Result<Self, Invalid> {
        Ok(Self {
            metric: Some(id.metric.clone()),
            ..Self::new(vec![escaped(&id.benchmark)], Vec::new())?
        })
    }

    /// A filter that selects `benchmark` and none of the `others`, in a form that can be printed.
    ///
    /// That is the id itself, unless it would match another id as a glob or has control characters.
    pub fn filter_for<'a>(
        benchmark: &str,
        others: impl IntoIterator<Item = &'a MetricId>,
    ) -> String {
        if benchmark.contains(char::is_control) {
            // A control character cannot be pasted, so each of its bytes becomes "not printable ASCII".
            let mut filter = String::new();
            for c in escaped(benchmark).chars() {
                if c.is_control() {
                    filter += &"[^ -~]".repeat(c.len_utf8());
                } else {
                    filter.push(c);
                }
            }
            return filter;
        }
        if benchmark.contains(GLOB_SYNTAX)
            && let Ok(glob) = Glob::new(benchmark)
        {
            let glob = glob.compile_matcher();
            let mut names = others.into_iter().flat_map(MetricId::owners);
            if names.any(|name| name != benchmark && glob.is_match(name)) {
                return escaped(benchmark);
            }
        }
        benchmark.into()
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

    /// Whether it leaves nothing out.
    pub fn is_everything(&self) -> bool {
        self.filters.is_empty() && self.tags.is_empty() && self.dealt.is_none()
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
            && (by_name || owner.is_some_and(|benchmark| self.names_all_of(benchmark)))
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

    /// The user's tags that no benchmark has.
    pub fn idle_tags(&self, plan: &Plan) -> Vec<&str> {
        let mut idle = Vec::new();
        for tag in &self.given_tags {
            let is_used = plan.benchmarks.iter().any(|it| it.tags.contains(tag));
            if !is_used && !idle.contains(&tag.as_str()) {
                idle.push(tag.as_str());
            }
        }
        idle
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

    /// Whether a filter matches a benchmark's own name, or that of the sweep that it is a point of.
    fn names_all_of(&self, benchmark: &Benchmark) -> bool {
        self.matches(&benchmark.name) || self.matches(&benchmark.entry)
    }

    fn may_match(&self, benchmark: &Benchmark) -> bool {
        self.names_all_of(benchmark)
            || match benchmark.known_ids() {
                Some(ids) => ids.iter().any(|id| self.matches(id)),
                None => self.may_match_below(&benchmark.name),
            }
    }

    /// Whether some id that starts with `name/` could match.
    fn may_match_below(&self, name: &str) -> bool {
        let below = format!("{name}/");
        self.filters.iter().any(|filter| {
            if filter.starts_with(&below) {
                return true;
            }
            // A glob can match anything that starts with the text before its first special character.
            match filter.split_once(GLOB_SYNTAX) {
                Some((start, _)) => below.starts_with(start) && Glob::new(filter).is_ok(),
                None => false,
            }
        })
    }
}

/// A glob that matches only `text`.
fn escaped(text: &str) -> String {
    globset::escape(text).replace('\\', r"\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_for_an_id_selects_it_and_no_other() {
        let names = [
            "t[fp16-128]",
            "t[ab]",
            "ta",
            "t*",
            "t?",
            "t{a,b}",
            "t{",
            "t}",
            r"t\a",
            r"t\",
            "-t",
            "u[x]",
            "u\n\u{85}",
        ];
        let ids = names.map(|name| MetricId::new(name, "time"));
        for name in names {
            let filter = Selection::filter_for(name, &ids);
            let selection = Selection::new(vec![filter.clone()], Vec::new()).unwrap();
            let selected: Vec<_> = names.into_iter().filter(|it| selection.names(it)).collect();
            assert_eq!(selected, [name], "{filter}");
        }
        assert_eq!(Selection::filter_for("u[x]", &ids), "u[x]");
    }
}
