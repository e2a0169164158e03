//! Benchmarks that are programs, well-behaved or not.

use fake_nvidia::Gpu;

use crate::sandbox::Sandbox;

#[test]
fn regexes_pick_figures_out_of_text() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "out.txt",
        b"\xff junk\r\ncompression (GB/s): 95\r\ndecompression (GB/s): 300\r\ndecompression (GB/s): 302\r\n",
    );
    let metric = |name: &str| {
        format!(
            "[[benchmark.metric]]\nname = '{name}'\nregex = '^{name} \\(GB/s\\): (.*)$'\nunit = 'GB/s'\n"
        )
    };
    sandbox.config(&format!(
        "[[benchmark]]\nname = 'lz4'\ncommand = 'cat out.txt'\n{}{}",
        metric("decompression"),
        metric("ratio")
    ));
    let ran = sandbox
        .check("")
        .exits(3)
        .says("nothing in the output matches");
    let found = &ran.json()["results"][1];
    assert_eq!(
        (&found["benchmark"], &found["value"], &found["better"]),
        (&"lz4".into(), &301e9.into(), &"higher".into())
    );
}

#[test]
fn wall_times_the_command() {
    let sandbox = Sandbox::new();
    sandbox.config("[[benchmark]]\nname = 'nap'\ncommand = ['sleep', '0.05']\nformat = 'wall'");
    assert!(sandbox.check("").first()["value"].as_f64().unwrap() >= 0.05);
}

#[test]
fn commands_run_beside_the_config_after_one_shared_build() {
    let sandbox = Sandbox::new().env("TMPDIR", "/no such/folder");
    let entry = |name| {
        format!(
            "[[benchmark]]\nname = '{name}'\nbuild = 'echo >>built; chmod +x run'\ncommand = ['./run', '--to={{output}}']\n"
        )
    };
    sandbox.write("sub/perf-gate.toml", entry("a") + &entry("b"));
    sandbox.write("sub/run", "#!/bin/sh\necho chatter; echo '{\"benchmark\": \"x\", \"unit\": \"s\", \"value\": 1}' >\"${1#--to=}\"");
    sandbox
        .run("rebaseline --config sub/perf-gate.toml")
        .exits(0)
        .says("a/x")
        .says("b/x");
    assert_eq!(
        (
            sandbox.read("sub/built").len(),
            sandbox.list("sub/baselines").len()
        ),
        (1, 1)
    );
}

#[test]
fn children_get_the_uuid_eager_loading_and_no_stdin() {
    let script = "echo $CUDA_VISIBLE_DEVICES $CUDA_MODULE_LOADING $(cat) >seen";
    for (sandbox, loading) in [
        (Sandbox::new(), "EAGER"),
        (Sandbox::new().env("CUDA_MODULE_LOADING", "LAZY"), "LAZY"),
    ] {
        sandbox
            .bench("", script)
            .baseline()
            .shell("echo typed | $0 check")
            .exits(0);
        assert_eq!(
            sandbox.read("seen"),
            format!("{} {loading}\n", Gpu::h100(0).uuid)
        );
    }
}

#[test]
fn figures_from_a_run_that_then_dies_are_not_used() {
    for (ending, cause) in [
        ("exit 1", "code 1"),
        ("kill -SEGV $$", "SIGSEGV"),
        ("kill -KILL $$", "SIGKILL"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.bench("", "").baseline().write(
            "bench.sh",
            format!(
                "{}\necho last words >&2; {ending}",
                sandbox.read("bench.sh")
            ),
        );
        let ran = sandbox.check("").exits(3).says(cause).says("last words");
        assert_eq!(
            (ran.verdicts(), ran.first()["value"].is_null()),
            (vec!["failed bench".into()], true)
        );
    }
}

#[test]
fn a_failure_in_a_later_run_stands() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox
            .bench("", "mkdir once || exit 7")
            .baseline()
            .check("")
            .exits(3)
            .verdicts(),
        ["failed bench"]
    );
    sandbox.bench(
        "",
        r#"mkdir twice && echo '{"metric": "extra", "unit": "s", "value": 1}'"#,
    );
    sandbox
        .check("")
        .exits(3)
        .says("some runs report it and others do not");
}

