//! Tells a child which GPUs it may use.

use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use crate::device;
use crate::plan::{Abort, VisibleDevices};

/// Sets `CUDA_VISIBLE_DEVICES` to the GPUs with these UUIDs, if there are any.
pub fn show_only(
    command: &mut Command,
    uuids: &[String],
    way: VisibleDevices,
) -> Result<(), Abort> {
    if uuids.is_empty() {
        return Ok(());
    }
    let mut names = uuids.to_vec();
    if way == VisibleDevices::Index {
        names = device::indices(uuids)?
            .iter()
            .map(usize::to_string)
            .collect();
        // CUDA would otherwise count the fastest card first.
        command.env("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
    command.env("CUDA_VISIBLE_DEVICES", names.join(","));
    Ok(())
}

/// Adds the cure to the first line of a failure, if a program took a GPU's UUID for a number.
pub fn with_advice(failure: String) -> String {
    static SYMPTOM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)(invalid literal for int|could not convert|cannot parse|not an? (integer|number)).*GPU-[0-9a-f]{8}"#).expect("a valid regex")
    });
    const ADVICE: &str =
        "it cannot read a UUID in CUDA_VISIBLE_DEVICES, so set `visible_devices = \"index\"` on it";
    match failure.split_once('\n') {
        Some((summary, output)) if SYMPTOM.is_match(output) => {
            format!("{summary}; {ADVICE}\n{output}")
        }
        _ => failure,
    }
}
