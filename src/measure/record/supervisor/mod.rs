//! The thread that answers a recording's processes: those that ask to change a linked file, and
//! those that a seccomp filter has stopped.

mod stopped;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, IoSliceMut, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};

use super::links::Change;
use super::{Links, Log, Task};
use stopped::Stopped;

/// Linux can let a stopped call go on since 5.5. gVisor, which cannot, calls itself 4.4.
pub fn is_possible() -> bool {
    static IS_POSSIBLE: LazyLock<bool> = LazyLock::new(|| {
        procfs::KernelVersion::current().is_ok_and(|it| it >= procfs::KernelVersion::new(5, 5, 0))
    });
    *IS_POSSIBLE
}

/// What the thread has seen, beside the events that it has logged.
#[derive(Default)]
pub struct Seen {
    pub held_up: Duration,
    pub denied: BTreeSet<PathBuf>,
    pub blocked_privilege: bool,
}

/// Decides on changes to files, and keeps what there is to tell.
struct Gatekeeper {
    links: Arc<Links>,
    seen: Seen,
}

impl Gatekeeper {
    fn allow(&mut self, change: Change, path: &Path) -> bool {
        let is_allowed = self.links.allow(change, path);
        if !is_allowed {
            self.seen.denied.extend(path.canonicalize());
        }
        is_allowed
    }
}

/// The running thread. It also ends when this is dropped.
pub struct Supervisor {
    thread: JoinHandle<Seen>,
    keep_going: PipeWriter,
}

impl Supervisor {
    pub fn start(socket: &str, task: Task, log: Log, links: Arc<Links>) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(socket)?)?;
        let (until, keep_going) = io::pipe()?;
        let stopped = Stopped::new(task, log, socket)?;
        let gatekeeper = Gatekeeper {
            links,
            seen: Seen::default(),
        };
        Ok(Self {
            thread: thread::spawn(move || serve(&listener, &until, stopped, gatekeeper)),
            keep_going,
        })
    }

    pub fn stop(self) -> Seen {
        // A child that another thread has just forked may hold the pipe too, so closing it is not enough.
        (&self.keep_going).write_all(b"stop").ok();
        let joined = self.thread.join();
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Something that the thread waits on.
enum Source {
    /// A process that is about to ask for a change, or to hand over its filter.
    Caller(UnixStream),
    /// The stopped calls of one filter's processes.
    Filter(OwnedFd),
}

fn serve(
    listener: &UnixListener,
    until: &PipeReader,
    mut stopped: Stopped,
    mut gatekeeper: Gatekeeper,
) -> Seen {
    let mut sources: Vec<Source> = Vec::new();
    loop {
        let of_sources = sources.iter().map(|source| match source {
            Source::Caller(stream) => stream.as_fd(),
            Source::Filter(filter) => filter.as_fd(),
        });
        let all = [until.as_fd(), listener.as_fd()]
            .into_iter()
            .chain(of_sources);
        let mut waits: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        if poll(&mut waits, PollTimeout::NONE).is_err() {
            continue;
        }
        let states = waits
            .iter()
            .map(|it| it.revents().unwrap_or(PollFlags::POLLERR));
        let states: Vec<_> = states.collect();
        if !states[0].is_empty() {
            stopped.finish();
            return gatekeeper.seen;
        }
        let start = Instant::now();
        for (source, state) in std::mem::take(&mut sources).into_iter().zip(&states[2..]) {
            sources.extend(match source {
                _ if state.is_empty() => Some(source),
                Source::Caller(stream) => answer(&stream, &mut gatekeeper).map(Source::Filter),
                Source::Filter(ref filter) if state.contains(PollFlags::POLLIN) => {
                    stopped.resume_one(filter, &mut gatekeeper);
                    Some(source)
                }
                // All its processes have ended.
                Source::Filter(_) => None,
            });
        }
        if !states[1].is_empty() {
            sources.extend(listener.accept().map(|(stream, _)| Source::Caller(stream)));
        }
        gatekeeper.seen.held_up += start.elapsed();
    }
}

/// Reads a caller's one message. That is a filter's descriptor, or a change and its path.
fn answer(mut stream: &UnixStream, gatekeeper: &mut Gatekeeper) -> Option<OwnedFd> {
    let mut request = [0; 1 + libc::PATH_MAX as usize];
    let mut control = nix::cmsg_space!(RawFd);
    let mut parts = [IoSliceMut::new(&mut request)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(stream.as_raw_fd(), &mut parts, Some(&mut control), flags).ok()?;
    if let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs().ok()?.next() {
        // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
        return Some(unsafe { OwnedFd::from_raw_fd(*descriptors.first()?) });
    }
    let length = message.bytes;
    let (change, path) = request[..length].split_first()?;
    let is_allowed = gatekeeper.allow(
        Change::from_repr(*change)?,
        OsStr::from_bytes(path).as_ref(),
    );
    stream.write_all(&[is_allowed.into()]).ok();
    None
}
