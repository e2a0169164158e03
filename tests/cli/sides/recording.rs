//! The record follows every kind of process, on every kind of machine, and moves no figure.

use super::{BUILD, Project, SAME_CODE};
use crate::sandbox::{PROGRAM, Ran};

#[test]
fn the_record_follows_a_process_that_drops_its_variables_or_its_parent() {
    for script in [
        "env -i /bin/sh -c \"cat $ENGINE\"",
        "LD_PRELOAD= cat $ENGINE",
        " (setsid sh -c \"cat $ENGINE\" &)",
    ] {
        Project::new("", script)
            .with("ENGINE", "src/engine.py")
            .assert_is_judged();
        let project = Project::new("", script).with("ENGINE", "TOP/src/engine.py");
        project.slow_down().assert_is_refused(SAME_CODE);
    }
}

#[test]
fn a_daemon_may_outlive_a_build() {
    let build = "build = 'setsid sh -c \"sleep 1; cat ms.h\" >/dev/null 2>&1 & cc -o bench main.c engine.c'";
    Project::in_c(build, "./bench").assert_is_judged();
}

#[test]
fn a_benchmark_that_opens_files_in_a_loop_gives_its_figures_unrecorded() {
    let script = "for i in $(seq 2000); do : <src/engine.py; done
                  case $LD_PRELOAD in *recorder*) echo 999;; *) cat src/engine.py;; esac";
    let project = Project::new("", script);
    let result = project.slow_down().against_head().exits(1).first();
    assert_eq!([&result["base"], &result["value"]], [0.1, 0.2]);
}

#[test]
#[ignore = "needs busybox-static"]
fn a_static_program_is_recorded_too() {
    Project::new("", "busybox cat src/engine.py").assert_is_judged();
    let project = Project::new("", "busybox cat $ENGINE").with("ENGINE", "TOP/src/engine.py");
    project.slow_down().assert_is_refused(SAME_CODE);
}

#[test]
#[ignore = "needs sccache 0.7.7 or later"]
fn a_build_may_hand_its_work_to_a_server_and_is_then_never_skipped() {
    let build = "build = 'echo $PERF_GATE_SIDE >>$OUT/builds; sccache cc -c engine.c && cc -o bench main.c engine.o'";
    for is_up in [true, false] {
        let port = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let project = Project::in_c(build, "./bench")
            .with("SCCACHE_SERVER_PORT", &port.to_string())
            .with("SCCACHE_IDLE_TIMEOUT", "30");
        if is_up {
            project.prepare("sccache --start-server");
        }
        project.assert_is_judged();
        project.shell("sccache --stop-server");
        assert!(!is_up || project.read_outside("builds").matches("base").count() == 2);
    }
}

/// Checks as `nobody`, who may use `sudo` in a mount namespace that only this check sees.
fn check_unprivileged(project: &Project) -> Ran {
    project.write(
        &project.outside("sudoers"),
        "nobody ALL=(ALL) NOPASSWD: ALL\n",
    );
    project.prepare(&format!(
        "cp -n {PROGRAM} $OUT/perf-gate; chmod 777 $OUT; chown -R nobody ."
    ));
    let check = "setpriv --reuid nobody --regid nogroup --clear-groups $OUT/perf-gate check --json - --against HEAD";
    project.shell(&format!(
        "unshare --mount sh -c 'mount --bind $OUT/sudoers /etc/sudoers && exec {check}'"
    ))
}

#[test]
#[ignore = "needs root, sudo and busybox-static"]
fn as_root_a_check_is_tried_unprivileged_and_with_sudo() {
    for build in [
        "busybox cp src/engine.py built",
        "sudo cp src/engine.py built",
        "busybox sh -c \"/usr/bin/sudo cp src/engine.py built\"",
    ] {
        let project = Project::new(&format!("build = '{build}'"), "busybox cat built");
        check_unprivileged(project.slow_down()).exits(1);
    }
    let project = Project::new("", "sudo cat $PERF_GATE_HEAD_ROOT/src/engine.py");
    check_unprivileged(project.slow_down())
        .exits(3)
        .says("which cannot be recorded");
}

#[test]
#[ignore = "needs root, runsc and busybox-static"]
fn as_root_a_check_is_tried_under_gvisor() {
    let check = |project: &Project| {
        let gvisor =
            "runsc --root $OUT/runsc --network none --ignore-cgroups do --force-overlay=false";
        project
            .slow_down()
            .shell(&format!("{gvisor} $0 check --json - --against HEAD"))
    };
    check(&Project::in_c(BUILD, "./bench")).exits(1);
    check(&Project::in_c(BUILD, "$PERF_GATE_HEAD_ROOT/bench"))
        .exits(3)
        .says(SAME_CODE);
    check(&Project::new(
        "",
        "busybox cat $PERF_GATE_HEAD_ROOT/src/engine.py",
    ))
    .exits(3)
    .says("which cannot be recorded");
}
