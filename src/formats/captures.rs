//! The numbers that a regex captures in a log: whether each is whole, and what its comma means.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::number::spelt;
use crate::model::{Decimal, Pattern};

const MARKS: [Decimal; 2] = [Decimal::Point, Decimal::Comma];
/// What may stand between the digits of one number.
const SEPARATORS: [char; 6] = ['.', ',', '\'', '’', '\u{a0}', '\u{202f}'];
/// No number is longer, so a line of digits is never scanned twice.
const LONGEST: usize = 64;

/// The place of a capture without the space, and the punctuation after it, that a loose regex takes too.
pub fn trimmed(text: &str, capture: Range<usize>) -> Range<usize> {
    let start = capture.end - text[capture.clone()].trim_start().len();
    let number = text[start..capture.end]
        .trim_end()
        .trim_end_matches(['.', ',']);
    start..start + number.len()
}

/// The number of which a capture is only a part, if there is one.
pub fn larger_number<'a>(
    text: &'a str,
    capture: Range<usize>,
    pattern: &Pattern,
) -> Option<&'a str> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let separators = String::from_iter(SEPARATORS);
        let number =
            format!(r"(?:\B-)?(?:\B\.)?[0-9]+(?:[{separators}][0-9]+)*(?:[eE][-+]?[0-9]+)?");
        Regex::new(&number).expect("a valid regex")
    });
    let from = text.floor_char_boundary(capture.start.saturating_sub(LONGEST));
    let to = text.ceil_char_boundary(capture.end + LONGEST);
    let mut around = from..to;
    // A regex with a comma before its group reads a list of fields, whose commas are no part of any number.
    if pattern.regex.as_str().contains(",(") {
        around.start = text[from..capture.start]
            .rfind(',')
            .map_or(from, |at| from + at + 1);
        around.end = text[capture.end..to]
            .find(',')
            .map_or(to, |at| capture.end + at);
    }
    let found = NUMBER.find_iter(&text[around.clone()]);
    let mut places = found.map(|it| around.start + it.start()..around.start + it.end());
    let place = places.find(|it| it.end > capture.start && it.start < capture.end)?;
    let is_larger = place.start < capture.start || place.end > capture.end;
    let cuts_digits = text[..capture.start].ends_with(|c: char| c.is_ascii_digit())
        || text[capture.end..].starts_with(|c: char| c.is_ascii_digit());
    let mut marks = MARKS
        .into_iter()
        .filter(|it| pattern.decimal.is_none_or(|own| own == *it));
    let number = &text[place];
    (is_larger && (cuts_digits || marks.any(|mark| spelt(number, mark).is_some())))
        .then_some(number)
}

/// The decimal mark of some captures. `None` if they have a comma whose meaning nothing in the text shows.
pub fn decimal_mark(captures: &[&str], text: &str) -> Option<Decimal> {
    // A list such as `0,1` and a time such as `10:00:01,120` say nothing.
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)(?:^|[\s=]|[^0-9]:)([0-9][0-9.,]*(?:\.[0-9]+|,[0-9]{2,}))")
            .expect("a valid regex")
    });
    if !captures.iter().any(|it| it.contains(',')) {
        return Some(Decimal::Point);
    }
    let others = FRACTION
        .captures_iter(text)
        .map(|it| it.extract::<1>().1[0]);
    shown_by(captures.iter().copied()).or_else(|| shown_by(others))
}

/// The mark with which alone some of these numbers can be read, if they agree.
fn shown_by<'a>(numbers: impl Iterator<Item = &'a str>) -> Option<Decimal> {
    let mut shown = numbers.filter_map(|it| match MARKS.map(|mark| spelt(it, mark)) {
        [Some(_), None] => Some(Decimal::Point),
        [None, Some(_)] => Some(Decimal::Comma),
        _ => None,
    });
    let first = shown.next()?;
    shown.all(|it| it == first).then_some(first)
}
