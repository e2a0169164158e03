//! Records what a command's processes read, write, execute and map, and whom they connect to.
//!
//! There are two ways, and both append to one log. A preloaded library, in `preload/`, wraps the C
//! library's functions. It needs no privilege and nothing of the kernel. A program that it cannot
//! enter, such as a static one, is supervised through seccomp instead, with all that it starts.

mod links;
mod log;
mod settings;
mod supervisor;
mod syscalls;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::statvfs::{FsFlags, statvfs};
use tempfile::TempDir;

use super::capture::{scratch_prefix, temp_dir};
use super::owner::Owner;
pub use links::Links;
pub use log::{Event, FileId, Kind, Log, Moment, changed_at};
use settings::{Entry, Settings};
use supervisor::Supervisor;

/// What a recorder is to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Task {
    /// Record a build or an `activate` command, with the names that it looks up and the files that it replaces.
    Step,
    /// Record a process run or a server.
    Run,
    /// Record nothing, and only protect the linked files.
    Protect,
}

/// Watches the processes of one command, or of several that belong together.
pub struct Recorder {
    /// Its thread ends before the folder goes.
    supervisor: Supervisor,
    task: Task,
    settings: Arc<Settings>,
    library: PathBuf,
    log: Log,
    started: Moment,
    _folder: TempDir,
}

/// What a recorder has seen.
pub struct Record {
    pub task: Task,
    pub log: Log,
    /// When it started and ended, by the clock that stamps files.
    pub span: (Moment, Moment),
    /// How long supervised processes waited for perf-gate.
    pub held_up: Duration,
    /// The linked files that a process tried to change, and was not allowed to.
    pub denied: BTreeSet<PathBuf>,
    /// Whether supervision kept a program such as `sudo` from gaining its privileges.
    pub blocked_privilege: bool,
    _folder: TempDir,
}

impl Recorder {
    /// `cache` is used if the temporary folder cannot hold a library. Unless `supervises` is set,
    /// programs that the library cannot enter go unrecorded.
    pub fn new(task: Task, links: Arc<Links>, supervises: bool, cache: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(&scratch_prefix(Owner::this()))
            .tempdir_in(place_for_library(cache)?)?;
        // A command may go on as another user. Its processes know the inner name, and nobody can list it.
        let inner = tempfile::Builder::new().tempdir_in(&folder)?.keep();
        let (library, log) = (inner.join("libperf-gate-recorder.so"), inner.join("log"));
        let socket = format!(
            "perf-gate{}",
            inner.file_name().unwrap_or_default().display()
        );
        let settings = Settings::new(task, &library, &log, &socket, &links, supervises)?;
        fs::write(&library, settings.library())?;
        File::create(&log)?;
        for (path, mode) in [
            (folder.path(), 0o711),
            (&inner, 0o711),
            (&library, 0o644),
            (&log, 0o622),
        ] {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        let log = Log::at(log);
        Ok(Self {
            supervisor: Supervisor::start(&socket, task, log.clone(), links)?,
            task,
            settings: Arc::new(settings),
            started: log.now()?,
            library,
            log,
            _folder: folder,
        })
    }

    /// The log, as far as it has been written.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Makes a command, whose variables are all set, start under this recorder.
    pub fn attach(&self, command: &mut Command) -> io::Result<()> {
        let mut preload = variable(command, "LD_PRELOAD").to_owned();
        if !preload.is_empty() {
            preload.push(":");
        }
        preload.push(&self.library);
        command.env("LD_PRELOAD", preload);

        let dir = command.get_current_dir().unwrap_or(Path::new("."));
        let name = Path::new(command.get_program());
        let program = on_path(name, variable(command, "PATH"), dir).unwrap_or(name.into());
        let entry = Entry::of(&program);
        if entry == Entry::Preloaded {
            return Ok(());
        }
        let event = Event::of_file(Kind::Unrecorded, (0, 0), &program).map(|it| it.to_bytes());
        let (log, settings) = (self.log.appender()?, self.settings.clone());
        let supervise = move || {
            if entry == Entry::Closed || !settings.supervise() {
                (&log).write_all(event.as_deref().unwrap_or_default())?;
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
        unsafe { command.pre_exec(supervise) };
        Ok(())
    }

    /// Ends the recording, once its processes have ended.
    pub fn finish(self) -> io::Result<Record> {
        let seen = self.supervisor.stop();
        Ok(Record {
            task: self.task,
            span: (self.started, self.log.now()?),
            log: self.log,
            held_up: seen.held_up,
            denied: seen.denied,
            blocked_privilege: seen.blocked_privilege,
            _folder: self._folder,
        })
    }
}

/// Hardened machines and Docker's `--tmpfs` mount the temporary folder so that nothing in it can run.
fn place_for_library(cache: &Path) -> io::Result<PathBuf> {
    let is_usable = |dir: &PathBuf| {
        let splits_the_list = dir.to_string_lossy().contains([' ', ':']);
        !splits_the_list
            && fs::create_dir_all(dir).is_ok()
            && statvfs(dir).is_ok_and(|it| !it.flags().contains(FsFlags::ST_NOEXEC))
    };
    let mut places = [temp_dir(), std::path::absolute(cache)?].into_iter();
    places.find(is_usable).ok_or_else(|| {
        io::Error::other(
            "no library can be loaded from it; set TMPDIR to a folder that is not `noexec`",
        )
    })
}

fn variable<'c>(command: &'c Command, name: &str) -> &'c OsStr {
    let found = command.get_envs().find(|(own, _)| *own == name);
    found.and_then(|(_, value)| value).unwrap_or_default()
}

/// The file that runs for a program's name, in a process that starts in `dir` with this `PATH`.
pub fn on_path(name: &Path, search_path: &OsStr, dir: &Path) -> Option<PathBuf> {
    let mut files = std::env::split_paths(search_path).map(|folder| dir.join(folder).join(name));
    files.find(|file| {
        file.metadata()
            .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    })
}
