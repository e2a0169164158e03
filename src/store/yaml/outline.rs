//! The shape of a document, and the checks that serde_yaml leaves out.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use saphyr_parser::{Event, Parser, Span, StrInput};

use super::Mistake;

/// The nesting limit. A valid baseline file is five levels deep.
const MAX_DEPTH: usize = 16;
/// Aliases may add this many nodes, and ten more for each one that is written out.
const ALIAS_ALLOWANCE: usize = 100_000;

/// A node and its place in the text.
#[derive(Debug)]
pub struct Node {
    /// The node's byte range. A block mapping ends with its last value.
    pub span: Range<usize>,
    /// The node's first line, counted from 1.
    pub line: usize,
    /// The node's kind and contents.
    pub kind: Kind,
}

/// The kinds of node that a baseline file can hold.
#[derive(Debug)]
pub enum Kind {
    /// A scalar, with its quotes and escapes resolved.
    Scalar(Box<str>),
    /// An alias, written `*name`.
    Alias,
    /// Keys and values, on lines of their own.
    Block(Vec<(Node, Node)>),
    /// Keys and values in braces.
    Flow(Vec<(Node, Node)>),
}

impl Node {
    /// A scalar's text; empty for any other node.
    pub fn text(&self) -> &str {
        if let Kind::Scalar(text) = &self.kind {
            text
        } else {
            ""
        }
    }

    /// A mapping's keys and values; none for any other node.
    pub fn entries(&self) -> &[(Node, Node)] {
        if let Kind::Block(entries) | Kind::Flow(entries) = &self.kind {
            entries
        } else {
            &[]
        }
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()
            .iter()
            .find(|(name, _)| name.text() == key)
            .map(|(_, value)| value)
    }

    /// The line of a path of keys, or of as much of it as is there.
    pub fn line_of(&self, path: &[&str]) -> usize {
        let step = path
            .split_first()
            .and_then(|(key, rest)| Some((self.get(key)?, rest)));
        step.map_or(self.line, |(child, rest)| child.line_of(rest))
    }
}

/// Parses one document, refusing duplicate keys, deep nesting and alias bombs.
pub fn outline(text: &str) -> Result<Node, Mistake> {
    if let Some(index) = text
        .lines()
        .position(|line| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>"))
    {
        return Err(Mistake(
            index + 1,
            "a merge conflict marker; resolve the conflict".into(),
        ));
    }
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        text,
        offsets: (!text.is_ascii())
            .then(|| text.char_indices().map(|(offset, _)| offset).collect()),
        anchors: HashMap::new(),
        written: 0,
        expanded: 0,
    };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (_, span) if root.is_some() => {
                return Err(Mistake(
                    span.start.line(),
                    "a second document; give each subtype a file".into(),
                ));
            }
            first => root = Some(reader.node(first, 0)?),
        }
    }
    root.ok_or_else(|| {
        Mistake(
            1,
            "the file is empty; restore it from git, or delete it".into(),
        )
    })
}

/// The length of the quoted scalar that starts `text`. The parser's span runs on over spaces and comments.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = *text
        .as_bytes()
        .first()
        .filter(|byte| matches!(byte, b'"' | b'\''))?;
    let mut at = 1;
    loop {
        match (quote, text.as_bytes().get(at..)?) {
            (b'"', [b'\\', ..]) | (b'\'', [b'\'', b'\'', ..]) => at += 2,
            (_, [byte, ..]) if *byte == quote => return Some(at + 1),
            _ => at += 1,
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// The byte offset of each character, since the parser counts characters. It is `None` for
    /// ASCII text, where the two are equal.
    offsets: Option<Vec<usize>>,
    /// How many nodes each anchor stands for.
    anchors: HashMap<usize, usize>,
    written: usize,
    expanded: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Mistake> {
        let event = self
            .parser
            .next_event()
            .unwrap_or(Ok((Event::StreamEnd, Span::default())));
        event.map_err(|error| {
            let line = error.marker().line().min(self.text.lines().count());
            Mistake(line, format!("not valid YAML: {}", error.info()))
        })
    }

    fn bytes(&self, span: Span) -> Range<usize> {
        let byte = |index: usize| match &self.offsets {
            Some(offsets) => offsets.get(index).copied().unwrap_or(self.text.len()),
            None => index.min(self.text.len()),
        };
        byte(span.start.index())..byte(span.end.index())
    }

    fn node(&mut self, (event, span): (Event<'a>, Span), depth: usize) -> Result<Node, Mistake> {
        let line = span.start.line();
        let mut span = self.bytes(span);
        let before = self.expanded;
        let mistake = |cause: &str| Err(Mistake(line, cause.into()));
        self.written += 1;
        self.expanded += 1;
        let (kind, anchor) = match event {
            Event::Scalar(text, _, anchor, _) => {
                span.end =
                    quoted_length(&self.text[span.clone()]).map_or(span.end, |n| span.start + n);
                (Kind::Scalar(text.into()), anchor)
            }
            Event::Alias(anchor) => {
                // An anchor that has not ended yet holds this alias, and would expand for ever.
                self.expanded = self
                    .expanded
                    .saturating_add(*self.anchors.get(&anchor).unwrap_or(&usize::MAX));
                if self.expanded > ALIAS_ALLOWANCE + 10 * self.written {
                    return mistake("its aliases expand to too many nodes");
                }
                (Kind::Alias, 0)
            }
            Event::MappingStart(..) if depth >= MAX_DEPTH => {
                return mistake("it is nested too deeply");
            }
            Event::MappingStart(anchor, _) => {
                let (entries, closing) = self.entries(depth)?;
                if self.text[span.start..].starts_with('{') {
                    span.end = closing + 1;
                    (Kind::Flow(entries), anchor)
                } else {
                    span.end = entries
                        .last()
                        .map_or(span.end, |(key, value)| key.span.end.max(value.span.end));
                    (Kind::Block(entries), anchor)
                }
            }
            _ => return mistake("baselines hold keys and values, not lists"),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, self.expanded - before);
        }
        Ok(Node { span, line, kind })
    }

    /// A mapping's entries, and the offset at which it ends.
    fn entries(&mut self, depth: usize) -> Result<(Vec<(Node, Node)>, usize), Mistake> {
        let mut entries = Vec::new();
        let end = loop {
            match self.next()? {
                (Event::MappingEnd, span) => break self.bytes(span).start,
                key => {
                    let key = self.node(key, depth + 1)?;
                    if !matches!(key.kind, Kind::Scalar(_)) {
                        return Err(Mistake(key.line, "a key must be plain text".into()));
                    }
                    let value = self.next()?;
                    entries.push((key, self.node(value, depth + 1)?));
                }
            }
        };
        let mut seen = HashSet::new();
        for (key, _) in &entries {
            let is_new = seen.insert(key.text());
            if !is_new {
                return Err(Mistake(key.line, format!("duplicate key `{}`", key.text())));
            }
        }
        entries.shrink_to_fit();
        Ok((entries, end))
    }
}
