//! Finds the reading options that match nothing in a file. Most of them are typing mistakes.

use crate::model::{Declared, Reader, Wildcard};

/// The options that no name has matched so far.
pub struct Unmatched<'a> {
    reader: &'a Reader,
    include: Vec<&'a Wildcard>,
    exclude: Vec<&'a Wildcard>,
    rename: Vec<&'a str>,
    declared: Vec<&'a Declared>,
}

impl<'a> Unmatched<'a> {
    /// Starts with every option that names a metric or a benchmark.
    pub fn of(reader: &'a Reader) -> Self {
        Self {
            reader,
            include: reader.include.iter().collect(),
            exclude: reader.exclude.iter().collect(),
            rename: reader.rename.iter().map(|(old, _)| old.as_str()).collect(),
            declared: reader.declared.iter().collect(),
        }
    }

    /// Notes that the file has a benchmark of this name.
    pub fn saw_benchmark(&mut self, name: &str) {
        self.rename.retain(|old| *old != name);
    }

    /// Notes that the file has a metric of this name, whether or not it gates.
    pub fn saw_metric(&mut self, name: &str) {
        let renamed = self.reader.renamed(name);
        let misses = |glob: &&Wildcard| !glob.matches(name) && !glob.matches(renamed);
        self.include.retain(misses);
        self.exclude.retain(misses);
        self.rename.retain(|old| *old != name);
        self.declared.retain(|it| !it.names(name, renamed));
    }

    /// A warning for each option that is left.
    pub fn warnings(&self) -> Vec<String> {
        let mut all = Vec::new();
        for (key, globs) in [("include", &self.include), ("exclude", &self.exclude)] {
            for glob in globs {
                all.push(format!("{key} `{glob}` matches no metric"));
            }
        }
        for old in &self.rename {
            all.push(format!("rename `{old}` matches no metric or benchmark"));
        }
        for declared in &self.declared {
            all.push(format!("the results have no metric `{}`", declared.name));
        }
        for warning in &mut all {
            *warning += "; --all-metrics shows the names";
        }
        all
    }
}
