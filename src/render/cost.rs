//! What a check took, in words.

use std::time::Duration;

use crate::model::text::{clipped, count};
use crate::model::{Cost, EntryCost};

/// The most benchmarks that are named. The JSON has them all.
const NAMED: usize = 3;
/// Time outside the benchmarks is worth a word if it is this share of the whole, and a second or more.
const NOTABLE_SHARE: f64 = 0.1;

/// A sentence on the whole check, and a phrase for each part that took the most time.
pub fn describe(cost: &Cost) -> (String, Vec<String>) {
    let whole = format!(
        "Took {} and {}",
        duration(cost.seconds),
        count(cost.process_runs, "process run")
    );
    let mut entries: Vec<_> = cost.entries.iter().collect();
    entries.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
    let mut parts = Vec::new();
    for (name, entry) in entries.iter().take(NAMED) {
        parts.push(format!("{}: {}", clipped(name, 40), of_entry(entry)));
    }
    if let Some(rest) = entries.get(NAMED..).filter(|rest| !rest.is_empty()) {
        let seconds = rest.iter().map(|(_, entry)| entry.seconds).sum();
        parts.push(format!("{} more: {}", rest.len(), duration(seconds)));
    }
    let outside = cost.seconds - entries.iter().map(|(_, entry)| entry.seconds).sum::<f64>();
    if outside >= (NOTABLE_SHARE * cost.seconds).max(1.0) {
        parts.push(format!(
            "checkouts, waiting for the GPU and cleaning up: {}",
            duration(outside)
        ));
    }
    (whole, parts)
}

/// All of that on one line.
pub fn line(cost: &Cost) -> String {
    match describe(cost) {
        (whole, parts) if parts.is_empty() => whole,
        (whole, parts) => format!("{whole} ({})", parts.join("; ")),
    }
}

fn of_entry(entry: &EntryCost) -> String {
    let mut text = format!(
        "{} for {}",
        duration(entry.seconds),
        count(entry.process_runs, "run")
    );
    if entry.case_runs > entry.process_runs {
        text += &format!(" ({})", count(entry.case_runs, "case run"));
    }
    if entry.traced_runs > 0 {
        text += &format!(", {} of them to explain", entry.traced_runs);
    }
    if entry.build_seconds >= 0.05 {
        text += &format!(", with {} to build", duration(entry.build_seconds));
    }
    if entry.service_starts > 0 {
        let starts = count(entry.service_starts, "start");
        text += &format!(
            ", with {} for {starts} of its server",
            duration(entry.service_start_seconds)
        );
    }
    text
}

/// "0.4s" or "12m 5s".
fn duration(seconds: f64) -> String {
    if seconds < 60.0 {
        format!("{seconds:.1}s")
    } else {
        humantime::format_duration(Duration::from_secs(seconds as u64)).to_string()
    }
}
