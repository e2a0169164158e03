//! The time that perf-gate itself adds to each process run.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Instant;

use anyhow::Result;
use perf_gate::internals::median;

use crate::speed;

/// The idle processes that stand for a busy host.
const BYSTANDERS: usize = 2000;
const RUNS: usize = 200;

/// Idle processes, which end when this is dropped.
struct Bystanders(Vec<Child>);

impl Drop for Bystanders {
    fn drop(&mut self) {
        for child in &mut self.0 {
            child.kill().ok();
            child.wait().ok();
        }
    }
}

/// Prints the overhead on this host, and with many more processes on it.
pub fn run() -> Result<()> {
    let (program, dir) = (speed::release()?, tempfile::tempdir()?);
    let dir = dir.path();
    // The guard has a file to watch only if the sides differ in one.
    for side in ["head", "base"] {
        fs::create_dir(dir.join(side))?;
        fs::write(dir.join(side).join("model.py"), format!("side = '{side}'"))?;
    }
    let mut bystanders = Bystanders(Vec::new());
    println!("| More processes on the host | `rebaseline` | `check --against-dir` |");
    println!("| ---: | ---: | ---: |");
    for count in [0, BYSTANDERS] {
        while bystanders.0.len() < count {
            bystanders.0.push(Command::new("sleep").arg("600").spawn()?);
        }
        let bare = bare_run_ms()?;
        let alone = run_ms(&program, dir, false)? - bare;
        let paired = run_ms(&program, dir, true)? - bare;
        println!("| {count} | {alone:.1} ms | {paired:.1} ms |");
    }
    Ok(())
}

/// What the benchmark's command takes with nothing around it.
fn bare_run_ms() -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        Command::new("true").status()?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(median(&times))
}

/// What one more process run adds to a command of perf-gate. Its start-up cancels in the difference.
fn run_ms(program: &Path, dir: &Path, is_paired: bool) -> Result<f64> {
    let seconds = |runs: usize| {
        let config = format!(
            "min_runs = {runs}\nmax_runs = {runs}\n[[benchmark]]\nname = 'a'\ncommand = ['true']\nformat = 'wall'"
        );
        for side in ["head", "base"] {
            fs::write(dir.join(side).join("perf-gate.toml"), &config)?;
        }
        let args = if is_paired {
            "check --against-dir ../base --report-only".into()
        } else {
            format!("rebaseline --dry-run --runs {runs}")
        };
        speed::cost(program, &args, &dir.join("head"), || ()).map(|cost| cost.seconds)
    };
    let sides = if is_paired { 2 } else { 1 };
    Ok(1e3 * (seconds(10 + RUNS)? - seconds(10)?) / (sides * RUNS) as f64)
}
