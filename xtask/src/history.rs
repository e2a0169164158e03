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

/// Records runs on a pool of four cards. Every tenth metric has a step, and every tenth a drift.
fn record(program: &Path, dir: &Path, runs: usize, metrics: usize) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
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
                "conditions": {{"clocks": "unlocked", "card": "card-{card}", "driver": "580", "commit": "{run:040x}"}}}}"#,
                &results[1..]
            );
            std::fs::write(dir.join(slot.to_string()), report)?;
            add.arg(slot.to_string());
        }
        ensure!(add.status()?.success(), "`history add` failed");
    }
    Ok(())
}
