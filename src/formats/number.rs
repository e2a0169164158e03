//! Numbers as benchmarks really write them.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::model::Decimal;

/// A JSON number, a number in a string, or `null`, which is how many writers spell NaN.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Number(pub f64);

impl Number {
    /// Unwraps a list into plain floats.
    pub fn all(numbers: Vec<Self>) -> Vec<f64> {
        numbers.into_iter().map(f64::from).collect()
    }
}

impl From<Number> for f64 {
    fn from(number: Number) -> Self {
        number.0
    }
}

/// Deserializes an optional field so that `null` becomes NaN, and only an absent field is `None`.
pub fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Number>, D::Error> {
    Number::deserialize(deserializer).map(Some)
}

/// Reads a JSON number, or a string that holds one.
pub fn of_value(value: &serde_json::Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
}

/// Reads a number whose digits may be grouped, with this decimal mark.
pub fn spelt(cell: &str, decimal: Decimal) -> Option<f64> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[+-]?[1-9][0-9]{0,2}(?:[,\s'’][0-9]{3})+(?:\.[0-9]*)?$")
            .expect("a valid regex")
    });
    if !cell.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let swap = |c| match c {
        '.' => ',',
        ',' => '.',
        _ => c,
    };
    let cell: Cow<str> = if decimal == Decimal::Comma {
        cell.chars().map(swap).collect()
    } else {
        cell.into()
    };
    if let Ok(number) = cell.parse() {
        return Some(number);
    }
    if !GROUPED.is_match(&cell) {
        return None;
    }
    cell.replace(|c: char| !c.is_ascii_digit() && !"+-.".contains(c), "")
        .parse()
        .ok()
}

/// Parses a number from a log. `index` is its line, counted from 0, for the error message.
pub fn on_line(index: usize, text: &str) -> Result<f64, super::Error> {
    text.trim().parse().map_err(|_| {
        super::Error::Malformed(format!(
            "line {}: {:.40?} is not a number such as 1234.5",
            index + 1,
            text.trim()
        ))
    })
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Number(f64::NAN))
    }
}

impl Visitor<'_> for Number {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number")
    }
    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        Ok(Self(value))
    }
    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Ok(Self(value as f64))
    }
    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Ok(Self(value as f64))
    }
    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self(f64::NAN))
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        text.trim()
            .parse()
            .map(Self)
            .map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

/// Quotes the bare `NaN` and `Infinity` of Python and C++, so that they fail one metric and not the file.
pub fn quote_non_finite(json: &str) -> Cow<'_, str> {
    // Strings are matched as well, only to step over them.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\\n]|\\.)*"|(-?(?:NaN|Infinity))"#).expect("a valid regex")
    });
    if ["NaN", "Infinity"]
        .iter()
        .all(|word| memchr::memmem::find(json.as_bytes(), word.as_bytes()).is_none())
    {
        return json.into();
    }
    TOKEN.replace_all(json, |found: &Captures| match found.get(1) {
        Some(bare) => format!("\"{}\"", bare.as_str()),
        None => found[0].into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_are_quoted() {
        let quoted = quote_non_finite(r#"{"a \" NaN": NaN, "b": [-Infinity]}"#);
        assert_eq!(quoted, r#"{"a \" NaN": "NaN", "b": ["-Infinity"]}"#);
    }
}
