//! Keeps each side's inputs on record, and judges from that record whether each ran its own code.
//!
//! `graph` knows what was made from what, `origin` whose each file is, and `usage` what a process
//! run depends on. `rule` judges that, and `refusal` words the outcome.

mod archives;
mod builds;
mod contents;
mod graph;
pub mod kinds;
mod ledger;
mod namesakes;
mod origin;
mod outsiders;
mod packages;
mod pins;
mod refusal;
mod rule;
mod sameness;
mod servers;
mod staleness;
mod stand_ins;
mod toolchains;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Duration;

use super::record::Record;
use super::{Trees, Variables};
use crate::measure::caches;
use crate::model::{EntryInputs, PackageChange, Side};
use crate::plan::Benchmark;
pub use contents::are_equal;
use graph::Graph;
pub use graph::{Activity, Command, Role};
pub use ledger::Ledger;
use namesakes::BuiltLibraries;
use origin::Origins;
use refusal::Refusal;
use rule::Seen;
use servers::Listeners;
pub use staleness::Stale;
use usage::Usage;

/// The most that recording adds to the start of a program, and to the opening of a file. Under
/// gVisor, each of its system calls costs ten times what it does on Linux.
const COST_OF_START: Duration = Duration::from_micros(200);
const COST_OF_OPEN: Duration = Duration::from_micros(20);
/// Recording may take this share of a process run.
const HARMLESS_SHARE: f64 = 0.005;

/// The records of one batch on one side.
pub struct RunRecord<'r> {
    pub side: Side,
    pub benchmarks: &'r [&'r Benchmark],
    pub variables: &'r Variables,
    pub clients: Record,
    pub server: Option<Record>,
}

/// What the record of a batch shows.
pub struct Review {
    /// For each benchmark, why its sides cannot be compared, if they cannot.
    pub refusals: Vec<Option<String>>,
    /// Whether recording may have moved its figures.
    pub is_disturbed: bool,
}

/// Both sides of one benchmark, or of those that share a process.
#[derive(Default)]
struct Pair {
    sides: HashMap<Side, Seen>,
    is_same: bool,
    /// How many files the sides had used when the working tree's build was last examined, which is slow.
    extent: usize,
    packages: Vec<PackageChange>,
}

/// The record of one check.
pub struct Inputs<'a> {
    graph: Graph,
    origins: Origins<'a>,
    built: BuiltLibraries,
    /// The servers that were up before the current side had its turn.
    listeners: Option<Listeners>,
    /// The record of each benchmark, by its name.
    pairs: BTreeMap<String, Pair>,
    /// Set once a side is known to need a fresh build.
    pub stale: Option<Stale>,
    /// Whether any benchmark has been refused.
    pub has_refused: bool,
}

impl<'a> Inputs<'a> {
    pub fn new(trees: Trees<'a>) -> Self {
        Self {
            graph: Graph::default(),
            origins: Origins::new(trees),
            built: BuiltLibraries::default(),
            listeners: None,
            pairs: BTreeMap::new(),
            stale: None,
            has_refused: false,
        }
    }

    /// Takes in the record of a command that had these variables.
    pub fn add(
        &mut self,
        command: Command,
        record: &Record,
        variables: &Variables,
    ) -> io::Result<Activity> {
        if matches!(command.role, Role::Build | Role::Activate) {
            self.origins.forget();
        }
        for cache in caches::keyed_by_content(variables)
            .into_iter()
            .chain(self.origins.trees.cache.join("kernels").canonicalize())
        {
            // A variable such as HF_HOME may name a folder that holds far more than a cache.
            let holds_checkout = self
                .origins
                .trees
                .roots()
                .iter()
                .any(|root| root.starts_with(&cache));
            if !holds_checkout && !self.origins.caches.contains(&cache) {
                self.origins.caches.push(cache);
            }
        }
        let activity = self.graph.add(command, record)?;
        self.built.add(&activity.written);
        Ok(activity)
    }

    /// Whether a side has a record of a benchmark that still describes what it would run.
    pub fn is_on_record(&self, side: Side, benchmark: &Benchmark) -> bool {
        let seen = self
            .pairs
            .get(&benchmark.name)
            .and_then(|it| it.sides.get(&side));
        seen.is_some_and(|it| !it.opened.has_moved(self.origins.trees.of(side).root))
    }

