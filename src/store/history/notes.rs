//! What the night watch knows. Each note is a file of the history with one row, so it travels with the checks.

use std::collections::BTreeMap;
use std::fs;
use std::time::SystemTime;

use polars::prelude::df;

use super::Archive;
use super::record::stamp;
use super::table::{self, NOTE, VERSION};
use crate::model::text::stable_hash;
use crate::store::Error;

/// The kinds of note. Of those with the same key, the newest holds.
#[derive(Clone, Copy)]
pub enum Topic {
    /// The state of one watch.
    Watch,
    /// Why a culprit is accepted.
    Accepted,
}

impl Topic {
    fn ending(self) -> &'static str {
        match self {
            Self::Watch => ".watch.parquet",
            Self::Accepted => ".accepted.parquet",
        }
    }

    /// What follows the time in the names of a key's files.
    fn tail(self, key: &str) -> String {
        format!("{:016x}{}", stable_hash(key), self.ending())
    }
}

pub fn is_note(name: &str) -> bool {
    [Topic::Watch, Topic::Accepted]
        .iter()
        .any(|it| name.ends_with(it.ending()))
}

impl Archive {
    /// Adds a note, and gives its file's name. `replaced` names an earlier one that nobody else has seen.
    pub fn put_note(
        &self,
        topic: Topic,
        key: &str,
        text: &str,
        replaced: Option<&str>,
    ) -> Result<String, Error> {
        let (now, tail) = (SystemTime::now(), topic.tail(key));
        let mut name = format!("{}-{tail}", stamp(now));
        // A clock that is behind, or has not moved, must not put it before the note that it follows.
        if let Some(newest) = self
            .names()?
            .into_iter()
            .rfind(|it| it.ends_with(&tail) && *it >= name)
        {
            name = newest.replace(&format!("-{tail}"), &format!("_-{tail}"));
        }
        let time = humantime::format_rfc3339_micros(now).to_string();
        let row = df!("version" => [VERSION], "run" => [name.as_str()], "time" => [time], NOTE.0 => [text]);
        let bytes = row.and_then(|it| table::encode(&it));
        self.put(
            &name,
            &bytes.map_err(|error| Error::Write(self.dir.join(&name), error.to_string()))?,
        )?;
        if let Some(replaced) = replaced {
            fs::remove_file(self.dir.join(replaced)).ok();
        }
        Ok(name)
    }

    /// The newest note of each key.
    pub fn notes(&self, topic: Topic) -> Result<Vec<String>, Error> {
        let names = self.names()?;
        let of_topic = names.iter().filter(|it| it.ends_with(topic.ending()));
        let newest = BTreeMap::from_iter(of_topic.map(|it| (it.rsplit('-').next(), it)));
        let newest = Vec::from_iter(newest.into_values());
        let text = |rows: Result<_, String>| {
            let rows = rows.map_err(|problem| {
                Error::Refused(format!("{problem}; delete it, and run `history pull`"))
            })?;
            Ok(table::text(&rows, NOTE.0, 0).unwrap_or_default().into())
        };
        self.read(&newest, &[NOTE.0]).map(text).collect()
    }
}
