//! Why a benchmark's two sides cannot be compared, and the lines that cure it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::graph::Role;
use super::namesakes::Bypass;
use super::origin::Origins;
use super::pins::Contradiction;
use super::servers::Address;
use super::usage::Provenance;
use super::{kinds, toolchains};
use crate::measure::Variables;
use crate::model::Side;
use crate::plan::Benchmark;

/// Something that a process run depends on, and that belongs to no side.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unowned {
    Code(Provenance),
    /// It was listening before this side's commands ran.
    Server(Address),
    /// No recording can see into this program.
    Unrecorded(PathBuf),
}

/// Writes the refusals of one side of a benchmark.
pub struct Refusal<'r, 'a> {
    pub side: Side,
    pub benchmark: &'r Benchmark,
    /// The variables of its commands.
    pub variables: &'r Variables,
    pub origins: &'r mut Origins<'a>,
}

const SAME_CODE: &str = "both sides ran the same code";
const MAYBE_SAME_CODE: &str = "both sides may have run the same code";

/// A TOML string. JSON's escapes are among TOML's.
fn quoted(text: impl AsRef<OsStr>) -> String {
    serde_json::Value::from(text.as_ref().to_string_lossy()).to_string()
}

fn paste(advice: &str, lines: &str) -> String {
    format!("{advice}\n    {}", lines.replace('\n', "\n    "))
}

/// The installer of the environment that holds a file. One that uv has made has no pip.
fn pip_for(file: &Path) -> &'static str {
    let mut settings = file
        .ancestors()
        .flat_map(|it| fs::read_to_string(it.join("pyvenv.cfg")));
    if settings.any(|it| it.contains("\nuv = ")) {
        "uv pip"
    } else {
        "pip"
    }
}

/// The prefix that holds a file in its `bin`, `lib` or `include`, unless many packages share that.
fn prefix_of(file: &Path) -> Option<&Path> {
    let is_part = |it: &&Path| matches!(kinds::name_of(it), "bin" | "lib" | "lib64" | "include");
    let prefix = file.ancestors().find(is_part)?.parent()?;
    (!toolchains::is_common_prefix(prefix)).then_some(prefix)
}

fn described(Provenance { used, source, .. }: &Provenance) -> String {
    match used == source {
        true => used.display().to_string(),
        false => format!(
            "{}, which was made from {}",
            used.display(),
            source.display()
        ),
    }
}

impl Refusal<'_, '_> {
    /// The side used another version of an edited file, and nothing of its own.
    pub fn foreign(&mut self, edit: &Path, found: &Provenance) -> String {
        let (side, other) = (self.side, self.side.other());
        let cause = format!(
            "{SAME_CODE}: the {side} used {}, the {other}'s version of {}, and nothing of its own",
            described(found),
            edit.display()
        );
        let mut parts = vec![cause, self.cure(found)];
        if !kinds::is_code(&found.source) {
            parts.push(self.sharing(&found.source));
        }
        parts.join("\n")
    }

    /// The side used code from the other side's `build` or `activate`, which differs from its own.
    pub fn foreign_build(&mut self, found: &Provenance) -> String {
        let (side, other) = (self.side, self.side.other());
        let cause = format!(
            "{SAME_CODE}: the {side} used {}, which the {other} made with other settings",
            described(found)
        );
        [cause, self.cure(found)].join("\n")
    }

    /// The side depends on something unowned, and nothing shows that an edit is not hidden in it.
    pub fn unowned(&mut self, unowned: &Unowned, edit: &Path) -> String {
        let (what, cure, item) = match unowned {
            Unowned::Code(found) => (
                format!("used {}, which is neither its own nor a third party's", described(found)),
                self.cure(found),
                self.sharing(&found.source),
            ),
            Unowned::Server(address) => (
                format!("connected to {address}, where a server was already up"),
                self.service(address),
                self.sharing(address.to_string().as_ref()),
            ),
            Unowned::Unrecorded(program) => (
                format!("ran {}, which cannot be recorded here", program.display()),
                "Move that step to `build`, to `activate` or to a [[service]], where it needs no record.".into(),
                self.sharing(program),
            ),
        };
        let (side, edit) = (self.side, edit.display());
        format!(
            "{MAYBE_SAME_CODE}: the edit to {edit} does not reach this benchmark, and the {side} {what}\n{cure}\n{item}"
        )
    }

