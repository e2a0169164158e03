//! Compiles a `.cu` file with NVRTC.

use std::ffi::{CStr, CString};

use cudarc::nvrtc::result::{self as nvrtc, NvrtcError};
use cudarc::nvrtc::sys;

use super::target::{Supported, Target};
use super::{Compiled, Request};
use crate::measure::ways::kernel::Fault;
use crate::model::Compiler;

/// NVRTC has none of the host's headers. Device code includes these few only for their types,
/// `printf` and `assert`, so one small header stands in for them.
const HOST_HEADERS: [&CStr; 8] = [
    c"assert.h",
    c"cassert",
    c"cstddef",
    c"cstdint",
    c"cstdio",
    c"stddef.h",
    c"stdint.h",
    c"stdio.h",
];
const STAND_IN: &str = include_str!("../../../../../kernels/host_headers.h");

/// Whether the library can be loaded. Without it, cudarc would panic.
pub fn is_present() -> bool {
    // SAFETY: this only loads NVRTC, whose initialisers are harmless.
    unsafe { sys::is_culib_present() }
}

/// Compiles the request's file. NVRTC must be present.
pub fn compile(request: &Request) -> Result<Compiled, Fault> {
    let file = request.file.display();
    let failed =
        |error: NvrtcError| Fault::Kernel(format!("NVRTC failed on {file}: {:?}", error.0));
    let text = |bytes: &[u8]| {
        CString::new(bytes).map_err(|_| Fault::Kernel(format!("{file} holds a NUL byte")))
    };

    let supported = Supported {
        architectures: supported_architectures().map_err(failed)?,
        has_specific_features: version().map_err(failed)?.0 >= 12,
    };
    let target = Target::choose(request, &supported)?;
    let dirs = request
        .own_include_dirs()
        .into_iter()
        .chain(request.toolkit.include.clone());
    let mut options: Vec<String> = dirs
        .map(|dir| format!("--include-path={}", dir.display()))
        .collect();
    options.push(format!("--gpu-architecture={}", target.arch));
    options.extend_from_slice(&request.settings.options);

    let source =
        std::fs::read(request.file).map_err(|error| Fault::Kernel(format!("{file}: {error}")))?;
    let source = source
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&source);
    let source = text(&[request.macros().as_bytes(), b"#line 1\n", source].concat())?;
    let (name, entry) = (
        text(file.to_string().as_bytes())?,
        text(request.entry.as_bytes())?,
    );
    let program = Program::new(&source, &name, &text(STAND_IN.as_bytes())?).map_err(failed)?;
    if program.compile(&entry, &options).is_err() {
        return Err(Fault::Kernel(format!(
            "{file} does not compile\n{}",
            program.log().trim_end()
        )));
    }
    let image = if target.is_ptx() {
        program.ptx()
    } else {
        program.cubin()
    };
    Ok(Compiled {
        image: image.map_err(failed)?,
        symbol: program.symbol(&entry).map_err(failed)?,
        compiler: Some(Compiler::Nvrtc),
        warning: target.warning,
    })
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
    fn new(source: &CStr, name: &CStr, stand_in: &CStr) -> Result<Self, NvrtcError> {
        let names = HOST_HEADERS.map(CStr::as_ptr);
        let texts = HOST_HEADERS.map(|_| stand_in.as_ptr());
        let mut program = std::ptr::null_mut();
        // SAFETY: both arrays have that many C strings, and NVRTC copies all that it is given.
        unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                names.len() as i32,
                texts.as_ptr(),
                names.as_ptr(),
            )
        }
        .result()?;
        Ok(Self(program))
    }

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
