//! A part of a suite.

use std::fmt;
use std::str::FromStr;

use super::Invalid;

/// One of the equal parts of a suite, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard {
    /// Which part.
    pub index: u32,
    /// How many there are.
    pub count: u32,
}

impl Shard {
    /// An undivided suite.
    pub const WHOLE: Self = Self { index: 1, count: 1 };
    /// The most shards. It is far more than any scheduler's job array needs, but few enough to
    /// list.
    const MOST: u32 = 10_000;

    /// Every part of a suite that is split `count` ways.
    pub fn all(count: u32) -> impl Iterator<Item = Self> {
        (1..=count).map(move |index| Self { index, count })
    }
}

impl FromStr for Shard {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text
            .split_once('/')
            .map(|(index, count)| (index.trim().parse(), count.trim().parse()))
        {
            Some((Ok(index @ 1..), Ok(count @ ..=Self::MOST))) if index <= count => {
                Ok(Self { index, count })
            }
            _ => Err(Invalid(format!(
                "`{text}` is no shard; write I/N, from 1/N to N/N, with N up to {}",
                Self::MOST
            ))),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

super::serde_as_text!(Shard, "a shard such as \"1/4\"");
