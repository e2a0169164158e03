//! Turns one metric's comparison into its verdict, or asks for another run.

use super::Policy;
use super::comparison::Comparison;
use super::few_runs::{self, Peers, Strength};
use super::outcome::Notes;
use super::reference::Compared;
use crate::model::text::count;
use crate::model::{
    Finding, KernelSource, MetricId, Reference, Series, Verdict, Work, Workload, nonzero,
};
use crate::stats::{Decision, Evidence, Look, Moments, SequentialTest, median};

/// A size or a count that repeats this often is believed without a rank test.
const RUNS_FOR_UNTIMED: usize = 3;
/// With two modes, two pairs too often put a slower head in the fast mode and its base in the slow one.
const PAIRS_TO_PASS: usize = 3;
/// Sides that share a process are in its mode together. Two pairs let each of them be loaded first.
const SHARING_PAIRS_TO_PASS: usize = 2;
/// A note gives no estimate of the runs needed that is more than this far away.
const MOST_FURTHER_RUNS: usize = 500;
/// A metric that is still unclear after this many runs is noisy, and not just short of runs.
const RUNS_TO_CALL_NOISY: usize = 6;
/// A suggested threshold is one that the noise alone crosses this seldom.
const P_OF_SUGGESTED_THRESHOLD: f64 = 0.01;
/// A mean is worth a warning if it worsened by this much more than its median.
const MEAN_BEYOND_MEDIAN: f64 = 0.25;
/// A kernel that takes less than this share of the base's time may be skipping work.
const SUSPICIOUS_GAIN: f64 = 0.8;

/// The decision so far, or `None` if another run is worth its cost.
pub fn early_decision(
    comparison: &Comparison,
    peers: &Peers,
    test: &SequentialTest,
    max_runs: usize,
) -> Option<Decision> {
    let Comparison {
        runs,
        is_timed,
        against,
        ..
    } = *comparison;
    if comparison.is_screened {
        return Some(Decision::Within);
    }
    let pairs_to_pass = if comparison.shares_buffers {
        SHARING_PAIRS_TO_PASS
    } else {
        PAIRS_TO_PASS
    };
    if is_timed && against == Reference::Base && runs < pairs_to_pass {
        return None;
    }
    let decision = test.decide(&comparison.evidence, Look::Early);
    if matches!(decision, Decision::Within | Decision::Better) {
        return Some(decision);
    }
    if few_runs::is_obvious(comparison, peers, test) {
        return Some(Decision::Worse);
    }
    let fewest = if is_timed {
        few_runs::runs_to_blame(comparison, test)
    } else {
        RUNS_FOR_UNTIMED
    };
    if runs < fewest {
        return None;
    }
    if decision == Decision::Open {
        // Against a baseline, most of the error may be the baseline's, which no run can reduce.
        let error_can_shrink = comparison
            .uncertainty
            .is_none_or(|it| !it.is_mostly_fixed());
        let more_would_settle =
            || !would_settle(comparison, runs, test) && would_settle(comparison, max_runs, test);
        if error_can_shrink || more_would_settle() {
            return None;
        }
    }
    Some(decision)
}

/// A measured metric's verdict, with the evidence for it.
pub fn finding<'a>(
    metric: Compared<'a>,
    peers: &Peers,
    test: &SequentialTest,
    policy: &Policy,
    notes: &mut Notes<'a>,
) -> Finding {
    let mut finding = describe_with_references(&metric);
    let comparison = match &metric.comparison {
        Ok(comparison) => comparison,
        Err(why) => {
            notes.not_compared(&mut finding, why);
            return finding;
        }
    };
    add_figures(&mut finding, comparison);
    warn_of_two_compilers(&metric, notes);
    let how_to_add_runs = if policy.fixed_runs {
        "give --results a file for each run"
    } else if notes.measurements.is_out_of_time {
        "raise --budget"
    } else {
        "raise max_runs and max_time"
    };
    decide(&mut finding, comparison, peers, test);
    if finding.verdict == Verdict::Unclear {
        let remedy = remedy(comparison, test, policy, how_to_add_runs);
        explain_unclear(&mut finding, comparison, &remedy);
    }
    if metric.is_disputed && finding.note.is_none() {
        finding.note =
            Some("run alone, it changed by another amount, so whole runs decided".into());
    }

    let max_runs = policy.max_runs(metric.id) as usize;
    let had_runs_left = notes.measurements.cut_short && metric.series.figures.len() < max_runs;
    if finding.verdict == Verdict::Regressed
        && had_runs_left
        && early_decision(comparison, peers, test, max_runs).is_none()
    {
        // Whatever stopped the runner may have slowed its last runs too.
        finding.verdict = Verdict::Unclear;
        finding.note = Some("the check ended before it was confirmed".into());
    }
    if matches!(finding.verdict, Verdict::Pass | Verdict::Improved) {
        warn_of_slow_samples(&metric, comparison, notes);
        warn_of_more_occurrences(&metric, notes);
        suggest_outputs(&metric, comparison, policy, notes);
        if comparison.is_timed
            && comparison.against == Reference::Base
            && comparison.runs == 1
            && !comparison.is_screened
        {
            notes.warn("some metrics passed on a single pair of runs, which shows only large slowdowns; `min_runs` gives them more".into());
        }
        if let Some(by_baseline) = &metric.inherited {
            if let Some(whole) = metric.whole {
                // The baseline was compared with the whole runs, so those are the ones to show.
                finding = Finding {
                    baseline_subtype: finding.baseline_subtype,
                    pooled: finding.pooled,
                    ..describe(metric.id, whole)
                };
            }
            add_figures(&mut finding, by_baseline);
            finding.verdict = Verdict::Inherited;
            finding.note = Some("the base commit is as slow here".into());
        }
    }
    if let Some(stored) = metric.stored
        && finding.against == Some(Reference::Baseline)
    {
        notes.baseline_used(stored);
    }
    finding
}

