//! Where documents go: a file, or `-` for stdout.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::console;
use super::exit::Exit;
use crate::model::{Fleet, Report};
use crate::render;
use crate::session::Error;
use crate::store::atomic::Staged;

/// Makes a document from a `T`.
pub type Render<T> = fn(&T) -> String;

/// The flags that name a verdict's documents.
#[derive(clap::Args)]
pub struct Documents {
    /// Write the JSON report; `-` for stdout
    #[arg(long, value_name = "PATH")]
    pub json: Option<PathBuf>,
    /// Write Markdown that fits a pull request's comment; `-` for stdout
    #[arg(long, value_name = "PATH")]
    markdown: Option<PathBuf>,
    /// Write JUnit XML; `-` for stdout
    #[arg(long, value_name = "PATH")]
    junit: Option<PathBuf>,
    /// Write a page with charts that works offline; `-` for stdout
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
}

/// The documents that a command will write.
pub struct Outputs<'a, T>(Vec<(&'a Path, Render<T>)>);

fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// A device, pipe or link is written through; renaming onto it would replace it.
fn is_special(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_file())
}

impl<'a> Outputs<'a, Report> {
    /// The documents of a check.
    pub fn of_report(
        Documents {
            json,
            markdown,
            junit,
            html,
        }: &'a Documents,
        bmf: &'a Option<PathBuf>,
    ) -> Result<Self, Error> {
        Self::open(&[
            (json, render::json),
            (markdown, render::markdown::report),
            (junit, render::junit::report),
            (html, render::html::report),
            (bmf, render::bmf::render),
        ])
    }
}

impl<'a> Outputs<'a, Fleet> {
    /// The documents of a fleet.
    pub fn of_fleet(
        Documents {
            json,
            markdown,
            junit,
            html,
        }: &'a Documents,
    ) -> Result<Self, Error> {
        Self::open(&[
            (json, render::fleet::json),
            (markdown, render::markdown::fleet),
            (junit, render::junit::fleet),
            (html, render::html::fleet),
        ])
    }
}

impl<'a, T> Outputs<'a, T> {
    /// Tries each destination now, before any time is spent on measuring.
    pub fn open(requests: &[(&'a Option<PathBuf>, Render<T>)]) -> Result<Self, Error> {
        let mut outputs = Self(Vec::new());
        for (path, render) in requests
            .iter()
            .filter_map(|(path, render)| Some((path.as_deref()?, *render)))
        {
            if outputs.0.iter().any(|(taken, _)| *taken == path) {
                return Err(Error::Usage(format!(
                    "two documents cannot both go to {}",
                    path.display()
                )));
            }
            probe(path)?;
            outputs.0.push((path, render));
        }
        Ok(outputs)
    }

    /// Refuses to write over an input.
    pub fn sparing<'p>(self, inputs: impl IntoIterator<Item = &'p PathBuf>) -> Result<Self, Error> {
        let targets: Vec<_> = self
            .0
            .iter()
            .filter_map(|(path, _)| path.canonicalize().ok())
            .collect();
        let is_target = |input: &&PathBuf| {
            input
                .canonicalize()
                .is_ok_and(|real| real.is_file() && targets.contains(&real))
        };
        match inputs.into_iter().find(is_target) {
            Some(input) => Err(Error::Usage(format!(
                "{} is an input, and will not be overwritten",
                input.display()
            ))),
            None => Ok(self),
        }
    }

    /// Writes the documents and the text for people, which gives way to a document on stdout.
    pub fn finish(&self, subject: &T, for_people: &str, mut exit: Exit) -> Exit {
        for (path, render) in &self.0 {
            if let Err(error) = write(path, |out| out.write_all(render(subject).as_bytes())) {
                log::error!("cannot write {}: {error}", path.display());
                exit = exit.after_loss();
            }
        }
        let print = if self.0.iter().any(|(path, _)| is_stdout(path)) {
            console::eprint
        } else {
            console::print
        };
        print(for_people);
        exit
    }
}

/// Tries a destination, and makes its folder.
pub fn probe(path: &Path) -> Result<(), Error> {
    let tried = match path.parent() {
        _ if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ if is_stdout(path) || is_special(path) => Ok(()),
        dir => dir
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| Staged::new(path, b"").map(drop)),
    };
    tried.map_err(|error| Error::Usage(format!("cannot write {}: {error}", path.display())))
}

/// Has `fill` write a document to a file, all or nothing, or to stdout.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    if is_stdout(path) {
        let written = fill(&mut io::stdout().lock()).and_then(|()| io::stdout().flush());
        // A reader that has seen enough, such as `head`, has lost nothing.
        written.or_else(|error| {
            if error.kind() == io::ErrorKind::BrokenPipe {
                Ok(())
            } else {
                Err(error)
            }
        })
    } else if is_special(path) {
        fill(&mut File::create(path)?)
    } else {
        Staged::filled(path, fill)?.commit()
    }
}
