//! `perf-gate history`, and the flags of `check --record`.

use std::path::{Path, PathBuf};

use super::console;
use super::exit::Exit;
use super::inputs::Inputs;
use super::output::{self, Outputs};
use crate::analysis::CommitRange;
use crate::model::text::{count, printable};
use crate::model::{Percent, Subtype};
use crate::plan::Selection;
use crate::render;
use crate::session::{Error, history, watch};
use crate::store::history::{Archive, Branch, Wanted};
use crate::store::{self, git};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    rows: Rows,
    /// Exit 1 if a metric has become worse than at its start by more than this, accepted changes aside
    #[arg(long, value_name = "PERCENT")]
    max_drift: Option<Percent>,
    /// Write the findings as JSON; `-` for stdout
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Write a page with charts that works offline; `-` for stdout
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
    /// The config, beside which the history lies; it is not read
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// The folder of recorded runs [default: .perf-gate/history, beside the config]
    #[arg(long, value_name = "DIR", global = true)]
    history: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record saved reports
    Add {
        /// Reports of `check --json` or `merge --json`
        #[arg(value_name = "REPORT", required = true)]
        reports: Vec<PathBuf>,
        /// The commit that they measured [default: the one that each names]
        #[arg(long, value_name = "REV")]
        commit: Option<String>,
    },
    /// Accept a slowdown that the watch has found, or a step at a commit
    Accept {
        /// A commit, a package, or a range as the watch shows it
        #[arg(value_name = "COMMIT|PACKAGE")]
        culprit: String,
        /// Why it is accepted
        #[arg(long, value_name = "REASON", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        comment: String,
    },
    /// Show how each metric moved between two revisions, on each subtype
    Compare(Comparison),
    /// Keep a GitHub issue for each culprit of the watch, as `watch --github` does, and measure nothing
    #[cfg(feature = "github")]
    Issues(Box<crate::github::Settings>),
    /// Add this folder's runs to a branch of a git remote
    Push(Remote),
    /// Add that branch's runs to this folder
    Pull(Remote),
    /// Write the recorded rows as CSV
    Export {
        /// The file; `-` for stdout
        #[arg(default_value = "-")]
        path: PathBuf,
        #[command(flatten)]
        rows: Rows,
    },
}

#[derive(Default, PartialEq, clap::Args)]
#[group(skip)]
struct Rows {
    /// Only benchmarks whose config name or id matches; may be repeated
    #[arg(long, value_name = "GLOB", allow_hyphen_values = true)]
    filter: Vec<String>,
    /// Only this subtype; may be repeated
    #[arg(long, value_name = "NAME")]
    subtype: Vec<Subtype>,
    /// Only a commit and its ancestors, or a range such as v2.0..main with both its ends
    #[arg(long, value_name = "RANGE")]
    commits: Option<String>,
}

#[derive(clap::Args)]
struct Comparison {
    /// The earlier revision, such as a release's tag
    a: String,
    /// The later one
    b: String,
    /// Only benchmarks whose config name or id matches; may be repeated
    #[arg(long, value_name = "GLOB", allow_hyphen_values = true)]
    filter: Vec<String>,
    /// Only this subtype; may be repeated
    #[arg(long, value_name = "NAME")]
    subtype: Vec<Subtype>,
    /// Write the table as JSON; `-` for stdout
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Write it as Markdown, for release notes; `-` for stdout
    #[arg(long, value_name = "PATH")]
    markdown: Option<PathBuf>,
    /// Write it as a page that works offline; `-` for stdout
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Remote {
    /// A remote's name or URL
    #[arg(long, value_name = "REMOTE", default_value = "origin")]
    remote: String,
    /// The branch that holds the history, and nothing else
    #[arg(long, value_name = "NAME", default_value = "perf-gate-history")]
    branch: String,
}

/// The flags of `check`.
#[derive(clap::Args)]
#[group(skip)]
pub struct Recording {
    /// Add the run to the history, whatever its verdict
    #[arg(long)]
    pub record: bool,
    /// The folder of recorded runs [default: .perf-gate/history, beside the config]
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
}

impl Recording {
    /// The history that the flags name, which need not exist.
    pub fn archive(&self, project: &Path) -> Archive {
        history::archive(self.history.as_deref(), project)
    }

    /// The history, if there is one. Under `--record` this makes its folder and tries writing to it,
    /// before any time is spent on measuring.
    pub fn open(&self, project: &Path) -> Result<Option<Archive>, Error> {
        let archive = self.archive(project);
        if self.record {
            archive.prepare()?;
        }
        if !archive.dir().is_dir() {
            return Ok(None);
        }
        Ok(Some(archive))
    }
}

fn with_problems(exit: Exit, problems: &[String]) -> Exit {
    problems.iter().for_each(|problem| log::error!("{problem}"));
    if problems.is_empty() {
        exit
    } else {
        exit.after_loss()
    }
}

impl Rows {
    /// The rows to read, and the range among their commits that is asked for.
    fn wanted(&self, project: &Path) -> Result<(Wanted, Option<CommitRange>), Error> {
        let named = self
            .commits
            .as_ref()
            .map(|it| history::commits_of(it, project));
        let (range, commits) = named.transpose()?.unzip();
        let selection = Selection::new(self.filter.clone(), Vec::new())?;
        Ok((
            Wanted {
                selection,
                subtypes: self.subtype.clone(),
                commits,
            },
            range.flatten(),
        ))
    }

