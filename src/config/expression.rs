//! Arithmetic over a kernel's axes, as in `grid = "ceil(n / 256)"`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use exmex::prelude::*;
use exmex::{BinOp, MakeOperators, Operator};
use regex::{Captures, Regex};
use toml::Value;

use crate::model::text::unknown;

/// A number, or an expression over a kernel's axes.
#[derive(schemars::JsonSchema)]
#[schemars(with = "serde_json::Value", extend("type" = ["number", "string"]))]
pub struct Expression;

/// One value for each axis.
pub type Point<'a> = BTreeMap<&'a str, f64>;

const FUNCTIONS: [&str; 4] = ["ceil", "floor", "min", "max"];

/// The operators that launch arithmetic needs. exmex's default set would reserve axis names such as
/// `e`.
#[derive(Debug, Clone)]
struct Arithmetic;

impl MakeOperators<f64> for Arithmetic {
    fn make<'a>() -> Vec<Operator<'a, f64>> {
        let op = |apply, prio| BinOp {
            apply,
            prio,
            is_commutative: false,
        };
        vec![
            Operator::make_bin("^", op(f64::powf, 3)),
            Operator::make_bin("*", op(|a, b| a * b, 2)),
            Operator::make_bin("/", op(|a, b| a / b, 2)),
            Operator::make_bin("%", op(|a, b| a % b, 2)),
            Operator::make_bin("+", op(|a, b| a + b, 1)),
            Operator::make_bin_unary("-", op(|a, b| a - b, 1), |a| -a),
            Operator::make_bin("min", op(f64::min, 0)),
            Operator::make_bin("max", op(f64::max, 0)),
            Operator::make_unary("ceil", f64::ceil),
            Operator::make_unary("floor", f64::floor),
        ]
    }
}

/// Whether a word can name an axis.
pub fn is_axis_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !FUNCTIONS.contains(&name)
}

/// The value of a number, or of an expression at a point.
pub fn evaluate(value: &Value, point: &Point) -> Result<f64, String> {
    let number = match value {
        Value::Integer(integer) => *integer as f64,
        Value::Float(float) => *float,
        Value::String(text) => {
            calculate(text, point).map_err(|cause| format!("in {value}: {cause}"))?
        }
        other => return Err(format!("{other} is neither a number nor an expression")),
    };
    if number.is_finite() {
        Ok(number)
    } else {
        Err(format!("{value} is {number}"))
    }
}

fn calculate(text: &str, point: &Point) -> Result<f64, String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b[A-Za-z_]\w*").expect("a valid regex"));
    // Put each axis in braces, so that `max_len` is not parsed as `max` followed by `_len`.
    let braced = WORD.replace_all(text, |word: &Captures| match &word[0] {
        function if FUNCTIONS.contains(&function) => function.into(),
        axis => format!("{{{axis}}}"),
    });
    let expression =
        FlatEx::<f64, Arithmetic>::parse(&braced).map_err(|error| error.to_string())?;
    let value = |name: &String| {
        point
            .get(name.as_str())
            .copied()
            .ok_or_else(|| unknown("axis", name, point.keys().copied()))
    };
    let values = expression
        .var_names()
        .iter()
        .map(value)
        .collect::<Result<Vec<_>, _>>()?;
    expression.eval(&values).map_err(|error| error.to_string())
}

/// Evaluates to a whole number within bounds. A fraction is refused, since rounding a grid down
/// would drop work.
pub fn whole(value: &Value, point: &Point, least: f64, most: f64) -> Result<f64, String> {
    match evaluate(value, point)? {
        number if number.fract() != 0.0 => Err(format!(
            "{value} is {number}, not a whole number; try ceil()"
        )),
        number if !(least..=most).contains(&number) => {
            Err(format!("{value} is {number}, outside {least}..{most}"))
        }
        number => Ok(number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Result<f64, String> {
        evaluate(
            &Value::String(text.into()),
            &Point::from([("n", 1000.0), ("e", 2.0), ("max_len", 8.0)]),
        )
    }

    #[test]
    fn arithmetic_reads_as_usual() {
        for (text, expected) in [
            ("ceil(n / 256)", 4.0),
            ("12 * n", 12000.0),
            ("n / 10 * 2", 200.0),
            ("n - 1 - 2 + 4", 1001.0),
            ("1 + 2^10 * e", 2049.0),
            ("min(n, max_len * 2) + n % 3", 17.0),
            ("-e", -2.0),
        ] {
            assert_eq!(at(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        assert!(
            at("maxlen * 2")
                .unwrap_err()
                .contains("did you mean `max_len`")
        );
        assert!(at("n / 0").unwrap_err().contains("inf"));
        assert!(at("ceil(n").is_err());
        assert!(at("").is_err());
    }
}
