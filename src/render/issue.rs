//! The issue of one culprit of the night watch.

use super::escape::{code, prose};
use super::watch::{evidence, suspect};
use crate::gate::watch::{Culprit, Watch};
use crate::model::text::{clipped, printable, short_commit};

/// GitHub's limits are 256 characters for a title, and 65,536 for a body.
const TITLE: usize = 200;
const EVIDENCE: usize = 50_000;

pub fn title(culprit: &Culprit) -> String {
    // A title is not Markdown, but a mention in it would still notify.
    printable(&clipped(
        &format!("Slowdown from {}", suspect(culprit)),
        TITLE,
    ))
    .replace('@', "@\u{200b}")
}

/// Who and what is to blame, and what each watch has measured. `pull` is the number and the author of its pull request.
pub fn body(sightings: &[(&Watch, Culprit)], pull: Option<(u64, Option<String>)>) -> String {
    let culprit = &sightings[0].1;
    let mut text = format!("The night watch blames {}.\n\n", prose(&suspect(culprit)));
    text.extend(
        culprit
            .commit
            .iter()
            .zip(&culprit.author)
            .map(|(id, author)| format!("- Commit: {id}, by {}\n", prose(author))),
    );
    if let Some((number, login)) = pull {
        text += &format!(
            "- Pull request: #{number}{}\n",
            login.map(|it| format!(", by @{it}")).unwrap_or_default()
        );
    }
    for (watch, culprit) in sightings {
        let state = match (&culprit.fixed_at, &culprit.accepted) {
            _ if culprit.is_gone => "Its commits are no longer on the branch.\n\n".into(),
            (Some(commit), _) => format!("It is undone as of {}.\n\n", short_commit(commit)),
            (_, Some(reason)) => format!("It is accepted: {}\n\n", prose(reason)),
            _ => String::new(),
        };
        let subtype = watch
            .subtype
            .as_ref()
            .map(|it| code(it.as_str()))
            .unwrap_or_default();
        let measured = Some(evidence(watch, culprit)).filter(|it| text.len() + it.len() < EVIDENCE);
        text += &format!(
            "\n### On {subtype}\n\n{state}{}",
            measured.unwrap_or_default()
        );
    }
    text + "\nThis issue closes by itself once the slowdown is undone. If it is intended, someone with write permission \
            can comment `/perf-gate accept --comment REASON`.\n"
}
