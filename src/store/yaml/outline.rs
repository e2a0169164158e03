//! Where each node of a document lies in its text.

use std::ops::Range;

use saphyr_parser::{Event, Parser, Span, StrInput};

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

/// Finds the nodes of a text that [`check`](super::limits::check) has accepted.
pub fn outline(text: &str) -> Option<Node> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        text,
        offsets: (!text.is_ascii())
            .then(|| text.char_indices().map(|(offset, _)| offset).collect()),
    };
    loop {
        match reader.next()? {
            (Event::StreamStart | Event::DocumentStart(_), _) => {}
            first => return reader.node(first),
        }
    }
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
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<(Event<'a>, Span)> {
        self.parser.next_event()?.ok()
    }

    fn bytes(&self, span: Span) -> Range<usize> {
        let byte = |index: usize| match &self.offsets {
            Some(offsets) => offsets.get(index).copied().unwrap_or(self.text.len()),
            None => index.min(self.text.len()),
        };
        byte(span.start.index())..byte(span.end.index())
    }

    fn node(&mut self, (event, span): (Event<'a>, Span)) -> Option<Node> {
        let line = span.start.line();
        let mut span = self.bytes(span);
        let kind = match event {
            Event::Scalar(text, ..) => {
                span.end =
                    quoted_length(&self.text[span.clone()]).map_or(span.end, |n| span.start + n);
                Kind::Scalar(text.into())
            }
            Event::Alias(_) => Kind::Alias,
            Event::MappingStart(..) => {
                let (entries, closing) = self.entries()?;
                if self.text[span.start..].starts_with('{') {
                    span.end = closing + 1;
                    Kind::Flow(entries)
                } else {
                    span.end = entries
                        .last()
                        .map_or(span.end, |(key, value)| key.span.end.max(value.span.end));
                    Kind::Block(entries)
                }
            }
            _ => return None,
        };
        Some(Node { span, line, kind })
    }

    /// A mapping's entries, and the offset at which it ends.
    fn entries(&mut self) -> Option<(Vec<(Node, Node)>, usize)> {
        let mut entries = Vec::new();
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, span) => {
                    entries.shrink_to_fit();
                    return Some((entries, self.bytes(span).start));
                }
                first => self.node(first)?,
            };
            let first = self.next()?;
            entries.push((key, self.node(first)?));
        }
    }
}
