//! The output of `perf-gate diff`, and the words for what changed in a kernel.

use super::escape::{code, prose};
use super::table::{DOUBTFUL, QUIET, paragraphs, remarks};
use super::words::percent;
use crate::model::text::{clipped, count, printable};
use crate::model::{BinaryDiff, KernelChanges, KernelDifference, KernelStatus};

/// The most kernels that are listed. The JSON has them all.
const LISTED: usize = 100;
/// The longest name of a kernel, in characters. Templates make names of thousands.
const LONGEST_NAME: usize = 180;
const LONGEST_WITH_PARAMETERS: usize = 50;
/// A comment holds 65,536 bytes.
const MARKDOWN_BYTES: usize = 60_000;

/// A kernel's name, short enough for a line. Its parameters are the first to go.
pub fn short_name(name: &str) -> String {
    let mut short = name;
    if name.len() > LONGEST_WITH_PARAMETERS && name.ends_with(')') {
        let mut depth = 0;
        let opening = name.rfind(|c| {
            depth += i32::from(c == ')') - i32::from(c == '(');
            depth == 0
        });
        short = &name[..opening.unwrap_or(name.len())];
    }
    clipped(&short.replace("(anonymous namespace)::", ""), LONGEST_NAME).into()
}

/// "registers 80 to 32, and it now spills". It is empty if nothing changed.
pub fn changes(changes: &KernelChanges) -> String {
    let shape = |sizes: [u32; 3]| {
        let used = sizes.iter().rposition(|size| *size != 1).unwrap_or(0);
        Vec::from_iter(sizes[..=used].iter().map(u32::to_string)).join("x")
    };
    let mut parts = Vec::new();
    parts.extend(
        changes
            .registers
            .map(|[a, b]| format!("registers {a} to {b}")),
    );
    parts.extend(changes.stack.map(|[a, b]| format!("stack {a} to {b} B")));
    parts.extend(
        changes
            .shared
            .map(|[a, b]| format!("shared memory {a} to {b} B")),
    );
    parts.extend(
        changes
            .grid
            .map(|[a, b]| format!("grid {} to {}", shape(a), shape(b))),
    );
    parts.extend(
        changes
            .block
            .map(|[a, b]| format!("block {} to {}", shape(a), shape(b))),
    );
    parts.extend(
        changes
            .occupancy
            .map(|[a, b]| format!("occupancy {} to {}", percent(a), percent(b))),
    );
    parts.extend(changes.spills.map(|spills| match spills {
        [0, after] => format!("it now spills ({})", count(after as usize, "instruction")),
        [_, 0] => "it no longer spills".into(),
        [before, after] => format!("spill instructions {before} to {after}"),
    }));
    parts.extend(
        changes
            .config
            .iter()
            .map(|[a, b]| format!("config {a} to {b}")),
    );
    let code_goes_without_saying = changes.registers.or(changes.spills).is_some();
    if changes.code && !code_goes_without_saying {
        parts.push("its code changed".into());
    }
    parts.join(", ")
}

/// One kernel's difference as a phrase, with its name in backticks.
pub fn describe(kernel: &KernelDifference) -> String {
    let name = format!("`{}` ({})", short_name(&kernel.name), kernel.arch);
    match kernel.status {
        KernelStatus::Changed => format!("{name}: {}", changes(&kernel.changes)),
        status => format!("{name}: {status}"),
    }
}

fn summary(diff: &BinaryDiff) -> String {
    let mut parts = Vec::new();
    for status in [
        KernelStatus::Changed,
        KernelStatus::Added,
        KernelStatus::Removed,
    ] {
        let kernels = diff.kernels.iter().filter(|it| it.status == status).count();
        if kernels > 0 {
            parts.push(format!("{kernels} {status}"));
        }
    }
    parts.push(format!("{} unchanged", diff.unchanged));
    format!("Kernels: {}", parts.join(", "))
}

/// A line for each kernel that differs, and their counts.
pub fn terminal(diff: &BinaryDiff) -> String {
    let mut lines = String::new();
    for kernel in diff.kernels.iter().take(LISTED) {
        lines += &format!("{}\n", printable(&describe(kernel)));
    }
    if let Some(more @ 1..) = diff.kernels.len().checked_sub(LISTED) {
        lines += &format!("{QUIET}... and {more} more; --json has them all{QUIET:#}\n");
    }
    paragraphs([
        lines,
        remarks(DOUBTFUL, "warning", &diff.warnings),
        summary(diff) + "\n",
    ])
}

/// The same as a comment for a pull request.
pub fn markdown(diff: &BinaryDiff) -> String {
    let mut text = format!("## {}\n\n", summary(diff));
    for warning in &diff.warnings {
        text += &format!("- Warning: {}\n\n", prose(warning));
    }
    if !diff.kernels.is_empty() {
        text += "| Kernel | Architecture | Status | Changes |\n| --- | --- | --- | --- |\n";
    }
    for (listed, kernel) in diff.kernels.iter().enumerate() {
        if listed == LISTED || text.len() > MARKDOWN_BYTES {
            text += &format!(
                "\n_{} more left out; the JSON has them all._\n",
                diff.kernels.len() - listed
            );
            break;
        }
        let (name, how) = (code(&short_name(&kernel.name)), changes(&kernel.changes));
        text += &format!("| {name} | {} | {} | {how} |\n", kernel.arch, kernel.status);
    }
    text
}
