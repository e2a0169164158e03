//! Decides which commands are recorded, and hands their records to [`Inputs`](crate::measure::inputs::Inputs).

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;

use super::restore::RunningBuild;
use super::{SetupCommand, Sides, Starter, Trees, Variables, log_name, python};
use crate::measure::Measured;
use crate::measure::inputs::{self, Role, RunRecord};
use crate::measure::record::{Links, Record, Recorder, Task};
use crate::model::Side;
use crate::plan::{Abort, Batch, Benchmark, Readiness};

/// What one check has learnt of how to record.
pub struct Recording {
    links: HashMap<Side, Arc<Links>>,
    /// The tasks in which supervision has kept a program such as `sudo` from gaining its privileges.
    unsupervised: Vec<Task>,
    /// The benchmarks whose figures recording may move. Each side's record then comes from a run of its own.
    disturbed: BTreeSet<String>,
}

impl Recording {
    pub fn new(trees: &Trees) -> Self {
        let sides = [Side::Head, Side::Base];
        let are_in_use = sides.iter().any(|side| !trees.of(*side).links.is_empty());
        let links_of = |side| {
            Arc::new(Links::new(
                trees.of(side).root,
                trees.of(side).links,
                are_in_use,
            ))
        };
        Self {
            links: sides.map(|side| (side, links_of(side))).into(),
            unsupervised: Vec::new(),
            disturbed: BTreeSet::new(),
        }
    }
}

/// The recorders of one batch. Each is there only if it has something to do.
pub struct Recorders {
    pub clients: Option<Recorder>,
    pub server: Option<Recorder>,
    /// This only protects linked files, from a service's `reset` and `stop`.
    pub aside: Option<Recorder>,
    records: bool,
}

/// What is to become of a batch's figures.
pub enum Reviewed {
    /// They stand, unless their benchmark has a refusal here.
    Stands(Vec<Option<String>>),
    /// Recording may have moved them.
    RepeatUnrecorded,
    /// Recording kept the run from working, and no longer will.
    Repeat,
}

/// How a build or an `activate` command ended.
pub struct Ended {
    pub failure: Option<String>,
    /// Whether it fetched anything from another machine.
    pub has_fetched: bool,
}

