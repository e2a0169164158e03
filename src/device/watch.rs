//! Decides from a card's telemetry whether a process run is valid.

use super::nvml::Telemetry;
use crate::model::{Clocks, Conditions, SmClock};

const IDLE: u64 = 0x1;
/// A setting holds the clock down. Some drivers report a clock lock so.
const SETTING: u64 = 0x2;
const POWER_CAP: u64 = 0x4;
/// The limits that pull a clock down by design. They spoil a run only if a locked clock fell.
const LIMITS: [(u64, &str); 3] = [
    (POWER_CAP, "its power cap"),
    (0x200, "its board's limit"),
    (0x400, "its reliability policy"),
];
/// Throttle reasons that invalidate a run whatever the clock reads. The others matter only if a
/// locked clock does not hold.
const SLOWDOWNS: [(u64, &str); 4] = [
    (0x40, "hardware thermal slowdown"),
    (0x20, "software thermal slowdown"),
    (0x80, "the power brake"),
    (0x8, "hardware slowdown"),
];

/// The slowdown in a mask of reasons, if there is one.
pub fn slowdown(mask: u64) -> Option<&'static str> {
    SLOWDOWNS
        .iter()
        .find(|(bit, _)| mask & bit != 0)
        .map(|(_, name)| *name)
}

impl Telemetry {
    /// Whether this reading rules out a lock at `locked`. An idle or power-capped card may sink below one.
    pub fn disproves_lock(&self, locked: u32) -> bool {
        let Some(mhz) = self
            .sm_mhz
            .filter(|mhz| mhz.abs_diff(locked) > Clocks::TOLERANCE_MHZ)
        else {
            return false;
        };
        mhz > locked || !self.shows(!SETTING)
    }

    /// Whether one of the card's limits holds the clock down.
    pub fn is_limited(&self) -> bool {
        LIMITS.iter().any(|(bit, _)| self.shows(*bit))
    }

    /// The clock at which a card that nobody uses seems to be locked.
    ///
    /// No call reads a lock back. But left to itself, such a card is parked at a fraction of its
    /// ceiling, or rests at its default application clock, or is still at the ceiling. Any other clock,
    /// with no throttling, is a hint. A board's limit and a reliability policy may show under a lock too.
    pub fn apparent_lock(&self, ceiling: u32, default: Option<u32>) -> Option<u32> {
        let is_throttled = self.shows(!(IDLE | SETTING | LIMITS[1].0 | LIMITS[2].0));
        let is_resting =
            |mhz: u32| default.is_some_and(|it| it.abs_diff(mhz) <= Clocks::TOLERANCE_MHZ);
        let between = ceiling / 3..ceiling.saturating_sub(Clocks::TOLERANCE_MHZ);
        self.sm_mhz
            .filter(|mhz| between.contains(mhz) && !is_throttled && !is_resting(*mhz))
    }

    fn shows(&self, reason: u64) -> bool {
        self.reasons.is_some_and(|mask| mask & reason != 0)
    }
}

/// Tracks one card's clock over a check. NVML can report success for a lock that does not hold, so
/// the readings must confirm it.
#[derive(Debug, Default)]
pub struct Monitor {
    ceiling: Option<u32>,
    lock: Option<SmClock>,
    /// The lowest and highest clock under load, in the runs that counted.
    loaded: Option<(u32, u32)>,
    /// The highest clock seen while idle, ignoring power-saving clocks below half the maximum.
    idle: Option<u32>,
    power_capped: bool,
    hottest: Option<u32>,
}

impl Monitor {
    /// Creates a monitor for an unlocked card whose maximum SM clock is `ceiling`.
    pub fn new(ceiling: Option<u32>) -> Self {
        Self {
            ceiling,
            ..Self::default()
        }
    }

    /// Records that the card should now be locked at `lock`, or not at all.
    pub fn expect(&mut self, lock: Option<SmClock>) {
        self.lock = lock;
    }

    /// Whether the card was seen working in a run that counted.
    pub fn has_seen_load(&self) -> bool {
        self.loaded.is_some()
    }

    /// Whether any run has counted.
    pub fn has_readings(&self) -> bool {
        self.loaded.is_some() || self.idle.is_some()
    }

