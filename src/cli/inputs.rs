//! The files that perf-gate reads, which no output flag may overwrite.

use std::path::{Path, PathBuf};

use super::location::{Location, resolve};
use crate::config;
use crate::session::{Error, Project};
use crate::store::{self, files};

/// A folder, and the test of whether perf-gate would read a file in it.
type Folder = (PathBuf, fn(&Path) -> bool);

/// The inputs of a command, and the files of the project that it works in.
#[derive(Default)]
pub struct Inputs {
    files: Vec<PathBuf>,
    folders: Vec<Folder>,
    /// The folders of Criterion's results, whose files lie at any depth.
    result_folders: Vec<PathBuf>,
}

impl Inputs {
    /// A config, or else the usual one, with the usual baselines and history beside it.
    pub fn beside(config: Option<&Path>) -> Self {
        let config = config.unwrap_or(Path::new(config::FILE_NAME));
        let inputs = Self::default()
            .files([config])
            .baselines(&config.with_file_name("baselines"));
        #[cfg(feature = "history")]
        let inputs = {
            let dir = config.parent().unwrap_or(config);
            inputs.history(&crate::session::history::archive(None, dir))
        };
        inputs
    }

    /// Everything that a project's flags name.
    pub fn of(project: &Project) -> Self {
        Self::beside(project.options.config.as_deref())
            .baselines(&project.baselines_dir)
            .results(&project.options.results)
    }

    /// Adds single files.
    pub fn files(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        for path in paths {
            self.files.push(path.as_ref().into());
        }
        self
    }

    /// Adds a harness's result files or folders, and the samples that nvbench keeps beside a file.
    pub fn results(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        for path in paths {
            let path = path.as_ref();
            if path.is_dir() {
                self.result_folders.push(resolve(path));
            } else {
                let mut samples = path.as_os_str().to_owned();
                samples.push("-bin");
                self.folders.push((samples.into(), |_| true));
                self.files.push(path.into());
            }
        }
        self
    }

    /// Adds a folder of baselines.
    pub fn baselines(mut self, dir: &Path) -> Self {
        self.folders.push((dir.into(), store::is_baseline_file));
        self
    }

    /// Adds a folder of recorded runs.
    #[cfg(feature = "history")]
    pub fn history(mut self, archive: &store::history::Archive) -> Self {
        self.folders
            .push((archive.dir().into(), store::history::is_run_file));
        self
    }

    /// Refuses an output that would replace an input, or would be taken for one by the next command.
    pub fn refuse_overwrite(&self, output: &Path) -> Result<(), Error> {
        let Some(location) = Location::of(output) else {
            return Ok(());
        };
        let resolved = resolve(output);
        let overwritten = |input: &Path| {
            Err(Error::Usage(format!(
                "{} is an input, and will not be overwritten; give the output another path",
                input.display()
            )))
        };
        for input in self.all_files() {
            if Location::of(&input).as_ref() == Some(&location) {
                return overwritten(&input);
            }
        }
        let is_criterions =
            resolved.ends_with("sample.json") || resolved.ends_with("benchmark.json");
        for dir in &self.result_folders {
            if is_criterions && resolved.starts_with(dir) {
                return overwritten(output);
            }
        }
        for (dir, is_read) in &self.folders {
            if is_read(&resolved) && resolved.parent() == Some(&resolve(dir)) {
                return Err(Error::Usage(format!(
                    "{} would be taken for an input, like the other files in {}; give the output another path",
                    output.display(),
                    dir.display()
                )));
            }
        }
        Ok(())
    }

    /// The single files, and those that the folders hold now. A folder that cannot be listed is
    /// reported by the code that reads it.
    fn all_files(&self) -> Vec<PathBuf> {
        let mut all = self.files.clone();
        for (dir, is_read) in &self.folders {
            let listed = files::list(dir).unwrap_or_default();
            all.extend(listed.into_iter().filter(|path| is_read(path)));
        }
        all
    }
}
