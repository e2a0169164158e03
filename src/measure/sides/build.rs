//! Build steps, and the ledgers by which a later check can skip them.

use std::fs;

use super::{Sides, Starter};
use crate::measure::inputs::{Ledger, Role, Stale};
use crate::measure::trees::BuildPolicy;
use crate::model::Side;
use crate::plan::{Abort, Benchmark};

/// A build step that is done on one side. Benchmarks often share one.
pub struct Build {
    side: Side,
    recipe: u64,
    failure: Option<String>,
}

impl Sides<'_> {
    /// Runs a benchmark's build step, unless the same step is done. Gives its failure, if any.
    pub fn build(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        starter: Starter,
    ) -> Result<Option<String>, Abort> {
        self.open_ledger(side)?;
        let tree = self.trees.of(side).clone();
        let Some(command) = benchmark
            .build
            .as_ref()
            .filter(|_| tree.build_policy != BuildPolicy::Never)
        else {
            return Ok(None);
        };
        let step = self.step(side, benchmark, command);
        let recipe = step.recipe();
        if let Some(done) = self
            .builds
            .iter()
            .find(|it| (it.side, it.recipe) == (side, recipe))
        {
            return Ok(done.failure.clone());
        }

        let mut is_done = false;
        if let Some(ledger) = self.ledgers.get(&side)
            && let Some(stamp) = ledger.stamps.get(&recipe)
        {
            is_done = !stamp.has_fetched;
            if let Some(reason) = ledger.objection(stamp, &step.variables, &tree.dir()) {
                return Err(self.renew(side, reason));
            }
        }
        let mut failure = None;
        if !is_done {
            log::info!("building {} in {}", benchmark.name, tree.plan.dir.display());
            // If this build fails halfway, the one before it is spoilt too.
            self.ledgers
                .entry(side)
                .and_modify(|it| _ = it.stamps.remove(&recipe));
            self.plan_to_retarget(side, benchmark, starter.launcher);
            let ended = self.run_step(side, Role::Build, benchmark, &step, starter)?;
            failure = ended.failure;
            self.mark_as_restored(&step, starter.launcher);
            if let Some(ledger) = self
                .ledgers
                .get_mut(&side)
                .filter(|_| tree.is_cached() && failure.is_none())
            {
                ledger.stamp(recipe, &step.text, &step.variables, ended.has_fetched);
            }
        }
        self.builds.push(Build {
            side,
            recipe,
            failure: failure.clone(),
        });
        Ok(failure)
    }

    /// Stops the check, so that it can start again with a fresh checkout of one side.
    fn renew(&mut self, side: Side, reason: String) -> Abort {
        self.inputs.stale = Some(Stale { side, reason });
        Abort::StaleBuild
    }

    /// Takes over a side's ledger, the first time that the side is built.
    fn open_ledger(&mut self, side: Side) -> Result<(), Abort> {
        if self.trees.base.is_none() || self.ledgers.contains_key(&side) {
            return Ok(());
        }
        let tree = self.trees.of(side).clone();
        let mut ledger = match Ledger::open(&tree.ledger) {
            Ok(ledger) => ledger,
            Err(reason) if tree.is_cached() && tree.is_renewable => {
                return Err(self.renew(side, reason));
            }
            // Of the user's own checkouts, a ledger vouches only for the JIT caches.
            Err(_) => {
                fs::remove_dir_all(&tree.jit).ok();
                Ledger::default()
            }
        };
        // If perf-gate is killed, nothing may vouch for what its commands have left.
        fs::remove_file(&tree.ledger).ok();
        self.inputs.recall(&mut ledger);
        self.ledgers.insert(side, ledger);
        Ok(())
    }

    pub fn save_ledgers(&mut self) {
        for (side, ledger) in std::mem::take(&mut self.ledgers) {
            let tree = self.trees.of(side);
            // The cure for a refusal may leave the recipes as they are, and must still bring a new build.
            if !self.inputs.has_refused {
                let folder = if tree.is_cached() {
                    tree.root
                } else {
                    &tree.jit
                };
                self.inputs.save(ledger, side, &tree.ledger, folder);
            }
        }
    }
}
