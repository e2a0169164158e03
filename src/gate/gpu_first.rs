//! Lets a Python script's use of the GPU be settled before its `time`.
//!
//! The first takes three pairs, and the second can take twenty on a busy host. Once the first has
//! regressed in any case, the check fails whatever the second would show, and the fix is checked again.

use std::collections::HashSet;

use super::comparison::Comparison;
use super::constants::FIRST_LOOK;
use super::decision::{Decision, Test};
use super::peers::Peers;
use super::reference::{Compared, count_at_risk};
use super::{Gate, verdict};
use crate::model::{Method, Reference};

impl<'a> Gate<'a> {
    /// The Python scripts in which some case's work, memory or waits on the GPU are worse by this measure.
    pub(super) fn scripts_with(
        &self,
        metrics: &[Compared],
        is_worse: impl Fn(&Comparison, &Test) -> bool,
    ) -> HashSet<&'a str> {
        if self.policy.finds_all {
            return HashSet::new();
        }
        let count = count_at_risk(metrics);
        let is_worse_on_gpu = |metric: &&Compared| {
            let test = || self.policy.test(metric.id, count, Peers::default());
            metric.series.method.as_deref() == Some(Method::GPU_WORK_OF_CALL)
                && metric
                    .comparison
                    .as_ref()
                    .is_ok_and(|it| is_worse(it, &test()))
        };
        metrics
            .iter()
            .filter(is_worse_on_gpu)
            .filter_map(|it| self.policy.plan.owner(it.id))
            .map(|it| it.name.as_str())
            .collect()
    }
}

pub fn has_regressed(comparison: &Comparison, test: &Test) -> bool {
    verdict::early_decision(comparison, test) == Some(Decision::Worse)
}

/// Whether a steady metric is past its threshold, and the next pair is the first that can show a regression.
pub fn lacks_one_pair(comparison: &Comparison, test: &Test) -> bool {
    comparison.against == Reference::Base
        && comparison.is_over()
        && comparison.runs + 1 == FIRST_LOOK
        && comparison.runs < test.max_runs
}

/// Whether a metric with this method is the time of a Python call, with its work on the GPU.
pub fn waits_for_gpu(method: Option<&str>) -> bool {
    method == Some(Method::CALL_WITH_GPU_WORK)
}
