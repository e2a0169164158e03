//! Compiles a `.cu` file with NVRTC.

use std::ffi::{CStr, CString};
use std::path::Path;

use cudarc::nvrtc::result::{self as nvrtc, NvrtcError};
use cudarc::nvrtc::sys;

use super::cache::{Compiled, Slot};
use super::{Fault, toolkit};
use crate::model::Kernel;

/// Compiles for a card of this compute capability, or reuses a cached result. The kernel's `entry`
/// may be a C++ name, such as `gemm<128>`.
pub fn compile(
    file: &Path,
    kernel: &Kernel,
    defines: &[String],
    (major, minor): (i32, i32),
    cache: &Path,
) -> Result<Compiled, Fault> {
    let source = std::fs::read(file)
        .map_err(|error| Fault::Kernel(format!("{}: {error}", file.display())))?;
    // SAFETY: this only loads NVRTC, whose initialisers are harmless. Without it, cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        let cure = "install the CUDA toolkit and set CUDA_HOME, or give a .ptx or .cubin";
        return Err(Fault::Runner(format!(
            "{} needs NVRTC, which was not found; {cure}",
            file.display()
        )));
    }
    let text = |bytes: Vec<u8>| {
        CString::new(bytes)
            .map_err(|_| Fault::Kernel(format!("{} holds a NUL byte", file.display())))
    };
    // The defines are prepended to the source. As options they would also apply to NVRTC's own
    // header, where `T=float` would break the templates.
    let lines = defines
        .iter()
        .map(|define| format!("#define {}\n", define.replacen('=', " ", 1)));
    let prelude = lines.collect::<String>() + "#line 1\n";
    let source = [
        prelude.as_bytes(),
        source
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&source),
    ]
    .concat();
    let source = text(source)?;
    let name = text(file.to_string_lossy().as_bytes().into())?;
    let entry_name = text(kernel.entry.clone().into())?;
    let own_dirs = [
        &[Path::new(".").join(file.parent().unwrap_or(file))],
        &kernel.include[..],
    ]
    .concat();
    let includes = own_dirs.iter().cloned().chain(toolkit::include_dirs());
    let mut options: Vec<String> = includes
        .map(|dir| format!("--include-path={}", dir.display()))
        .collect();

    let failed = |error: NvrtcError| {
        Fault::Kernel(format!("NVRTC failed on {}: {:?}", file.display(), error.0))
    };
    // Prefer a cubin if NVRTC supports the card: unlike PTX, it loads even under a driver older
    // than NVRTC.
    let native = supported_architectures()
        .map_err(failed)?
        .contains(&(major * 10 + minor));
    if native {
        options.push(format!("--gpu-architecture=sm_{major}{minor}"));
    }

    let slot = Slot::of(
        cache,
        file,
        &own_dirs,
        &format!(
            "{:?} {options:?} {defines:?} {entry_name:?}",
            version().map_err(failed)?
        ),
    );
    if let Some(compiled) = slot.as_ref().and_then(Slot::get) {
        return Ok(compiled);
    }

    let program = Program(nvrtc::create_program(&source, Some(&name)).map_err(failed)?);
    if program.compile(&entry_name, &options).is_err() {
        return Err(Fault::Kernel(format!(
            "{} does not compile\n{}",
            file.display(),
            program.log().trim_end()
        )));
    }
    let image = if native {
        program.cubin()
    } else {
        program.ptx()
    };
    let compiled = Compiled {
        image: image.map_err(failed)?,
        symbol: program.symbol(&entry_name).map_err(failed)?,
    };
    if let Some(slot) = slot {
        slot.put(&compiled);
    }
    Ok(compiled)
}

fn version() -> Result<(i32, i32), NvrtcError> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the call writes two integers.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) }
        .result()
        .map(|()| (major, minor))
}

fn supported_architectures() -> Result<Vec<i32>, NvrtcError> {
    let mut count = 0;
    // SAFETY: the first call writes one integer, and the second that many.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count).result()?;
        let mut architectures = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(architectures.as_mut_ptr())
            .result()
            .map(|()| architectures)
    }
}

/// A live NVRTC program.
struct Program(sys::nvrtcProgram);

impl Program {
    fn compile(&self, entry: &CStr, options: &[String]) -> Result<(), NvrtcError> {
        // SAFETY: the program is live, and NVRTC copies the name.
        unsafe {
            sys::nvrtcAddNameExpression(self.0, entry.as_ptr()).result()?;
            nvrtc::compile_program(self.0, options)
        }
    }

    fn log(&self) -> String {
        // SAFETY: the program is live.
        let log = unsafe { nvrtc::get_program_log(self.0) }.unwrap_or_default();
        String::from_utf8_lossy(&bytes(log)).replace('\0', "")
    }

    fn ptx(&self) -> Result<Vec<u8>, NvrtcError> {
        // SAFETY: the program is live.
        unsafe { nvrtc::get_ptx(self.0) }.map(bytes)
    }

    fn cubin(&self) -> Result<Vec<u8>, NvrtcError> {
        let mut size = 0;
        // SAFETY: the program is live, and the buffer has the size that NVRTC asked for.
        unsafe {
            sys::nvrtcGetCUBINSize(self.0, &mut size).result()?;
            let mut image = vec![0_u8; size];
            sys::nvrtcGetCUBIN(self.0, image.as_mut_ptr().cast())
                .result()
                .map(|()| image)
        }
    }

    fn symbol(&self, entry: &CStr) -> Result<String, NvrtcError> {
        let mut lowered = std::ptr::null();
        // SAFETY: on success `lowered` is a C string that lives as long as the program.
        unsafe {
            sys::nvrtcGetLoweredName(self.0, entry.as_ptr(), &mut lowered).result()?;
            Ok(CStr::from_ptr(lowered).to_string_lossy().into())
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { nvrtc::destroy_program(self.0) }.ok();
    }
}

fn bytes(chars: Vec<std::ffi::c_char>) -> Vec<u8> {
    chars.into_iter().map(|c| c.to_ne_bytes()[0]).collect()
}
