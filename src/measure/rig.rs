//! Measurements in progress on a claimed device, of this change and perhaps of its base.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Failure;
use super::build::{BuildPolicy, Builds};
use super::station::{Batch, ProcessExecutor, Setup};
use crate::device::Permission;
use crate::formats::Results;
use crate::model::{
    Base, Benchmark, ClockMode, Measurements, Plan, Reading, Readings, Side, Workload,
};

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
    pub building: BuildPolicy,
}

/// One side's checkout, and the entries that can still be run in it.
struct Tree<'a> {
    plan: &'a Plan,
    builds: Builds,
    live: BTreeMap<&'a str, Progress<'a>>,
}

struct Progress<'a> {
    benchmark: &'a Benchmark,
    cards: usize,
    runs: usize,
    time: Duration,
}

/// Measurements in progress.
pub struct Rig<'a> {
    setup: Setup<'a>,
    station: Option<ProcessExecutor<'a>>,
    /// How many cards the check has to itself.
    claimed: usize,
    head: Tree<'a>,
    base: Option<Tree<'a>>,
    /// The entries whose first run goes without the base.
    screened: BTreeSet<&'a str>,
    run: Measurements,
}

fn is_kernel(benchmark: &Benchmark) -> bool {
    matches!(benchmark.workload, Workload::Kernel(_))
}

impl<'a> Rig<'a> {
    /// Builds the selected benchmarks, and only then claims the GPU: a build needs none.
    pub fn start(
        setup: Setup<'a>,
        mut run: Measurements,
        base: Option<BaseSetup<'a>>,
        screened: BTreeSet<&'a str>,
    ) -> Self {
        let subtype = run
            .subtype
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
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
            station: None,
            claimed: 0,
            head: tree(setup.plan, setup.building.clone()),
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
        let setup @ Setup {
            plan,
            selection,
            devices,
            lease_options,
            ..
        } = self.setup;
        self.station = Some(ProcessExecutor::new(setup)?);
        self.run.gpus = Some(devices.len());
        let has_gpu = devices.iter().any(|device| device.gpu.is_some());
        let benchmarks = selection.benchmarks(plan);
        self.claimed = benchmarks
            .iter()
            .flat_map(|benchmark| setup.cards_for(benchmark))
            .max()
            .unwrap_or(0);
        for benchmark in benchmarks {
            match setup.cards_for(benchmark) {
                Ok(_) => self.enlist(Side::Head, &benchmark.name)?,
                Err(why) if benchmark.optional => self.retire(
                    Side::Head,
                    &benchmark.name,
                    Reading::Skipped(if has_gpu {
                        format!("it {why}")
                    } else {
                        "no GPU".into()
                    }),
                ),
                Err(why) => self.run.conditions.faults.push(format!(
                    "`{}` {why}; `optional = true` would skip it",
                    benchmark.name
                )),
            }
        }
        for benchmark in self.live() {
            if !self.screened.contains(benchmark.name.as_str()) {
                self.enlist(Side::Base, &benchmark.name)?;
            }
        }
        if !has_gpu
            && lease_options.clocks.0 == ClockMode::Require
            && lease_options.permission != Permission::Vetoed
        {
            return Err(Failure::Runner(
                "locked clocks are required, but there is no GPU here".into(),
            ));
        }
        self.station
            .as_mut()
            .filter(|_| !self.head.live.is_empty())
            .map_or(Ok(()), |station| station.claim(self.claimed))
    }

