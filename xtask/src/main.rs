//! Development tasks: `cargo xtask <task>`.

mod accuracy;
mod bundle;
mod history;
mod layers;
mod openapi;
mod overhead;
mod ptx;
mod soak;
mod speed;
mod subtypes;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// Development tasks of perf-gate
#[derive(Parser)]
enum Task {
    /// Check the directions of imports, and where heavy crates and NVML's setters are used
    Layers,
    /// Build a release that cannot change a card, prove that, and gather it in gpu-bundle/
    GpuBundle {
        /// With `history` and `watch`, which take far longer to build
        #[arg(long)]
        history: bool,
    },
    /// Replay recorded and synthetic noise through the decision code, and hold it to its targets
    Accuracy(accuracy::Args),
    /// Kill perf-gate at random moments, against the fake NVML, and see that nothing is left
    Soak(soak::Args),
    /// Measure time and memory on large inputs, and hold them to their targets
    Speed(speed::Args),
    /// Measure the time and memory of `history` on millions of rows, and hold them to their targets
    HistorySpeed,
    /// Measure the time that perf-gate adds to each process run
    Overhead,
    /// Add the products in a CSV of PCI IDs to the subtype table
    Subtypes {
        /// Columns: device_id, subsystem_vendor_id, subsystem_id, product_name
        csv: PathBuf,
    },
    /// Validate the exchanges that the tests recorded in REQUEST_LOG against GitHub's OpenAPI description
    Openapi { description: PathBuf, log: PathBuf },
    /// Compile the built-in kernels to the PTX that perf-gate embeds; needs NVRTC 12.0 and no GPU
    Ptx,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Layers => layers::check(),
        Task::GpuBundle { history } => bundle::build(history),
        Task::Subtypes { csv } => subtypes::extend(&csv),
        Task::Accuracy(_) if cfg!(debug_assertions) => again_optimised(),
        Task::Accuracy(args) => accuracy::run(&args),
        Task::Openapi { description, log } => openapi::check(&description, &log),
        Task::Soak(args) => soak::run(&args),
        Task::Speed(args) => speed::run(&args),
        Task::HistorySpeed => history::run(),
        Task::Overhead => overhead::run(),
        Task::Ptx => ptx::compile(),
    }
}

/// The repository's root.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the repository")
}

/// Runs cargo at the root.
fn cargo(args: &[&str]) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    // ring's build script watches these, which `cargo run` has set for us; it and all above it would be built anew.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            cargo.env_remove(name);
        }
    }
    let status = cargo
        .args(args)
        .current_dir(root())
        .status()
        .context("starting cargo")?;
    ensure!(status.success(), "cargo {} failed", args.join(" "));
    Ok(())
}

/// Runs this very task in a release build.
fn again_optimised() -> Result<()> {
    let own: Vec<String> = std::env::args().skip(1).collect();
    let run = ["run", "--quiet", "--release", "--package=xtask", "--"];
    cargo(
        &run.into_iter()
            .chain(own.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    )
}

/// Every file below a folder, in order.
fn files_below(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(dir).with_context(|| format!("reading {}", dir.display()))? {
        let path = entry?.path();
        files.extend(if path.is_dir() {
            files_below(&path)?
        } else {
            vec![path]
        });
    }
    files.sort();
    Ok(files)
}