impl Sides<'_> {
    /// A recorder for a task of one side, if it would have anything to do.
    pub fn recorder(&self, side: Side, task: Task) -> io::Result<Option<Recorder>> {
        let links = &self.recording.links[&side];
        let start = || {
            Recorder::new(
                task,
                links.clone(),
                !self.recording.unsupervised.contains(&task),
                &self.trees.cache,
            )
        };
        (task != Task::Protect || links.are_in_use())
            .then(start)
            .transpose()
    }

    /// Runs a build or an `activate` command, and takes in its record.
    pub fn run_step(
        &mut self,
        side: Side,
        role: Role,
        benchmark: &Benchmark,
        step: &SetupCommand,
        starter: Starter,
    ) -> Result<Ended, Abort> {
        let (suffix, subject) = match role {
            Role::Build => ("build", "its build"),
            _ => ("activate", "its `activate` command"),
        };
        let recorder = self
            .recorder(side, Task::Step)?
            .expect("a step is always recorded");
        let root = self.trees.of(side).root;
        let is_working_tree = self.trees.is_working_tree(side);
        if role == Role::Build {
            self.restoration.running = Some(RunningBuild {
                log: recorder.log().clone(),
                other_checkout: (!is_working_tree).then(|| root.into()),
                working_tree: self.trees.working_tree.root.into(),
                repair: self.in_working_tree(benchmark, |it| it.build.as_ref()),
            });
            starter.launcher.after_kill(&self.restoration);
        }
        let log = format!("{}.{suffix}", log_name(side, &benchmark.name));
        let result = super::run(step, log, starter, subject, Some(&recorder));
        let record = recorder.finish()?;
        if is_working_tree && result.is_ok() {
            self.restoration.running = None;
        }
        self.restoration = std::mem::take(&mut self.restoration).settled();
        starter.launcher.after_kill(&self.restoration);

        let mut has_fetched = false;
        if result.is_err() && role == Role::Build {
            // Taking in a large record would hold up the clean-up after a signal.
            self.ledgers.remove(&side);
        } else if self.trees.base.is_some() {
            let command = inputs::Command::new(role, root, step.recipe());
            let activity = self.inputs.add(command, &record, &step.variables)?;
            activity
                .written
                .iter()
                .for_each(|it| python::remove_old_bytecode(it));
            if let Some(ledger) = self
                .ledgers
                .get_mut(&side)
                .filter(|_| self.trees.of(side).is_cached())
            {
                has_fetched =
                    self.inputs
                        .account_for(ledger, side, role, &activity, &step.variables);
            }
        }
        let failure = result?.map(|failure| with_denials(failure, [&record]));
        if self.gives_way(&record) {
            return self.run_step(side, role, benchmark, step, starter);
        }
        Ok(Ended {
            failure,
            has_fetched,
        })
    }

    /// Ends supervision if it has kept a program from gaining its privileges, and says whether it has.
    fn gives_way(&mut self, record: &Record) -> bool {
        let was_in_the_way =
            record.blocked_privilege && !self.recording.unsupervised.contains(&record.task);
        if was_in_the_way {
            log::info!(
                "running a command again, since a program in it needs privileges that recording takes away"
            );
            self.recording.unsupervised.push(record.task);
        }
        was_in_the_way
    }

    /// Whether a batch's next run is to be recorded.
    pub fn wants_record(&self, batch: &Batch) -> bool {
        // Only the record shows whose server a client reaches, unless a URL has shown that the port was free.
        let first = batch.benchmarks[0];
        let has_unproven_port = first
            .service
            .as_ref()
            .is_some_and(|it| matches!(it.ready, Readiness::LogLine(_)));
        let is_wanted = |it: &&Benchmark| {
            !self.recording.disturbed.contains(&it.name)
                || !self.inputs.is_on_record(batch.side, it)
        };
        (batch.is_paired || has_unproven_port) && batch.benchmarks.iter().any(is_wanted)
    }

    /// The recorders for a batch that starts with this benchmark.
    pub fn recorders(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        records: bool,
    ) -> io::Result<Recorders> {
        let task = if records { Task::Run } else { Task::Protect };
        if records {
            self.inputs.note_servers(benchmark, Role::Run);
        }
        let for_service = |task| {
            benchmark
                .service
                .as_ref()
                .map_or(Ok(None), |_| self.recorder(side, task))
        };
        Ok(Recorders {
            clients: self.recorder(side, task)?,
            server: for_service(task)?,
            aside: for_service(Task::Protect)?,
            records,
        })
    }

    /// Ends the recording of a batch, and judges it. `variables` are those of its first benchmark.
    pub fn review(
        &mut self,
        recorders: Recorders,
        batch: &Batch,
        variables: &Variables,
        measured: &mut [Measured],
    ) -> Result<Reviewed, Abort> {
        let finish = |recorder: Option<Recorder>| recorder.map(Recorder::finish).transpose();
        let (clients, server, aside) = (
            finish(recorders.clients)?,
            finish(recorders.server)?,
            finish(recorders.aside)?,
        );
        let all = || clients.iter().chain(&server).chain(&aside);
        if all().any(|record| self.gives_way(record)) {
            return Ok(Reviewed::Repeat);
        }
        for failure in measured.iter_mut().filter_map(|it| it.as_mut().err()) {
            *failure = with_denials(std::mem::take(failure), all());
        }
        let Some(clients) = clients.filter(|_| recorders.records) else {
            return Ok(Reviewed::Stands(vec![None; measured.len()]));
        };
        let run = RunRecord {
            side: batch.side,
            benchmarks: &batch.benchmarks,
            variables,
            clients,
            server,
        };
        let has_figures = measured.iter().any(Result::is_ok);
        let review = self.inputs.review(&run, has_figures)?;
        if self.inputs.stale.is_some() {
            return Err(Abort::StaleBuild);
        }
        // A Python callable is timed apart from all that its process opens.
        let is_disturbed =
            review.is_disturbed && !measured.iter().flatten().any(|it| it.is_timed_by_call);
        if is_disturbed && has_figures && review.refusals.iter().all(Option::is_none) {
            self.recording
                .disturbed
                .extend(batch.benchmarks.iter().map(|it| it.name.clone()));
            return Ok(Reviewed::RepeatUnrecorded);
        }
        Ok(Reviewed::Stands(review.refusals))
    }

    /// Ends the recording of a worker that ran both sides. Says whether each is seen to have run its own code.
    pub fn review_together(
        &mut self,
        recorders: Recorders,
        head: &Batch,
        variables: &Variables,
    ) -> Result<bool, Abort> {
        let clients = recorders.clients.expect("a pair is recorded").finish()?;
        let is_clean = self.inputs.review_together(&RunRecord {
            side: head.side,
            benchmarks: &head.benchmarks,
            variables,
            clients,
            server: None,
        })?;
        match self.inputs.stale {
            Some(_) => Err(Abort::StaleBuild),
            None => Ok(is_clean),
        }
    }

    /// Whether the change is known to alter nothing that a benchmark uses.
    pub fn is_unchanged(&self, benchmark: &Benchmark) -> bool {
        self.inputs.is_same(benchmark) && !self.trees.edits.is_test_of_noise
    }
}

/// Adds to a failure which linked file its command was not allowed to change, if there is one.
fn with_denials<'r>(failure: String, records: impl IntoIterator<Item = &'r Record>) -> String {
    match records.into_iter().find_map(|record| record.denied.first()) {
        Some(file) => format!(
            "{failure}\nIt was not allowed to change {}, which is yours and only linked. \
             Open it for reading only, or take it out of `[checkout] link`.",
            file.display()
        ),
        None => failure,
    }
}
