//! The `args` of a kernel: its scalars, its buffers, and which of those are outputs.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::Mistake;
use super::expression::{Expression, Point, evaluate, whole};
use crate::plan::{Argument, Element, Fill, OutputBuffer};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawArgument {
    /// The type of a buffer's elements.
    buffer: Option<Element>,
    /// How many there are.
    #[schemars(with = "Option<Expression>")]
    len: Option<Value>,
    /// Their initial values.
    fill: Option<Fill>,
    /// Whether both sides of a pair must agree on it.
    #[serde(default)]
    output: bool,
    /// The relative error by which they may differ.
    tolerance: Option<f64>,
    /// A scalar of this type.
    #[schemars(with = "Option<Expression>")]
    i32: Option<Value>,
    /// A scalar of this type.
    #[schemars(with = "Option<Expression>")]
    u32: Option<Value>,
    /// A scalar of this type.
    #[schemars(with = "Option<Expression>")]
    i64: Option<Value>,
    /// A scalar of this type.
    #[schemars(with = "Option<Expression>")]
    u64: Option<Value>,
    /// A scalar of this type.
    #[schemars(with = "Option<Expression>")]
    f32: Option<Value>,
    /// A scalar of this type.
    #[schemars(with = "Option<Expression>")]
    f64: Option<Value>,
}

/// An argument at one point on the axes.
pub fn argument(raw: &RawArgument, point: &Point) -> Result<Argument, String> {
    /// Past 2^53 an `f64` skips integers.
    const EXACT: f64 = 9_007_199_254_740_992.0;
    let integer =
        |value, least: f64, most: f64| whole(value, point, least, most).map(|number| number as i64);
    let buffer = |element| {
        let len = integer(raw.len.as_ref().ok_or("a buffer needs `len`")?, 1.0, EXACT)? as u64;
        Ok(Argument::Buffer {
            element,
            len,
            fill: raw.fill.unwrap_or_default(),
        })
    };
    let given = [
        raw.buffer.map(buffer),
        raw.i32.as_ref().map(|v| {
            integer(v, i32::MIN.into(), i32::MAX.into()).map(|n| Argument::Bits32(n as u32))
        }),
        raw.u32
            .as_ref()
            .map(|v| integer(v, 0.0, u32::MAX.into()).map(|n| Argument::Bits32(n as u32))),
        raw.i64
            .as_ref()
            .map(|v| integer(v, -EXACT, EXACT).map(|n| Argument::Bits64(n as u64))),
        raw.u64
            .as_ref()
            .map(|v| integer(v, 0.0, EXACT).map(|n| Argument::Bits64(n as u64))),
        raw.f32
            .as_ref()
            .map(|v| evaluate(v, point).map(|x| Argument::Bits32((x as f32).to_bits()))),
        raw.f64
            .as_ref()
            .map(|v| evaluate(v, point).map(|x| Argument::Bits64(x.to_bits()))),
    ];
    let mut given = given.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some(only), None) if raw.buffer.is_some() || (raw.len.is_none() && raw.fill.is_none()) => only,
        _ => {
            Err("an argument is one buffer, as { buffer = \"f32\", len = 8 }, or one scalar, as { i64 = 8 }"
                .into())
        }
    }
}

/// The buffers on which the sides of a pair must agree.
pub fn outputs(args: &[Spanned<RawArgument>]) -> Result<Vec<OutputBuffer>, Mistake> {
    let mut outputs = Vec::new();
    for (argument, arg) in args.iter().enumerate() {
        let RawArgument {
            buffer,
            output,
            tolerance,
            ..
        } = *arg.get_ref();
        match (output, buffer, tolerance) {
            (false, _, None) => {}
            (false, _, Some(_)) => {
                return Err(Mistake::at(arg, "`tolerance` needs `output = true`"));
            }
            (true, None, _) => return Err(Mistake::at(arg, "only a buffer can be an output")),
            (true, Some(element), _) => {
                let tolerance = tolerance.unwrap_or(element.default_tolerance());
                if !(0.0..1.0).contains(&tolerance) {
                    return Err(Mistake::at(
                        arg,
                        "`tolerance` is a relative error, from 0 to below 1",
                    ));
                }
                outputs.push(OutputBuffer {
                    argument,
                    tolerance,
                });
            }
        }
    }
    Ok(outputs)
}
