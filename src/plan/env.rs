//! The variables that a config sets for its builds and commands.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use strum::{EnumMessage, VariantArray};

use super::command::fill;
use crate::model::Invalid;
use crate::model::text::nearest;

/// An `env` table, by the names of its variables.
pub type Env = BTreeMap<String, Template>;

/// The value of a variable, whose placeholders are filled in for each side.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    text: String,
    parts: Vec<Part>,
}

/// A piece of a [`Template`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    /// Text that stands for itself.
    Text(String),
    /// `{root}`: the top of this side's checkout.
    Root,
    /// `{head}`: the top of the working tree.
    Head,
    /// `{side}`: `head` or `base`.
    Side,
    /// `{subtype}`: the subtype of the device.
    Subtype,
    /// `{env:NAME}`: the value that a variable would otherwise have.
    Variable(String),
}

impl Template {
    /// Its pieces, in order.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The template with a value in place of a placeholder that is not one of its own.
    pub fn with(&self, placeholder: &str, value: &str) -> Self {
        let filled = |text: &str| fill(text, |_, name| (name == placeholder).then(|| value.into()));
        let mut template = self.clone();
        template.text = filled(&self.text);
        for part in &mut template.parts {
            if let Part::Text(text) = part {
                *text = filled(text);
            }
        }
        template
    }

    /// Whether it comes out differently on the two sides.
    pub fn tells_sides_apart(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, Part::Root | Part::Side))
    }
}

impl FromStr for Template {
    type Err = Invalid;

    /// Other braces stay as they are, since a value may be JSON or another program's template.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        static PLACEHOLDER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{(env:)?(\w+)\}").expect("a valid regex"));
        if text.contains('\0') {
            return Err(Invalid("a variable cannot hold a NUL character".into()));
        }
        let mut parts = Vec::new();
        let mut done = 0;
        for found in PLACEHOLDER.captures_iter(text) {
            let whole = found.get_match();
            let part = match &found[2] {
                name if found.get(1).is_some() => Part::Variable(name.into()),
                "root" => Part::Root,
                "head" => Part::Head,
                "side" => Part::Side,
                "subtype" => Part::Subtype,
                other => {
                    check_spelling(other)?;
                    continue;
                }
            };
            parts.push(Part::Text(text[done..whole.start()].into()));
            parts.push(part);
            done = whole.end();
        }
        parts.push(Part::Text(text[done..].into()));
        Ok(Self {
            text: text.into(),
            parts,
        })
    }
}

/// A misspelt `{root}` would give both sides the same path.
fn check_spelling(word: &str) -> Result<(), Invalid> {
    // These are one letter from a placeholder, but likelier to be another program's.
    if ["size", "site", "read", "heap", "boot"].contains(&word) {
        return Ok(());
    }
    let meant = nearest(word, ["root", "head", "side", "subtype"]);
    match meant {
        Some(meant) if strsim::osa_distance(&word.to_lowercase(), meant) <= 1 => Err(Invalid(
            format!("unknown placeholder `{{{word}}}`; did you mean `{{{meant}}}`?"),
        )),
        _ => Ok(()),
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

crate::model::serde_as_text!(Template, "a string such as \"{root}/src\"");

/// What `CUDA_VISIBLE_DEVICES` holds for a child.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum VisibleDevices {
    /// UUIDs, which cannot name the wrong card.
    #[default]
    Uuid,
    /// Indices in PCI bus order, for a program that takes only numbers.
    Index,
}

crate::model::serde_as_choice!(VisibleDevices, "way to name GPUs");
