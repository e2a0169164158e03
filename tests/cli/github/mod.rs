//! The Action, `publish` and `bot`, against a mock GitHub on loopback.

mod action;
mod bot;
#[cfg(feature = "history")]
mod issues;
mod mock;
mod publish;
mod rebaseline;
mod repositories;
mod routes;
mod runner;
mod world;