    /// Builds an entry on one side and makes it live there. For the base, this happens at most once.
    fn enlist(&mut self, side: Side, name: &str) -> Result<(), Failure> {
        if side == Side::Base
            && !self
                .run
                .base
                .as_mut()
                .is_some_and(|base| base.tried.insert(name.into()))
        {
            return Ok(());
        }
        let tree = if side == Side::Head {
            Some(&mut self.head)
        } else {
            self.base.as_mut()
        };
        let Some((tree, station)) = tree.zip(self.station.as_ref()) else {
            return Ok(());
        };
        let Some(benchmark) = tree.plan.benchmark(name) else {
            return Ok(());
        };
        // A base that wants other cards would give other ids, and so no pair.
        let Some(cards) = self
            .setup
            .cards_for(benchmark)
            .ok()
            .filter(|cards| *cards <= self.claimed)
        else {
            return Ok(());
        };
        match tree.builds.ensure(
            benchmark,
            &station.context(side, name, &tree.plan.dir, cards),
        )? {
            None => {
                tree.live.insert(
                    &benchmark.name,
                    Progress {
                        benchmark,
                        cards,
                        runs: 0,
                        time: Duration::ZERO,
                    },
                );
            }
            Some(cause) => self.retire(side, name, Reading::Failed(cause)),
        }
        Ok(())
    }

    fn side(&mut self, side: Side) -> Option<(&mut Tree<'a>, &mut Readings)> {
        match side {
            Side::Head => Some((&mut self.head, &mut self.run.readings)),
            Side::Base => self
                .base
                .as_mut()
                .zip(self.run.base.as_mut().map(|base| &mut base.readings)),
        }
    }

