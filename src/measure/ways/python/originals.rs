//! Puts back the tracked files that a script rewrites.

use std::fs;
use std::path::PathBuf;

use crate::measure::batch::BatchRun;
use crate::measure::sides;
use crate::plan::{Abort, Benchmark, Command};

/// The copies that the hook keeps of tracked files before a script changes them.
pub struct Originals {
    pub folder: PathBuf,
    /// The command that puts them back. The watchdog has it too, in case perf-gate is killed.
    restore: sides::SetupCommand,
}

impl Originals {
    pub fn new(run: &mut BatchRun, benchmark: &Benchmark) -> Result<Self, Abort> {
        // The watchdog removes temporary folders before it restores anything.
        let name = format!("originals-{}", crate::measure::owner::Owner::this());
        let folder = std::path::absolute(run.sides.trees.cache.join(name))?;
        let line = r#"[ -d "$0" ] || exit 0; cd "$0" && find . -type f -exec cp -p --parents -t "$1" {} + && rm -r "$0""#;
        let places =
            [&folder, run.sides.trees.of(run.batch.side).root].map(|it| it.display().to_string());
        let words = ["sh", "-c", line]
            .map(String::from)
            .into_iter()
            .chain(places);
        let mut restore =
            run.sides
                .step(run.batch.side, benchmark, &Command::Argv(words.collect()));
        restore.purpose = "put back the tracked files that a script rewrote".into();
        run.sides.insure(restore.clone(), run.starter.launcher);
        Ok(Self { folder, restore })
    }

    pub fn finish(self, run: &mut BatchRun, restores: bool) {
        if !restores {
            fs::remove_dir_all(&self.folder).ok();
        } else if self.folder.exists() {
            run.sides.run_in_a_hurry(&self.restore);
        }
        run.sides
            .mark_as_restored(&self.restore, run.starter.launcher);
    }
}
