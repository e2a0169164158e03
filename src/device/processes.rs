//! The machine's processes, as /proc shows them.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// The inode of the first PID namespace, which is the same on every kernel.
const HOST_NAMESPACE: u64 = 0xEFFF_FFFC;

/// One process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's id.
    pub parent: u32,
    /// Its process group's id.
    pub group: u32,
    /// Its start time, in clock ticks since boot. Together with the id, it identifies the process
    /// uniquely.
    pub started: u64,
    /// Whether it has ended, and only waits to be reaped.
    pub is_zombie: bool,
}

impl Process {
    /// The process of this id, if there is one.
    pub fn find(pid: u32) -> Option<Self> {
        Self::read(&procfs::process::Process::new(pid.try_into().ok()?).ok()?)
    }

    fn read(process: &procfs::process::Process) -> Option<Self> {
        let stat = process.stat().ok()?;
        Some(Self {
            pid: stat.pid as u32,
            parent: stat.ppid as u32,
            group: stat.pgrp as u32,
            started: stat.starttime,
            is_zombie: stat.state == 'Z',
        })
    }

    /// The value that a variable had when the process started, if we may read it.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let process = procfs::process::Process::new(self.pid as i32).ok()?;
        process.environ().ok()?.remove(OsStr::new(name))
    }

    /// The most resident memory that a process has had, or zero if it has ended.
    pub fn peak_bytes(pid: u32) -> u64 {
        let status = procfs::process::Process::new(pid as i32).and_then(|it| it.status());
        1024 * status
            .ok()
            .and_then(|it| it.vmhwm.or(it.vmrss))
            .unwrap_or(0)
    }

    /// Every process that we can see.
    pub fn all() -> impl Iterator<Item = Self> {
        let all = procfs::process::all_processes().into_iter().flatten();
        all.filter_map(|process| Self::read(&process.ok()?))
    }

    /// The ids of a process's children, zombies included.
    ///
    /// The kernel lists them for each thread, so this costs the same however many other processes
    /// there are. Only a kernel built without those lists makes it read every process.
    pub fn children(parent: u32) -> Vec<u32> {
        static HAS_LISTS: LazyLock<bool> =
            LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        if !*HAS_LISTS {
            let children = Self::all().filter(|process| process.parent == parent);
            return children.map(|process| process.pid).collect();
        }
        let Ok(threads) = procfs::process::Process::new(parent as i32).and_then(|it| it.tasks())
        else {
            return Vec::new();
        };
        let lists = threads.flatten().flat_map(|thread| thread.children());
        lists.flatten().collect()
    }

    /// Whether it is a descendant of this process.
    pub fn is_ours(self) -> bool {
        std::iter::successors(Some(self), |process| Self::find(process.parent))
            .take(1000)
            .any(|it| it.parent == std::process::id())
    }
}

/// Identifies our PID namespace.
pub fn namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |data| std::os::unix::fs::MetadataExt::ino(&data))
}

/// Whether our process ids are the host's, as NVML's are.
pub fn on_host() -> bool {
    namespace() == HOST_NAMESPACE
}
