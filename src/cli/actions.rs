//! What `check --github` tells the runner of a GitHub Actions job.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use crate::model::Report;
use crate::render;

/// Writes the step's outputs, summary and annotations. A failure here changes no verdict.
pub fn tell(report: &Report, saved: Option<&Path>) {
    let subtype = report
        .subtype
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    // None can hold a line's end, so none can forge another output.
    let saved = saved
        .and_then(|path| std::path::absolute(path).ok())
        .map(|path| path.display().to_string());
    let saved = saved
        .filter(|path| !path.contains(['\r', '\n']))
        .unwrap_or_default();
    append(
        "GITHUB_OUTPUT",
        &format!(
            "outcome={}\nsubtype={subtype}\nreport={saved}\n",
            report.outcome
        ),
    );
    append("GITHUB_STEP_SUMMARY", &render::markdown::report(report));
    io::stderr()
        .write_all(render::annotations::render(report).as_bytes())
        .ok();
}

/// Adds to one of the files that the runner names in the environment.
pub fn append(variable: &str, text: &str) {
    let Some(path) = std::env::var_os(variable) else {
        return;
    };
    let written = OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)
        .and_then(|mut file| file.write_all(text.as_bytes()));
    if let Err(error) = written {
        log::warn!("cannot write to {variable}: {error}");
    }
}
