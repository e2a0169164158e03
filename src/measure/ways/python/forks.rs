//! The warm interpreters, from which process runs are forked. `hook/perf_gate_hook/forks.py` is their program.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::waitpid;
use tempfile::TempDir;

use super::protocol::{JOB, Recipe, Warm};
use crate::measure::batch::BatchRun;
use crate::measure::caches::KEYED_BY_NAME;
use crate::measure::capture::{is_scratch, scratch_folder};
use crate::measure::process::{Child, Started};
use crate::measure::record::{Recorder, Task};
use crate::model::Side;
use crate::plan::Abort;

/// The variables that differ between the sides or their runs, and that no import reads.
const PASSING: [&str; 6] = ["PATH", "PYTHONPATH", "ASV_PYTHONPATH", "PWD", "OLDPWD", "_"];

/// An interpreter that has made a recipe's imports. It ends when this is dropped.
pub struct Interpreter {
    recipe: Recipe,
    /// The side that it is for, unless it can serve both.
    side: Option<Side>,
    process: Started,
    folder: TempDir,
    /// What it and its copies use, with the length that its log had after the imports.
    recorder: Option<(Recorder, u64)>,
    /// Why it lacks some of the imports, or has not started at all.
    pub refusal: Option<String>,
}

impl Interpreter {
    /// Whether it can serve a side that has this recipe.
    ///
    /// Sharing one is quicker, and also gives both sides the same layout of memory.
    pub fn serves(&self, recipe: &Recipe, side: Side) -> bool {
        let lasting = |it: &Recipe| {
            let mut variables = it.variables.clone();
            variables.retain(|name, _| {
                let is_of_side =
                    name.starts_with("PERF_GATE") || KEYED_BY_NAME.iter().any(|it| it.0 == name);
                !is_of_side && !PASSING.contains(&name.as_str()) && name != "LD_PRELOAD"
            });
            (
                variables,
                preloads(it),
                it.executable.clone(),
                it.path.clone(),
            )
        };
        let [ours, theirs] = [&self.recipe, recipe].map(lasting);
        // A side that compiled its kernels has imported more than one that found them in a cache.
        let edits =
            |it: &Recipe| Vec::from_iter(it.imports.iter().flat_map(|it| it.variables.clone()));
        let has_all = self.recipe.imports.iter().all(|own| {
            let package = |module: &str| module.split('.').next().map(String::from);
            own.is_of_python
                || recipe
                    .imports
                    .iter()
                    .any(|it| package(&it.module) == package(&own.module))
        });
        self.side.is_none_or(|it| it == side)
            && ours == theirs
            && edits(&self.recipe) == edits(recipe)
            && has_all
    }

    /// Whether one interpreter can serve both sides of a batch.
    pub fn can_be_shared(run: &BatchRun) -> bool {
        let has_no_links = |side| run.sides.trees.of(side).links.is_empty();
        has_no_links(Side::Head)
            && has_no_links(Side::Base)
            && run.batch.benchmarks[0].activate.is_none()
    }

    /// Starts one for the side of a batch. It is of use after [`Interpreter::wait`].
    pub fn start(recipe: &Recipe, hook: &Path, run: &BatchRun) -> Result<Self, Abort> {
        let (side, benchmark, launcher) = (
            run.batch.side,
            run.batch.benchmarks[0],
            run.starter.launcher,
        );
        let folder = scratch_folder()?;
        fs::write(
            folder.path().join("recipe.json"),
            serde_json::to_vec(recipe).map_err(io::Error::from)?,
        )?;
        let mut command = Command::new(&recipe.executable);
        command.args([
            "-c",
            "import sys, perf_gate_hook.forks as it; it.serve(sys.argv[1])",
        ]);
        command
            .arg(folder.path())
            .current_dir(&folder)
            .env_clear()
            .envs(&recipe.variables);
        command
            .env_remove(JOB)
            .env("PYTHONPATH", hook)
            .env("LD_PRELOAD", preloads(recipe).join(":"));
        let task = if run.batch.is_paired {
            Task::Run
        } else {
            Task::Protect
        };
        let recorder = run.sides.recorder(side, task)?;
        let child = Child {
            command,
            gpus: run.starter.gpus,
            visible_devices: benchmark.visible_devices,
            spooled: false,
            log: format!("{}.imports", benchmark.name),
            recorder: recorder.as_ref(),
        };
        let (started, _output) = launcher.start(child)?;
        Ok(Self {
            recipe: recipe.clone(),
            side: (!Self::can_be_shared(run)).then_some(side),
            process: started.map_err(|failure| Abort::Runner(format!("Python {failure}")))?,
            folder,
            recorder: recorder.map(|it| (it, 0)),
            refusal: None,
        })
    }

    /// Waits for its imports.
    pub fn wait(&mut self, run: &BatchRun) -> Result<(), Abort> {
        let start = Instant::now();
        while !self.is_ready()
            && !self.process.waiter.is_finished()
            && start.elapsed() < run.batch.benchmarks[0].timeout
        {
            run.starter.launcher.may_go_on()?;
            std::thread::sleep(Duration::from_millis(5));
        }
        let stated = fs::read_to_string(self.folder.path().join("refusal")).ok();
        self.refusal = stated.or((!self.is_ready()).then(|| "they fail outside the script".into()));
        let length = self.length_of_log()?;
        self.recorder.iter_mut().for_each(|it| it.1 = length);
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn is_ready(&self) -> bool {
        self.folder.path().join("ready").exists() && !self.process.waiter.is_finished()
    }

    /// What a job needs to use it, if it can be used.
    pub fn address(&self, recipe: &Recipe) -> Option<Warm> {
        self.is_ready().then(|| Warm {
            socket: self.folder.path().join("socket"),
            program: recipe.program.clone(),
        })
    }

    pub fn length_of_log(&self) -> io::Result<u64> {
        let log = self
            .recorder
            .as_ref()
            .map(|(it, _)| it.log().path().metadata());
        Ok(log.transpose()?.map_or(0, |it| it.len()))
    }

    /// Adds to a run's record the imports, and what a copy has done since the log had this length.
    pub fn add_to_record(&self, of_run: &Recorder, since: u64) -> io::Result<()> {
        if let Some((own, imports)) = &self.recorder {
            let (mut from, mut to) = (File::open(own.log().path())?, of_run.log().appender()?);
            io::copy(&mut from.by_ref().take(*imports), &mut to)?;
            from.seek(SeekFrom::Start(since))?;
            io::copy(&mut from, &mut to)?;
        }
        Ok(())
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        killpg(self.process.pid, Signal::SIGKILL).ok();
        waitpid(self.process.pid, None).ok();
    }
}

/// The libraries that the user preloads, without the recorder of the run that gave the recipe.
fn preloads(recipe: &Recipe) -> Vec<String> {
    let list = recipe
        .variables
        .get("LD_PRELOAD")
        .into_iter()
        .flat_map(|it| it.split([':', ' ']));
    list.filter(|it| !it.is_empty() && !is_scratch(Path::new(it)))
        .map(String::from)
        .collect()
}
