//! Units: how they are spelt, converted and shown, and which way is better.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use strum::{EnumMessage, VariantArray};

use super::Invalid;
use super::text::round_to;

/// The direction in which a metric improves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Better {
    /// Times and sizes.
    Lower,
    /// Rates.
    Higher,
}

impl Better {
    /// Multiplies a change so that worse is positive.
    pub fn sign(self) -> f64 {
        match self {
            Self::Lower => 1.0,
            Self::Higher => -1.0,
        }
    }
}

super::serde_as_choice!(Better, "direction");

/// A unit as it was written, and its relation to a base unit such as `s`, `B/s` or `tokens/s`.
///
/// Every metric has one, so its copies share their definition.
#[derive(Debug, Clone, PartialEq)]
pub struct Unit(Arc<Definition>);

#[derive(Debug, PartialEq)]
struct Definition {
    symbol: String,
    /// Its base unit, unless it is one itself.
    base: Option<Unit>,
    /// Its size in that unit.
    scale: f64,
}

const TIMES: &[(&[&str], f64)] = &[
    (&["ps"], 1e-12),
    (&["ns", "nsec", "nanosecond", "nanoseconds"], 1e-9),
    (
        &[
            "us",
            "µs",
            "μs",
            "µsec",
            "μsec",
            "usec",
            "microsecond",
            "microseconds",
        ],
        1e-6,
    ),
    (&["ms", "msec", "millisecond", "milliseconds"], 1e-3),
    (&["s", "sec", "secs", "second", "seconds"], 1.0),
    (&["min", "minute", "minutes"], 60.0),
    (&["h", "hour", "hours"], 3600.0),
];

/// Quantities that take the prefixes k, M, G, T and P: their spellings, base and size in it.
const COUNTED: &[(&[&str], &str, f64)] = &[
    (&["b", "byte", "bytes"], "B", 1.0),
    (&["bit", "bits"], "B", 0.125),
    (&["bps"], "B/s", 0.125),
    (&["flop"], "FLOP", 1.0),
    (&["flops"], "FLOP/s", 1.0),
    (&["hz"], "Hz", 1.0),
    (&["tok", "token", "tokens"], "tokens", 1.0),
    (&["req", "reqs", "request", "requests"], "requests", 1.0),
    (&["item", "items"], "items", 1.0),
];

/// The units of work for which fewer bytes are better. For others, such as `B/cycle`, more may be.
const WORK: [&str; 12] = [
    "op",
    "ops",
    "tokens",
    "requests",
    "items",
    "it",
    "iter",
    "iteration",
    "element",
    "sample",
    "step",
    "gpu",
];

const PREFIXES: [&str; 6] = ["", "k", "M", "G", "T", "P"];
const PREFIX_WORDS: [&str; 6] = ["", "kilo", "mega", "giga", "tera", "peta"];

/// The base and scale of one side of a `/`. An unknown word is its own base.
fn simple(word: &str) -> (&str, f64) {
    let lower = word.to_lowercase();
    if let Some((_, scale)) = TIMES
        .iter()
        .find(|(names, _)| names.contains(&lower.as_str()))
    {
        return ("s", *scale);
    }
    if matches!(&*lower, "%" | "percent") {
        return ("ratio", 0.01);
    }
    // Case matters in one place: after a capital prefix, `b` is a bit and `B` a byte.
    let lower = match word.as_bytes() {
        [b'K' | b'M' | b'G' | b'T' | b'P', b'b'] => lower + "it",
        [_, b'B', b'p', b's'] => return ("B/s", simple(&word[..2]).1),
        _ => lower,
    };
    for (power, prefix) in (0..).zip(PREFIXES) {
        let spelt_out = lower.strip_prefix(PREFIX_WORDS[power as usize]);
        let Some(rest) = spelt_out.or(lower.strip_prefix(&prefix.to_lowercase())) else {
            continue;
        };
        if power > 0 && rest == "ib" {
            return ("B", 1024_f64.powi(power));
        }
        if let Some((_, base, size)) = COUNTED.iter().find(|(names, ..)| names.contains(&rest)) {
            return (base, size * 1000_f64.powi(power));
        }
    }
    (word, 1.0)
}

