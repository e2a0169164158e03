//! Gives each file that a side uses its origin.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::graph::{Graph, Input, ProductIndex};
use super::packages::{Package, Packages};
use super::{contents, kinds, toolchains};
use crate::measure::Trees;
use crate::measure::capture::is_scratch;
use crate::model::{Pin, Side};

/// Whose a file is, to the side that uses it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// It is tracked in the side's checkout, or was made there. A product is also as good as its inputs.
    Own,
    /// It is a version of this edited file, and the side's own or not.
    Edit { path: PathBuf, is_own: bool },
    /// It belongs to a toolchain, a package or a cache that is keyed by content.
    ThirdParty(Option<Rc<Package>>),
    /// It lies among the system's files, and is third-party if the package manager knows it.
    System,
    /// It is meant for both sides.
    Shared,
    /// Nothing ties it to this side.
    Unowned,
}

impl Origin {
    /// Whether it matters what such a file was made from.
    pub fn has_history(&self) -> bool {
        matches!(self, Self::Own | Self::Edit { .. } | Self::Unowned)
    }
}

/// Finds origins, and remembers them.
pub struct Origins<'a> {
    pub trees: Trees<'a>,
    pub packages: Packages,
    /// The folders of the caches that are keyed by content.
    pub caches: Vec<PathBuf>,
    shared: Vec<PathBuf>,
    toolchains: HashMap<PathBuf, bool>,
    known: HashMap<PathBuf, Vec<(Side, Option<ProductIndex>, Origin)>>,
}

impl<'a> Origins<'a> {
    pub fn new(trees: Trees<'a>) -> Self {
        let mut shared = Vec::new();
        for item in &trees.working_tree.plan.shared {
            let item = match (Path::new(item).strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => item.into(),
            };
            // A relative path is meant in each checkout, and an absolute one replaces the checkout's.
            for path in trees.roots().into_iter().map(|root| root.join(&item)) {
                shared.push(path.canonicalize().unwrap_or(path));
            }
        }
        Self {
            packages: Packages::new(&trees.edits.tracked),
            trees,
            caches: Vec::new(),
            shared,
            toolchains: HashMap::new(),
            known: HashMap::new(),
        }
    }

    /// Call this when a command may have installed something.
    pub fn forget(&mut self) {
        self.packages.forget();
        self.known.clear();
    }

    /// A folder such as `/opt` may hold a checkout too, which is never what the config means.
    pub fn is_shared(&self, path: &Path) -> bool {
        let root = self.trees.holder(path).unwrap_or(Path::new("/"));
        let mut shared = self.shared.iter();
        shared.any(|it| path.starts_with(it) && it.starts_with(root))
    }

    pub fn is_in_cache(&self, path: &Path) -> bool {
        self.caches.iter().any(|cache| path.starts_with(cache))
    }

    pub fn of(&mut self, input: &Input, side: Side, graph: &Graph) -> Origin {
        let mut known = self.known.get(input.path).into_iter().flatten();
        if let Some((.., origin)) = known.find(|it| (it.0, it.1) == (side, input.product)) {
            return origin.clone();
        }
        let origin = self.find(input.path, input.product, side, graph);
        let known = self.known.entry(input.path.into()).or_default();
        known.push((side, input.product, origin.clone()));
        origin
    }

    fn find(
        &mut self,
        path: &Path,
        product: Option<ProductIndex>,
        side: Side,
        graph: &Graph,
    ) -> Origin {
        let root = self.trees.of(side).root;
        let is_made_here = product.is_some_and(|it| graph.maker(it).root == root);
        if self.is_shared(path) {
            return Origin::Shared;
        }
        // An installer reads the lists of the install that it replaces, and takes no code from them.
        if ["/proc", "/sys"].iter().any(|it| path.starts_with(it))
            || path
                .parent()
                .is_some_and(|it| kinds::name_of(it).ends_with(".dist-info"))
            || is_scratch(path) && product.is_none()
        {
            return Origin::ThirdParty(None);
        }
        if let Some(edit) = self.edit_in_checkout(path, side) {
            return edit;
        }
        if let Some((package, size)) = self.packages.owner(path) {
            let is_patched = product.is_some()
                && size.is_some_and(|size| path.metadata().is_ok_and(|it| it.len() != size));
            if !self.is_project(&package) && !is_patched {
                return Origin::ThirdParty(Some(package));
            }
            if package.is_editable && !kinds::is_library(path) {
                return Origin::ThirdParty(None);
            }
            // Whoever installs a release of the project has not built it.
            if package.source.is_none()
                && !is_patched
                && kinds::name_of(&package.metadata).ends_with(".dist-info")
                && product.is_some_and(|it| !self.is_from_own_wheel(it, side, graph))
            {
                return Origin::Unowned;
            }
        } else if self.is_in_cache(path) && !is_made_here
            || is_gone_package(path)
            || product.is_none() && !self.is_own_place(path, side) && self.is_of_toolchain(path)
        {
            return Origin::ThirdParty(None);
        } else if product.is_none()
            && toolchains::is_in_system(path)
            && self.trees.holder(path).is_none()
        {
            return self.copy_of_edit(path, side).unwrap_or(Origin::System);
        }
        match product {
            Some(product) if graph.product(product).is_guess && !is_made_here => Origin::Unowned,
            Some(_) => Origin::Own,
            None => self.of_source(path, side),
        }
    }

