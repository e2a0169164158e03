//! Puts other versions of packages into a checkout, by `[watch] pin`, and never into the user's environment.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::LoadedPackage;
use crate::plan::{Command, Filling, Plan};

/// Where the packages go that the checkout's own environment does not hold. It is beside the config.
const FOLDER: &str = ".perf-gate-pins";

/// The shell line that installs a package, or why there is none.
pub fn command_for(pin: Option<&Command>, package: &LoadedPackage) -> Result<String, String> {
    static PIP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bpip[\d.]* install\b").expect("a valid regex"));
    let mut line = pin.ok_or("the config has no `[watch] pin`")?.to_string();
    if !line.contains("{target}") {
        match (PIP.is_match(&line), &package.home) {
            (is_pip, Some(home)) if !is_pip || line.contains(home) => {}
            (true, _) => {
                line = PIP
                    .replace_all(&line, "$0 --upgrade --target {target}")
                    .into()
            }
            (false, _) => {
                return Err(
                    "it lies outside the checkout, so `[watch] pin` must install it into {target}"
                        .into(),
                );
            }
        }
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
    // A relative path, as in `.venv/bin/pip`, leads into the checkout.
    let line = pin.map(ToString::to_string).unwrap_or_default();
    let home = line
        .split_whitespace()
        .filter(|it| !it.starts_with(['/', '~', '$']))
        .find_map(|it| it.split_once("/bin/"));
    let package = |(name, version): &(String, String)| {
        let package = LoadedPackage {
            name: name.clone(),
            version: version.clone(),
            home: home.map(|it| it.0.into()),
        };
        command_for(pin, &package)
            .map(|_| package)
            .map_err(|why| format!("{name} cannot be put back: {why}"))
    };
    named.iter().map(package).collect()
}
