//! Turns one metric's comparison into its verdict, or asks for another run.

use super::Policy;
use super::comparison::{Comparison, NoComparison};
use super::constants::{FALSE_ALARMS, GROSS_SHIFT, LARGE_SHIFT, MANY_PAIRS, PLAUSIBLE, RULED_OUT};
use super::decision::{Decision, Look, Test};
use super::outcome::Notes;
use super::reference::Compared;
use crate::model::text::count;
use crate::model::{Finding, Method, MetricId, OutputCheck, Reference, Series, Verdict, nonzero};
use crate::stats::{Moments, median};

/// A note gives no estimate of the runs needed that is more than this far away.
const MOST_FURTHER_RUNS: usize = 500;

/// The decision so far, or `None` if another run is worth its cost.
pub fn early_decision(comparison: &Comparison, test: &Test) -> Option<Decision> {
    // Against a baseline, most of the error may be the baseline's. Runs can then only rule out a second mode.
    let is_hopeless = || {
        let shift = comparison.worst_shift();
        let may_regress = comparison.is_suspect() && shift.p_value_above(0.0) <= RULED_OUT;
        let enough = if may_regress {
            test.runs_beyond_modes(comparison.against)
        } else {
            MANY_PAIRS
        };
        comparison.runs >= enough && shift.noise.is_mostly_fixed()
    };
    Some(test.decide(comparison, Look::Early)).filter(|it| *it != Decision::Open || is_hopeless())
}

