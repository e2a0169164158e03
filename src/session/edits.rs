//! Finds what a change edits: the files that differ between the two sides' checkouts, and the pins among them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Project;
use super::commit_files::relative_to;
use super::other_commit::OtherCommit;
use crate::config::manifests::{self, Manifest};
use crate::measure::{Edits, are_equal, is_source};
use crate::store::{changes, git};

/// Manifests are looked for down to this depth, as in `packages/engine/pyproject.toml`.
const DEEPEST_MANIFEST: usize = 3;

/// What is known of a working tree that is compared with no other.
pub fn none(top: &Path) -> Edits {
    Edits {
        tracked: changes::tracked(top).unwrap_or_default(),
        ..Edits::default()
    }
}

/// The edits from `base` to `head`, or to the working tree if there is no other head.
pub fn between(base: &OtherCommit, head: Option<&OtherCommit>, project: &Project) -> Edits {
    let top = &base.working_root;
    let (ours, theirs) = (head.map_or(&**top, OtherCommit::root), base.root());
    let mut edits = Edits {
        tracked: changes::tracked(ours).unwrap_or_else(|| in_both(ours, theirs)),
        ..Edits::default()
    };
    let candidates = match base.commit() {
        Some(commit) => {
            let found = changes::between(top, commit, head.and_then(OtherCommit::commit));
            edits.stale_submodules = found.stale_submodules;
            found.files
        }
        None => [
            edits.tracked.clone(),
            changes::tracked(theirs).unwrap_or_default(),
        ]
        .concat(),
    };
    // git also names a file that has only been touched.
    let differs = |path: &PathBuf| {
        let (own, other) = (ours.join(path), theirs.join(path));
        let is_relinked = own.read_link().ok() != other.read_link().ok();
        is_relinked || (own.is_file() || other.is_file()) && !are_equal(&own, &other)
    };
    edits.files = candidates.into_iter().filter(differs).collect();
    if head.is_none() {
        let untracked = changes::untracked(top)
            .into_iter()
            .filter(|it| is_source(it));
        edits.untracked = untracked.filter(|it| !theirs.join(it).exists()).collect();
    }
    let is_own_commit = base
        .commit()
        .is_some_and(|it| git::head(ours).as_deref() == Some(it));
    edits.is_test_of_noise = edits.files.is_empty() && (is_own_commit || base.commit().is_none());

    let text = |root: &Path, file: &Path| fs::read_to_string(root.join(file)).unwrap_or_default();
    let settings = [
        project.plan.dir.join(project.config_name()),
        project.baselines_dir.clone(),
    ];
    let settings: Vec<_> = settings
        .iter()
        .filter_map(|it| relative_to(top, it))
        .collect();
    for file in &edits.files {
        let is_aside = ["docs", "examples"].iter().any(|it| file.starts_with(it));
        let manifest = Manifest::of(file).filter(|_| !is_aside);
        if let Some(manifest) = manifest {
            edits
                .pins
                .extend(manifest.edited_pins(file, &text(theirs, file), &text(ours, file)));
        }
        if manifest.is_some_and(|it| it != Manifest::Project)
            || settings.iter().any(|it| file.starts_with(it))
        {
            edits.settings.insert(file.clone());
        }
    }
    let describes_project = |file: &&PathBuf| {
        Manifest::of(file) == Some(Manifest::Project)
            && file.components().count() <= DEEPEST_MANIFEST
    };
    let named = edits.tracked.iter().filter(describes_project);
    edits.project_names = named
        .filter_map(|file| manifests::project_name(file, &text(ours, file)))
        .collect();
    edits
}

/// Without git, the sources that both folders have stand for the tracked files.
fn in_both(ours: &Path, theirs: &Path) -> Vec<PathBuf> {
    let is_environment =
        |dir: &Path| dir.join("pyvenv.cfg").exists() || dir.join("conda-meta").exists();
    let entries = WalkDir::new(ours).into_iter();
    let entries = entries.filter_entry(|it| {
        !it.file_type().is_dir() || it.path() != theirs && !is_environment(it.path())
    });
    let paths = entries
        .flatten()
        .filter_map(|it| Some(it.path().strip_prefix(ours).ok()?.to_owned()));
    Vec::from_iter(BTreeSet::from_iter(
        paths.filter(|it| is_source(it) && theirs.join(it).is_file()),
    ))
}
