//! Deserializes a document as it is parsed.
//!
//! serde_yaml holds every event of a document first, which takes a hundred times the size of its
//! text, and so runs out of memory before any limit can be checked.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, IntoDeserializer, MapAccess, Visitor};

use super::Mistake;
use super::events::{Events, Item};
use crate::model::text;

/// Reads the one document of a text.
pub fn read<'a, T: Deserialize<'a>>(source: &'a str) -> Result<T, Mistake> {
    let mut events = Events::new(source)?;
    let Some(item) = events.next()? else {
        return Err(Mistake(
            1,
            "the file is empty; restore it from git, or delete it".into(),
        ));
    };
    let root = Node {
        line: events.line,
        item,
        events: &mut events,
    };
    let value = T::deserialize(root).map_err(Error::into_mistake)?;
    if events.next()?.is_some() {
        return Err(Mistake(
            events.line,
            "a second document; give each subtype a file".into(),
        ));
    }
    Ok(value)
}

/// A mistake, which gains its line and its keys on the way up.
#[derive(Debug)]
struct Error {
    line: Option<usize>,
    /// The keys that lead to it, innermost first. A mistake in the YAML itself lists none.
    keys: Option<Vec<String>>,
    cause: String,
}

impl Error {
    fn on(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    fn into_mistake(self) -> Mistake {
        let mut cause = text::with_suggestion(&self.cause);
        if let Some(mut keys) = self.keys.filter(|keys| !keys.is_empty()) {
            keys.reverse();
            cause = format!("{}: {cause}", keys.join("."));
        }
        Mistake(self.line.unwrap_or(1), cause)
    }
}

impl From<Mistake> for Error {
    fn from(Mistake(line, cause): Mistake) -> Self {
        Self {
            line: Some(line),
            keys: None,
            cause,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self {
            line: None,
            keys: Some(Vec::new()),
            cause: cause.to_string(),
        }
    }
}

/// A node whose first item has been read.
struct Node<'e, 'a> {
    item: Item<'a>,
    line: usize,
    events: &'e mut Events<'a>,
}

impl<'a> Node<'_, 'a> {
    fn plain(&self) -> Option<&str> {
        match &self.item {
            Item::Scalar {
                text,
                is_plain: true,
            } => Some(text),
            _ => None,
        }
    }

    fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// Visits a scalar as text, or a mapping.
    fn visit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let visited = match self.item {
            Item::Scalar { text, .. } => visitor.visit_str(&text),
            _ => visitor.visit_map(Mapping {
                events: self.events,
                keys: Vec::new(),
            }),
        };
        visited.map_err(|error| error.on(self.line))
    }
}

/// Reads an integer in any of YAML's bases.
fn integer(text: &str) -> Option<u64> {
    let digits = text.strip_prefix('+').unwrap_or(text);
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(rest) = digits.strip_prefix(prefix) {
            return u64::from_str_radix(rest, radix).ok();
        }
    }
    digits.parse().ok()
}

fn float(text: &str) -> Option<f64> {
    match text {
        ".inf" | ".Inf" | ".INF" | "+.inf" => Some(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Some(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Some(f64::NAN),
        _ => text.parse().ok().filter(|it: &f64| it.is_finite()),
    }
}

impl<'a> de::Deserializer<'a> for Node<'_, 'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let visited: Result<_, Error> = if self.is_null() {
            visitor.visit_unit()
        } else if let Some(number) = self.plain().and_then(integer) {
            visitor.visit_u64(number)
        } else if let Some(number) = self.plain().and_then(float) {
            visitor.visit_f64(number)
        } else {
            return self.visit(visitor);
        };
        visited.map_err(|error| error.on(self.line))
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor)
    }

    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor)
    }

    /// A key with nothing after it holds an empty mapping.
    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.is_null() {
            return self.deserialize_any(visitor);
        }
        let empty = de::value::MapDeserializer::new(std::iter::empty::<((), ())>());
        visitor
            .visit_map(empty)
            .map_err(|error: Error| error.on(self.line))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct seq tuple
        tuple_struct enum ignored_any
    }
}

/// A mapping whose start has been read.
struct Mapping<'e, 'a> {
    events: &'e mut Events<'a>,
    /// The keys so far, each with its line.
    keys: Vec<(Cow<'a, str>, usize)>,
}

impl Mapping<'_, '_> {
    fn check_keys_differ(&mut self) -> Result<(), Mistake> {
        self.keys.sort_unstable();
        match self.keys.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some([_, (key, line)]) => Err(Mistake(*line, format!("duplicate key `{key}`"))),
            _ => Ok(()),
        }
    }
}

impl<'a> MapAccess<'a> for Mapping<'_, 'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let item = self.events.next()?;
        let line = self.events.line;
        match item {
            Some(Item::Scalar { text, .. }) => {
                let key = seed.deserialize(text.as_ref().into_deserializer());
                self.keys.push((text, line));
                key.map(Some).map_err(|error: Error| error.on(line))
            }
            Some(Item::MappingStart) => {
                Err(Mistake(line, "a key must be plain text".into()).into())
            }
            Some(Item::MappingEnd) | None => {
                self.check_keys_differ()?;
                Ok(None)
            }
        }
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let item = self
            .events
            .next()?
            .ok_or_else(|| Mistake(self.events.line, "it is cut short".into()))?;
        let node = Node {
            item,
            line: self.events.line,
            events: self.events,
        };
        seed.deserialize(node).map_err(|mut error| {
            if let (Some(keys), Some((key, _))) = (&mut error.keys, self.keys.last()) {
                keys.push(key.to_string());
            }
            error
        })
    }
}
