//! Explains the slowdowns of a pair: chooses which, has both sides traced, and compares their binaries.
//!
//! This comes after the verdict, and whatever goes wrong here is only a note.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;

use crate::analysis::explain::{self, Basis, Slowdown, python};
use crate::formats::trace;
use crate::measure::binaries;
use crate::measure::executor::state::ProcessExecutor;
use crate::measure::executor::traced_runs::Untraced;
use crate::model::{
    Cases, Explain, Explanation, Finding, Measurements, Report, Side, TracedRun, Verdict,
};
use crate::paths;
use crate::plan::{Batch, Benchmark, Executor, Plan};

/// The most benchmarks that are traced in one check, and the most results of each.
const MOST_BENCHMARKS: usize = 3;
const MOST_RESULTS: usize = 5;
/// The most kernels of `binaries` that an explanation lists.
const MOST_KERNELS: usize = 20;
/// A second pair of traces shows what is noise. A benchmark whose runs take longer than this gets only one.
const LONGEST_FOR_TWO_PAIRS: Duration = Duration::from_secs(120);

pub const NO_SLOWDOWN: &str =
    "it shows no slowdown beyond its noise, so there is nothing to explain";
const WHOLE_RUNS: &str = "an iteration here is a whole run, with its set-up";
const NO_CAUSE: &str = "no difference between the traces stands out from their noise";

/// What it takes to explain the results of one pair.
pub struct Explainer<'a, 'e> {
    pub when: Explain,
    /// The configs of the base and of the head.
    pub plans: [&'a Plan; 2],
    pub executor: &'a mut ProcessExecutor<'e>,
    pub measurements: &'a Measurements,
}

impl Explainer<'_, '_> {
    /// The explanations of a report's worst results.
    pub fn explain(mut self, report: &Report) -> Vec<Explanation> {
        let [of_base, of_head] = self.plans;
        let mut chosen: IndexMap<&str, Vec<(&Finding, Basis)>> = IndexMap::new();
        let mut known = HashSet::new();
        for finding in report
            .results
            .iter()
            .filter(|it| it.base.is_some() && it.change.is_some())
        {
            let Some(benchmark) = of_head.owner(&finding.id) else {
                continue;
            };
            let is_wanted = match self.when {
                Explain::Always => true,
                Explain::Auto => benchmark.explain && finding.verdict == Verdict::Regressed,
                Explain::Never => false,
            };
            if let Some(basis) = super::of(benchmark)
                .basis(benchmark, finding)
                .filter(|_| is_wanted)
            {
                let findings = chosen.entry(&benchmark.name).or_default();
                // The timings of one result, such as its latency and its throughput, have the same causes.
                if (findings.is_empty() || finding.is_slowdown())
                    && known.insert((&finding.id.benchmark, basis))
                {
                    findings.push((finding, basis));
                }
            }
        }
        let mut explanations = Vec::new();
        for (name, mut findings) in chosen.into_iter().take(MOST_BENCHMARKS) {
            // The largest shares are often those of the shortest cases, whose traces show the least.
            if let Some(rest) = findings.get_mut(MOST_RESULTS - 1..) {
                rest.sort_by(|a, b| seconds_lost(b.0).total_cmp(&seconds_lost(a.0)));
            }
            findings.truncate(MOST_RESULTS);
            if let (Some(base), Some(head)) = (of_base.benchmark(name), of_head.benchmark(name)) {
                explanations.extend(self.explain_benchmark([base, head], &findings));
            }
        }
        explanations
    }

    fn explain_benchmark(
        &mut self,
        sides: [&Benchmark; 2],
        findings: &[(&Finding, Basis)],
    ) -> Vec<Explanation> {
        let (worst, _) = findings[0];
        let mut explanations = super::of(sides[1]).explain(self, sides, findings);
        if sides[1].binaries.is_empty() {
            return explanations;
        }
        if explanations.is_empty() {
            let note = "it does not run on a GPU here, so it was not traced";
            explanations.push(Explanation::new(
                worst.id.clone(),
                Vec::new(),
                Some(note.into()),
            ));
        }
        let first = &mut explanations[0];
        let files = self
            .plans
            .map(|plan| matching_files(&plan.dir, &sides[1].binaries));
        let problems = if files.iter().any(Vec::is_empty) {
            vec!["`binaries` matches no file on one of the sides".into()]
        } else {
            match binaries::diff(&files[0], &files[1]) {
                Ok(diff) => {
                    first.kernels = diff.kernels;
                    first.kernels.truncate(MOST_KERNELS);
                    diff.warnings
                }
                Err(problem) => vec![problem],
            }
        };
        let notes = Vec::from_iter(first.note.take().into_iter().chain(problems));
        first.note = Some(notes.join("; ")).filter(|note| !note.is_empty());
        explanations
    }

