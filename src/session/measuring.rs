//! Gets a project's measurements, from result files or by running its benchmarks.

use std::collections::BTreeSet;

use super::{Error, Project, machine, results, signals};
use crate::device::{self, LeaseOptions};
use crate::gate::Gate;
use crate::measure::progress::Round;
use crate::measure::{BaseSetup, Rig, Setup};
use crate::model::Measurements;
use crate::model::text::clipped;
use crate::store;

/// How many process runs each benchmark gets.
pub enum RunCount<'a, 'g> {
    /// A fixed number of process runs for each benchmark.
    Fixed(usize),
    /// As many as this gate needs to reach its verdicts.
    UntilSettled(&'a mut Gate<'g>),
}

/// Reads the project's result files or, if it names none, runs its benchmarks.
pub fn measure(
    project: &Project,
    base: Option<BaseSetup>,
    mut count: RunCount,
) -> Result<Measurements, Error> {
    let Project {
        options,
        plan,
        selection,
        ..
    } = project;
    if !options.results.is_empty() {
        let mut measurements = results::read(options)?;
        measurements
            .readings
            .retain(|id| selection.includes(id, plan));
        return Ok(measurements);
    }
    let (device, mut measurements) = machine::identify(options);
    measurements.conditions.facts.commit = store::git::head(&plan.dir);
    let Some(device) = device else {
        return Ok(measurements);
    };
    let mut devices = vec![device];
    if selection
        .benchmarks(plan)
        .iter()
        .any(|benchmark| benchmark.gpus.is_some())
    {
        match device::beside(&devices[0]) {
            Ok(others) => devices.extend(others),
            Err(fault) => measurements.conditions.faults.push(fault.to_string()),
        }
    }
    let (mode, sm) = plan.clocks.resolve(measurements.subtype.as_ref());
    let lease_options = LeaseOptions {
        clocks: (options.clocks.unwrap_or(mode), sm),
        permission: project.permission,
        patience: options.gpu_wait,
        period: options.watch_period,
        cancel: &project.cancel,
    };
    let logs = project.logs();
    let cache = store::cache_dir();
    let setup = Setup {
        plan,
        selection,
        devices: &devices,
        lease_options,
        building: &project.build_policy,
        logs: logs.as_deref(),
        cache: &cache,
    };
    signals::divert(&project.cancel);
    let screened = match (&count, &base) {
        (RunCount::UntilSettled(gate), Some(_)) => gate.screened(&measurements),
        _ => BTreeSet::new(),
    };
    let mut rig = Rig::start(setup, measurements, base, screened);
    let (mut benchmarks, mut done) = (rig.live(), 0);
    while !benchmarks.is_empty() {
        done += 1;
        let groups = Rig::groups(benchmarks);
        let round = Round::new(done, groups.len());
        for mut group in groups {
            group.retain(|benchmark| rig.is_live(benchmark));
            let names: Vec<_> = group
                .iter()
                .map(|benchmark| benchmark.name.as_str())
                .collect();
            if !group.is_empty() {
                round.step(&clipped(&names.join(", "), 100), || rig.measure(&group));
            }
        }
        benchmarks = match &mut count {
            RunCount::Fixed(runs) if done >= *runs => Vec::new(),
            RunCount::Fixed(_) => rig.live(),
            RunCount::UntilSettled(gate) => rig.affordable(&gate.suspects(rig.run())),
        };
    }
    Ok(rig.finish())
}
