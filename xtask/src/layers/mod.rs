//! Keeps the flow of data one way.

mod cycles;

use anyhow::{Result, anyhow, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::{files_below, root};

/// Each module, and those that it may import. `cli` may import all.
const IMPORTS: &[(&str, &[&str])] = &[
    ("model", &[]),
    ("stats", &[]),
    ("plan", &["model"]),
    ("gate", &["model", "stats", "plan"]),
    ("analysis", &["model", "stats", "plan"]),
    ("formats", &["model", "stats"]),
    ("render", &["model", "plan", "gate", "analysis"]),
    ("device", &["model"]),
    (
        "measure",
        &["model", "stats", "plan", "analysis", "formats", "device"],
    ),
    ("config", &["model", "plan", "formats", "measure"]),
    ("store", &["model", "stats", "plan", "analysis"]),
    ("github", &["model", "plan"]),
    (
        "session",
        &[
            "model", "stats", "plan", "gate", "analysis", "formats", "render", "config", "device",
            "measure", "store", "github",
        ],
    ),
    (
        "bot",
        &[
            "model", "stats", "plan", "gate", "analysis", "formats", "render", "config", "device",
            "measure", "store", "github", "session",
        ],
    ),
];

/// These do no I/O.
const PURE: [&str; 7] = [
    "model", "stats", "plan", "gate", "analysis", "formats", "render",
];
const IO_MODULES: [&str; 4] = ["fs", "process", "net", "env"];
const PRINTING: [&str; 5] = ["print", "println", "eprint", "eprintln", "log"];

/// Each heavy crate, and its one module.
const HOMES: &[(&str, &str)] = &[
    ("nvml_wrapper", "device"),
    ("cudarc", "measure"),
    ("saphyr_parser", "store"),
    ("serde_yaml", "store"),
    ("polars", "store"),
    ("maud", "render"),
    ("toml", "config"),
    ("octocrab", "github"),
];

/// The one file that may change a card.
const CONTROL: &str = "device/control.rs";

/// Checks every file of `src/`.
pub fn check() -> Result<()> {
    let src = root().join("src");
    let mut problems = Vec::new();
    let mut sources = Vec::new();
    for file in files_below(&src)?
        .iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "rs"))
    {
        let path = file.strip_prefix(&src)?.to_string_lossy();
        let source = std::fs::read_to_string(file)?;
        let found = violations(&path, &source)?;
        sources.push((path.to_string(), source));
        problems.extend(
            found
                .into_iter()
                .map(|problem| format!("src/{path}: {problem}")),
        );
    }
    problems.extend(cycles::find(&sources)?);
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    println!("The layers hold.");
    Ok(())
}

fn violations(path: &str, source: &str) -> Result<Vec<String>> {
    let Some((module, _)) = path.split_once('/') else {
        return Ok(Vec::new());
    };
    let allowed = IMPORTS
        .iter()
        .find(|(name, _)| *name == module)
        .map(|(_, allowed)| *allowed);
    ensure!(
        allowed.is_some() || module == "cli",
        "src/{module} is not in xtask's table of layers"
    );
    let is_layer = |name: &str| name == "cli" || IMPORTS.iter().any(|(layer, _)| *layer == name);
    // How many `super`s lead from this file to the crate's root.
    let depth = path.split('/').count() - usize::from(path.ends_with("/mod.rs"));

    // A file of tests may join layers and read fixtures. None of it is in the program.
    let is_tests = path.ends_with("/tests.rs") || path.contains("/tests/");
    let allowed = allowed.filter(|_| !is_tests);
    let is_pure = PURE.contains(&module) && !is_tests;

    let mut problems = Vec::new();
    for (prefix, name) in names(
        source.parse().map_err(|error| anyhow!("{path}: {error}"))?,
        &[],
    ) {
        let name = name.as_str();
        let from_root = prefix == ["crate"]
            || (prefix.len() >= depth && prefix.iter().all(|part| part == "super"));
        if from_root
            && is_layer(name)
            && name != module
            && allowed.is_some_and(|list| !list.contains(&name))
        {
            problems.push(format!("`{module}` may not import `{name}`"));
        }
        let does_io = (prefix == ["std"] && IO_MODULES.contains(&name))
            || (prefix.is_empty() && PRINTING.contains(&name));
        if is_pure && does_io {
            problems.push(format!("`{module}` does no I/O, but uses `{name}`"));
        }
        if let Some((_, home)) = HOMES
            .iter()
            .find(|(heavy, home)| prefix == [*heavy] && *home != module)
        {
            problems.push(format!("`{}` belongs in `{home}`", prefix[0]));
        }
        if prefix == ["clap"] && PURE.contains(&module) {
            problems.push(format!("`{module}` holds no flags, but uses clap"));
        }
        if module == "device" && path != CONTROL && is_setter(name) {
            problems.push(format!(
                "`{name}` may change a card, and belongs in {CONTROL}"
            ));
        }
    }
    problems.dedup();
    Ok(problems)
}

