//! Holds a stream while the host queues a batch, so that the GPU never waits for the host within a sample.
//!
//! Hazard: a call that waits for the device while the stream is held deadlocks. Loading a module
//! can be such a call, so every kernel runs once before the first hold. The hold also times out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cudarc::driver::{
    CudaFunction, CudaModule, CudaStream, DriverError, LaunchConfig, PushKernelArg, result, sys,
};

/// The hold's timeout: ten thousand times what queueing takes, but too short to trigger a display
/// watchdog.
const HOLD_TIMEOUT_NS: u64 = 1_000_000_000;

/// Page-locked host memory, mapped into the device's address space. It is not managed memory.
pub struct Pinned {
    start: *mut u8,
    len: usize,
}

// SAFETY: it owns its memory, which is not tied to any thread.
unsafe impl Send for Pinned {}

impl Pinned {
    /// Allocates `len` zeroed bytes. A CUDA context must be current.
    pub fn new(len: usize) -> Result<Self, DriverError> {
        // SAFETY: the driver gives `len` bytes, aligned to a page, and they are zeroed before any use.
        unsafe {
            let start = result::malloc_host(len, sys::CU_MEMHOSTALLOC_DEVICEMAP)?.cast::<u8>();
            start.write_bytes(0, len);
            Ok(Self { start, len })
        }
    }

    /// Its bytes. No copy may be under way when they are read or written.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: they are initialised, and ours.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it came from `malloc_host`, and is not used again.
        unsafe { result::free_host(self.start.cast()) }.ok();
    }
}

/// Memory shared by the host and the blocking kernel. `Board` in builtins.cu has the same layout.
#[repr(C)]
struct Board {
    released: AtomicU64,
    timed_out: AtomicU64,
    cycles: AtomicU64,
    nanoseconds: AtomicU64,
}

/// The outcome of one hold.
pub struct Held {
    /// The batch started before the host had queued it.
    pub timed_out: bool,
    /// SM cycles, and the nanoseconds that they took.
    pub clock: (u64, u64),
}

/// The blocking kernel of one stream.
pub struct Blocker {
    function: CudaFunction,
    memory: Pinned,
    address: u64,
    ticket: u64,
}

impl Blocker {
    /// Loads the blocking kernel from `builtins`.
    pub fn new(builtins: &Arc<CudaModule>) -> Result<Self, DriverError> {
        let function = builtins.load_function("perf_gate_block")?;
        let (memory, mut address) = (Pinned::new(size_of::<Board>())?, 0);
        // SAFETY: the memory is mapped, and the call writes one address.
        unsafe { sys::cuMemHostGetDevicePointer_v2(&mut address, memory.start.cast(), 0) }
            .result()?;
        Ok(Self {
            function,
            memory,
            address,
            ticket: 0,
        })
    }

    fn board(&self) -> &Board {
        // SAFETY: the memory is large enough, aligned and zeroed, and is only ever used through atomics.
        unsafe { &*self.memory.start.cast() }
    }

    /// Holds back whatever is queued after this.
    pub fn hold(&mut self, stream: &CudaStream) -> Result<(), DriverError> {
        self.ticket += 1;
        let one_thread = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (1, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut call = stream.launch_builder(&self.function);
        // SAFETY: these are perf_gate_block's parameters, and it touches only the board.
        unsafe {
            call.arg(&self.address)
                .arg(&self.ticket)
                .arg(&HOLD_TIMEOUT_NS)
                .launch(one_thread)
        }
        .map(drop)
    }

    /// Releases the stream.
    pub fn release(&self) {
        self.board().released.store(self.ticket, SeqCst);
    }

    /// Returns the outcome of the last hold. The stream must be idle.
    pub fn outcome(&self) -> Held {
        let Board {
            timed_out,
            cycles,
            nanoseconds,
            ..
        } = self.board();
        Held {
            timed_out: timed_out.load(SeqCst) != 0,
            clock: (cycles.load(SeqCst), nanoseconds.load(SeqCst)),
        }
    }
}
