//! Enough of the CUDA driver to time a kernel on a clock of its own. Nothing is executed, and memory reads as zeros.
//!
//! A kernel named `endless` never ends, `bad_address` poisons the process, `crash` aborts it, and
//! `deadlock` waits for the stream while that is held. `racy` has a bad address only in the first process.
//! Comments in a PTX file set the rest:
//!
//! - `// takes 1.02` scales the time of its kernels.
//! - `// writes 7` makes the second half of all memory read as that byte after one of them has run.
//!   With `// wavers 1`, the byte is one more after every other launch.
//! - `// reserves 3` moves all later allocations, and each such step slows the kernel `placed` by 1%.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, MutexGuard};

use crate::{Fake, Gpu, hang};

const NO_DEVICE: u32 = 100;
const INVALID_VALUE: u32 = 1;
const INVALID_IMAGE: u32 = 200;
const NOT_FOUND: u32 = 500;
const ILLEGAL_ADDRESS: u32 = 700;
const FIRST_ADDRESS: u64 = 0x1000;

/// A context, and its one stream.
#[derive(Default)]
struct Context {
    gpu: Gpu,
    now_ns: f64,
    /// The time at which a capture began.
    capturing: f64,
    fault: Option<Fault>,
    /// The address of the board of the hold that is in force.
    hold: Option<usize>,
    /// How far the loaded modules have moved the next allocation.
    reserved: u64,
    /// What the last kernel wrote, and how many have run.
    written: u8,
    launches: u64,
}

#[derive(Clone, Copy)]
enum Fault {
    Endless,
    BadAddress,
}

thread_local! {
    static CURRENT: Cell<Option<&'static Mutex<Context>>> = const { Cell::new(None) };
}

fn context() -> MutexGuard<'static, Context> {
    CURRENT
        .get()
        .expect("a current context")
        .lock()
        .expect("no panic")
}

/// The cards and UUIDs that `CUDA_VISIBLE_DEVICES` names; otherwise the fastest, as in CUDA's own order.
fn visible() -> Vec<(Gpu, String)> {
    let mut gpus = Fake::loaded().state().gpus;
    gpus.sort_by(|a, b| a.ns_per_thread.total_cmp(&b.ns_per_thread));
    let named = |wanted: &str| match wanted.parse::<usize>() {
        Ok(index) => gpus.get(index).map(|gpu| (gpu.clone(), gpu.uuid.clone())),
        Err(_) => {
            let has = |gpu: &&Gpu| {
                gpu.uuid == wanted || gpu.slices.iter().any(|(uuid, _)| *uuid == wanted)
            };
            gpus.iter()
                .find(has)
                .map(|gpu| (gpu.clone(), wanted.into()))
        }
    };
    std::env::var("CUDA_VISIBLE_DEVICES")
        .unwrap_or("0".into())
        .split(',')
        .map_while(named)
        .collect()
}

struct Function {
    name: String,
    parameter_sizes: Vec<usize>,
    module: &'static str,
}

/// The number after a word in a module's comments.
fn setting(module: &str, word: &str) -> Option<f64> {
    let (_, after) = module.split_once(&format!("// {word} "))?;
    after.split_whitespace().next()?.parse().ok()
}

fn leak<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

fn text(pointer: *const c_char) -> String {
    // SAFETY: the driver's contract makes it a C string.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
}

fn wait() -> Result<(), u32> {
    let fault = context().fault;
    match fault {
        Some(Fault::Endless) => hang(),
        Some(Fault::BadAddress) => Err(ILLEGAL_ADDRESS),
        None => {
            context().hold = None;
            Ok(())
        }
    }
}

/// Writes as the blocking kernel does, at 1980 MHz.
fn tell(board: usize, timed_out: bool) {
    // SAFETY: it is host memory of four words that cuMemHostAlloc gave.
    unsafe {
        (board as *mut u64)
            .add(1)
            .cast::<[u64; 3]>()
            .write([timed_out.into(), 19_800, 10_000])
    }
}

