//! What a harness says it ran. Figures of different workloads are never pooled or compared.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Invalid;

/// Token counts may differ by this fraction: prompts are drawn at random, and a model ends its own answers.
const TOKEN_TOLERANCE: f64 = 0.1;

/// The settings that define a result's workload and are not in its id, as `name=value, name=value`.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkloadFacts(Arc<str>);

impl WorkloadFacts {
    /// Collects the facts that have a value, if there are any.
    pub fn of<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Option<Self> {
        let mut written = Vec::new();
        for (name, value) in facts {
            if let Some(value) = value {
                written.push(format!("{name}={}", value.replace(',', ";").trim()));
            }
        }
        (!written.is_empty()).then(|| Self(written.join(", ").into()))
    }

    /// The same without the facts of these names.
    pub fn without(self, names: &[String]) -> Option<Self> {
        if names.is_empty() {
            return Some(self);
        }
        let kept = self
            .facts()
            .filter(|(name, _)| !names.iter().any(|it| it.eq_ignore_ascii_case(name)));
        Self::of(kept.map(|(name, value)| (name, Some(value.into()))))
    }

    /// The name and the value of each.
    pub fn facts(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.split(',').filter_map(|fact| fact.split_once('='));
        pairs.map(|(name, value)| (name.trim(), value.trim()))
    }

    /// How two workloads differ, as `ranks 8 against 4`. A fact that only one of them has is no difference.
    pub fn difference(ours: &Option<Self>, theirs: &Option<Self>) -> Option<String> {
        let (ours, theirs) = (ours.as_ref()?, theirs.as_ref()?);
        if ours == theirs {
            return None;
        }
        let mut differences = Vec::new();
        for (name, value) in ours.facts() {
            if let Some((_, other)) = theirs.facts().find(|(other, _)| *other == name)
                && !agree(name, value, other)
            {
                differences.push(format!("{name} {value} against {other}"));
            }
        }
        (!differences.is_empty()).then(|| differences.join(", "))
    }
}

fn agree(name: &str, a: &str, b: &str) -> bool {
    match (a.parse::<f64>(), b.parse::<f64>()) {
        _ if a == b => true,
        (Ok(a), Ok(b)) if name.ends_with("_tokens") => (a - b).abs() <= TOKEN_TOLERANCE * a.max(b),
        (Ok(a), Ok(b)) => a == b,
        _ => false,
    }
}

impl FromStr for WorkloadFacts {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.split(',').all(|fact| fact.contains('=')) {
            Ok(Self(text.into()))
        } else {
            Err(Invalid(format!(
                "{text:.80?} is not a workload; write it like \"requests=200, tp=2\""
            )))
        }
    }
}

impl fmt::Display for WorkloadFacts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

super::serde_as_text!(WorkloadFacts, "a workload such as \"requests=200, tp=2\"");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_shared_facts_differ_and_token_counts_may_vary() {
        for (ours, theirs, expected) in [
            ("tp=2, pp=1", "tp=2", None),
            ("tp=2", "tp=2.0, model=a", None),
            ("output_tokens=1000", "output_tokens=1080", None),
            (
                "requests=199",
                "requests=200",
                Some("requests 199 against 200"),
            ),
            (
                "tp=4, output_tokens=500",
                "output_tokens=1000, tp=2",
                Some("tp 4 against 2, output_tokens 500 against 1000"),
            ),
        ] {
            let found = WorkloadFacts::difference(&ours.parse().ok(), &theirs.parse().ok());
            assert_eq!(found.as_deref(), expected, "{ours}");
        }
        assert_eq!(WorkloadFacts::difference(&"tp=2".parse().ok(), &None), None);
        assert!("two GPUs".parse::<WorkloadFacts>().is_err());
    }
}
