//! The variables that a side's builds and commands get.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::{named_paths, python};
use crate::measure::caches;
use crate::measure::trees::{TARGET_FOLDERS, Tree, Trees};
use crate::measure::{Variables, secrets};
use crate::model::Side;
use crate::plan::{Benchmark, Part, Template};

/// Lists of folders in which programs look for code. Putting a side's own folder first is always
/// safe: whatever is not there is still found where it was before.
const SEARCH_PATHS: [&str; 12] = [
    "PATH",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "CMAKE_PREFIX_PATH",
    "PKG_CONFIG_PATH",
    "CLASSPATH",
    "NODE_PATH",
    "JULIA_LOAD_PATH",
];

/// All variables of a child, without the CI job's secrets.
#[derive(Debug, Clone, Default)]
pub struct Environment {
    pub variables: Variables,
    /// The folders of installed packages of the Pythons that the benchmark may run.
    pub site_packages: Vec<PathBuf>,
}

impl Environment {
    /// This process's variables, pointed at `tree` where they name another checkout, and then the config's.
    pub fn new(trees: &Trees, tree: &Tree, side: Side, benchmark: &Benchmark) -> Self {
        let mut environment = Self {
            variables: secrets::public_variables(),
            site_packages: Vec::new(),
        };
        let subtype = trees
            .subtype
            .as_ref()
            .map_or("", |subtype| subtype.as_str());
        environment.set("PWD", tree.dir());
        environment.set("PERF_GATE_ROOT", tree.root);
        environment.set("PERF_GATE_HEAD_ROOT", trees.working_tree.root);
        environment.set("PERF_GATE_SIDE", side.to_string());
        environment.set("PERF_GATE_SUBTYPE", subtype);
        // Lazy loading makes first launches slow, and can deadlock a benchmark that blocks a stream.
        environment
            .variables
            .entry("CUDA_MODULE_LOADING".into())
            .or_insert("EAGER".into());
        if let Ok(program) = env::current_exe() {
            environment.set("PERF_GATE", program);
        }

        let is_paired = trees.base.is_some();
        if is_paired {
            environment.redirect_search_paths(trees, tree);
            for (name, folder) in caches::KEYED_BY_NAME {
                environment.set(name, tree.jit.join(folder));
            }
        }
        if tree.root != trees.working_tree.root {
            environment.redirect_target_folders(trees, tree, benchmark);
        }
        for table in [&tree.plan.env, &benchmark.env] {
            let values: Vec<_> = table
                .values()
                .map(|value| environment.fill_in(value))
                .collect();
            environment
                .variables
                .extend(table.keys().map(OsString::from).zip(values));
        }
        if is_paired {
            let named = named_paths::of(benchmark, &tree.dir(), &environment.variables);
            environment.site_packages = python::site_packages(&environment.variables, &named);
            // With `activate`, the user has said how a side's package gets installed.
            if benchmark.activate.is_none() {
                environment.redirect_editable_installs(trees, tree);
            }
        }
        environment
    }

    /// The value of a variable.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(name.into(), value.into());
    }

    fn folders(&self, name: &str) -> Vec<PathBuf> {
        self.get(name)
            .filter(|list| !list.is_empty())
            .map(|list| env::split_paths(list).collect())
            .unwrap_or_default()
    }

    fn set_folders(&mut self, name: &str, folders: Vec<PathBuf>) {
        if folders != self.folders(name)
            && let Ok(list) = env::join_paths(folders)
        {
            self.set(name, list);
        }
    }

    fn redirect_search_paths(&mut self, trees: &Trees, tree: &Tree) {
        for name in SEARCH_PATHS {
            let mut folders = Vec::new();
            for folder in self.folders(name) {
                folders.extend(trees.counterpart(&folder, tree));
                folders.push(folder);
            }
            self.set_folders(name, folders);
        }
    }

    fn redirect_target_folders(&mut self, trees: &Trees, tree: &Tree, benchmark: &Benchmark) {
        for name in TARGET_FOLDERS {
            let Some(target) = self.get(name).map(PathBuf::from) else {
                continue;
            };
            // A command that spells the folder out would not follow. The record shows that case.
            let spelt_out = || named_paths::of(benchmark, &tree.dir(), &BTreeMap::new());
            if target.is_absolute() && !spelt_out().iter().any(|path| path.starts_with(&target)) {
                self.set(
                    name,
                    trees
                        .counterpart(&target, tree)
                        .unwrap_or(tree.root.join("target")),
                );
            }
        }
    }

    /// An editable install names one checkout's source folder. `PYTHONPATH` outranks it.
    fn redirect_editable_installs(&mut self, trees: &Trees, tree: &Tree) {
        let mut folders = self.folders("PYTHONPATH");
        for source in self
            .site_packages
            .iter()
            .flat_map(|site| python::editable_sources(site))
        {
            if let Some(own) = trees.counterpart(&source, tree)
                && !folders.contains(&own)
            {
                folders.push(own);
            }
        }
        self.set_folders("PYTHONPATH", folders);
    }

    fn fill_in(&self, template: &Template) -> OsString {
        let mut value = OsString::new();
        let mut has_unset = false;
        for part in template.parts() {
            let name = match part {
                Part::Text(text) => {
                    value.push(text);
                    continue;
                }
                Part::Root => "PERF_GATE_ROOT",
                Part::Head => "PERF_GATE_HEAD_ROOT",
                Part::Side => "PERF_GATE_SIDE",
                Part::Subtype => "PERF_GATE_SUBTYPE",
                Part::Variable(name) => name,
            };
            has_unset |= self.get(name).is_none_or(OsStr::is_empty);
            value.push(self.get(name).unwrap_or_default());
        }
        // An empty variable would leave an empty item in a search path, which means the current folder.
        match value.to_str() {
            Some(text) if has_unset => text.trim_matches(':').into(),
            _ => value,
        }
    }
}