    /// The side built a library from an edited file, and loaded another of that name.
    pub fn bypassed(&self, Bypass { loaded, own, edit }: &Bypass) -> String {
        let root = self.origins.trees.of(self.side).root;
        let folder = own.parent().and_then(|it| it.strip_prefix(root).ok());
        let folder = Path::new("{root}").join(folder.unwrap_or(own));
        let value = format!("{}:{{env:LD_LIBRARY_PATH}}", folder.display());
        format!(
            "{SAME_CODE}: the {} loaded {} in place of its own {}, so the edit to {} does not reach this benchmark\n{}\n{}",
            self.side,
            loaded.display(),
            own.display(),
            edit.display(),
            paste(
                "Put each side's library first:",
                &format!("[env]\nLD_LIBRARY_PATH = {}", quoted(value))
            ),
            self.sharing(loaded)
        )
    }

    /// The clients of a service talked to a server that it did not start.
    pub fn usurped(&self, address: &Address) -> String {
        let service = self.benchmark.service.as_ref().map_or("", |it| &it.name);
        format!(
            "its service {service} does not own {address}, where another server was already up\n\
             Stop that server, or let perf-gate choose a free port: write {{port}} in `start` and in the benchmark's command."
        )
    }

    pub fn contradiction(&self, Contradiction { side, pin, package }: &Contradiction) -> String {
        let file = pin.file.display();
        let (pip, name) = (pip_for(&package.metadata), &package.name);
        let path = format!(
            "\"$PERF_GATE_ROOT\"/{}",
            shell_escape::escape(file.to_string().into())
        );
        let mut install = match kinds::name_of(&pin.file) {
            "uv.lock" => "uv sync --frozen --inexact --active".into(),
            "poetry.lock" => "poetry install".into(),
            "pdm.lock" => "pdm sync".into(),
            "Pipfile.lock" => "pipenv sync".into(),
            file if file.starts_with("constraints") => format!("{pip} install -c {path} {name}"),
            file if file.ends_with(".txt") => format!("{pip} install -r {path}"),
            _ => format!("{pip} install -e ."),
        };
        // pip keeps another commit of a package that has the same version.
        if pip == "pip" && package.commit.is_some() {
            install = format!("pip uninstall --yes {name} && {install}");
        }
        let activate = match &self.benchmark.activate {
            Some(activate) => format!("{install} && {activate}"),
            None => install,
        };
        format!(
            "{SAME_CODE}: the {side} loaded {} {}, but its {file} asks for {}\n{}",
            package.name,
            package.version,
            pin.on(*side).join(" or "),
            paste(
                "Install each side's own dependencies:",
                &format!("activate = {}", quoted(activate))
            )
        )
    }

    pub fn submodule(&self, path: &Path) -> String {
        let command = format!(
            "git submodule update --init --recursive {}",
            shell_escape::escape(path.to_string_lossy())
        );
        format!(
            "{SAME_CODE}: the change moves the submodule {}, but the working tree has another commit of it checked out\n{}",
            path.display(),
            paste("Update it:", &command)
        )
    }

    /// How a side gets its own version of a file.
    fn cure(&mut self, found: &Provenance) -> String {
        let trees = &self.origins.trees;
        let stray = [&found.used, &found.source]
            .into_iter()
            .find(|it| trees.holder(it) != Some(trees.of(self.side).root));
        let stray = stray.unwrap_or(&found.used);
        let maker = found.maker.filter(|_| *stray == found.used);
        if let Some(checkout) = trees.holder(stray) {
            return self.cure_in_checkout(stray, checkout);
        }
        let is_listed = self.origins.packages.owner(stray).is_some();
        let is_in_package = is_listed || stray.iter().any(|it| it == "site-packages");
        match (maker, &self.benchmark.build, &self.benchmark.activate) {
            (Some(Role::Activate) | None, _, Some(activate))
                if maker.is_some() || is_in_package && !is_listed =>
            {
                let line = format!(
                    "rm -f {} && {activate}",
                    shell_escape::escape(stray.to_string_lossy())
                );
                let advice = "`activate` left that file in place. Make it remove the other side's files first, whatever their times are:";
                paste(advice, &format!("activate = {}", quoted(line)))
            }
            _ if is_in_package && maker != Some(Role::Build) => paste(
                "Install each side's package in place of the other's, whenever its turn comes:",
                &format!("activate = \"{} install .\"", pip_for(stray)),
            ),
            _ if let Some(cure) = self.cure_by_variable(stray) => cure,
            (Some(Role::Build), Some(build), _) => {
                let advice = "Both builds write there. Build within the checkout, or install whenever a side's turn comes:";
                paste(advice, &format!("activate = {}", quoted(build.to_string())))
            }
            _ => {
                let root = self.origins.trees.working_tree.root;
                let install = if root.join("CMakeLists.txt").exists() {
                    "cmake -B build && cmake --build build && cmake --install build"
                } else {
                    "make install"
                };
                let advice = "If that is this project's, let each side install its own, with a line like this:";
                paste(advice, &format!("activate = {}", quoted(install)))
            }
        }
    }

