//! What one side's process runs of a benchmark have used, by origin.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::graph::{Activity, Graph, Input, ProcessIndex, ProductIndex, Role};
use super::origin::{Origin, Origins};
use super::packages::Package;
use super::{archives, kinds, stand_ins, toolchains};
use crate::measure::record::Kind;
use crate::model::Side;

/// A file that a process run used, and what that came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Provenance {
    pub used: PathBuf,
    /// The file that it was made from, or itself.
    pub source: PathBuf,
    /// What kind of command made it.
    pub maker: Option<Role>,
    /// Whether that command was the other side's, and left it outside the checkouts.
    pub is_handed_over: bool,
}

/// The uses of one process run, or of several.
#[derive(Debug, Default)]
pub struct Usage {
    /// The edited files whose own version reaches it.
    pub reached: BTreeSet<PathBuf>,
    /// The edited files of which it uses another version.
    pub foreign: BTreeMap<PathBuf, Provenance>,
    /// Code that the other side made with a `build` or an `activate` that this side does not have.
    pub foreign_build: Option<Provenance>,
    /// Code with no owner, by its path. That includes the system's, until the package manager has been asked.
    pub unowned: BTreeMap<PathBuf, Provenance>,
    /// The archives from which it has code, unless they are its own or a third party's.
    pub archives: BTreeSet<PathBuf>,
    /// The products in its checkout that it depends on.
    pub products: BTreeMap<PathBuf, ProductIndex>,
    /// The files in its checkout that it depends on, and that no recorded command wrote.
    pub found: BTreeSet<PathBuf>,
    /// The third-party packages and the shared libraries that it loaded.
    pub packages: BTreeMap<String, Rc<Package>>,
    pub libraries: BTreeSet<PathBuf>,
    /// All the shared libraries that it loaded and that no side made, whether a package lists them or not.
    pub unmade_libraries: BTreeSet<PathBuf>,
    /// For a file of its own, the one outside the checkouts in which the other side's work came into it.
    handovers: BTreeMap<PathBuf, (PathBuf, ProductIndex)>,
}

impl Usage {
    /// Traces a process run and its server. If `is_all_timed`, the figure is the time of all its processes.
    pub fn of(
        activities: &[Activity],
        is_all_timed: bool,
        side: Side,
        graph: &Graph,
        origins: &mut Origins,
    ) -> Self {
        let mut usage = Self::default();
        let mut users = Vec::new();
        for activity in activities {
            for process in activity.processes.clone() {
                let is_worker = runs_project_code(process, side, graph, origins);
                if is_worker {
                    usage.note_loaded(process, side, graph, origins);
                }
                // Any other is a bystander, unless one of these reads what it wrote.
                if is_worker || is_all_timed || activity.reporters.contains(&process) {
                    users.push(process);
                }
            }
        }
        let mut inputs = Vec::new();
        graph.trace(&users, |input| {
            inputs.push(input);
            let origin = origins.of(&input, side, graph);
            usage.note(&input, &origin, side, graph, origins);
            origin.has_history()
        });
        for (found, origin) in archives::with_code(&inputs, side, graph, origins) {
            usage.archives.insert(found.source.clone());
            if let Origin::Unowned | Origin::System = origin {
                usage.unowned.entry(found.source.clone()).or_insert(found);
            }
        }
        for process in users {
            let replaced = stand_ins::replaced_in(process, &usage.reached, side, graph, origins);
            usage.reached.retain(|edit| !replaced.contains(edit));
        }
        usage
    }

    fn note_loaded(
        &mut self,
        process: ProcessIndex,
        side: Side,
        graph: &Graph,
        origins: &mut Origins,
    ) {
        for input in graph
            .inputs_of(process)
            .filter(|it| it.kind == Kind::Map || kinds::is_named_as_code(it.path))
        {
            let origin = origins.of(&input, side, graph);
            if kinds::is_library(input.path)
                && matches!(origin, Origin::ThirdParty(_) | Origin::System)
            {
                self.unmade_libraries.insert(input.path.into());
            }
            match origin {
                Origin::ThirdParty(Some(package)) => {
                    _ = self.packages.insert(package.name.clone(), package)
                }
                _ if input.kind == Kind::Map
                    && kinds::is_library(input.path)
                    && !origins.is_in_cache(input.path) =>
                {
                    self.libraries.insert(input.path.into());
                }
                _ => {}
            }
        }
    }

