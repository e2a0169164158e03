//! What a measurement was taken on, and with the clocks in what state.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, VariantArray};

use super::Invalid;
use super::text::stable_hash;

/// What perf-gate may do to the clocks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum ClockMode {
    /// Change nothing
    #[default]
    Observe,
    /// Lock the SM clock where that is permitted
    Lock,
    /// Lock the SM clock, or exit 4
    Require,
}

super::serde_as_choice!(ClockMode, "mode");

/// The SM clock to lock at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SmClock {
    /// The clock that the card can hold at its rated power.
    #[default]
    Base,
    /// The supported clock nearest to this.
    Mhz(u32),
}

/// The state of the SM clock during a measurement.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Clocks {
    /// No GPU, or results that were measured by something else.
    #[default]
    Unknown,
    /// Left to the driver.
    Unlocked,
    /// Locked at these MHz; `None` for a base lock under which the card was never seen working.
    Locked(Option<u32>),
}

impl Clocks {
    /// Real clocks read a few MHz off their setting; supported ones are at least 7 MHz apart.
    pub const TOLERANCE_MHZ: u32 = 6;

    /// Whether nothing is known of them.
    pub fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }

    /// Whether figures taken in the two states may be compared.
    pub fn comparable(self, other: Self) -> bool {
        match (self, other) {
            (Self::Unlocked, Self::Locked(_)) | (Self::Locked(_), Self::Unlocked) => false,
            (Self::Locked(Some(a)), Self::Locked(Some(b))) => a.abs_diff(b) <= Self::TOLERANCE_MHZ,
            _ => true,
        }
    }

    /// The state in words: "locked at 1590 MHz".
    pub fn describe(self) -> String {
        match self {
            Self::Locked(Some(_)) => format!("locked at {self}"),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Clocks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Unlocked => f.write_str("unlocked"),
            Self::Locked(None) => f.write_str("locked"),
            Self::Locked(Some(mhz)) => write!(f, "{mhz} MHz"),
        }
    }
}

impl FromStr for Clocks {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().to_lowercase().as_str() {
            "unknown" => Ok(Self::Unknown),
            "unlocked" => Ok(Self::Unlocked),
            "locked" => Ok(Self::Locked(None)),
            other => match other
                .strip_suffix("mhz")
                .map(|number| number.trim().parse())
            {
                Some(Ok(mhz)) => Ok(Self::Locked(Some(mhz))),
                _ => Err(Invalid(format!(
                    "`{text}` is not `unlocked`, `unknown` or a clock like `1590 MHz`"
                ))),
            },
        }
    }
}

super::serde_as_text!(Clocks, "`unlocked`, `unknown` or a clock like `1590 MHz`");

/// A short name for one physical card, or for a machine without one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CardId(String);

impl CardId {
    /// Shortens a UUID or a host name, which would make each line of a baseline unreadable.
    pub fn of(identity: &str) -> Self {
        let hash = stable_hash(identity);
        Self(format!(
            "card-{:06x}",
            (hash ^ (hash >> 24) ^ (hash >> 48)) & 0xFF_FFFF
        ))
    }

    /// A placeholder for the card of a baseline that names none.
    pub fn earlier() -> Self {
        Self("earlier".into())
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CardId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The facts about a card and its host that can explain a difference between two of one subtype.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// NVML's UUID; the instance's under MIG.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// The product name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The PCI device ID and subsystem word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci_id: Option<String>,
    /// The driver's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// The memory's size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<u64>,
    /// The memory clock, which perf-gate never sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mhz: Option<u32>,
    /// The enforced power limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_limit_w: Option<u32>,
    /// The host's processor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_cpu: Option<String>,
    /// The commit that was measured on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

impl Card {
    /// Lists the facts that are known for both cards and differ, as in "driver 580 (here 590)".
    pub fn differences(&self, here: &Self) -> Vec<String> {
        let facts = |card: &Self| {
            [
                ("driver", card.driver.clone()),
                ("host CPU", card.host_cpu.clone()),
                (
                    "power limit",
                    card.power_limit_w.map(|watts| format!("{watts} W")),
                ),
                ("memory", card.memory_mib.map(|mib| format!("{mib} MiB"))),
                (
                    "memory clock",
                    card.memory_mhz.map(|mhz| format!("{mhz} MHz")),
                ),
            ]
        };
        let pairs = facts(self).into_iter().zip(facts(here));
        pairs
            .filter_map(|((what, then), (_, now))| match (then, now) {
                (Some(then), Some(now)) if then != now => {
                    Some(format!("{what} {then} (here {now})"))
                }
                _ => None,
            })
            .collect()
    }
}

/// Everything recorded about the circumstances of a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    /// The state of the SM clock.
    pub clocks: Clocks,
    /// Whether that is a lock which perf-gate found, and did not set.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub locked_by_administrator: bool,
    /// The lowest and highest SM clock read while the card was working.
    pub sm_mhz: Option<(u32, u32)>,
    /// The highest temperature that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature_c: Option<u32>,
    /// What kept the runner from giving valid measurements.
    pub faults: Vec<String>,
    /// Which card it was.
    pub card: Option<CardId>,
    /// What is known of it.
    #[serde(flatten)]
    pub facts: Card,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_like_clocks_compare() {
        for (a, b, expected) in [
            ("unlocked", "unlocked", true),
            ("unlocked", "1590 MHz", false),
            ("locked", "unlocked", false),
            ("1590 MHz", "1593 MHz", true),
            ("1590 MHz", "1605 MHz", false),
            ("locked", "1590 MHz", true),
            ("unknown", "1590 MHz", true),
            ("unknown", "unlocked", true),
        ] {
            let (a, b): (Clocks, Clocks) = (a.parse().unwrap(), b.parse().unwrap());
            assert_eq!(
                (a.comparable(b), b.comparable(a)),
                (expected, expected),
                "{a} and {b}"
            );
        }
    }

    /// Baselines store this name to recognise their card, so it must not change.
    #[test]
    fn card_ids_are_stable() {
        assert_eq!(CardId::of("a").as_str(), "card-dd0f69");
    }
}
