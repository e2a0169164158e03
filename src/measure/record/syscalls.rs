//! The system calls at which a supervised process waits for perf-gate, and the filter that stops it there.

use nix::libc::{self, c_long, sock_filter};

use super::Task;

/// The arguments that name a file: a folder's descriptor, if the call takes one, and a path, if it takes one.
#[derive(Clone, Copy)]
pub struct Named {
    pub folder: Option<usize>,
    pub path: Option<usize>,
}

const fn path(index: usize) -> Named {
    Named {
        folder: None,
        path: Some(index),
    }
}

/// A descriptor, with a path from it in the next argument.
const fn at(index: usize) -> Named {
    Named {
        folder: Some(index),
        path: Some(index + 1),
    }
}

const DESCRIPTOR: Named = Named {
    folder: Some(0),
    path: None,
};

/// Where a call that opens a file has its flags.
#[derive(Clone, Copy)]
pub enum Flags {
    Argument(usize),
    /// They start the structure that this argument points to.
    Behind(usize),
    /// It is `creat`, which has none.
    #[cfg(target_arch = "x86_64")]
    OfCreat,
}

/// What a system call does.
#[derive(Clone, Copy)]
pub enum Call {
    Open(Named, Flags),
    Execute(Named),
    /// It changes a file's length or attributes. The index is that of flags which may hold `AT_SYMLINK_NOFOLLOW`.
    Modify(Named, Option<usize>),
    Remove(Named),
    Rename(Named, Named),
    Connect,
    Bind,
    /// It sets up a container, whose files are not ours.
    Contain,
    /// The last chance to see what a process has done.
    Exit,
}

const CALLS: &[(c_long, Call)] = &[
    (libc::SYS_openat, Call::Open(at(0), Flags::Argument(2))),
    (libc::SYS_openat2, Call::Open(at(0), Flags::Behind(2))),
    (libc::SYS_execve, Call::Execute(path(0))),
    (libc::SYS_execveat, Call::Execute(at(0))),
    (libc::SYS_truncate, Call::Modify(path(0), None)),
    (libc::SYS_fchmod, Call::Modify(DESCRIPTOR, None)),
    (libc::SYS_fchown, Call::Modify(DESCRIPTOR, None)),
    (libc::SYS_fchmodat, Call::Modify(at(0), None)),
    (libc::SYS_fchownat, Call::Modify(at(0), Some(4))),
    (libc::SYS_utimensat, Call::Modify(at(0), Some(3))),
    (libc::SYS_unlinkat, Call::Remove(at(0))),
    (libc::SYS_renameat2, Call::Rename(at(0), at(2))),
    (RENAMEAT, Call::Rename(at(0), at(2))),
    (libc::SYS_connect, Call::Connect),
    (libc::SYS_bind, Call::Bind),
    (libc::SYS_chroot, Call::Contain),
    (libc::SYS_mount, Call::Contain),
    (libc::SYS_exit_group, Call::Exit),
];

/// Only x86-64 still has the calls that take no folder.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(c_long, Call)] = &[
    (libc::SYS_open, Call::Open(path(0), Flags::Argument(1))),
    (libc::SYS_creat, Call::Open(path(0), Flags::OfCreat)),
    (libc::SYS_chmod, Call::Modify(path(0), None)),
    (libc::SYS_chown, Call::Modify(path(0), None)),
    (libc::SYS_utime, Call::Modify(path(0), None)),
    (libc::SYS_utimes, Call::Modify(path(0), None)),
    (libc::SYS_unlink, Call::Remove(path(0))),
    (libc::SYS_rmdir, Call::Remove(path(0))),
    (libc::SYS_rename, Call::Rename(path(0), path(1))),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Call)] = &[];

const IS_X86: bool = cfg!(target_arch = "x86_64");
const RENAMEAT: c_long = if IS_X86 { 264 } else { 38 };
/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`. A 32-bit program numbers its calls differently.
const ARCHITECTURE: u32 = if IS_X86 { 0xC000_003E } else { 0xC000_00B7 };

/// The flags with which `open` may change a file.
pub const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_TRUNC;

pub fn find(number: c_long) -> Option<Call> {
    let found = CALLS
        .iter()
        .chain(OLD_CALLS)
        .find(|(own, _)| *own == number);
    found.map(|(_, call)| *call)
}

/// The BPF program that stops a process at the calls which a task needs to see.
pub fn filter(task: Task) -> Vec<sock_filter> {
    let instruction = |code: u32, k: u32, jt: u8, jf: u8| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    // These offsets are those of `struct seccomp_data`.
    let load = |offset| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let (number, architecture) = (load(0), load(4));
    let argument = |index: usize| load(16 + 8 * index as u32);
    let jump = |test, k, if_true, if_false| instruction(libc::BPF_JMP | test, k, if_true, if_false);
    let allow = instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let stop = instruction(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);

    let mut program = vec![
        architecture,
        jump(libc::BPF_JEQ, ARCHITECTURE, 1, 0),
        allow,
        number,
    ];
    for (own, call) in CALLS.iter().chain(OLD_CALLS) {
        let action = match (task, call) {
            (Task::Protect, Call::Open(_, Flags::Argument(flags))) => {
                let writes = jump(libc::BPF_JSET, WRITING as u32, 0, 1);
                vec![argument(*flags), writes, stop, allow]
            }
            (Task::Protect, Call::Connect | Call::Bind | Call::Exit) => continue,
            _ => vec![stop],
        };
        program.push(jump(libc::BPF_JEQ, *own as u32, 0, action.len() as u8));
        program.extend(action);
    }
    program.push(allow);
    program
}
