//! Where process runs take place: the cards, and what it takes for a run on them to count.

use std::collections::BTreeSet;
use std::path::Path;

use super::process::{Launcher, RunContext};
use super::{BuildPolicy, Failure, Measured, command, kernel};
use crate::device::{Device, LeaseOptions, LeasedGpus, Spoiled};
use crate::model::text::count;
use crate::model::{Benchmark, Gpus, Plan, Selection, Side, Workload};

/// A spoiled run is tried this often in all before the runner is called unfit.
const ATTEMPTS: u32 = 3;

/// Everything that a series of measurements depends on.
#[derive(Debug, Clone, Copy)]
pub struct Setup<'a> {
    /// The config.
    pub plan: &'a Plan,
    /// When its build steps run.
    pub building: &'a BuildPolicy,
    /// Which of its benchmarks to run, and which of their results to keep.
    pub selection: &'a Selection,
    /// Where to run them: the chosen device, then the other visible ones if any entry wants them.
    pub devices: &'a [Device],
    /// On what terms the cards are taken.
    pub lease_options: LeaseOptions<'a>,
    /// The folder of logs, if any are kept.
    pub logs: Option<&'a Path>,
    /// The folder in which compiled kernels are kept.
    pub cache: &'a Path,
}

/// The entries that share one process run: a command, or kernels on one number of cards.
pub struct Batch<'a> {
    /// Whose they are.
    pub side: Side,
    /// That side's folder.
    pub dir: &'a Path,
    /// Never empty.
    pub benchmarks: Vec<&'a Benchmark>,
    /// How many cards they run on.
    pub cards: usize,
    /// Whether the base commit will run them too, and can show what is the card's doing.
    pub is_paired: bool,
}

/// The machine while it measures. The cards come first, so that they are restored before the watchdog leaves.
pub struct ProcessExecutor<'a> {
    /// The cards, once they are claimed.
    pub cards: Option<LeasedGpus>,
    launcher: Launcher,
    setup: Setup<'a>,
    uuids: Vec<String>,
    /// The entries whose head runs into the power cap every time, under a lock.
    pub capped: BTreeSet<String>,
}

impl Setup<'_> {
    /// How many cards an entry runs on here, or why it cannot run.
    pub fn cards_for(&self, benchmark: &Benchmark) -> Result<usize, String> {
        let visible = self
            .devices
            .iter()
            .filter(|device| device.gpu.is_some())
            .count();
        let wanted = match benchmark.gpus {
            None if visible == 0
                && !benchmark.optional
                && matches!(benchmark.workload, Workload::Command(..)) =>
            {
                return Ok(0);
            }
            Some(Gpus::Exactly(count)) => count,
            Some(Gpus::All) => visible.max(1),
            None => 1,
        };
        let subtypes = self.devices.iter().take(wanted).map(|device| {
            device
                .subtype
                .as_ref()
                .map_or("an unknown one", |(key, _)| key.as_str())
        });
        match Vec::from_iter(BTreeSet::from_iter(subtypes)) {
            _ if visible == 0 => Err("needs a GPU, and there is no NVIDIA driver here".into()),
            _ if visible < wanted => Err(format!(
                "needs {}, and only {visible} can be seen",
                count(wanted, "GPU")
            )),
            mixed if mixed.len() > 1 => Err(format!(
                "would run on cards of mixed subtypes ({}); leave one kind in CUDA_VISIBLE_DEVICES",
                mixed.join(", ")
            )),
            _ => Ok(wanted),
        }
    }
}

impl<'a> ProcessExecutor<'a> {
    /// With no card claimed yet.
    pub fn new(setup: Setup<'a>) -> Result<Self, Failure> {
        let uuids = setup
            .devices
            .iter()
            .filter_map(|device| Some(device.gpu.as_ref()?.uuid().into()))
            .collect();
        Ok(Self {
            cards: None,
            launcher: Launcher::new(setup.lease_options.cancel, setup.logs)?,
            setup,
            uuids,
            capped: BTreeSet::new(),
        })
    }