impl Unit {
    fn new_base(symbol: String) -> Self {
        Self(Arc::new(Definition {
            symbol,
            base: None,
            scale: 1.0,
        }))
    }

    /// The unit that is `scale` times this base unit.
    fn scaled(self, symbol: String, scale: f64) -> Self {
        if symbol == self.0.symbol && scale == 1.0 {
            return self;
        }
        Self(Arc::new(Definition {
            symbol,
            base: Some(self),
            scale,
        }))
    }

    /// How it was written.
    pub fn symbol(&self) -> &str {
        &self.0.symbol
    }

    fn base_symbol(&self) -> &str {
        self.0.base.as_ref().unwrap_or(self).symbol()
    }

    /// The base unit of time.
    pub fn seconds() -> Self {
        Self::new_base("s".into())
    }

    /// The base unit of this unit's kind.
    pub fn base(&self) -> Self {
        self.0.base.as_ref().unwrap_or(self).clone()
    }

    /// Whether values convert between the two.
    pub fn same_kind(&self, other: &Self) -> bool {
        self.base_symbol().eq_ignore_ascii_case(other.base_symbol())
    }

    /// Converts a value in this unit to the base unit.
    pub fn to_base(&self, value: f64) -> f64 {
        // 1e3 is exact where 1e-3 is not, so dividing keeps 12.5 ms at exactly 0.0125.
        let inverse = self.0.scale.recip().round();
        if (inverse * self.0.scale - 1.0).abs() < 1e-12 {
            value / inverse
        } else {
            value * self.0.scale
        }
    }

    /// Converts a value in the base unit to this unit.
    pub fn express(&self, base_value: f64) -> f64 {
        base_value / self.0.scale
    }

    /// Whether this is a duration, alone or per something (`ms/token`).
    pub fn is_time(&self) -> bool {
        self.base_symbol() == "s" || self.base_symbol().starts_with("s/")
    }

    /// Whether this is something per time, which may also be per something else (`tokens/s/user`).
    pub fn is_rate(&self) -> bool {
        self.base_symbol().ends_with("/s") || self.base_symbol().contains("/s/")
    }

    /// Whether a clock went into the figure. Sizes and counts can be exact; these never are.
    pub fn is_timed(&self) -> bool {
        self.is_time() || self.is_rate()
    }

    /// The direction that the unit implies: a rate is better higher, a time or size lower.
    ///
    /// Any other compound has none: `s/s` may be a load or a speed, and `B/W` is an efficiency.
    pub fn better(&self) -> Option<Better> {
        let mut parts = self.base_symbol().split('/');
        let is_work = |part: &str| WORK.iter().any(|word| word.eq_ignore_ascii_case(part));
        match (self.is_time(), self.is_rate()) {
            (true, true) => None,
            // Molecular dynamics gives its speed in ns/day.
            (true, false) if self.base_symbol().eq_ignore_ascii_case("s/day") => None,
            (true, false) => Some(Better::Lower),
            (false, true) => Some(Better::Higher),
            _ if parts.next() == Some("B") && parts.all(is_work) => Some(Better::Lower),
            _ => None,
        }
    }

    /// The unit of this kind in which a value, given in the base unit, reads best.
    pub fn fitting(&self, base_value: f64) -> Self {
        let size = round_to(base_value.abs(), 4);
        let (prefix, scale) = if self.is_time() {
            [("", 1.0), ("m", 1e-3), ("u", 1e-6)]
                .into_iter()
                .find(|(_, s)| size >= *s)
                .unwrap_or(("n", 1e-9))
        } else if matches!(self.base_symbol(), "B" | "B/s" | "FLOP" | "FLOP/s" | "Hz") {
            let steps = (0..)
                .zip(PREFIXES)
                .map(|(power, prefix)| (prefix, 1000_f64.powi(power)));
            steps
                .filter(|(_, scale)| size >= *scale)
                .last()
                .unwrap_or(("", 1.0))
        } else {
            ("", 1.0)
        };
        self.base()
            .scaled([prefix, self.base_symbol()].concat(), scale)
    }

    /// A value in the base unit as a bare number in this one, to four digits or a whole number.
    pub fn number(&self, base_value: f64) -> String {
        let value = self.express(base_value);
        if value.abs() >= 1000.0 {
            format!("{value:.0}")
        } else {
            round_to(value, 4).to_string()
        }
    }

