//! Each side of a pair runs its own code, or the check says that it cannot.

mod activation;
mod archives;
mod caching;
mod environment;
mod foreign;
mod innocent;
mod links;
mod packages;
mod recording;
mod sameness;
mod unowned;

use std::fs;
use std::ops::Deref;

use tempfile::TempDir;

use crate::sandbox::{Ran, Sandbox};

const SAME_CODE: &str = "both sides ran the same code";
const SITE: &str = "venv/lib/python3.12/site-packages";

/// Stands in for Python: prints `engine.py` from the first place where Python would find it.
const PYTHON: &str = r#"#!/bin/sh
site=${0%/bin/python}/lib/python3.12/site-packages
for dir in $(echo "$PYTHONPATH" | tr : ' ') "$site" $(cat "$site"/*.pth 2>/dev/null); do
    [ -f "$dir/engine.py" ] && exec cat "$dir/engine.py"
done
"#;

const MAIN: &str = "#include <stdio.h>\nint ms(void);\nint main(void) { printf(\"%d\\n\", ms()); }";
/// The usual build of a project in C.
const BUILD: &str = "build = 'cc -o bench main.c engine.c'";

/// A project whose code, `src/engine.py`, holds its time in ms. `$OUT` is a folder outside it.
struct Project {
    sandbox: Sandbox,
    outside: TempDir,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    /// Its benchmark has these settings, and reports the first line that `script` prints.
    fn new(settings: &str, script: &str) -> Self {
        let outside = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::new().env("OUT", outside.path().to_str().unwrap());
        let report = r#"echo "{\"unit\": \"ms\", \"value\": $ms}""#;
        sandbox
            .write(".gitignore", "/built\n/data\n/bench\n*.[ao]\n")
            .write("src/engine.py", "100\n")
            .write("bench.sh", format!("ms=$({script} | sed -n 1p)\n{report}"))
            .config(&format!(
                "[[benchmark]]\nname = 'bench'\ncommand = ['sh', 'bench.sh']\n{settings}"
            ))
            .commit();
        Self { sandbox, outside }
    }

    /// The same for a project in C. `main.c` prints what `engine.c` gives, which is the time in `ms.h`.
    fn in_c(settings: &str, script: &str) -> Self {
        let project = Self::new(settings, script);
        project
            .write("main.c", MAIN)
            .write("engine.c", "#include \"ms.h\"\nint ms(void) { return MS; }")
            .write("ms.h", "#define MS 100\n")
            .commit();
        project
    }

    /// Doubles the time, in the project's own language.
    fn slow_down(&self) -> &Self {
        match self.path("ms.h").exists() {
            true => self.write("ms.h", "#define MS 200\n"),
            false => self.write("src/engine.py", "200\n"),
        };
        self
    }

    /// Runs a line that must succeed, as an earlier step of a CI job would.
    #[track_caller]
    fn prepare(&self, line: &str) -> &Self {
        self.shell(line).exits(0);
        self
    }

    /// Adds lines to the end of the config.
    fn append(&self, lines: &str) -> &Self {
        self.config(&format!("{}\n{lines}\n", self.read("perf-gate.toml")));
        self
    }

    /// Puts the folder `$OUT/bin` first on the `PATH`.
    fn with_bin(self) -> Self {
        self.prepare("mkdir $OUT/bin");
        self.with(
            "PATH",
            &format!("OUT/bin:{}", std::env::var("PATH").unwrap()),
        )
    }

    /// Sets a variable for perf-gate. In its value, `TOP` is the working tree and `OUT` the outside folder.
    fn with(mut self, name: &str, value: &str) -> Self {
        let expand = |item: &str| match item.split_once('/') {
            Some(("TOP", rest)) => self.path(rest).display().to_string(),
            Some(("OUT", rest)) => self.outside(rest),
            _ => item.into(),
        };
        let items: Vec<_> = value.split(':').map(expand).collect();
        self.sandbox = self.sandbox.env(name, &items.join(":"));
        self
    }

    /// Puts an empty venv first on the `PATH`. `$SITE` is its folder of packages.
    fn with_venv(self) -> Self {
        self.write(&self.outside("venv/bin/python"), PYTHON)
            .write(&self.outside("venv/pyvenv.cfg"), "")
            .shell(&format!(
                "chmod +x $OUT/venv/bin/python; mkdir -p $OUT/{SITE}"
            ))
            .exits(0);
        let path = format!("OUT/venv/bin:{}", std::env::var("PATH").unwrap());
        self.with("PATH", &path)
            .with("SITE", &format!("OUT/{SITE}"))
    }

    fn outside(&self, name: &str) -> String {
        self.outside.path().join(name).display().to_string()
    }

    fn read_outside(&self, name: &str) -> String {
        fs::read_to_string(self.outside(name)).unwrap_or_default()
    }

    fn check_with(&self, code: &str) -> Ran {
        self.write("src/engine.py", code).check("--against HEAD")
    }

    /// Edits that cost nothing pass, and one that doubles the time regresses.
    #[track_caller]
    fn assert_is_judged(&self) {
        match self.path("ms.h").exists() {
            true => self.write("ms.h", "#define MS 100 // A comment.\n"),
            false => self.write("src/engine.py", "100\n# A comment.\n"),
        };
        assert_eq!(self.against_head().exits(0).verdicts(), ["pass bench"]);
        assert_eq!(
            self.slow_down().against_head().exits(1).first()["base"],
            0.1
        );
    }

    /// The check is refused, with these words in its message.
    #[track_caller]
    fn assert_is_refused(&self, words: &str) -> Ran {
        let ran = self.against_head().exits(3).says(words);
        assert_eq!(ran.verdicts(), ["failed bench"]);
        ran
    }

    /// Pastes the first cure of a refusal into the config, in place of the line with the same key.
    fn paste_cure(&self, refusal: &Ran) -> &Self {
        let lines = refusal.stderr.lines().map(|it| it.strip_prefix("  |     "));
        let cure: Vec<_> = lines
            .skip_while(Option::is_none)
            .map_while(|it| it)
            .collect();
        let key = cure[0].split_inclusive('=').next().unwrap();
        let config = self.read("perf-gate.toml");
        let kept: Vec<_> = config.lines().filter(|it| !it.starts_with(key)).collect();
        self.config(&kept.join("\n"));
        self.append(&cure.join("\n"))
    }
}

/// Each side builds into a folder of its own, which every check uses again.
fn with_a_folder_for_each_side() -> Project {
    Project::new(
        "build = 'mkdir -p $TO; cp src/engine.py $TO/engine'\nenv = { TO = '{env:OUT}/{side}' }",
        "cat $TO/engine",
    )
}
