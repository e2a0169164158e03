//! The preloaded library, with the settings of one recording written into it.

use std::ffi::{CString, OsStr, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::libc::{PATH_MAX, sock_filter};

use super::{Links, Task, supervisor, syscalls};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/recorder.so"));
const MARK: &str = "the settings of perf-gate";
const MOST_INSTRUCTIONS: usize = 128;
const INODE_BYTES: usize = 8192;

/// The layout is that of `struct settings` in preload.h.
#[repr(C)]
pub struct Settings {
    /// This text shows where the settings lie in the library.
    mark: [u8; 32],
    records: bool,
    is_step: bool,
    supervises: bool,
    guards: bool,
    filter_length: u32,
    /// The seccomp filter of a supervised program.
    filter: [sock_filter; MOST_INSTRUCTIONS],
    library: [u8; PATH_MAX as usize],
    log: [u8; PATH_MAX as usize],
    /// The abstract name of the supervisor's socket.
    socket: [u8; 64],
    /// A bit for each linked file, by its inode. A change to any other file needs no permission.
    guarded_inodes: [u8; INODE_BYTES],
}

unsafe extern "C" {
    fn perf_gate_entry_into(program: *const c_char) -> c_int;
    safe fn perf_gate_supervise(settings: &Settings) -> bool;
}

impl Settings {
    pub fn new(
        task: Task,
        library: &Path,
        log: &Path,
        socket: &str,
        links: &Links,
        supervises: bool,
    ) -> io::Result<Self> {
        let instructions = syscalls::filter(task);
        let mut filter = [instructions[0]; MOST_INSTRUCTIONS];
        filter[..instructions.len()].copy_from_slice(&instructions);
        let mut guarded_inodes = [0; INODE_BYTES];
        for inode in links.inodes() {
            let bit = inode as usize % (8 * INODE_BYTES);
            guarded_inodes[bit / 8] |= 1 << (bit % 8);
        }
        Ok(Self {
            mark: terminated(MARK)?,
            records: task != Task::Protect,
            is_step: task == Task::Step,
            supervises: supervises && supervisor::is_possible(),
            // The side that has no links pays for the same look, so that neither is slower for it.
            guards: links.are_in_use(),
            filter_length: instructions.len() as u32,
            filter,
            library: terminated(library)?,
            log: terminated(log)?,
            socket: terminated(socket)?,
            guarded_inodes,
        })
    }

    /// The bytes of a library that has these settings.
    pub fn library(&self) -> Vec<u8> {
        let start = memchr::memmem::find(LIBRARY, &self.mark).expect("the library has settings");
        // SAFETY: the fields are integers and arrays of them, with no padding between them.
        let own = unsafe {
            std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>())
        };
        let mut library = LIBRARY.to_vec();
        library[start..][..own.len()].copy_from_slice(own);
        library
    }

    /// Puts the calling thread, and all that it starts, under supervision. Says whether that worked.
    pub fn supervise(&self) -> bool {
        perf_gate_supervise(self)
    }
}

fn terminated<const N: usize>(text: impl AsRef<OsStr>) -> io::Result<[u8; N]> {
    let text = text.as_ref().as_bytes();
    if text.len() >= N {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    let mut bytes = [0; N];
    bytes[..text.len()].copy_from_slice(text);
    Ok(bytes)
}

/// How a program can be recorded. The order is that of `enum entry` in preload.h.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
pub enum Entry {
    Preloaded,
    NeedsSupervision,
    /// It gains privileges, which recording would take from it.
    Closed,
}

impl Entry {
    pub fn of(program: &Path) -> Self {
        let path = CString::new(program.as_os_str().as_bytes()).unwrap_or_default();
        // SAFETY: the path ends with a NUL, and outlives the call.
        let entry = unsafe { perf_gate_entry_into(path.as_ptr()) };
        Self::from_repr(entry as usize).unwrap_or(Self::Closed)
    }
}
