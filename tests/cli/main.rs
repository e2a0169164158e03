//! Tests of the real program, against a fake NVIDIA driver, in temporary folders.

#[cfg(feature = "clock-control")]
mod administrator;
mod advice;
mod against;
mod bad_input;
mod bisect;
mod check;
mod checkout;
#[cfg(feature = "clock-control")]
mod clocks;
mod commands;
mod compare;
mod corpus;
mod cost;
mod devices;
mod diff;
mod documents;
mod edits;
mod evidence;
mod fleet;
mod formats;
#[cfg(feature = "github")]
mod github;
#[cfg(feature = "history")]
mod history;
mod init;
mod kept_names;
mod kernel_pairs;
mod kernels;
#[cfg(feature = "clock-control")]
mod kills;
mod losses;
mod manual;
mod memory;
mod narrowing;
mod outputs;
mod python;
mod rebaseline;
mod released;
mod rules;
mod sandbox;
mod schema;
mod secrets;
mod services;
mod several_cards;
mod sides;
mod subtypes;
mod sweeps;
mod toolkit;
mod tracing;
#[cfg(feature = "history")]
mod watch;
mod watching;
mod workloads;
