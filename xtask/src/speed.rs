//! The time and memory that perf-gate takes on large inputs.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use perf_gate::internals::median;
use serde_json::{Value, json};

use crate::{cargo, root};

const REPEATS: usize = 5;
/// Ten times the input may cost this many times as much, and still count as linear.
const LINEAR: f64 = 14.0;

#[derive(clap::Args)]
pub struct Args {
    /// nvbench-compare-robust, from `pip install 'cuda-bench[compare]'`, to run beside `compare`
    #[arg(long, value_name = "PROGRAM")]
    peer: Option<PathBuf>,
}

/// The median of several runs.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub mebibytes: f64,
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:6.3} s {:5.0} MiB", self.seconds, self.mebibytes)
    }
}

/// The program that `PERF_GATE` names, or else a fresh release build.
pub fn release() -> Result<PathBuf> {
    if let Some(program) = std::env::var_os("PERF_GATE") {
        return Ok(std::path::absolute(program)?);
    }
    cargo(&[
        "build",
        "--quiet",
        "--locked",
        "--release",
        "--package=perf-gate",
    ])?;
    Ok(root().join("target/release/perf-gate"))
}

/// Runs a program in `dir`, each time after `prepare`. It must succeed.
pub fn cost(program: &Path, args: &str, dir: &Path, prepare: impl Fn()) -> Result<Cost> {
    let (mut times, mut peaks) = (Vec::new(), Vec::new());
    for _ in 0..REPEATS {
        prepare();
        let start = Instant::now();
        let child = Command::new(program)
            .args(args.split(' '))
            .current_dir(dir)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let (mut status, mut usage) = (0, std::mem::MaybeUninit::<libc::rusage>::zeroed());
        // SAFETY: the child is ours, and all zeros are a valid `rusage`. No other call tells one child's peak.
        let usage = unsafe {
            libc::wait4(child.id() as i32, &mut status, 0, usage.as_mut_ptr());
            usage.assume_init()
        };
        times.push(start.elapsed().as_secs_f64());
        peaks.push(usage.ru_maxrss as f64 / 1024.0);
        ensure!(status == 0, "`{} {args}` failed", program.display());
    }
    Ok(Cost {
        seconds: median(&times),
        mebibytes: median(&peaks),
    })
}

/// Prints how the cost grew with ten times the input, and holds it to be linear.
pub fn growth(what: &str, small: Cost, large: Cost) -> Result<()> {
    let (time, memory) = (
        large.seconds / small.seconds,
        large.mebibytes / small.mebibytes,
    );
    println!("{what:<11}{small}  {large}  {time:4.1}x the time, {memory:4.1}x the memory");
    ensure!(
        time.max(memory) <= LINEAR,
        "`{what}` grows faster than its input"
    );
    Ok(())
}

/// Prints the figures, and fails where one misses its target.
pub fn run(args: &Args) -> Result<()> {
    let (program, dir) = (release()?, tempfile::tempdir()?);
    let dir = dir.path();
    for (name, seed) in [("a.json", 1), ("b.json", 2)] {
        write_nvbench(&dir.join(name), 2000, seed)?;
    }
    let ours = cost(&program, "compare a.json b.json", dir, || ())?;
    println!(
        "Two nvbench files of 2,000 states and {:.0} MB:\nperf-gate  {ours}",
        dir.join("a.json").metadata()?.len() as f64 / 1e6
    );
    if let Some(peer) = &args.peer {
        let theirs = cost(&std::path::absolute(peer)?, "a.json b.json", dir, || ())?;
        let (speed, memory) = (
            theirs.seconds / ours.seconds,
            ours.mebibytes / theirs.mebibytes,
        );
        println!(
            "peer       {theirs}\nperf-gate is {speed:.1} times as fast, in {:.0}% of the memory.",
            100.0 * memory
        );
    }

    println!("\n10,000 and 100,000 metrics, in three result files:");
    for metrics in [10_000, 100_000] {
        (0..3)
            .try_for_each(|run| write_own(&dir.join(format!("{metrics}-{run}")), metrics, run))?;
    }
    for command in ["rebaseline", "check", "compare"] {
        let large = cost_of(command, 100_000, &program, dir)?;
        growth(command, cost_of(command, 10_000, &program, dir)?, large)?;
        ensure!(
            large.seconds <= 6.0 && large.mebibytes <= 600.0,
            "100,000 metrics may take 6 s and 600 MiB"
        );
    }
    Ok(())
}

