//! Shows which benchmark is running: a bar on a terminal, and a line for each run in a log.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::model::text::printable;

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Hides the bar, if one is shown, while `write` prints to stderr.
pub fn suspend(write: impl FnOnce()) {
    match BAR.lock().ok().and_then(|bar| bar.clone()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// One round of process runs: a bar on a terminal, and a line for each run in a log.
pub struct Round {
    bar: ProgressBar,
    number: usize,
}

impl Round {
    pub fn new(number: usize, runs: usize) -> Self {
        let style = ProgressStyle::with_template(
            "{spinner} round {prefix} [{bar:24}] {pos}/{len} {wide_msg}",
        );
        let style = style.expect("a valid template").progress_chars("=> ");
        let bar = ProgressBar::new(runs as u64)
            .with_style(style)
            .with_prefix(number.to_string());
        if let (false, Ok(mut shown)) = (bar.is_hidden(), BAR.lock()) {
            bar.enable_steady_tick(Duration::from_millis(200));
            *shown = Some(bar.clone());
        }
        Self { bar, number }
    }

    /// Shows `name` while `work` runs.
    pub fn step(&self, name: &str, work: impl FnOnce()) {
        if self.bar.is_hidden() {
            log::info!("measuring {name} (run {})", self.number);
        }
        self.bar.set_message(printable(name).into_owned());
        work();
        self.bar.inc(1);
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        if let Ok(mut shown) = BAR.lock() {
            *shown = None;
        }
    }
}
