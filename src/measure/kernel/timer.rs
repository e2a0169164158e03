//! Times one launch on one or more cards, batch by batch, until its median is precise enough.

use std::sync::Barrier;
use std::time::Instant;

use super::card::{BATCH, Card, Work};
use super::{Fault, Timing};
use crate::model::{Cache, Details};
use crate::stats::{Sampler, median};

/// A kernel that takes longer than this gets one sample per batch, so that sampling stops as early
/// as possible.
const LONG_SECONDS: f64 = 0.01;
/// One hold can time out because the host was starved of CPU. This many timeouts mean a deadlock.
const MISSED_HOLDS: u32 = 2;

const DEADLOCK: &str = "a deadlock: queueing its launches waited for the GPU, which was being held for them; \
                        unset CUDA_LAUNCH_BLOCKING, and run it under no debugger or profiler";

/// Runs `work` on each item in its own thread. A single item runs on the calling thread.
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

/// Times the work on all cards at once. Each sample is the time of the slowest card.
pub fn time(lanes: &mut [(&mut Card, Work)], cache: Cache, graph: bool) -> Result<Timing, Fault> {
    let start = Instant::now();
    // Run once without a hold, so that the driver does its lazy loading and allocation now.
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
        warnings: Vec::new(),
    })
}
