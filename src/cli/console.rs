//! stdout for reports, stderr for progress. Colour and the progress bar appear only on a terminal.
//!
//! A closed stream is no error here: it must not keep clocks locked or change an exit code.

use std::borrow::Cow;
use std::io::Write;

use log::Level;

use crate::measure::progress;
use crate::render::escape::inert;
use crate::render::table::{BAD, DOUBTFUL, QUIET, remark};

/// Sends the `log` macros to stderr.
pub fn install() {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

/// Shows children's output too, as it comes.
pub fn be_verbose() {
    log::set_max_level(log::LevelFilter::Debug);
}

/// GitHub's runner takes orders from a step's output, where names and messages of users' code end up.
fn for_log(text: &str) -> Cow<'_, str> {
    if std::env::var_os("GITHUB_ACTIONS").is_some() {
        inert(text).into()
    } else {
        text.into()
    }
}

/// Prints the help, or what is wrong with the arguments, which it may quote.
pub fn exit_with(error: &clap::Error) -> ! {
    if error.use_stderr() {
        eprint(&error.render().ansi().to_string())
    } else {
        drop(error.print())
    }
    std::process::exit(error.exit_code())
}

/// Prints text that may hold colour to stdout.
pub fn print(text: &str) {
    // Gathered first: stdout would otherwise take a system call for each line.
    let mut gathered =
        anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&std::io::stdout()));
    gathered
        .write_all(for_log(text).as_bytes())
        .and_then(|()| std::io::stdout().write_all(&gathered.into_inner()))
        .ok();
}

/// Prints text that may hold colour to stderr.
pub fn eprint(text: &str) {
    progress::suspend(|| drop(anstream::stderr().write_all(for_log(text).as_bytes())));
}

struct Stderr;

impl log::Log for Stderr {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &log::Record) {
        let (style, label) = match record.level() {
            Level::Error => (BAD, "error"),
            Level::Warn => (DOUBTFUL, "warning"),
            Level::Info => (QUIET, "perf-gate"),
            _ => (QUIET, "output"),
        };
        if self.enabled(record.metadata()) {
            eprint(&remark(style, label, &record.args().to_string()));
        }
    }

    fn flush(&self) {}
}
