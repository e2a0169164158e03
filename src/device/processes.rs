//! The machine's processes, as /proc shows them.

use std::fs;

/// The inode of the first PID namespace, which is the same on every kernel.
const HOST_NAMESPACE: u64 = 0xEFFF_FFFC;

/// One process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's.
    pub parent: u32,
    /// Its process group's.
    pub group: u32,
    /// In ticks since boot. With the id, it tells a process from any other.
    pub started: u64,
    /// Whether it has ended, and only waits to be reaped.
    pub is_zombie: bool,
}

impl Process {
    /// The process of this id, if there is one.
    pub fn find(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name in brackets may hold anything; the fields follow it.
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let number = |at: usize| fields.get(at)?.parse::<u64>().ok();
        Some(Self {
            pid,
            parent: number(1)? as u32,
            group: number(2)? as u32,
            started: number(19)?,
            is_zombie: fields[0] == "Z",
        })
    }

    /// Every process that we can see.
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::find(entry.file_name().to_str()?.parse().ok()?))
    }

    /// Whether we started it, or started what did.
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
