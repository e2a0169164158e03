//! The pull-request bot: who may give commands, what is reused, and the answer to each command.

mod commands;
mod context;
#[cfg(feature = "history")]
pub mod culprits;
pub mod grammar;
mod launch;
pub mod publish;
mod rebaseline;
mod refusal;

pub use commands::answer_event;
pub use context::BotContext;
