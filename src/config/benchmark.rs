//! The `[[benchmark]]` tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use toml::Spanned;

use super::expansion::Expansion;
use super::schema::RawBenchmark;
use super::sweep::{self, RawAxes};
use super::{Mistake, kernel, output, service, sides};
use crate::measure::ways;
use crate::model::text::unknown;
use crate::plan::{Benchmark, Budget, CASES, Service, Workload};

/// Validates the tables, and gives a benchmark for each, or for each point of its sweep.
pub fn validate(
    tables: Vec<RawBenchmark>,
    budget: Budget,
    services: &[Service],
    config_length: usize,
) -> Result<Vec<Benchmark>, Mistake> {
    let mut expansion = Expansion::new(&tables, config_length);
    let mut names = BTreeSet::new();
    let all_axes = tables.iter().flat_map(|table| table.axes.keys().cloned());
    let all_axes: BTreeSet<String> = all_axes.collect();
    let mut benchmarks = Vec::new();
    for mut table in tables {
        check_name(&table.name, &names)?;
        names.insert(table.name.get_ref().clone());
        let name = table.name.clone();
        let mistake =
            |cause: String| Mistake::at(&name, format!("benchmark `{}` {cause}", name.get_ref()));
        let service = table.service.take();
        let service = service
            .map(|name| find_service(&name, services))
            .transpose()?;
        expansion.add(&table, service).map_err(mistake)?;
        let axes = std::mem::take(&mut table.axes);
        if table.kernel.is_some() && (service.is_some() || table.warmup > 0 || !axes.is_empty()) {
            return Err(mistake(
                "is a kernel, which takes no `service` or `warmup`, and has its `axes` in [benchmark.kernel]".into(),
            ));
        }
        let mut lacking = all_axes.iter().filter(|axis| !axes.contains_key(*axis));
        if let Some(axis) = lacking.find(|axis| service.is_some_and(|it| service::uses(it, axis))) {
            return Err(mistake(format!(
                "needs the axis `{axis}`, which its service uses"
            )));
        }
        let benchmark = benchmark(table, budget)?;
        benchmarks.extend(points_of(&benchmark, &axes, service).map_err(mistake)?);
    }
    Ok(benchmarks)
}

fn find_service<'a>(
    name: &Spanned<String>,
    services: &'a [Service],
) -> Result<&'a Service, Mistake> {
    let known = services.iter().map(|service| service.name.as_str());
    let found = services
        .iter()
        .find(|service| service.name == *name.get_ref());
    found.ok_or_else(|| Mistake::at(name, unknown("service", name.get_ref(), known)))
}

/// A benchmark at each point of its axes, with its service as that point needs it.
fn points_of(
    benchmark: &Benchmark,
    axes: &RawAxes,
    service: Option<&Service>,
) -> Result<Vec<Benchmark>, String> {
    let points = sweep::points(axes)?;
    sweep::check_uses(axes, benchmark, |axis| {
        service.is_some_and(|it| service::uses(it, axis))
    })?;
    let mut all = Vec::new();
    for point in points {
        let mut at_point = benchmark.clone();
        at_point.name = point.under(&benchmark.entry);
        if let Some(command) = &mut at_point.workload.command {
            *command = point.fill(command);
        }
        if let Some(service) = service {
            at_point.service = Some(Arc::new(service::at(service, &point)));
        }
        at_point.traits = ways::of(&at_point).traits(&at_point)?;
        all.push(at_point);
    }
    Ok(all)
}

/// A result's id must lead back to exactly one benchmark.
fn check_name(name: &Spanned<String>, earlier: &BTreeSet<String>) -> Result<(), Mistake> {
    let text = name.get_ref();
    if text
        .split('/')
        .any(|part| matches!(part.trim(), "" | "." | ".."))
        || text.contains(char::is_control)
    {
        return Err(Mistake::at(
            name,
            format!("{text:?} cannot name a benchmark"),
        ));
    }
    if earlier.contains(text) {
        return Err(Mistake::at(
            name,
            format!("duplicate benchmark name `{text}`"),
        ));
    }
    let above = text
        .match_indices('/')
        .find_map(|(at, _)| earlier.get(&text[..at]));
    let folder = format!("{text}/");
    let below = earlier
        .range(folder.clone()..)
        .next()
        .filter(|other| other.starts_with(&folder));
    match above.or(below) {
        Some(other) => Err(Mistake::at(
            name,
            format!("`{text}` and `{other}` could share ids; rename one"),
        )),
        None => Ok(()),
    }
}

