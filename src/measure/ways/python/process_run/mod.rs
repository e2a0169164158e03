//! One process run with the hook, and what a check keeps from one to the next.

mod calls;
mod interpreters;

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::forks::Interpreter;
use super::names::Names;
use super::originals::Originals;
use super::outputs::Outputs;
use super::protocol::{self, Call, JOB, Job, Recipe, Reply};
use super::{as_plain, is_asked_for};
use crate::measure::batch::BatchRun;
use crate::measure::capture::scratch_folder;
use crate::measure::prepared::{self, Purpose};
use crate::measure::process::RunContext;
use crate::measure::tracing::Tracing;
use crate::measure::ways::command::{NoResults, Printed, run_command};
use crate::measure::{Edits, Measured};
use crate::model::Side;
use crate::plan::{Abort, Benchmark, Command};

const NO_TIMER: &str = "it called no timer that perf-gate knows, so name its own in `timers`, or with --timer \
     (a script that sets PYTHONPATH for it must also keep the old value, which has perf-gate's hook); ";

/// What is known of one benchmark on one side.
#[derive(Default)]
struct Script {
    /// Whether its results are in its output, as a plain program's are.
    is_plain: bool,
    /// Its cases, once it has had a whole run.
    names: Option<Names>,
    /// How to make an interpreter that it can be forked from, for as long as that works.
    recipe: Option<Recipe>,
    returned: BTreeMap<String, String>,
    /// The size of each case's largest array in its first run. A forked run may draw another random length.
    elements: HashMap<String, Option<u64>>,
    /// Its runs so far, without one that only calls each case once.
    runs: usize,
    /// Whether it has had a run that called each case only once.
    was_called_once: bool,
}

/// What a check keeps.
#[derive(Default)]
pub struct State {
    /// The hook, the tracer and the list of tracked files.
    unpacked: Option<(TempDir, Tracing)>,
    scripts: HashMap<(Side, String), Script>,
    interpreters: Vec<Interpreter>,
    tuned: Vec<serde_json::Value>,
    /// What each case of each benchmark computes.
    outputs: HashMap<(String, String), Outputs>,
}

/// What came of a command that had the hook.
struct Ran {
    /// Its output as a plain program's.
    printed: Printed,
    calls: Vec<Call>,
    was_forked: bool,
}

impl State {
    /// One process run of the nth benchmark of a batch.
    pub fn run(&mut self, run: &mut BatchRun, index: usize) -> Result<Measured, Abort> {
        let benchmark = run.batch.benchmarks[index];
        let key = (run.batch.side, benchmark.name.clone());
        let script = self.scripts.entry(key.clone()).or_default();
        let mut context = run.prepared.contexts[index].clone();
        // Warm-up calls do the job of eager loading, which doubles the start of a PyTorch process.
        if is_asked_for(benchmark) || script.names.is_some() {
            prepared::load_lazily(&mut context.variables, run.batch, run.sides);
        }
        if script.is_plain {
            let (printed, _) = run_command(run, &as_plain(benchmark), &context)?;
            return Ok(printed.map_err(NoResults::into_message));
        }
        let Ran {
            printed,
            calls,
            was_forked,
        } = self.run_hooked(run, benchmark, context.clone(), false)?;
        let script = self.scripts.entry(key).or_default();
        match printed {
            Err(NoResults::Failed(_)) if was_forked => {
                script.recipe = None;
                let again = self.run(run, index)?;
                if again.is_ok() {
                    run.sides
                        .warnings
                        .push(cold(benchmark, "it fails in a fork"));
                }
                Ok(again)
            }
            Err(NoResults::Failed(cause)) => Ok(Err(cause)),
            printed if calls.is_empty() => {
                script.is_plain = script.names.is_none();
                Ok(printed.map_err(|cause| NO_TIMER.to_owned() + &cause.into_message()))
            }
            // What it prints for perf-gate to read must come from its own timers.
            Ok(read)
                if !is_asked_for(benchmark) && script.names.is_none() && !read.is_for_people =>
            {
                script.is_plain = true;
                self.run(run, index)
            }
            _ => match self.results(run, benchmark, calls) {
                Ok(mut results) => {
                    self.rule_out_drift(run, benchmark, context, &mut results)?;
                    Ok(Ok(results))
                }
                failure => Ok(failure),
            },
        }
    }

