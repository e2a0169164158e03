//! Settings as text, in which a reviewer can see what a change has edited.
//!
//! No type is taken apart with `..`, so that a new field cannot be forgotten.

use std::fmt::Display;

use indexmap::IndexMap;

use crate::model::text::{round_to, stable_hash};
use crate::model::{Baseline, Clocks, Declared, Pattern, Reader, Statistic, Unit};
use crate::plan::{
    Compilation, Kernel, KernelSource, Launch, Readiness, Rule, Service, Stage, Workload,
};

/// The fields of something that are set, by their names.
pub type Fields = IndexMap<String, String>;

fn set(fields: &mut Fields, name: &str, value: Option<impl Display>) {
    if let Some(value) = value {
        fields.insert(name.into(), value.to_string());
    }
}

/// The items of a list, unless it is empty.
pub fn joined<T: Display>(items: impl IntoIterator<Item = T>) -> Option<String> {
    let words: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    (!words.is_empty()).then(|| words.join(", "))
}

/// What a benchmark runs, and how its output is read.
pub fn workload(workload: &Workload) -> Fields {
    let Workload {
        command,
        kernel: own_kernel,
        reader: options,
        ranges,
        timers,
        outputs,
        tolerance,
        memory,
    } = workload;
    let mut fields = Fields::new();
    set(&mut fields, "command", command.as_ref());
    reader(&mut fields, options);
    set(&mut fields, "ranges", joined(ranges));
    set(&mut fields, "timers", joined(timers));
    set(&mut fields, "outputs", *outputs);
    set(&mut fields, "tolerance", *tolerance);
    set(&mut fields, "memory", memory.then_some(true));
    if let Some(it) = own_kernel {
        kernel(&mut fields, it);
    }
    fields
}

fn reader(fields: &mut Fields, reader: &Reader) {
    // `all_metrics` is a flag, and only shows more.
    let Reader {
        format,
        unit,
        better,
        include,
        exclude,
        rename,
        keys,
        decimal,
        ignore_workload,
        all_metrics: _,
        declared,
        patterns,
    } = reader;
    set(fields, "format", *format);
    set(fields, "unit", unit.as_ref());
    set(fields, "better", *better);
    set(fields, "include", joined(include));
    set(fields, "exclude", joined(exclude));
    set(
        fields,
        "rename",
        joined(rename.iter().map(|(old, new)| format!("{old} to {new}"))),
    );
    set(fields, "keys", joined(keys));
    set(fields, "decimal", *decimal);
    set(fields, "ignore_workload", joined(ignore_workload));
    for Pattern {
        name,
        regex,
        unit,
        better,
        skip,
        statistic,
        decimal,
    } in patterns
    {
        let mut parts = vec![
            unit.as_ref()
                .map_or(regex.to_string(), |unit| format!("{regex} in {unit}")),
        ];
        let better = better.or(unit.as_ref().and_then(Unit::better));
        parts.extend(better.map(|better| format!("{better} is better")));
        parts.extend(skip.map(|count| format!("skip {count}")));
        parts.extend((*statistic != Statistic::Median).then(|| format!("the {statistic}")));
        parts.extend(decimal.map(|mark| format!("decimal {mark}")));
        set(fields, &format!("metric {name}"), joined(parts));
    }
    for Declared { name, unit, better } in declared {
        let mut parts = vec!["gates".to_owned()];
        parts.extend(unit.as_ref().map(|unit| format!("in {unit}")));
        parts.extend(better.map(|better| format!("{better} is better")));
        set(fields, &format!("metric {name}"), joined(parts));
    }
}

fn kernel(fields: &mut Fields, kernel: &Kernel) {
    // `math` only chooses the peak that a rate is shown beside.
    let Kernel {
        source,
        entry,
        cache,
        graph,
        math: _,
        compilation:
            Compilation {
                include,
                options,
                arch,
                compiler,
            },
        launches,
        parts,
    } = kernel;
    if let KernelSource::Cuda(file) | KernelSource::Module(file) = source {
        set(fields, "file", Some(file.display()));
    }
    set(fields, "kernel", Some(entry));
    set(fields, "cache", Some(cache));
    set(fields, "graph", Some(graph));
    set(
        fields,
        "include",
        joined(include.iter().map(|dir| dir.display())),
    );
    set(fields, "options", joined(options));
    set(fields, "arch", arch.as_ref());
    set(fields, "compiler", *compiler);
    set(fields, "split", Some(!parts.is_empty()));

    // A sweep can have thousands of launches, so the first stands for them, with a hash of the rest.
    let mut of_launches: IndexMap<&str, Vec<String>> = IndexMap::new();
    for Launch {
        label,
        grid,
        block,
        args,
        bytes: _,
        flops: _,
        shared_bytes,
        defines,
        outputs,
    } in launches
    {
        let outputs = outputs
            .iter()
            .map(|it| format!("argument {} within {:e}", it.argument + 1, it.tolerance));
        let values = [
            ("axes", label.clone()),
            ("grid", format!("{grid:?}")),
            ("block", format!("{block:?}")),
            ("args", joined(args).unwrap_or_default()),
            ("shared", shared_bytes.to_string()),
            ("defines", defines.join(" ")),
            ("outputs", joined(outputs).unwrap_or_default()),
        ];
        for (name, value) in values {
            of_launches.entry(name).or_default().push(value);
        }
    }
    for (name, mut values) in of_launches {
        values.dedup();
        let mut text = values[0].clone();
        if values.len() > 1 {
            let hash = stable_hash(values.join("\n")) as u32;
            text += &format!(" and {} more (hash {hash:08x})", values.len() - 1);
        }
        if !text.is_empty() {
            set(fields, name, Some(text));
        }
    }
}

