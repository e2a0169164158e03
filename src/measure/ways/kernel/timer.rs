//! Times one launch, of one side or of both, batch by batch until its median is precise enough.

use std::sync::Barrier;
use std::time::Instant;

use super::blocker::Held;
use super::card::{BATCH, Card, Work};
use super::{Fault, Timing};
use crate::model::Details;
use crate::plan::Cache;
use crate::stats::{Sampler, median};

/// A kernel that takes longer than this gets one sample per batch, so that sampling stops as early
/// as possible.
const LONG_SECONDS: f64 = 0.01;
/// A kernel that takes less than this can be slowed by 0.1% or more when its code is not in the caches.
const SHORT_SECONDS: f64 = 1e-3;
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

/// A card, with the work of one side or of both.
pub type Lane<'a> = (&'a mut Card, Vec<Work>);

/// What has been sampled of one side's work.
#[derive(Clone, Default)]
struct Track {
    sampler: Sampler,
    is_precise: bool,
    /// The samples of each card.
    by_card: Vec<Vec<f64>>,
    /// SM cycles, and the nanoseconds that they took.
    clock: (u64, u64),
}

impl Track {
    /// Adds a batch of each card. A sample is the time of the slowest card.
    fn add(&mut self, batches: &[(Vec<f64>, Held)]) {
        self.by_card.resize(batches.len(), Vec::new());
        let mut slowest = vec![0.0_f64; batches[0].0.len()];
        for (all, (samples, held)) in self.by_card.iter_mut().zip(batches) {
            all.extend_from_slice(samples);
            self.clock = (self.clock.0 + held.clock.0, self.clock.1 + held.clock.1);
            for (slowest, sample) in slowest.iter_mut().zip(samples) {
                *slowest = slowest.max(*sample);
            }
        }
        self.is_precise = self.sampler.add(&slowest);
    }

    fn timing(&self, warm_up: usize, measuring_seconds: f64) -> Timing {
        let rates: Vec<f64> = self
            .by_card
            .iter()
            .map(|samples| median(&samples[warm_up..]).recip())
            .collect();
        let details = Details {
            sm_mhz: (1000 * self.clock.0)
                .checked_div(self.clock.1)
                .map(|mhz| mhz as u32),
            measuring_seconds: Some(measuring_seconds),
            shares: crate::measure::ways::copies::shares(&rates),
            ..Details::default()
        };
        Timing {
            samples: self.sampler.kept()[warm_up - self.sampler.warm_up()..].into(),
            details,
            ..Timing::default()
        }
    }
}

/// Times each side's work on all cards at once, and gives a timing for each side.
///
/// Two sides take turns batch by batch, in the Thue-Morse order, so that both get each place in a
/// batch equally often and any drift cancels.
pub fn time(lanes: &mut [Lane], cache: Cache, graph: bool) -> Result<Vec<Timing>, Fault> {
    let (start, sides) = (Instant::now(), lanes[0].1.len());
    let mut count = BATCH;
    for side in 0..sides {
        // Run once without a hold, so that the driver does its lazy loading and allocation now.
        let launched = Instant::now();
        each(lanes, |(card, works)| Ok(card.run(&mut works[side])?))?;
        if launched.elapsed().as_secs_f64() > LONG_SECONDS {
            count = 1;
        }
        if graph {
            each(lanes, |(card, works)| Ok(card.capture(&mut works[side])?))?;
        }
    }

    let together = Barrier::new(lanes.len());
    let (mut tracks, mut missed) = (vec![Track::default(); sides], 0);
    let mut round = 0_usize;
    while !is_done(&tracks) {
        // A side that is timed alone always follows itself, and finds its own code and data in the caches.
        let needs_rehearsal = sides > 1 && (cache == Cache::Hot || is_short(&tracks));
        for turn in 0..sides {
            let side = (turn + round.count_ones() as usize) % sides;
            loop {
                if needs_rehearsal {
                    each(lanes, |(card, works)| Ok(card.run(&mut works[side])?))?;
                }
                let batches = each(lanes, |(card, works)| {
                    Ok(card.batch(&mut works[side], cache, count, &together)?)
                })?;
                if !batches.iter().any(|(_, held)| held.timed_out) {
                    tracks[side].add(&batches);
                    break;
                }
                missed += 1;
                if missed == MISSED_HOLDS {
                    return Err(Fault::Kernel(DEADLOCK.into()));
                }
            }
        }
        round += 1;
    }
    // Both sides keep the same stretch of time.
    let warm_up = tracks
        .iter()
        .map(|it| it.sampler.warm_up())
        .max()
        .unwrap_or_default();
    let seconds = start.elapsed().as_secs_f64() / sides as f64;
    Ok(tracks
        .iter()
        .map(|it| it.timing(warm_up, seconds))
        .collect())
}

/// Whether all sides have enough samples, or one has used up its time. A slow side must not be
/// sampled a thousand times for a noisy one's sake.
fn is_done(tracks: &[Track]) -> bool {
    tracks.iter().all(|it| it.is_precise)
        || tracks
            .iter()
            .any(|it| it.is_precise && it.sampler.is_exhausted())
}

fn is_short(tracks: &[Track]) -> bool {
    tracks.iter().any(|it| {
        it.sampler
            .kept()
            .last()
            .is_none_or(|seconds| *seconds < SHORT_SECONDS)
    })
}
