//! NVML's functions. A handle is a card's index plus one, and 256 times a slice's index plus one.

use std::ffi::c_char;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use nvml_wrapper_sys::bindings::{
    nvmlFieldValue_t, nvmlMemory_v2_t, nvmlPciInfo_t, nvmlProcessInfo_t,
};

use crate::{BASE_MHZ, DRIVER, Fake, Gpu, code, hang};

const TDP: u32 = 0xFFFF_FF01;
const MEMORY_CLOCK: u32 = 2;
const IDLE: u64 = 1;

/// The card behind a handle, or the error that it is set to give.
fn card(handle: usize, function: &str) -> Result<Gpu, u32> {
    let gpus = Fake::loaded().state().gpus;
    let gpu = gpus
        .into_iter()
        .nth((handle % 256).wrapping_sub(1))
        .ok_or(code::INVALID_ARGUMENT)?;
    match gpu.errors.get(function).or(gpu.errors.get("*")) {
        Some(&code::HANG) => hang(),
        Some(&code::DIE_BEFORE) => die(),
        Some(&code::DIE_AFTER) => Ok(gpu),
        Some(&error) => Err(error),
        None => Ok(gpu),
    }
}

fn die() -> ! {
    unsafe extern "C" {
        safe fn raise(signal: i32) -> i32;
    }
    raise(9);
    hang()
}

fn slice_of(gpu: &Gpu, handle: usize) -> Option<&(String, String)> {
    gpu.slices.get((handle / 256).checked_sub(1)?)
}

