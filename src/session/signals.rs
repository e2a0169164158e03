//! Turns signals into a request to stop, so that children are ended and clocks restored first.

use std::sync::{Arc, Once};

use nix::sys::signal::{SigHandler, Signal, signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::model::Cancel;

/// From now on a signal only sets `cancel`. A second one does no more, so clean-up always finishes.
///
/// A process has one `cancel`, so further calls do nothing.
pub fn divert(cancel: &Cancel) {
    static DIVERTED: Once = Once::new();
    DIVERTED.call_once(|| register(cancel));
}

fn register(cancel: &Cancel) {
    // SAFETY: ignoring a signal runs no code. The old handler tells whether we run under `nohup`.
    let under_nohup = matches!(
        unsafe { signal(Signal::SIGHUP, SigHandler::SigIgn) },
        Ok(SigHandler::SigIgn)
    );
    for number in [SIGINT, SIGTERM, SIGQUIT]
        .into_iter()
        .chain((!under_nohup).then_some(SIGHUP))
    {
        flag::register_usize(number, Arc::clone(&cancel.0), number as usize)
            .expect("these signals can be caught");
    }
}

/// Makes a write past the limit on file size fail like one on a full disk, rather than kill us.
pub fn survive_file_size_limit() {
    flag::register(SIGXFSZ, Arc::default()).expect("this signal can be caught");
}
