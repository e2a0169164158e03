//! Points the user's environment at the working tree again, after another commit has had it.
//!
//! The watchdog holds a copy of what is left to do, so that this also happens after SIGKILL.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::python;
use super::setup_command::SetupCommand;
use crate::measure::caches;
use crate::measure::inputs::kinds;
use crate::measure::record::{Kind, Log};

/// A build that is running, and that may be replacing the user's install.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunningBuild {
    pub log: Log,
    /// The top of its checkout, unless that is the working tree.
    pub other_checkout: Option<PathBuf>,
    pub working_tree: PathBuf,
    /// The working tree's build, which would repair that.
    pub repair: SetupCommand,
}

impl RunningBuild {
    /// Whether it has removed or replaced installed code so far. Another commit's may not add any either.
    fn has_touched_install(&self) -> bool {
        let caches = caches::keyed_by_content(&self.repair.variables);
        let root = self.other_checkout.as_ref().unwrap_or(&self.working_tree);
        let is_installed = |path: &Path| {
            let is_package = path
                .ancestors()
                .any(|it| it.ends_with("site-packages") && it.exists());
            let is_program = path.parent().is_some_and(|it| it.ends_with("bin"));
            match path.starts_with(root) {
                _ if caches.iter().any(|it| path.starts_with(it)) => false,
                _ if path.iter().any(|it| it == "__pycache__") => false,
                true => is_package && self.other_checkout.is_none(),
                false => is_package || is_program || kinds::is_code(path),
            }
        };
        let mut created = HashSet::new();
        self.log
            .events()
            .into_iter()
            .flatten()
            .any(|event| match event.kind {
                Kind::Create | Kind::Write => {
                    created.insert(event.file);
                    self.other_checkout.is_some()
                        && event.path.is_file()
                        && is_installed(&event.path)
                }
                Kind::Replace => !created.contains(&event.file) && is_installed(&event.path),
                Kind::Unrecorded => kinds::name_of(&event.path) == "sudo",
                _ => false,
            })
    }
}

/// What is still needed to give the user's environment back to the working tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Restoration {
    /// The command that stops a running server, and the working tree's builds and activations that must run again.
    steps: Vec<SetupCommand>,
    /// Folders of Python packages, each with a cached checkout that they may name, and the working tree.
    installs: BTreeSet<(PathBuf, PathBuf, PathBuf)>,
    /// The build that is running now.
    pub running: Option<RunningBuild>,
}

impl Restoration {
    /// Takes the running build to have ended here, and adds its repair if that is needed.
    pub fn settled(mut self) -> Self {
        if let Some(build) = self
            .running
            .take()
            .filter(RunningBuild::has_touched_install)
        {
            self.add_step(build.repair);
        }
        self
    }

    /// The steps that are still to be run.
    pub fn steps(&self) -> Vec<SetupCommand> {
        self.steps.clone()
    }

    /// Adds a step, unless it is there already.
    pub fn add_step(&mut self, step: SetupCommand) {
        self.forget(&step);
        self.steps.push(step);
    }

    /// Adds a step that is to run before all others.
    pub fn add_first_step(&mut self, step: SetupCommand) {
        self.steps.insert(0, step);
    }

    /// Notes that a step has been run.
    pub fn forget(&mut self, step: &SetupCommand) {
        self.steps.retain(|other| !other.is_same_as(step));
    }

    /// Notes that editable installs in `sites` may name `checkout`, and should name `working_tree`.
    pub fn add_installs(&mut self, sites: Vec<PathBuf>, checkout: &Path, working_tree: &Path) {
        self.installs.extend(
            sites
                .into_iter()
                .map(|site| (site, checkout.into(), working_tree.into())),
        );
    }

    /// Does all that is left, with no launcher. A step that outlasts `wait` goes on by itself.
    ///
    /// Gives a warning for each step that is not known to have succeeded.
    pub fn run_detached(self, wait: Duration) -> Vec<String> {
        for (site, checkout, working_tree) in &self.installs {
            python::retarget(site, checkout, working_tree);
        }
        let start = Instant::now();
        let mut warnings = Vec::new();
        for step in self.steps {
            let mut command = step.command();
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0);
            let status = command.spawn().and_then(|mut child| {
                while start.elapsed() < wait && child.try_wait()?.is_none() {
                    std::thread::sleep(Duration::from_millis(10));
                }
                child.try_wait()
            });
            let state = match status {
                Ok(Some(status)) if status.success() => continue,
                Ok(None) => "is still running",
                _ => "failed; run it yourself",
            };
            warnings.push(format!(
                "`{}`, which was to {}, {state}",
                step.text, step.purpose
            ));
        }
        warnings
    }
}