/// The service of a benchmark, if it has one.
pub fn service(service: Option<&Service>) -> Fields {
    let mut fields = Fields::new();
    let Some(Service {
        name: _,
        start,
        ready,
        ready_timeout,
        reset,
        stop,
        env,
        visible_devices,
    }) = service
    else {
        return fields;
    };
    set(&mut fields, "the service's start", Some(start));
    match ready {
        Readiness::Url(url) => set(&mut fields, "the service's ready", Some(url)),
        Readiness::LogLine(regex) => set(&mut fields, "the service's ready_log", Some(regex)),
    }
    let timeout = humantime::format_duration(*ready_timeout);
    set(&mut fields, "the service's ready_timeout", Some(timeout));
    set(&mut fields, "the service's reset", reset.as_ref());
    set(&mut fields, "the service's stop", stop.as_ref());
    if *visible_devices != Default::default() {
        set(
            &mut fields,
            "the service's visible_devices",
            Some(visible_devices),
        );
    }
    for (name, value) in env {
        set(
            &mut fields,
            &format!("the service's variable {name}"),
            Some(value),
        );
    }
    fields
}

/// A stage, on one line.
pub fn stage(stage: &Stage) -> String {
    let Stage {
        name: _,
        runs_on,
        gpu_type,
        subtypes,
        tags,
        shards,
        multi_gpu,
        post_merge,
        paired,
    } = stage;
    let mut parts = vec![format!("on {}", runs_on.join(" "))];
    parts.extend(gpu_type.iter().map(|gpu| format!("for {gpu}")));
    if subtypes.is_set() {
        parts.push(format!("only on {subtypes}"));
    }
    parts.extend(tags.iter().map(|tag| format!("tag {tag}")));
    parts.extend(shards.iter().map(|shards| format!("shards {shards}")));
    for (is_set, word) in [
        (*post_merge, "post-merge"),
        (*multi_gpu, "multi-GPU"),
        (*paired == Some(false), "not paired"),
    ] {
        if is_set {
            parts.push(word.into());
        }
    }
    parts.join(", ")
}

/// What some rules set, by what each applies to.
pub fn rules(rules: &[Rule]) -> Fields {
    let mut fields = Fields::new();
    for Rule {
        pattern,
        selection: _,
        metric,
        subtypes,
        threshold,
        unclear,
        quarantine,
        until,
    } in rules
    {
        let mut scope = pattern.clone();
        if let Some(metric) = metric {
            scope += &format!(" {metric}");
        }
        if subtypes.is_set() {
            scope += &format!(" on {subtypes}");
        }
        let mut parts = Vec::from_iter(fields.get(&scope).cloned());
        parts.extend(threshold.map(|it| format!("threshold {it}")));
        parts.extend(unclear.map(|it| format!("unclear {it}")));
        parts.extend(quarantine.iter().map(|it| format!("quarantine ({it})")));
        parts.extend(until.iter().map(|it| format!("until {it}")));
        set(&mut fields, &scope, joined(parts));
    }
    fields
}

/// A stored baseline.
pub fn baseline(baseline: &Baseline) -> Fields {
    let Baseline {
        value,
        unit,
        better,
        threshold,
        absolute_threshold,
        noise,
        runs,
        warm_mean_ratio,
        mean_ratio,
        clocks,
        method,
        workload,
        tuning,
        accepted,
        cards,
    } = baseline;
    let amount = |value: f64| format!("{} {unit}", round_to(value, 6));
    let mut fields = Fields::new();
    set(&mut fields, "baseline", Some(amount(*value)));
    set(&mut fields, "threshold", *threshold);
    set(
        &mut fields,
        "absolute threshold",
        absolute_threshold.map(amount),
    );
    set(
        &mut fields,
        "direction",
        better.map(|better| format!("{better} is better")),
    );
    set(&mut fields, "noise", *noise);
    set(&mut fields, "runs", *runs);
    set(&mut fields, "warm mean over median", *warm_mean_ratio);
    set(&mut fields, "mean over median", *mean_ratio);
    set(
        &mut fields,
        "clocks",
        (*clocks != Clocks::Unknown).then_some(clocks),
    );
    set(&mut fields, "timing method", method.as_ref());
    set(&mut fields, "workload", workload.as_ref());
    set(&mut fields, "tuning", tuning.as_ref());
    set(&mut fields, "reason", accepted.as_ref());
    if cards.len() > 1 {
        for (card, figure) in cards {
            set(
                &mut fields,
                &format!("figure of {card}"),
                Some(amount(*figure)),
            );
        }
    } else {
        // The figure of a sole card is the baseline itself.
        set(&mut fields, "card", cards.keys().next());
    }
    fields
}
