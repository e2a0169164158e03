//! Puts the causes of a Python callable's slowdown in Python's terms.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{CauseKind, SlowdownCause, TracedCall};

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
