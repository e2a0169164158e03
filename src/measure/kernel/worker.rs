//! The worker's side: opens the GPU, loads a kernel and has it timed.

use std::path::Path;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, CudaFunction, DriverError};
use cudarc::nvrtc::Ptx;

use super::compile::compile;
use super::timer::Timer;
use super::{Fault, Job, Reply};
use crate::model::{Argument, Kernel, KernelSource, Launch};

/// The hidden subcommand that leads to [`serve`].
pub const SUBCOMMAND: &str = "kernel-worker";

/// PTX 8.0, which any driver since 525 compiles for its card.
const BUILTINS: &str = include_str!("../../../kernels/builtins.ptx");

/// Does the job in one file, and writes the reply to another. stdout is left to the kernel's `printf`.
pub fn serve(job: &Path, reply: &Path) -> std::io::Result<()> {
    let job: Job = serde_json::from_slice(&std::fs::read(job)?)?;
    std::fs::write(reply, serde_json::to_vec(&work(&job))?)
}

fn work(Job { uuid, kernel }: &Job) -> Reply {
    let unusable = |error| Fault::Runner(format!("{uuid}: CUDA does not work: {}", explain(error)));
    // SAFETY: this only loads the driver's library. Without it, cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err(Fault::Runner("kernels need libcuda.so.1, which was not found beside NVML".into()));
    }
    let context = CudaContext::new(0).map_err(unusable)?;
    if !is_device(&context, uuid).map_err(unusable)? {
        return Err(Fault::Runner(format!(
            "CUDA opened another GPU than {uuid}; is an MPS daemon renumbering them?"
        )));
    }
    let builtins = context.load_module(Ptx::from_src(BUILTINS)).map_err(unusable)?;
    let mut timer = Timer::new(&context, &builtins).map_err(unusable)?;
    let function = match &kernel.source {
        KernelSource::Builtin => builtins.load_function(&kernel.entry).map_err(unusable)?,
        KernelSource::Cuda(file) | KernelSource::Module(file) => load(&context, file, kernel)?,
    };
    let time = |launch: &Launch| {
        let fault = |cause| Fault::Kernel(format!("{}: {cause}", launch.id_under(&kernel.entry)));
        check_arguments(&function, &launch.args).map_err(fault)?;
        timer.time(&function, launch, kernel.cache).map_err(|error| fault(explain(error)))
    };
    kernel.launches.iter().map(time).collect()
}

fn is_device(context: &CudaContext, uuid: &str) -> Result<bool, DriverError> {
    let mut seen = sys::CUuuid { bytes: [0; 16] };
    // SAFETY: the device is live, and the call writes one UUID. Only `_v2` tells MIG slices apart.
    unsafe { sys::cuDeviceGetUuid_v2(&mut seen, context.cu_device()) }.result()?;
    let hex: String = seen.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(uuid.replace('-', "").to_lowercase().ends_with(&hex))
}

fn load(context: &Arc<CudaContext>, file: &Path, kernel: &Kernel) -> Result<CudaFunction, Fault> {
    let fault = |cause: String| Fault::Kernel(format!("{}: {cause}", file.display()));
    let bytes = std::fs::read(file).map_err(|error| fault(error.to_string()))?;
    let (mut image, symbol) = if matches!(kernel.source, KernelSource::Cuda(_)) {
        let capability = context.compute_capability().map_err(|error| fault(explain(error)))?;
        compile(file, bytes, &kernel.entry, capability).map(|compiled| (compiled.image, compiled.symbol))?
    } else {
        (bytes, kernel.entry.clone())
    };
    // PTX must end in a NUL, and a cubin does not mind one.
    image.push(0);
    let module = context.load_module(Ptx::from_binary(image)).map_err(|error| fault(explain(error)))?;
    module
        .load_function(&symbol)
        .map_err(|_| fault(format!("it has no kernel `{symbol}`; is it extern \"C\"?")))
}

/// Compares the arguments' sizes with the kernel's parameters, where the driver (550 or later) tells.
fn check_arguments(function: &CudaFunction, args: &[Argument]) -> Result<(), String> {
    type ParamInfo = unsafe extern "C" fn(sys::CUfunction, usize, *mut usize, *mut usize) -> u32;
    // SAFETY: the type is that of cuda.h's declaration.
    let Ok(info) = (unsafe { sys::culib().get::<ParamInfo>(b"cuFuncGetParamInfo") }) else { return Ok(()) };
    let size_of_parameter = |index| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the function is live, and the call writes two integers.
        (unsafe { info(function.cu_function(), index, &mut offset, &mut size) } == 0).then_some(size)
    };
    let wanted: Vec<usize> = (0..).map_while(size_of_parameter).collect();
    let given: Vec<usize> =
        args.iter().map(|arg| if matches!(arg, Argument::Bits32(_)) { 4 } else { 8 }).collect();
    if wanted == given {
        return Ok(());
    }
    Err(format!("its parameters take {wanted:?} bytes, but `args` gives {given:?}"))
}

/// A driver error with its usual cure.
fn explain(DriverError(code): DriverError) -> String {
    let cure = match code {
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS => {
            "; it went outside a buffer, so check each `len` and the grid"
        }
        CUresult::CUDA_ERROR_INVALID_VALUE | CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => {
            "; check `grid` and `block` against the card's limits"
        }
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => "; the buffers do not fit on the card",
        CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU => "; it was compiled for another architecture",
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => "; the PTX is newer than the driver",
        CUresult::CUDA_ERROR_STUB_LIBRARY => "; take the toolkit's stubs folder off LD_LIBRARY_PATH",
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => "; libcuda and the kernel module differ, so reboot",
        _ => "",
    };
    format!("{code:?}{cure}")
}
