//! Set-ups that look like a mix-up of the sides, and are none.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use super::{BUILD, Project};

/// Starts the program in its arguments.
pub const LAUNCHER: &str = "#include <unistd.h>\nint main(int count, char **words) { return execvp(words[1], words + 1); }";

#[test]
fn shared_data_and_caches_are_no_fault() {
    let script = "cat $DATA >>$OUT/jit; cat $OUT/jit >/dev/null; cat src/engine.py";
    let project = Project::new("build = 'echo $PERF_GATE_SIDE >>$OUT/jit'", script)
        .with("DATA", "TOP/data/weights");
    project.write("data/weights", "1 2 3");
    project.assert_is_judged();
}

#[test]
fn a_benchmark_may_log_the_working_trees_diff() {
    Project::in_c(
        BUILD,
        "git -C $PERF_GATE_HEAD_ROOT diff --stat >&2; ./bench",
    )
    .assert_is_judged();
}

#[test]
fn both_builds_may_write_one_input() {
    let build = "build = 'cc -o bench main.c engine.c; head -c 99 /dev/urandom >$OUT/input'";
    Project::in_c(build, "./bench <$OUT/input").assert_is_judged();
}

#[test]
fn both_builds_may_install_one_unchanged_library() {
    let build = "build = '''cc -g -shared -fPIC -o $OUT/libtimer.so timer.c && \
                 cc -o bench main.c engine.c -L$OUT -Wl,-rpath,$OUT,--no-as-needed -ltimer'''";
    let project = Project::in_c(build, "./bench");
    project.write("timer.c", "int ticks;").commit();
    project.assert_is_judged();
}

#[test]
fn a_downloaded_tool_may_start_what_each_side_compiles() {
    let project = Project::in_c("", "cc -o bench main.c engine.c; $TOOLS/launch ./bench")
        .with("TOOLS", "TOP/data");
    project.write("data/launch.c", LAUNCHER);
    project
        .prepare("cc -o data/launch data/launch.c")
        .assert_is_judged();
}

#[test]
fn an_unchanged_package_may_have_been_installed_from_the_working_tree() {
    let project = Project::in_c(BUILD, ". $SITE/timer.sh; ./bench").with_venv();
    project.prepare(
        r#"cd $SITE; echo : >timer.sh; mkdir timer-1.0.dist-info; echo timer.sh,, >timer-1.0.dist-info/RECORD;
           echo "{\"url\": \"file://$OLDPWD/tools/timer\"}" >timer-1.0.dist-info/direct_url.json"#,
    );
    project.assert_is_judged();
}

#[test]
fn another_program_may_read_the_sources_during_a_check() {
    let project = Project::in_c(BUILD, "./bench");
    let (header, is_done) = (project.path("ms.h"), AtomicBool::new(false));
    let ran = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                fs::read(&header).ok();
                thread::sleep(std::time::Duration::from_millis(1));
            }
        });
        let running = project.slow_down().spawn("check --against HEAD");
        let output = running.0.wait_with_output();
        is_done.store(true, Ordering::Relaxed);
        output
    });
    assert_eq!(ran.unwrap().status.code(), Some(1));
}

#[test]
fn an_installed_copy_of_an_unedited_source_is_the_sides_own() {
    let project = Project::new("", "cat $OUT/engine.py");
    project.write("test.py", "old").commit();
    project
        .prepare("cp src/engine.py $OUT")
        .write("test.py", "new")
        .against_head()
        .exits(0);
    project.slow_down().against_head().exits(3);
}