/// The cost of a command on the files of `n` metrics. A rebaseline starts from no baselines, and leaves them for a check.
fn cost_of(command: &str, n: usize, program: &Path, dir: &Path) -> Result<Cost> {
    if command == "compare" {
        return cost(program, &format!("compare {n}-0 {n}-1"), dir, || ());
    }
    let args = format!("{command} --subtype X --baselines {n} --results {n}-0 {n}-1 {n}-2");
    cost(program, &args, dir, || {
        if command == "rebaseline" {
            std::fs::remove_dir_all(dir.join(n.to_string())).ok();
        }
    })
}

fn write_own(path: &Path, metrics: usize, seed: u64) -> Result<()> {
    let (mut file, mut rng) = (
        BufWriter::new(File::create(path)?),
        fastrand::Rng::with_seed(seed),
    );
    for n in 0..metrics {
        let samples = [(); 3].map(|()| (100 + n) as f64 * (1.0 + 0.002 * rng.f64()));
        writeln!(
            file,
            "{}",
            json!({"benchmark": format!("gemm/n={n}"), "unit": "us", "samples": samples})
        )?;
    }
    Ok(file.flush()?)
}

/// Many states, each a real one of nvbench's with its figures moved a little.
fn write_nvbench(path: &Path, states: usize, seed: u64) -> Result<()> {
    let mut file: Value = serde_json::from_str(include_str!("../recordings/nvbench.json"))?;
    let (mut rng, benchmark) = (fastrand::Rng::with_seed(seed), &mut file["benchmarks"][0]);
    let mut state = |n: usize| {
        let (mut state, factor) = (benchmark["states"][0].clone(), 1.0 + 0.02 * rng.f64());
        (state["name"], state["axis_values"]) = (
            format!("Device=0 N={n}").into(),
            json!([{"name": "N", "type": "int64", "value": n.to_string()}]),
        );
        for summary in state["summaries"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|summary| summary["hint"] == "duration")
        {
            let value = &mut summary["data"][0]["value"];
            *value = value
                .as_str()
                .and_then(|text| text.parse::<f64>().ok())
                .map(|seconds| (seconds * factor).to_string())
                .into();
        }
        state
    };
    // A child's peak memory starts from its parent's, so the states are never all in memory.
    let mut list = tempfile::tempfile()?;
    for n in 0..states {
        let text = serde_json::to_string_pretty(&state(n))?.replace('\n', "\n        ");
        write!(list, "{}{text}", if n == 0 { "[" } else { "," })?;
    }
    let values: Vec<_> = (0..states)
        .map(|n| json!({"input_string": n.to_string(), "description": "", "value": n}))
        .collect();
    (benchmark["axes"], benchmark["states"]) = (
        json!([{"name": "N", "type": "int64", "flags": "", "values": values}]),
        "STATES".into(),
    );
    // In nvbench's own order.
    let frame = format!(
        r#"{{"meta": {:#}, "devices": {:#}, "benchmarks": {:#}}}"#,
        file["meta"], file["devices"], file["benchmarks"]
    );
    let (before, after) = frame
        .split_once("\"STATES\"")
        .context("the place of the states")?;
    list.rewind()?;
    std::io::copy(
        &mut before
            .as_bytes()
            .chain(list)
            .chain(&b"]"[..])
            .chain(after.as_bytes()),
        &mut File::create(path)?,
    )?;
    Ok(())
}
