//! Lays serde_yaml's values out as a baseline file has them: a line for each metric.
//!
//! serde_yaml's own emitter gives every field a line, which would make a review ten times as long.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_yaml::Value;

/// A mapping that this many keys lead to is written on one line.
const FLOW_DEPTH: usize = 3;

/// A mapping's keys and values. Any other value has none.
pub fn children(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let entries = value.as_mapping().into_iter().flatten();
    entries.map(|(key, child)| (key.as_str().unwrap_or_default(), child))
}

/// Whether a value that `depth` keys lead to gets a line for each of its own keys.
pub fn is_block(value: &Value, depth: usize) -> bool {
    depth < FLOW_DEPTH && children(value).next().is_some()
}

/// A value on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::Mapping(_) => {
            let entries = children(value).map(|(key, child)| inline_entry(key, child));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        Value::String(text) => quoted(text).into(),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        _ => "null".into(),
    }
}

/// `key: value` on one line.
pub fn inline_entry(key: &str, value: &Value) -> String {
    format!("{}: {}", as_key(key, " "), inline(value))
}

/// `key: value` in a block mapping. Each line starts with `line_start`, which is a newline and the indentation.
pub fn block_entry(key: &str, value: &Value, depth: usize, line_start: &str) -> String {
    let (key, value) = (
        as_key(key, line_start),
        after_colon(value, depth, line_start),
    );
    format!("{line_start}{key}:{value}")
}

/// What follows the colon in [`block_entry`].
pub fn after_colon(value: &Value, depth: usize, line_start: &str) -> String {
    if !is_block(value, depth) {
        return format!(" {}", inline(value));
    }
    let line_start = format!("{line_start}  ");
    children(value)
        .map(|(key, child)| block_entry(key, child, depth + 1, &line_start))
        .collect()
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
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        let (name, quantity) = (r"[\p{L}_]([\w +./=-]*[\w+./=-])?", r"[0-9.]+(%| MHz)");
        Regex::new(&format!("^({name}|{quantity})$")).expect("a valid regex")
    });
    const WORDS: [&str; 11] = [
        "null", "true", "false", "yes", "no", "on", "off", "y", "n", "nan", "inf",
    ];
    if PLAIN.is_match(text) && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text)) {
        return text.into();
    }
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() || "\u{2028}\u{2029}\u{FEFF}\u{FFFE}\u{FFFF}".contains(c) => {
            format!("\\u{:04X}", u32::from(c))
        }
        _ => c.into(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escaped))).into()
}
