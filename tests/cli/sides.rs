//! Each side of a pair runs its own code, or the check says that it cannot.

use std::fs;
use std::ops::Deref;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::sandbox::{H100, Ran, Sandbox, eventually};

const SAME_CODE: &str = "both sides ran the same code";
const SITE: &str = "venv/lib/python3.12/site-packages";

/// Stands in for Python: prints `engine.py` from the first place where Python would find it.
const PYTHON: &str = r#"#!/bin/sh
site=${0%/bin/python}/lib/python3.12/site-packages
for dir in $(echo "$PYTHONPATH" | tr : ' ') "$site" $(cat "$site"/*.pth 2>/dev/null); do
    [ -f "$dir/engine.py" ] && exec cat "$dir/engine.py"
done
"#;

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
            .write(".gitignore", "/built\n/data\n")
            .write("src/engine.py", "100\n")
            .write("bench.sh", format!("ms=$({script} | sed -n 1p)\n{report}"))
            .config(&format!(
                "[[benchmark]]\nname = 'bench'\ncommand = ['sh', 'bench.sh']\n{settings}"
            ))
            .commit();
        Self { sandbox, outside }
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

    /// An edit that costs nothing passes, and one that doubles the time regresses.
    #[track_caller]
    fn assert_is_judged(&self) {
        let innocent = self.check_with("100\n# A comment.\n").exits(0);
        assert_eq!(innocent.verdicts(), ["pass bench"]);
        assert_eq!(self.check_with("200\n").exits(1).first()["base"], 0.1);
    }
}

#[test]
fn pythonpath_leads_each_side_to_its_own_checkout() {
    Project::new("", "python")
        .with_venv()
        .with("PYTHONPATH", "TOP/src")
        .assert_is_judged();
}

#[test]
fn path_leads_each_side_to_its_own_program() {
    let build = r#"build = 'mkdir -p built; echo "echo $(head -1 src/engine.py)" >built/engine; chmod +x built/engine'"#;
    let path = format!("TOP/built:{}", std::env::var("PATH").unwrap());
    Project::new(build, "engine")
        .with("PATH", &path)
        .assert_is_judged();
}

#[test]
fn ld_library_path_leads_each_side_to_its_own_library() {
    let build = "build = '''mkdir -p built && cc -shared -fPIC -DMS=$(head -1 src/engine.py) lib.c -o built/libengine.so \
                 && cc main.c -Lbuilt -lengine -o built/main'''";
    let project = Project::new(build, "built/main").with("LD_LIBRARY_PATH", "TOP/built:TOP/fake");
    project
        .write("lib.c", "int ms(void) { return MS; }")
        .write(
            "main.c",
            "#include <stdio.h>\nint ms(void);\nint main(void) { printf(\"%d\\n\", ms()); }",
        )
        .commit();
    project.assert_is_judged();
}

#[test]
fn an_editable_install_serves_each_side_its_own_sources() {
    let project = Project::new("", "python").with_venv();
    project.shell("echo $PWD/src >$SITE/engine.pth").exits(0);
    project.assert_is_judged();
}

#[test]
fn an_editable_install_by_the_build_never_stays_in_the_cache() {
    let project = Project::new("build = 'echo $PWD/src >$SITE/engine.pth'", "python").with_venv();
    project.assert_is_judged();
    let good = project.git("rev-parse HEAD");
    project.commit();
    project
        .run(&format!("bisect --good {good} --bad main"))
        .exits(0);
    project.write("src/engine.py", "7\n");
    assert_eq!(project.shell("python").stdout, "7\n");
}

#[test]
fn a_package_that_was_installed_beforehand_is_named() {
    // The installed copy is the head's, the base's, or older than both.
    for installed in ["200\n", "100\n", "90\n"] {
        let project = Project::new("", "python").with_venv();
        let file = |name: &str| project.outside(&format!("{SITE}/{name}"));
        let top = project.git("rev-parse --show-toplevel");
        project
            .write(&file("engine.py"), installed)
            .write(&file("engine-1.dist-info/RECORD"), "engine.py,,\n")
            .write(
                &file("engine-1.dist-info/direct_url.json"),
                format!(r#"{{"url": "file://{top}"}}"#),
            );
        project
            .check_with("200\n")
            .exits(3)
            .says(SAME_CODE)
            .says("site-packages/engine.py")
            .says("activate");
        // A test that is named like a module is not that module's source.
        project
            .write(&file("engine.py"), "100\n")
            .write("src/engine.py", "100\n");
        project.write("tests/engine.py", "old").commit();
        project
            .write("tests/engine.py", "new")
            .check("--against HEAD")
            .exits(0);
    }
}

#[test]
fn a_build_that_installs_outside_its_checkout_is_named_every_time() {
    let project = Project::new("build = 'cp src/engine.py $OUT/engine'", "cat $OUT/engine");
    // This leaves a built base in the cache, since both sides install the same file.
    project.check_with("100\n").exits(0);
    for _ in 0..2 {
        let ran = project
            .check_with("200\n")
            .exits(3)
            .says(SAME_CODE)
            .says("The variable OUT");
        assert_eq!(ran.verdicts(), ["failed bench"]);
        assert_eq!(project.read_outside("engine"), "200\n");
    }
}

/// Each side builds into a folder of its own, which every check uses again.
fn with_a_folder_for_each_side() -> Project {
    Project::new(
        "build = 'mkdir -p $TO; cp src/engine.py $TO/engine'\nenv = { TO = '{env:OUT}/{side}' }",
        "cat $TO/engine",
    )
}

#[test]
fn a_cached_base_is_built_again_if_its_output_was_replaced_or_removed() {
    let project = with_a_folder_for_each_side();
    project.write("src/engine.py", "200\n").commit();
    project.check("--against HEAD~1").exits(1);
    project.check("--against HEAD").exits(0);
    project.check("--against HEAD~1").exits(1);
    project.shell("rm $OUT/base/engine").exits(0);
    project.check("--against HEAD~1").exits(1);
}

#[test]
fn each_side_has_its_own_cargo_target_folder() {
    let build = "build = 'mkdir -p $CARGO_TARGET_DIR; cp src/engine.py $CARGO_TARGET_DIR/engine'";
    for target in ["OUT/target", "TOP/built"] {
        Project::new(build, "cat $CARGO_TARGET_DIR/engine")
            .with("CARGO_TARGET_DIR", target)
            .assert_is_judged();
    }
}

#[test]
fn pwd_is_true_for_a_program_that_no_shell_starts() {
    let project = Project::new("build = ['./from-pwd']", "cat built").with("PWD", "TOP/");
    let source = "#include <stdlib.h>\n#include <unistd.h>\n\
                  int main(void) { return chdir(getenv(\"PWD\")) || system(\"cp src/engine.py built\"); }";
    project
        .write("from-pwd.c", source)
        .shell("cc from-pwd.c -o from-pwd")
        .exits(0);
    project.commit();
    project.assert_is_judged();
}

#[test]
fn a_path_into_the_working_tree_is_named_and_never_called_inherited() {
    let project = Project::new("", "cat $ENGINE").with("ENGINE", "TOP/src/engine.py");
    project.baseline().commit();
    let ran = project
        .check_with("200\n")
        .says(SAME_CODE)
        .says("The variable ENGINE");
    assert!(matches!(ran.code, Some(1 | 3)), "{}", ran.stdout);
}

#[test]
fn a_command_with_an_absolute_path_fails_only_if_that_file_differs() {
    let project = Project::new("", "cat src/engine.py");
    let top = project.path("");
    project
        .config(&format!(
            "[[benchmark]]\nname = 'bench'\ncommand = 'cd {} && sh bench.sh'",
            top.display()
        ))
        .write("notes", "old")
        .commit();
    project
        .write("notes", "new")
        .check("--against HEAD")
        .exits(0);
    project
        .check_with("200\n")
        .exits(3)
        .says(SAME_CODE)
        .says("src/engine.py")
        .says("PERF_GATE_ROOT");
}

#[test]
fn a_build_that_reads_the_working_tree_is_named_every_time() {
    let project = Project::new(
        "build = 'cp $PERF_GATE_HEAD_ROOT/src/engine.py built'",
        "cat built",
    );
    for _ in 0..2 {
        project
            .check_with("200\n")
            .exits(3)
            .says("built from the same code");
    }
}

#[test]
fn shared_data_and_caches_are_no_fault() {
    let script = "cat $DATA >>$OUT/jit; cat $OUT/jit >/dev/null; cat src/engine.py";
    let project = Project::new("build = 'echo $PERF_GATE_SIDE >>$OUT/jit'", script)
        .with("DATA", "TOP/data/weights");
    project.write("data/weights", "1 2 3");
    project.assert_is_judged();
}

#[test]
fn env_is_filled_in_for_each_side() {
    let settings = r#"env = { SEEN = '{env:SEEN} {side} {subtype} {head} {"a": 1} {env:LIST}' }
        [env]
        SEEN = '{env:FIRST} second'
        LIST = '{env:UNSET}:/lib:{env:EMPTY}'
        ENGINE = '{root}/src/engine.py'"#;
    let project = Project::new(settings, "echo $SEEN >$OUT/$PERF_GATE_SIDE; cat $ENGINE")
        .with("FIRST", "first")
        .with("EMPTY", "");
    project.assert_is_judged();
    let top = project.git("rev-parse --show-toplevel");
    for side in ["head", "base"] {
        assert_eq!(
            project.read_outside(side),
            format!("first second {side} {H100} {top} {{\"a\": 1}} /lib\n")
        );
    }
}

#[test]
fn an_older_commit_gets_only_the_variables_that_tell_the_sides_apart() {
    let project = Project::new("", "cat ${SLOW:-$ENGINE}");
    let config = project.read("perf-gate.toml") + "[env]\nENGINE = '{root}/src/engine.py'\n";
    project.config(&config);
    project.assert_is_judged();
    project
        .write("slow", "200")
        .config(&format!("{config}SLOW = 'slow'"));
    project.check_with("100\n").exits(1);
}

/// Its `activate` installs the code outside the checkout, and notes the side in `$OUT/log`.
fn with_activate(script: &str) -> Project {
    Project::new(
        "activate = 'cp src/engine.py $OUT/engine; echo activate $PERF_GATE_SIDE >>$OUT/log'",
        &format!("echo run $PERF_GATE_SIDE >>$OUT/log; {script}\ncat $OUT/engine"),
    )
}

#[test]
fn activate_runs_at_each_change_of_side_and_for_the_head_at_the_end() {
    let project = with_activate("");
    project.check_with("200\n").exits(1);
    let log = project.read_outside("log");
    let mut active = "";
    for (step, side) in log.lines().filter_map(|line| line.split_once(' ')) {
        assert_eq!(step == "run", side == active, "{log}");
        active = side;
    }
    assert_eq!(active, "head");
    project.assert_is_judged();
}

#[test]
fn the_working_tree_is_activated_after_a_signal() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let project =
            with_activate("[ $PERF_GATE_SIDE = head ] || { touch $OUT/waiting; sleep 600; }");
        let running = project
            .write("src/engine.py", "200\n")
            .spawn("check --against HEAD");
        project.wait_for(&project.outside("waiting"));
        assert_eq!(project.read_outside("engine"), "100\n");
        running.signal(signal);
        assert_ne!(running.wait().code, Some(0));
        eventually("the working tree's activation", || {
            project.read_outside("log").ends_with("activate head\n")
        });
        assert_eq!(project.read_outside("engine"), "200\n");
    }
}

#[test]
fn an_activate_that_fails_or_replaces_nothing_is_no_pass() {
    Project::new(
        "activate = '[ $PERF_GATE_SIDE = head ]'",
        "cat src/engine.py",
    )
    .check_with("200\n")
    .exits(3)
    .says("its `activate` command");
    Project::new(
        "activate = '[ -f $SITE/engine.py ] || cp src/engine.py $SITE'",
        "python",
    )
    .with_venv()
    .check_with("200\n")
    .exits(3)
    .says("did not replace");
}

#[test]
fn a_pair_on_a_shared_gpu_warns_once_of_an_outside_server() {
    let project = Project::new("shared_gpu = true", "cat src/engine.py");
    let warnings = |args| project.check(args).exits(0).json()["warnings"].to_string();
    assert_eq!(
        warnings("--against HEAD")
            .matches("one server's code")
            .count(),
        1
    );
    project.baseline();
    assert!(!warnings("").contains("server"));
}

#[test]
fn bisect_keeps_the_sides_apart_and_leaves_the_working_tree_active() {
    let by_env = Project::new("env = { ENGINE = '{root}/src/engine.py' }", "cat $ENGINE");
    for (project, active) in [
        (by_env, ""),
        (with_a_folder_for_each_side(), ""),
        (with_activate(""), "7"),
    ] {
        let commits = ["100", "100", "100", "200", "200"]
            .map(|ms| project.write("src/engine.py", ms).commit());
        project.write("src/engine.py", "7");
        let found = project
            .run(&format!("bisect --good {} --bad main --json -", commits[0]))
            .exits(0)
            .json();
        assert_eq!(found["culprit"], commits[3], "{found}");
        assert_eq!(project.read_outside("engine"), active);
    }
}

#[test]
fn bisect_builds_a_commit_for_each_side_that_it_takes() {
    let project = with_a_folder_for_each_side();
    // The third commit is first a head, and then the base against which the culprit is confirmed.
    let commits =
        ["100", "100", "110", "200", "200"].map(|ms| project.write("src/engine.py", ms).commit());
    let found = project
        .run(&format!("bisect --good {} --bad main --json -", commits[0]))
        .exits(0)
        .json();
    let change = found["change"].as_f64().unwrap();
    assert!((change - 90.0 / 110.0).abs() < 0.01, "{found}");
}
