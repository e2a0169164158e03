//! Finds the installed package that a file belongs to, from the lists that pip, uv and conda keep.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Deserialize;

use super::kinds::name_of;
use crate::model::{LoadedPackage, Pin};
use crate::paths::matching;

/// A Python distribution or a conda package, as it is installed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Package {
    /// Its name, as [`Pin::normalised`] gives it.
    pub name: String,
    pub version: String,
    /// The commit that it was built from, if it was installed from a repository.
    pub commit: Option<String>,
    /// The folder or the archive that it was installed from, unless it came from an index.
    pub source: Option<PathBuf>,
    /// Whether its files only point to its sources.
    pub is_editable: bool,
    /// Whether most of its modules have namesakes in the repository.
    pub mirrors_repository: bool,
    /// The file or the folder that describes it.
    pub metadata: PathBuf,
}

impl Package {
    /// What a report says of it. It has a home only if it lies within the checkout at `root`.
    pub fn as_loaded(&self, root: &Path) -> LoadedPackage {
        let inner = self.metadata.strip_prefix(root).ok();
        let home = inner.and_then(|it| environment_of(it).or(it.parent()));
        LoadedPackage {
            name: self.name.clone(),
            version: self.version.clone(),
            home: home.map(|it| it.file_name().unwrap_or_default().to_string_lossy().into()),
        }
    }
}

/// The environment that holds a path, as `.venv` holds `.venv/lib/python3.12/site-packages`.
fn environment_of(path: &Path) -> Option<&Path> {
    let is_lib = |it: &&Path| it.ends_with("lib") || it.ends_with("lib64");
    path.ancestors().skip(1).find(is_lib)?.parent()
}

/// The packages in one folder, by their files. Each file has its size, if that is on record.
#[derive(Default)]
struct Index {
    files: HashMap<PathBuf, (Rc<Package>, Option<u64>)>,
    by_name: HashMap<String, Rc<Package>>,
}

/// The indexes of the folders that have been asked about.
pub struct Packages {
    /// `None` for a folder that holds no packages.
    indexes: HashMap<PathBuf, Option<Rc<Index>>>,
    /// Each tracked module's path from each of its folders on, as in `engine/ops.py` for `src/engine/ops.py`.
    modules: HashSet<PathBuf>,
}

impl Packages {
    pub fn new(tracked: &[PathBuf]) -> Self {
        let mut modules = HashSet::new();
        for path in tracked.iter().filter(|it| is_telling_module(it)) {
            let parts: Vec<_> = path.iter().collect();
            modules.extend((0..parts.len() - 1).map(|start| PathBuf::from_iter(&parts[start..])));
        }
        Self {
            indexes: HashMap::new(),
            modules,
        }
    }

    /// Call this when packages may have been installed.
    pub fn forget(&mut self) {
        self.indexes.clear();
    }

    /// The package that lists a file, with the size that it gives for it.
    pub fn owner(&mut self, file: &Path) -> Option<(Rc<Package>, Option<u64>)> {
        // A distribution's programs lie outside its folder of packages.
        let prefix = file
            .parent()
            .filter(|it| it.ends_with("bin"))
            .and_then(Path::parent);
        let sites = prefix
            .into_iter()
            .flat_map(|it| matching(it, "lib*/python3*/*-packages"));
        for folder in sites.chain(file.ancestors().skip(1).map(PathBuf::from)) {
            if let Some(index) = self.index(&folder) {
                // Debian and `setup.py install` list only the top-level names.
                let mut names = file
                    .ancestors()
                    .take_while(|it| *it == file || it.starts_with(&folder));
                if let Some(found) = names.find_map(|it| index.files.get(it)) {
                    return Some(found.clone());
                }
            }
        }
        None
    }

    /// The package of this name that is installed beside another.
    pub fn beside(&mut self, other: &Package, name: &str) -> Option<Rc<Package>> {
        let folder = other.metadata.parent()?;
        let folder = folder
            .parent()
            .filter(|_| folder.ends_with("conda-meta"))
            .unwrap_or(folder);
        self.index(folder)?.by_name.get(name).cloned()
    }

