//! The watches and the acceptances that a history holds.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::analysis::{Mark, MarkKind};
use crate::gate::watch::{Culprit, State, Watch};
use crate::model::Pin;
use crate::model::text::{is_commit, short_commit};
use crate::render;
use crate::session::Error;
use crate::store::git;
use crate::store::history::{Archive, Topic};

#[derive(Serialize, Deserialize)]
struct Acceptance {
    /// A culprit's key, or the id of any commit.
    key: String,
    reason: String,
}

fn read<T: DeserializeOwned>(archive: &Archive, topic: Topic) -> Result<Vec<T>, Error> {
    let unreadable = |error| {
        Error::Broken(format!(
            "{} holds a note of the watch that cannot be read: {error}",
            archive.dir().display()
        ))
    };
    archive
        .notes(topic)?
        .iter()
        .map(|text| serde_json::from_str(text).map_err(unreadable))
        .collect()
}

/// Has the history's acceptances take effect on a watch's culprits.
pub fn apply_acceptances(archive: &Archive, watch: &mut Watch) -> Result<(), Error> {
    watch
        .culprits
        .iter_mut()
        .for_each(|it| it.accepted.clone_from(&it.rebaselined));
    for Acceptance { key, reason } in read(archive, Topic::Accepted)? {
        for culprit in watch
            .culprits
            .iter_mut()
            .filter(|it| it.key == key || it.commit.as_ref() == Some(&key))
        {
            culprit.accepted = Some(reason.clone());
        }
    }
    Ok(())
}

/// The watch of each subtype and selection.
pub fn watches(archive: &Archive) -> Result<Vec<Watch>, Error> {
    let mut watches: Vec<Watch> = read(archive, Topic::Watch)?;
    watches.sort_by(|a, b| (&a.subtype, &a.scope).cmp(&(&b.subtype, &b.scope)));
    watches
        .iter_mut()
        .try_for_each(|it| apply_acceptances(archive, it))?;
    Ok(watches)
}

/// Stores a watch in place of an earlier file of the same night, and gives its file's name.
pub fn save(archive: &Archive, watch: &Watch, replaced: Option<&str>) -> Result<String, Error> {
    let key = render::json(&(&watch.subtype, &watch.scope));
    Ok(archive.put_note(
        Topic::Watch,
        &key,
        &serde_json::json!(watch).to_string(),
        replaced,
    )?)
}

/// Accepts the culprit of a key, on every subtype.
pub fn accept_key(archive: &Archive, key: &str, reason: &str) -> Result<(), Error> {
    archive.prepare()?;
    let note = render::json(&Acceptance {
        key: key.into(),
        reason: reason.into(),
    });
    Ok(archive
        .put_note(Topic::Accepted, key, &note, None)
        .map(drop)?)
}

/// Accepts the culprits that a word names, or else the commit, and gives a sentence on each.
pub fn accept(
    archive: &Archive,
    name: &str,
    reason: &str,
    config_dir: &Path,
) -> Result<Vec<String>, Error> {
    if !archive.dir().is_dir() {
        let dir = archive.dir().display();
        return Err(Error::Usage(format!(
            "there is no history in {dir}; run `history pull`, or give --config or --history"
        )));
    }
    let watches = watches(archive)?;
    let commit = git::resolve(config_dir, name);
    let is_named = |it: &&Culprit| {
        let is_its_commit = commit
            .as_ref()
            .is_ok_and(|id| *id == it.key || Some(id) == it.commit.as_ref());
        let is_its_package = it
            .package
            .as_ref()
            .is_some_and(|it| it.name == Pin::normalised(name));
        is_its_commit || it.name() == name || is_its_package && it.state() == State::Open
    };
    let mut named = Vec::from_iter(watches.iter().flat_map(|it| &it.culprits).filter(is_named));
    named.sort_by_key(|it| &it.key);
    named.dedup_by_key(|it| &it.key);
    if named.is_empty() {
        let commit = commit.map_err(|_| {
            Error::Usage(format!(
                "`{name}` names no commit, and no open culprit; `history` lists those"
            ))
        })?;
        accept_key(archive, &commit, reason)?;
        return Ok(vec![format!(
            "{}, which the watch has not blamed; a step at it no longer counts",
            short_commit(&commit)
        )]);
    }
    named
        .iter()
        .try_for_each(|it| accept_key(archive, &it.key, reason))?;
    Ok(named.into_iter().map(render::watch::headline).collect())
}

/// The culprits and the accepted commits, for the trends.
pub fn marks(archive: &Archive) -> Result<Vec<Mark>, Error> {
    let mut marks = Vec::new();
    for watch in watches(archive)? {
        let subtype = watch
            .subtype
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        marks.extend(watch.culprits.iter().map(|culprit| {
            Mark {
                commit: culprit.to.commit.clone(),
                worsening: culprit.slowdowns[0]
                    .of_size(culprit.rest_of(&culprit.slowdowns[0]))
                    .change()
                    .abs(),
                kind: match culprit.state() {
                    State::Open => MarkKind::Open,
                    State::Accepted => MarkKind::Accepted,
                    State::Fixed => MarkKind::Fixed,
                },
                text: format!("{}, on {subtype}", render::watch::headline(culprit)),
                metrics: Some((
                    subtype.clone(),
                    culprit.slowdowns.iter().map(|it| it.id.clone()).collect(),
                )),
            }
        }));
    }
    let accepted = read(archive, Topic::Accepted)?
        .into_iter()
        .filter(|it: &Acceptance| is_commit(&it.key));
    marks.extend(accepted.map(|it| Mark {
        commit: it.key,
        worsening: 0.0,
        kind: MarkKind::Accepted,
        text: format!("accepted: {}", it.reason),
        metrics: None,
    }));
    Ok(marks)
}