fn is_setter(name: &str) -> bool {
    let starts = [
        "set_",
        "reset_",
        "clear_",
        "nvmlDeviceSet",
        "nvmlDeviceReset",
        "nvmlDeviceClear",
    ];
    let ours = ["set_sm_clock", "set_permissions", "clear_journal"];
    starts.iter().any(|start| name.starts_with(start)) && !ours.contains(&name)
}

/// Every identifier with the path before it, also through the braces of a `use`.
fn names(tokens: TokenStream, outer: &[String]) -> Vec<(Vec<String>, String)> {
    let (mut found, mut path, mut colons) = (Vec::new(), outer.to_vec(), 2);
    for token in tokens {
        if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
            colons += 1;
            continue;
        }
        if std::mem::take(&mut colons) != 2 {
            path = outer.to_vec();
        }
        match token {
            TokenTree::Ident(name) => {
                found.push((path.clone(), name.to_string()));
                path.push(name.to_string());
            }
            TokenTree::Group(group) => {
                found.extend(names(
                    group.stream(),
                    if group.delimiter() == Delimiter::Brace {
                        &path
                    } else {
                        &[]
                    },
                ));
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_can_fail() {
        for (path, source, problem) in [
            (
                "gate/mod.rs",
                "use crate::{model::Run, store::Folder};",
                "may not import `store`",
            ),
            (
                "gate/mod.rs",
                "fn f() { super::cli::main() }",
                "may not import `cli`",
            ),
            (
                "model/plan.rs",
                "#[derive(clap::Args)] struct A;",
                "holds no flags",
            ),
            (
                "measure/mod.rs",
                "use crate::gate::Gate;",
                "may not import `gate`",
            ),
            (
                "session/check.rs",
                "use crate::bot::BotContext;",
                "may not import `bot`",
            ),
            (
                "bot/mod.rs",
                "use crate::cli::console;",
                "may not import `cli`",
            ),
            ("render/json.rs", "use std::{fmt, fs};", "does no I/O"),
            ("stats/rule.rs", "fn f() { println!() }", "does no I/O"),
            (
                "cli/check.rs",
                "use cudarc::driver;",
                "belongs in `measure`",
            ),
            (
                "device/nvml.rs",
                "fn f() { card.set_power_management_limit(1) }",
                "may change a card",
            ),
        ] {
            let found = violations(path, source).unwrap();
            assert!(
                found.len() == 1 && found[0].contains(problem),
                "{source}: {found:?}"
            );
        }
    }

    #[test]
    fn comments_and_allowed_imports_pass() {
        let source = "// crate::cli\nuse crate::{model::{config, Run}, stats}; use super::store; const A: &str = \"std::fs\";";
        assert_eq!(violations("gate/noise.rs", source).unwrap(), [""; 0]);
    }
}
