//! Runs benchmarks: commands and CUDA kernels, each process run in a fresh process.

mod batch;
pub mod binaries;
mod caches;
mod capture;
mod child_output;
mod executor;
pub mod files;
mod inputs;
mod log_file;
mod memory;
pub mod orphans;
mod owner;
mod prepared;
mod process;
mod program;
pub mod progress;
mod reaper;
mod record;
mod secrets;
mod sides;
mod this_program;
mod toolkit;
mod tracing;
mod trees;
mod visibility;
pub mod watchdog;
pub mod ways;

pub use capture::read_result;
pub use executor::state::{ProcessExecutor, Setup, build};
pub use inputs::kinds::is_source;
pub use inputs::{Stale, are_equal};
pub use secrets::Mask;
pub use trees::{BuildPolicy, Edits, Tree, Trees};
pub use ways::kernel::worker;

use crate::plan::Abort;

/// Environment variables, by name.
pub type Variables = std::collections::BTreeMap<std::ffi::OsString, std::ffi::OsString>;

/// The results of one process run, or else a message whose first line sums up what failed.
type Measured = Result<crate::formats::Results, String>;

impl From<std::io::Error> for Abort {
    fn from(error: std::io::Error) -> Self {
        Self::Runner(format!("cannot use a temporary file or a pipe: {error}"))
    }
}

impl From<crate::device::Error> for Abort {
    fn from(error: crate::device::Error) -> Self {
        match error {
            crate::device::Error::Cancelled => Self::Cancelled,
            other => Self::Runner(other.to_string()),
        }
    }
}

/// The watchdog process. After a kill, it also gives the user's environment back to the working tree.
pub fn serve_watchdog(owner: &str) {
    // What a build that was cut off has done is in its record, which goes with the temporary folders.
    let read = |json: &str| {
        serde_json::from_str(json)
            .map(sides::Restoration::settled)
            .ok()
    };
    if let Some(restoration) = watchdog::serve(owner, read) {
        restoration.run_detached(std::time::Duration::from_secs(60));
    }
}
