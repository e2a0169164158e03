//! Notices that the two sides of a pair ran the same code.
//!
//! A file is foreign to a side if it holds another commit's version of something. The guard reports a
//! benchmark once both sides have opened one such file, and the side to which it is foreign has not
//! opened its own version. Files that the runs write to are caches or logs, and never count.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::build::Build;
use super::environment::Environment;
use super::files;
use super::foreign::{self, Foreign, Origin, Survey};
use super::trees::Trees;
use super::watch::Access;
use crate::model::{Benchmark, Side};

/// The files of one benchmark that are watched, and which of them each side has opened.
#[derive(Default)]
struct Record {
    foreign: Vec<Foreign>,
    /// The base's own programs, libraries and edited sources, where the change edits compiled code.
    signs_of_own_code: Option<Vec<PathBuf>>,
    opened: HashMap<Side, HashSet<PathBuf>>,
    is_at_fault: bool,
}

/// What has been seen of all benchmarks in one check.
#[derive(Default)]
pub struct Guard {
    /// The checkouts are compared once, when all builds are done.
    survey: Option<Survey>,
    records: BTreeMap<String, Record>,
    written: HashSet<PathBuf>,
}

impl Guard {
    /// The files to watch during a process run of these benchmarks, the most telling first.
    pub fn files_to_watch(
        &mut self,
        trees: &Trees,
        builds: &[Build],
        benchmarks: &[&Benchmark],
    ) -> Vec<PathBuf> {
        let survey = self.survey.get_or_insert_with(|| Survey::of(trees));
        let mut paths = IndexSet::new();
        for benchmark in benchmarks {
            let record = self
                .records
                .entry(benchmark.name.clone())
                .or_insert_with(|| Record {
                    foreign: foreign::find(trees, survey, builds, &benchmark.name),
                    signs_of_own_code: if benchmark.is_kernel() || benchmark.activate.is_some() {
                        None
                    } else {
                        survey.signs_of_own_code()
                    },
                    ..Record::default()
                });
            for foreign in &record.foreign {
                paths.insert(foreign.path.clone());
                paths.extend(foreign.own.clone());
            }
            paths.extend(record.signs_of_own_code.iter().flatten().cloned());
        }
        paths.into_iter().collect()
    }

    /// Takes in what a process run opened. Gives the file that shows the sides to be the same, if one does.
    pub fn review(&mut self, name: &str, side: Side, access: &Access) -> Option<Foreign> {
        self.written.extend(access.written.iter().cloned());
        let record = self.records.get_mut(name)?;
        record
            .opened
            .entry(side)
            .or_default()
            .extend(access.opened.iter().cloned());
        let opened = |side, path: &Path| {
            record
                .opened
                .get(&side)
                .is_some_and(|all| all.contains(path))
        };
        let fault = record.foreign.iter().find(|foreign| {
            let is_shared = opened(Side::Head, &foreign.path) && opened(Side::Base, &foreign.path);
            let has_own = foreign
                .own
                .as_ref()
                .is_some_and(|own| opened(foreign.to, own));
            // An installed file changes with `activate`, so it is judged right after its side has run.
            is_shared
                && !has_own
                && !self.written.contains(&foreign.path)
                && foreign.is_still_foreign(side)
        });
        record.is_at_fault |= fault.is_some();
        fault.cloned()
    }

    /// Whether a process that ran both sides opened only one side's version of some file.
    pub fn suspects(&self, name: &str, access: &Access) -> bool {
        let mut all = self
            .records
            .get(name)
            .into_iter()
            .flat_map(|it| &it.foreign);
        all.any(|foreign| {
            let has_own = foreign
                .own
                .as_ref()
                .is_some_and(|own| access.opened.contains(own));
            access.opened.contains(&foreign.path) && !has_own
        })
    }

    /// Warns of each benchmark in which nothing shows that the base ran its own build of edited code.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.records.iter().filter_map(|(name, record)| {
            let opened = record.opened.get(&Side::Base)?;
            let has_sign = record.signs_of_own_code.as_ref()?.iter().any(|path| opened.contains(path));
            (!has_sign && !record.is_at_fault).then(|| format!(
                "{name}: this change edits compiled code, but the base ran no program or library from its own checkout; \
                 if the benchmark uses that code, give it a `build`, or an `activate` that installs it"
            ))
        })
    }
}

/// Says which file both sides ran, what led to it, and how to keep the sides apart.
pub fn message(foreign: &Foreign, benchmark: &Benchmark, environment: &Environment) -> String {
    let (side, path) = (foreign.to, foreign.path.display());
    let (cause, fix) = match foreign.origin {
        Origin::OtherCheckout => (
            format!("the {side} opened {path}, and not its own version of that file"),
            "Name files by paths from the config's folder, by $PERF_GATE_ROOT, or by `{root}` in `env`.",
        ),
        Origin::BuiltBeforehand => (
            format!("the {side} ran {path}, which was built in another checkout"),
            "Give the benchmark a `build`, so that each side has its own.",
        ),
        Origin::Installed { .. } if benchmark.activate.is_some() => (
            format!("the {side} opened {path}, which its `activate` command did not replace"),
            "Make that command install its side's files even if others are there, as `pip install --force-reinstall` does.",
        ),
        Origin::Installed { .. } => (
            format!("the {side} opened {path}, which was installed from another checkout"),
            "Add `activate = \"pip install .\"` to the benchmark, or let its `build` make a venv in `{root}`.",
        ),
        Origin::Overwritten(_) => (
            format!(
                "the {side}'s build wrote {path}, outside its checkout, and that has been overwritten since"
            ),
            "Build into the checkout, as `{root}` in `env` allows, or move the step that installs to `activate`.",
        ),
    };
    let mut message = format!("both sides ran the same code: {cause}\n");
    if let Some(variable) = environment.variable_naming(&foreign.path) {
        message += &format!("The variable {variable} leads there. ");
    }
    message += fix;
    if !files::is_code(&foreign.path) || foreign.origin == Origin::BuiltBeforehand {
        message += " If the file is meant to be shared, list it in `[checkout] link`, or name it by `{head}` in `env`.";
    }
    message
}
