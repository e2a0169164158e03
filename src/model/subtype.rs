//! The key under which baselines are kept.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::Invalid;

/// One exact product, such as `H100_PCIe`. Always safe as a file name.
///
/// Letter case and `-` against `_` do not tell subtypes apart.
#[derive(Debug, Clone)]
pub struct Subtype(String);

/// Leaves room for a suffix and an extension within a file name's 255 bytes.
const MAX_LENGTH: usize = 160;

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '+')
}

impl Subtype {
    /// Spells a product name as a key: without `NVIDIA`, and with its words joined by `_`.
    pub fn from_name(name: &str) -> Option<Self> {
        let words = name
            .split(|c| !is_key_char(c))
            .map(|word| word.trim_matches('.'));
        let words: Vec<_> = words
            .filter(|w| !w.is_empty() && !w.eq_ignore_ascii_case("NVIDIA"))
            .collect();
        let mut key = words.join("_");
        key.truncate(MAX_LENGTH);
        (!key.is_empty()).then_some(Self(key))
    }

    /// The subtype of a machine without an NVIDIA driver.
    pub fn cpu(model: &str) -> Self {
        let model = model.replace("(R)", "").replace("(TM)", "");
        Self(format!(
            "cpu_{}",
            Self::from_name(&model).map_or("unknown".into(), |key| key.0)
        ))
    }

    /// This key with more detail appended: a device ID or a MIG profile.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        Self::from_name(&format!("{self} {suffix}")).unwrap_or_else(|| self.clone())
    }

    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Ord for Subtype {
    fn cmp(&self, other: &Self) -> Ordering {
        let fold = |byte: u8| {
            if byte == b'-' {
                b'_'
            } else {
                byte.to_ascii_lowercase()
            }
        };
        self.0.bytes().map(fold).cmp(other.0.bytes().map(fold))
    }
}

impl PartialOrd for Subtype {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Subtype {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Subtype {}

impl FromStr for Subtype {
    type Err = Invalid;

    /// Takes a key, or a product name as `nvidia-smi` prints it.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let safe = text.len() <= MAX_LENGTH
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|c| is_key_char(c) || matches!(c, '_' | '-' | ' '));
        let key = if text.contains(' ') {
            Self::from_name(text)
        } else {
            Some(Self(text.into()))
        };
        match key {
            Some(key) if safe => Ok(key),
            _ => Err(Invalid(format!(
                "{text:?} is not a subtype: use letters, digits and `_-.+`, as in `H100_PCIe`"
            ))),
        }
    }
}

impl fmt::Display for Subtype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

super::serde_as_text!(Subtype, "a subtype such as \"H100_PCIe\"");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_keys() {
        for (name, key) in [
            ("NVIDIA H100 80GB HBM3", "H100_80GB_HBM3"),
            (" NVIDIA A100-SXM4-80GB ", "A100_SXM4_80GB"),
            ("../etc/X 1", "etc_X_1"),
        ] {
            assert_eq!(Subtype::from_name(name).unwrap().as_str(), key);
        }
        assert_eq!(Subtype::from_name("NVIDIA"), None);
        assert_eq!(
            Subtype::cpu("Intel(R) Xeon(R) CPU @ 2.20GHz").as_str(),
            "cpu_Intel_Xeon_CPU_2.20GHz"
        );
    }

    #[test]
    fn a_typed_key_cannot_name_a_path() {
        for text in [
            "",
            "../H100",
            "a/b",
            ".hidden",
            "-rf",
            "a\nb",
            &"x".repeat(200),
        ] {
            assert!(text.parse::<Subtype>().is_err(), "{text}");
        }
    }

    #[test]
    fn spelling_does_not_split_a_product() {
        let key = |text: &str| text.parse::<Subtype>().unwrap();
        assert_eq!(key("h100-pcie"), key("NVIDIA H100 PCIe"));
        assert_ne!(key("H100"), key("H100_PCIe"));
    }
}