#[test]
fn an_old_result_file_is_never_read() {
    let sandbox = Sandbox::new();
    sandbox.results("r.json", &[("", 100.0)]).baseline();
    sandbox.config(
        "[[benchmark]]\nname = 'bench'\ncommand = 'mkdir once && cp r.json {output}; true'",
    );
    sandbox.check("").exits(3).says("wrote nothing");
}

#[test]
fn a_failed_build_or_start_fails_only_its_benchmark() {
    let sandbox = Sandbox::new();
    let broken = "[[benchmark]]\nname = 'a'\nbuild = 'echo no compiler; false'\ncommand = 'touch ran'\n\
                  [[benchmark]]\nname = 'b'\ncommand = ['./absent']";
    let ran = sandbox
        .bench(broken, "")
        .baseline()
        .check("")
        .exits(3)
        .says("no compiler")
        .says("cannot start");
    assert_eq!(ran.verdicts(), ["failed a", "failed b", "pass bench"]);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_timeout_ends_descendants_that_ignore_term_or_leave_the_session() {
    let sandbox = Sandbox::new();
    sandbox.bench(
        "",
        "trap '' TERM; sleep 300 & echo $! >child; setsid sleep 300 & echo $! >escaped; wait",
    );
    sandbox.config(&(sandbox.read("perf-gate.toml") + "timeout = '2s'"));
    sandbox.check("").exits(3).says("timed out after 2s");
    assert!(!sandbox.is_alive("child") && !sandbox.is_alive("escaped"));
}

#[test]
fn a_child_that_holds_stdout_is_not_waited_for_and_does_not_survive() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "setsid sleep 300 & echo $! >child")
        .baseline()
        .check("")
        .exits(0);
    assert!(!sandbox.is_alive("child"));
}

#[test]
fn a_process_that_was_there_before_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "")
        .baseline()
        .shell("sleep 300 >/dev/null 2>&1 & echo $! >server; exec $0 check")
        .exits(0);
    assert!(sandbox.is_alive("server"));
    sandbox.shell("kill $(cat server)").exits(0);
}

#[test]
fn a_daemon_of_a_process_that_was_there_before_is_left_alone() {
    let sandbox = Sandbox::new();
    let script = "touch started; setsid sleep 300 & echo $! >own; until [ -s daemon ]; do sleep 0.01; done; sleep 0.2";
    let launcher = "(until [ -e started ]; do sleep 0.01; done; sleep 300 & echo $! >daemon) >/dev/null 2>&1 &";
    sandbox
        .bench("", script)
        .baseline()
        .shell(&format!("{launcher} exec $0 check"))
        .exits(0);
    assert!(sandbox.is_alive("daemon") && !sandbox.is_alive("own"));
    sandbox.shell("kill $(cat daemon)").exits(0);
}

#[test]
fn a_pipe_in_place_of_the_output_is_not_waited_on() {
    let config = "[[benchmark]]\nname = 'pipe'\ncommand = ['mkfifo', '{output}']";
    Sandbox::new()
        .config(config)
        .check("")
        .exits(3)
        .says("neither a plain file nor a folder");
}

#[test]
fn a_regex_sees_the_indentation_of_json() {
    let sandbox = Sandbox::new();
    sandbox
        .write("out.txt", "{\n        \"latency\": 5\n}\n")
        .config(
            r#"[[benchmark]]
        name = 'bench'
        command = 'cat out.txt'
        metric = [{ name = 'time', regex = '^ {8}"latency": (\S+)', unit = 'ms' }]"#,
        );
    assert_eq!(sandbox.check("").first()["value"], 0.005);
}
