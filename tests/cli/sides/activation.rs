//! `activate`, and the user's install after a check.

use nix::sys::signal::Signal;

use super::{BUILD, Project, with_a_folder_for_each_side};
use crate::sandbox::eventually;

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
    .says("left that file in place");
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
fn an_activate_that_finds_the_other_sides_program_up_to_date_is_cured() {
    let settings = format!("{BUILD}\nactivate = '[ -x $OUT/engine ] || cp bench $OUT/engine'");
    let project = Project::in_c(&settings, "$OUT/engine");
    let refusal = project
        .slow_down()
        .assert_is_refused("left that file in place");
    project.paste_cure(&refusal);
    project.assert_is_judged();
}

#[test]
fn a_signal_in_the_middle_of_an_install_leaves_the_working_trees_in_place() {
    for (key, side) in [
        ("activate", "head"),
        ("activate", "base"),
        ("build", "base"),
    ] {
        let stall = format!("[ $PERF_GATE_SIDE != {side} ] || ! mkdir $OUT/midway || sleep 600");
        let install = format!("rm $SITE/engine.py; {stall}; cp src/engine.py $SITE");
        let project = Project::new(&format!("{key} = '{install}'"), "python").with_venv();
        project.slow_down().prepare("cp src/engine.py $SITE");
        let running = project.spawn("check --against HEAD");
        project.wait_for(&project.outside("midway"));
        running.signal(Signal::SIGTERM);
        assert_ne!(running.wait().code, Some(0));
        eventually("the working tree's install", || {
            project.shell("python").stdout == "200\n"
        });
    }
}

#[test]
fn a_check_changes_no_time_in_the_working_tree() {
    let project = Project::in_c(
        "build = 'cc -o bench main.c engine.c; date >>$OUT/builds'",
        "./bench",
    );
    let times = || project.shell("git ls-files | xargs stat -c '%n %y'").stdout;
    project
        .slow_down()
        .prepare("git ls-files | xargs touch -d yesterday");
    let before = times();
    project.against_head().exits(1);
    assert_eq!(times(), before);
}

#[test]
fn code_that_another_job_installs_during_a_check_is_not_taken_for_a_sides_own() {
    // The test is that job, and has its turn whenever a process run begins.
    let script = "echo >$OUT/turn; cat $OUT/turn >/dev/null; cat $OUT/engine.py";
    let project = Project::new("activate = 'cp src/engine.py $OUT'", script);
    project.slow_down().prepare("mkfifo $OUT/turn");
    let job = "while read line <$OUT/turn; do sleep 0.02; echo 150 >$OUT/engine.py; echo >$OUT/turn; done";
    let line =
        format!("({job}) >/dev/null 2>&1 & $0 check --against HEAD; code=$?; kill $!; exit $code");
    project
        .shell(&line)
        .exits(3)
        .says("engine.py, which is neither its own");
}
