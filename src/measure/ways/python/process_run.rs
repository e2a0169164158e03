//! One process run with the hook, and what a check keeps from one to the next.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::forks::Interpreter;
use super::names::Names;
use super::originals::Originals;
use super::outputs::{Output, Outputs};
use super::protocol::{self, Call, JOB, Job, Recipe, Reply};
use super::{as_plain, is_asked_for, results};
use crate::formats::Results;
use crate::measure::batch::BatchRun;
use crate::measure::capture::scratch_folder;
use crate::measure::prepared::{self, Purpose};
use crate::measure::process::RunContext;
use crate::measure::tracing::Tracing;
use crate::measure::ways::command::{UNREADABLE, run_command};
use crate::measure::{Edits, Measured};
use crate::model::{OutputCheck, Side, TracedRun};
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
    printed: Measured,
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
            return Ok(run_command(run, &as_plain(benchmark), &context)?.0);
        }
        let Ran {
            printed,
            calls,
            was_forked,
        } = self.run_hooked(run, benchmark, context.clone(), false)?;
        let script = self.scripts.entry(key).or_default();
        match printed {
            Err(cause) if !cause.starts_with(UNREADABLE) && was_forked => {
                script.recipe = None;
                let again = self.run(run, index)?;
                if again.is_ok() {
                    run.sides
                        .warnings
                        .push(cold(benchmark, "it fails in a fork"));
                }
                Ok(again)
            }
            Err(cause) if !cause.starts_with(UNREADABLE) => Ok(Err(cause)),
            printed if calls.is_empty() => {
                script.is_plain = script.names.is_none();
                Ok(printed.map_err(|cause| NO_TIMER.to_owned() + &cause))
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

    /// A case may read what another changes in place, and the faster side has called that one more often.
    ///
    /// So a base whose outputs differ from the head's gets one more run, which calls each case only once. If the
    /// number of calls matters, it then disagrees with itself.
    fn rule_out_drift(
        &mut self,
        run: &mut BatchRun,
        benchmark: &Benchmark,
        context: RunContext,
        results: &mut Results,
    ) -> Result<(), Abort> {
        let key = (run.batch.side, benchmark.name.clone());
        let differs = results
            .outputs
            .iter()
            .any(|(_, check)| matches!(check, OutputCheck::Differs(it) if !it.fails_at_any_speed));
        let script = self.scripts.entry(key.clone()).or_default();
        if key.0 != Side::Base || !differs || std::mem::replace(&mut script.was_called_once, true) {
            return Ok(());
        }
        let calls = self.run_hooked(run, benchmark, context, true)?.calls;
        let ids = self.scripts[&key]
            .names
            .iter()
            .flat_map(|it| it.ids(&calls));
        for (id, call) in Vec::from_iter(ids).into_iter().zip(calls) {
            if let (Some(id), Some(output)) = (id, call.output) {
                self.add_output(key.0, benchmark, &id, output, results);
            }
        }
        Ok(())
    }

    /// Takes in what a case has computed, and adds to some results how its sides now compare.
    fn add_output(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        id: &str,
        output: Output,
        results: &mut Results,
    ) {
        let workload = &benchmark.workload;
        let (id, is_demanded) = (workload.reader.renamed(id), workload.outputs == Some(true));
        if is_demanded && output.is_empty() {
            let warning = format!(
                "`outputs` is set, but {id} returns no number or array, and is given no array"
            );
            results.warnings.push(warning);
        }
        let outputs = self
            .outputs
            .entry((benchmark.name.clone(), id.into()))
            .or_default();
        outputs.add(side, output);
        results
            .outputs
            .push((id.into(), outputs.compare(is_demanded, workload.tolerance)));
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
        let job = Job {
            side: side.to_string(),
            root: trees.of(side).root,
            roots: trees.roots(),
            timers: &benchmark.workload.timers,
            takes_pytest: is_asked_for(benchmark),
            wanted: cases
                .map(|(cases, names)| names.wanted(|id| cases.names.contains(reader.renamed(id)))),
            compares_outputs: run.batch.is_paired && benchmark.workload.outputs != Some(false),
            calls_once,
            explains: run.prepared.purpose != Purpose::Measure,
            tracer: tracing.expect("it has been unpacked").library(),
            tuned: &self.tuned,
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
        fs::write(
            &job_file,
            serde_json::to_vec(&job).map_err(std::io::Error::from)?,
        )?;
        let hooked = with_hook(benchmark, &hook, &mut context);
        context.variables.insert(JOB.into(), job_file.into());

        let since = interpreter.map_or(Ok(0), Interpreter::length_of_log)?;
        let printed = run_command(run, &hooked, &context).map(|it| it.0);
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

    /// The place of the interpreter for a script, which is started if need be.
    fn interpreter(
        &mut self,
        key: &(Side, String),
        hook: &Path,
        run: &mut BatchRun,
    ) -> Result<Option<usize>, Abort> {
        let Some(recipe) = &self.scripts[key].recipe else {
            return Ok(None);
        };
        if let Some(known) = self
            .interpreters
            .iter()
            .position(|it| it.serves(recipe, key.0))
        {
            return Ok(Some(known));
        }
        let started = Interpreter::start(recipe, hook, run)?;
        self.keep(started, &key.1, run)?;
        Ok(Some(self.interpreters.len() - 1))
    }

    /// Starts the other side's interpreter beside this side's first run, which makes the same imports meanwhile.
    fn start_ahead(
        &self,
        key: &(Side, String),
        hook: &Path,
        run: &BatchRun,
    ) -> Result<Option<Interpreter>, Abort> {
        let other = key.0.other();
        let recipe = self
            .scripts
            .get(&(other, key.1.clone()))
            .and_then(|it| it.recipe.as_ref());
        let is_first = self.scripts[key].names.is_none() && Interpreter::can_be_shared(run);
        let unserved = recipe.filter(|it| {
            is_first
                && !self
                    .interpreters
                    .iter()
                    .any(|known| known.serves(it, other))
        });
        unserved
            .map(|it| Interpreter::start(it, hook, run))
            .transpose()
    }

    /// Adds an interpreter, once it has made its imports.
    fn keep(
        &mut self,
        mut started: Interpreter,
        name: &str,
        run: &mut BatchRun,
    ) -> Result<(), Abort> {
        started.wait(run)?;
        if let Some(why) = &started.refusal {
            run.sides.warnings.push(format!(
                "{name}: some imports start cold in each process run, since {why}"
            ));
        }
        self.interpreters.push(started);
        Ok(())
    }

    /// Names the calls of a run, and takes in what they show.
    fn results(&mut self, run: &mut BatchRun, benchmark: &Benchmark, calls: Vec<Call>) -> Measured {
        let (side, name, workload) = (run.batch.side, &benchmark.name, &benchmark.workload);
        let names_of = |side| self.scripts.get(&(side, name.clone()))?.names.as_ref();
        let first = names_of(side)
            .is_none()
            .then(|| Names::of(&calls, names_of(side.other())));
        let script = self.scripts.entry((side, name.clone())).or_default();
        let ids = script
            .names
            .get_or_insert_with(|| first.unwrap_or_default())
            .ids(&calls);
        let mut calls = Vec::from_iter(
            ids.into_iter()
                .zip(calls)
                .filter_map(|(id, call)| Some((id?, call))),
        );
        let mut results =
            results::of(&calls, &workload.reader).map_err(|error| error.to_string())?;
        for timer in &workload.timers {
            if run.batch.cases.is_none() && calls.iter().all(|(_, call)| call.timer != *timer) {
                let cause = format!("its timer `{timer}` was never called");
                // The base may be older than the timer.
                if side == Side::Head {
                    return Err(cause);
                }
                results.warnings.push(cause);
            }
        }
        for (id, call) in &mut calls {
            if let Some(traced) = call.traced.take() {
                // A program that never starts CUDA has no trace, and still has its functions.
                if run
                    .traced
                    .as_ref()
                    .is_none_or(|it| it.as_ref().is_err_and(|error| error.is_for_want_of_work()))
                {
                    run.traced = Some(Ok(TracedRun::default()));
                }
                if let Some(Ok(run)) = &mut run.traced {
                    run.add_call(workload.reader.renamed(id), &traced.range, traced.call);
                }
            } else if let Some(output) = call.output.take() {
                self.add_output(side, benchmark, id, output, &mut results);
            }
        }
        Ok(results)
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
