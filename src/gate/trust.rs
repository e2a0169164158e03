//! What a change does to its own gate, and holding it to the rules of its base branch.

use std::collections::{BTreeMap, BTreeSet};

use super::Policy;
use super::comparison::Threshold;
use crate::model::text::round_to;
use crate::model::{
    Baseline, Baselines, Benchmark, Change, CommitSettings, Finding, MetricId, Outcome, Plan,
    Report, Selection, SmClock, Subtype, Verdict,
};

type Settings = BTreeMap<String, String>;

/// Every setting that bears on a verdict and differs between two commits; those of the config first.
pub fn changes(before: &CommitSettings, plan: &Plan, baselines: &Baselines) -> Vec<Change> {
    let mut changes = differences(of_config(&before.plan), of_config(plan));
    changes.extend(differences(
        of_baselines(&before.baselines, baselines),
        of_baselines(baselines, &before.baselines),
    ));
    changes
}

fn differences(mut before: Settings, mut after: Settings) -> Vec<Change> {
    let settings: BTreeSet<String> = before.keys().chain(after.keys()).cloned().collect();
    let change = |setting: String| Change {
        from: before.remove(&setting),
        to: after.remove(&setting),
        setting,
    };
    settings
        .into_iter()
        .map(change)
        .filter(|change| change.from != change.to)
        .collect()
}

fn of_config(plan: &Plan) -> Settings {
    let mut settings =
        Settings::from([("the default threshold".into(), plan.threshold.to_string())]);
    for entry @ Benchmark {
        name,
        threshold,
        budget,
        ..
    } in &plan.benchmarks
    {
        let limits = format!(
            "{} runs in {}",
            budget.max_runs,
            humantime::format_duration(budget.max_time)
        );
        let notes = entry
            .optional
            .then(|| "optional".into())
            .into_iter()
            .chain(entry.tags.iter().map(|tag| format!("tag {tag}")));
        settings.insert(
            format!("benchmark {name}"),
            [limits]
                .into_iter()
                .chain(notes)
                .collect::<Vec<_>>()
                .join(", "),
        );
        settings.extend(threshold.map(|own| (format!("threshold of {name}"), own.to_string())));
    }
    for stage in &plan.stages {
        let flags = [
            (stage.post_merge, "post-merge"),
            (stage.multi_gpu, "multi-GPU"),
            (stage.paired == Some(false), "not paired"),
        ];
        let notes = stage.tags.iter().map(|tag| format!(", tag {tag}")).chain(
            flags
                .iter()
                .filter(|flag| flag.0)
                .map(|flag| format!(", {}", flag.1)),
        );
        settings.insert(
            format!("stage {}", stage.name),
            format!(
                "on {}{}",
                stage.runs_on.join(" "),
                notes.collect::<String>()
            ),
        );
    }
    for subtype in plan
        .clocks
        .subtypes
        .iter()
        .map(|(subtype, ..)| Some(subtype))
        .chain([None])
    {
        let (mode, sm) = plan.clocks.resolve(subtype);
        let at = if let SmClock::Mhz(mhz) = sm {
            format!("{mhz} MHz")
        } else {
            "base".into()
        };
        settings.insert(
            subtype.map_or("clocks".into(), |key| format!("clocks of {key}")),
            format!("{mode} at {at}"),
        );
    }
    settings
}

/// The settings of those entries that `other` does not have just so.
fn of_baselines(baselines: &Baselines, other: &Baselines) -> Settings {
    let mut settings = Settings::new();
    for set in baselines.sets() {
        let twin = other.set(set.subtype.as_ref());
        let subtype = set
            .subtype
            .as_ref()
            .map_or("any device", |subtype| subtype.as_str());
        for (id, entry) in set
            .entries
            .iter()
            .filter(|(id, entry)| twin.and_then(|set| set.entries.get(id)) != Some(entry))
        {
            let amount = |value: f64| format!("{} {}", round_to(value, 6), entry.unit);
            let facts = [
                ("baseline", Some(amount(entry.value))),
                (
                    "threshold",
                    entry.threshold.map(|threshold| threshold.to_string()),
                ),
                ("absolute threshold", entry.absolute_threshold.map(amount)),
                (
                    "direction",
                    entry.better.map(|better| format!("{better} is better")),
                ),
                ("noise", entry.noise.map(|noise| noise.to_string())),
            ];
            settings.extend(
                facts.into_iter().filter_map(|(what, value)| {
                    Some((format!("{id} on {subtype}: {what}"), value?))
                }),
            );
        }
    }
    settings
}

/// Judges anew what a runner let through at a looser threshold than `rules` set.
pub fn enforce(report: &mut Report, rules: &CommitSettings) {
    let selection = Selection::default();
    let policy = Policy::new(&rules.plan, &selection);
    let mut loosened = false;
    for finding in report
        .results
        .iter_mut()
        .filter(|finding| matches!(finding.verdict, Verdict::Pass | Verdict::Unclear))
    {
        let entry = governing(rules, report.subtype.as_ref(), &finding.id, None);
        if entry.is_some() || rules.plan.owner(&finding.id).is_some() {
            loosened |= tighten(finding, entry, &policy).is_some();
        }
    }
    if loosened {
        report.warnings.push(
            "the runner used looser thresholds than the base branch sets; those apply".into(),
        );
        report.sort();
    }
    if report.count(Verdict::Regressed) > 0 {
        report.outcome = report.outcome.max(Outcome::Regression);
    }
}

/// Gives `None` where the finding's own threshold stands.
fn tighten(finding: &mut Finding, entry: Option<&Baseline>, policy: &Policy) -> Option<()> {
    let (unit, better, reference) = (finding.unit.as_ref()?, finding.better?, finding.baseline?);
    let threshold = Threshold::new(unit, better, entry, policy.threshold(&finding.id, entry))
        .threshold(reference);
    finding.threshold.filter(|used| *used > threshold + 1e-9)?;
    finding.threshold = Some(threshold);
    if finding.worsening() > threshold + 1e-9 {
        let by_chance = finding
            .interval
            .is_some_and(|(low, high)| low <= 0.0 && high >= 0.0);
        finding.verdict = if by_chance {
            Verdict::Unclear
        } else {
            Verdict::Regressed
        };
        finding.note = Some("it is past the base branch's threshold".into());
    }
    Some(())
}

/// Takes from `trusted` every setting by which a change could ease its own check.
pub fn adopt(plan: &mut Plan, trusted: &Plan) {
    plan.threshold = trusted.threshold;
    if !trusted.stages.is_empty() {
        plan.stages.clone_from(&trusted.stages);
    }
    for own in &mut plan.benchmarks {
        if let Some(theirs) = trusted.benchmark(&own.name) {
            (own.threshold, own.budget, own.optional) =
                (theirs.threshold, theirs.budget, theirs.optional);
            own.tags.extend_from_slice(&theirs.tags);
        }
    }
}

/// The entry whose thresholds hold under these rules. A change's `own` does only for a benchmark that it adds.
pub fn governing<'a>(
    trusted: &'a CommitSettings,
    subtype: Option<&Subtype>,
    id: &MetricId,
    own: Option<&'a Baseline>,
) -> Option<&'a Baseline> {
    let stored = trusted
        .baselines
        .lookup(subtype, id)
        .map(|found| found.entry);
    stored.or(own.filter(|_| trusted.plan.owner(id).is_none()))
}
