//! What comes before the first round: leaving out what cannot run here, and building the rest.

use super::{Progress, Runs, Scheduler};
use crate::model::{Reading, Side};
use crate::plan::{Abort, Benchmark, Unavailable};

impl<'a> Scheduler<'a> {
    /// Builds the selected benchmarks, and only then takes the GPUs, which a build does not need.
    ///
    /// The base is built first. If both builds write to one place, the head's files then stay there.
    pub fn prepare(&mut self) -> Result<(), Abort> {
        let mut available = Vec::new();
        for benchmark in self.request.selection.benchmarks(self.request.plan) {
            if let Some(reason) = benchmark.reason_to_skip(self.measurements.subtype.as_ref()) {
                self.skip(&benchmark.name, reason);
                continue;
            }
            match self.executor.gpus_for(benchmark) {
                Ok(gpus) => available.push((benchmark, gpus)),
                Err(why) => self.leave_out(benchmark, &why),
            }
        }
        for (benchmark, _) in &available {
            self.build_base(&benchmark.name)?;
        }
        for (benchmark, gpus) in available {
            self.build(Side::Head, benchmark, gpus)?;
        }
        self.base.retain(|name, _| self.head.contains_key(name));
        let all = self.head.values().chain(self.base.values());
        self.executor
            .acquire(all.map(|it| it.gpus).max().unwrap_or(0))
    }

    /// Builds the base side's benchmark of this name, if it has one.
    fn build_base(&mut self, name: &str) -> Result<(), Abort> {
        let Some(benchmark) = self.request.base.and_then(|base| base.plan.benchmark(name)) else {
            return Ok(());
        };
        if !benchmark.subtypes.admit(self.measurements.subtype.as_ref()) {
            return Ok(());
        }
        match self.executor.gpus_for(benchmark) {
            Ok(gpus) => self.build(Side::Base, benchmark, gpus),
            Err(why) => {
                self.retire(Side::Base, name, Reading::Failed(format!("it {why}")));
                Ok(())
            }
        }
    }

    /// Skips an optional benchmark that cannot run here. Any other makes the runner unfit.
    fn leave_out(&mut self, benchmark: &Benchmark, why: &Unavailable) {
        let name = &benchmark.name;
        if !benchmark.optional {
            let fault = format!("`{name}` {why}; `optional = true` would skip it");
            self.measurements.conditions.faults.push(fault);
            return;
        }
        let reason = match why {
            Unavailable::NoGpu => "no GPU".into(),
            _ => format!("it {why}"),
        };
        self.skip(name, reason);
    }

    /// Leaves a benchmark out on purpose, so that its baselines are not missed.
    pub fn skip(&mut self, name: &str, reason: String) {
        self.measurements.left_out.insert(name.into());
        self.retire(Side::Head, name, Reading::Skipped(reason));
    }

    fn build(&mut self, side: Side, benchmark: &'a Benchmark, gpus: usize) -> Result<(), Abort> {
        if let Some(failure) = self.executor.build(side, benchmark, gpus)? {
            self.retire(side, &benchmark.name, Reading::Failed(failure));
        } else {
            let progress = Progress {
                benchmark,
                gpus,
                whole: Runs::default(),
                narrowed: Runs::default(),
                case_count: 0,
            };
            self.runnable_mut(side).insert(&benchmark.name, progress);
        }
        Ok(())
    }
}
