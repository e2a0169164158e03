//! The settings that bear on a verdict: which of them a change may not alter, and which it edits.
//!
//! Each function here and in `describe` takes a type apart without `..`. So a new field does not compile until
//! someone has decided whether it is protected, only listed for the reviewer, or harmless.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use indexmap::IndexSet;

use super::describe::{self, Fields, joined};
use crate::model::{Baseline, Baselines, Change, MetricId, SmClock, Subtype};
use crate::plan::{Benchmark, Budget, ClockPlan, CommitSettings, Env, Gpus, Plan, Rule, Stage};

/// Replaces every protected setting of `plan` with that of the base branch.
pub fn adopt(plan: &mut Plan, trusted: &Plan) {
    Review::default().plan(plan, trusted);
}

/// Every setting that differs between two configs with their baselines, those of the config first.
pub fn changes(before: (&Plan, &Baselines), after: (&Plan, &Baselines)) -> Vec<Change> {
    let mut review = Review::default();
    review.plan(&mut after.0.clone(), before.0);
    review.baselines(after.1, before.1);
    review.changes.into_iter().collect()
}

/// The baseline whose thresholds and direction apply to a metric.
///
/// That is the base branch's. The change's `own` counts only for a benchmark that the change adds.
pub fn governing<'a>(
    trusted: &'a CommitSettings,
    subtype: Option<&Subtype>,
    id: &MetricId,
    own: Option<&'a Baseline>,
) -> Option<&'a Baseline> {
    match trusted.baselines.lookup(subtype, id) {
        Some(found) => Some(found.entry),
        None if trusted.plan.owner(id).is_none() => own,
        None => None,
    }
}

/// One pass over a change's settings, beside those of the commit before it.
#[derive(Default)]
struct Review {
    /// The points of a sweep repeat their table's settings, and an edit of one is listed once.
    changes: IndexSet<Change>,
}

fn shown(value: &impl Display) -> Option<String> {
    Some(value.to_string())
}

fn duration(time: &Duration) -> Option<String> {
    shown(&humantime::format_duration(*time))
}

fn shown_if_set(value: &Option<impl Display>) -> Option<String> {
    value.as_ref().map(ToString::to_string)
}

impl Review {
    /// A setting that the change may alter. The reviewer is told if it does.
    fn listed<T>(
        &mut self,
        setting: String,
        own: &T,
        base: &T,
        show: impl Fn(&T) -> Option<String>,
    ) {
        let (from, to) = (show(base), show(own));
        if from != to {
            self.changes.insert(Change { setting, from, to });
        }
    }

    /// A setting that keeps the base's value until the change is merged. An edit is listed too.
    fn protected<T: Clone>(
        &mut self,
        setting: String,
        own: &mut T,
        base: &T,
        show: impl Fn(&T) -> Option<String>,
    ) {
        self.listed(setting, own, base, show);
        own.clone_from(base);
    }

    fn plan(&mut self, own: &mut Plan, base: &Plan) {
        let Plan {
            dir: _,
            // No check runs this.
            pin: _,
            threshold,
            unclear,
            env,
            links,
            shared,
            dropped,
            clocks,
            benchmarks,
            stages,
            rules,
        } = own;
        self.protected(
            "the default threshold".into(),
            threshold,
            &base.threshold,
            shown,
        );
        self.protected("unclear".into(), unclear, &base.unclear, shown);
        self.env("", env, &base.env);
        self.listed("[checkout] link".into(), links, &base.links, |links| {
            joined(links)
        });
        self.listed("[checkout] shared".into(), shared, &base.shared, |items| {
            joined(items)
        });
        // Each item excuses code from review, so a change may drop one but not add one.
        shared.retain(|item| base.shared.contains(item));
        self.listed("dropped".into(), dropped, &base.dropped, |it| joined(it));
        self.benchmarks(benchmarks, &base.benchmarks);
        self.stages(stages, &base.stages);
        self.rules(rules, &base.rules);
        self.clocks(clocks, &base.clocks);
    }

    fn benchmarks(&mut self, own: &mut [Benchmark], base: &[Benchmark]) {
        let presence = |present: &bool| present.then(|| Change::PRESENT.into());
        for earlier in base {
            let is_kept = own.iter().any(|it| it.name == earlier.name);
            self.listed(
                format!("benchmark {}", earlier.name),
                &is_kept,
                &true,
                presence,
            );
        }
        for benchmark in own {
            match base.iter().find(|it| it.name == benchmark.name) {
                Some(earlier) => self.benchmark(benchmark, earlier),
                None => self.listed(
                    format!("benchmark {}", benchmark.name),
                    &true,
                    &false,
                    presence,
                ),
            }
        }
    }

