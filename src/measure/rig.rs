//! Measurements in progress on a claimed device, of this change and perhaps of its base.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::build::{Building, Builds};
use super::process::Launcher;
use super::{Failure, command, kernel};
use crate::device::{Claim, Device, Permission};
use crate::formats::Results;
use crate::model::{
    Base, Benchmark, Cancel, ClockMode, Plan, Reading, Readings, Run, Selection, Side, SmClock, Workload,
};

/// A spoiled run is tried this often in all before the runner is called unfit.
const ATTEMPTS: u32 = 3;

/// Everything that a series of measurements depends on.
#[derive(Debug, Clone, Copy)]
pub struct Setup<'a> {
    /// The config.
    pub plan: &'a Plan,
    /// Which of its benchmarks to run, and which of their results to keep.
    pub selection: &'a Selection,
    /// Where to run them.
    pub device: &'a Device,
    /// What to do to the clocks.
    pub clocks: (ClockMode, SmClock),
    /// Whether they may be changed at all.
    pub permission: Permission,
    /// The request to stop.
    pub cancel: &'a Cancel,
}

/// The base commit of a paired check.
#[derive(Debug, Clone)]
pub struct BaseSetup<'a> {
    /// Its id or folder.
    pub name: &'a str,
    /// Its config.
    pub plan: &'a Plan,
    /// Whether that is the change's, for want of its own.
    pub borrows_config: bool,
    /// Whether it needs building.
    pub building: Building,
}

/// One side's checkout, and the entries that can still be run in it.
struct Tree<'a> {
    plan: &'a Plan,
    builds: Builds,
    live: BTreeMap<&'a str, Progress<'a>>,
}

struct Progress<'a> {
    entry: &'a Benchmark,
    runs: usize,
    time: Duration,
}

/// Measurements in progress.
pub struct Rig<'a> {
    setup: Setup<'a>,
    launcher: Launcher<'a>,
    claim: Option<Claim>,
    head: Tree<'a>,
    base: Option<Tree<'a>>,
    /// The entries whose first run goes without the base.
    screened: BTreeSet<&'a str>,
    run: Run,
}

impl<'a> Rig<'a> {
    /// Builds the selected benchmarks, and only then claims the GPU: a build needs none.
    pub fn start(
        setup: Setup<'a>,
        mut run: Run,
        base: Option<BaseSetup<'a>>,
        screened: BTreeSet<&'a str>,
    ) -> Self {
        let subtype = run.subtype.as_ref().map(ToString::to_string).unwrap_or_default();
        let tree = |plan, building| Tree {
            plan,
            builds: Builds::new(building, subtype.clone()),
            live: BTreeMap::new(),
        };
        run.base = base.as_ref().map(|base| Base {
            name: base.name.into(),
            borrows_config: base.borrows_config,
            ..Base::default()
        });
        let mut rig = Self {
            setup,
            launcher: Launcher::new(setup.device.gpu.as_ref().map(|gpu| gpu.uuid()), setup.cancel),
            claim: None,
            head: tree(setup.plan, Building::Always),
            base: base.map(|base| tree(base.plan, base.building)),
            screened,
            run,
        };
        if let Err(failure) = rig.prepare() {
            rig.abort(&failure);
        }
        rig
    }

