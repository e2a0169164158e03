//! The types that all other modules share. Each is validated once, where it is made.

mod baseline;
mod cancel;
pub mod case_name;
mod cases;
mod change;
mod compiled;
mod conditions;
mod cost;
mod explanation;
mod fleet;
mod inputs;
mod measurements;
mod pci;
mod percent;
mod reader;
mod readings;
mod report;
mod run;
mod shard;
mod side;
mod subtype;
pub mod symbol;
pub mod text;
mod trace;
mod unit;
mod workload_facts;

pub use baseline::{Baseline, BaselineSet, Baselines, Match};
pub use cancel::Cancel;
pub use cases::Cases;
pub use change::Change;
pub use compiled::{
    BinaryDiff, CompiledKernel, Compiler, KernelChanges, KernelDifference, KernelStatus,
};
pub use conditions::{Card, CardId, ClockMode, Clocks, Conditions, SmClock};
pub use cost::{Cost, EntryCost};
pub use explanation::{AlongAxis, CauseKind, Explain, Explanation, Moved, SlowdownCause};
pub use fleet::Fleet;
pub use inputs::{EntryInputs, LoadedPackage, PackageChange, Pin};
pub use measurements::{Base, DifferentOutput, Measurements, OutputCheck};
pub use pci::{PciId, PciTable, Route};
pub use percent::Percent;
pub use reader::{
    Decimal, Declared, Format, Pattern, Reader, Statistic, Wildcard, with_plain_brackets,
};
pub use readings::{Reading, Readings};
pub use report::{Commit, Finding, Invocation, Narrowing, Outcome, Reference, Report, Verdict};
pub use run::{Details, Figure, Method, MetricId, Series, nonzero};
pub use shard::Shard;
pub use side::Side;
pub use subtype::Subtype;
pub use trace::{
    Event, LaunchShape, Operation, OperationKind, Profile, Trace, TracedCall, TracedRun, Usage,
    Work,
};
pub use unit::{Better, Unit};
pub use workload_facts::WorkloadFacts;

/// The most metrics in one result file or one file of baselines.
pub const MAX_METRICS: usize = 1_000_000;

/// A value that cannot become the type it was meant for. The text is for the user.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Implements serde and the JSON Schema for a type, by way of its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty, $expecting:literal $(, $key:literal: $value:expr)*) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string" $(, $key: $value)*})
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                // Failing inside a visitor lets the parser attach the value's own line.
                struct Text;
                impl serde::de::Visitor<'_> for Text {
                    type Value = $type;
                    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                        f.write_str($expecting)
                    }
                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$type, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                deserializer.deserialize_str(Text)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Implements text and serde for an enum of words, which derives strum's `EnumMessage` and
/// `VariantArray`. A variant's first spelling is its name, and any others are aliases.
macro_rules! serde_as_choice {
    ($type:ty, $what:literal) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(self.get_serializations()[0])
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::model::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                for choice in Self::VARIANTS {
                    let mut spellings = choice.get_serializations().iter();
                    if spellings.any(|word| word.eq_ignore_ascii_case(text.trim())) {
                        return Ok(*choice);
                    }
                }
                let known = Self::VARIANTS.iter().map(|it| it.get_serializations()[0]);
                let message = $crate::model::text::unknown($what, text, known);
                Err($crate::model::Invalid(message))
            }
        }

        $crate::model::serde_as_text!($type, "a word", "enum": <$type>::VARIANTS);
    };
}
pub(crate) use serde_as_choice;
