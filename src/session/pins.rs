//! Puts other versions of packages into a checkout, by `[watch] pin`, and never into the user's environment.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::LoadedPackage;
use crate::plan::{Command, Filling, Plan};

/// Where the packages go that the checkout's own environment does not hold. It is beside the config.
const FOLDER: &str = ".perf-gate-pins";

/// The words of a line that are relative paths, which lead into the checkout.
fn inner_paths(line: &str) -> impl Iterator<Item = &str> {
    let words = line
        .split([' ', '=', ';', '&'])
        .map(|it| it.trim_matches(['"', '\'']).trim_start_matches("./"));
    words.filter(|it| !it.starts_with(['/', '~']) && !it.contains('$') && !it.contains(".."))
}

/// The shell line that installs a package, or why there is none.
pub fn command_for(pin: Option<&Command>, package: &LoadedPackage) -> Result<String, String> {
    static PIP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bpip[\d.]*\b[^;&|]*? install\b").expect("a valid regex"));
    let mut line = pin.ok_or("the config has no `[watch] pin`")?.to_string();
    let names_home =
        |home: &String| inner_paths(&line).any(|it| it.split('/').any(|part| part == home));
    // A script of the project's own is trusted with a package in the checkout. An installer must say where it installs.
    let is_contained = package
        .home
        .as_ref()
        .is_some_and(|home| names_home(home) || !line.contains(" install "));
    if !is_contained && !line.contains("{target}") {
        if !PIP.is_match(&line) {
            return Err("`[watch] pin` names no environment in the checkout that holds it, and so must install it into {target}".into());
        }
        line = PIP
            .replace_all(&line, "$0 --upgrade --target {target}")
            .into();
    }
    let filling = |name: &str| match name {
        "package" => Some(Filling::Text(&package.name)),
        "version" => Some(Filling::Text(&package.version)),
        "target" => Some(Filling::Text(FOLDER)),
        _ => None,
    };
    Ok(Command::Shell(line).filled(filling).to_string())
}

/// Has each build of a plan end by installing some packages.
pub fn add_to(plan: &mut Plan, pin: Option<&Command>, packages: &[LoadedPackage]) {
    let lines = Vec::from_iter(packages.iter().flat_map(|it| command_for(pin, it)));
    if lines.is_empty() {
        return;
    }
    let target = plan.dir.join(FOLDER);
    for benchmark in &mut plan.benchmarks {
        let steps = benchmark
            .build
            .iter()
            .map(ToString::to_string)
            .chain(lines.iter().cloned());
        benchmark.build = Some(Command::Shell(
            Vec::from_iter(steps.map(|it| format!("({it}\n)"))).join(" && "),
        ));
        let own = benchmark
            .env
            .get("PYTHONPATH")
            .or(plan.env.get("PYTHONPATH"));
        let path = format!(
            "{}:{}",
            target.display(),
            own.map_or("{env:PYTHONPATH}".into(), ToString::to_string)
        );
        if let (true, Ok(path)) = (lines.iter().any(|it| it.contains(FOLDER)), path.parse()) {
            benchmark.env.insert("PYTHONPATH".into(), path);
        }
    }
}

/// The packages that a user names with their versions. Where they lie is not known, so `pin` itself must say.
pub fn asked_for(
    pin: Option<&Command>,
    named: &[(String, String)],
) -> Result<Vec<LoadedPackage>, String> {
    let line = pin.map(ToString::to_string).unwrap_or_default();
    let home = inner_paths(&line).find_map(|it| it.split_once("/bin/")?.0.rsplit('/').next());
    let package = |(name, version): &(String, String)| {
        let package = LoadedPackage {
            name: name.clone(),
            version: version.clone(),
            home: home.map(String::from),
        };
        command_for(pin, &package)
            .map(|_| package)
            .map_err(|why| format!("{name} cannot be put back: {why}"))
    };
    named.iter().map(package).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_stays_in_the_checkout_runs_as_written() {
        for (installer, home, is_redirected) in [
            (".venv/bin/pip install", Some(".venv"), Some(false)),
            (
                "uv pip install --python=./build/env",
                Some("env"),
                Some(false),
            ),
            ("sh pin.sh", Some(".venv"), Some(false)),
            ("~/.venv/bin/pip install", Some(".venv"), Some(true)),
            (
                "\"$HOME/venv/bin/pip\" -q install",
                Some("venv"),
                Some(true),
            ),
            ("../venv/bin/pip install", Some("venv"), Some(true)),
            (".venv/bin/pip install", None, Some(true)),
            ("conda install", Some("env"), None),
            ("sh pin.sh", None, None),
        ] {
            let pin = Command::Shell(format!("{installer} {{package}}=={{version}}"));
            let package = LoadedPackage {
                name: "a".into(),
                version: "1".into(),
                home: home.map(String::from),
            };
            assert_eq!(
                command_for(Some(&pin), &package)
                    .ok()
                    .map(|it| it.contains(FOLDER)),
                is_redirected,
                "{installer}"
            );
        }
    }
}