/// A metric that a rule keeps from being judged. Its change is still shown.
pub fn in_quarantine(metric: &Compared, policy: &Policy) -> Finding {
    let mut finding = describe_with_references(metric);
    if let Ok(comparison) = &metric.comparison {
        add_figures(&mut finding, comparison);
    }
    Finding {
        verdict: Verdict::Skipped,
        quarantined: true,
        note: policy.quarantine(metric.id),
        ..finding
    }
}

/// What a metric's runs, its baseline and the base commit's runs say, before any comparison.
fn describe_with_references(metric: &Compared) -> Finding {
    let mut finding = describe(metric.id, metric.series);
    finding.narrowed = metric.whole.is_some() || metric.has_no_whole_run;
    if let Some(whole) = metric.whole {
        finding.whole_figures = whole.figures.to_vec();
    }
    if let Some(stored) = metric.stored {
        finding.baseline_subtype = stored.set.subtype.clone();
        finding.pooled = stored.entry.cards.len() > 1;
    }
    if let Some(acceptance) = metric.accepted {
        finding.accepted_from = acceptance.from;
        finding.accepted = acceptance.reason.map(String::from);
    }
    if let Some(base) = metric.base {
        finding.base = Some(median(&base.medians()));
        finding.base_sd = all_samples(base).sd();
        finding.base_figures = base.figures.to_vec();
    }
    finding
}

/// What a metric's own runs say, before any comparison.
pub fn describe(id: &MetricId, series: &Series) -> Finding {
    let samples = all_samples(series);
    Finding {
        unit: Some(series.unit.clone()),
        better: Some(series.better),
        value: Some(median(&series.medians())),
        runs: series.figures.len(),
        mean: Some(samples.mean),
        sd: samples.sd(),
        method: series.method.clone(),
        workload: series.workload.clone(),
        details: series.details.clone(),
        figures: series.figures.clone(),
        ..Finding::new(id.clone(), Verdict::New)
    }
}

/// The moments of a metric's samples over all its process runs.
fn all_samples(series: &Series) -> Moments {
    series
        .figures
        .iter()
        .map(|run| Moments::new(run.samples, run.mean, run.sd))
        .sum()
}

fn add_figures(finding: &mut Finding, comparison: &Comparison) {
    let ratio = nonzero(comparison.value) / nonzero(comparison.reference);
    let estimate = if comparison.evidence.is_over() {
        few_runs::informed_estimate(comparison)
    } else {
        comparison.evidence.estimate
    };
    finding.better = Some(comparison.better);
    finding.against = Some(comparison.against);
    finding.value = Some(comparison.value);
    finding.baseline = Some(comparison.reference);
    finding.change = Some(ratio - 1.0);
    if comparison.value == 0.0 && comparison.reference > 0.0 {
        finding.change = Some(-1.0);
    } else if comparison.value > 0.0 && comparison.reference == 0.0 {
        finding.note = Some("it was zero".into());
    }
    finding.threshold = Some(comparison.threshold);
    finding.interval = estimate.map(|estimate| estimate.interval(ratio));
}

/// Sets the verdict that the runs allow, now that no more will be made.
fn decide(finding: &mut Finding, comparison: &Comparison, peers: &Peers, test: &SequentialTest) {
    if comparison.is_screened {
        finding.verdict = Verdict::Pass;
    } else if comparison.evidence.is_over() {
        let strength = few_runs::strength(comparison, peers, test);
        finding.blocks = strength == Strength::Probable && !comparison.is_unchanged;
        finding.verdict = if strength == Strength::Regression {
            Verdict::Regressed
        } else {
            Verdict::Unclear
        };
    } else {
        finding.verdict = match test.decide(&comparison.evidence, Look::Last) {
            Decision::Within => Verdict::Pass,
            Decision::Better => Verdict::Improved,
            Decision::Worse | Decision::Open => Verdict::Unclear,
        };
    }
}

fn explain_unclear(finding: &mut Finding, comparison: &Comparison, remedy: &str) {
    let runs = count(comparison.runs, "run");
    let problem = if finding.blocks {
        format!("probably past the threshold, but {runs} cannot show it")
    } else {
        finding.suggested_threshold = threshold_above_noise(comparison);
        format!("too noisy for {runs}")
    };
    finding.note = Some(format!("{problem}; {remedy}"));
}

