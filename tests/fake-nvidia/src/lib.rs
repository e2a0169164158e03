//! A stand-in for `libnvidia-ml.so.1` and `libcuda.so.1` that answers as real H100s and H200s did.
//!
//! Its state is in files beside the library, so a clock lock outlives the process that set it,
//! and a benchmark can change the card in the middle of a run:
//!
//! - `state.json`: a [`State`], read at every call;
//! - `locked-<uuid>`: the locked clock in MHz;
//! - `calls.log`: a line for each setter call and each CUDA context.
//!
//! No setter has been run on a real card. What they do here follows NVML's documentation.

mod cuda;
mod nvml;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The driver version that it reports, by which a test knows what it has loaded.
pub const DRIVER: &str = "580.178.04-fake";
/// The clock of a lock at "base". Made up: no real card was locked to find it.
pub const BASE_MHZ: u32 = 1590;

/// Values for [`Gpu::errors`]: NVML's codes, and ways not to return.
#[allow(missing_docs, reason = "they are NVML's names")]
pub mod code {
    pub const INVALID_ARGUMENT: u32 = 2;
    pub const NOT_SUPPORTED: u32 = 3;
    pub const NO_PERMISSION: u32 = 4;
    pub const NOT_FOUND: u32 = 6;
    pub const INSUFFICIENT_SIZE: u32 = 7;
    pub const DRIVER_NOT_LOADED: u32 = 9;
    pub const FUNCTION_NOT_FOUND: u32 = 13;
    pub const GPU_IS_LOST: u32 = 15;
    pub const VERSION_MISMATCH: u32 = 18;
    /// The call never returns.
    pub const HANG: u32 = 10_000;
    /// Its caller is killed before a setter takes effect,
    pub const DIE_BEFORE: u32 = 10_001;
    /// or just after.
    pub const DIE_AFTER: u32 = 10_002;
}

/// A machine.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct State {
    /// What initialising NVML returns.
    pub init_error: u32,
    /// The driver's version, unless that is [`DRIVER`].
    pub driver: Option<String>,
    /// In NVML's order.
    pub gpus: Vec<Gpu>,
}

impl State {
    /// A machine with these cards.
    pub fn with(gpus: impl IntoIterator<Item = Gpu>) -> Self {
        Self {
            init_error: 0,
            driver: None,
            gpus: gpus.into_iter().collect(),
        }
    }

    /// The usual machine.
    pub fn one_h100() -> Self {
        Self::with([Gpu::h100(0)])
    }
}

/// A card.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Gpu {
    /// `GPU-...`.
    pub uuid: String,
    /// The product name.
    pub name: String,
    /// NVML's device word and subsystem word.
    pub pci: (u32, u32),
    /// The PCI bus.
    pub bus: u32,
    /// The memory's size.
    pub memory_bytes: u64,
    /// How much of it is in use.
    pub used_bytes: u64,
    /// The memory's clock.
    pub memory_mhz: u32,
    /// The enforced power limit.
    pub power_limit_mw: u32,
    /// The SM clocks that it supports.
    pub supported_mhz: Vec<u32>,
    /// The SM clock that it shows whatever the lock.
    pub stuck_at_mhz: Option<u32>,
    /// Its default application clock, if it rests there when idle.
    pub rests_at_mhz: Option<u32>,
    /// The mask of clock event reasons; 1 is idle.
    pub reasons: u64,
    /// The PIDs of its compute processes.
    pub processes: Vec<u32>,
    /// So many more appear between a call that counts them and the one that lists them.
    pub arriving: u32,
    /// The percentage of the time in which a kernel runs.
    pub load: u32,
    /// Its temperature.
    pub celsius: u32,
    /// Nanoseconds of throttling, by NVML's field id in driver 580.
    pub counters: BTreeMap<u32, u64>,
    /// Whether what is read from its memory is wrong.
    pub corrupt: bool,
    /// 1 is passthrough, 2 a vGPU guest.
    pub virtualization: u32,
    /// The UUID and profile of each MIG slice.
    pub slices: Vec<(String, String)>,
    /// What a function returns in place of its answer; `*` stands for all of them.
    pub errors: BTreeMap<String, u32>,
    /// A kernel takes this long for each of its threads.
    pub ns_per_thread: f64,
}

