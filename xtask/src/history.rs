//! The time and memory that `history` takes on millions of rows.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use crate::speed::{Cost, cost, growth, release};

/// So many rows are handed to one `history add`.
const BATCH: usize = 200_000;

/// Prints the figures, and fails where one misses its target.
pub fn run() -> Result<()> {
    let program = release()?;
    let analysed = |runs: usize, metrics: usize| -> Result<Cost> {
        let dir = tempfile::tempdir()?;
        record(&program, dir.path(), runs, metrics)?;
        let cost = cost(&program, "history --json findings.json", dir.path(), || ())?;
        println!("{runs:6} runs of {metrics:5} metrics  {cost}");
        if runs * metrics >= 10_000_000 {
            for command in ["history compare HEAD~5000 HEAD", "watch --subtype H100"] {
                let start = crate::speed::cost(&program, command, dir.path(), || ())?;
                println!("    {command:30}  {start}");
                ensure!(start.seconds < 10.0, "`{command}` must take under 10 s");
            }
        }
        Ok(cost)
    };
    let million = [analysed(1000, 1000)?, analysed(100, 10_000)?];
    // Shown, and not held to the target: here the files cost as much as their rows.
    analysed(10_000, 100)?;
    growth("history", million[0], analysed(10_000, 1000)?)?;
    let fits = |cost: &Cost| cost.seconds < 2.0 && cost.mebibytes * 1.048_576 < 500.0;
    ensure!(
        million.iter().all(fits),
        "a million rows must take under 2 s and 500 MB"
    );
    Ok(())
}

/// Makes a repository whose one benchmark takes no time, and gives its commits, oldest first.
fn commits(dir: &Path, count: usize) -> Result<Vec<String>> {
    let config = r#"benchmark = [{name = "b", command = ["echo", '{"unit": "ms", "value": 1}']}]"#;
    let mut stream = String::new();
    for number in 0..count {
        let (time, size) = (3600 * number, config.len());
        writeln!(
            stream,
            "commit refs/heads/main\ncommitter test <test@localhost> {time} +0000\ndata 0"
        )?;
        writeln!(stream, "M 644 inline perf-gate.toml\ndata {size}\n{config}")?;
    }
    std::fs::write(dir.join("stream"), stream)?;
    let script = "git init -q -b main && git fast-import --quiet <stream && git reset -q --hard && git rev-list --reverse HEAD";
    let made = Command::new("sh")
        .args(["-c", script])
        .current_dir(dir)
        .output()?;
    ensure!(made.status.success(), "git failed");
    Ok(String::from_utf8(made.stdout)?
        .lines()
        .map(String::from)
        .collect())
}

/// Records runs on a pool of four cards. Every tenth metric has a step, and every tenth a drift.
fn record(program: &Path, dir: &Path, runs: usize, metrics: usize) -> Result<()> {
    let (mut rng, commits) = (fastrand::Rng::with_seed(1), commits(dir, runs)?);
    for batch in Vec::from_iter(0..runs).chunks(BATCH / metrics) {
        let mut add = Command::new(program);
        add.args(["history", "add"])
            .current_dir(dir)
            .stdout(Stdio::null());
        for (slot, &run) in batch.iter().enumerate() {
            let (card, progress, mut results) =
                (rng.u8(..4), run as f64 / runs as f64, String::new());
            for metric in 0..metrics {
                let code = match metric % 10 {
                    0 if progress > 0.5 => 1.03,
                    1 => 1.0 + 0.1 * progress,
                    _ => 1.0,
                };
                let baseline = (100 + metric) as f64 * 1e-6;
                let value =
                    baseline * code * (1.0 + 0.01 * f64::from(card)) * (1.0 + 0.01 * rng.f64());
                write!(
                    results,
                    r#",{{"benchmark": "gemm/n={metric}", "metric": "time", "verdict": "pass", "unit": "s", "better": "lower",
                    "value": {value}, "baseline": {baseline}, "against": "baseline", "runs": 1}}"#
                )?;
            }
            let time = humantime::format_rfc3339(
                SystemTime::UNIX_EPOCH + Duration::from_secs(3600 * run as u64),
            );
            let report = format!(
                r#"{{"version": 1, "outcome": "pass", "subtype": "H100", "time": "{time}", "results": [{}],
                "conditions": {{"clocks": "unlocked", "card": "card-{card}", "driver": "580", "commit": "{}"}}}}"#,
                &results[1..],
                commits[run]
            );
            std::fs::write(dir.join(slot.to_string()), report)?;
            add.arg(slot.to_string());
        }
        ensure!(add.status()?.success(), "`history add` failed");
    }
    Ok(())
}
