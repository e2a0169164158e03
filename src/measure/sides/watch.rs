//! Sees which of some files a process run opens.
//!
//! Each file gets an inotify watch that ends with its first event, and the events are read only after
//! the run. So nothing runs beside the benchmark, and only the first opening of a file costs anything.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use super::environment::Variables;
use super::{files, python};

/// Older kernels allow a user 8,192 watches, and queue 16,384 events, of which a watch makes two.
const MOST_WATCHES: usize = 6000;

/// A watch in progress.
pub struct Watch {
    inotify: Inotify,
    /// The files that each watch stands for. Links to one file share a watch.
    files: HashMap<WatchDescriptor, Vec<PathBuf>>,
    /// When each file last changed before the run.
    changed_at: Vec<(PathBuf, Option<(i64, i64)>)>,
}

/// What a run did with the watched files.
#[derive(Default)]
pub struct Access {
    pub opened: HashSet<PathBuf>,
    pub written: HashSet<PathBuf>,
}

fn last_change(path: &Path) -> Option<(i64, i64)> {
    path.metadata().ok().as_ref().map(files::changed_at)
}

impl Watch {
    /// Watches files, the first of them if there are too many. Python's bytecode counts as its source.
    pub fn start(paths: Vec<PathBuf>, variables: &Variables) -> io::Result<Self> {
        let cache_prefix = variables
            .get(OsStr::new("PYTHONPYCACHEPREFIX"))
            .map(OsString::as_os_str);
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        let mut watch = Self {
            inotify,
            files: HashMap::new(),
            changed_at: Vec::new(),
        };
        for path in paths {
            if watch.files.len() >= MOST_WATCHES {
                break;
            }
            let bytecode = python::bytecode_of(&path, cache_prefix);
            for file in bytecode.iter().chain([&path]) {
                match watch
                    .inotify
                    .add_watch(file, AddWatchFlags::IN_OPEN | AddWatchFlags::IN_ONESHOT)
                {
                    Ok(descriptor) => watch
                        .files
                        .entry(descriptor)
                        .or_default()
                        .push(path.clone()),
                    Err(full @ (Errno::ENOSPC | Errno::ENOMEM)) => return Err(full.into()),
                    // A file that is gone, or that we may not read, cannot be run either.
                    Err(_) => {}
                }
            }
            let changed_at = last_change(&path);
            watch.changed_at.push((path, changed_at));
        }
        Ok(watch)
    }

    /// Ends the watch, and gives what it saw.
    pub fn finish(mut self) -> Access {
        let mut access = Access::default();
        while let Ok(events) = self.inotify.read_events() {
            for event in events
                .iter()
                .filter(|it| it.mask.contains(AddWatchFlags::IN_OPEN))
            {
                access
                    .opened
                    .extend(self.files.remove(&event.wd).unwrap_or_default());
            }
        }
        // Closing an inotify instance waits for the kernel's next RCU grace period, of about 10 ms.
        let inotify = self.inotify;
        std::thread::spawn(move || drop(inotify));
        for (path, before) in self.changed_at {
            if last_change(&path) != before {
                access.written.insert(path);
            }
        }
        access
    }
}
