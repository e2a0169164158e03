//! Logs the system call at which a supervised thread has stopped, and lets the thread go on.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::libc::{self, seccomp_notif, seccomp_notif_resp};

use super::Gatekeeper;
use crate::measure::record::links::Change;
use crate::measure::record::settings::Entry;
use crate::measure::record::syscalls::{self, Call, Flags, Named, WRITING};
use crate::measure::record::{Event, Kind, Log, Task};

nix::ioctl_readwrite!(receive, b'!', 0, seccomp_notif);
nix::ioctl_readwrite!(respond, b'!', 1, seccomp_notif_resp);

/// What becomes of a stopped call.
#[derive(PartialEq, Eq)]
enum Answer {
    GoOn,
    /// It fails, as on a read-only file system.
    Deny,
    /// It returns 0 without being made.
    Succeed,
}

/// A stopped thread.
struct Thread {
    id: u32,
    /// The ids of its process, and of that one's parent.
    family: (u32, u32),
    arguments: [u64; 6],
    memory: File,
}

/// What is known of one recording's supervised processes.
pub struct Stopped {
    task: Task,
    log: Log,
    appender: File,
    socket: PathBuf,
    /// The processes that have an event.
    known: HashSet<u32>,
    /// Those that were last seen asking for a new program.
    starting: HashSet<u32>,
    /// The file that each thread was last about to write. A new one can be identified only afterwards.
    writing: HashMap<u32, (Kind, (u32, u32), PathBuf)>,
}

impl Stopped {
    pub fn new(task: Task, log: Log, socket: &str) -> io::Result<Self> {
        Ok(Self {
            task,
            appender: log.appender()?,
            log,
            socket: socket.into(),
            known: HashSet::new(),
            starting: HashSet::new(),
            writing: HashMap::new(),
        })
    }

