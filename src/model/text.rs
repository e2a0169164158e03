//! Small text tools shared by the readers and the renderers.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::Invalid;

/// Decodes UTF-8, or whatever a byte-order mark names, and drops a terminal's colour codes.
///
/// Invalid bytes become U+FFFD, since a stray byte in a program's log is no reason to give up.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    without_colour(text)
}

/// Decodes like [`decode_lossy`], but rejects invalid bytes. This is for files such as a config.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Invalid> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    if had_errors {
        return Err(not_utf8(&text));
    }
    Ok(without_colour(text))
}

/// The error for a text from [`decode_lossy`] whose invalid bytes matter.
pub fn not_utf8(text: &str) -> Invalid {
    let line = line_at(text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
    Invalid(format!(
        "line {line} is not valid UTF-8; save the file as UTF-8"
    ))
}

fn without_colour(text: Cow<'_, str>) -> Cow<'_, str> {
    if memchr::memchr(0x1b, text.as_bytes()).is_some() {
        anstream::adapter::strip_str(&text).to_string().into()
    } else {
        text
    }
}

/// The line, counted from 1, that holds a byte offset.
pub fn line_at(text: impl AsRef<[u8]>, offset: usize) -> usize {
    1 + text
        .as_ref()
        .iter()
        .take(offset)
        .filter(|&&byte| byte == b'\n')
        .count()
}

/// Escapes control characters, so that a user's text cannot control a terminal or start a new line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if c.is_control() {
                c.escape_default().to_string()
            } else {
                c.into()
            }
        })
        .collect()
}

/// The known word that `typed` most resembles, if any is close.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    // Jaro similarity misses a single typo in a three-letter word.
    let slip = |word: &str| {
        if word.len() > 2 && strsim::osa_distance(&typed, word) == 1 {
            0.8
        } else {
            0.0
        }
    };
    let score = |word: String| strsim::jaro_winkler(&typed, &word).max(slip(&word));
    let scored = known
        .into_iter()
        .map(|word| (score(word.to_lowercase()), word));
    scored
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}

/// A message for a word that is not among the known ones.
pub fn unknown<'a>(what: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: IndexSet<&str> = known.into_iter().collect();
    match nearest(typed, known.iter().copied()) {
        Some(word) => format!("unknown {what} `{typed}`; did you mean `{word}`?"),
        None if known.is_empty() => format!("unknown {what} `{typed}`; there are none"),
        None => format!(
            "unknown {what} `{typed}`; known: {}",
            Vec::from_iter(known).join(", ")
        ),
    }
}

/// At most `most` characters of a text, with an ellipsis in place of its middle.
pub fn clipped(text: &str, most: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= most {
        return text.into();
    }
    let (head, tail) = (
        text.chars().take(most / 2),
        text.chars().skip(length - (most - 1) / 2),
    );
    head.chain(['…']).chain(tail).collect()
}

/// A full commit id as people quote it. Any other name stays whole.
pub fn short_commit(name: &str) -> &str {
    if is_commit(name) { &name[..12] } else { name }
}

/// Whether a text is a full commit id.
pub fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Turns serde's list of expected keys or variants into a suggestion, where one is close.
pub fn with_suggestion(message: &str) -> String {
    let message = message.replacen("unknown field `", "unknown key `", 1);
    let Some(start) = message
        .find("unknown key `")
        .or_else(|| message.find("unknown variant `"))
    else {
        return message;
    };
    let mut quoted = message[start..].split('`').skip(1).step_by(2);
    match (
        quoted.next().and_then(|typed| nearest(typed, quoted)),
        message.split_once(", expected"),
    ) {
        (Some(word), Some((problem, _))) => format!("{problem}; did you mean `{word}`?"),
        _ => message,
    }
}

/// Rounds to a number of significant digits.
pub fn round_to(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits.saturating_sub(1))
        .parse()
        .unwrap_or(value)
}

/// "1 run", "2 runs".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// FNV-1a. Its values are stored in baselines, so it must never change; std's hasher may.
pub fn stable_hash(bytes: impl AsRef<[u8]>) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.as_ref().iter().fold(0xcbf2_9ce4_8422_2325, step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_marked_files() {
        assert_eq!(decode(b"\xEF\xBB\xBFa: 1").unwrap(), "a: 1");
        assert_eq!(decode(b"\xFF\xFE\xB5\0s\0").unwrap(), "µs");
        assert_eq!(decode(b"\xFE\xFF\0\xB5\0s").unwrap(), "µs");
        assert!(decode(b"\xFF\xFEa").is_err());
        assert!(decode(b"a\n\xB5s").unwrap_err().0.contains("line 2"));
    }

    #[test]
    fn suggests_only_what_is_close() {
        let message =
            |key| format!("unknown field `{key}`, expected one of `threshold`, `max_runs`");
        assert_eq!(
            with_suggestion(&message("treshold")),
            "unknown key `treshold`; did you mean `threshold`?"
        );
        assert!(with_suggestion(&message("zzz")).ends_with("`threshold`, `max_runs`"));
    }

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(printable("a\x1b[2J\nµ"), "a\\u{1b}[2J\\nµ");
    }

    #[test]
    fn the_hash_is_fnv_1a() {
        assert_eq!(stable_hash("a"), 0xaf63_dc4c_8601_ec8c);
    }
}
