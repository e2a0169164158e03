//! Gets a project's measurements, from result files or by running its benchmarks.

use std::path::PathBuf;
use std::rc::Rc;

use super::other_commit::{OtherCommit, real_path};
use super::{Error, Project, edits, machine, results, signals};
use crate::device::{self, Device, LeaseOptions};
use crate::gate::keep_names;
use crate::gate::schedule::{self, Request, RunCount};
use crate::measure::ways::Explainer;
use crate::measure::{BuildPolicy, ProcessExecutor, Setup, Stale, Tree, Trees};
use crate::model::{Baselines, Explain, Measurements, Reading, Readings, Side, Subtype};
use crate::plan::Plan;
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
    /// The baselines, whose names the results keep.
    pub baselines: Option<&'a Baselines>,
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
        keep_names(
            &mut measurements.readings,
            "",
            commits.baselines,
            measurements.subtype.as_ref(),
            None,
        );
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
        let mask =
            crate::measure::Mask::new(commits.base.map(|it| &it.plan).into_iter().chain([plan]));
        if let Some(device) = device.filter(|_| !project.cancel.is_set()) {
            measurements = run_benchmarks(project, plan, commits, device, count, measurements)?;
        }
        mask.apply_to(&mut measurements);
        Ok(measurements)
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
    mut count: RunCount,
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
    let (logs, cache) = (project.logs(), store::cache_dir());
    let subtype = measurements.subtype.clone();
    let mut working_tree = Tree::new(&root, &project.plan, BuildPolicy::Always);
    let edits = if let Some(base) = commits.base {
        working_tree = working_tree.with_state(&store::state_of(&root, subtype.as_ref())?);
        working_tree.is_renewable = git::head(&root).is_some();
        Rc::new(edits::between(base, commits.head, project))
    } else {
        Rc::new(edits::none(&root))
    };

    // Measuring starts again whenever a side turns out to need a fresh build, which each can once.
    let mut fresh_head = None;
    let mut renewed = Vec::new();
    loop {
        let head = fresh_head.as_ref().or(commits.head);
        let mut trees = Trees {
            head: head.map_or(Ok(working_tree.clone()), |it| it.tree(subtype.as_ref()))?,
            base: commits
                .base
                .map(|it| it.tree(subtype.as_ref()))
                .transpose()?,
            edits: Rc::clone(&edits),
            tuning: commits
                .baselines
                .map_or_else(Rc::default, |it| it.tuning(subtype.as_ref()).into()),
            ..Trees::only(working_tree.clone(), subtype.clone(), cache.clone())
        };
        for side in &renewed {
            trees.of_mut(*side).is_renewable = false;
        }
        let setup = Setup {
            trees,
            devices: &devices,
            lease_options,
            logs: logs.as_deref(),
            cache: &cache,
            deadline: project.deadline,
            cost: measurements.cost.take().unwrap_or_default(),
        };
        let request = Request {
            plan,
            selection: &project.selection,
            baselines: commits.baselines,
            base: commits.base.map(OtherCommit::as_base),
        };
        let (made, stale) = measure_once(
            setup,
            request,
            &mut count,
            commits.explain,
            measurements.clone(),
        );
        let Some(Stale { side, reason }) = stale.filter(|_| !project.cancel.is_set()) else {
            return Ok(made);
        };
        measurements.cost = made.cost;
        renewed.push(side);
        let renewal = match (side, head) {
            (Side::Head, None) => {
                let warning = format!(
                    "the head was built afresh in a checkout, since the working tree's build may be stale: {reason}"
                );
                log::warn!("{warning}");
                measurements.warnings.insert(warning);
                OtherCommit::copy_of_working_tree(&root, project).map(|it| fresh_head = Some(it))
            }
            _ => {
                log::info!("the {side}'s cached build is out of date: {reason}");
                let commit = if side == Side::Head {
                    head
                } else {
                    commits.base
                };
                commit.map_or(Ok(()), |it| it.renew(project))
            }
        };
        // A signal also ends git, whose error would then only mislead.
        if project.cancel.is_set() {
            return Ok(measurements);
        }
        renewal?;
    }
}

/// Builds and runs the benchmarks, and explains their slowdowns. Stops early if a side's build is stale.
fn measure_once(
    setup: Setup,
    request: Request,
    count: &mut RunCount,
    explain: Explain,
    mut measurements: Measurements,
) -> (Measurements, Option<Stale>) {
    let mut executor = match ProcessExecutor::new(setup) {
        Ok(executor) => executor,
        Err(fault) => {
            measurements.conditions.faults.push(fault.to_string());
            return (measurements, None);
        }
    };
    match count {
        RunCount::Fixed(runs) => {
            measurements =
                schedule::measure(request, RunCount::Fixed(*runs), &mut executor, measurements)
        }
        RunCount::UntilSettled(gate) => {
            gate.start_over();
            measurements = schedule::measure(
                request,
                RunCount::UntilSettled(gate),
                &mut executor,
                measurements,
            );
            if let Some(base) = request.base
                && explain != Explain::Never
                && !measurements.cut_short
            {
                let explainer = Explainer {
                    when: explain,
                    plans: [base.plan, request.plan],
                    executor: &mut executor,
                    measurements: &measurements,
                };
                measurements.explanations = explainer.explain(&gate.report(&measurements));
            }
        }
    }
    let stale = executor.finish(&mut measurements);
    (measurements, stale)
}

/// The top of the working tree: its repository's, or else the config's folder.
pub fn working_root(project: &Project) -> Result<PathBuf, Error> {
    real_path(&git::top(&project.plan.dir).unwrap_or(project.plan.dir.clone()))
}
