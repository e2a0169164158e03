//! A CI performance gate for GPU code.
//!
//! This library exists to serve the `perf-gate` program, whose commands and files are the stable
//! interface. ARCHITECTURE.md maps the code.

// A lean build leaves out the callers of some shared code. The full build finds what is really dead.
#![cfg_attr(
    not(all(feature = "github", feature = "history")),
    allow(dead_code, unused_imports)
)]

mod analysis;
#[cfg(feature = "github")]
mod bot;
mod cli;
mod config;
mod device;
mod formats;
mod gate;
#[cfg(feature = "github")]
mod github;
mod measure;
mod model;
mod paths;
mod plan;
mod render;
mod session;
mod stats;
mod store;

/// Runs the `perf-gate` program with this process's arguments.
pub fn main() -> std::process::ExitCode {
    // reqwest's own choice for TLS, AWS-LC, is a large C library to build.
    #[cfg(feature = "github")]
    #[allow(deprecated, reason = "it only lacks post-quantum key exchange")]
    drop(rustls::crypto::ring::default_provider().install_default());
    cli::main()
}

#[cfg(any(test, feature = "internals"))]
mod exercise;

/// The decision code, for this repository's xtask and fuzz target. It changes without notice.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::analysis::{
        BaselineState, Cause, History, Kind, Origin, Record, Runner, Shift, Track, Trends, trends,
    };
    pub use crate::config::parse as parse_config;
    pub use crate::exercise::exercise;
    pub use crate::gate::{Gate, Policy, Update, schedule, watch};
    pub use crate::model::*;
    pub use crate::plan::*;
    pub use crate::stats::{Estimate, Moments, Variance, median};
}
