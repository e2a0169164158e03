//! Injects the tracer into a run, and collects the traces of its processes.

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use tempfile::TempDir;

use super::capture::scratch_folder;
use super::toolkit::toolkit_roots;
use crate::formats::binary::cubin;
use crate::formats::trace::{self, Error, Options};
use crate::model::{CompiledKernel, OperationKind, Trace};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tracer.so"));
/// Through this, the CUDA driver loads a library into every process that starts CUDA.
const INJECTION: &str = "CUDA_INJECTION64_PATH";
/// The folder to which each process writes.
pub const FOLDER: &str = "PERF_GATE_TRACE_DIR";
/// How long a server may take to finish its work and its trace, once its client is done.
const SERVER_PATIENCE: Duration = Duration::from_secs(5);

/// The wall clock's nanoseconds, by which a trace tells its times.
pub fn now() -> u64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed();
    since_epoch.map_or(0, |time| time.as_nanos() as u64)
}

/// The tracer and the traces of one batch, in a folder that goes when this is dropped.
pub struct Tracing {
    scratch: TempDir,
    keeps_cubins: bool,
}

impl Tracing {
    /// Unpacks the tracer.
    pub fn new(keeps_cubins: bool) -> io::Result<Self> {
        let tracing = Self {
            scratch: scratch_folder()?,
            keeps_cubins,
        };
        fs::write(tracing.library(), LIBRARY)?;
        fs::create_dir(tracing.folder())?;
        Ok(tracing)
    }

    /// The tracer itself.
    pub fn library(&self) -> PathBuf {
        self.scratch.path().join("libperf-gate-tracer.so")
    }

    /// The folder of the traces.
    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("traces")
    }

    /// Whether perf-gate itself runs under a profiler, whose place the tracer would take.
    pub fn has_rival() -> bool {
        env::var_os(INJECTION).is_some_and(|path| !path.is_empty())
    }

    /// Makes a child with these variables load the tracer.
    pub fn inject(&self, variables: &mut BTreeMap<OsString, OsString>) {
        let roots = env::join_paths(toolkit_roots(variables)).unwrap_or_default();
        variables.insert("PERF_GATE_CUDA_ROOTS".into(), roots);
        variables.insert(INJECTION.into(), self.library().into());
        variables.insert("NVTX_INJECTION64_PATH".into(), self.library().into());
        variables.insert(FOLDER.into(), self.folder().into());
        if self.keeps_cubins {
            variables.insert("PERF_GATE_TRACE_CUBINS".into(), "1".into());
        }
    }

    fn files(&self, extension: &str) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.folder())? {
            files.push(entry?.path());
        }
        files.retain(|path| path.extension().is_some_and(|it| it == extension));
        files.sort();
        Ok(files)
    }

    /// Removes what earlier runs have written.
    pub fn clear(&self) -> io::Result<()> {
        fs::remove_dir_all(self.folder())?;
        fs::create_dir(self.folder())
    }

    /// The trace of each process. With a window, a server is still writing, and gets time to finish.
    pub fn collect(&self, options: &Options) -> Result<Vec<Trace>, Error> {
        let (start, mut traces) = (Instant::now(), Vec::new());
        for path in self.files("trace")? {
            let read = || trace::read(BufReader::new(File::open(&path)?), options);
            let mut result = read();
            while matches!(result, Err(Error::Cut))
                && options.window.is_some()
                && start.elapsed() < SERVER_PATIENCE
            {
                std::thread::sleep(Duration::from_millis(50));
                result = read();
            }
            traces.push(result?);
        }
        if traces.is_empty() {
            Err(Error::NoCuda)
        } else if traces.iter().all(|trace| trace.work.launches == 0.0) {
            Err(Error::NoKernels)
        } else {
            Ok(traces)
        }
    }

    /// The kernels that some traces launched, from the cubins that their processes loaded.
    pub fn launched_kernels(&self, traces: &[Trace]) -> Vec<CompiledKernel> {
        let usages = traces
            .iter()
            .flat_map(|trace| trace.profile.of(OperationKind::Kernel));
        let launched: HashSet<_> = usages.map(|usage| &usage.example.operation.name).collect();
        let mut kernels = Vec::new();
        for path in self.files("cubins").unwrap_or_default() {
            // An explanation can do without what a damaged file or an unknown kind of cubin would add.
            for_each_cubin(&path, |bytes| {
                let all = cubin::kernels(bytes).unwrap_or_default().into_iter();
                kernels.extend(all.filter(|kernel| launched.contains(&kernel.symbol)));
            })
            .ok();
        }
        kernels
    }
}

/// Reads a file of cubins, each of which follows its length.
fn for_each_cubin(path: &Path, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut file = File::open(path)?;
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    while file.read_exact(&mut length).is_ok() {
        bytes.clear();
        file.by_ref()
            .take(u64::from_ne_bytes(length))
            .read_to_end(&mut bytes)?;
        take(&bytes);
    }
    Ok(())
}
