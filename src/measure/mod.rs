//! Runs benchmarks: commands and CUDA kernels, each process run in a fresh process.

mod build;
mod capture;
mod command;
mod copies;
pub mod files;
mod kernel;
mod log_file;
pub mod orphans;
mod owner;
mod process;
pub mod progress;
mod reaper;
mod rig;
mod secrets;
mod station;
mod this_program;
pub mod watchdog;

pub use build::{BuildPolicy, build};
pub use capture::read_result;
pub use kernel::worker;
pub use rig::{BaseSetup, Rig};
pub use station::Setup;

/// What one process run of a benchmark gave, or else what is wrong with the benchmark. The first line is a summary.
type Measured = Result<crate::formats::Results, String>;

/// Why measuring cannot go on.
#[derive(Debug, thiserror::Error)]
enum Failure {
    /// The runner's fault.
    #[error("{0}")]
    Runner(String),
    #[error("cancelled")]
    Cancelled,
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Runner(format!("cannot use a temporary file or a pipe: {error}"))
    }
}

impl From<crate::device::Error> for Failure {
    fn from(error: crate::device::Error) -> Self {
        match error {
            crate::device::Error::Cancelled => Self::Cancelled,
            other => Self::Runner(other.to_string()),
        }
    }
}