    /// Takes one stopped call from a filter, and answers it.
    pub fn resume_one(&mut self, filter: &OwnedFd, gatekeeper: &mut Gatekeeper) {
        // SAFETY: the structure holds only integers, and the kernel wants them zeroed.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is to the structure that this request fills.
        if unsafe { receive(filter.as_raw_fd(), &mut call) }.is_err() {
            return;
        }
        self.note_writes(call.pid);
        let answer = match Thread::of(&call) {
            Some(thread) => self.look_at(&thread, call.data.nr.into(), gatekeeper),
            None => {
                self.note_file(Kind::Unrecorded, (0, 0), &in_proc(call.pid, "exe"));
                Answer::GoOn
            }
        };
        let mut response = seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: if answer == Answer::Deny {
                -libc::EROFS
            } else {
                0
            },
            flags: if answer == Answer::GoOn {
                libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32
            } else {
                0
            },
        };
        // SAFETY: the pointer is to the structure that this request reads. It fails if the thread has died.
        unsafe { respond(filter.as_raw_fd(), &mut response) }.ok();
    }

    /// Logs the files of threads that were killed before their next call.
    pub fn finish(&mut self) {
        self.note_writes(0);
    }

    /// Logs each file that was about to be written and is there by now. `thread` has surely made its attempt.
    fn note_writes(&mut self, thread: u32) {
        for (writer, (kind, family, path)) in std::mem::take(&mut self.writing) {
            if path.exists() {
                self.note_file(kind, family, &path);
            } else if writer != thread {
                self.writing.insert(writer, (kind, family, path));
            }
        }
    }

    fn look_at(
        &mut self,
        thread: &Thread,
        number: libc::c_long,
        gatekeeper: &mut Gatekeeper,
    ) -> Answer {
        let Some(call) = syscalls::find(number) else {
            return Answer::GoOn;
        };
        // This is how `perf_gate_supervise` asks whether it is supervised already.
        if number == libc::SYS_truncate && thread.text(thread.arguments[0]) == self.socket {
            return Answer::Succeed;
        }
        self.introduce(thread);
        let mut may = |change, named| {
            let path = thread.file(named);
            let is_allowed = gatekeeper.allow(change, &path);
            if is_allowed
                && change != Change::Modify
                && self.task == Task::Step
                && !path.is_symlink()
            {
                self.note_file(Kind::Replace, thread.family, &path);
            }
            is_allowed
        };
        let is_allowed = match call {
            Call::Open(named, flags) => {
                let flags = thread.flags(flags);
                let change = if flags & libc::O_TRUNC != 0 {
                    Change::Truncate
                } else {
                    Change::Modify
                };
                flags & WRITING == 0 || flags & libc::O_EXCL != 0 || may(change, named)
            }
            Call::Modify(named, flags) => {
                let flags = flags.map_or(0, |index| thread.arguments[index] as i32);
                flags & libc::AT_SYMLINK_NOFOLLOW != 0 || may(Change::Modify, named)
            }
            Call::Remove(named) => may(Change::Remove, named),
            Call::Rename(from, to) => may(Change::Remove, from) && may(Change::Remove, to),
            _ => true,
        };
        if !is_allowed {
            return Answer::Deny;
        }
        match call {
            Call::Open(named, flags) => {
                self.note_open(thread, thread.file(named), thread.flags(flags))
            }
            Call::Execute(named) => {
                gatekeeper.seen.blocked_privilege |=
                    self.note_execution(thread, &thread.file(named));
            }
            Call::Connect => self.note_address(Kind::Connect, thread),
            Call::Bind => self.note_address(Kind::Bind, thread),
            Call::Contain => {
                self.note_file(Kind::Unrecorded, thread.family, &in_proc(thread.id, "exe"))
            }
            Call::Exit => _ = self.known.remove(&thread.family.0),
            Call::Modify(..) | Call::Remove(_) | Call::Rename(..) => {}
        }
        Answer::GoOn
    }

    /// Logs the start of a process at its first call, as the preloaded library would.
    fn introduce(&mut self, thread: &Thread) {
        let (process, family) = (thread.family.0, thread.family);
        if self.known.insert(process) {
            self.note(Event::of_text(Kind::Fork, family, Vec::new()));
        }
        if !self.starting.remove(&process) {
            return;
        }
        let own = |name| in_proc(thread.id, name);
        self.note_file(Kind::Start, family, &own("exe"));
        let line = std::fs::read(own("cmdline")).unwrap_or_default();
        let mut words = line.split(|byte| *byte == 0).skip(1);
        if let Some(first) = words.find(|word| !word.starts_with(b"-")) {
            self.note_file(
                Kind::Script,
                family,
                &own("cwd").join(OsStr::from_bytes(first)),
            );
        }
        self.note_file(Kind::Read, family, &own("fd/0"));
        let output = own("fd/1").read_link().unwrap_or_default();
        let is_log = !output.is_absolute() && own("fd/2").read_link().is_ok_and(|it| it == output);
        self.note_file(
            if is_log { Kind::Append } else { Kind::Write },
            family,
            &own("fd/1"),
        );
    }

    /// Says whether the program would have gained privileges, had the filter not forbidden that.
    fn note_execution(&mut self, thread: &Thread, program: &Path) -> bool {
        if program.is_file() {
            self.starting.insert(thread.family.0);
            self.note_lookup(thread, program);
            self.note_file(Kind::Map, thread.family, program);
        }
        let is_closed = Entry::of(program) == Entry::Closed;
        if is_closed {
            self.note_file(Kind::Unrecorded, thread.family, program);
        }
        is_closed && !nix::unistd::geteuid().is_root()
    }

    fn note_open(&mut self, thread: &Thread, path: PathBuf, flags: i32) {
        if path == self.log.path() || flags & (libc::O_PATH | libc::O_DIRECTORY) != 0 {
            return;
        }
        let is_new = flags & (libc::O_TRUNC | libc::O_EXCL) != 0;
        if flags & libc::O_WRONLY == 0 && !is_new {
            // The loader of a supervised program opens its libraries like any file.
            let is_library = path
                .file_name()
                .is_some_and(|it| it.to_string_lossy().contains(".so"));
            self.note_lookup(thread, &path);
            self.note_file(
                if is_library { Kind::Map } else { Kind::Read },
                thread.family,
                &path,
            );
        }
        if flags & WRITING != 0 {
            let kind = match flags & libc::O_APPEND {
                _ if is_new => Kind::Create,
                0 => Kind::Write,
                _ => Kind::Append,
            };
            self.writing.insert(thread.id, (kind, thread.family, path));
        }
    }

    fn note_address(&mut self, kind: Kind, thread: &Thread) {
        let length = size_of::<libc::sockaddr_storage>().min(thread.arguments[2] as usize);
        let mut address = vec![0; length];
        if thread
            .memory
            .read_exact_at(&mut address, thread.arguments[1])
            .is_ok()
        {
            self.note(Event::of_text(kind, thread.family, address));
        }
    }

    fn note_lookup(&mut self, thread: &Thread, path: &Path) {
        if self.task == Task::Step {
            let text = path.to_owned().into_os_string().into_vec();
            self.note(Event::of_text(Kind::Lookup, thread.family, text));
        }
    }

    fn note_file(&mut self, kind: Kind, family: (u32, u32), path: &Path) {
        if let Some(event) = Event::of_file(kind, family, path) {
            self.note(event);
        }
    }

    fn note(&mut self, event: Event) {
        if self.task != Task::Protect {
            self.appender.write_all(&event.to_bytes()).ok();
        }
    }
}