fn benchmark(mut raw: RawBenchmark, inherited: Budget) -> Result<Benchmark, Mistake> {
    let gpus = raw.gpus.map(|gpus| gpus.0);
    if raw.per_gpu && (gpus.is_none() || raw.command.is_none()) {
        return Err(raw.mistake("has `per_gpu`, which is for a `command` with `gpus`"));
    }
    let budget = Budget {
        min_runs: raw.min_runs.map_or(inherited.min_runs, Into::into),
        max_runs: raw.max_runs.map_or(inherited.max_runs, Into::into),
        max_time: raw.max_time.map_or(inherited.max_time, Into::into),
    };
    if budget.min_runs > budget.max_runs {
        let Budget {
            min_runs, max_runs, ..
        } = budget;
        return Err(raw.mistake(&format!(
            "has a `min_runs` of {min_runs}, which is above its `max_runs` of {max_runs}"
        )));
    }
    for binary in &raw.binaries {
        globset::Glob::new(binary.get_ref())
            .map_err(|error| Mistake::at(binary, error.to_string()))?;
        if binary.get_ref().starts_with('/') {
            return Err(Mistake::at(
                binary,
                "`binaries` takes paths from the config's folder, so that each side has its own",
            ));
        }
    }
    let picks_cases = raw.command.as_ref().is_some_and(|it| it.0.uses(CASES));
    match (&raw.command, &raw.kernel) {
        (Some(_), Some(_)) => {
            return Err(raw.mistake("has both a `command` and a `kernel`; keep one"));
        }
        (None, None) => return Err(raw.mistake("needs a `command` or a [benchmark.kernel]")),
        _ => {}
    }
    if raw.memory && raw.command.is_none() {
        return Err(raw.mistake("has `memory`, which is for a `command`"));
    }
    if !raw.all_cases.is_empty() && !picks_cases {
        return Err(raw.mistake("has `all_cases`, but no {cases} in its command"));
    }
    if raw
        .tolerance
        .is_some_and(|it| !(it.is_finite() && it >= 0.0))
    {
        return Err(
            raw.mistake("needs a `tolerance` that is a number of zero or more, such as 1e-3")
        );
    }
    let workload = Workload {
        reader: output::of(&mut raw)?,
        command: raw.command.map(|it| it.0),
        kernel: raw.kernel.map(|it| kernel::expand(it, gpus)).transpose()?,
        ranges: raw.ranges,
        timers: raw.timers,
        outputs: raw.outputs,
        tolerance: raw.tolerance,
        memory: raw.memory,
    };
    let default = Benchmark::new(raw.name.into_inner(), workload);
    Ok(Benchmark {
        build: raw.build.map(|command| command.0),
        activate: raw.activate.map(|command| command.0),
        env: sides::env(raw.env)?,
        all_cases: raw.all_cases,
        warmup: raw.warmup,
        threshold: raw.threshold,
        timeout: raw.timeout.map_or(default.timeout, Into::into),
        build_timeout: raw.build_timeout.map_or(default.build_timeout, Into::into),
        budget,
        explain: raw.explain.unwrap_or(default.explain),
        binaries: raw.binaries.into_iter().map(Spanned::into_inner).collect(),
        dropped: raw.dropped,
        tags: raw.tags,
        subtypes: raw.subtypes,
        optional: raw.optional,
        gpus,
        per_gpu: raw.per_gpu,
        shared_gpu: raw.shared_gpu,
        visible_devices: raw.visible_devices,
        ..default
    })
}
