//! A document's events, with aliases expanded, and with the checks that a YAML parser leaves out.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::Mistake;

/// The nesting limit. A valid baseline file is five levels deep.
const MAX_DEPTH: usize = 16;
/// Aliases may add this many events, and ten more for each one that is written out.
const ALIAS_ALLOWANCE: usize = 100_000;

/// What a baseline file is made of.
#[derive(Debug, Clone)]
pub enum Item<'a> {
    /// A scalar, with its quotes and escapes resolved.
    Scalar {
        text: Cow<'a, str>,
        /// Whether it has no quotes, so that it may be a number or null.
        is_plain: bool,
    },
    MappingStart,
    MappingEnd,
}

/// The items of one document.
pub struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// The line of the last item. The items that an alias stands for have the alias's.
    pub line: usize,
    depth: usize,
    /// The items that lie within an anchor.
    anchored: Vec<Item<'a>>,
    /// Where the items of each finished anchor are in `anchored`.
    anchors: HashMap<usize, Range<usize>>,
    /// The id, depth and first item of each anchor that has not ended.
    open_anchors: Vec<(usize, usize, usize)>,
    /// The items of an alias that are still to come.
    replay: Range<usize>,
    written: usize,
    expanded: usize,
}

impl<'a> Events<'a> {
    /// Starts at the top of a text.
    pub fn new(text: &'a str) -> Result<Self, Mistake> {
        let is_marker = |line: &str| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>");
        if let Some(index) = text.lines().position(is_marker) {
            return Err(Mistake(
                index + 1,
                "a merge conflict marker; resolve the conflict".into(),
            ));
        }
        Ok(Self {
            parser: Parser::new_from_str(text),
            text,
            line: 1,
            depth: 0,
            anchored: Vec::new(),
            anchors: HashMap::new(),
            open_anchors: Vec::new(),
            replay: 0..0,
            written: 0,
            expanded: 0,
        })
    }

    /// The next item, or `None` at the end of the text.
    pub fn next(&mut self) -> Result<Option<Item<'a>>, Mistake> {
        let Some((item, anchor)) = self.next_with_anchor()? else {
            return Ok(None);
        };
        if anchor != 0 {
            self.open_anchors
                .push((anchor, self.depth, self.anchored.len()));
        }
        match item {
            Item::MappingStart if self.depth >= MAX_DEPTH => {
                return self.refuse("it is nested too deeply");
            }
            Item::MappingStart => self.depth += 1,
            Item::MappingEnd => self.depth -= 1,
            Item::Scalar { .. } => {}
        }
        if let Some(&(anchor, depth, start)) = self.open_anchors.last() {
            self.anchored.push(item.clone());
            if depth == self.depth {
                self.anchors.insert(anchor, start..self.anchored.len());
                self.open_anchors.pop();
            }
        }
        Ok(Some(item))
    }

    /// The next item, and the id of its anchor, which is 0 if it has none.
    fn next_with_anchor(&mut self) -> Result<Option<(Item<'a>, usize)>, Mistake> {
        loop {
            if let Some(index) = self.replay.next() {
                return Ok(Some((self.anchored[index].clone(), 0)));
            }
            let Some(parsed) = self.parser.next_event() else {
                return Ok(None);
            };
            let (event, span) = parsed.map_err(|error| {
                let line = error.marker().line().min(self.text.lines().count());
                Mistake(line, format!("not valid YAML: {}", error.info()))
            })?;
            self.line = span.start.line();
            self.written += 1;
            match event {
                Event::Scalar(text, style, anchor, _) => {
                    let is_plain = style == ScalarStyle::Plain;
                    return Ok(Some((Item::Scalar { text, is_plain }, anchor)));
                }
                Event::MappingStart(anchor, _) => return Ok(Some((Item::MappingStart, anchor))),
                Event::MappingEnd => return Ok(Some((Item::MappingEnd, 0))),
                Event::Alias(anchor) => {
                    // An anchor that has not ended yet holds this alias, and would expand for ever.
                    self.replay = self.anchors.get(&anchor).cloned().unwrap_or(0..usize::MAX);
                    self.expanded = self.expanded.saturating_add(self.replay.len());
                    if self.expanded > ALIAS_ALLOWANCE + 10 * self.written {
                        return self.refuse("its aliases expand to too many nodes");
                    }
                }
                Event::SequenceStart(..) => {
                    return self.refuse("baselines hold keys and values, not lists");
                }
                _ => {}
            }
        }
    }

    fn refuse<T>(&self, cause: &str) -> Result<T, Mistake> {
        Err(Mistake(self.line, cause.into()))
    }
}
