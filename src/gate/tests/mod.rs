//! Tests of verdicts and of the schedule. None of them starts a process.

mod baselines;
mod few_runs;
mod pairs;
mod schedule;
mod scripted;