    fn prepare(&mut self) -> Result<(), Failure> {
        let Setup { plan, selection, device, clocks, permission, cancel } = self.setup;
        for entry in selection.entries(plan) {
            if device.gpu.is_none() && entry.optional {
                self.retire(Side::Head, &entry.name, Reading::Skipped("no GPU".into()));
            } else if device.gpu.is_none() && matches!(entry.workload, Workload::Kernel(_)) {
                let fault = format!("`{}` needs a GPU, and there is no NVIDIA driver here", entry.name);
                self.run.conditions.faults.push(format!("{fault}; `optional = true` would skip it"));
            } else {
                self.enlist(Side::Head, &entry.name)?;
            }
        }
        for entry in self.live() {
            if !self.screened.contains(entry.name.as_str()) {
                self.enlist(Side::Base, &entry.name)?;
            }
        }
        match &device.gpu {
            Some(gpu) if !self.head.live.is_empty() => {
                self.claim = Some(Claim::take(gpu, clocks, permission, cancel)?)
            }
            None if clocks.0 == ClockMode::Require && permission != Permission::Vetoed => {
                return Err(Failure::Runner("locked clocks are required, but there is no GPU here".into()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Builds an entry on one side and makes it live there. For the base, this happens at most once.
    fn enlist(&mut self, side: Side, name: &str) -> Result<(), Failure> {
        if side == Side::Base && !self.run.base.as_mut().is_some_and(|base| base.tried.insert(name.into())) {
            return Ok(());
        }
        let launcher = self.launcher;
        let Some((tree, _)) = self.side(side) else { return Ok(()) };
        let Some(entry) = tree.plan.benchmark(name) else { return Ok(()) };
        match tree.builds.ensure(entry, &tree.plan.dir, &launcher) {
            Ok(()) => drop(tree.live.insert(&entry.name, Progress { entry, runs: 0, time: Duration::ZERO })),
            Err(Failure::Benchmark(cause)) => self.retire(side, name, Reading::Failed(cause)),
            Err(other) => return Err(other),
        }
        Ok(())
    }

    fn side(&mut self, side: Side) -> Option<(&mut Tree<'a>, &mut Readings)> {
        match side {
            Side::Head => Some((&mut self.head, &mut self.run.readings)),
            Side::Base => self.base.as_mut().zip(self.run.base.as_mut().map(|base| &mut base.readings)),
        }
    }

    fn progress(&self, side: Side, name: &str) -> Option<&Progress<'a>> {
        if side == Side::Head { &self.head } else { self.base.as_ref()? }.live.get(name)
    }

    /// Whether an entry can be run: neither it nor the runner has failed.
    pub fn is_live(&self, entry: &Benchmark) -> bool {
        self.progress(Side::Head, &entry.name).is_some()
    }

    /// The entries that can be run, in the config's order.
    pub fn live(&self) -> Vec<&'a Benchmark> {
        self.setup.plan.benchmarks.iter().filter(|entry| self.is_live(entry)).collect()
    }

    /// Those of `wanted` that can be run and have time left. The first pair is always completed.
    pub fn affordable(&self, wanted: &BTreeSet<&str>) -> Vec<&'a Benchmark> {
        let has_time = |entry: &Benchmark| {
            let spent = [Side::Head, Side::Base]
                .map(|side| self.progress(side, &entry.name).map(|so_far| so_far.time));
            let unpaired = self.run.base.as_ref().is_some_and(|base| !base.tried.contains(&entry.name));
            unpaired || spent.into_iter().flatten().sum::<Duration>() < entry.budget.max_time
        };
        self.live()
            .into_iter()
            .filter(|entry| wanted.contains(entry.name.as_str()) && has_time(entry))
            .collect()
    }

    /// Gives a live entry one more process run, or one more pair of them.
    pub fn measure(&mut self, entry: &Benchmark) {
        if let Err(failure) = self.take_turns(&entry.name) {
            self.abort(&failure);
        }
    }

    fn take_turns(&mut self, name: &str) -> Result<(), Failure> {
        if !self.screened.remove(name) {
            self.enlist(Side::Base, name)?;
        }
        let runs = |side| self.progress(side, name).map(|so_far| so_far.runs);
        for &side in Side::turns(runs(Side::Head).unwrap_or(0), runs(Side::Base)) {
            let Some(entry) =
                self.progress(Side::Head, name).and(self.progress(side, name)).map(|so_far| so_far.entry)
            else {
                continue;
            };
            let start = Instant::now();
            match self.valid_run(side, entry) {
                Ok(results) => self.keep(side, name, results, start.elapsed()),
                Err(Failure::Benchmark(cause)) => self.retire(side, name, Reading::Failed(cause)),
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }

    /// The measurements so far.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Gives the device back.
    pub fn finish(mut self) -> Run {
        if let Some(claim) = self.claim.take() {
            self.run.warnings.extend(claim.release(&mut self.run.conditions));
        }
        let measured = self.head.live.iter().filter(|(_, so_far)| so_far.runs > 0);
        self.run.pace =
            measured.map(|(&name, so_far)| (name.into(), so_far.time / so_far.runs as u32)).collect();
        self.run
    }

    /// Repeats a run that the card spoiled. The figures play no part in that, so it biases nothing.
    fn valid_run(&mut self, side: Side, entry: &Benchmark) -> Result<Results, Failure> {
        let plan = self.side(side).map(|(tree, _)| tree.plan).unwrap_or(self.setup.plan);
        let (dir, launcher) = (&plan.dir, &self.launcher);
        let once = || match &entry.workload {
            Workload::Command(command, output) => {
                command::measure(command, output, entry.timeout, dir, launcher)
            }
            Workload::Kernel(kernel) => kernel::measure(kernel, entry.timeout, dir, launcher)
                .map(|readings| Results { readings, ..Results::default() }),
        };
        let Some(claim) = &mut self.claim else { return once() };
        let mut attempts = 1;
        loop {
            match claim.watch(once)? {
                (Ok(_), Some(spoiled)) if attempts == ATTEMPTS => return Err(spoiled.into()),
                (Ok(_), Some(spoiled)) => log::warn!("repeating a run of {}: {spoiled}", entry.name),
                (result, _) => return result,
            }
            attempts += 1;
        }
    }

    fn keep(&mut self, side: Side, name: &str, Results { readings, warnings, .. }: Results, took: Duration) {
        self.run.warnings.extend(warnings.iter().map(|warning| format!("{name}: {warning}")));
        let Setup { plan, selection, .. } = self.setup;
        if let Some(claim) = &self.claim {
            self.run.conditions.clocks = claim.clocks();
        }
        let Some((tree, all)) = self.side(side) else { return };
        let Some(so_far) = tree.live.get_mut(name) else { return };
        (so_far.runs, so_far.time) = (so_far.runs + 1, so_far.time + took);
        let mut readings = readings.under(name);
        readings.retain(|id| selection.includes(id, plan));
        all.absorb(readings);
        all.require_runs(name, so_far.runs);
    }

    /// Ends an entry on one side. Its earlier figures go too: a benchmark that fails now and then is broken.
    fn retire(&mut self, side: Side, name: &str, reading: Reading) {
        if let Some((tree, all)) = self.side(side) {
            tree.live.remove(name);
            all.retain(|id| id.owners().all(|owner| owner != name));
            all.absorb(Readings::whole(name, reading));
        }
    }

    fn abort(&mut self, failure: &Failure) {
        self.head.live.clear();
        self.run.cut_short = true;
        if !matches!(failure, Failure::Cancelled) {
            self.run.conditions.faults.push(failure.to_string());
        }
    }
}
