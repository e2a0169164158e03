//! Finds files that import each other. A module and its own parts may.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, anyhow};

use super::names;

type Module = Vec<String>;

/// A line for each pair among these files, which are given by their paths in `src/` and their texts.
pub fn find(sources: &[(String, String)]) -> Result<Vec<String>> {
    let mut files = HashMap::new();
    for (path, source) in sources.iter().filter(|(path, _)| !path.contains("tests")) {
        let program = source
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap_or_default();
        let tokens = program
            .parse()
            .map_err(|error| anyhow!("{path}: {error}"))?;
        let stem = path.trim_end_matches(".rs").trim_end_matches("/mod");
        let module: Module = stem.split('/').map(String::from).collect();
        files.insert(module, (path, names(tokens, &[])));
    }
    // A module hands on what it takes from its parts, as in `pub use run::Figure`.
    let mut homes = HashMap::new();
    for (module, (_, names)) in &files {
        for (prefix, name) in names.iter().filter(|(prefix, _)| prefix.len() == 1) {
            let part = [&module[..], prefix].concat();
            if files.contains_key(&part) {
                homes.insert((module.clone(), name), part);
            }
        }
    }
    let mut imports = BTreeSet::new();
    for (module, (_, names)) in &files {
        for (prefix, name) in names {
            let Some(mut source) = absolute(module, prefix) else {
                continue;
            };
            while let Some(part) = homes.get(&(source.clone(), name)) {
                source.clone_from(part);
            }
            let is_related = source.starts_with(module) || module.starts_with(&source);
            if files.contains_key(&source) && !is_related {
                imports.insert((module.clone(), source));
            }
        }
    }
    let is_mutual = |(a, b): &&(Module, Module)| a < b && imports.contains(&(b.clone(), a.clone()));
    let line = |(a, b): &(Module, Module)| {
        format!(
            "src/{} and src/{} import each other",
            files[a].0, files[b].0
        )
    };
    Ok(imports.iter().filter(is_mutual).map(line).collect())
}

/// The module that a path names from within another, if it starts with `crate` or `super`.
fn absolute(within: &[String], path: &[String]) -> Option<Module> {
    if path.first()? == "crate" {
        return Some(path[1..].to_vec());
    }
    let up = path.iter().take_while(|part| *part == "super").count();
    let parent = within.get(..within.len().checked_sub(up)?)?;
    (up > 0).then(|| [parent, &path[up..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_are_found_through_their_parent_and_a_parent_is_not() {
        let files = |b: &str| {
            [
                ("gate/mod.rs", "pub use a::A; pub use b::B; struct Gate;"),
                ("gate/a.rs", "use super::{B, Gate};"),
                ("gate/b.rs", b),
            ]
            .map(|(path, source)| (path.to_owned(), source.to_owned()))
        };
        assert_eq!(find(&files("use super::Gate;")).unwrap(), [""; 0]);
        for import in ["use super::A;", "use crate::gate::a::A;"] {
            assert_eq!(
                find(&files(import)).unwrap(),
                ["src/gate/a.rs and src/gate/b.rs import each other"]
            );
        }
    }
}
