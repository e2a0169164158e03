//! Measurements in progress on a claimed device, of this change and perhaps of its base.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Failure;
use super::build::{Building, Builds};
use super::station::{Setup, Station, Turn};
use crate::device::Permission;
use crate::formats::Results;
use crate::model::{Base, Benchmark, ClockMode, Plan, Reading, Readings, Run, Side, Workload};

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
    cards: usize,
    runs: usize,
    time: Duration,
}

/// Measurements in progress.
pub struct Rig<'a> {
    setup: Setup<'a>,
    station: Option<Station<'a>>,
    /// How many cards the check has to itself.
    claimed: usize,
    head: Tree<'a>,
    base: Option<Tree<'a>>,
    /// The entries whose first run goes without the base.
    screened: BTreeSet<&'a str>,
    run: Run,
}

fn is_kernel(entry: &Benchmark) -> bool {
    matches!(entry.workload, Workload::Kernel(_))
}

impl<'a> Rig<'a> {
    /// Builds the selected benchmarks, and only then claims the GPU: a build needs none.
    pub fn start(
        setup: Setup<'a>,
        mut run: Run,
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
            terms,
            ..
        } = self.setup;
        self.station = Some(Station::new(setup)?);
        self.run.gpus = Some(devices.len());
        let has_gpu = devices.iter().any(|device| device.gpu.is_some());
        let entries = selection.entries(plan);
        self.claimed = entries
            .iter()
            .flat_map(|entry| setup.cards_for(entry))
            .max()
            .unwrap_or(0);
        for entry in entries {
            match setup.cards_for(entry) {
                Ok(_) => self.enlist(Side::Head, &entry.name)?,
                Err(why) if entry.optional => self.retire(
                    Side::Head,
                    &entry.name,
                    Reading::Skipped(if has_gpu {
                        format!("it {why}")
                    } else {
                        "no GPU".into()
                    }),
                ),
                Err(why) => self.run.conditions.faults.push(format!(
                    "`{}` {why}; `optional = true` would skip it",
                    entry.name
                )),
            }
        }
        for entry in self.live() {
            if !self.screened.contains(entry.name.as_str()) {
                self.enlist(Side::Base, &entry.name)?;
            }
        }
        if !has_gpu
            && terms.clocks.0 == ClockMode::Require
            && terms.permission != Permission::Vetoed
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
        let Some(entry) = tree.plan.benchmark(name) else {
            return Ok(());
        };
        // A base that wants other cards would give other ids, and so no pair.
        let Some(cards) = self
            .setup
            .cards_for(entry)
            .ok()
            .filter(|cards| *cards <= self.claimed)
        else {
            return Ok(());
        };
        match tree
            .builds
            .ensure(entry, &station.place(side, name, &tree.plan.dir, cards))?
        {
            None => {
                tree.live.insert(
                    &entry.name,
                    Progress {
                        entry,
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
    pub fn is_live(&self, entry: &Benchmark) -> bool {
        self.progress(Side::Head, &entry.name).is_some()
    }

    /// The entries that can be run, in the config's order.
    pub fn live(&self) -> Vec<&'a Benchmark> {
        self.setup
            .plan
            .benchmarks
            .iter()
            .filter(|entry| self.is_live(entry))
            .collect()
    }

    /// Those of `wanted` that can be run and have time left. The first pair is always completed.
    pub fn affordable(&self, wanted: &BTreeSet<&str>) -> Vec<&'a Benchmark> {
        let has_time = |entry: &Benchmark| {
            let spent = [Side::Head, Side::Base]
                .map(|side| self.progress(side, &entry.name).map(|so_far| so_far.time));
            let unpaired = self
                .run
                .base
                .as_ref()
                .is_some_and(|base| !base.tried.contains(&entry.name));
            unpaired || spent.into_iter().flatten().sum::<Duration>() < entry.budget.max_time
        };
        self.live()
            .into_iter()
            .filter(|entry| wanted.contains(entry.name.as_str()) && has_time(entry))
            .collect()
    }

    /// A round's entries in the groups that are measured together: each command alone, and all kernels.
    pub fn groups(entries: Vec<&'a Benchmark>) -> Vec<Vec<&'a Benchmark>> {
        let (kernels, commands): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| is_kernel(entry));
        commands
            .into_iter()
            .map(|entry| vec![entry])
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
                let took = start.elapsed() / turn.entries.len() as u32;
                for (entry, measured) in turn.entries.iter().zip(measured) {
                    match measured {
                        Ok(results) => self.keep(turn.side, &entry.name, results, took),
                        Err(cause) => self.retire(turn.side, &entry.name, Reading::Failed(cause)),
                    }
                }
            }
        }
        Ok(())
    }

    /// The process runs that it takes to run each of these entries on its side.
    fn turns<'n>(&self, wanted: impl Iterator<Item = (&'n str, Side)>) -> Vec<Turn<'a>> {
        let mut turns: Vec<Turn> = Vec::new();
        for (name, side) in wanted {
            let Some(&Progress { entry, cards, .. }) = self
                .progress(Side::Head, name)
                .and(self.progress(side, name))
            else {
                continue;
            };
            let is_paired = self.progress(Side::Base, name).is_some();
            let fits = |turn: &&mut Turn| {
                let alike = (
                    turn.side,
                    turn.cards,
                    turn.is_paired,
                    turn.entries[0].shared_gpu,
                ) == (side, cards, is_paired, entry.shared_gpu);
                alike && is_kernel(entry) && is_kernel(turn.entries[0])
            };
            let plan = self
                .base
                .as_ref()
                .filter(|_| side == Side::Base)
                .map_or(self.head.plan, |tree| tree.plan);
            match turns.iter_mut().find(fits) {
                Some(turn) => turn.entries.push(entry),
                None => turns.push(Turn {
                    side,
                    dir: &plan.dir,
                    entries: vec![entry],
                    cards,
                    is_paired,
                }),
            }
        }
        turns
    }

    /// The measurements so far.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Gives the device back.
    pub fn finish(mut self) -> Run {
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
        let mut readings = readings.under(&so_far.entry.prefix(so_far.cards));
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
