//! What a check leaves for the next one to know of a cached checkout, or of a side's JIT folder:
//! which builds are done, what they read, and what their products were made from.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::contents::Fingerprint;
use super::graph::{Activity, Graph, ProductIndex};
use super::kinds;
use super::origin::Origins;
use crate::measure::capture::is_scratch;
use crate::measure::record::on_path;
use crate::measure::{Tree, Variables};
use crate::model::text::stable_hash;

/// Variables that tell one job or one shell from the next, and no build from another.
const OF_THE_JOB: [&str; 22] = [
    "GITHUB_",
    "RUNNER_",
    "ACTIONS_",
    "INPUT_",
    "CI_",
    "GITLAB_",
    "BUILDKITE",
    "JENKINS_",
    "BUILD_ID",
    "BUILD_NUMBER",
    "SLURM",
    "SSH_",
    "XDG_SESSION",
    "HOSTNAME",
    "OLDPWD",
    "SHLVL",
    "TERM",
    "TMUX",
    "TMPDIR",
    "COLUMNS",
    "LINES",
    "CUDA_VISIBLE_DEVICES",
];
/// Tools that put the names of their variables together, so that no file has them in full.
const OF_TOOLS: [&str; 6] = ["PIP_", "UV_", "CARGO_", "CMAKE_", "SKBUILD_", "CONDA_"];
/// The machine's state, which differs in each container and shapes no build.
const OF_THE_MACHINE: [&str; 6] = ["/proc", "/sys", "/dev", "/run", "/etc", "/var/run"];

/// A build that has succeeded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stamp {
    /// Its command, and the hash of each of its variables.
    text: String,
    variables: BTreeMap<String, u64>,
    /// Whether it fetched something, of which there may be a newer version by now.
    pub has_fetched: bool,
}

/// All that is kept. An empty file is an empty ledger, and one that is absent or damaged vouches for nothing.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The builds, by their recipes.
    pub stamps: BTreeMap<u64, Stamp>,
    /// The files that they looked for or read.
    inputs: BTreeMap<PathBuf, Fingerprint>,
    /// The programs that they ran, and that the `PATH` leads to.
    programs: BTreeSet<PathBuf>,
    /// The files of the checkout that they read, any of which may name a variable.
    own_inputs: BTreeSet<PathBuf>,
    /// What they wrote outside the checkout.
    outputs: BTreeMap<PathBuf, Fingerprint>,
    /// Set if the record cannot show what a build depends on. This says why.
    pub doubt: Option<String>,
    graph: Graph,
    products: Vec<(PathBuf, ProductIndex)>,
}

impl Ledger {
    /// Reads a ledger. Gives the reason if what it accounts for can no longer be used.
    pub fn open(file: &Path) -> Result<Self, String> {
        let unknown = || "nothing vouches for what an earlier check left there".to_owned();
        let bytes = fs::read(file).map_err(|_| unknown())?;
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let ledger: Self = serde_json::from_slice(&bytes).map_err(|_| unknown())?;
        if let Some(doubt) = ledger.doubt {
            return Err(doubt);
        }
        let mut files = ledger.inputs.iter().chain(&ledger.outputs);
        match files.find(|(path, then)| Fingerprint::of(path) != **then) {
            Some((path, _)) => Err(format!("{} has changed", path.display())),
            None => Ok(ledger),
        }
    }

    /// Hands what is known of its products over to the graph of this check, and gives their paths.
    pub fn move_products_to(&mut self, graph: &mut Graph) -> impl Iterator<Item = &PathBuf> {
        graph.absorb(std::mem::take(&mut self.graph), &self.products);
        self.products.iter().map(|(path, _)| path)
    }

    /// Why an earlier build cannot stand for one with these variables, if it cannot.
    pub fn objection(&self, stamp: &Stamp, variables: &Variables, dir: &Path) -> Option<String> {
        let search_path = variables
            .get(OsStr::new("PATH"))
            .cloned()
            .unwrap_or_default();
        for program in &self.programs {
            let now = on_path(program.file_name()?.as_ref(), &search_path, dir);
            if let Some(other) = now.filter(|it| it != program && !it.starts_with(dir)) {
                return Some(format!(
                    "{} has taken the place of {}",
                    other.display(),
                    program.display()
                ));
            }
        }
        let now = hashed(variables);
        let names = BTreeSet::from_iter(now.keys().chain(stamp.variables.keys()));
        let changed: Vec<_> = names
            .into_iter()
            .filter(|it| now.get(*it) != stamp.variables.get(*it))
            .collect();
        let name = self.first_named(&changed, &stamp.text)?;
        Some(format!("the variable {name} has changed"))
    }

    /// make, shells and Python take in all their variables at once. So one counts as read if the
    /// command, or any file or program that the build used, has its name.
    fn first_named(&self, names: &[&String], command: &str) -> Option<String> {
        if let Some(name) = names
            .iter()
            .find(|name| OF_TOOLS.iter().any(|it| name.starts_with(it)))
        {
            return Some((*name).clone());
        }
        let escaped: Vec<_> = names.iter().map(|it| regex::escape(it)).collect();
        let pattern = format!(r"(?-u:\b)({})(?-u:\b)", escaped.join("|"));
        let pattern = regex::bytes::Regex::new(&pattern)
            .ok()
            .filter(|_| !names.is_empty())?;
        let is_text_or_code = |path: &&PathBuf| {
            path.metadata().is_ok_and(|it| it.len() < 1 << 20) || kinds::is_code(path)
        };
        let files = self
            .own_inputs
            .iter()
            .chain(self.inputs.keys())
            .filter(is_text_or_code);
        let mut texts = [command.into()].into_iter().chain(files.flat_map(fs::read));
        texts.find_map(|text: Vec<u8>| {
            Some(String::from_utf8_lossy(pattern.find(&text)?.as_bytes()).into())
        })
    }