    /// A side used a file in a checkout that is not its own.
    fn cure_in_checkout(&self, file: &Path, checkout: &Path) -> String {
        let trees = &self.origins.trees;
        let is_tracked = file
            .strip_prefix(checkout)
            .is_ok_and(|it| trees.edits.is_tracked(it));
        let inner = file.strip_prefix(checkout).unwrap_or(file);
        let mut parts = Vec::new();
        if trees.of(self.side).links.iter().any(|it| it == inner) {
            let folder = inner.parent().unwrap_or(inner).join("*.safetensors");
            let advice = "`link` is for data, and each side has to build its own code. Link only the data, with a line like this:";
            parts.push(paste(
                advice,
                &format!("[checkout]\nlink = [{}]", quoted(folder)),
            ));
        } else if let Some((name, value)) =
            self.variable_naming(file, |it| it.starts_with(checkout))
        {
            // One checkout may lie within another, and then sorts after it.
            let roots = trees.roots().into_iter().rev();
            let own = roots.fold(value, |it, root| {
                it.replace(&*root.to_string_lossy(), "{root}")
            });
            let own = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(own.split(':'))).join(":");
            parts.push(paste(
                &format!("The variable {name} leads there. Point it at each side's checkout:"),
                &format!("[env]\n{name} = {}", quoted(own)),
            ));
        } else {
            let path = Path::new("$PERF_GATE_ROOT").join(inner);
            let advice = "A command or a generated file leads to the other checkout. Name each side's own file:";
            parts.push(paste(advice, &path.to_string_lossy()));
        }
        if !is_tracked && self.benchmark.build.is_none() {
            parts.push(paste("If it is built from this project, give the benchmark the command that builds it, such as:", "build = \"make\""));
        }
        parts.join("\n")
    }

    /// Moves the folder that holds a file into each side's checkout, if a variable places it.
    fn cure_by_variable(&self, file: &Path) -> Option<String> {
        let is_general = |name: &str| matches!(name, "HOME" | "TMPDIR") || name.ends_with("PATH");
        let (name, _) = self.variable_naming(file, |_| true)?;
        let lines = match name.as_str() {
            // Many programs ignore XDG_CACHE_HOME, and none ignores HOME.
            "HOME" => "HOME = \"{root}/build/home\"".into(),
            name if is_general(name) => return None,
            name => format!("{name} = \"{{root}}/build/{}\"", name.to_lowercase()),
        };
        Some(paste(
            &format!("The variable {name} leads there. Give each side a folder of its own:"),
            &format!("[env]\n{lines}"),
        ))
    }

    /// The variable that names a file or the innermost folder around it, with its value.
    fn variable_naming(
        &self,
        file: &Path,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Option<(String, String)> {
        let mut best = None;
        for (name, value) in self.variables {
            let name = name.to_string_lossy();
            if matches!(&*name, "PWD" | "OLDPWD" | "_") || name.starts_with("PERF_GATE") {
                continue;
            }
            let folders = env::split_paths(value)
                .filter(|it| it.is_absolute())
                .flat_map(|it| it.canonicalize());
            for folder in
                folders.filter(|it| file.starts_with(it) && it.parent().is_some() && is_wanted(it))
            {
                best = best.max(Some((
                    folder.as_os_str().len(),
                    name.to_string(),
                    value.to_string_lossy().into_owned(),
                )));
            }
        }
        best.map(|(_, name, value)| (name, value))
    }

    fn service(&self, address: &Address) -> String {
        let table = "[[service]]\nname = \"server\"\nstart = \"COMMAND --port {port}\"\nready = \"http://127.0.0.1:{port}/health\"";
        let advice = format!(
            "Let each side start its own server in place of the one at {address}, and give the benchmark `service = \"server\"`:"
        );
        paste(&advice, table)
    }

    /// The `shared` line that allows a path or an address.
    fn sharing(&self, item: &Path) -> String {
        let trees = &self.origins.trees;
        let inner = trees
            .holder(item)
            .and_then(|root| item.strip_prefix(root).ok());
        let mut items: Vec<_> = trees.working_tree.plan.shared.iter().map(quoted).collect();
        items.push(quoted(inner.or(prefix_of(item)).unwrap_or(item)));
        paste(
            "If it is meant for both sides, say so:",
            &format!("[checkout]\nshared = [{}]", items.join(", ")),
        )
    }
}