    /// Finds the causes in traces of both sides.
    pub(super) fn by_traces(
        &mut self,
        sides: [&Benchmark; 2],
        findings: &[(&Finding, Basis)],
    ) -> Vec<Explanation> {
        log::info!("tracing {} on both sides", sides[1].name);
        let cases = self.cases_of(sides, findings);
        let pace = self
            .measurements
            .pace
            .get(&sides[1].name)
            .copied()
            .unwrap_or_default();
        let is_short = pace <= LONGEST_FOR_TWO_PAIRS && sides[1].service.is_none();
        let mut pairs = Vec::new();
        match self.trace_pair(sides, &cases, [Side::Head, Side::Base], true) {
            Ok(first) => pairs.push(first),
            // A benchmark of the CPU alone has nothing to be explained by, and needs no word on that.
            Err((Side::Head, Untraced::Trace(trace::Error::NoCuda)))
                if self.when == Explain::Auto =>
            {
                return Vec::new();
            }
            Err((side, why)) => {
                let note = format!("on the {side}, {why}");
                return vec![Explanation::new(
                    findings[0].0.id.clone(),
                    Vec::new(),
                    Some(note),
                )];
            }
        }
        if findings.iter().all(|it| python::may_be_plain(it.0, it.1)) {
            let by_one_pair = self.read_traces(sides[1], findings, &pairs);
            let mut all = findings.iter().zip(&by_one_pair);
            if all.all(|((finding, basis), it)| python::is_plain(finding, *basis, &it.causes)) {
                return by_one_pair;
            }
        }
        if is_short || cases.is_some() {
            pairs.extend(self.trace_pair(sides, &cases, [Side::Base, Side::Head], false));
        }
        self.read_traces(sides[1], findings, &pairs)
    }

    /// What some pairs of traces show of each finding.
    fn read_traces(
        &self,
        head: &Benchmark,
        findings: &[(&Finding, Basis)],
        pairs: &[[TracedRun; 2]],
    ) -> Vec<Explanation> {
        let prefix = head.prefix(self.executor.gpus_for(head).unwrap_or(0)) + "/";
        let explain = |(finding, basis): &(&Finding, Basis)| {
            let Some(slowdown) = Slowdown::of(finding, *basis) else {
                return Explanation::new(finding.id.clone(), Vec::new(), Some(NO_SLOWDOWN.into()));
            };
            let range =
                finding.id.benchmark.strip_prefix(&prefix).filter(|case| {
                    head.traits.loads_tracer || pairs[0][1].calls.contains_key(*case)
                });
            let slowdown = Slowdown { range, ..slowdown };
            let causes = explain::causes(&slowdown, pairs);
            let note = if causes.is_empty() {
                Some(NO_CAUSE.into())
            } else if explain::compares_whole_runs(&slowdown, &pairs[0]) {
                Some(WHOLE_RUNS.into())
            } else {
                None
            };
            Explanation::new(finding.id.clone(), causes, note)
        };
        findings.iter().map(explain).collect()
    }

    /// The cases to narrow the traced runs to, unless whole runs were needed to show their slowdown.
    fn cases_of(&self, sides: [&Benchmark; 2], findings: &[(&Finding, Basis)]) -> Option<Cases> {
        let name = &sides[1].name;
        let can_narrow = self.measurements.timed_by_call.contains(name)
            || sides.iter().all(|it| it.traits.can_narrow);
        if !can_narrow || self.measurements.kept_whole.contains(name) {
            return None;
        }
        let prefix = sides[1].prefix(self.executor.gpus_for(sides[1]).ok()?) + "/";
        let in_output = |(finding, _): &(&Finding, Basis)| {
            let was_disputed =
                !finding.narrowed && self.measurements.narrowed.series(&finding.id).is_some();
            finding
                .id
                .benchmark
                .strip_prefix(&prefix)
                .filter(|_| !was_disputed)
                .map(String::from)
        };
        Some(Cases {
            format: self.measurements.formats.get(name).copied(),
            names: findings.iter().map(in_output).collect::<Option<_>>()?,
        })
    }

    /// Traces the two sides in this order. Gives the base's run and the head's, or the side that has none.
    pub(super) fn trace_pair(
        &mut self,
        [base, head]: [&Benchmark; 2],
        cases: &Option<Cases>,
        order: [Side; 2],
        keeps_cubins: bool,
    ) -> Result<[TracedRun; 2], (Side, Untraced)> {
        let mut runs: [TracedRun; 2] = Default::default();
        for side in order {
            let (index, benchmark) = if side == Side::Base {
                (0, base)
            } else {
                (1, head)
            };
            let batch = Batch {
                side,
                benchmarks: vec![benchmark],
                gpus: self.executor.gpus_for(benchmark).unwrap_or(0),
                is_paired: true,
                cases: cases.clone(),
            };
            runs[index] = self
                .executor
                .trace(&batch, keeps_cubins)
                .map_err(|why| (side, why))?;
        }
        Ok(runs)
    }
}

/// By how much a time has grown. For any other metric, that is zero.
fn seconds_lost(finding: &Finding) -> f64 {
    match (&finding.unit, finding.value, finding.baseline) {
        (Some(unit), Some(value), Some(reference)) if unit.is_time() => value - reference,
        _ => 0.0,
    }
}

/// The files that some globs match, from a folder.
fn matching_files(dir: &Path, globs: &[String]) -> Vec<PathBuf> {
    let found = globs.iter().flat_map(|glob| paths::matching(dir, glob));
    let mut files: Vec<_> = found.filter(|path| path.is_file()).collect();
    files.sort();
    files.dedup();
    files
}