    fn progress(&self, side: Side, name: &str) -> Option<&Progress<'a>> {
        if side == Side::Head {
            &self.head
        } else {
            self.base.as_ref()?
        }
        .live
        .get(name)
    }

    /// Whether an entry can be run: neither it nor the runner has failed.
    pub fn is_live(&self, benchmark: &Benchmark) -> bool {
        self.progress(Side::Head, &benchmark.name).is_some()
    }

    /// The entries that can be run, in the config's order.
    pub fn live(&self) -> Vec<&'a Benchmark> {
        self.setup
            .plan
            .benchmarks
            .iter()
            .filter(|benchmark| self.is_live(benchmark))
            .collect()
    }

    /// Those of `wanted` that can be run and have time left. The first pair is always completed.
    pub fn affordable(&self, wanted: &BTreeSet<&str>) -> Vec<&'a Benchmark> {
        let has_time = |benchmark: &Benchmark| {
            let spent = [Side::Head, Side::Base].map(|side| {
                self.progress(side, &benchmark.name)
                    .map(|so_far| so_far.time)
            });
            let unpaired = self
                .run
                .base
                .as_ref()
                .is_some_and(|base| !base.tried.contains(&benchmark.name));
            unpaired || spent.into_iter().flatten().sum::<Duration>() < benchmark.budget.max_time
        };
        self.live()
            .into_iter()
            .filter(|benchmark| wanted.contains(benchmark.name.as_str()) && has_time(benchmark))
            .collect()
    }

    /// A round's entries in the groups that are measured together: each command alone, and all kernels.
    pub fn groups(benchmarks: Vec<&'a Benchmark>) -> Vec<Vec<&'a Benchmark>> {
        let (kernels, commands): (Vec<_>, Vec<_>) = benchmarks
            .into_iter()
            .partition(|benchmark| is_kernel(benchmark));
        commands
            .into_iter()
            .map(|benchmark| vec![benchmark])
            .chain((!kernels.is_empty()).then_some(kernels))
            .collect()
    }

    /// Gives each live entry of a group one more process run, or one more pair of them.
    pub fn measure(&mut self, group: &[&Benchmark]) {
        if let Err(failure) = self.take_turns(group) {
            self.abort(&failure);
        }
    }

    fn take_turns(&mut self, group: &[&Benchmark]) -> Result<(), Failure> {
        let mut orders = Vec::new();
        for Benchmark { name, .. } in group {
            if !self.screened.remove(name.as_str()) {
                self.enlist(Side::Base, name)?;
            }
            let runs = |side| self.progress(side, name).map(|so_far| so_far.runs);
            orders.push((
                name.as_str(),
                Side::turns(runs(Side::Head).unwrap_or(0), runs(Side::Base)),
            ));
        }
        for step in 0..2 {
            for turn in self.turns(
                orders
                    .iter()
                    .filter_map(|(name, sides)| Some((*name, *sides.get(step)?))),
            ) {
                let (start, Some(station)) = (Instant::now(), &mut self.station) else {
                    continue;
                };
                let measured = station.valid_run(&turn)?;
                let took = start.elapsed() / turn.benchmarks.len() as u32;
                for (benchmark, measured) in turn.benchmarks.iter().zip(measured) {
                    match measured {
                        Ok(results) => self.keep(turn.side, &benchmark.name, results, took),
                        Err(cause) => {
                            self.retire(turn.side, &benchmark.name, Reading::Failed(cause))
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The process runs that it takes to run each of these entries on its side.
    fn turns<'n>(&self, wanted: impl Iterator<Item = (&'n str, Side)>) -> Vec<Batch<'a>> {
        let mut turns: Vec<Batch> = Vec::new();
        for (name, side) in wanted {
            let Some(&Progress {
                benchmark, cards, ..
            }) = self
                .progress(Side::Head, name)
                .and(self.progress(side, name))
            else {
                continue;
            };
            let is_paired = self.progress(Side::Base, name).is_some();
            let fits = |turn: &&mut Batch| {
                let alike = (
                    turn.side,
                    turn.cards,
                    turn.is_paired,
                    turn.benchmarks[0].shared_gpu,
                ) == (side, cards, is_paired, benchmark.shared_gpu);
                alike && is_kernel(benchmark) && is_kernel(turn.benchmarks[0])
            };
            let plan = self
                .base
                .as_ref()
                .filter(|_| side == Side::Base)
                .map_or(self.head.plan, |tree| tree.plan);
            match turns.iter_mut().find(fits) {
                Some(turn) => turn.benchmarks.push(benchmark),
                None => turns.push(Batch {
                    side,
                    dir: &plan.dir,
                    benchmarks: vec![benchmark],
                    cards,
                    is_paired,
                }),
            }
        }
        turns
    }

    /// The measurements so far.
    pub fn run(&self) -> &Measurements {
        &self.run
    }

    /// Gives the device back.
    pub fn finish(mut self) -> Measurements {
        if let Some(station) = &mut self.station {
            let capped = station.capped.iter().map(|name| {
                format!(
                    "{name}: this change hits the power cap under the clock lock, which counts against it"
                )
            });
            self.run
                .warnings
                .extend(capped.filter(|_| !self.run.cut_short));
            self.run.warnings.extend(
                station
                    .cards
                    .take()
                    .into_iter()
                    .flat_map(|cards| cards.release(&mut self.run.conditions)),
            );
        }
        let measured = self.head.live.iter().filter(|(_, so_far)| so_far.runs > 0);
        self.run.pace = measured
            .map(|(&name, so_far)| (name.into(), so_far.time / so_far.runs as u32))
            .collect();
        self.run
    }

    fn keep(
        &mut self,
        side: Side,
        name: &str,
        Results {
            readings, warnings, ..
        }: Results,
        took: Duration,
    ) {
        self.run
            .warnings
            .extend(warnings.iter().map(|warning| format!("{name}: {warning}")));
        let Setup {
            plan, selection, ..
        } = self.setup;
        if let Some(cards) = self
            .station
            .as_ref()
            .and_then(|station| station.cards.as_ref())
        {
            self.run.conditions.clocks = cards.clocks();
        }
        let Some((tree, all)) = self.side(side) else {
            return;
        };
        let Some(so_far) = tree.live.get_mut(name) else {
            return;
        };
        (so_far.runs, so_far.time) = (so_far.runs + 1, so_far.time + took);
        let mut readings = readings.under(&so_far.benchmark.prefix(so_far.cards));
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