    /// Notes that a build has succeeded.
    pub fn stamp(&mut self, recipe: u64, text: &str, variables: &Variables, has_fetched: bool) {
        let stamp = Stamp {
            text: text.into(),
            variables: hashed(variables),
            has_fetched,
        };
        self.stamps.insert(recipe, stamp);
    }

    /// Notes what a step in a cached checkout read and wrote, before any other command can change that.
    pub fn add_step(
        &mut self,
        activity: &Activity,
        variables: &Variables,
        tree: &Tree,
        graph: &Graph,
        origins: &Origins,
    ) {
        let used = activity
            .processes
            .clone()
            .flat_map(|it| graph.inputs_of(it));
        let paths = used
            .map(|it| it.path)
            .chain(activity.lookups.iter().map(|it| &**it));
        let is_incidental = |path: &Path| {
            path.is_relative()
                || OF_THE_MACHINE.iter().any(|it| path.starts_with(it))
                || path
                    .iter()
                    .any(|part| part == ".git" || part == "__pycache__")
                || origins.is_in_cache(path)
                || is_scratch(path)
        };
        let (search_path, dir) = (
            variables
                .get(OsStr::new("PATH"))
                .cloned()
                .unwrap_or_default(),
            tree.dir(),
        );
        let folders: Vec<_> = std::env::split_paths(&search_path).collect();
        for path in BTreeSet::from_iter(paths)
            .into_iter()
            .filter(|it| !is_incidental(it))
        {
            if let Ok(inner) = path.strip_prefix(tree.root) {
                // A build that reads linked files may also have listed their folder.
                if tree
                    .links
                    .binary_search_by(|it| it.as_path().cmp(inner))
                    .is_ok()
                {
                    self.add_input(&tree.list_of_links);
                }
                self.own_inputs.extend(path.is_file().then(|| path.into()));
            } else if graph
                .product_at(path)
                .is_none_or(|it| graph.maker(it).root != tree.root)
            {
                self.add_input(path);
                if folders.iter().any(|it| Some(&**it) == path.parent())
                    && on_path(kinds::name_of(path).as_ref(), &search_path, &dir).as_deref()
                        == Some(path)
                {
                    self.programs.insert(path.into());
                }
            }
        }
        for path in activity
            .written
            .iter()
            .filter(|it| !is_incidental(it) && !it.starts_with(tree.root) && it.exists())
        {
            self.outputs.insert(path.clone(), Fingerprint::of(path));
        }
    }

    fn add_input(&mut self, path: &Path) {
        self.inputs
            .entry(path.into())
            .or_insert_with(|| Fingerprint::of(path));
    }

    /// Writes the ledger for the files in `folder`. `used` are the files outside it that process runs have opened.
    pub fn save(
        mut self,
        file: &Path,
        folder: &Path,
        tree: &Tree,
        used: &BTreeSet<PathBuf>,
        graph: &Graph,
        origins: &mut Origins,
    ) {
        // The project's own install, and the state that tools keep, change with every build of either side.
        let mut is_install = |path: &Path| {
            let owner = origins.packages.owner(path);
            owner.is_some_and(|(package, _)| origins.is_project(&package))
        };
        self.inputs.retain(|path, _| {
            !is_install(path) && (graph.product_at(path).is_none() || kinds::is_code(path))
        });
        self.outputs
            .retain(|path, _| !is_install(path) && (kinds::is_code(path) || used.contains(path)));

        let is_searched = |entry: &walkdir::DirEntry| entry.file_name() != "__pycache__";
        let files = WalkDir::new(folder)
            .into_iter()
            .filter_entry(is_searched)
            .flatten();
        let files = files
            .filter(|it| it.file_type().is_file())
            .map(walkdir::DirEntry::into_path);
        let is_own = |product: &ProductIndex| graph.maker(*product).root == tree.root;
        let with_product =
            |path: PathBuf| graph.product_at(&path).filter(is_own).map(|it| (path, it));
        let products: Vec<_> = files
            .chain(self.outputs.keys().cloned())
            .filter_map(with_product)
            .collect();

        // A JIT compiler that keys its cache by name may not notice a new header or compiler.
        for (_, product) in products
            .iter()
            .filter(|(path, _)| path.starts_with(&tree.jit) && kinds::is_library(path))
        {
            graph.trace_product(*product, |input| {
                if input.product.is_none()
                    && (kinds::is_compiled_source(input.path)
                        || kinds::is_run(&input) && !kinds::is_imported(&input))
                {
                    self.add_input(input.path);
                }
                true
            });
        }
        (self.graph, self.products) = graph.extract(&products);
        if let Ok(bytes) = serde_json::to_vec(&self) {
            fs::write(file, bytes).ok();
        }
    }
}

/// Only hashes are kept, since a value may be a secret.
fn hashed(variables: &Variables) -> BTreeMap<String, u64> {
    let all = variables.iter().map(|(name, value)| {
        (
            name.to_string_lossy().into_owned(),
            stable_hash(value.as_bytes()),
        )
    });
    all.filter(|(name, _)| name != "_" && !OF_THE_JOB.iter().any(|it| name.starts_with(it)))
        .collect()
}