    /// Reviews one run's telemetry samples, and the throttle reasons whose counters rose during it.
    /// If the run is invalid, returns the reason and whether it was one of the limits.
    pub fn review(&mut self, samples: &[Telemetry], counted: u64) -> Option<(String, bool)> {
        let hottest = samples
            .iter()
            .filter_map(|telemetry| telemetry.celsius)
            .max();
        self.hottest = self.hottest.max(hottest);
        if let Some(name) = slowdown(
            samples
                .iter()
                .filter_map(|telemetry| telemetry.reasons)
                .fold(counted, |all, mask| all | mask),
        ) {
            let at = hottest
                .map(|celsius| format!(" (at {celsius} C)"))
                .unwrap_or_default();
            return Some((
                format!("it was throttled by {name}{at}; check its cooling and power supply"),
                false,
            ));
        }
        let clocks = |idle| {
            samples
                .iter()
                .filter(move |telemetry| telemetry.shows(IDLE) == idle)
                .filter_map(|p| p.sm_mhz)
        };
        let has = |reason: u64| counted & reason != 0 || samples.iter().any(|it| it.shows(reason));
        // NVML does not report the base clock in MHz, so it is learnt from the first run under
        // load.
        let wanted = match self.lock {
            Some(SmClock::Mhz(mhz)) => Some(mhz),
            Some(SmClock::Base) => self
                .loaded
                .map(|(_, highest)| highest)
                .or(clocks(false).max()),
            None => None,
        };
        if let Some(wanted) = wanted {
            if self.lock == Some(SmClock::Base) && Some(wanted) == self.ceiling {
                return Some((
                    format!(
                        "it is locked at base, yet ran at its ceiling of {wanted} MHz; set `sm` in MHz"
                    ),
                    false,
                ));
            }
            // An idle card may sink below its lock, but never rises above it.
            let mut telling = clocks(false).chain(clocks(true).filter(|&mhz| mhz > wanted));
            if let Some(seen) = telling.find(|mhz| mhz.abs_diff(wanted) > Clocks::TOLERANCE_MHZ) {
                let limit = LIMITS.iter().find(|(bit, _)| has(*bit) && seen < wanted);
                let cure = limit.map_or("does something else set it?".into(), |(_, name)| {
                    format!("it hit {name}, so lock it lower")
                });
                return Some((
                    format!("it is locked at {wanted} MHz, yet ran at {seen} MHz; {cure}"),
                    limit.is_some(),
                ));
            }
        }
        for mhz in clocks(false) {
            self.loaded = Some(
                self.loaded
                    .map_or((mhz, mhz), |(low, high)| (low.min(mhz), high.max(mhz))),
            );
        }
        let parked = |mhz: &u32| self.ceiling.is_none_or(|ceiling| *mhz < ceiling / 2);
        self.idle = self.idle.max(clocks(true).filter(|mhz| !parked(mhz)).max());
        self.power_capped |= has(POWER_CAP);
        None
    }

    /// The clocks' state, as far as it is known.
    pub fn clocks(&self) -> Clocks {
        match self.lock {
            None => Clocks::Unlocked,
            Some(SmClock::Mhz(mhz)) => Clocks::Locked(Some(mhz)),
            Some(SmClock::Base) => {
                Clocks::Locked(self.loaded.map(|(_, highest)| highest).or(self.idle))
            }
        }
    }

    /// Writes the clocks' state into the conditions, and gives what is worth a warning.
    pub fn record(&self, conditions: &mut Conditions) -> Option<String> {
        conditions.sm_mhz = self.loaded;
        conditions.temperature_c = conditions.temperature_c.max(self.hottest);
        conditions.clocks = self.clocks();
        match self.lock {
            Some(_) if self.loaded.is_none() && conditions.faults.is_empty() => {
                Some("the clock lock is unverified: the GPU was never seen working")
            }
            None if self.power_capped => {
                Some("the GPU reached its power cap, which is normal unlocked but adds noise")
            }
            _ => None,
        }
        .map(String::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reviews each run in turn, and gives the first complaint or else the recorded clocks.
    fn review(lock: Option<SmClock>, runs: &[&[(u32, u64)]]) -> Result<Clocks, String> {
        let mut monitor = Monitor {
            lock,
            ..Monitor::new(Some(1980))
        };
        for run in runs {
            let samples: Vec<_> = run
                .iter()
                .map(|&(mhz, bits)| Telemetry {
                    sm_mhz: Some(mhz),
                    reasons: Some(bits),
                    celsius: None,
                })
                .collect();
            monitor
                .review(&samples, 0)
                .map_or(Ok(()), |(cause, _)| Err(cause))?;
        }
        let mut conditions = Conditions::default();
        monitor.record(&mut conditions);
        Ok(conditions.clocks)
    }

    #[test]
    fn an_unlocked_card_may_move_but_not_overheat() {
        assert_eq!(
            review(None, &[&[(345, IDLE), (1980, 0x2), (1500, POWER_CAP)]]),
            Ok(Clocks::Unlocked)
        );
        assert!(
            review(None, &[&[(1980, 0x20)]])
                .unwrap_err()
                .contains("thermal")
        );
    }

    #[test]
    fn a_lock_must_hold_under_load() {
        let lock = Some(SmClock::Mhz(1200));
        assert_eq!(
            review(lock, &[&[(345, IDLE), (1203, 0x2)]]),
            Ok(Clocks::Locked(Some(1200)))
        );
        assert!(
            review(lock, &[&[(1200, 0), (1095, POWER_CAP)]])
                .unwrap_err()
                .contains("lock it lower")
        );
        assert!(
            review(lock, &[&[(1980, IDLE)]])
                .unwrap_err()
                .contains("1200 MHz, yet ran at 1980")
        );
    }

    #[test]
    fn base_is_learnt_and_then_held_to() {
        let base = Some(SmClock::Base);
        assert_eq!(
            review(base, &[&[(345, IDLE)], &[(1590, 0)]]),
            Ok(Clocks::Locked(Some(1590)))
        );
        assert_eq!(review(base, &[&[(345, IDLE)]]), Ok(Clocks::Locked(None)));
        assert!(
            review(base, &[&[(1590, 0)], &[(1755, 0)]])
                .unwrap_err()
                .contains("1590 MHz, yet ran at 1755")
        );
        assert!(
            review(base, &[&[(1980, 0)]])
                .unwrap_err()
                .contains("ceiling")
        );
    }
}
