//! The config as it is written. Values that can be judged alone are judged here, where TOML knows the line.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use strum::VariantArray;
use toml::{Spanned, Value};

use super::clocks::RawClocks;
use super::kernel::RawKernel;
use super::rule::RawRule;
use super::service::RawService;
use super::sides::{RawCheckout, RawEnv};
use super::sweep::RawAxes;
use crate::model::{
    Better, Command, Decimal, Format, Gpus, OnUnclear, Percent, Stage, SubtypeGlobs, Unit,
    VisibleDevices, Wildcard, text,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawConfig {
    #[serde(default)]
    pub env: RawEnv,
    #[serde(default)]
    pub checkout: RawCheckout,
    #[serde(default)]
    pub dropped: Vec<Wildcard>,
    #[serde(default)]
    pub unclear: OnUnclear,
    pub explain: Option<bool>,
    pub threshold: Option<Percent>,
    pub min_runs: Option<NonZeroU32>,
    pub max_runs: Option<NonZeroU32>,
    pub max_time: Option<Span>,
    #[serde(default)]
    pub clocks: RawClocks,
    #[serde(default)]
    pub benchmark: Vec<RawBenchmark>,
    #[serde(default)]
    pub service: Vec<RawService>,
    #[serde(default)]
    pub stage: Vec<Spanned<Stage>>,
    #[serde(default)]
    pub rule: Vec<RawRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawBenchmark {
    pub name: Spanned<String>,
    pub build: Option<RawCommand>,
    pub activate: Option<RawCommand>,
    #[serde(default)]
    pub env: RawEnv,
    pub command: Option<RawCommand>,
    #[serde(default)]
    pub axes: RawAxes,
    #[serde(default)]
    pub all_cases: Vec<String>,
    pub service: Option<Spanned<String>>,
    #[serde(default)]
    pub warmup: u32,
    pub format: Option<FormatName>,
    #[serde(default)]
    pub ranges: Vec<Wildcard>,
    #[serde(default)]
    pub metric: Vec<RawMetric>,
    pub unit: Option<Unit>,
    pub better: Option<Better>,
    #[serde(default)]
    pub include: Vec<Wildcard>,
    #[serde(default)]
    pub exclude: Vec<Wildcard>,
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    #[serde(default)]
    pub keys: Vec<String>,
    pub decimal: Option<Decimal>,
    pub kernel: Option<Spanned<RawKernel>>,
    pub threshold: Option<Percent>,
    pub timeout: Option<Span>,
    pub build_timeout: Option<Span>,
    pub min_runs: Option<NonZeroU32>,
    pub max_runs: Option<NonZeroU32>,
    pub max_time: Option<Span>,
    #[serde(default)]
    pub dropped: Vec<Wildcard>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub explain: Option<bool>,
    #[serde(default)]
    pub binaries: Vec<Spanned<String>>,
    #[serde(default)]
    pub subtypes: SubtypeGlobs,
    #[serde(default)]
    pub optional: bool,
    pub gpus: Option<RawGpus>,
    #[serde(default)]
    pub per_gpu: bool,
    #[serde(default)]
    pub shared_gpu: bool,
    #[serde(default)]
    pub visible_devices: VisibleDevices,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct RawGpus(pub Gpus);

impl TryFrom<Value> for RawGpus {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(word) if word.eq_ignore_ascii_case("all") => Ok(Self(Gpus::All)),
            Value::Integer(count @ 1..=1024) => Ok(Self(Gpus::Exactly(count as usize))),
            _ => Err("`gpus` is a number of cards, or \"all\""),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawMetric {
    pub name: Spanned<String>,
    pub regex: Option<Spanned<String>>,
    pub unit: Option<Unit>,
    pub better: Option<Better>,
}

/// A length of time above zero, such as `"90s"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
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

#[derive(Deserialize)]
#[serde(try_from = "Value")]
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

/// The value of `format`: a kind of file, or one of the ways that need none.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum FormatName {
    Wall,
    Gpu,
    Regex,
    File(Format),
}

impl TryFrom<String> for FormatName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "wall" => Ok(Self::Wall),
            "gpu" => Ok(Self::Gpu),
            "regex" => Ok(Self::Regex),
            _ => name.parse().map(Self::File).map_err(|_| {
                let files: Vec<_> = Format::VARIANTS.iter().map(Format::to_string).collect();
                text::unknown(
                    "format",
                    &name,
                    files
                        .iter()
                        .map(String::as_str)
                        .chain(["wall", "gpu", "regex"]),
                )
            }),
        }
    }
}
