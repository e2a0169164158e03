//! `perf-gate compare`.

use std::path::{Path, PathBuf};

use super::exit::Exit;
use super::inputs::Inputs;
use super::output::Outputs;
use super::reading::ReadingArgs;
use crate::session::Error;
use crate::session::results;
use crate::{analysis, render};

#[derive(clap::Args)]
pub struct Args {
    /// A result file or saved report
    a: PathBuf,
    /// Another, which is set against A
    b: PathBuf,
    /// Which device to take, of files that have several [default: the first]
    #[arg(long, value_name = "N")]
    device: Option<String>,
    /// Write the comparison as JSON; `-` for stdout
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Write a page with charts that works offline; `-` for stdout
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadingArgs,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let outputs = Outputs::open(
        &[
            (&args.json, render::json),
            (&args.html, render::html::compare),
        ],
        &Inputs::beside(None).results([&args.a, &args.b]),
    )?;
    let read =
        |path: &Path| results::read_one(path, &args.reading.reader(), args.device.as_deref());
    let (a, b) = rayon::join(|| read(&args.a), || read(&args.b));
    let (mut a, mut b) = (a.map_err(Error::Broken)?, b.map_err(Error::Broken)?);
    [&mut a, &mut b]
        .into_iter()
        .for_each(|side| side.readings.promote_shown());
    let names = [&args.a, &args.b].map(|path| path.display().to_string());
    let mut report = analysis::compare(names, &a.readings, &b.readings);

    report
        .warnings
        .extend(a.warnings.into_iter().chain(b.warnings));
    report
        .warnings
        .extend(results::unmatched_in_all(&[a.unmatched, b.unmatched]));
    if let Some((Ok(ours), Ok(theirs))) = a.subtype.zip(b.subtype).filter(|(a, b)| a != b) {
        report
            .warnings
            .push(format!("A is from {ours} and B from {theirs}"));
    }
    let (a, b) = (
        a.conditions.unwrap_or_default(),
        b.conditions.unwrap_or_default(),
    );
    if !a.clocks.comparable(b.clocks) {
        report.warnings.push(format!(
            "A's clocks were {} and B's {}",
            a.clocks.describe(),
            b.clocks.describe()
        ));
    }
    report.warnings.extend(a.faults.into_iter().chain(b.faults));

    let exit = outputs.finish(&report, &render::compare::render(&report), Exit::Success);
    if report.results.is_empty() {
        return Err(Error::Broken(
            "nothing was compared: the two have no metric in common".into(),
        ));
    }
    Ok(exit)
}