    fn benchmark(&mut self, own: &mut Benchmark, base: &Benchmark) {
        let Benchmark {
            name: _,
            entry: name,
            service,
            all_cases,
            warmup,
            build,
            activate,
            env,
            workload,
            // These follow from the rest.
            traits: _,
            threshold,
            timeout,
            build_timeout,
            budget:
                Budget {
                    min_runs,
                    max_runs,
                    max_time,
                },
            // These two never bear on a verdict.
            explain: _,
            binaries: _,
            dropped,
            tags,
            subtypes,
            optional,
            gpus,
            per_gpu,
            shared_gpu,
            visible_devices,
        } = own;
        let key = |key: &str| format!("{key} of {name}");
        self.protected(key("threshold"), threshold, &base.threshold, shown_if_set);
        self.protected(key("min_runs"), min_runs, &base.budget.min_runs, shown);
        self.protected(key("max_runs"), max_runs, &base.budget.max_runs, shown);
        self.protected(key("max_time"), max_time, &base.budget.max_time, duration);
        self.protected(key("subtypes"), subtypes, &base.subtypes, shown);
        self.protected(key("optional"), optional, &base.optional, shown);
        // A change may put a benchmark into more stages, but may not take it out of one.
        self.listed(key("tags"), tags, &base.tags, |tags| joined(tags));
        tags.extend_from_slice(&base.tags);

        self.listed(key("dropped"), dropped, &base.dropped, |it| joined(it));
        self.listed(key("build"), build, &base.build, shown_if_set);
        self.listed(key("activate"), activate, &base.activate, shown_if_set);
        self.env(&format!(" of {name}"), env, &base.env);
        self.listed(key("all_cases"), all_cases, &base.all_cases, |it| {
            joined(it)
        });
        self.listed(key("warmup"), warmup, &base.warmup, shown);
        let [ours, theirs] = [&*service, &base.service].map(|it| describe::service(it.as_deref()));
        self.fields(key, &ours, &theirs);
        self.listed(key("timeout"), timeout, &base.timeout, duration);
        self.listed(
            key("build_timeout"),
            build_timeout,
            &base.build_timeout,
            duration,
        );
        self.listed(key("gpus"), gpus, &base.gpus, |gpus| match (*gpus)? {
            Gpus::All => shown(&"all"),
            Gpus::Exactly(count) => shown(&count),
        });
        self.listed(key("per_gpu"), per_gpu, &base.per_gpu, shown);
        self.listed(key("shared_gpu"), shared_gpu, &base.shared_gpu, shown);
        self.listed(
            key("visible_devices"),
            visible_devices,
            &base.visible_devices,
            shown,
        );
        self.fields(
            key,
            &describe::workload(workload),
            &describe::workload(&base.workload),
        );
    }

    fn env(&mut self, owner: &str, own: &Env, base: &Env) {
        let [own, base] = [own, base].map(|env| {
            env.iter()
                .map(|(name, value)| (name.clone(), value.to_string()))
                .collect()
        });
        self.fields(|name| format!("the variable {name}{owner}"), &own, &base);
    }

    /// Lists the fields that differ between two descriptions of one thing.
    fn fields(&mut self, setting: impl Fn(&str) -> String, own: &Fields, base: &Fields) {
        let names: IndexSet<&String> = own.keys().chain(base.keys()).collect();
        for name in names {
            self.listed(setting(name), own, base, |fields| fields.get(name).cloned());
        }
    }

    fn stages(&mut self, own: &mut Vec<Stage>, base: &[Stage]) {
        let names: BTreeSet<&String> = own.iter().chain(base).map(|stage| &stage.name).collect();
        for name in names {
            let [ours, theirs] =
                [&own[..], base].map(|stages| stages.iter().find(|it| it.name == *name));
            self.listed(format!("stage {name}"), &ours, &theirs, |stage| {
                stage.map(describe::stage)
            });
        }
        // The change that adds the first stage has to be able to run it.
        if !base.is_empty() {
            *own = base.to_vec();
        }
    }

    fn rules(&mut self, own: &mut Vec<Rule>, base: &[Rule]) {
        let [ours, theirs] = [&own[..], base].map(describe::rules);
        self.fields(|scope| format!("the rule for {scope}"), &ours, &theirs);
        // The last rule that matches wins, so their order is a setting too.
        let order = |fields: &Fields| {
            let shared = fields.keys();
            joined(shared.filter(|it| ours.contains_key(*it) && theirs.contains_key(*it)))
        };
        self.listed("the order of the rules".into(), &ours, &theirs, order);
        *own = base.to_vec();
    }

    fn clocks(&mut self, own: &ClockPlan, base: &ClockPlan) {
        let exceptions = own.subtypes.iter().chain(&base.subtypes);
        let subtypes: BTreeSet<_> = exceptions
            .map(|(subtype, ..)| Some(subtype))
            .chain([None])
            .collect();
        for subtype in subtypes {
            let setting = subtype.map_or("clocks".into(), |key| format!("clocks of {key}"));
            self.listed(setting, own, base, |clocks| match clocks.resolve(subtype) {
                (mode, SmClock::Base) => Some(format!("{mode} at base")),
                (mode, SmClock::Mhz(mhz)) => Some(format!("{mode} at {mhz} MHz")),
            });
        }
    }

    fn baselines(&mut self, own: &Baselines, base: &Baselines) {
        let sets = own.sets().iter().chain(base.sets());
        let keys: BTreeSet<_> = sets
            .flat_map(|set| set.entries.keys().map(|id| (id, set.subtype.as_ref())))
            .collect();
        for (id, subtype) in keys {
            let [ours, theirs] = [own, base].map(|all| all.set(subtype)?.entries.get(id));
            if ours == theirs {
                continue;
            }
            let device = subtype.map_or("any device", Subtype::as_str);
            let [ours, theirs] =
                [ours, theirs].map(|it| it.map(describe::baseline).unwrap_or_default());
            self.fields(|field| format!("{id} on {device}: {field}"), &ours, &theirs);
        }
    }
}
