//! Lets clap list the words of the model's enums, with their doc comments as the help.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::{EnumMessage, VariantArray};

use crate::formats;
use crate::measure::ways;
use crate::model::{Better, ClockMode, Decimal, Explain, Format};

fn possible_value(choice: &impl EnumMessage) -> Option<PossibleValue> {
    let (name, aliases) = choice.get_serializations().split_first()?;
    let help = choice.get_documentation()?.trim_end_matches('.');
    Some(PossibleValue::new(name).aliases(aliases).help(help))
}

macro_rules! value_enums {
    ($($type:ty),*) => {$(
        impl clap::ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                Self::VARIANTS
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                possible_value(self)
            }
        }
    )*};
}

value_enums!(Better, ClockMode, Decimal, Explain);

/// Parses the name of a format of result files.
pub fn formats() -> impl TypedValueParser<Value = Format> {
    let value = |it: &formats::Definition| {
        PossibleValue::new(it.names[0])
            .aliases(&it.names[1..])
            .help(it.help)
    };
    let of_ways = ways::formats().map(|it| PossibleValue::new(it).hide(true));
    let parser = PossibleValuesParser::new(formats::FORMATS.iter().map(value).chain(of_ways));
    parser.map(|name| ways::format_named(&name).expect("clap has checked it"))
}