fn in_proc(thread: u32, name: &str) -> PathBuf {
    format!("/proc/{thread}/{name}").into()
}

impl Thread {
    /// `None` if it has died, or does not let its parent look into it.
    fn of(call: &seccomp_notif) -> Option<Self> {
        let status = std::fs::read_to_string(in_proc(call.pid, "status")).ok()?;
        let field = |name| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
        };
        Some(Self {
            id: call.pid,
            family: (field("Tgid:")?, field("PPid:")?),
            arguments: call.data.args,
            memory: File::open(in_proc(call.pid, "mem")).ok()?,
        })
    }

    /// The string at an address. It is empty for a bad address, at which the call itself will fail.
    fn text(&self, address: u64) -> PathBuf {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = self.memory.read_at(&mut bytes, address).unwrap_or(0);
        let end = memchr::memchr(0, &bytes[..length]).unwrap_or(0);
        OsStr::from_bytes(&bytes[..end]).into()
    }

    /// The absolute path of the file that some arguments name.
    fn file(&self, named: Named) -> PathBuf {
        let path = named
            .path
            .map(|index| self.text(self.arguments[index]))
            .unwrap_or_default();
        if let Ok(rest) = path.strip_prefix("/proc/self") {
            return in_proc(self.id, "").join(rest);
        }
        if path.is_absolute() {
            return path;
        }
        let folder = match named.folder.map(|index| self.arguments[index] as i32) {
            None | Some(libc::AT_FDCWD) => in_proc(self.id, "cwd"),
            Some(descriptor) => in_proc(self.id, &format!("fd/{descriptor}")),
        };
        folder
            .read_link()
            .unwrap_or(folder)
            .join(path)
            .components()
            .collect()
    }

    fn flags(&self, flags: Flags) -> i32 {
        match flags {
            Flags::Argument(index) => self.arguments[index] as i32,
            Flags::Behind(index) => {
                let mut bytes = [0; 8];
                self.memory.read_at(&mut bytes, self.arguments[index]).ok();
                u64::from_ne_bytes(bytes) as i32
            }
            #[cfg(target_arch = "x86_64")]
            Flags::OfCreat => libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC,
        }
    }
}
