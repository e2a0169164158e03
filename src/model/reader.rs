//! How to read a harness's results: the format, what the file leaves unsaid, and which metrics gate.

use std::fmt;
use std::str::FromStr;

use globset::{GlobBuilder, GlobSet};
use regex::Regex;
use strum::{EnumMessage, VariantArray};

use super::{Better, Invalid, Unit};

/// The name of a kind of result file, or of a way to measure that needs no file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format(pub &'static str);

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// The mark before a number's fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

super::serde_as_choice!(Decimal, "decimal mark");

/// What makes one figure of a process run's samples.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Statistic {
    /// The middle one.
    #[default]
    Median,
    /// Their arithmetic mean.
    Mean,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The one that was printed last.
    Last,
    /// The 90th percentile.
    P90,
    /// The 99th percentile.
    P99,
}

super::serde_as_choice!(Statistic, "statistic");

/// A glob over metrics' names, in any letter case. It matches its own text too, and its brackets may be text.
#[derive(Debug, Clone)]
pub struct Wildcard(String, GlobSet);

impl Wildcard {
    /// Whether it matches a name.
    pub fn matches(&self, name: &str) -> bool {
        self.weight(name).is_some()
    }

    /// The length of its text, if it matches: a longer glob is taken to be more specific.
    fn weight(&self, name: &str) -> Option<usize> {
        let Self(text, globs) = self;
        (text == name || globs.is_match(name)).then_some(text.len())
    }
}

/// A glob whose brackets are text, as those of pytest's `test_x[1024-fp16]` are. One with escapes means what it says.
pub fn with_plain_brackets(glob: &str) -> String {
    match glob.contains('\\') {
        true => glob.into(),
        false => glob.replace('[', r"\[").replace(']', r"\]"),
    }
}

impl FromStr for Wildcard {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |error: globset::Error| Invalid(error.to_string());
        let build = |text: &str| GlobBuilder::new(text).case_insensitive(true).build();
        let mut globs = Vec::from_iter(build(&with_plain_brackets(text)));
        match build(text) {
            Ok(glob) => globs.push(glob),
            // pytest's `[fp16-128]` is no valid class of characters.
            Err(_) if text.contains(']') && !globs.is_empty() => {}
            Err(error) => return Err(invalid(error)),
        }
        Ok(Self(text.into(), GlobSet::new(globs).map_err(invalid)?))
    }
}

impl fmt::Display for Wildcard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

super::serde_as_text!(Wildcard, "a glob such as \"p99_*\"");

/// A `[[benchmark.metric]]` without a regex: a metric of the file that is to gate.
#[derive(Debug, Clone)]
pub struct Declared {
    /// Its name.
    pub name: String,
    /// Its unit, where the file gives none.
    pub unit: Option<Unit>,
    /// The direction of improvement. It overrides any other source.
    pub better: Option<Better>,
}

impl Declared {
    /// Whether it declares the metric that a file calls `name` and the user calls `renamed`.
    pub fn names(&self, name: &str, renamed: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) || self.name == renamed
    }
}

/// A `[[benchmark.metric]]` with a regex: a number to find in a command's text.
#[derive(Debug, Clone)]
pub struct Pattern {
    /// The metric's name.
    pub name: String,
    /// Each match is a sample, which is in the group `value`, or else in the first group.
    pub regex: Regex,
    /// The number's unit, where no group gives it.
    pub unit: Option<Unit>,
    /// The direction of improvement, where it is not the unit's own.
    pub better: Option<Better>,
    /// How many samples of each id to leave out at the start of a process run, if the user has said.
    pub skip: Option<usize>,
    /// What makes one figure of the others.
    pub statistic: Statistic,
    /// The decimal mark, where the output does not show it.
    pub decimal: Option<Decimal>,
}

impl Pattern {
    /// The group that holds the number. The names of groups mean something only if there is one of this name.
    pub const VALUE: &str = "value";
    /// The group that holds its unit.
    pub const UNIT: &str = "unit";

    /// Whether it has a group of this name, with its meaning.
    pub fn has_group(&self, name: &str) -> bool {
        let has = |name| self.regex.capture_names().any(|it| it == Some(name));
        has(Self::VALUE) && has(name)
    }

    /// The groups that tell its cases apart.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let names = self.regex.capture_names().flatten();
        names.filter(|it| ![Self::VALUE, Self::UNIT].contains(it) && self.has_group(it))
    }
}

/// The options of reading, from flags or from a `[[benchmark]]`.
#[derive(Debug, Clone, Default)]
pub struct Reader {
    /// Their format, where it is not to be detected.
    pub format: Option<Format>,
    /// The unit of the figures for which a file gives none.
    pub unit: Option<Unit>,
    /// The direction of the figures for which a file gives none.
    pub better: Option<Better>,
    /// Gate these metrics too.
    pub include: Vec<Wildcard>,
    /// Do not gate these metrics.
    pub exclude: Vec<Wildcard>,
    /// Give a metric or benchmark another name.
    pub rename: Vec<(String, String)>,
    /// A column of a table that names a row and is no figure.
    pub keys: Vec<String>,
    /// A table's decimal mark, where its numbers could be read both ways.
    pub decimal: Option<Decimal>,
    /// The facts of a workload that may differ.
    pub ignore_workload: Vec<String>,
    /// Also show the metrics that do not gate.
    pub all_metrics: bool,
    /// Metrics that the config lists one by one.
    pub declared: Vec<Declared>,
    /// The figures to pick out of a text, in place of a format.
    pub patterns: Vec<Pattern>,
}

impl Reader {
    /// Whether it has an option that only a result format can use.
    pub fn has_options(&self) -> bool {
        let lists = self.include.len() + self.exclude.len() + self.rename.len() + self.keys.len();
        lists + self.declared.len() + self.ignore_workload.len() > 0
            || self.unit.is_some()
            || self.better.is_some()
            || self.decimal.is_some()
    }

    /// The name that a metric or benchmark goes by.
    pub fn renamed<'a>(&'a self, name: &'a str) -> &'a str {
        self.rename
            .iter()
            .find(|(old, _)| old == name)
            .map_or(name, |(_, new)| new)
    }

    /// The name that a file has for what goes by `name`.
    pub fn before_rename<'a>(&'a self, name: &'a str) -> &'a str {
        let found = self.rename.iter().find(|(_, new)| new == name);
        found.map_or(name, |(old, _)| old)
    }

    /// What the config says of a metric, by either of its names.
    pub fn declaration(&self, name: &str) -> Option<&Declared> {
        self.declared
            .iter()
            .find(|it| it.names(name, self.renamed(name)))
    }

    /// Whether a metric gates. Between `include` and `exclude`, the longer glob wins.
    pub fn gates(&self, name: &str, by_default: bool) -> bool {
        let weight = |globs: &[Wildcard]| {
            globs
                .iter()
                .flat_map(|glob| glob.weight(name).or(glob.weight(self.renamed(name))))
                .max()
        };
        if self.declaration(name).is_some() {
            return true;
        }
        match (weight(&self.include), weight(&self.exclude)) {
            (None, None) => by_default,
            (included, excluded) => included > excluded,
        }
    }
}
