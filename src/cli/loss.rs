//! What a verdict says when a document, a record or a status of it was lost.

use crate::model::{Fleet, Outcome, Report};

/// A verdict whose outcome must agree with the exit code.
pub trait NoteLoss {
    /// Adds the error, and turns a pass into `broken`. A worse outcome stays as it is.
    fn note_loss(&mut self, error: String);
}

impl NoteLoss for Report {
    fn note_loss(&mut self, error: String) {
        log::error!("{error}");
        self.errors.push(error);
        self.outcome = self.outcome.max(Outcome::Broken);
        // Other shards cannot make up for a loss.
        self.inconclusive = false;
    }
}

impl NoteLoss for Fleet {
    fn note_loss(&mut self, error: String) {
        log::error!("{error}");
        self.problems.push(error);
        self.outcome = self.outcome.max(Outcome::Broken);
    }
}