/// The threshold, in whole percent, that a metric's noise calls for, if its own runs are too noisy.
fn threshold_above_noise(comparison: &Comparison) -> Option<f64> {
    let uncertainty = comparison.uncertainty?;
    if comparison.runs < RUNS_TO_CALL_NOISY || uncertainty.is_mostly_fixed() {
        return None;
    }
    let margin = uncertainty.around(0.0).margin(P_OF_SUGGESTED_THRESHOLD);
    let percent = (100.0 * margin.exp_m1()).ceil();
    let threshold = percent / 100.0;
    (threshold > comparison.threshold && threshold < 1.0).then_some(threshold)
}

/// Whether this many runs would settle it, if the change and its noise stayed as they are.
fn would_settle(comparison: &Comparison, runs: usize, test: &SequentialTest) -> bool {
    let estimate = comparison
        .uncertainty
        .map(|it| it.with_runs(runs).around(comparison.evidence.observed));
    let evidence = Evidence {
        estimate,
        ranks: None,
        ..comparison.evidence
    };
    test.decide(&evidence, Look::Last) != Decision::Open
}

/// What would settle an unclear verdict.
fn remedy(
    comparison: &Comparison,
    test: &SequentialTest,
    policy: &Policy,
    how_to_add_runs: &str,
) -> String {
    let most = comparison.runs + MOST_FURTHER_RUNS;
    let mut runs = comparison.runs + 1;
    if comparison.evidence.is_over() && comparison.is_timed {
        runs = runs.max(few_runs::runs_to_blame(comparison, test));
    }
    while runs <= most {
        if would_settle(comparison, runs, test) {
            return format!("about {runs} would settle it: {how_to_add_runs}");
        }
        runs += runs.div_ceil(4);
    }
    if !comparison
        .uncertainty
        .is_some_and(|it| it.with_runs(most).is_mostly_fixed())
    {
        "only a wider threshold would settle it".into()
    } else if policy.fixed_runs {
        "the baseline is too uncertain; a rebaseline from more result files would settle it".into()
    } else {
        "the baseline is too uncertain on this card; --against would settle it, or else `rebaseline --add --runs 20` here".into()
    }
}

/// The median is what gates, so a slowdown of fewer than half of the samples passes. This tells of it.
fn warn_of_slow_samples(metric: &Compared, comparison: &Comparison, notes: &mut Notes) {
    let ratio_before = match (comparison.against, metric.base, metric.stored) {
        (Reference::Base, Some(base), _) => base.mean_ratio(),
        (_, _, Some(stored)) => stored.entry.mean_ratio.unwrap_or(1.0),
        _ => return,
    };
    let beyond_median = metric.series.mean_ratio() / ratio_before;
    if comparison.better.sign() * beyond_median.ln()
        > MEAN_BEYOND_MEDIAN.max(2.0 * comparison.threshold).ln_1p()
    {
        let median_ratio = nonzero(comparison.value) / nonzero(comparison.reference);
        let [of_mean, of_median] =
            [beyond_median * median_ratio, median_ratio].map(|it| 100.0 * (it - 1.0));
        notes.warn(format!(
            "{}: its mean moved by {of_mean:+.0}% and its median, which gates, by {of_median:+.0}%; some of its samples are much worse",
            metric.id
        ));
    }
}

/// A traced range is judged by its mean occurrence, so more of them pass. This tells of it.
fn warn_of_more_occurrences(metric: &Compared, notes: &mut Notes) {
    if let Some(base) = metric.base
        && metric.series.method.as_deref() == Some(Work::METHOD)
        && metric.series.figures[0].samples > base.figures[0].samples
    {
        let name = &metric.id.benchmark;
        notes.warn(format!("{name}: this range occurs more often than on the base, and only its mean occurrence gates"));
    }
}

/// A kernel is only timed, so one that skips its work looks like a gain. This tells how to find out.
fn suggest_outputs(metric: &Compared, comparison: &Comparison, policy: &Policy, notes: &mut Notes) {
    if comparison.value < SUSPICIOUS_GAIN * comparison.reference
        && let Some(benchmark) = policy.plan.owner(metric.id)
        && let Workload::Kernel(kernel) = &benchmark.workload
        && kernel.source != KernelSource::Builtin
        && !kernel.has_outputs()
    {
        notes.warn(format!(
            "{}: it is much faster, but nothing checks its result; with `output = true` on a buffer, --against compares that with the base's",
            benchmark.name
        ));
    }
}

/// Sides that share a process get one compiler. Others may not, and then more than their sources differ.
fn warn_of_two_compilers(metric: &Compared, notes: &mut Notes) {
    let on_base = metric.base.and_then(|base| base.details.compiler);
    if let (Some(ours), Some(theirs)) = (metric.series.details.compiler, on_base)
        && ours != theirs
    {
        let name = &metric.id.benchmark;
        notes.warn(format!(
            "{name}: it was compiled by {ours}, but the base by {theirs}; `compiler` chooses one"
        ));
    }
}
