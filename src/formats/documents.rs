//! Finds JSON documents among log lines.

use serde::de::{Deserialize, IgnoredAny};

use serde_json::value::RawValue;

use super::builder::within_limit;
use super::{Error, marks};
use crate::model::{Format, text};

/// Converts a JSON error, given that its document starts on `first_line` of the file.
pub fn placed(error: &serde_json::Error, first_line: usize) -> Error {
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(cause, _)| cause);
    let hint = if error.is_eof() {
        "; is the file cut short?"
    } else {
        ""
    };
    Error::Malformed(format!(
        "line {}: {}{hint}",
        first_line + error.line().saturating_sub(1),
        text::clipped(&text::with_suggestion(cause), 300)
    ))
}

/// A cursor over the JSON documents in a text.
#[derive(Clone, Copy)]
pub struct Documents<'a> {
    text: &'a str,
    at: usize,
    /// Where the document taken last starts.
    start: usize,
}

/// Tells the start of a result from a log line such as `[INFO]` or `{'a': 1}`.
fn starts_document(rest: &str) -> bool {
    let mut marks = rest.chars().filter(|c| !c.is_whitespace());
    matches!(
        (marks.next(), marks.next(), marks.next()),
        (Some('{'), Some('"'), _)
            | (Some('['), Some('{'), Some('"'))
            | (Some('['), Some('['), Some('0'..='9'))
    )
}

impl<'a> Documents<'a> {
    /// Creates a cursor at the start of `text`.
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            start: 0,
        }
    }

    /// Moves to the next document, which starts a line or follows another. Says whether there is one.
    pub fn seek(&mut self) -> bool {
        loop {
            let rest = self.rest().trim_start();
            self.at = self.text.len() - rest.len();
            self.start = self.at;
            if starts_document(rest) {
                return true;
            }
            match rest.find(['\n', '\r']) {
                Some(end) => self.at += end,
                None => return false,
            }
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Whether the document here is an array.
    fn is_array(&self) -> bool {
        self.rest().starts_with('[')
    }

    /// Whether the document here is all that the text holds.
    pub fn is_alone(mut self) -> bool {
        self.text[..self.at].trim().is_empty()
            && (self.take::<IgnoredAny>().is_err() || self.rest().trim().is_empty())
    }

    /// Reads the document here, and moves past it.
    pub fn take<T: Deserialize<'a>>(&mut self) -> Result<T, Error> {
        let mut stream = serde_json::Deserializer::from_str(self.rest()).into_iter();
        let document = stream
            .next()
            .ok_or(Error::Empty)?
            .map_err(|error| placed(&error, self.line()))?;
        self.at += stream.byte_offset();
        Ok(document)
    }

    /// Passes the document here to `each`, or its items one by one if it is an array, and moves past it.
    ///
    /// Only one item is in memory at a time.
    pub fn take_each<T: Deserialize<'a>>(
        &mut self,
        mut each: impl FnMut(T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.is_array() {
            let item = self.take()?;
            return each(item).map_err(|error| self.mistake(&error.to_string()));
        }
        within_limit(self.clone().take::<Vec<IgnoredAny>>()?.len())?;
        let items: Vec<&RawValue> = self.take()?;
        for (index, item) in items.into_iter().enumerate() {
            let offset = item.get().as_ptr().addr() - self.text.as_ptr().addr();
            let item = serde_json::from_str(item.get())
                .map_err(|error| placed(&error, text::line_at(self.text, offset)))?;
            each(item)
                .map_err(|error| Error::Malformed(format!("record {}: {error}", index + 1)))?;
        }
        Ok(())
    }

    /// Returns the unparsed text of the document here, and moves past it.
    pub fn take_text(&mut self) -> Result<&'a str, Error> {
        self.take::<IgnoredAny>()
            .map(|_| &self.text[self.start..self.at])
    }

    fn line(&self) -> usize {
        text::line_at(self.text, self.start)
    }

    /// Builds an error with the line of the document here, or of the one just taken.
    pub fn mistake(&self, cause: &str) -> Error {
        Error::Malformed(format!("line {}: {cause}", self.line()))
    }

    /// The format of the document here, if it is a result.
    pub fn detect(&self) -> Result<Option<Format>, Error> {
        marks::detect(self.rest(), &|| self.is_alone()).map_err(|error| placed(&error, self.line()))
    }

    /// Refuses a file with too many records, before a format that is parsed whole holds them all in memory.
    pub fn check_size(&self, in_each_record: &str) -> Result<(), Error> {
        within_limit(memchr::memmem::find_iter(self.rest().as_bytes(), in_each_record).count())
    }
}