    fn run_hooked(
        &mut self,
        run: &mut BatchRun,
        benchmark: &Benchmark,
        mut context: RunContext,
        calls_once: bool,
    ) -> Result<Ran, Abort> {
        let (side, trees) = (run.batch.side, run.sides.trees.clone());
        let key = (side, benchmark.name.clone());
        let folder = self.unpack(&trees.edits)?;
        let hook = folder.join("hook");
        let interpreter = self.interpreter(&key, &hook, run)?;
        let starting = self.start_ahead(&key, &hook, run)?;
        let script = self.scripts.get_mut(&key).expect("it has been added");
        let interpreter = interpreter.map(|at| &self.interpreters[at]);
        let tracing = run
            .prepared
            .tracing
            .as_ref()
            .or(self.unpacked.as_ref().map(|it| &it.1));
        let (replies, originals) = (scratch_folder()?, Originals::new(run, benchmark)?);
        let cases = run
            .batch
            .cases
            .as_ref()
            .filter(|_| !calls_once)
            .zip(script.names.as_ref());
        let reader = &benchmark.workload.reader;
        let explains = run.prepared.purpose != Purpose::Measure;
        let job = Job {
            side: side.to_string(),
            run: script.runs,
            is_paired: run.batch.is_paired,
            subtype: trees.subtype.as_ref().map(ToString::to_string),
            root: trees.of(side).root,
            roots: trees.roots(),
            timers: &benchmark.workload.timers,
            takes_pytest: is_asked_for(benchmark),
            wanted: cases
                .map(|(cases, names)| names.wanted(|id| cases.names.contains(reader.renamed(id)))),
            compares_outputs: run.batch.is_paired
                && !explains
                && benchmark.workload.outputs != Some(false),
            calls_once,
            explains,
            tracer: tracing.expect("it has been unpacked").library(),
            tuned: &self.tuned,
            tuning: &trees.tuning,
            returned: &script.returned,
            warm: interpreter
                .zip(script.recipe.as_ref())
                .and_then(|(it, recipe)| it.address(recipe)),
            starting: starting.as_ref().map(Interpreter::folder),
            tracked: folder.join("tracked"),
            originals: &originals.folder,
            replies: replies.path(),
        };
        let mut was_forked = job.warm.is_some();
        let job_file = folder.join("job.json");
        let json = serde_json::to_vec(&job).map_err(|error| {
            Abort::Runner(format!("cannot tell Python where the project is: {error}"))
        })?;
        fs::write(&job_file, json)?;
        let hooked = with_hook(benchmark, &hook, &mut context);
        context.variables.insert(JOB.into(), job_file.into());

        let since = interpreter.map_or(Ok(0), Interpreter::length_of_log)?;
        let printed = run_command(run, &hooked, &context).map(|it| it.0);
        script.runs += usize::from(!calls_once);
        protocol::pass_on_bytecode(replies.path(), &hook)?;
        let mut calls = Vec::new();
        for reply in protocol::replies(replies.path())? {
            match reply {
                Reply::Call(call) => calls.push(*call),
                Reply::Tuned(winner) => self.tuned.push(winner),
                Reply::Returned(key, value) => _ = script.returned.insert(key, value),
                Reply::Recipe(recipe)
                    if script.names.is_none()
                        && recipe.imports.iter().any(|it| !it.is_of_python) =>
                {
                    let roots = trees.roots().into_iter().map(PathBuf::from).collect();
                    script.recipe = Some(Recipe { roots, ..recipe });
                }
                Reply::Recipe(_) => {}
                Reply::Cold(why) => {
                    (script.recipe, was_forked) = (None, false);
                    run.sides.warnings.push(cold(benchmark, &why));
                }
            }
        }
        if let (Some(interpreter), Some(recorder), true) =
            (interpreter, context.recorder, was_forked)
        {
            interpreter.add_to_record(recorder, since)?;
        }
        // A plain program's files are its own business, but only a good run shows that it is one.
        let is_plain = !is_asked_for(benchmark) && calls.is_empty() && matches!(printed, Ok(Ok(_)));
        originals.finish(run, !is_plain);
        let printed = printed?;
        if let Some(interpreter) = starting {
            self.keep(interpreter, &key.1, run)?;
        }
        Ok(Ran {
            printed,
            calls,
            was_forked,
        })
    }

    /// Writes out what the hook needs, once, and gives its folder.
    fn unpack(&mut self, edits: &Edits) -> Result<PathBuf, Abort> {
        if self.unpacked.is_none() {
            let folder = scratch_folder()?;
            protocol::unpack(&folder.path().join("hook"))?;
            let tracked = edits.tracked.iter().chain(&edits.files);
            let paths = Vec::from_iter(tracked.map(|it| it.as_os_str().as_bytes()));
            fs::write(folder.path().join("tracked"), paths.join(&0))?;
            self.unpacked = Some((folder, Tracing::new(false)?));
        }
        Ok(self.unpacked.iter().map(|it| it.0.path()).collect())
    }
}

fn cold(benchmark: &Benchmark, why: &str) -> String {
    format!(
        "{}: each process run starts cold, since {why}",
        benchmark.name
    )
}

/// Puts the hook first on `PYTHONPATH`, also where the command sets that itself.
fn with_hook(benchmark: &Benchmark, hook: &Path, context: &mut RunContext) -> Benchmark {
    let variables = &mut context.variables;
    let mut path = OsString::from(hook);
    if let Some(others) = variables
        .get(OsStr::new("PYTHONPATH"))
        .filter(|it| !it.is_empty())
    {
        path.extend([OsStr::new(":"), others]);
    }
    // asv gives its benchmarks this one in place of PYTHONPATH.
    variables
        .entry("ASV_PYTHONPATH".into())
        .or_insert(path.clone());
    variables.insert("PYTHONPATH".into(), path);
    for (name, value) in [("PYTHONHASHSEED", "0"), ("MPLBACKEND", "agg")] {
        variables.entry(name.into()).or_insert(value.into());
    }
    let mut hooked = as_plain(benchmark);
    let first =
        |text: &String| text.replace("PYTHONPATH=", &format!("PYTHONPATH={}:", hook.display()));
    hooked.workload.command = hooked.workload.command.map(|command| match command {
        Command::Shell(line) => Command::Shell(first(&line)),
        Command::Argv(words) => Command::Argv(words.iter().map(first).collect()),
    });
    hooked
}
