//! The `subtypes` key: the products on which something applies.

use std::fmt;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use crate::model::{Invalid, Subtype};

/// Globs over subtypes. The default has none, and admits every subtype.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct SubtypeGlobs {
    texts: Vec<String>,
    globs: GlobSet,
}

/// Letter case, and `-` or a space against `_`, do not tell subtypes apart.
fn with_underscores(text: &str) -> String {
    let mut is_in_class = false;
    let replace = |c: char| {
        match c {
            '[' => is_in_class = true,
            ']' => is_in_class = false,
            '-' | ' ' if !is_in_class => return '_',
            _ => {}
        }
        c
    };
    text.chars().map(replace).collect()
}

impl SubtypeGlobs {
    /// Whether a device is among those that the globs name.
    pub fn admit(&self, subtype: Option<&Subtype>) -> bool {
        self.texts.is_empty()
            || subtype.is_some_and(|it| self.globs.is_match(with_underscores(it.as_str())))
    }

    /// Whether the key was given.
    pub fn is_set(&self) -> bool {
        !self.texts.is_empty()
    }
}

impl TryFrom<Vec<String>> for SubtypeGlobs {
    type Error = Invalid;

    fn try_from(texts: Vec<String>) -> Result<Self, Invalid> {
        if texts.is_empty() {
            return Err(Invalid(
                "`subtypes` needs a glob such as \"H100*\"; leave the key out for every subtype"
                    .into(),
            ));
        }
        let invalid = |error: globset::Error| Invalid(error.to_string());
        let mut globs = GlobSetBuilder::new();
        for text in &texts {
            // A product's name, as `nvidia-smi` prints it, starts with a word that no subtype has.
            let glob = with_underscores(text.trim().trim_start_matches("NVIDIA "));
            let glob = GlobBuilder::new(&glob).case_insensitive(true).build();
            globs.add(glob.map_err(invalid)?);
        }
        let globs = globs.build().map_err(invalid)?;
        Ok(Self { texts, globs })
    }
}

impl PartialEq for SubtypeGlobs {
    fn eq(&self, other: &Self) -> bool {
        self.texts == other.texts
    }
}

impl Eq for SubtypeGlobs {}

impl fmt::Display for SubtypeGlobs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_set() {
            f.write_str(&self.texts.join(", "))
        } else {
            f.write_str("every subtype")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_a_subtype_however_either_is_spelt() {
        for (glob, subtype, is_admitted) in [
            ("H100*", "H100_PCIe", true),
            ("H100", "H100_PCIe", false),
            ("h100-pcie", "H100_PCIe", true),
            ("NVIDIA H100 PCIe", "H100-PCIe", true),
            ("H[1-2]00*", "H200", true),
            ("H200", "GH200_480GB", false),
        ] {
            let globs = SubtypeGlobs::try_from(vec![glob.to_owned()]).unwrap();
            let subtype = subtype.parse().unwrap();
            assert_eq!(globs.admit(Some(&subtype)), is_admitted, "{glob}");
        }
    }
}