/// Exports functions whose first parameter is a handle. Each body has the card, and may use `?`.
macro_rules! device_functions {
    ($(fn $name:ident($gpu:pat, $handle:ident $(, $arg:ident: $type:ty)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($handle: usize $(, $arg: $type)*) -> u32 {
            let answer = card($handle, stringify!($name)).and_then(|$gpu| {
                $body;
                Ok(())
            });
            answer.err().unwrap_or(0)
        }
    )*};
}

device_functions! {
    fn nvmlDeviceGetUUID(gpu, handle, out: *mut c_char, size: u32) {
        write_text(slice_of(&gpu, handle).map_or(&gpu.uuid, |(uuid, _)| uuid), out, size)?
    }
    fn nvmlDeviceGetName(gpu, handle, out: *mut c_char, size: u32) {
        let profile = slice_of(&gpu, handle).map(|(_, profile)| format!(" MIG {profile}"));
        write_text(&format!("{}{}", gpu.name, profile.unwrap_or_default()), out, size)?
    }
    fn nvmlDeviceGetPciInfo_v3(gpu, handle, out: &mut nvmlPciInfo_t) {
        (out.bus, out.pciDeviceId, out.pciSubSystemId) = (gpu.bus, gpu.pci.0, gpu.pci.1);
        write_text(&format!("00000000:{:02X}:00.0", gpu.bus), out.busId.as_mut_ptr(), 32)?
    }
    fn nvmlDeviceGetMemoryInfo_v2(gpu, handle, out: &mut nvmlMemory_v2_t) { (out.total, out.used) = (gpu.memory_bytes, gpu.used_bytes) }
    fn nvmlDeviceGetEnforcedPowerLimit(gpu, handle, out: &mut u32) { *out = gpu.power_limit_mw }
    fn nvmlDeviceGetVirtualizationMode(gpu, handle, out: &mut u32) { *out = gpu.virtualization }
    fn nvmlDeviceGetMigMode(gpu, handle, current: &mut u32, pending: &mut u32) {
        (*current, *pending) = (u32::from(!gpu.slices.is_empty()), 0)
    }
    fn nvmlDeviceGetMaxMigDeviceCount(_, handle, out: &mut u32) { *out = 7 }
    fn nvmlDeviceGetMigDeviceHandleByIndex(gpu, handle, index: u32, out: &mut usize) {
        *out = handle + 256 * (index as usize + 1);
        slice_of(&gpu, *out).ok_or(code::NOT_FOUND)?
    }
    fn nvmlDeviceGetGpuInstanceId(_, handle, out: &mut u32) { *out = (handle / 256) as u32 }
    fn nvmlDeviceGetComputeInstanceId(_, handle, out: &mut u32) { *out = 0 }
    fn nvmlDeviceGetMaxClockInfo(gpu, handle, kind: u32, out: &mut u32) {
        *out = if kind == MEMORY_CLOCK { gpu.memory_mhz } else { ceiling(&gpu) }
    }
    fn nvmlDeviceGetClockInfo(gpu, handle, kind: u32, out: &mut u32) {
        let unlocked = if gpu.reasons & IDLE == 0 { ceiling(&gpu) } else { gpu.rests_at_mhz.unwrap_or(345) };
        let sm = gpu.stuck_at_mhz.or(Fake::loaded().locked(&gpu.uuid)).unwrap_or(unlocked);
        *out = if kind == MEMORY_CLOCK { gpu.memory_mhz } else { sm }
    }
    fn nvmlDeviceGetDefaultApplicationsClock(gpu, handle, _kind: u32, out: &mut u32) {
        *out = gpu.rests_at_mhz.unwrap_or(ceiling(&gpu))
    }
    fn nvmlDeviceGetCurrentClocksEventReasons(gpu, handle, out: &mut u64) { *out = gpu.reasons }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(gpu, handle, out: &mut u64) { *out = gpu.reasons }
    fn nvmlDeviceGetSupportedMemoryClocks(gpu, handle, count: &mut u32, out: *mut u32) {
        write_list(&[1593, gpu.memory_mhz], count, out)?
    }
    fn nvmlDeviceGetSupportedGraphicsClocks(gpu, handle, memory_mhz: u32, count: &mut u32, out: *mut u32) {
        (memory_mhz == gpu.memory_mhz).then_some(()).ok_or(code::NOT_FOUND)?;
        write_list(&gpu.supported_mhz, count, out)?
    }
    fn nvmlDeviceGetComputeRunningProcesses_v3(gpu, handle, count: &mut u32, out: *mut nvmlProcessInfo_t) {
        let info = |&pid| nvmlProcessInfo_t { pid, usedGpuMemory: !0, gpuInstanceId: !0, computeInstanceId: !0 };
        // They arrive once in the life of a process, just after a first count.
        static CALLS: AtomicU32 = AtomicU32::new(0);
        let arrived = (0..gpu.arriving).filter(|_| CALLS.load(SeqCst) > 0).map(|n| 9000 + n).collect::<Vec<_>>();
        CALLS.fetch_add(1, SeqCst);
        write_list(&gpu.processes.iter().chain(&arrived).map(info).collect::<Vec<_>>(), count, out)?
    }
    fn nvmlDeviceGetUtilizationRates(gpu, handle, out: &mut [u32; 2]) { *out = [gpu.load, 0] }
    fn nvmlDeviceGetTemperature(gpu, handle, _sensor: u32, out: &mut u32) { *out = gpu.celsius }
    fn nvmlDeviceGetTemperatureThreshold(_, handle, _kind: u32, out: &mut u32) { *out = 89 }
    fn nvmlDeviceGetPowerManagementDefaultLimit(_, handle, out: &mut u32) { *out = 700_000 }
    fn nvmlDeviceGetPersistenceMode(_, handle, out: &mut u32) { *out = 1 }
    fn nvmlDeviceGetFieldValues(gpu, handle, count: i32, fields: *mut nvmlFieldValue_t) {
        // SAFETY: the caller said that there are so many.
        for field in unsafe { slice::from_raw_parts_mut(fields, count as usize) } {
            let known = [74, 76, 269, 270, 271].contains(&field.fieldId);
            (field.valueType, field.nvmlReturn) = (3, if known { 0 } else { code::NOT_SUPPORTED });
            field.value.ullVal = gpu.counters.get(&field.fieldId).copied().unwrap_or(0);
        }
    }
}

fn ceiling(gpu: &Gpu) -> u32 {
    gpu.supported_mhz.iter().copied().max().unwrap_or(0)
}

fn write_list<T: Copy>(items: &[T], count: &mut u32, out: *mut T) -> Result<(), u32> {
    if items.len() > std::mem::replace(count, items.len() as u32) as usize {
        return Err(code::INSUFFICIENT_SIZE);
    }
    if !items.is_empty() {
        // SAFETY: the caller said that `out` has room for at least this many.
        unsafe { slice::from_raw_parts_mut(out, items.len()) }.copy_from_slice(items);
    }
    Ok(())
}

fn write_text(text: &str, out: *mut c_char, mut size: u32) -> Result<(), u32> {
    write_list(format!("{text}\0").as_bytes(), &mut size, out.cast())
}

/// Logs a setter call before anything can refuse it, then applies it.
fn set_lock(
    handle: usize,
    function: &str,
    describe: impl Fn(&str) -> String,
    mhz: Option<u32>,
) -> u32 {
    let fake = Fake::loaded();
    fake.log(&describe(&fake.state().gpus[handle % 256 - 1].uuid));
    let applied = card(handle, function).map(|gpu| match mhz {
        Some(mhz) => {
            std::fs::write(fake.lock_file(&gpu.uuid), mhz.to_string()).expect("a lock file")
        }
        None => drop(std::fs::remove_file(fake.lock_file(&gpu.uuid))),
    });
    if fake.state().gpus[handle % 256 - 1].errors.get(function) == Some(&code::DIE_AFTER) {
        die();
    }
    applied.err().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceSetGpuLockedClocks(handle: usize, min: u32, max: u32) -> u32 {
    let (name, mhz) = if max == TDP {
        ("base".into(), BASE_MHZ)
    } else {
        (max.to_string(), max)
    };
    assert_eq!(min, max, "a range is no lock");
    set_lock(
        handle,
        "nvmlDeviceSetGpuLockedClocks",
        |uuid| format!("lock {uuid} {name}"),
        Some(mhz),
    )
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceResetGpuLockedClocks(handle: usize) -> u32 {
    set_lock(
        handle,
        "nvmlDeviceResetGpuLockedClocks",
        |uuid| format!("reset {uuid}"),
        None,
    )
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> u32 {
    Fake::loaded().state().init_error
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> u32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetDriverVersion(out: *mut c_char, size: u32) -> u32 {
    write_text(
        Fake::loaded().state().driver.as_deref().unwrap_or(DRIVER),
        out,
        size,
    )
    .err()
    .unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(out: &mut u32) -> u32 {
    *out = Fake::loaded().state().gpus.len() as u32;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: &mut usize) -> u32 {
    *out = index as usize + 1;
    card(*out, "nvmlDeviceGetHandleByIndex_v2")
        .err()
        .unwrap_or(0)
}
