//! The config that `init` writes: one for the harnesses that a project has, or else a generic one.

mod cargo;
mod cmake;
mod pytest;
mod scripts;

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

/// The config for a project in which no harness is found.
pub const GENERIC: &str = include_str!("starter.toml");
/// What comes before this in the generic config suits any project.
const FIRST_EXAMPLE: &str = "# Times a whole command.";

/// These hold builds, packages or other people's code.
const NOT_THE_PROJECTS: [&str; 11] = [
    "3rdparty",
    "_deps",
    "build",
    "extern",
    "external",
    "node_modules",
    "site-packages",
    "target",
    "third_party",
    "vendor",
    "venv",
];
const DEEPEST: usize = 6;

/// A config, and the harnesses that it runs.
pub struct Starter {
    pub text: String,
    /// Empty if the config is the generic one.
    pub harnesses: Vec<&'static str>,
}

/// A benchmark that was found.
struct Found {
    harness: &'static str,
    name: String,
    build: Option<String>,
    /// Its other keys, as TOML.
    keys: String,
}

/// The files of a project, by their paths from its folder.
struct Project<'a> {
    dir: &'a Path,
    files: Vec<String>,
}

impl<'a> Project<'a> {
    fn in_folder(dir: &'a Path) -> Self {
        let is_own = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_other_project = [".git", "CMakeCache.txt", "pyvenv.cfg"]
                .iter()
                .any(|sign| entry.path().join(sign).exists());
            entry.depth() == 0
                || !(name.starts_with('.')
                    || NOT_THE_PROJECTS.contains(&&*name)
                    || is_other_project)
        };
        let entries = WalkDir::new(dir)
            .max_depth(DEEPEST)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_own);
        let files = entries
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let paths =
            files.filter_map(|file| Some(file.path().strip_prefix(dir).ok()?.to_str()?.to_owned()));
        Self {
            dir,
            files: paths.collect(),
        }
    }

    /// The text of a file. One that is absent or is not text is empty.
    fn read(&self, path: &str) -> String {
        let bytes = std::fs::read(self.dir.join(path)).unwrap_or_default();
        crate::model::text::decode(&bytes)
            .map(String::from)
            .unwrap_or_default()
    }

    /// The folder, with its last slash, and the text of each file that has this name.
    fn all_named(&self, name: &str) -> Vec<(&str, String)> {
        let folder_of = |path: &'_ str| {
            path.strip_suffix(name)
                .is_some_and(|it| it.is_empty() || it.ends_with('/'))
        };
        let paths = self.files.iter().filter(|path| folder_of(path));
        paths
            .map(|path| (&path[..path.len() - name.len()], self.read(path)))
            .collect()
    }
}

/// A value as TOML.
fn toml_of(value: impl Into<toml::Value>) -> String {
    value.into().to_string()
}

/// A word for a shell.
fn quoted(word: &str) -> String {
    shell_escape::unix::escape(word.into()).into()
}

/// The starter for the project in a folder.
pub fn for_project(dir: &Path) -> Starter {
    let project = Project::in_folder(dir);
    let all = [cmake::find, pytest::find, scripts::find, cargo::find]
        .into_iter()
        .flat_map(|find| find(&project));
    let (settings, _) = GENERIC
        .split_once(FIRST_EXAMPLE)
        .expect("the generic config has that example");
    let (mut tables, mut harnesses, mut names) = (Vec::new(), Vec::new(), Vec::new());
    for Found {
        harness,
        mut name,
        build,
        keys,
    } in all
    {
        while names.contains(&name) {
            name += "_";
        }
        tables.push(format!(
            "# {harness}\n[[benchmark]]\nname = {}\n{}{keys}",
            toml_of(&*name),
            String::from_iter(build.map(|it| format!("build = {}\n", toml_of(it))))
        ));
        names.push(name);
        if !harnesses.contains(&harness) {
            harnesses.push(harness);
        }
    }
    let text = if tables.is_empty() {
        GENERIC.into()
    } else {
        settings.to_owned() + &tables.join("\n")
    };
    Starter { text, harnesses }
}