    fn index(&mut self, folder: &Path) -> Option<Rc<Index>> {
        if !self.indexes.contains_key(folder) {
            let index = self.read_index(folder);
            let index = (!index.files.is_empty()).then(|| Rc::new(index));
            self.indexes.insert(folder.into(), index);
        }
        self.indexes[folder].clone()
    }

    fn read_index(&self, folder: &Path) -> Index {
        let mut index = Index::default();
        // An `.egg-info` elsewhere lies among a project's sources.
        let old_style =
            matching(folder, "*.egg-info").filter(|_| name_of(folder).ends_with("-packages"));
        let distributions = matching(folder, "*.dist-info")
            .chain(old_style)
            .filter_map(distribution);
        let of_conda = matching(folder, "conda-meta/*.json").filter_map(conda_package);
        for (mut package, files) in distributions.chain(of_conda) {
            let modules: Vec<_> = files
                .iter()
                .map(|(path, _)| path)
                .filter(|it| is_telling_module(it))
                .collect();
            let namesakes = modules
                .iter()
                .filter(|it| self.modules.contains(**it))
                .count();
            package.mirrors_repository = 2 * namesakes > modules.len();
            let package = Rc::new(package);
            for (path, size) in files {
                let mut file = folder.to_owned();
                for part in &path {
                    if part == ".." {
                        _ = file.pop()
                    } else {
                        file.push(part)
                    }
                }
                index.files.insert(file, (package.clone(), size));
            }
            index.by_name.insert(package.name.clone(), package);
        }
        index
    }
}

/// Any two packages may have an `__init__.py`, or a lone module of the same name.
fn is_telling_module(path: &Path) -> bool {
    let name = name_of(path);
    name.ends_with(".py") && name != "__init__.py" && path.components().count() > 1
}

/// A package with its files, by their paths from its folder, and their sizes.
type Listed = (Package, Vec<(PathBuf, Option<u64>)>);

/// A distribution's `direct_url.json`, which PEP 610 describes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DirectUrl {
    url: String,
    dir_info: HashMap<String, bool>,
    vcs_info: HashMap<String, String>,
}

fn distribution(metadata: PathBuf) -> Option<Listed> {
    let mut parts = metadata.file_stem()?.to_str()?.split('-');
    let (name, version) = (
        Pin::normalised(parts.next()?),
        parts.next().unwrap_or_default().into(),
    );
    let read = |name| fs::read_to_string(metadata.join(name));
    let mut files = Vec::new();
    match read("RECORD") {
        Ok(record) => {
            for line in record.lines() {
                if let [size, _hash, path] = line.rsplitn(3, ',').collect::<Vec<_>>()[..]
                    && !path.ends_with(".pyc")
                {
                    files.push((path.trim_matches('"').into(), size.parse().ok()));
                }
            }
        }
        Err(_) => {
            let names = read("top_level.txt").unwrap_or(name.replace('-', "_"));
            files.extend(
                names
                    .lines()
                    .flat_map(|it| [it.into(), format!("{it}.py").into()])
                    .map(|it| (it, None)),
            );
        }
    }
    files.push((metadata.file_name()?.into(), None));
    let mut origin: DirectUrl =
        serde_json::from_str(&read("direct_url.json").unwrap_or_default()).unwrap_or_default();
    let source = origin.url.strip_prefix("file://");
    let package = Package {
        name,
        version,
        commit: origin.vcs_info.remove("commit_id"),
        source: source.map(|it| {
            PathBuf::from(&*percent_encoding::percent_decode_str(it).decode_utf8_lossy())
        }),
        is_editable: origin.dir_info.get("editable") == Some(&true),
        mirrors_repository: false,
        metadata,
    };
    Some((package, files))
}

fn conda_package(metadata: PathBuf) -> Option<Listed> {
    #[derive(Deserialize)]
    struct Listing {
        name: String,
        version: String,
        files: Vec<PathBuf>,
    }
    let listing: Listing = serde_json::from_slice(&fs::read(&metadata).ok()?).ok()?;
    let package = Package {
        name: Pin::normalised(&listing.name),
        version: listing.version,
        metadata,
        ..Package::default()
    };
    Some((
        package,
        listing.files.into_iter().map(|it| (it, None)).collect(),
    ))
}
