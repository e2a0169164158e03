//! Keeps one issue for each culprit of the night watch, and takes acceptances from its comments.

use indexmap::IndexMap;

use crate::gate::watch::{Culprit, State, Watch};
use crate::github::{Issue, Repository};
use crate::render::issue;
use crate::session::Error;
use crate::session::watch::notes;
use crate::store::history::Archive;

/// The reason in a comment that starts with `/perf-gate accept`, or with another prefix. It is empty if none is given.
fn reason_in(comment: &str) -> Option<String> {
    let mut words = comment
        .trim_start()
        .lines()
        .next()?
        .split_whitespace()
        .peekable();
    if !words.next()?.starts_with('/') || words.next()? != "accept" {
        return None;
    }
    words.next_if_eq(&"--comment");
    Some(
        Vec::from_iter(words)
            .join(" ")
            .trim_matches(['"', '\'', '“', '”'])
            .into(),
    )
}

/// Answers each `accept` on an issue that has no answer yet. Gives the reason of the first that holds.
fn acceptance(
    github: &Repository,
    archive: &Archive,
    issue: &Issue,
    key: &str,
) -> Result<Option<String>, Error> {
    for comment in github.comments(issue.number)? {
        let (Some(reason), Some(user)) =
            (comment.body.as_deref().and_then(reason_in), comment.user)
        else {
            continue;
        };
        let refusal = match github.may_write(&user.login)? {
            false => Some("Accepting a slowdown needs write permission on this repository."),
            true => reason
                .is_empty()
                .then_some("Give the reason, as in `/perf-gate accept --comment REASON`."),
        };
        let reason = format!("{reason} ({})", user.login);
        if refusal.is_none() {
            notes::accept_key(archive, key, &reason)?;
        }
        if !github.has_replied(issue.number, comment.id)? {
            github.reply(
                issue.number,
                comment.id,
                refusal.unwrap_or("Accepted. Later nights are held to this level."),
            )?;
        }
        if refusal.is_none() {
            return Ok(Some(reason));
        }
    }
    Ok(None)
}

/// Brings the issues up to date with every watch in a history. Gives a sentence for each that has changed.
pub fn sync(github: &Repository, archive: &Archive) -> Result<Vec<String>, Error> {
    let watches = notes::watches(archive)?;
    let mut by_key: IndexMap<&str, Vec<(&Watch, Culprit)>> = IndexMap::new();
    for (watch, culprit) in watches
        .iter()
        .flat_map(|watch| watch.culprits.iter().map(move |it| (watch, it)))
    {
        by_key
            .entry(&culprit.key)
            .or_default()
            .push((watch, culprit.clone()));
    }
    let issues = if by_key.is_empty() {
        Vec::new()
    } else {
        github.issues()?
    };
    let mut changes = Vec::new();
    for (key, mut sightings) in by_key {
        let is_open = |sightings: &[(&Watch, Culprit)]| {
            sightings.iter().any(|it| it.1.state() == State::Open)
        };
        let known = issues.iter().find(|it| it.is_about(key));
        if !is_open(&sightings) && !known.is_some_and(Issue::is_open) {
            continue;
        }
        if let Some(issue) = known.filter(|_| is_open(&sightings))
            && let Some(reason) = acceptance(github, archive, issue, key)?
        {
            sightings
                .iter_mut()
                .for_each(|it| it.1.accepted = Some(reason.clone()));
        }
        let culprit = &sightings[0].1;
        let origin = culprit
            .commit
            .as_ref()
            .map(|_| github.origin_of(&culprit.to.commit))
            .transpose()?
            .flatten();
        let body = issue::body(
            &sightings,
            origin.map(|it| (it.number, it.user.map(|user| user.login))),
        );
        let (title, stays_open) = (issue::title(culprit), is_open(&sightings));
        match known {
            None => {
                github.open_issue(key, &title, &body)?;
                changes.push(format!("Opened an issue for {}.", culprit.name()));
            }
            Some(issue) if github.update_issue(issue, key, &title, &body, stays_open)? => {
                let what = if stays_open { "Updated" } else { "Closed" };
                changes.push(format!(
                    "{what} issue {} for {}.",
                    issue.number,
                    culprit.name()
                ));
            }
            Some(_) => {}
        }
    }
    Ok(changes)
}