/// Exports functions that succeed unless their body leaves by `?`. Trailing parameters may be left out.
macro_rules! functions {
    ($(fn $name:ident($($arg:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($arg: $type),*) -> u32 {
            let answer = Ok(()).and_then(|()| {
                $body;
                Ok(())
            });
            answer.err().unwrap_or(0)
        }
    )*};
}

functions! {
    fn cuInit() { visible().first().ok_or(NO_DEVICE)?; }
    fn cuDeviceGetCount(out: &mut i32) { *out = visible().len() as i32 }
    fn cuDeviceGet(out: &mut i32, ordinal: i32) { *out = ordinal }
    fn cuDeviceGetUuid_v2(out: &mut [u8; 16], device: i32) {
        let digits = visible().get(device as usize).ok_or(NO_DEVICE)?.1[4..].replace('-', "");
        *out = u128::from_str_radix(&digits, 16).map_err(|_| INVALID_VALUE)?.to_be_bytes()
    }
    fn cuDeviceGetAttribute(out: &mut i32, attribute: u32) {
        // An H100's SM clock, SMs, memory clock, bus, L2 cache and major compute capability.
        *out = match attribute { 13 => 1_980_000, 16 => 132, 36 => 2_619_000, 37 => 5120, 38 => 50 << 20, 75 => 9, _ => 0 }
    }
    fn cuDevicePrimaryCtxRetain(out: &mut &Mutex<Context>, device: i32) {
        let (gpu, uuid) = visible().into_iter().nth(device as usize).ok_or(NO_DEVICE)?;
        Fake::loaded().log(&format!("context {uuid}"));
        *out = leak(Mutex::new(Context { gpu, ..Context::default() }))
    }
    fn cuDevicePrimaryCtxRelease_v2() {}
    fn cuCtxGetCurrent(out: &mut Option<&Mutex<Context>>) { *out = CURRENT.get() }
    fn cuCtxSetCurrent(context: Option<&'static Mutex<Context>>) { CURRENT.set(context) }
    fn cuCtxSynchronize() { wait()? }
    fn cuStreamCreate(out: &mut usize) { *out = 1 }
    fn cuStreamSynchronize() { wait()? }
    fn cuStreamDestroy_v2() {}
    fn cuStreamBeginCapture_v2() { let mut context = context(); context.capturing = context.now_ns }
    fn cuStreamEndCapture(_stream: usize, out: &mut &f64) { let context = context(); *out = leak(context.now_ns - context.capturing) }
    fn cuGraphInstantiateWithFlags(out: &mut usize, graph: usize) { *out = graph }
    fn cuGraphLaunch(nanoseconds: &f64) { context().now_ns += nanoseconds }
    fn cuGraphExecDestroy() {}
    fn cuGraphDestroy() {}
    fn cuMemAlloc_v2(out: &mut u64) { *out = FIRST_ADDRESS + context().reserved }
    fn cuMemFree_v2() {}
    fn cuMemHostAlloc(out: &mut *mut u64, bytes: usize) { *out = vec![0; bytes.div_ceil(8)].leak().as_mut_ptr() }
    fn cuMemHostGetDevicePointer_v2(out: &mut usize, host: usize) { *out = host }
    fn cuMemFreeHost() {}
    fn cuMemsetD8Async() { context().now_ns += 20_000.0 }
    fn cuMemcpyHtoDAsync_v2(_to: u64, _from: usize, bytes: usize) { context().now_ns += bytes as f64 / 50.0 }
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, _from: u64, bytes: usize) {
        let mut context = context();
        context.now_ns += (bytes as f64 / 50.0).max(1.0);
        let byte = if context.gpu.corrupt { (context.now_ns as u64 % 61) as u8 + 1 } else { 0 };
        // SAFETY: the caller said that there is room for so many.
        let memory = unsafe { std::slice::from_raw_parts_mut(to, bytes) };
        memory.fill(byte);
        memory[bytes / 2..].fill(byte.max(context.written))
    }
    fn cuEventCreate(out: &mut &mut f64) { *out = leak(0.0) }
    fn cuEventRecord(event: &mut f64) { *event = context().now_ns }
    fn cuEventSynchronize() { wait()? }
    fn cuEventElapsedTime(out: &mut f32, start: &f64, stop: &f64) { *out = ((stop - start) / 1e6) as f32 }
    fn cuEventDestroy_v2() {}
    fn cuModuleLoadData(out: &mut &String, image: *const c_char) {
        assert!(context().hold.is_none(), "a module was loaded while the stream was held");
        context().reserved += setting(&text(image), "reserves").unwrap_or(0.0) as u64;
        *out = leak(Some(text(image)).filter(|ptx| ptx.contains(".entry") || ptx.starts_with("\x7fELF")).ok_or(INVALID_IMAGE)?)
    }
    fn cuModuleUnload() {}
    fn cuModuleGetFunction(out: &mut &Function, module: *const String, name: *const c_char) {
        // SAFETY: the handle is one that cuModuleLoadData leaked.
        let (name, ptx) = (text(name), unsafe { &*module });
        // A cubin is not read. Each of its kernels is taken to have one pointer as its parameter.
        let of_cubin = ptx.starts_with("\x7fELF").then_some(("", ".param .u64 "));
        let after = ptx.split_once(&format!(".entry {name}(")).or(of_cubin).ok_or(NOT_FOUND)?.1;
        let parameters = after.split(')').next().unwrap_or_default().split(".param").skip(1);
        let parameter_sizes = parameters.map(|declared| if declared.contains("64 ") { 8 } else { 4 }).collect();
        *out = leak(Function { name, parameter_sizes, module: ptx })
    }
    fn cuFuncSetAttribute(_function: usize, _attribute: u32, bytes: i32) { (bytes <= 227 << 10).then_some(()).ok_or(INVALID_VALUE)? }
    fn cuFuncGetParamInfo(function: &Function, index: usize, _offset: *mut c_void, size: &mut usize) {
        *size = *function.parameter_sizes.get(index).ok_or(INVALID_VALUE)?
    }
    fn cuLaunchKernel(function: &Function, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, _shared: u32, _stream: usize, first: *const &usize) {
        (bx * by * bz <= 1024).then_some(()).ok_or(INVALID_VALUE)?;
        let mut context = context();
        let mut scale = setting(function.module, "takes").unwrap_or(1.0);
        if function.name == "placed" {
            // SAFETY: its first parameter is a buffer's address.
            scale *= 1.0 + 0.01 * (unsafe { **first } as u64 - FIRST_ADDRESS) as f64;
        }
        if let Some(byte) = setting(function.module, "writes") {
            context.launches += 1;
            context.written = byte as u8 + (context.launches % 2) as u8 * setting(function.module, "wavers").unwrap_or(0.0) as u8;
        }
        context.now_ns += scale * context.gpu.ns_per_thread * [gx, gy, gz, bx, by, bz].map(f64::from).iter().product::<f64>();
        match function.name.as_str() {
            "endless" => context.fault = Some(Fault::Endless),
            "bad_address" => context.fault = Some(Fault::BadAddress),
            "racy" if Fake::loaded().calls().len() == 1 => context.fault = Some(Fault::BadAddress),
            "crash" => std::process::abort(),
            "deadlock" => context.hold.into_iter().for_each(|board| tell(board, true)),
            // SAFETY: its first parameter is the board's address.
            "perf_gate_block" => tell(*context.hold.insert(unsafe { **first }), false),
            _ => {}
        }
    }
}