    fn nothing_in(&self, archive: &Archive) -> String {
        let cure = if *self == Self::default() {
            "add some with `check --record`, `history add` or `history pull`"
        } else {
            "check --filter, --subtype and --commits"
        };
        format!(
            "{} holds no valid figure to show; {cure}",
            archive.dir().display()
        )
    }
}

impl Remote {
    /// A remote that fails is no mistake of the user's.
    fn with<T>(
        &self,
        project: &Path,
        work: impl FnOnce(Branch) -> Result<T, store::Error>,
    ) -> Result<T, Error> {
        git::top(project)?;
        work(Branch {
            repository: project,
            remote: &self.remote,
            name: &self.branch,
        })
        .map_err(|error| match error {
            store::Error::Git(cause) => Error::Broken(cause),
            other => other.into(),
        })
    }
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let project = args
        .config
        .as_deref()
        .and_then(Path::parent)
        .filter(|dir| *dir != Path::new(""))
        .unwrap_or(Path::new("."));
    let archive = history::archive(args.history.as_deref(), project);
    let inputs = Inputs::beside(args.config.as_deref()).history(&archive);
    let Some(command) = &args.command else {
        return show(args, &archive, &inputs, project);
    };
    if args.rows != Rows::default()
        || args.max_drift.is_some()
        || args.json.is_some()
        || args.html.is_some()
    {
        return Err(Error::Usage(
            "only --config and --history can come before a subcommand of `history`".into(),
        ));
    }
    let (account, problems) = match command {
        Command::Add { reports, commit } => add(&archive, reports, commit.as_deref(), project)?,
        Command::Accept { culprit, comment } => {
            for accepted in watch::notes::accept(&archive, culprit, comment, project)? {
                console::print(&format!("Accepted {}.\n", printable(&accepted)));
            }
            (
                "`history push` shares that with the runners.".into(),
                Vec::new(),
            )
        }
        Command::Compare(args) => return compare(args, &archive, &inputs, project),
        #[cfg(feature = "github")]
        Command::Issues(settings) => {
            let changes = crate::bot::culprits::sync(
                &crate::github::Repository::connect(settings)?,
                &archive,
            )?;
            changes
                .iter()
                .for_each(|it| console::print(&format!("{}\n", printable(it))));
            ("The issues are up to date.".into(), Vec::new())
        }
        Command::Push(remote) => {
            let (pushed, problems) = remote.with(project, |branch| branch.push(&archive))?;
            (
                format!("Pushed {} to {}.", count(pushed, "run"), remote.branch),
                problems,
            )
        }
        Command::Pull(remote) => match remote.with(project, |branch| branch.pull(&archive))? {
            Some(pulled) => (
                format!("Pulled {} from {}.", count(pulled, "run"), remote.branch),
                Vec::new(),
            ),
            None => (
                format!(
                    "There is no branch {} yet; `history push` makes it.",
                    remote.branch
                ),
                Vec::new(),
            ),
        },
        Command::Export { path, rows } => {
            output::probe(path, &inputs)?;
            return export(&archive, path, rows, project);
        }
    };
    console::print(&format!("{}\n", printable(&account)));
    Ok(with_problems(Exit::Success, &problems))
}

fn add(
    archive: &Archive,
    paths: &[PathBuf],
    commit: Option<&str>,
    project: &Path,
) -> Result<(String, Vec<String>), Error> {
    let added = history::add(archive, paths, commit, project)?;
    let mut account = format!(
        "Recorded {} in {}",
        count(added.new, "run"),
        archive.dir().display()
    );
    if added.known > 0 {
        account += &format!("; {} there already", added.known);
    }
    Ok((account + ".", added.problems))
}

fn export(archive: &Archive, path: &Path, rows: &Rows, project: &Path) -> Result<Exit, Error> {
    let ((mut wanted, range), mut problems) = (rows.wanted(project)?, Vec::new());
    if let Some(CommitRange { start, later }) = range {
        wanted.commits = Some(later.into_iter().chain([start]).collect());
    }
    let written = output::write(path, |out| {
        let (count, unreadable) = archive.export(&wanted, out)?;
        problems = unreadable;
        // As an error, it leaves an earlier export as it is.
        if count == 0 {
            Err(std::io::Error::other(rows.nothing_in(archive)))
        } else {
            Ok(())
        }
    });
    problems.extend(written.err().map(|error| format!("cannot export: {error}")));
    Ok(with_problems(Exit::Success, &problems))
}

fn compare(
    args: &Comparison,
    archive: &Archive,
    inputs: &Inputs,
    project: &Path,
) -> Result<Exit, Error> {
    let outputs = Outputs::open(
        &[
            (&args.json, render::json),
            (&args.markdown, render::releases::markdown),
            (&args.html, render::html::between),
        ],
        inputs,
    )?;
    let wanted = Wanted {
        selection: Selection::new(args.filter.clone(), Vec::new())?,
        subtypes: args.subtype.clone(),
        commits: None,
    };
    let between = history::compare(archive, [&args.a, &args.b], &wanted, project)?;
    let exit = if between.problems.is_empty() {
        Exit::Success
    } else {
        Exit::Broken
    };
    Ok(outputs.finish(&between, &render::releases::render(&between), exit))
}

fn show(args: &Args, archive: &Archive, inputs: &Inputs, project: &Path) -> Result<Exit, Error> {
    let outputs = Outputs::open(
        &[
            (&args.json, render::trends::json),
            (&args.html, render::html::trends),
        ],
        inputs,
    )?;
    let (wanted, range) = args.rows.wanted(project)?;
    let mut trends = history::trends(archive, &wanted, range, args.max_drift, project)?;
    if trends.trends.is_empty() {
        trends.problems.push(args.rows.nothing_in(archive));
    }

    let exit = if trends.trends.iter().any(|trend| trend.over_budget) {
        Exit::Regression
    } else {
        Exit::Success
    };
    let exit = if trends.problems.is_empty() {
        exit
    } else {
        exit.after_loss()
    };
    Ok(outputs.finish(&trends, &render::trends::render(&trends), exit))
}
