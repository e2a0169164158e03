//! Changes a document's text as little as it takes to turn one tree into another.

use std::collections::HashSet;
use std::ops::Range;

use super::outline::{Kind, Node};
use super::tree::Tree;

/// What to do with aliases whose values stay the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aliases {
    /// Leaves aliases in place, which is correct unless their anchors change.
    Keep,
    /// Writes out each alias's value, which is always correct.
    Expand,
}

/// Edits `text`, which has the outline `root` and the contents `old`, so that it holds `new`.
pub fn patch(text: &str, root: &Node, old: &Tree, new: &Tree, aliases: Aliases) -> String {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut editor = Editor {
        text,
        newline,
        aliases,
        splices: Vec::new(),
    };
    editor.value(None, root, Some(old), new);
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
    /// Edits `node` from `old` to `new`. `key` is the node's key, if that is in a block mapping.
    fn value(&mut self, key: Option<&Node>, node: &Node, old: Option<&Tree>, new: &Tree) {
        let unchanged = old == Some(new);
        if unchanged && (self.aliases == Aliases::Keep || matches!(node.kind, Kind::Scalar(_))) {
            return;
        }
        let had = |name: &str| {
            old.and_then(Tree::children)
                .and_then(|children| children.get(name))
        };
        let gone = |key: &Node| {
            had(key.text()).is_some() && new.children().is_some_and(|c| !c.contains_key(key.text()))
        };
        let in_block = matches!(node.kind, Kind::Block(_));
        let editable = match &node.kind {
            Kind::Block(_) => new.children().is_some_and(|children| !children.is_empty()),
            // Taking a key out of braces means minding commas; writing them anew is simpler.
            Kind::Flow(entries) => !entries.is_empty() && !entries.iter().any(|(key, _)| gone(key)),
            Kind::Scalar(_) | Kind::Alias => false,
        };
        if !editable {
            return self.replace(key, node, new);
        }
        let (Some(children), Some((last_key, last_value))) =
            (new.children(), node.entries().last())
        else {
            return self.replace(key, node, new);
        };

        for (key, value) in node.entries() {
            match children.get(key.text()) {
                Some(child) => self.value(in_block.then_some(key), value, had(key.text()), child),
                None if gone(key) => {
                    let end = self.line_end(key.span.end.max(value.span.end));
                    self.splices
                        .push((self.previous_line_end(key.span.start)..end, String::new()));
                }
                None => {}
            }
        }
        let written: HashSet<&str> = node.entries().iter().map(|(key, _)| key.text()).collect();
        // A key that the text omits is not added if its value is unchanged.
        let added = children
            .iter()
            .filter(|(name, child)| !written.contains(name.as_str()) && had(name) != Some(child));
        let end = last_key.span.end.max(last_value.span.end);
        let (at, text) = if in_block {
            let indent = self.column(last_key.span.start);
            (
                self.line_end(end),
                added
                    .map(|(name, child)| child.lines_after(name, indent, self.newline))
                    .collect(),
            )
        } else {
            (
                end,
                added
                    .map(|(name, child)| format!(", {}", child.inline_after(name)))
                    .collect(),
            )
        };
        self.splices.push((at..at, text));
    }

    fn replace(&mut self, key: Option<&Node>, node: &Node, new: &Tree) {
        let spans_lines = matches!(node.kind, Kind::Block(_)) || matches!(new, Tree::Block(_));
        let splice = match key {
            Some(key) if spans_lines || node.span.is_empty() => {
                let colon =
                    key.span.end + self.text[key.span.end..].find(':').map_or(0, |at| at + 1);
                (
                    colon..colon.max(node.span.end),
                    new.after_colon(self.column(key.span.start), self.newline),
                )
            }
            _ => (node.span.clone(), new.inline()),
        };
        self.splices.push(splice);
    }

    fn column(&self, at: usize) -> usize {
        let start = self.text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        self.text[start..at]
            .bytes()
            .take_while(|&byte| byte == b' ')
            .count()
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
