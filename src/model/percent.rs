//! Relative sizes, as people write them.

use std::fmt;
use std::str::FromStr;

use super::Invalid;
use super::text::round_to;

/// A non-negative percentage, such as a threshold or the noise of a figure.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Percent(f64);

impl Percent {
    /// From a fraction: 0.05 is 5%.
    pub const fn from_fraction(fraction: f64) -> Self {
        Self(fraction)
    }

    /// As a fraction: 5% is 0.05.
    pub const fn fraction(self) -> f64 {
        self.0
    }

    /// Keeps this many significant digits.
    pub fn rounded(self, digits: usize) -> Self {
        Self(round_to(self.0, digits))
    }
}

impl FromStr for Percent {
    type Err = Invalid;

    /// The `%` sign is required: a bare `0.5` could mean half a percent or a half.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text
            .trim()
            .strip_suffix('%')
            .map(|number| number.trim_end().parse::<f64>())
        {
            Some(Ok(percent)) if percent.is_finite() && percent >= 0.0 => {
                Ok(Self(percent / 100.0).rounded(12))
            }
            _ => Err(Invalid(format!(
                "`{text}` is not a percentage of zero or more; write it like `2.5%`"
            ))),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", round_to(self.0 * 100.0, 12))
    }
}

super::serde_as_text!(Percent, "a percentage such as \"5%\"", "pattern": r"%\s*$", "examples": ["5%"]);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_as_it_was_written() {
        for text in ["5%", "0%", "0.07%", "2.3%", "150%"] {
            assert_eq!(text.parse::<Percent>().unwrap().to_string(), text);
        }
        assert_eq!(" 3 % ".parse::<Percent>().unwrap().fraction(), 0.03);
    }

    #[test]
    fn refuses_what_could_be_misread() {
        for text in ["5", "0.05", "-1%", "nan%", "inf%", "%", "2,5%"] {
            assert!(text.parse::<Percent>().is_err(), "{text}");
        }
    }
}
