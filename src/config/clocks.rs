//! The `[clocks]` table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

use crate::model::{ClockMode, SmClock, Subtype};
use crate::plan::ClockPlan;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RawClocks {
    /// Whether to lock the SM clock.
    mode: ClockMode,
    /// The clock to lock at, in MHz.
    sm: Option<RawSm>,
    /// Other settings for some subtypes.
    subtype: BTreeMap<Subtype, Exception>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Exception {
    /// Whether to lock the SM clock.
    mode: Option<ClockMode>,
    /// The clock to lock at, in MHz.
    sm: Option<RawSm>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "serde_json::Value", extend("anyOf" = [{"const": "base"}, {"type": "integer", "minimum": 100}]))]
struct RawSm(SmClock);

impl TryFrom<Value> for RawSm {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(word) if word.eq_ignore_ascii_case("base") => Ok(Self(SmClock::Base)),
            // A value outside this range is probably in GHz or kHz by mistake.
            Value::Integer(mhz @ 100..10_000) => Ok(Self(SmClock::Mhz(mhz as u32))),
            other => Err(format!(
                "`sm` is \"base\", or MHz as an integer such as 1410, not {other}"
            )),
        }
    }
}

impl From<RawClocks> for ClockPlan {
    fn from(raw: RawClocks) -> Self {
        let exceptions = raw
            .subtype
            .into_iter()
            .map(|(key, it)| (key, it.mode, it.sm.map(|sm| sm.0)));
        Self {
            mode: raw.mode,
            sm: raw.sm.map(|sm| sm.0).unwrap_or_default(),
            subtypes: exceptions.collect(),
        }
    }
}