    fn note(
        &mut self,
        input: &Input,
        origin: &Origin,
        side: Side,
        graph: &Graph,
        origins: &Origins,
    ) {
        let root = origins.trees.of(side).root;
        if let Some(product) = input.product
            && graph.maker(product).root != root
            && origin.has_history()
            && origins.trees.holder(input.path).is_none()
            && input.path.exists()
        {
            let entry = self.handovers.entry(input.through.into());
            entry.or_insert((input.path.into(), product));
        }
        let handover = self.handovers.get(input.through);
        let (used, product) = match handover {
            Some((file, product)) => (&**file, Some(*product)),
            None => (input.through, input.through_product),
        };
        let provenance = || Provenance {
            used: used.into(),
            source: input.path.into(),
            maker: product.map(|it| graph.maker(it).role),
            is_handed_over: handover.is_some(),
        };
        let is_code = || {
            let is_own_wheel = kinds::name_of(input.path).ends_with(".whl")
                && !origins.is_others_wheel(input.path);
            kinds::is_run(input) || is_own_wheel || kinds::is_code(input.path)
        };
        match origin {
            Origin::Edit { path, is_own: true } => _ = self.reached.insert(path.clone()),
            Origin::Edit { path, .. } if is_contagious(input, &root.join(path), origins) => {
                self.foreign.entry(path.clone()).or_insert_with(provenance);
            }
            Origin::Unowned | Origin::System
                if !self.unowned.contains_key(input.path) && is_code() =>
            {
                self.unowned.insert(input.path.into(), provenance());
            }
            _ => {}
        }
        if !origin.has_history() {
            return;
        }
        if origins.trees.holder(input.path) == Some(root) {
            match input.product {
                Some(product) => _ = self.products.insert(input.path.into(), product),
                None => _ = self.found.insert(input.path.into()),
            }
        }
        if let Some(maker) = input.product.map(|it| graph.maker(it))
            && maker.root != root
            && matches!(maker.role, Role::Build | Role::Activate)
            && !graph.has_run(maker.recipe, root)
            && is_code()
        {
            self.foreign_build.get_or_insert_with(provenance);
        }
    }

    /// Adds a later run's uses. A narrowed run uses less than a whole one, and that is no less evidence.
    pub fn extend(&mut self, later: Self) {
        self.reached.extend(later.reached);
        self.unowned.extend(later.unowned);
        self.products.extend(later.products);
        self.found.extend(later.found);
        self.packages.extend(later.packages);
        self.libraries.extend(later.libraries);
    }

    /// The code that has no owner, now that it matters.
    pub fn surely_unowned(&self) -> impl Iterator<Item = &Provenance> {
        self.unowned
            .values()
            .filter(|it| !toolchains::is_packaged(&it.source))
    }
}

/// Whether a process is more than one of the system's utilities at work on some data.
fn runs_project_code(
    process: ProcessIndex,
    side: Side,
    graph: &Graph,
    origins: &mut Origins,
) -> bool {
    let mut code = graph
        .inputs_of(process)
        .filter(|it| kinds::is_run(it) || kinds::is_imported(it));
    code.any(|input| match origins.of(&input, side, graph) {
        _ if input.kind == Kind::Start && is_scripted(input.path) => true,
        Origin::ThirdParty(Some(_)) => kinds::is_imported(&input),
        origin => origin.has_history(),
    })
}

/// An interpreter may have its program in its arguments. A shell's only starts other processes.
fn is_scripted(program: &Path) -> bool {
    kinds::is_interpreter(program) && !kinds::name_of(program).ends_with("sh")
}

/// Whether another side's version of an edited file counts against the run that depends on it. `own` is this side's version.
fn is_contagious(input: &Input, own: &Path, origins: &Origins) -> bool {
    if !kinds::is_code(input.path) && origins.trees.is_lent(input.path) {
        return false;
    }
    // A program's modules are among the inputs of all that it writes, so they count only where they
    // may be the very stuff of it: in a copy, or in code of which this side should have its own.
    let is_copy = input.through.file_name() == input.path.file_name();
    let is_in_code =
        || kinds::is_code(input.through) || archives::has_python_modules(input.through);
    !kinds::is_imported(input) || is_copy || own.exists() && is_in_code()
}