/// A measured metric's verdict, with the evidence for it.
pub fn finding<'a>(
    metric: Compared<'a>,
    test: &Test,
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
    let decision = test.decide(comparison, Look::Last);
    finding.blocks = decision == Decision::Probable;
    finding.verdict = match decision {
        Decision::Worse => Verdict::Regressed,
        Decision::Probable | Decision::Open => Verdict::Unclear,
        Decision::Within => Verdict::Pass,
        Decision::Better => Verdict::Improved,
    };
    if finding.verdict == Verdict::Unclear {
        let remedy = remedy(comparison, test, policy, how_to_add_runs);
        explain_unclear(&mut finding, comparison, &remedy);
    }
    if finding.is_slowdown()
        && let Some(cause) = unseen_in_medians(comparison)
    {
        let notes = [cause].into_iter().chain(finding.note.take());
        finding.note = Some(Vec::from_iter(notes).join("; "));
    }
    if let Some(old) = metric
        .by_old_reading
        .as_deref()
        .filter(|_| comparison.against == Reference::Base)
        && finding.is_slowdown()
            != matches!(
                test.decide(old, Look::Last),
                Decision::Worse | Decision::Probable
            )
    {
        let [by_new, by_old] = [comparison, old].map(|it| 100.0 * it.as_change(it.medians.value));
        let how = format!(
            "this change edits how its output is read, and it moved by {by_new:+.0}% if the base is read the new way, but by {by_old:+.0}% the old way"
        );
        finding.blocks = false;
        notes.not_compared(&mut finding, &NoComparison::Mismatch(how));
    }
    if metric.is_disputed && finding.note.is_none() {
        finding.note =
            Some("run alone, it changed by another amount, so whole runs decided".into());
    }

    let had_runs_left = notes.measurements.cut_short && metric.runs() < test.max_runs;
    if finding.verdict == Verdict::Regressed
        && had_runs_left
        && early_decision(comparison, test).is_none()
    {
        // Whatever stopped the runner may have slowed its last runs too.
        finding.verdict = Verdict::Unclear;
        finding.note = Some("the check ended before it was confirmed".into());
    }
    if matches!(finding.verdict, Verdict::Pass | Verdict::Improved) {
        warn_of_unjudged_mean(&metric, comparison, notes);
        warn_of_more_occurrences(&metric, notes);
        if let Some(by_baseline) = &metric.inherited {
            if let Some(whole) = metric.whole {
                // The baseline was compared with the whole runs, so those are the ones to show.
                finding = Finding {
                    baseline_subtype: finding.baseline_subtype,
                    pooled: finding.pooled,
                    at_most: finding.at_most,
                    ..describe(metric.id, whole)
                };
            }
            let at_most = finding.at_most;
            add_figures(&mut finding, by_baseline);
            finding.at_most = at_most;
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
    let (series, base) = metric.counted();
    let mut finding = describe(metric.id, series);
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
    if let Some(base) = base {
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
    finding.interval = comparison
        .medians
        .bounds(PLAUSIBLE / 2.0)
        .map(|(low, high)| {
            let [one, other] = [low, high].map(|it| comparison.as_change(it));
            (one.min(other), one.max(other))
        });
    // Where nothing is known of a timing's noise, it may be as far off as any single pair.
    let shift = comparison.worst_shift();
    let unknown = if comparison.is_timed && !comparison.is_unchanged {
        LARGE_SHIFT
    } else {
        0.0
    };
    let worst = shift
        .bounds(PLAUSIBLE)
        .map_or(shift.value + unknown, |(_, high)| high);
    finding.at_most = Some(comparison.as_change(worst.max(0.0)).abs());
}

/// What makes a slowdown of a metric whose median is within the threshold.
fn unseen_in_medians(comparison: &Comparison) -> Option<String> {
    let (what, score) = match comparison.worst_shift().value {
        _ if comparison.is_past_threshold(comparison.value) => return None,
        score if comparison.is_over() => ("run for run it", score),
        score if score > comparison.limit => ("the mean of its samples", score),
        _ => ("the mean of its runs", comparison.overall),
    };
    Some(format!(
        "its median does not show it, but {what} moved by {:+.0}%",
        100.0 * comparison.as_change(score)
    ))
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
    let noise = comparison.medians.noise;
    if comparison.runs < MANY_PAIRS || noise.is_mostly_fixed() {
        return None;
    }
    let margin = noise.margin(FALSE_ALARMS)?;
    let percent = (100.0 * margin.exp_m1()).ceil();
    let threshold = percent / 100.0;
    (threshold > comparison.threshold && threshold < 1.0).then_some(threshold)
}

/// Whether this many runs would settle it, if the change and its noise stayed as they are.
fn would_settle(comparison: &Comparison, runs: usize, test: &Test) -> bool {
    let projected = Comparison {
        medians: comparison.worst_shift().with_runs(runs),
        means: None,
        runs,
        ..*comparison
    };
    !matches!(
        test.decide(&projected, Look::Last),
        Decision::Open | Decision::Probable
    )
}

/// What would settle an unclear verdict.
fn remedy(comparison: &Comparison, test: &Test, policy: &Policy, how_to_add_runs: &str) -> String {
    let most = comparison.runs + MOST_FURTHER_RUNS;
    let mut runs = comparison.runs + 1;
    while runs <= most {
        if would_settle(comparison, runs, test) {
            return format!("about {runs} would settle it: {how_to_add_runs}");
        }
        runs += runs.div_ceil(4);
    }
    if !comparison.medians.noise.with_runs(most).is_mostly_fixed() {
        "only a wider threshold would settle it".into()
    } else if policy.fixed_runs {
        "the baseline is too uncertain; a rebaseline from more result files would settle it".into()
    } else {
        "the baseline is too uncertain on this card; --against would settle it, or else `rebaseline --add --runs 20` here".into()
    }
}

/// A baseline that was typed may not say how its mean lay to its median.
fn warn_of_unjudged_mean(metric: &Compared, comparison: &Comparison, notes: &mut Notes) {
    let ratio = metric.series.mean_ratio();
    if comparison.is_timed
        && comparison.means.is_none()
        && comparison.better.sign() * ratio.ln() > GROSS_SHIFT
    {
        notes.warn(format!(
            "{}: its mean is {ratio:.1} times its median, and its baseline has no `warm_mean_ratio` to judge that by; `rebaseline` records one",
            metric.id
        ));
    }
}

/// A traced range is judged by its mean occurrence, so more of them pass. This tells of it.
fn warn_of_more_occurrences(metric: &Compared, notes: &mut Notes) {
    if let Some(base) = metric.base
        && metric.series.method.as_deref() == Some(Method::TRACE)
        && metric.series.figures[0].samples > base.figures[0].samples
    {
        let name = &metric.id.benchmark;
        notes.warn(format!("{name}: this range occurs more often than on the base, and only its mean occurrence gates"));
    }
}

/// Faster and wrong is no gain. Fails a metric of a case whose output differs, if that matters, and marks a gain that is unchecked.
pub fn fail_if_output_differs(finding: &mut Finding, notes: &mut Notes) {
    let is_gain = finding.verdict == Verdict::Improved
        || finding.verdict == Verdict::Pass
            && finding
                .threshold
                .is_some_and(|it| finding.worsening() < -it);
    let difference = match notes.measurements.outputs.get(&finding.id.benchmark) {
        Some(OutputCheck::Differs(difference)) => difference,
        Some(OutputCheck::Skipped(reason) | OutputCheck::Pending(reason)) if is_gain => {
            let note = format!("its output was not compared, since {reason}");
            finding.note.get_or_insert(note);
            return;
        }
        _ => return,
    };
    if !is_gain && (!difference.fails_at_any_speed || finding.verdict == Verdict::Regressed) {
        return;
    }
    let subject = if difference.fails_at_any_speed {
        "its"
    } else {
        "it is faster, but its"
    };
    let note = format!(
        "{subject} output differs from the base's: {}",
        difference.cause
    );
    let error = format!(
        "{}: {note}\nIf that is intended, raise its `tolerance`, or set `outputs = false`.",
        finding.id.benchmark
    );
    if !notes.errors.contains(&error) {
        notes.errors.push(error);
    }
    (finding.verdict, finding.blocks, finding.note) = (Verdict::Failed, false, Some(note));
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
