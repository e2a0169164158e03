//! What the timings of a check show of its runner's noise, and so lend to each other.

use std::collections::{BTreeSet, HashMap};

use super::comparison::Comparison;
use super::constants::{FIRST_LOOK, LARGE_SUITE, RECORD_DF};
use super::reference::Compared;
use crate::model::Reference;
use crate::plan::Plan;
use crate::stats::{Variance, percentiles};

/// Gives the noise of a large check to each timing that has none on record, and a large suite an earlier first look.
pub fn lend_noise(metrics: &mut [Compared], plan: &Plan, timed_by_call: &BTreeSet<String>) {
    let (mut variances, mut squares) = (Vec::new(), 0.0);
    let mut suites: HashMap<&str, usize> = HashMap::new();
    let suite_of = |metric: &Compared| {
        plan.owner(metric.id)
            .filter(|it| it.traits.can_narrow || timed_by_call.contains(&it.name))
            .map(|it| it.name.as_str())
    };
    for metric in metrics.iter() {
        if let Ok(Comparison {
            is_timed: true,
            medians,
            ..
        }) = &metric.comparison
        {
            squares += medians.value.powi(2);
            // A single run shows noise by a change for the better, which no slowdown causes.
            variances.push(
                medians
                    .noise
                    .own
                    .map_or(medians.value.min(0.0).powi(2), |it| it.variance),
            );
            suite_of(metric)
                .into_iter()
                .for_each(|it| *suites.entry(it).or_default() += 1);
        }
    }
    if variances.len() < LARGE_SUITE {
        return;
    }
    // The upper quartile also covers a suite in which some of the cases have two modes.
    let [variance] = percentiles(&variances, [0.75]);
    for metric in metrics {
        let suite = suite_of(metric)
            .filter(|it| metric.whole.is_none() && suites.get(it) >= Some(&LARGE_SUITE));
        let Ok(
            comparison @ Comparison {
                is_timed: true,
                is_exact: false,
                ..
            },
        ) = &mut metric.comparison
        else {
            continue;
        };
        let noise = &mut comparison.medians.noise;
        if let Some(suite) = suite.filter(|_| comparison.first_look == FIRST_LOOK) {
            // The dozen samples that one run takes of a Python callable too often hold none of its stalls.
            let needs_one = noise.record.is_some() && !timed_by_call.contains(suite);
            comparison.first_look -= 1 + usize::from(needs_one);
        }
        // A single pair may be far noisier than most, so it gets the mean of the others, which the noisiest decide.
        let of_others = (squares - comparison.medians.value.powi(2)).max(0.0)
            / (2 * variances.len() - 2) as f64;
        let is_single_pair = noise.own.is_none() && comparison.against == Reference::Base;
        noise.record.get_or_insert(Variance {
            variance: if is_single_pair { of_others } else { variance },
            df: RECORD_DF,
        });
    }
}

/// The standard deviations between runs of a check's timings.
#[derive(Debug, Clone, Copy, Default)]
pub struct Peers {
    pub usual_sd: f64,
    pub widest_sd: f64,
}

impl Peers {
    pub fn of(metrics: &[Compared]) -> Self {
        let timings = metrics
            .iter()
            .flat_map(|it| &it.comparison)
            .filter(|it| it.is_timed);
        let sds: Vec<_> = timings
            .flat_map(|it| it.medians.noise.own)
            .map(|it| it.variance.sqrt())
            .collect();
        if sds.is_empty() {
            return Self::default();
        }
        let [usual_sd, widest_sd] = percentiles(&sds, [0.5, 1.0]);
        Self {
            usual_sd,
            widest_sd,
        }
    }
}
