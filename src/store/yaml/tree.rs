//! A document to be written.

use std::borrow::Cow;
use std::fmt::Write;

use indexmap::IndexMap;

/// A line of a baseline file is seldom longer than this.
const USUAL_LINE_BYTES: usize = 128;

/// A node with its style.
#[derive(Debug, Clone, PartialEq)]
pub enum Tree {
    /// A scalar that is already written as YAML, with any quotes it needs.
    Scalar(String),
    /// A mapping with one key on each line.
    Block(IndexMap<String, Tree>),
    /// A mapping on one line, in braces.
    Flow(IndexMap<String, Tree>),
}

impl Tree {
    /// Makes a string scalar, quoted if necessary.
    pub fn text(text: impl ToString) -> Self {
        Self::Scalar(quoted(&text.to_string()).into_owned())
    }

    /// A number, or something else that needs no quotes, such as `5%` or `null`.
    pub fn plain(value: impl ToString) -> Self {
        Self::Scalar(value.to_string())
    }

    /// A one-line mapping of the fields that have values.
    pub fn fields<const N: usize>(fields: [(&str, Option<Self>); N]) -> Self {
        let mut children = IndexMap::with_capacity(N);
        for (key, value) in fields {
            if let Some(value) = value {
                children.insert(key.into(), value);
            }
        }
        Self::Flow(children)
    }

    /// A mapping's children.
    pub fn children(&self) -> Option<&IndexMap<String, Self>> {
        match self {
            Self::Block(children) | Self::Flow(children) => Some(children),
            Self::Scalar(_) => None,
        }
    }

    /// Renders the node on one line.
    pub fn inline(&self) -> String {
        let mut line = String::with_capacity(USUAL_LINE_BYTES);
        self.append_inline(&mut line);
        line
    }

    fn append_inline(&self, line: &mut String) {
        match self {
            Self::Scalar(text) => line.push_str(text),
            Self::Block(children) | Self::Flow(children) => {
                line.push('{');
                for (index, (key, value)) in children.iter().enumerate() {
                    if index > 0 {
                        line.push_str(", ");
                    }
                    line.push_str(&as_key(key, " "));
                    line.push_str(": ");
                    value.append_inline(line);
                }
                line.push('}');
            }
        }
    }

    /// `key: value` on one line.
    pub fn inline_after(&self, key: &str) -> String {
        format!("{}: {}", as_key(key, " "), self.inline())
    }

    /// `key: value` for a block mapping at `indent`. Each line starts with a newline; none ends with one.
    pub fn lines_after(&self, key: &str, indent: usize, newline: &str) -> String {
        key_line(key, indent, newline) + &self.after_colon(indent, newline)
    }

    /// What follows the colon of a key at `indent`.
    pub fn after_colon(&self, indent: usize, newline: &str) -> String {
        match self {
            Self::Block(children) if !children.is_empty() => children
                .iter()
                .map(|(key, value)| value.lines_after(key, indent + 2, newline))
                .collect(),
            _ => format!(" {}", self.inline()),
        }
    }
}

/// A newline, and then a key of a block mapping at `indent`, up to its colon.
pub fn key_line(key: &str, indent: usize, newline: &str) -> String {
    let start = format!("{newline}{:indent$}", "");
    format!("{start}{}:", as_key(key, &start))
}

/// Renders a key, in the explicit `? key` form if it is long. YAML looks only 1,024 bytes ahead for
/// a key's colon, and the names of C++ templates can be longer.
fn as_key<'a>(text: &'a str, before_colon: &str) -> Cow<'a, str> {
    let key = quoted(text);
    if key.len() > 1000 {
        format!("? {key}{before_colon}").into()
    } else {
        key
    }
}

/// Quotes any text that some YAML parser could take for something else.
fn quoted(text: &str) -> Cow<'_, str> {
    const WORDS: [&str; 11] = [
        "null", "true", "false", "yes", "no", "on", "off", "y", "n", "nan", "inf",
    ];
    let plain = text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && !text.ends_with(' ')
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || " _-+./=".contains(c))
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if plain {
        return text.into();
    }
    let mut out = String::from('"');
    for c in text.chars() {
        let needs_code = c.is_control()
            || matches!(
                c,
                '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}'
            );
        if matches!(c, '"' | '\\') {
            out.extend(['\\', c]);
        } else if needs_code {
            write!(out, "\\u{:04X}", u32::from(c)).expect("writing to a string");
        } else {
            out.push(c);
        }
    }
    (out + "\"").into()
}
