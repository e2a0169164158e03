//! Puts the causes of a Python callable's slowdown in Python's terms.

use std::collections::{BTreeMap, BTreeSet};

use super::Basis;
use crate::model::{CauseKind, Finding, Method, SlowdownCause, TracedCall};

/// One pair of traces is enough if a single cause has this share of the slowdown.
const PLAIN_SHARE: f64 = 0.8;

/// Whether a finding is of a kind that one pair of traces can explain.
pub fn may_be_plain(finding: &Finding, basis: Basis) -> bool {
    let is_of_gpu = finding.method.as_deref() == Some(Method::GPU_WORK_OF_CALL);
    basis == Basis::Call || is_of_gpu && matches!(basis, Basis::GpuTime | Basis::Count(_))
}

/// Whether the causes from one pair of traces leave no doubt.
///
/// The GPU's work is steady. A function's time is not, so it must have grown by about as much as the untraced call.
pub fn is_plain(finding: &Finding, basis: Basis, causes: &[SlowdownCause]) -> bool {
    let Some(cause) = causes.first().filter(|it| it.share >= PLAIN_SHARE) else {
        return false;
    };
    let untraced = finding.value.unwrap_or_default() - finding.baseline.unwrap_or_default();
    let growth = (cause.head - cause.base) / untraced;
    basis != Basis::Call
        || cause.is_function() && (PLAIN_SHARE..1.0 / PLAIN_SHARE).contains(&growth)
}

/// Gives each kernel its Triton config, and names the function that takes the host's time.
pub fn in_its_terms(
    mut causes: Vec<SlowdownCause>,
    base: &TracedCall,
    head: &TracedCall,
) -> Vec<SlowdownCause> {
    for cause in &mut causes {
        if cause.kind == CauseKind::Host {
            let before = |name: &str| base.functions.get(name).copied().unwrap_or_default();
            let all = head
                .functions
                .iter()
                .map(|(name, after)| (name, before(name), *after));
            if let Some((name, before, after)) = all
                .max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)))
                .filter(|it| it.2 > it.1)
            {
                (cause.name, cause.base, cause.head) = (name.clone(), before, after);
            }
        } else if let Some((before, after)) = base
            .configs
            .get(&cause.name)
            .zip(head.configs.get(&cause.name))
        {
            let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
            let differing = Vec::from_iter(
                names
                    .into_iter()
                    .filter(|it| before.get(*it) != after.get(*it)),
            );
            let shown = |config: &BTreeMap<String, String>| {
                let item = |name: &&String| {
                    format!(
                        "{name}={}",
                        config.get(*name).map_or("default", String::as_str)
                    )
                };
                Vec::from_iter(differing.iter().map(item)).join(" ")
            };
            cause.changes.config = (!differing.is_empty()).then(|| [shown(before), shown(after)]);
        }
    }
    causes
}
