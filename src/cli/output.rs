//! Where documents go: a file, or `-` for stdout.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::console;
use super::exit::Exit;
use super::inputs::Inputs;
use super::location::Location;
use super::loss::NoteLoss;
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

/// What is sent to stdout, a device or a pipe cannot be taken back.
fn is_stream(path: &Path) -> bool {
    is_stdout(path) || Location::of(path).is_none()
}

/// The path that a destination stands for. The shell may have sent stdout to a file.
fn as_file(path: &Path) -> &Path {
    if is_stdout(path) {
        Path::new("/dev/stdout")
    } else {
        path
    }
}

fn is_same_destination(a: &Path, b: &Path) -> bool {
    let (a, b) = (as_file(a), as_file(b));
    let location = Location::of(a);
    a == b || (location.is_some() && location == Location::of(b))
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
        inputs: &Inputs,
    ) -> Result<Self, Error> {
        Self::open(
            &[
                (json, render::json),
                (markdown, render::markdown::report),
                (junit, render::junit::report),
                (html, render::html::report),
                (bmf, render::bmf::render),
            ],
            inputs,
        )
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
        inputs: &Inputs,
    ) -> Result<Self, Error> {
        Self::open(
            &[
                (json, render::fleet::json),
                (markdown, render::markdown::fleet),
                (junit, render::junit::fleet),
                (html, render::html::fleet),
            ],
            inputs,
        )
    }
}

impl<'a, T> Outputs<'a, T> {
    /// Tries each destination now, before any time is spent on measuring.
    pub fn open(
        requests: &[(&'a Option<PathBuf>, Render<T>)],
        inputs: &Inputs,
    ) -> Result<Self, Error> {
        let mut outputs = Self(Vec::new());
        for (path, render) in requests {
            let Some(path) = path.as_deref() else {
                continue;
            };
            if outputs
                .0
                .iter()
                .any(|(taken, _)| is_same_destination(taken, path))
            {
                return Err(Error::Usage(format!(
                    "two documents cannot both go to {}",
                    path.display()
                )));
            }
            probe(path, inputs)?;
            outputs.0.push((path, *render));
        }
        Ok(outputs)
    }

    /// Prints the text for people, which gives way to a document on stdout.
    pub fn print(&self, for_people: &str) {
        if self.0.iter().any(|(path, _)| is_stdout(path)) {
            console::eprint(for_people);
        } else {
            console::print(for_people);
        }
    }

    /// Writes the documents of a subject that has no outcome, and prints the text for people. Any
    /// errors come last, since they decide the exit code.
    pub fn finish(&self, subject: &T, for_people: &str, mut exit: Exit) -> Exit {
        let mut errors = Vec::new();
        for (path, render) in &self.0 {
            if let Err(error) = write_text(path, &render(subject)) {
                errors.push(error);
            }
        }
        self.print(for_people);
        for error in errors {
            log::error!("{error}");
            exit = exit.after_loss();
        }
        exit
    }
}

impl<'a, T: NoteLoss> Outputs<'a, T> {
    /// Writes the documents of a verdict, and returns the paths of those that were lost. Each loss is
    /// noted in the verdict, and the files that were written before it are written again.
    pub fn write_verdict(&self, verdict: &mut T) -> Vec<&'a Path> {
        // Streams can be written only once, so they come after the files, and stdout is the last.
        let mut pending = self.0.clone();
        pending.sort_by_key(|(path, _)| (is_stream(path), is_stdout(path)));
        let mut pending = VecDeque::from(pending);
        let mut current = Vec::new();
        let mut written = Vec::new();
        let mut lost = Vec::new();
        while let Some((path, render)) = pending.pop_front() {
            match write_text(path, &render(verdict)) {
                Ok(()) if is_stream(path) => {}
                Ok(()) => {
                    current.push((path, render));
                    written.push(path);
                }
                Err(error) => {
                    // On a full disk, no file is better than one that still says `pass`.
                    if written.contains(&path) && !is_special(path) {
                        fs::remove_file(path).ok();
                    }
                    verdict.note_loss(error);
                    lost.push(path);
                    for outdated in current.drain(..) {
                        pending.push_front(outdated);
                    }
                }
            }
        }
        lost
    }
}

fn write_text(path: &Path, text: &str) -> Result<(), String> {
    write(path, |out| out.write_all(text.as_bytes()))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// Tries a destination, and makes its folder. It must not be one of the inputs.
pub fn probe(path: &Path, inputs: &Inputs) -> Result<(), Error> {
    inputs.refuse_overwrite(as_file(path))?;
    let tried = match path.parent() {
        _ if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ if is_stdout(path) || is_special(path) => Ok(()),
        dir => dir
            .map_or(Ok(()), fs::create_dir_all)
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
