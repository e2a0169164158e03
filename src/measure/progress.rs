//! Shows which benchmark is running: a bar on a terminal, and a line for each run in a log.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::model::text::{clipped, printable};
use crate::plan::Turn;

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Hides the bar, if one is shown, while `write` prints to stderr.
pub fn suspend(write: impl FnOnce()) {
    match BAR.lock().ok().and_then(|bar| bar.clone()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// The progress of one session. Dropping it removes the bar.
#[derive(Default)]
pub struct Progress {
    bar: Option<ProgressBar>,
    round: usize,
}

impl Progress {
    /// Shows the step that is about to run.
    pub fn show(&mut self, step: &Turn) {
        let bar = self.bar.get_or_insert_with(new_bar);
        if step.round == self.round {
            bar.inc(1);
        } else {
            self.round = step.round;
            bar.set_prefix(step.round.to_string());
            bar.set_length(step.steps as u64);
            bar.set_position(0);
        }
        let names = step.benchmarks.join(", ");
        let names = clipped(&names, 100);
        let doubt = match step.in_doubt {
            [] => String::new(),
            _ if step.in_doubt == step.benchmarks => String::new(),
            [only] => format!("; in doubt: {}", clipped(only, 60)),
            [first, rest @ ..] => {
                format!("; in doubt: {} and {} more", clipped(first, 60), rest.len())
            }
        };
        if bar.is_hidden() {
            log::info!("measuring {names} (round {}){doubt}", step.round);
        }
        bar.set_message(printable(&format!("{names}{doubt}")).into_owned());
    }
}

fn new_bar() -> ProgressBar {
    let template = "{spinner} round {prefix} [{bar:24}] {pos}/{len} {wide_msg}";
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = ProgressBar::new(0).with_style(style.progress_chars("=> "));
    if !bar.is_hidden()
        && let Ok(mut shown) = BAR.lock()
    {
        bar.enable_steady_tick(Duration::from_millis(200));
        *shown = Some(bar.clone());
    }
    bar
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
        if let Ok(mut shown) = BAR.lock() {
            *shown = None;
        }
    }
}