impl Gpu {
    /// The nth H100 80GB HBM3 of a machine, at work.
    pub fn h100(n: u32) -> Self {
        Self {
            uuid: format!("GPU-{:08x}-fa4e-fa4e-fa4e-000000000000", 0xAB00_0000 + n),
            name: "NVIDIA H100 80GB HBM3".into(),
            pci: (0x2330_10DE, 0x16C0_10DE),
            bus: 0x10 + n,
            memory_bytes: 85_520_809_984,
            memory_mhz: 2619,
            power_limit_mw: 700_000,
            supported_mhz: (345..=1980).rev().step_by(15).collect(),
            virtualization: 1,
            celsius: 37,
            ns_per_thread: 0.004,
            ..Self::default()
        }
    }

    /// The nth card of a machine, as an H200.
    pub fn h200(n: u32) -> Self {
        Self {
            name: "NVIDIA H200".into(),
            pci: (0x2335_10DE, 0x18BF_10DE),
            memory_bytes: 150_754_820_096,
            memory_mhz: 3201,
            ns_per_thread: 0.003,
            ..Self::h100(n)
        }
    }

    /// This card, with a function that fails.
    #[must_use]
    pub fn failing(mut self, function: &str, code: u32) -> Self {
        self.errors.insert(function.into(), code);
        self
    }
}

/// A folder that holds the fake under the real libraries' names. Put it on `LD_LIBRARY_PATH`.
#[derive(Debug, Clone)]
pub struct Fake {
    dir: PathBuf,
}

/// Where cargo leaves this library when it builds tests.
pub fn beside_tests() -> PathBuf {
    std::env::current_exe()
        .expect("a path to the test")
        .with_file_name("libfake_nvidia.so")
}

impl Fake {
    /// Sets up `dir` from the built `library`.
    pub fn install(library: &Path, dir: &Path, state: &State) -> Self {
        // A dangling link would let the loader go on to a real driver.
        assert!(library.is_file(), "{} is not built", library.display());
        fs::create_dir_all(dir).expect("a folder for the fake");
        for name in ["libnvidia-ml.so.1", "libcuda.so"] {
            std::os::unix::fs::symlink(library, dir.join(name)).expect("a link to the fake");
        }
        let fake = Self { dir: dir.into() };
        fake.set(state);
        fake
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The path to load as NVML.
    pub fn nvml(&self) -> PathBuf {
        self.dir.join("libnvidia-ml.so.1")
    }

    /// Changes the machine.
    pub fn set(&self, state: &State) {
        self.prepare("next.json", state);
        fs::rename(self.dir.join("next.json"), self.dir.join("state.json")).expect("a state file");
    }

    /// Saves a machine for a benchmark to move over `state.json`.
    pub fn prepare(&self, file: &str, state: &State) {
        fs::write(
            self.dir.join(file),
            serde_json::to_vec(state).expect("plain data"),
        )
        .expect("a state file");
    }

    /// The clock at which a card is locked.
    pub fn locked(&self, uuid: &str) -> Option<u32> {
        fs::read_to_string(self.lock_file(uuid))
            .ok()?
            .trim()
            .parse()
            .ok()
    }

    /// The file whose presence is a card's lock.
    pub fn lock_file(&self, uuid: &str) -> PathBuf {
        self.dir.join(format!("locked-{uuid}"))
    }

    /// Every setter call so far, refused ones too, as `lock <uuid> <MHz or base>` and `reset <uuid>`.
    pub fn setter_calls(&self) -> Vec<String> {
        self.calls()
            .into_iter()
            .filter(|call| !call.starts_with("context"))
            .collect()
    }

    /// The setter calls and, as `context <uuid>`, each CUDA context that was opened.
    pub fn calls(&self) -> Vec<String> {
        fs::read_to_string(self.dir.join("calls.log"))
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect()
    }

    /// Inside the library: the folder from which it was loaded.
    fn loaded() -> Self {
        unsafe extern "C" {
            fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
        }
        let mut info = [std::ptr::null(); 4];
        // SAFETY: `Dl_info` is four pointers, and the first is the path of the library with this function.
        let path = unsafe {
            assert_ne!(dladdr(Self::loaded as *const c_void, &mut info), 0);
            CStr::from_ptr(info[0])
        };
        Self {
            dir: Path::new(&*path.to_string_lossy())
                .parent()
                .expect("a folder")
                .into(),
        }
    }

    fn state(&self) -> State {
        serde_json::from_slice(&fs::read(self.dir.join("state.json")).expect("a state file"))
            .expect("a state")
    }

    fn log(&self, call: &str) {
        let log = fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.dir.join("calls.log"));
        log.and_then(|mut log| log.write_all(format!("{call}\n").as_bytes()))
            .expect("a log");
    }
}

fn hang() -> ! {
    loop {
        std::thread::park();
    }
}
