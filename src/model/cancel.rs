//! The request to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Set by a signal handler, and polled by everything that waits.
#[derive(Debug, Clone, Default)]
pub struct Cancel(pub Arc<AtomicUsize>);

impl Cancel {
    /// The signal that asked perf-gate to stop, if one has.
    pub fn signal(&self) -> Option<u8> {
        u8::try_from(self.0.load(Ordering::SeqCst))
            .ok()
            .filter(|&signal| signal != 0)
    }

    /// Asks to stop, for a cause other than a signal.
    pub fn raise(&self) {
        self.0.store(1, Ordering::SeqCst);
    }

    /// Whether to stop.
    pub fn is_set(&self) -> bool {
        self.signal().is_some()
    }
}
