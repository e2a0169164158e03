//! The keys by which each side of a pair gets its own code: `env` and `[checkout]`.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::Mistake;
use crate::plan::{Env, Template};

/// An `env` table as it is written.
pub type RawEnv = BTreeMap<String, Spanned<Template>>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RawCheckout {
    /// Globs of untracked files that the base's checkout shares with the working tree.
    #[schemars(with = "Vec<String>")]
    pub link: Vec<Spanned<String>>,
    /// Paths and addresses that both sides of a pair are meant to use, whoever made them.
    #[schemars(with = "Vec<String>")]
    pub shared: Vec<Spanned<String>>,
}

/// Validates an `env` table.
pub fn env(raw: RawEnv) -> Result<Env, Mistake> {
    let mut env = Env::new();
    for (name, value) in raw {
        if let Some(problem) = problem_with(&name, &value.get_ref().to_string()) {
            return Err(Mistake::at(&value, problem));
        }
        env.insert(name, value.into_inner());
    }
    Ok(env)
}

fn problem_with(name: &str, value: &str) -> Option<String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Some(format!("{name:?} cannot name a variable"));
    }
    if matches!(name, "PWD" | "CUDA_VISIBLE_DEVICES" | "PERF_GATE")
        || name.starts_with("PERF_GATE_")
    {
        return Some(format!(
            "`{name}` belongs to perf-gate, and `env` cannot set it"
        ));
    }
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$(?:\{(\w+)\}|(\w+))").expect("a valid regex"));
    for found in VARIABLE.captures_iter(value) {
        let (written, [variable]) = found.extract();
        let placeholder = match variable {
            "PWD" | "PERF_GATE_ROOT" | "root" => "root".into(),
            "PERF_GATE_HEAD_ROOT" | "head" => "head".into(),
            "PERF_GATE_SIDE" | "side" => "side".into(),
            "PERF_GATE_SUBTYPE" | "subtype" => "subtype".into(),
            _ if variable == name || variable == "HOME" => format!("env:{variable}"),
            // Any other, such as `$ORIGIN`, may be meant for the program that reads the value.
            _ => continue,
        };
        return Some(format!(
            "no shell reads `env`; write `{{{placeholder}}}` in place of `{written}`"
        ));
    }
    None
}

/// Validates the paths and the addresses of `shared`.
pub fn shared(raw: Vec<Spanned<String>>) -> Result<Vec<String>, Mistake> {
    for item in &raw {
        let text = item.get_ref();
        let has_name = Path::new(text)
            .components()
            .any(|it| matches!(it, Component::Normal(_)));
        let problem = if !has_name {
            "`shared` cannot share everything; name the folder or the file that both sides use"
        } else if text.contains("://") {
            "`shared` takes an address as host and port, such as `127.0.0.1:9000`"
        } else if text.contains(['*', '$', '{']) {
            "`shared` takes plain paths, with no glob, variable or placeholder; a folder covers all that is in it"
        } else {
            continue;
        };
        return Err(Mistake::at(item, problem));
    }
    Ok(raw.into_iter().map(Spanned::into_inner).collect())
}

/// Validates the globs of `link`.
pub fn links(raw: Vec<Spanned<String>>) -> Result<Vec<String>, Mistake> {
    let mut links = Vec::new();
    for link in raw {
        let mut parts = Vec::new();
        for part in Path::new(link.get_ref()).components() {
            match part {
                Component::Normal(name) if name != ".git" => parts.push(name.to_string_lossy()),
                Component::CurDir => {}
                _ => {
                    return Err(Mistake::at(
                        &link,
                        "`link` takes paths from the top of the working tree, and within it",
                    ));
                }
            }
        }
        let glob = parts.join("/");
        if glob.is_empty() {
            return Err(Mistake::at(
                &link,
                "`link` cannot share the whole working tree",
            ));
        }
        globset::Glob::new(&glob).map_err(|error| Mistake::at(&link, error.to_string()))?;
        links.push(glob);
    }
    Ok(links)
}
