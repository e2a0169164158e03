//! From a kernel's config to a function that a card has loaded.

use std::path::Path;

use cudarc::driver::{CudaFunction, sys};
use cudarc::nvrtc::Ptx;

use super::blocker::Pinned;
use super::card::{Card, Operation};
use super::compile::{Compiled, Request, compile};
use super::{Checkout, Fault, KEPT_KERNEL};
use crate::measure::tracing;
use crate::model::Compiler;
use crate::plan::{Argument, Kernel, KernelSource, Launch};

const TENSOR: &str = include_str!("../../../../kernels/tensor.ptx");

/// The module of a launch, for cards like this one. Most built-ins need none.
///
/// `compiler` is used where the config names none. Compiled kernels are kept in the folder `cache`.
pub fn image(
    kernel: &Kernel,
    launch: &Launch,
    card: &Card,
    checkout: &Checkout,
    compiler: Option<Compiler>,
    cache: &Path,
) -> Result<Option<Compiled>, Fault> {
    // The config's paths, and any among the compiler's options, start at its folder.
    std::env::set_current_dir(&checkout.dir)?;
    let (major, minor) = card.context.compute_capability()?;
    let ready = |image| Compiled {
        image,
        symbol: kernel.entry.clone(),
        ..Compiled::default()
    };
    let compiled = match &kernel.source {
        KernelSource::Builtin if kernel.entry != "tensor" => return Ok(None),
        KernelSource::Builtin if major < 8 => {
            return Err(Fault::Kernel("it needs compute capability 8.0".into()));
        }
        KernelSource::Builtin => ready(TENSOR.into()),
        KernelSource::Module(file) => {
            let unreadable = |error| Fault::Kernel(format!("{}: {error}", file.display()));
            ready(std::fs::read(file).map_err(unreadable)?)
        }
        KernelSource::Cuda(file) => {
            let request = Request {
                file,
                entry: &kernel.entry,
                defines: &launch.defines,
                settings: &kernel.compilation,
                compiler: kernel.compilation.compiler.or(compiler),
                capability: 10 * major + minor,
                toolkit: &checkout.toolkit,
                variables: &checkout.variables,
            };
            compile(&request, cache)?
        }
    };
    if let Some(folder) = std::env::var_os(tracing::FOLDER) {
        // An explanation can do without it.
        let kept = [compiled.symbol.as_bytes(), &[0], &compiled.image].concat();
        std::fs::write(Path::new(&folder).join(KEPT_KERNEL), kept).ok();
    }
    Ok(Some(compiled))
}

/// Loads what [`image`] gave onto a card.
pub fn operation(
    kernel: &Kernel,
    launch: &Launch,
    card: &Card,
    compiled: Option<&Compiled>,
) -> Result<Operation, Fault> {
    card.context.bind_to_thread()?;
    let Some(Compiled { image, symbol, .. }) = compiled else {
        return Ok(match (&*kernel.entry, &launch.args[..]) {
            ("h2d", [Argument::Buffer { len, .. }]) => {
                Operation::Upload(Pinned::new(*len as usize)?)
            }
            ("d2h", [Argument::Buffer { len, .. }]) => {
                Operation::Download(Pinned::new(*len as usize)?)
            }
            (name, _) => Operation::Kernel(card.builtins.load_function(name)?),
        });
    };
    // PTX must end in a NUL, and a cubin does not mind one.
    let module = card
        .context
        .load_module(Ptx::from_binary([&image[..], &[0]].concat()))?;
    let function = module.load_function(symbol).map_err(|_| {
        Fault::Kernel(format!(
            "its file has no kernel `{symbol}`; is it extern \"C\"?"
        ))
    })?;
    check_arguments(&function, &launch.args).map_err(Fault::Kernel)?;
    Ok(Operation::Kernel(function))
}

/// Compares the arguments' sizes with the kernel's parameters, where the driver (550 or later) tells.
fn check_arguments(function: &CudaFunction, args: &[Argument]) -> Result<(), String> {
    type ParamInfo = unsafe extern "C" fn(sys::CUfunction, usize, *mut usize, *mut usize) -> u32;
    // SAFETY: the type is that of cuda.h's declaration.
    let Ok(info) = (unsafe { sys::culib().get::<ParamInfo>(b"cuFuncGetParamInfo") }) else {
        return Ok(());
    };
    let size_of_parameter = |index| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the function is live, and the call writes two integers.
        (unsafe { info(function.cu_function(), index, &mut offset, &mut size) } == 0)
            .then_some(size)
    };
    let wanted: Vec<usize> = (0..).map_while(size_of_parameter).collect();
    let given: Vec<usize> = args
        .iter()
        .map(|arg| {
            if matches!(arg, Argument::Bits32(_)) {
                4
            } else {
                8
            }
        })
        .collect();
    if wanted == given {
        return Ok(());
    }
    Err(format!(
        "its parameters take {wanted:?} bytes, but `args` gives {given:?}"
    ))
}
