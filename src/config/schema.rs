//! The config as it is written. Values that can be judged alone are judged here, where TOML knows the line.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::Deserialize;
use serde_json::json;
use toml::{Spanned, Value};

use super::clocks::RawClocks;
use super::kernel::RawKernel;
use super::rule::RawRule;
use super::service::RawService;
use super::sides::{RawCheckout, RawEnv};
use super::sweep::RawAxes;
use super::values::{RawCommand, Span};
use super::watch::RawWatch;
use crate::formats;
use crate::measure::ways;
use crate::model::{Better, Decimal, Format, Percent, Statistic, Unit, Wildcard, text};
use crate::plan::{Env, Gpus, OnUnclear, Stage, SubtypeGlobs, VisibleDevices};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawConfig {
    /// Variables for every build and command. {root} is the top of each side's checkout.
    #[serde(default)]
    #[schemars(with = "Env")]
    pub env: RawEnv,
    /// The base commit's checkout.
    #[serde(default)]
    pub checkout: RawCheckout,
    /// The night watch.
    #[serde(default)]
    pub watch: RawWatch,
    /// Globs of the benchmarks that a change removes on purpose.
    #[serde(default)]
    pub dropped: Vec<Wildcard>,
    /// Whether a verdict that noise leaves open fails the check.
    #[serde(default)]
    pub unclear: OnUnclear,
    /// Whether to trace both sides after a regression.
    pub explain: Option<bool>,
    /// The smallest change for the worse that fails.
    pub threshold: Option<Percent>,
    /// The fewest process runs on each side.
    pub min_runs: Option<NonZeroU32>,
    /// The most process runs on each side.
    pub max_runs: Option<NonZeroU32>,
    /// No more runs of a benchmark start after this much time.
    pub max_time: Option<Span>,
    /// What to do to the GPU's clocks.
    #[serde(default)]
    pub clocks: RawClocks,
    /// A command or a kernel to measure.
    #[serde(default)]
    pub benchmark: Vec<RawBenchmark>,
    /// A server that perf-gate starts and stops for its clients.
    #[serde(default)]
    pub service: Vec<RawService>,
    /// A pool of runners, and the benchmarks that it runs.
    #[serde(default)]
    #[schemars(with = "Vec<Stage>")]
    pub stage: Vec<Spanned<Stage>>,
    /// A setting for single cases.
    #[serde(default)]
    pub rule: Vec<RawRule>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawBenchmark {
    /// The start of its results' ids.
    #[schemars(with = "String")]
    pub name: Spanned<String>,
    /// Builds it on each side. It must work in a fresh checkout.
    pub build: Option<RawCommand>,
    /// Installs a side's code before that side runs.
    pub activate: Option<RawCommand>,
    /// Variables for its build and its command.
    #[serde(default)]
    #[schemars(with = "Env")]
    pub env: RawEnv,
    /// Runs it. {output} is a new file for results, and {cases} picks cases.
    pub command: Option<RawCommand>,
    /// Values to sweep. {NAME} in the command stands for each.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Vec<serde_json::Value>>")]
    pub axes: RawAxes,
    /// What {cases} is in a whole run.
    #[serde(default)]
    pub all_cases: Vec<String>,
    /// The service whose client it is.
    #[schemars(with = "Option<String>")]
    pub service: Option<Spanned<String>>,
    /// Runs of the command that do not count.
    #[serde(default)]
    pub warmup: u32,
    /// How its results are read. By default that is recognised.
    pub format: Option<FormatName>,
    /// The NVTX ranges that gate, under format = "gpu".
    #[serde(default)]
    pub ranges: Vec<Wildcard>,
    /// The project's own Python timers, as module:function. Their first argument is the callable.
    #[serde(default)]
    pub timers: Vec<String>,
    /// Whether the two sides must compute the same. By default only a case that got faster must.
    pub outputs: Option<bool>,
    /// The relative difference that their outputs may have.
    pub tolerance: Option<f64>,
    /// A figure to find in its output.
    #[serde(default)]
    pub metric: Vec<RawMetric>,
    /// The unit of figures that have none.
    pub unit: Option<Unit>,
    /// The direction of figures that have none.
    pub better: Option<Better>,
    /// Globs of further metrics that gate.
    #[serde(default)]
    pub include: Vec<Wildcard>,
    /// Globs of metrics that do not.
    #[serde(default)]
    pub exclude: Vec<Wildcard>,
    /// New names for metrics.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    /// The columns or fields that name a result.
    #[serde(default)]
    pub keys: Vec<String>,
    /// The decimal separator of a table.
    pub decimal: Option<Decimal>,
    /// The facts of its workload that may differ.
    #[serde(default)]
    pub ignore_workload: Vec<String>,
    /// Whether the peaks of host and GPU memory of all its processes gate too.
    #[serde(default)]
    pub memory: bool,
    /// A CUDA kernel to time, in place of a command.
    #[schemars(with = "Option<RawKernel>")]
    pub kernel: Option<Spanned<RawKernel>>,
    /// The smallest change for the worse that fails.
    pub threshold: Option<Percent>,
    /// The limit for one process run.
    pub timeout: Option<Span>,
    /// The limit for its build.
    pub build_timeout: Option<Span>,
    /// The fewest process runs on each side.
    pub min_runs: Option<NonZeroU32>,
    /// The most process runs on each side.
    pub max_runs: Option<NonZeroU32>,
    /// No more runs of a benchmark start after this much time.
    pub max_time: Option<Span>,
    /// Globs of its results that a change removes on purpose.
    #[serde(default)]
    pub dropped: Vec<Wildcard>,
    /// Words by which stages and --tag select it.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Whether to trace both sides after a regression.
    pub explain: Option<bool>,
    /// Globs of CUDA binaries to compare after a regression.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub binaries: Vec<Spanned<String>>,
    /// Globs of the subtypes on which it runs.
    #[serde(default)]
    pub subtypes: SubtypeGlobs,
    /// Whether it is skipped where its GPUs are lacking.
    #[serde(default)]
    pub optional: bool,
    /// How many cards it runs on.
    pub gpus: Option<RawGpus>,
    /// Whether each card gets a process of its own.
    #[serde(default)]
    pub per_gpu: bool,
    /// Whether other processes may use the card.
    #[serde(default)]
    pub shared_gpu: bool,
    /// What CUDA_VISIBLE_DEVICES holds for its command.
    #[serde(default)]
    pub visible_devices: VisibleDevices,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "serde_json::Value", extend("anyOf" = [{"const": "all"}, {"type": "integer", "minimum": 1}]))]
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawMetric {
    /// The metric's name.
    #[schemars(with = "String")]
    pub name: Spanned<String>,
    /// A regex whose group `value`, or else whose first group, is a sample.
    #[schemars(with = "Option<String>")]
    pub regex: Option<Spanned<String>>,
    /// Its unit.
    pub unit: Option<Unit>,
    /// Its direction of improvement.
    pub better: Option<Better>,
    /// How many samples of each id to leave out at the start of a process run.
    pub skip: Option<usize>,
    /// What makes one figure of a process run's samples.
    pub statistic: Option<Statistic>,
    /// The decimal mark, where the output does not show it.
    pub decimal: Option<Decimal>,
}

/// The value of `format`: a kind of file, or a way to measure that needs none.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("enum" = Vec::from_iter(formats::names().chain(ways::formats()))))]
pub struct FormatName(pub Format);

impl TryFrom<String> for FormatName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let found = ways::format_named(&name);
        let unknown = || text::unknown("format", &name, formats::names().chain(ways::formats()));
        found.map(Self).ok_or_else(unknown)
    }
}

/// The schema of `perf-gate.toml`, from which editors complete keys and show what they mean.
///
/// It checks shapes only. What a value must be beyond that is left to the config's own errors.
pub fn json_schema() -> schemars::Schema {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    // TOML has no null. A key that may be absent is simply not required.
    let without_null = RecursiveTransform(|schema: &mut schemars::Schema| {
        for (key, null) in [("type", json!("null")), ("enum", json!(null))] {
            if let Some(serde_json::Value::Array(choices)) = schema.get_mut(key) {
                choices.retain(|it| *it != null);
            }
        }
    });
    let generator = settings.with_transform(without_null).into_generator();
    let mut schema = generator.into_root_schema_for::<RawConfig>();
    schema.insert("title".into(), super::FILE_NAME.into());
    schema
}
