//! Times one launch on one card or several, batch by batch, until its median is known.

use std::sync::Barrier;
use std::time::Instant;

use super::card::{BATCH, Card, Work};
use super::{Fault, Timing};
use crate::model::{Cache, Details};
use crate::stats::{Sampler, median};

/// A kernel that takes longer is sampled singly, so that it stops as soon as it may.
const LONG_SECONDS: f64 = 0.01;
/// A starved host can miss one hold. So many are a deadlock.
const MISSED_HOLDS: u32 = 2;

const DEADLOCK: &str = "a deadlock: queueing its launches waited for the GPU, which was being held for them; \
                        unset CUDA_LAUNCH_BLOCKING, and run it under no debugger or profiler";

/// Gives each item a thread of its own, unless there is only one.
pub fn each<T: Send, R: Send>(
    items: &mut [T],
    work: impl Fn(&mut T) -> Result<R, Fault> + Sync,
) -> Result<Vec<R>, Fault> {
    if let [only] = items {
        return Ok(vec![work(only)?]);
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = items
            .iter_mut()
            .map(|item| scope.spawn(|| work(item)))
            .collect();
        threads
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}

/// A sample is the time of the slowest card.
pub fn time(lanes: &mut [(&mut Card, Work)], cache: Cache, graph: bool) -> Result<Timing, Fault> {
    let start = Instant::now();
    // Whatever the driver loads or grows at a first launch, it does now, with nothing held.
    each(lanes, |(card, work)| Ok(card.run(work)?))?;
    let count = if start.elapsed().as_secs_f64() > LONG_SECONDS {
        1
    } else {
        BATCH
    };
    if graph {
        each(lanes, |(card, work)| Ok(card.capture(work)?))?;
    }

    let (together, mut sampler) = (Barrier::new(lanes.len()), Sampler::default());
    let (mut by_card, mut clock, mut missed) = (vec![Vec::new(); lanes.len()], (0, 0), 0);
    loop {
        let batches = each(lanes, |(card, work)| {
            Ok(card.batch(work, cache, count, &together)?)
        })?;
        if batches.iter().any(|(_, held)| held.timed_out) {
            missed += 1;
            if missed == MISSED_HOLDS {
                return Err(Fault::Kernel(DEADLOCK.into()));
            }
            continue;
        }
        for (all, (samples, held)) in by_card.iter_mut().zip(&batches) {
            all.extend_from_slice(samples);
            clock = (clock.0 + held.clock.0, clock.1 + held.clock.1);
        }
        let slowest = (0..count).map(|sample| {
            batches
                .iter()
                .map(|(samples, _)| samples[sample])
                .fold(0.0, f64::max)
        });
        if sampler.add(&slowest.collect::<Vec<_>>()) {
            break;
        }
    }
    let rates: Vec<f64> = by_card
        .iter()
        .map(|samples| median(&samples[sampler.warm_up()..]).recip())
        .collect();
    let details = Details {
        sm_mhz: (1000 * clock.0).checked_div(clock.1).map(|mhz| mhz as u32),
        measuring_seconds: Some(start.elapsed().as_secs_f64()),
        shares: crate::measure::copies::shares(&rates),
        ..Details::default()
    };
    Ok(Timing {
        samples: sampler.kept().into(),
        details,
    })
}