    /// Whether both sides of a benchmark have run the same config on the same bytes.
    pub fn is_same(&self, benchmark: &Benchmark) -> bool {
        self.pairs.get(&benchmark.name).is_some_and(|it| it.is_same)
    }

    /// Takes in the records of a batch, and judges them. `has_succeeded` says whether it gave any figure.
    pub fn review(&mut self, run: &RunRecord, has_succeeded: bool) -> io::Result<Review> {
        let activities = self.add_run(run)?;
        let first = run.benchmarks[0];
        if self.origins.trees.base.is_none() {
            self.pairs
                .entry(first.name.clone())
                .or_default()
                .sides
                .entry(run.side)
                .or_default();
        }
        let mut review = Review {
            refusals: vec![None; run.benchmarks.len()],
            is_disturbed: is_disturbed(run, &activities),
        };
        if let Some(address) = self.usurper(first, &activities) {
            let refusal = self
                .refusal(run.side, first, run.variables)
                .usurped(&address);
            review.refusals.fill(Some(refusal));
        } else if has_succeeded && self.origins.trees.base.is_some() {
            for (benchmark, refusal) in run.benchmarks.iter().zip(&mut review.refusals) {
                *refusal = self.review_side(run.side, benchmark, run.variables, &activities, false);
                if refusal.is_none() {
                    *refusal = self.review_pair(benchmark);
                }
            }
        }
        self.has_refused |= review.refusals.iter().any(Option::is_some);
        Ok(review)
    }

    /// Takes in the record of a process that ran both sides. Says whether it shows that each ran its own code.
    ///
    /// If not, it cannot show which side is at fault, and is forgotten.
    pub fn review_together(&mut self, run: &RunRecord) -> io::Result<bool> {
        let activities = self.add_run(run)?;
        let mut is_clean = true;
        for benchmark in run.benchmarks {
            let earlier = self.pairs.remove(&benchmark.name);
            for side in [Side::Base, Side::Head] {
                is_clean &= self
                    .review_side(side, benchmark, run.variables, &activities, true)
                    .is_none();
            }
            is_clean &= self.review_pair(benchmark).is_none();
            if !is_clean {
                self.pairs.remove(&benchmark.name);
                self.pairs
                    .extend(earlier.map(|it| (benchmark.name.clone(), it)));
            }
        }
        Ok(is_clean)
    }

    /// Gives the activity of a batch's clients, and then that of its server.
    fn add_run(&mut self, run: &RunRecord) -> io::Result<Vec<Activity>> {
        let root = self.origins.trees.of(run.side).root;
        let mut activities = Vec::new();
        for (role, record) in run
            .server
            .iter()
            .map(|it| (Role::Server, it))
            .chain([(Role::Run, &run.clients)])
        {
            let command = Command::new(role, root, 0);
            activities.insert(0, self.add(command, record, run.variables)?);
        }
        Ok(activities)
    }

