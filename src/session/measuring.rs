//! Gets a project's measurements, from result files or by running its benchmarks.

use super::other_commit::OtherCommit;
use super::{Error, Project, machine, results, signals};
use crate::device::{self, LeaseOptions};
use crate::gate::schedule::{self, Request, RunCount};
use crate::measure::{ProcessExecutor, Setup, SideSetup};
use crate::model::Measurements;
use crate::store;

/// Reads the project's result files or, if it names none, runs its benchmarks.
pub fn measure(
    project: &Project,
    base: Option<&OtherCommit>,
    count: RunCount,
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
    let subtype = measurements
        .subtype
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    let setup = Setup {
        head: SideSetup {
            dir: &plan.dir,
            build_policy: project.build_policy.clone(),
        },
        base: base.map(|base| SideSetup {
            dir: &base.settings.plan.dir,
            build_policy: base.build_policy(),
        }),
        devices: &devices,
        subtype: &subtype,
        lease_options,
        logs: logs.as_deref(),
        cache: &cache,
    };
    signals::divert(&project.cancel);
    let mut executor = match ProcessExecutor::new(setup) {
        Ok(executor) => executor,
        Err(fault) => {
            measurements.conditions.faults.push(fault.to_string());
            return Ok(measurements);
        }
    };
    measurements.gpus = Some(devices.len());
    let request = Request {
        plan,
        selection,
        base: base.map(OtherCommit::as_base),
    };
    let mut measurements = schedule::measure(request, count, &mut executor, measurements);
    executor.finish(&mut measurements);
    Ok(measurements)
}