    /// Whether an installer had a wheel of the project that another process of this side built.
    fn is_from_own_wheel(&self, product: ProductIndex, side: Side, graph: &Graph) -> bool {
        let (installers, root) = (graph.lineage(product), self.trees.of(side).root);
        let is_built =
            |wheel| graph.maker(wheel).root == root && graph.lineage(wheel) != installers;
        let mut inputs = installers.iter().flat_map(|it| graph.inputs_of(*it));
        inputs.any(|input| {
            input.product.is_some_and(is_built)
                && kinds::name_of(input.path).ends_with(".whl")
                && !self.is_others_wheel(input.path)
        })
    }

    /// The origin of a file that no recorded command wrote, and that is not third-party.
    fn of_source(&self, path: &Path, side: Side) -> Origin {
        let tree = self.trees.of(side);
        // A link to the file is no copy of this side's own.
        let own = self.trees.counterpart(path, tree);
        let own = own.filter(|own| own.canonicalize().is_ok_and(|it| it.starts_with(tree.root)));
        // A file that has gone since was some command's temporary one.
        if self.is_own_place(path, side)
            || own.is_some_and(|own| contents::are_equal(path, &own))
            || !path.exists()
        {
            return Origin::Own;
        }
        let is_original = |it: &PathBuf| {
            it.file_name() == path.file_name() && contents::are_equal(&tree.root.join(it), path)
        };
        match self.copy_of_edit(path, side) {
            // The other side takes what lies in its checkout for its own too, so both may be running it.
            Some(Origin::Edit { is_own: true, .. }) if self.trees.holder(path).is_some() => {
                Origin::Unowned
            }
            Some(edit) => edit,
            None if kinds::is_source(path) && self.trees.edits.tracked.iter().any(is_original) => {
                Origin::Own
            }
            None => Origin::Unowned,
        }
    }

    fn is_own_place(&self, path: &Path, side: Side) -> bool {
        let tree = self.trees.of(side);
        self.trees.holder(path) == Some(tree.root)
            || tree.own_folders().any(|it| path.starts_with(it))
    }

    /// Whether a package is an install of this project, or of a part of its repository.
    pub fn is_project(&self, package: &Package) -> bool {
        self.trees.edits.project_names.contains(&package.name)
            || package.mirrors_repository
            || package
                .source
                .as_ref()
                .is_some_and(|it| self.trees.holder(it).is_some() && !self.is_others_wheel(it))
    }

    /// Whether a file is a wheel, and not this project's.
    pub fn is_others_wheel(&self, path: &Path) -> bool {
        let name = kinds::name_of(path);
        let package = name.split('-').next().unwrap_or_default();
        name.ends_with(".whl")
            && !self
                .trees
                .edits
                .project_names
                .contains(&Pin::normalised(package))
    }

    fn edit_in_checkout(&self, path: &Path, side: Side) -> Option<Origin> {
        let edit = path.strip_prefix(self.trees.holder(path)?).ok()?;
        let edits = &self.trees.edits;
        let own = self.trees.of(side).root.join(edit);
        (edits.files.contains(edit) || edits.untracked.contains(edit)).then(|| Origin::Edit {
            path: edit.into(),
            is_own: own == path || contents::are_equal(&own, path),
        })
    }

    /// An earlier step may have copied either version of an edited file anywhere.
    fn copy_of_edit(&self, path: &Path, side: Side) -> Option<Origin> {
        let edits = self.trees.edits.files.iter();
        let mut namesakes =
            edits.filter(|it| it.file_name() == path.file_name() && !kinds::is_document(it));
        namesakes.find_map(|edit| {
            let is_copy_of = |side| contents::are_equal(&self.trees.of(side).root.join(edit), path);
            let is_telling = path.metadata().is_ok_and(|it| it.len() > 0);
            (is_telling && (is_copy_of(side) || is_copy_of(side.other()))).then(|| Origin::Edit {
                path: edit.clone(),
                is_own: is_copy_of(side),
            })
        })
    }

    fn is_of_toolchain(&mut self, path: &Path) -> bool {
        // A checkout may lie within a toolchain's folder, and a folder of packages within Python's.
        let limit = self.trees.holder(path);
        let is_inside =
            |it: &&Path| Some(*it) != limit && !kinds::name_of(it).ends_with("-packages");
        toolchains::is_tool(path)
            || path
                .ancestors()
                .skip(1)
                .take_while(is_inside)
                .any(|folder| {
                    let known = self.toolchains.entry(folder.into());
                    *known.or_insert_with(|| toolchains::is_toolchain(folder))
                })
    }
}

/// pip and uv build a package in an environment that they then delete, with its lists.
fn is_gone_package(path: &Path) -> bool {
    path.iter().any(|part| part == "site-packages") && !path.exists()
}
