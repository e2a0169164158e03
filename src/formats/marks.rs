//! Tells the format of a JSON document by its keys.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::FORMATS;
use crate::model::Format;

/// A JSON document that has no format's marks.
pub struct Marked<'a> {
    keys: Keys,
    /// The text that it starts.
    pub text: &'a str,
    /// Whether it is all that its file holds.
    pub is_alone: &'a dyn Fn() -> bool,
}

impl<'a> Marked<'a> {
    /// Whether it has a key that is among some format's `weak_marks`.
    pub fn has(&self, key: &str) -> bool {
        self.keys.has(key)
    }

    /// Whether it has any such key.
    pub fn has_keys(&self) -> bool {
        !self.keys.names.is_empty()
    }

    /// The document, if it is whole and has this type.
    pub fn read<T: Deserialize<'a>>(&self) -> Option<T> {
        T::deserialize(&mut serde_json::Deserializer::from_str(self.text)).ok()
    }
}

/// The format of the document that starts `text`. Reads no further than it must, which is seldom past the first keys.
pub fn detect(
    text: &str,
    is_alone: &dyn Fn() -> bool,
) -> Result<Option<Format>, serde_json::Error> {
    let mut keys = Keys::default();
    let scanned = (&mut keys).deserialize(&mut serde_json::Deserializer::from_str(text));
    if let Err(error) = scanned
        && !keys.enough
    {
        return Err(error);
    }
    if let Some(format) = keys.marked() {
        return Ok(Some(format));
    }
    let document = Marked {
        keys,
        text,
        is_alone,
    };
    let fitting = FORMATS.iter().find(|it| (it.has_shape)(&document));
    Ok(fitting.map(|it| it.format()))
}

/// Collects, in lower case, those keys of a document that help to identify its format.
#[derive(Default)]
struct Keys {
    names: Vec<String>,
    enough: bool,
}

impl Keys {
    fn has(&self, key: &str) -> bool {
        self.names.iter().any(|name| name == key)
    }

    fn marked(&self) -> Option<Format> {
        let has_all = |keys: &&[&str]| keys.iter().all(|key| self.has(key));
        let found = FORMATS.iter().find(|it| it.marks.iter().any(has_all));
        found.map(|it| it.format())
    }

    /// Stops the scan with an error, since serde has no other way to stop early.
    fn stop<E: de::Error>(&mut self) -> Result<(), E> {
        self.enough = true;
        Err(E::custom("enough"))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Keys {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Keys {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let key = key.trim().to_lowercase();
            let mut marks = FORMATS
                .iter()
                .flat_map(|it| it.marks.iter().chain([&it.weak_marks]));
            if marks.any(|keys| keys.contains(&&*key)) && !self.names.contains(&key) {
                self.names.push(key);
                if self.marked().is_some() {
                    break;
                }
            }
            map.next_value::<IgnoredAny>()?;
        }
        self.stop()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        // Whatever the first item is, it is all that is needed.
        items.next_element_seed(&mut *self).ok();
        self.stop()
    }
}
