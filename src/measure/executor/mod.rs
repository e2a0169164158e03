//! The real executor: it starts processes on leased GPUs, and repeats runs that a GPU spoiled.

mod pair_history;
mod requests;
pub(super) mod state;
pub(super) mod traced_runs;
