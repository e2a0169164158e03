//! What perf-gate and the hook in `hook/` tell each other, as JSON.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::outputs::Output;
use crate::model::TracedCall;

/// The variable that names a process's job.
pub const JOB: &str = "PERF_GATE_JOB";

/// Where in its folder the hook finds the bytecode of earlier process runs.
const COMPILED: &str = "perf_gate_hook/compiled";

macro_rules! hook_files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("hook/", $name)))),*] };
}

/// Writes the hook into a folder, which then goes on `PYTHONPATH`.
pub fn unpack(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join(COMPILED))?;
    let files = hook_files!(
        "sitecustomize.py",
        "perf_gate_hook/__init__.py",
        "perf_gate_hook/arrays.py",
        "perf_gate_hook/bytecode.py",
        "perf_gate_hook/cases.py",
        "perf_gate_hook/facts.py",
        "perf_gate_hook/fingerprints.py",
        "perf_gate_hook/forks.py",
        "perf_gate_hook/gpu.py",
        "perf_gate_hook/gradients.py",
        "perf_gate_hook/heap.py",
        "perf_gate_hook/host.py",
        "perf_gate_hook/imports.py",
        "perf_gate_hook/job.py",
        "perf_gate_hook/outputs.py",
        "perf_gate_hook/own_timers.py",
        "perf_gate_hook/sampling.py",
        "perf_gate_hook/seeds.py",
        "perf_gate_hook/timers.py",
        "perf_gate_hook/tracked.py",
        "perf_gate_hook/tuning.py"
    );
    files
        .iter()
        .try_for_each(|(name, text)| fs::write(folder.join(name), text))
}

/// Variables and their values, as they stand in an id.
pub type Facts = Vec<(String, String)>;

/// What the processes of one run are to do.
#[derive(Serialize)]
pub struct Job<'a> {
    pub side: String,
    /// How many runs this side has timed before.
    pub run: usize,
    pub is_paired: bool,
    pub subtype: Option<String>,
    /// The top of this side's checkout, and of every checkout.
    pub root: &'a Path,
    pub roots: Vec<&'a Path>,
    /// The project's own timers.
    pub timers: &'a [String],
    /// Whether pytest-benchmark's fixture is a timer too.
    pub takes_pytest: bool,
    /// The function and the telling values of each case to time, unless that is all of them.
    pub wanted: Option<Vec<(String, Facts)>>,
    pub compares_outputs: bool,
    /// Whether each case is only called once, for its output.
    pub calls_once: bool,
    /// Whether the calls are to be traced, and not timed.
    pub explains: bool,
    /// The tracer's library.
    pub tracer: PathBuf,
    /// The autotuner's winners so far, of both sides.
    pub tuned: &'a [serde_json::Value],
    /// The marks of those that the baselines were measured with.
    pub tuning: &'a str,
    /// What the project's own timers have returned on this side.
    pub returned: &'a BTreeMap<String, String>,
    /// The interpreter to fork from, if there is one.
    pub warm: Option<Warm>,
    /// The folder of an interpreter that is making its imports meanwhile.
    pub starting: Option<&'a Path>,
    /// The file that lists the tracked files, and the folder for those that are about to change.
    pub tracked: PathBuf,
    pub originals: &'a Path,
    /// The folder in which each process writes a file of replies.
    pub replies: &'a Path,
}

/// A warm interpreter, and the script or module that it is for.
#[derive(Serialize)]
pub struct Warm {
    pub socket: PathBuf,
    pub program: String,
}

/// One line of a process's replies.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Call(Box<Call>),
    Tuned(serde_json::Value),
    Returned(String, String),
    Recipe(Recipe),
    /// Why the process did not use the warm interpreter.
    Cold(String),
}

/// One call of a timer.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Call {
    pub timer: String,
    /// The harness's name for it, or else the calling function's.
    pub function: String,
    /// The plain values around it, those that are likeliest to be its settings first.
    pub facts: Facts,
    /// How many of those the harness itself names it by.
    pub fixed: usize,
    /// Whether another call with the same values is only the harness's next round.
    pub repeats: bool,
    /// The size of the largest array that the callable is given.
    pub elements: Option<u64>,
    /// The marks of the autotuner's winners that it runs with.
    pub tuning: Option<String>,
    /// The samples, in seconds. There are none of the GPU unless it had work.
    pub time: Vec<f64>,
    pub gpu_time: Vec<f64>,
    pub syncs: Option<f64>,
    pub peak_memory: Option<f64>,
    pub failure: Option<String>,
    /// What it computed, if the job compares that.
    pub output: Option<Output>,
    pub traced: Option<Traced>,
}

/// What a run for an explanation shows of a call.
#[derive(Debug, Deserialize)]
pub struct Traced {
    /// The name of its range in the trace.
    pub range: String,
    #[serde(flatten)]
    pub call: TracedCall,
}

/// How to make an interpreter like one that has run a script, but without the project's code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub executable: PathBuf,
    pub program: String,
    /// Its variables at its start.
    pub variables: BTreeMap<String, String>,
    pub path: Vec<String>,
    pub imports: Vec<Import>,
    /// The checkouts, from which it must load nothing.
    #[serde(default)]
    pub roots: Vec<PathBuf>,
}

/// A third-party module, with the variables that the script had set or removed since the one before.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Import {
    pub module: String,
    /// Whether it is part of the standard library.
    pub is_of_python: bool,
    pub variables: BTreeMap<String, Option<String>>,
}

/// The replies of all processes, in the order of the processes' first ones.
pub fn replies(folder: &Path) -> io::Result<Vec<Reply>> {
    let mut replies = Vec::new();
    for file in files_in(folder, "jsonl")? {
        // A process that was killed may have left half a line.
        let text = fs::read_to_string(file)?;
        for line in text.split_inclusive('\n').filter(|it| it.ends_with('\n')) {
            replies.push(serde_json::from_str(line)?);
        }
    }
    Ok(replies)
}

/// Passes the bytecode among a run's replies on to later runs.
///
/// It is copied, since the record would trace the file itself back to all that its maker read, on the other side too.
pub fn pass_on_bytecode(replies: &Path, hook: &Path) -> io::Result<()> {
    for file in files_in(replies, "marshal")? {
        let name = file.file_name().expect("it has an extension");
        fs::copy(&file, hook.join(COMPILED).join(name))?;
    }
    Ok(())
}

/// A folder's files with this extension, in the order of their names.
fn files_in(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.retain(|it| it.extension().is_some_and(|it| it == extension));
    files.sort();
    Ok(files)
}
