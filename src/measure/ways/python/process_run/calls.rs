//! What the calls of a run show: results, traces, and how the sides' outputs compare.

use super::State;
use crate::formats::Results;
use crate::measure::Measured;
use crate::measure::batch::BatchRun;
use crate::measure::process::RunContext;
use crate::measure::ways::python::names::Names;
use crate::measure::ways::python::outputs::Output;
use crate::measure::ways::python::protocol::Call;
use crate::measure::ways::python::results;
use crate::model::{OutputCheck, Side, TracedRun};
use crate::plan::{Abort, Benchmark};

impl State {
    /// Names the calls of a run, and takes in what they show.
    pub(super) fn results(
        &mut self,
        run: &mut BatchRun,
        benchmark: &Benchmark,
        calls: Vec<Call>,
    ) -> Measured {
        let (side, name, workload) = (run.batch.side, &benchmark.name, &benchmark.workload);
        let names_of = |side| self.scripts.get(&(side, name.clone()))?.names.as_ref();
        let first = names_of(side)
            .is_none()
            .then(|| Names::of(&calls, names_of(side.other())));
        let script = self.scripts.entry((side, name.clone())).or_default();
        let ids = script
            .names
            .get_or_insert_with(|| first.unwrap_or_default())
            .ids(&calls);
        let mut calls = Vec::from_iter(
            ids.into_iter()
                .zip(calls)
                .filter_map(|(id, call)| Some((id?, call))),
        );
        for (id, call) in &mut calls {
            call.elements = *script.elements.entry(id.clone()).or_insert(call.elements);
        }
        let mut results =
            results::of(&calls, &workload.reader).map_err(|error| error.to_string())?;
        for timer in &workload.timers {
            if run.batch.cases.is_none() && calls.iter().all(|(_, call)| call.timer != *timer) {
                let cause = format!("its timer `{timer}` was never called");
                // The base may be older than the timer.
                if side == Side::Head {
                    return Err(cause);
                }
                results.warnings.push(cause);
            }
        }
        for (id, call) in &mut calls {
            if let Some(traced) = call.traced.take() {
                // A program that never starts CUDA has no trace, and still has its functions.
                if run
                    .traced
                    .as_ref()
                    .is_none_or(|it| it.as_ref().is_err_and(|error| error.is_for_want_of_work()))
                {
                    run.traced = Some(Ok(TracedRun::default()));
                }
                if let Some(Ok(run)) = &mut run.traced {
                    run.add_call(workload.reader.renamed(id), &traced.range, traced.call);
                }
            } else if let Some(output) = call.output.take() {
                self.add_output(side, benchmark, id, output, &mut results);
            }
        }
        Ok(results)
    }

    /// A case may read what another changes in place, and the faster side has called that one more often.
    ///
    /// So a base whose outputs differ from the head's gets one more run, which calls each case only once. If the
    /// number of calls matters, it then disagrees with itself.
    pub(super) fn rule_out_drift(
        &mut self,
        run: &mut BatchRun,
        benchmark: &Benchmark,
        context: RunContext,
        results: &mut Results,
    ) -> Result<(), Abort> {
        let key = (run.batch.side, benchmark.name.clone());
        let differs = results
            .outputs
            .iter()
            .any(|(_, check)| matches!(check, OutputCheck::Differs(it) if !it.fails_at_any_speed));
        let script = self.scripts.entry(key.clone()).or_default();
        if key.0 != Side::Base || !differs || std::mem::replace(&mut script.was_called_once, true) {
            return Ok(());
        }
        let calls = self.run_hooked(run, benchmark, context, true)?.calls;
        let ids = self.scripts[&key]
            .names
            .iter()
            .flat_map(|it| it.ids(&calls));
        for (id, call) in Vec::from_iter(ids).into_iter().zip(calls) {
            if let (Some(id), Some(output)) = (id, call.output) {
                self.add_output(key.0, benchmark, &id, output, results);
            }
        }
        Ok(())
    }

    /// Takes in what a case has computed, and adds to some results how its sides now compare.
    fn add_output(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        id: &str,
        output: Output,
        results: &mut Results,
    ) {
        let workload = &benchmark.workload;
        let (id, is_demanded) = (workload.reader.renamed(id), workload.outputs == Some(true));
        if is_demanded && output.is_empty() {
            let warning = format!(
                "`outputs` is set, but {id} returns no number or dense array, and changes no array"
            );
            results.warnings.push(warning);
        }
        let outputs = self
            .outputs
            .entry((benchmark.name.clone(), id.into()))
            .or_default();
        outputs.add(side, output);
        results
            .outputs
            .push((id.into(), outputs.compare(is_demanded, workload.tolerance)));
    }
}
