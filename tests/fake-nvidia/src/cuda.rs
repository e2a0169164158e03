//! Enough of the CUDA driver to time a kernel on a clock of its own. Nothing is executed.
//!
//! A kernel named `endless` never ends, and one named `bad_address` poisons the process.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, MutexGuard};

use crate::{Fake, Gpu, hang};

const NO_DEVICE: u32 = 100;
const INVALID_VALUE: u32 = 1;
const INVALID_IMAGE: u32 = 200;
const NOT_FOUND: u32 = 500;
const ILLEGAL_ADDRESS: u32 = 700;

struct Process {
    now_ns: f64,
    ns_per_thread: f64,
    fault: Option<Fault>,
}

enum Fault {
    Endless,
    BadAddress,
}

fn process() -> MutexGuard<'static, Process> {
    static PROCESS: Mutex<Process> = Mutex::new(Process { now_ns: 0.0, ns_per_thread: 0.0, fault: None });
    PROCESS.lock().expect("no panic")
}

/// The card and UUID that `CUDA_VISIBLE_DEVICES` names; otherwise the fastest, as in CUDA's own order.
fn visible() -> Option<(Gpu, String)> {
    let mut gpus = Fake::loaded().state().gpus;
    gpus.sort_by(|a, b| a.ns_per_thread.total_cmp(&b.ns_per_thread));
    let wanted = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or("0".into());
    match wanted.parse() {
        Ok(index) => gpus.into_iter().nth(index).map(|gpu| (gpu.clone(), gpu.uuid)),
        Err(_) => {
            let has = |gpu: &Gpu| gpu.uuid == wanted || gpu.slices.iter().any(|(uuid, _)| *uuid == wanted);
            gpus.into_iter().find(has).map(|gpu| (gpu, wanted.clone()))
        }
    }
}

struct Function {
    name: String,
    parameter_sizes: Vec<usize>,
}

fn leak<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

fn text(pointer: *const c_char) -> String {
    // SAFETY: the driver's contract makes it a C string.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
}

fn wait() -> Result<(), u32> {
    match process().fault {
        Some(Fault::Endless) => hang(),
        Some(Fault::BadAddress) => Err(ILLEGAL_ADDRESS),
        None => Ok(()),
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
    fn cuInit() { visible().ok_or(NO_DEVICE)? }
    fn cuDeviceGet(out: &mut i32) { *out = 0 }
    fn cuDeviceGetUuid_v2(out: &mut [u8; 16]) {
        let digits = visible().ok_or(NO_DEVICE)?.1[4..].replace('-', "");
        *out = u128::from_str_radix(&digits, 16).map_err(|_| INVALID_VALUE)?.to_be_bytes()
    }
    fn cuDeviceGetAttribute(out: &mut i32, attribute: u32) {
        // The size of the L2 cache, and the major compute capability.
        *out = match attribute { 38 => 50 << 20, 75 => 9, _ => 0 }
    }
    fn cuDevicePrimaryCtxRetain(out: &mut usize) {
        let (gpu, uuid) = visible().ok_or(NO_DEVICE)?;
        Fake::loaded().log(&format!("context {uuid}"));
        process().ns_per_thread = gpu.ns_per_thread;
        *out = 1
    }
    fn cuDevicePrimaryCtxRelease_v2() {}
    fn cuCtxGetCurrent(out: &mut usize) { *out = 1 }
    fn cuCtxSetCurrent() {}
    fn cuCtxSynchronize() { wait()? }
    fn cuStreamCreate(out: &mut usize) { *out = 1 }
    fn cuStreamSynchronize() { wait()? }
    fn cuStreamDestroy_v2() {}
    fn cuMemAlloc_v2(out: &mut u64) { *out = 0x1000 }
    fn cuMemFree_v2() {}
    fn cuMemsetD8Async() { process().now_ns += 20_000.0 }
    fn cuEventCreate(out: &mut &mut f64) { *out = leak(0.0) }
    fn cuEventRecord(event: &mut f64) { *event = process().now_ns }
    fn cuEventSynchronize() { wait()? }
    fn cuEventElapsedTime(out: &mut f32, start: &f64, stop: &f64) { *out = ((stop - start) / 1e6) as f32 }
    fn cuEventDestroy_v2() {}
    fn cuModuleLoadData(out: &mut &String, image: *const c_char) {
        *out = leak(Some(text(image)).filter(|ptx| ptx.contains(".entry")).ok_or(INVALID_IMAGE)?)
    }
    fn cuModuleUnload() {}
    fn cuModuleGetFunction(out: &mut &Function, module: *const String, name: *const c_char) {
        // SAFETY: the handle is one that cuModuleLoadData leaked.
        let (name, ptx) = (text(name), unsafe { &*module });
        let after = ptx.split_once(&format!(".entry {name}(")).ok_or(NOT_FOUND)?.1;
        let parameters = after.split(')').next().unwrap_or_default().split(".param").skip(1);
        let parameter_sizes = parameters.map(|declared| if declared.contains("64 ") { 8 } else { 4 }).collect();
        *out = leak(Function { name, parameter_sizes })
    }
    fn cuFuncGetParamInfo(function: &Function, index: usize, _offset: *mut c_void, size: &mut usize) {
        *size = *function.parameter_sizes.get(index).ok_or(INVALID_VALUE)?
    }
    fn cuLaunchKernel(function: &Function, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32) {
        (bx * by * bz <= 1024).then_some(()).ok_or(INVALID_VALUE)?;
        let mut process = process();
        process.now_ns += process.ns_per_thread * [gx, gy, gz, bx, by, bz].map(f64::from).iter().product::<f64>();
        match function.name.as_str() {
            "endless" => process.fault = Some(Fault::Endless),
            "bad_address" => process.fault = Some(Fault::BadAddress),
            _ => {}
        }
    }
}
