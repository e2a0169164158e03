//! Runs benchmarks: commands and CUDA kernels, each process run in a fresh process.

mod build;
mod capture;
mod command;
pub mod files;
mod kernel;
mod process;
mod reaper;
mod rig;
mod secrets;

pub use build::{Building, build};
pub use capture::read_result;
pub use kernel::worker;
pub use rig::{BaseSetup, Rig, Setup};

/// Why a process run gave no readings.
#[derive(Debug, thiserror::Error)]
enum Failure {
    /// The benchmark's fault. The first line is a summary.
    #[error("{0}")]
    Benchmark(String),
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
