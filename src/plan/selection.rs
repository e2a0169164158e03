//! Which benchmarks a command is about: `--filter`, `--tag`, `--stage` and `--shard`.

use std::collections::{BTreeSet, HashMap, HashSet};

use globset::{Glob, GlobSet, GlobSetBuilder};

use super::shard_work::ShardWork;
use super::{Benchmark, Plan, Stage};
use crate::model::{Baselines, Format, Invalid, MetricId, Shard, with_plain_brackets};

/// The characters that start something other than plain text in a glob.
const GLOB_SYNTAX: [char; 5] = ['*', '?', '[', '{', '\\'];

/// Cases that a check can ask for without a whole run to learn their names from.
#[derive(Debug, Clone)]
pub struct KnownCases {
    /// The format of their benchmark's output.
    pub format: Option<Format>,
    /// Their ids.
    pub ids: BTreeSet<String>,
}

/// The filters and tags of one invocation. Any filter may match, and any tag.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    filters: Vec<String>,
    globs: GlobSet,
    /// The tags that the user gave, without a stage's.
    given_tags: Vec<String>,
    /// A benchmark needs a tag from each of these lists. No list is empty.
    tags: Vec<Vec<String>>,
    /// A shard's part of the suite.
    dealt: Option<ShardWork>,
    /// For some benchmarks, all the cases that are selected.
    known_cases: HashMap<String, KnownCases>,
    /// The benchmarks that the tags select in an earlier config.
    former: HashSet<String>,
    /// The metrics that count, if not all do.
    metrics: Option<BTreeSet<MetricId>>,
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
        for filter in &filters {
            globs.add(
                Glob::new(&with_plain_brackets(filter))
                    .or_else(|_| Glob::new(&escaped(filter)))
                    .map_err(invalid)?,
            );
        }
        Ok(Self {
            filters,
            globs: globs.build().map_err(invalid)?,
            given_tags: tags.clone(),
            ..Self::default()
        }
        .tagged(tags))
    }

    /// Selects some metrics, and no others of their benchmarks.
    pub fn only(ids: BTreeSet<MetricId>) -> Result<Self, Invalid> {
        let filters = BTreeSet::from_iter(ids.iter().map(|it| escaped(&it.benchmark)));
        Ok(Self {
            metrics: Some(ids),
            ..Self::new(Vec::from_iter(filters), Vec::new())?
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
            && let Ok(Self { globs: glob, .. }) = Self::new(vec![benchmark.into()], Vec::new())
        {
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

    /// Narrows the selection to one shard.
    pub fn dealt_to(self, shard: Shard, plan: &Plan) -> Self {
        Self {
            dealt: Some(ShardWork::deal(&self.benchmarks(plan), shard)),
            ..self
        }
    }

    /// Learns the names of cases from their baselines, where those are all the cases that are selected.
    ///
    /// That is so if the filters are whole ids, or for a shard that is not the first of a command's.
    pub fn learn_cases(&mut self, plan: &Plan, baselines: &Baselines) {
        for benchmark in self.benchmarks(plan) {
            let format = benchmark.workload.reader.format;
            if !benchmark.traits.can_narrow || benchmark.gpus.is_some() || format.is_none() {
                continue;
            }
            let name = &benchmark.name;
            let stored = baselines.sets().iter().flat_map(|set| set.entries.keys());
            let stored: Vec<_> = stored
                .filter(|id| id.owners().skip(1).any(|it| it == name))
                .collect();
            let cases: BTreeSet<String> =
                stored.iter().map(|id| id.benchmark.to_string()).collect();

            let mut filters = self.filters.iter().filter(|it| may_match_below(it, name));
            let are_whole_ids =
                !self.names_all_of(benchmark) && filters.all(|it| cases.contains(it));
            let has_only_these = self
                .dealt
                .as_mut()
                .is_some_and(|shard_work| shard_work.know_cases(name, cases));
            let selected = stored.into_iter().filter(|id| self.includes(id, plan));
            let ids: BTreeSet<String> = selected.map(|id| id.benchmark.to_string()).collect();
            if (are_whole_ids || has_only_these) && !ids.is_empty() {
                self.know(name, KnownCases { format, ids });
            }
        }
    }

    /// Makes every benchmark start with a whole run. The shards keep their cases.
    pub fn forget_cases(&mut self) {
        self.known_cases.clear();
    }

    /// Whether it is one shard of a suite.
    pub fn is_a_shard(&self) -> bool {
        self.dealt.is_some()
    }

    /// Notes all the selected cases of a benchmark.
    pub fn know(&mut self, benchmark: &str, cases: KnownCases) {
        self.known_cases.insert(benchmark.into(), cases);
    }

    /// All the selected cases of a benchmark, if they are known before it has run.
    pub fn known_cases(&self, benchmark: &str) -> Option<&KnownCases> {
        self.known_cases.get(benchmark)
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
            .filter(|benchmark| self.admits(benchmark) && self.may_match(benchmark, plan))
            .collect()
    }

    /// The benchmarks that an earlier config would have run. Of a suite's shards, the first answers for all.
    pub fn before_change<'a>(&self, earlier: &'a Plan) -> Vec<&'a Benchmark> {
        let is_first = self
            .dealt
            .as_ref()
            .is_none_or(|shard_work| shard_work.shard.index == 1);
        let all = earlier.benchmarks.iter();
        all.filter(|it| is_first && self.has_tags(it) && self.may_match(it, earlier))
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
        let by_name = self.matches(&id.benchmark)
            || (id.is_whole()
                && self
                    .filters
                    .iter()
                    .any(|it| may_match_below(it, &id.benchmark)));
        // A result or baseline that belongs to no benchmark goes to the first shard, so that it is
        // reported once.
        let names_its_sweep = || {
            let mut points = plan.benchmarks.iter().filter(|it| it.name != it.entry);
            points.any(|it| id.owners().any(|name| name == it.entry) && self.matches(&it.entry))
        };
        let takes_strays = || {
            (self.tags.is_empty() || id.owners().any(|name| self.former.contains(name)))
                && self
                    .dealt
                    .as_ref()
                    .is_none_or(|shard_work| shard_work.shard.index == 1)
        };
        let takes = |benchmark: &Benchmark| {
            let is_other_point =
                benchmark.name != benchmark.entry && !self.may_match(benchmark, plan);
            let is_dealt = self
                .dealt
                .as_ref()
                .is_none_or(|shard_work| shard_work.has_case(&benchmark.name, id));
            self.admits(benchmark) && is_dealt && !is_other_point
        };
        (id.is_whole() || self.metrics.as_ref().is_none_or(|it| it.contains(id)))
            && owner.map_or_else(takes_strays, takes)
            && (by_name
                || owner.map_or_else(names_its_sweep, |benchmark| self.names_all_of(benchmark)))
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
            let hits = self.hits(name);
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

    /// Whether a benchmark has the tags that are asked for.
    pub fn has_tags(&self, benchmark: &Benchmark) -> bool {
        self.tags
            .iter()
            .all(|wanted| benchmark.tags.iter().any(|tag| wanted.contains(tag)))
    }

    fn admits(&self, benchmark: &Benchmark) -> bool {
        self.has_tags(benchmark)
            && self
                .dealt
                .as_ref()
                .is_none_or(|shard_work| shard_work.has(&benchmark.name))
    }

    /// The places of the filters that match a name as globs. Each has two, for the two meanings of a bracket.
    fn hits(&self, name: &str) -> Vec<usize> {
        self.globs
            .matches(name)
            .into_iter()
            .map(|it| it % self.filters.len())
            .collect()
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

    fn may_match(&self, benchmark: &Benchmark, plan: &Plan) -> bool {
        if self.names_all_of(benchmark) {
            return true;
        }
        if let Some(ids) = benchmark.known_ids() {
            return ids.iter().any(|id| self.matches(id));
        }
        // A filter that picks points of a sweep, such as `*model=8b`, is not about the others' results.
        let points = plan
            .benchmarks
            .iter()
            .filter(|it| it.entry == benchmark.entry);
        let for_points: Vec<usize> = points.flat_map(|it| self.hits(&it.name)).collect();
        let mut filters = self.filters.iter().enumerate();
        filters
            .any(|(index, it)| !for_points.contains(&index) && may_match_below(it, &benchmark.name))
    }
}

/// Whether a filter could match some id that starts with `name/`.
fn may_match_below(filter: &str, name: &str) -> bool {
    let below = format!("{name}/");
    if filter.starts_with(&below) {
        return true;
    }
    // A glob can match anything that starts with the text before its first special character.
    let has_classes = Glob::new(filter).is_ok();
    match filter.split_once(|c| GLOB_SYNTAX.contains(&c) && (has_classes || c != '[')) {
        Some((start, _)) => {
            below.starts_with(start) && Glob::new(&with_plain_brackets(filter)).is_ok()
        }
        None => false,
    }
}

/// A glob that matches only `text`.
fn escaped(text: &str) -> String {
    let mut glob = String::new();
    for c in text.chars() {
        if GLOB_SYNTAX.contains(&c) || c == '}' {
            glob.push('\\');
        }
        glob.push(c);
    }
    glob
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
