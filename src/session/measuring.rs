//! Gets a project's measurements, from result files or by running its benchmarks.

use std::path::PathBuf;

use super::explain::Explainer;
use super::other_commit::{OtherCommit, real_path};
use super::{Error, Project, machine, results, signals};
use crate::device::{self, Device, LeaseOptions};
use crate::gate::schedule::{self, Request, RunCount};
use crate::measure::{BuildPolicy, ProcessExecutor, Setup, Tree, Trees};
use crate::model::{Explain, Measurements, Plan, Reading, Readings, Subtype};
use crate::store::{self, git};

/// Measurements whose subtype is known. Unless they came from files, they have yet to be made.
pub struct Measuring {
    /// The device to run the benchmarks on, if there is anything to run.
    device: Option<Device>,
    measurements: Measurements,
}

/// The commits to measure.
#[derive(Clone, Copy, Default)]
pub struct Commits<'a> {
    /// The head side, if that is not the working tree.
    pub head: Option<&'a OtherCommit>,
    /// The base side of a pair.
    pub base: Option<&'a OtherCommit>,
    /// When the two are traced after their verdict.
    pub explain: Explain,
}

impl Measuring {
    /// Reads the project's result files or, if it names none, identifies the device.
    ///
    /// In the second case, a signal from now on only asks the session to stop.
    pub fn start(project: &Project) -> Result<Self, Error> {
        if !project.options.results.is_empty() {
            return Ok(Self {
                device: None,
                measurements: results::read(&project.options)?,
            });
        }
        let (device, measurements) = machine::identify(&project.options);
        signals::divert(&project.cancel);
        Ok(Self {
            device,
            measurements,
        })
    }

    /// The subtype of the device, unless it could not be found.
    pub fn subtype(&self) -> Option<&Subtype> {
        self.measurements.subtype.as_ref()
    }

    /// Runs the selected benchmarks, or selects among the results that were read.
    pub fn finish(
        self,
        project: &Project,
        commits: Commits,
        count: RunCount,
    ) -> Result<Measurements, Error> {
        let Self {
            device,
            mut measurements,
        } = self;
        let plan = commits.head.map_or(&project.plan, |head| &head.plan);
        measurements
            .readings
            .retain(|id| project.selection.includes(id, plan));
        for commit in commits.head.iter().chain(&commits.base) {
            measurements
                .warnings
                .extend(commit.warnings.iter().cloned());
        }
        if project.options.results.is_empty() {
            measurements.conditions.facts.commit = git::head(&plan.dir);
        } else {
            skip_other_subtypes(project, &mut measurements);
        }
        if let (Some(name), Some(subtype)) = (&project.options.stage, &measurements.subtype) {
            let stage = project.plan.stage(name)?;
            measurements.warnings.extend(stage.warning_for(subtype));
            if let Some(objection) = stage.objection_to(subtype) {
                measurements.conditions.faults.push(objection);
                return Ok(measurements);
            }
        }
        match device {
            Some(device) if !project.cancel.is_set() => {
                run_benchmarks(project, plan, commits, device, count, measurements)
            }
            _ => Ok(measurements),
        }
    }
}

/// Marks the benchmarks that are not for the result files' subtype, and that those files lack.
fn skip_other_subtypes(project: &Project, measurements: &mut Measurements) {
    for benchmark in project.selection.benchmarks(&project.plan) {
        let name = &benchmark.name;
        if let Some(reason) = benchmark.reason_to_skip(measurements.subtype.as_ref())
            && measurements.readings.below(name).next().is_none()
        {
            let skipped = Readings::whole(name, Reading::Skipped(reason));
            measurements.readings.absorb(skipped);
            measurements.left_out.insert(name.clone());
        }
    }
}

fn run_benchmarks(
    project: &Project,
    plan: &Plan,
    commits: Commits,
    device: Device,
    count: RunCount,
    mut measurements: Measurements,
) -> Result<Measurements, Error> {
    let mut devices = vec![device];
    let mut selected = project.selection.benchmarks(plan);
    if let Some(base) = commits.base {
        selected.extend(project.selection.benchmarks(&base.plan));
    }
    if selected.iter().any(|benchmark| benchmark.gpus.is_some()) {
        match device::beside(&devices[0]) {
            Ok(others) => devices.extend(others),
            Err(fault) => measurements.conditions.faults.push(fault.to_string()),
        }
    }
    measurements.gpus = Some(devices.len());

    // The clocks describe this runner, so the working tree's choice holds for every commit.
    let (mode, sm) = project.plan.clocks.resolve(measurements.subtype.as_ref());
    let lease_options = LeaseOptions {
        clocks: (project.options.clocks.unwrap_or(mode), sm),
        permission: project.permission,
        patience: project.options.gpu_wait,
        period: project.options.watch_period,
        cancel: &project.cancel,
    };
    let root = match commits.base {
        Some(base) => base.working_root.clone(),
        None => working_root(project)?,
    };
    let logs = project.logs();
    let cache = store::cache_dir();
    let working_tree = Tree {
        root: &root,
        plan: &project.plan,
        build_policy: BuildPolicy::Always,
    };
    let base_commit = commits.base.and_then(OtherCommit::commit);
    let head_commit = commits.head.and_then(OtherCommit::commit);
    let trees = Trees {
        head: commits.head.map_or(working_tree.clone(), OtherCommit::tree),
        base: commits.base.map(OtherCommit::tree),
        working_tree,
        edited: base_commit
            .map(|base| git::edited(&root, base, head_commit))
            .unwrap_or_default(),
        subtype: measurements.subtype.clone(),
        own_folders: logs
            .iter()
            .chain([&cache])
            .flat_map(|dir| dir.canonicalize())
            .collect(),
    };
    let setup = Setup {
        trees,
        devices: &devices,
        lease_options,
        logs: logs.as_deref(),
        cache: &cache,
        deadline: project.deadline,
    };
    let mut executor = match ProcessExecutor::new(setup) {
        Ok(executor) => executor,
        Err(fault) => {
            measurements.conditions.faults.push(fault.to_string());
            return Ok(measurements);
        }
    };
    let request = Request {
        plan,
        selection: &project.selection,
        base: commits.base.map(OtherCommit::as_base),
    };
    match count {
        RunCount::Fixed(_) => {
            measurements = schedule::measure(request, count, &mut executor, measurements)
        }
        RunCount::UntilSettled(gate) => {
            measurements = schedule::measure(
                request,
                RunCount::UntilSettled(gate),
                &mut executor,
                measurements,
            );
            if let Some(base) = commits.base
                && commits.explain != Explain::Never
                && !measurements.cut_short
            {
                let explainer = Explainer {
                    when: commits.explain,
                    plans: [&base.plan, plan],
                    executor: &mut executor,
                    measurements: &measurements,
                };
                measurements.explanations = explainer.explain(&gate.report(&measurements));
            }
        }
    }
    executor.finish(&mut measurements);
    Ok(measurements)
}

/// The top of the working tree: its repository's, or else the config's folder.
pub fn working_root(project: &Project) -> Result<PathBuf, Error> {
    real_path(&git::top(&project.plan.dir).unwrap_or(project.plan.dir.clone()))
}