    fn refusal<'r>(
        &'r mut self,
        side: Side,
        benchmark: &'r Benchmark,
        variables: &'r Variables,
    ) -> Refusal<'r, 'a> {
        Refusal {
            side,
            benchmark,
            variables,
            origins: &mut self.origins,
        }
    }

    /// Adds a process run to its side's record. Gives a refusal if it used the other side's code.
    fn review_side(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        variables: &Variables,
        activities: &[Activity],
        ran_both: bool,
    ) -> Option<String> {
        let mut usage = Usage::of(
            activities,
            benchmark.traits.times_all_processes,
            side,
            &self.graph,
            &mut self.origins,
        );
        if ran_both {
            // The process read for the other side what only that has.
            let root = self.origins.trees.of(side).root;
            usage.foreign.retain(|edit, _| root.join(edit).exists());
        }
        if let Some((edit, found)) = rule::foreign(&usage) {
            return Some(
                self.refusal(side, benchmark, variables)
                    .foreign(edit, found),
            );
        }
        if let Some(found) = &usage.foreign_build {
            return Some(
                self.refusal(side, benchmark, variables)
                    .foreign_build(found),
            );
        }
        if let Some(found) = self
            .built
            .bypass(&usage, side, &self.graph, &mut self.origins)
        {
            return Some(self.refusal(side, benchmark, variables).bypassed(&found));
        }
        let mut pair = self.pairs.remove(&benchmark.name).unwrap_or_default();
        let seen = pair.sides.entry(side).or_default();
        seen.variables.clone_from(variables);
        seen.usage.extend(usage);
        for (index, activity) in activities.iter().enumerate() {
            seen.opened
                .add(activity, side, &self.graph, &mut self.origins);
            self.note_outsiders(seen, activity, activities, index > 0);
        }
        self.pairs.insert(benchmark.name.clone(), pair);
        None
    }

    /// Judges a benchmark by the record of both its sides, if it has that.
    fn review_pair(&mut self, benchmark: &Benchmark) -> Option<String> {
        let pair = self.pairs.get_mut(&benchmark.name)?;
        let (head, base) = (pair.sides.get(&Side::Head)?, pair.sides.get(&Side::Base)?);
        let (graph, origins) = (&self.graph, &mut self.origins);
        let trees = origins.trees.clone();
        let usages = [&head.usage, &base.usage];
        pair.packages =
            sameness::differences(&head.usage, &base.usage, &mut origins.packages, &trees);
        pair.is_same = pair.packages.is_empty()
            && !head.has_outside_server
            && !base.has_outside_server
            && trees.have_same_config(&benchmark.name)
            && head.opened.is_same_as(&base.opened, &trees);

        let extent = base.usage.products.len() + head.usage.found.len();
        let has_grown = std::mem::replace(&mut pair.extent, extent) != extent;
        if has_grown && trees.is_working_tree(Side::Head) && trees.head.is_renewable {
            self.stale = staleness::in_working_tree(&head.usage, &base.usage, graph, origins);
        }
        self.stale = self
            .stale
            .take()
            .or_else(|| staleness::by_packages(&pair.packages, usages, graph, origins));
        let mut refusal = |side, seen: &Seen, write: &dyn Fn(&mut Refusal) -> String| {
            Some(write(&mut Refusal {
                side,
                benchmark,
                variables: &seen.variables,
                origins,
            }))
        };
        if let Some(found) = pins::contradiction(&trees.edits.pins, usages) {
            return refusal(found.side, head, &|it| it.contradiction(&found));
        }
        for submodule in &trees.edits.stale_submodules {
            let is_used = |(side, usage): (Side, &Usage)| {
                let folder = trees.of(side).root.join(submodule);
                usage.found.iter().any(|it| it.starts_with(&folder))
            };
            if [Side::Head, Side::Base]
                .into_iter()
                .zip(usages)
                .any(is_used)
            {
                return refusal(Side::Head, head, &|it| it.submodule(submodule));
            }
        }
        for (side, own, other) in [(Side::Base, base, head), (Side::Head, head, base)] {
            if let Some((unowned, edit)) = rule::hidden_edit(side, own, other, &trees) {
                return refusal(side, own, &|it| it.unowned(&unowned, edit));
            }
        }
        None
    }

    /// What a report says of each config entry whose two sides have run.
    pub fn summary(&self) -> Vec<EntryInputs> {
        let mut entries: Vec<EntryInputs> = Vec::new();
        for benchmark in &self.origins.trees.head.plan.benchmarks {
            let Some(pair) = self
                .pairs
                .get(&benchmark.name)
                .filter(|it| it.sides.len() == 2)
            else {
                continue;
            };
            if entries
                .last()
                .is_none_or(|it| it.benchmark != benchmark.entry)
            {
                entries.push(EntryInputs {
                    benchmark: benchmark.entry.clone(),
                    same: true,
                    packages: Vec::new(),
                    loaded: Vec::new(),
                });
            }
            let entry = entries.last_mut().expect("there is one by now");
            entry.same &= pair.is_same;
            entry.packages.extend(pair.packages.iter().cloned());
            entry.packages.sort();
            entry.packages.dedup();
            let root = self.origins.trees.head.root;
            let loaded = pair.sides[&Side::Head].usage.packages.values();
            entry.loaded.extend(loaded.map(|it| it.as_loaded(root)));
        }
        entries
    }
}

/// Whether a run started programs or opened files so often that recording them may have moved its figures.
fn is_disturbed(run: &RunRecord, activities: &[Activity]) -> bool {
    let first = run.benchmarks[0];
    let of_events = |it: &Activity| COST_OF_START * it.starts + COST_OF_OPEN * it.data_opens;
    let held_up = run.server.iter().chain([&run.clients]).map(|it| it.held_up);
    let delay: Duration = activities.iter().map(of_events).chain(held_up).sum();
    let (start, end) = run.clients.span;
    let harmless = Duration::from_nanos((end - start).max(0) as u64).mul_f64(HARMLESS_SHARE);
    delay > harmless.max(first.traits.harmless_delay)
}
