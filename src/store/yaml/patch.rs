//! Changes a document's text as little as it takes to turn one value into another.

use std::collections::HashSet;
use std::ops::Range;

use serde_yaml::Value;

use super::layout::{self, children};
use super::outline::{Kind, Node};

/// What to do with aliases whose values stay the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aliases {
    /// Leaves aliases in place, which is correct unless their anchors change.
    Keep,
    /// Writes out each alias's value, which is always correct.
    Expand,
}

/// Edits `text`, which has the outline `root` and the contents `old`, so that it holds `new`.
pub fn patch(text: &str, root: &Node, old: &Value, new: &Value, aliases: Aliases) -> String {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut editor = Editor {
        text,
        newline,
        aliases,
        splices: Vec::new(),
    };
    editor.value(None, root, Some(old), new, 0);
    // The sort is stable, so that of two insertions at one place, the inner mapping's comes first.
    editor
        .splices
        .sort_by_key(|(range, _)| (range.start, range.end));
    let mut out = String::with_capacity(text.len());
    let mut done = 0;
    for (range, replacement) in editor.splices {
        out += &text[done..range.start.max(done)];
        out += &replacement;
        done = done.max(range.end);
    }
    out + &text[done..]
}

struct Editor<'a> {
    text: &'a str,
    newline: &'a str,
    aliases: Aliases,
    splices: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    /// Edits `node`, which `depth` keys lead to, from `old` to `new`. `key` is the last of those, if it is in a block mapping.
    fn value(
        &mut self,
        key: Option<&Node>,
        node: &Node,
        old: Option<&Value>,
        new: &Value,
        depth: usize,
    ) {
        let unchanged = old == Some(new);
        if unchanged && (self.aliases == Aliases::Keep || matches!(node.kind, Kind::Scalar(_))) {
            return;
        }
        let had = |name: &str| old?.get(name);
        let gone = |key: &Node| had(key.text()).is_some() && new.get(key.text()).is_none();
        let in_block = matches!(node.kind, Kind::Block(_));
        let editable = match &node.kind {
            Kind::Block(_) => children(new).next().is_some(),
            // Taking a key out of braces means minding commas; writing them anew is simpler.
            Kind::Flow(entries) => new.is_mapping() && !entries.iter().any(|(key, _)| gone(key)),
            Kind::Scalar(_) | Kind::Alias => false,
        };
        let Some((last_key, last_value)) = node.entries().last().filter(|_| editable) else {
            return self.replace(key, node, new, depth);
        };

        for (key, value) in node.entries() {
            let name = key.text();
            if let Some(child) = new.get(name) {
                self.value(in_block.then_some(key), value, had(name), child, depth + 1);
            } else if gone(key) {
                let end = self.line_end(key.span.end.max(value.span.end));
                let start = self.previous_line_end(key.span.start);
                self.splices.push((start..end, String::new()));
            }
        }
        let written: HashSet<&str> = node.entries().iter().map(|(key, _)| key.text()).collect();
        // A key that the text omits is not added if its value is unchanged.
        let added = children(new)
            .filter(|(name, child)| !written.contains(name) && had(name) != Some(child));
        let end = last_key.span.end.max(last_value.span.end);
        let (at, text) = if in_block {
            let start = self.line_start(last_key);
            let lines =
                added.map(|(name, child)| layout::block_entry(name, child, depth + 1, &start));
            (self.line_end(end), lines.collect())
        } else {
            let entries = added.map(|(name, child)| layout::inline_entry(name, child));
            (end, entries.map(|entry| format!(", {entry}")).collect())
        };
        self.splices.push((at..at, text));
    }

    fn replace(&mut self, key: Option<&Node>, node: &Node, new: &Value, depth: usize) {
        let spans_lines = matches!(node.kind, Kind::Block(_)) || layout::is_block(new, depth);
        let splice = match key {
            Some(key) if spans_lines || node.span.is_empty() => {
                let colon =
                    key.span.end + self.text[key.span.end..].find(':').map_or(0, |at| at + 1);
                let text = layout::after_colon(new, depth, &self.line_start(key));
                (colon..colon.max(node.span.end), text)
            }
            _ => (node.span.clone(), layout::inline(new)),
        };
        self.splices.push(splice);
    }

    /// A newline, and the indentation of a key's line.
    fn line_start(&self, key: &Node) -> String {
        let line = self.text[..key.span.start].rsplit('\n').next();
        let spaces = line.unwrap_or_default().split(|c| c != ' ').next();
        format!("{}{}", self.newline, spaces.unwrap_or_default())
    }

    /// Where the line that holds `at` ends, before its newline.
    fn line_end(&self, at: usize) -> usize {
        self.text[at..]
            .find(['\r', '\n'])
            .map_or(self.text.len(), |length| at + length)
    }

    fn previous_line_end(&self, at: usize) -> usize {
        let before = &self.text[..self.text[..at].rfind('\n').unwrap_or(0)];
        before.strip_suffix('\r').unwrap_or(before).len()
    }
}