    /// A value in the base unit as people read it: `184.4 us`.
    pub fn show(&self, base_value: f64) -> String {
        let unit = self.fitting(base_value);
        format!("{} {unit}", unit.number(base_value))
    }
}

impl FromStr for Unit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let symbol = text.trim();
        if symbol.is_empty() || symbol.contains(char::is_control) {
            return Err(Invalid(format!(
                "{text:?} is not a unit; write one such as `ms` or `GB/s`"
            )));
        }
        let mut parts = symbol.split('/').map(|part| simple(part.trim()));
        let (top, mut scale) = parts.next().expect("a split has a first part");
        let mut base = top.to_string();
        for (index, (bottom, per)) in parts.enumerate() {
            // `GFLOPS/s` is a common way to write `GFLOP/s`.
            if !(index == 0 && bottom == "s" && top.ends_with("/s")) {
                base.extend(["/", bottom]);
            }
            scale /= per;
        }
        Ok(Self::new_base(base).scaled(symbol.into(), scale))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.symbol)
    }
}

super::serde_as_text!(Unit, "a unit such as \"ms\" or \"GB/s\"");

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(text: &str) -> Unit {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_reach_their_base() {
        use Better::{Higher, Lower};
        for (text, base, scale, better) in [
            ("ns", "s", 1e-9, Some(Lower)),
            ("µs", "s", 1e-6, Some(Lower)),
            ("MS", "s", 1e-3, Some(Lower)),
            ("min", "s", 60.0, Some(Lower)),
            ("MiB", "B", 1048576.0, Some(Lower)),
            ("kb", "B", 1e3, Some(Lower)),
            ("GB/s", "B/s", 1e9, Some(Higher)),
            ("Gb/s", "B/s", 1.25e8, Some(Higher)),
            ("Gbps", "B/s", 1.25e8, Some(Higher)),
            ("GBps", "B/s", 1e9, Some(Higher)),
            ("TFLOPS", "FLOP/s", 1e12, Some(Higher)),
            ("GFLOPS/s", "FLOP/s", 1e9, Some(Higher)),
            ("tok / sec", "tokens/s", 1.0, Some(Higher)),
            ("images/min", "images/s", 1.0 / 60.0, Some(Higher)),
            ("ms/token", "s/tokens", 1e-3, Some(Lower)),
            ("B/op", "B/op", 1.0, Some(Lower)),
            ("GB/s/GPU", "B/s/GPU", 1e9, Some(Higher)),
            ("tokens/sec/user", "tokens/s/user", 1.0, Some(Higher)),
            ("GFLOPS/W", "FLOP/s/W", 1e9, Some(Higher)),
            ("B/cycle", "B/cycle", 1.0, None),
            ("MB/J", "B/J", 1e6, None),
            ("ms/s", "s/s", 1e-3, None),
            ("ratio", "ratio", 1.0, None),
            ("%", "ratio", 0.01, None),
            ("Megabytes", "B", 1e6, Some(Lower)),
        ] {
            let unit = unit(text);
            assert_eq!(
                (unit.base_symbol(), unit.to_base(1.0), unit.better()),
                (base, scale, better),
                "{text}"
            );
            assert_eq!(
                unit.base(),
                base.parse().unwrap(),
                "{base} must read back as itself"
            );
        }
    }

    #[test]
    fn people_get_scaled_values() {
        for (text, value, shown) in [
            ("s", 184.44e-6, "184.4 us"),
            ("s", 0.999_99, "1 s"),
            ("s", 2e-10, "0.2 ns"),
            ("B/s", 2.9e12, "2.9 TB/s"),
            ("B", 512.0, "512 B"),
            ("tokens/s", 61_553.2, "61553 tokens/s"),
        ] {
            assert_eq!(unit(text).show(value), shown);
        }
    }

    #[test]
    fn kinds_do_not_mix() {
        assert!(unit("ns").same_kind(&unit("h")));
        assert!(!unit("GB/s").same_kind(&unit("GB")));
        assert!(!unit("tokens/s").same_kind(&unit("requests/s")));
    }
}
