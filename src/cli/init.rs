//! `perf-gate init`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::console;
use super::exit::Exit;
use crate::config;
use crate::session::Error;

/// This repository's own workflows, which take the Action from their checkout.
const WORKFLOWS: [(&str, &str); 3] = [
    (
        ".github/workflows/perf-gate.yml",
        include_str!("../../.github/workflows/perf-gate.yml"),
    ),
    (
        ".github/workflows/perf-gate-bot.yml",
        include_str!("../../.github/workflows/perf-gate-bot.yml"),
    ),
    (
        ".github/workflows/perf-gate-watch.yml",
        include_str!("../../.github/workflows/perf-gate-watch.yml"),
    ),
];

/// A release knows where it was published. Any other build cannot, and must not guess someone else's repository.
const HOME: Option<&str> = option_env!("PERF_GATE_HOME");
const PLACEHOLDER: &str = "YOUR-ORG/perf-gate";

/// The labels of the night watch's runner, unless the config has a stage.
const RUNNER: &str = r#"["self-hosted", "gpu"]"#;
/// What keeps the history's page from being published, unless a variable of the repository asks for it.
const IF_PAGES: &str = " && vars.PERF_GATE_PAGES == 'true'";

const STAGE: &str = r#"
# A pool of runners for GitHub Actions. Add a stage for each kind of GPU.
[[stage]]
name = "gpu"
runs_on = ["self-hosted", "gpu"]
"#;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it
    #[arg(long, value_name = "FILE", default_value = config::FILE_NAME)]
    config: PathBuf,
    /// Also write the workflows of the gate, its bot and the night watch; run it at the repository's top
    #[arg(long)]
    github: bool,
    /// Have the night watch publish the history's page to GitHub Pages
    #[arg(long, requires = "github")]
    pages: bool,
    /// Where those workflows find perf-gate's Action [default: this release]
    #[arg(long, value_name = "OWNER/REPO@REF", requires = "github", value_parser = action)]
    action: Option<(String, String)>,
}

fn action(text: &str) -> Result<(String, String), &'static str> {
    let plain = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c))
    };
    let parts = text
        .split_once('@')
        .filter(|(home, version)| plain(home) && plain(version) && home.contains('/'));
    parts
        .map(|(home, version)| (home.into(), version.into()))
        .ok_or("write it as OWNER/REPO@REF")
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    if !args.github {
        create_config(&args.config, "")?;
        console::print(
            "Next: commit it, and check a change with `perf-gate check --against main...`.\n",
        );
        return Ok(Exit::Success);
    }
    // A project that has some of them gets the others.
    let lacking = Vec::from_iter(
        WORKFLOWS
            .into_iter()
            .filter(|(path, _)| !Path::new(path).exists()),
    );
    if lacking.is_empty() {
        return Err(exists(Path::new(WORKFLOWS[0].0)));
    }
    match config::load(&args.config) {
        Err(config::Error::Absent(_)) => create_config(&args.config, STAGE)?,
        plan => {
            if plan?.stages.is_empty() {
                console::print(&format!(
                    "{} is left as it is. Add this to it:\n{STAGE}\n",
                    args.config.display()
                ));
            }
        }
    }
    let release = (
        HOME.unwrap_or(PLACEHOLDER).into(),
        concat!("v", env!("CARGO_PKG_VERSION")).into(),
    );
    let (home, version) = args.action.clone().unwrap_or(release);
    let config = serde_json::json!(args.config.to_string_lossy());
    let branch = serde_json::json!(crate::store::git::default_branch(Path::new(".")));
    let uses_lfs = crate::store::git::uses_lfs(Path::new("."));
    let stages = config::load(&args.config)?.stages;
    let runner = stages.first().map_or(RUNNER.into(), |it| {
        serde_json::json!(it.runs_on).to_string()
    });
    for (path, own) in lacking {
        let text = own
            .replace(
                "uses: ./setup\n",
                &format!("uses: {home}/setup@{version}\n"),
            )
            .replace("uses: ./\n", &format!("uses: {home}@{version}\n"))
            .replace(RUNNER, &runner)
            .replace(IF_PAGES, if args.pages { "" } else { IF_PAGES })
            .replace("lfs: false", &format!("lfs: {uses_lfs}"))
            .replace("branches: [main]", &format!("branches: [{branch}]"))
            .replace(
                "PERF_GATE_CONFIG: perf-gate.toml",
                &format!("PERF_GATE_CONFIG: {config}"),
            );
        create(Path::new(path), &text)?;
    }
    if home == PLACEHOLDER {
        log::warn!(
            "in the workflows, replace {PLACEHOLDER} with the repository from which you take perf-gate"
        );
    }
    console::print(
        "Next: set each stage's `runs_on`, merge these files, and require the status `perf-gate`.\n",
    );
    Ok(Exit::Success)
}

/// Writes the starter for the project in the config's folder, and then `more`.
fn create_config(path: &Path, more: &str) -> Result<(), Error> {
    let starter = config::starter::for_project(&Path::new(".").join(path.parent().unwrap_or(path)));
    create(path, &(starter.text + more))?;
    console::print(&if starter.harnesses.is_empty() {
        "No benchmark of nvbench, Google Benchmark, pytest-benchmark or Criterion was found, so it holds examples.\n".into()
    } else {
        format!(
            "It runs your benchmarks of {}.\n",
            starter.harnesses.join(" and ")
        )
    });
    Ok(())
}

fn exists(path: &Path) -> Error {
    Error::Usage(format!(
        "{} exists already, and is left as it is",
        path.display()
    ))
}

fn create(path: &Path, text: &str) -> Result<(), Error> {
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::AlreadyExists => exists(path),
        _ => Error::Usage(format!("cannot write {}: {error}", path.display())),
    };
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .map_err(failed)?;
    if let Err(error) = File::create_new(path)
        .map_err(failed)?
        .write_all(text.as_bytes())
    {
        fs::remove_file(path).ok();
        return Err(failed(error));
    }
    console::print(&format!("Wrote {}.\n", path.display()));
    Ok(())
}
