//! What a document must keep to before serde_yaml gets it.
//!
//! serde_yaml holds every event of a document first, and expands aliases as it goes. So a small file
//! could take all memory, and only a pass that keeps no event can refuse it in time.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser};

use super::Mistake;
use crate::model::text::line_at;

/// The nesting limit. A valid baseline file is five levels deep.
const MAX_DEPTH: usize = 16;
/// Aliases may add this many nodes, and ten more for each one that is written out.
const ALIAS_ALLOWANCE: usize = 100_000;

/// A mapping that has not ended yet.
#[derive(Default)]
struct Open {
    anchor: usize,
    /// The number of nodes before it, with aliases expanded.
    start: usize,
    keys: HashSet<String>,
    /// The key whose value comes next.
    key: Option<String>,
}

/// Checks that a text is one document of mappings. `on_key` gets each key that is written out, with
/// those that lead to it, and may refuse it.
pub fn check(
    text: &str,
    mut on_key: impl FnMut(&[&str]) -> Result<(), String>,
) -> Result<(), Mistake> {
    let is_marker = |line: &str| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>");
    if let Some(index) = text.lines().position(is_marker) {
        let cause = "a merge conflict marker; resolve the conflict";
        return Err(Mistake(index + 1, cause.into()));
    }
    let mut open: Vec<Open> = Vec::new();
    let mut anchor_sizes = HashMap::new();
    let (mut written, mut expanded) = (0, 0_usize);
    for parsed in Parser::new_from_str(text) {
        let (event, span) = parsed.map_err(|error| {
            let line = error.marker().line().min(text.lines().count());
            Mistake(line, format!("not valid YAML: {}", error.info()))
        })?;
        let refuse = |cause: &str| Err(Mistake(span.start.line(), cause.into()));
        let size = match &event {
            Event::Scalar(..) | Event::MappingStart(..) => 1,
            // An anchor that has not ended yet holds this alias, and would expand for ever.
            Event::Alias(anchor) => *anchor_sizes.get(anchor).unwrap_or(&usize::MAX),
            Event::SequenceStart(..) => return refuse("baselines hold keys and values, not lists"),
            Event::MappingEnd => {
                anchor_sizes.extend(open.pop().map(|it| (it.anchor, expanded - it.start)));
                if let Some(parent) = open.last_mut() {
                    parent.key = None;
                }
                continue;
            }
            _ => continue,
        };
        if open.is_empty() && written > 0 {
            return refuse("a second document; give each subtype a file");
        }
        written += 1;
        expanded = expanded.saturating_add(size);
        if expanded > ALIAS_ALLOWANCE + 11 * written {
            return refuse("its aliases expand to too many nodes");
        }
        if let Event::Scalar(_, _, anchor, _) = event {
            anchor_sizes.insert(anchor, 1);
        }
        let is_too_deep = open.len() >= MAX_DEPTH;
        match (event, open.last_mut()) {
            (Event::Scalar(key, ..), Some(mapping @ Open { key: None, .. })) => {
                if !mapping.keys.insert(key.to_string()) {
                    return refuse(&format!("duplicate key `{key}`"));
                }
                mapping.key = Some(key.into());
                let path: Vec<_> = open.iter().flat_map(|it| it.key.as_deref()).collect();
                on_key(&path).or_else(|cause| refuse(&cause))?;
            }
            (Event::MappingStart(..), Some(Open { key: None, .. })) => {
                return refuse("a key must be plain text");
            }
            (Event::MappingStart(..), _) if is_too_deep => {
                return refuse("it is nested too deeply");
            }
            (Event::MappingStart(anchor, _), _) => open.push(Open {
                anchor,
                start: expanded - 1,
                ..Open::default()
            }),
            (_, Some(mapping)) => mapping.key = mapping.key.is_none().then(String::new),
            _ => {}
        }
    }
    if written == 0 {
        let cause = "the file is empty; restore it from git, or delete it";
        return Err(Mistake(1, cause.into()));
    }
    if text.contains('*') {
        check_anchors(text)?;
    }
    Ok(())
}

/// serde_yaml can give an alias the wrong value if its anchor's name is used twice.
fn check_anchors(text: &str) -> Result<(), Mistake> {
    let anchor = regex::Regex::new(r":\s+&([\w-]+)\s").expect("a valid regex");
    let mut names = HashSet::new();
    for name in anchor.captures_iter(text).flat_map(|it| it.get(1)) {
        if !names.insert(name.as_str()) {
            let cause = format!(
                "the anchor `{}` is defined twice; rename one",
                name.as_str()
            );
            return Err(Mistake(line_at(text, name.start()), cause));
        }
    }
    Ok(())
}