    /// Takes the first so many cards.
    pub fn claim(&mut self, cards: usize) -> Result<(), Failure> {
        let gpus: Vec<_> = self
            .setup
            .devices
            .iter()
            .take(cards)
            .filter_map(|device| device.gpu.clone())
            .collect();
        self.cards = (!gpus.is_empty())
            .then(|| LeasedGpus::take(&gpus, self.setup.lease_options))
            .transpose()?;
        // The job that we waited for may have been killed.
        super::orphans::stop_abandoned();
        Ok(())
    }

    /// For something of this name.
    pub fn context<'p>(
        &'p self,
        side: Side,
        name: &str,
        dir: &'p Path,
        cards: usize,
    ) -> RunContext<'p> {
        let log = if side == Side::Base {
            format!("{name}.base")
        } else {
            name.into()
        };
        RunContext {
            launcher: &self.launcher,
            dir,
            gpus: &self.uuids[..cards],
            cache: self.setup.cache,
            log,
        }
    }

    /// Repeats a run that the card spoiled. The figures play no part in that, so it biases nothing.
    pub fn valid_run(&mut self, turn: &Batch) -> Result<Vec<Measured>, Failure> {
        let Some(mut cards) = self.cards.take() else {
            return self.once(turn);
        };
        let result = self.watched(&mut cards, turn);
        self.cards = Some(cards);
        result
    }

    fn watched(&mut self, cards: &mut LeasedGpus, turn: &Batch) -> Result<Vec<Measured>, Failure> {
        let (first, mut attempts, mut always_capped) = (
            turn.benchmarks[0],
            0,
            turn.side == Side::Head && turn.is_paired,
        );
        loop {
            let (result, spoiled) =
                cards.watch(turn.cards, first.shared_gpu, &self.launcher.alarm, || {
                    self.once(turn)
                })?;
            let measured = result?;
            let Some(Spoiled {
                error,
                by_power_cap,
            }) = spoiled
            else {
                return Ok(measured);
            };
            attempts += 1;
            always_capped &= by_power_cap;
            // Drawing more power is the change's own doing, unless the base commit turns out to hit the cap too.
            if always_capped
                && (attempts == ATTEMPTS
                    || turn
                        .benchmarks
                        .iter()
                        .any(|benchmark| self.capped.contains(&benchmark.name)))
            {
                self.capped.extend(
                    turn.benchmarks
                        .iter()
                        .map(|benchmark| benchmark.name.clone()),
                );
                return Ok(measured);
            } else if attempts == ATTEMPTS {
                return Err(error.into());
            }
            log::warn!("repeating a run of {}: {error}", first.name);
        }
    }

    fn once(
        &self,
        Batch {
            side,
            dir,
            benchmarks,
            cards,
            ..
        }: &Batch,
    ) -> Result<Vec<Measured>, Failure> {
        if let [benchmark] = benchmarks[..]
            && let Workload::Command(command, output) = &benchmark.workload
        {
            return Ok(vec![command::measure(
                benchmark,
                command,
                output,
                &self.context(*side, &benchmark.name, dir, *cards),
            )?]);
        }
        let part = |benchmark: &&Benchmark| match &benchmark.workload {
            Workload::Kernel(kernel) => kernel.on(*cards).map(|kernel| (kernel, benchmark.timeout)),
            Workload::Command(..) => Err("a command cannot share a worker".into()),
        };
        let parts: Vec<_> = benchmarks.iter().map(part).collect();
        let runnable: Vec<_> = parts.iter().flatten().cloned().collect();
        let mut measured =
            kernel::measure(&runnable, &self.context(*side, "kernels", dir, *cards))?.into_iter();
        Ok(parts
            .into_iter()
            .filter_map(|part| part.map_or_else(|cause| Some(Err(cause)), |_| measured.next()))
            .collect())
    }
}
