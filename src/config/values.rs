//! The kinds of value that several tables have.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

use crate::plan::Command;

/// A length of time above zero, such as `"90s"`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "String", extend("examples" = ["90s", "10m"]))]
pub struct Span(Duration);

impl TryFrom<Value> for Span {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let parsed = value
            .as_str()
            .and_then(|text| humantime::parse_duration(text).ok());
        let span = parsed.filter(|span| !span.is_zero());
        span.map(Self).ok_or_else(|| {
            format!("{value} is not a duration above zero, such as \"90s\" or \"10m\"")
        })
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "serde_json::Value", extend("type" = ["string", "array"], "items" = {"type": "string"}))]
pub struct RawCommand(pub Command);

impl TryFrom<Value> for RawCommand {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let command = match value {
            Value::String(line) => (!line.trim().is_empty()).then_some(Command::Shell(line)),
            list => list
                .try_into()
                .ok()
                .filter(|words: &Vec<String>| !words.is_empty())
                .map(Command::Argv),
        };
        command
            .map(Self)
            .ok_or("a command is a string for `sh`, or a list of strings, and not empty")
    }
}
