//! A pass needs evidence: of a real change, of a command that worked, and of sides that were read alike.

use crate::sandbox::Sandbox;

fn with_command(command: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(&format!(
        "[[benchmark]]\nname = 'b'\ncommand = '''{command}'''\n{keys}"
    ));
    sandbox
}

#[test]
fn a_pipeline_fails_with_any_part_that_sigpipe_did_not_end() {
    for (line, code) in [
        ("false | cat", 3),
        ("sh -c \"kill -9 \\$\\$\" | cat; true", 3),
        ("(cd / && false | cat)", 3),
        ("false | yes | head -1 && true", 3),
        ("false | cat || exit 7", 3),
        ("true | false; true", 3),
        ("x=$(false | cat); echo $x", 3),
        ("if true | false; then exit 1; else true | cat; fi", 0),
        ("yes | head -1", 0),
        ("yes | head -1 && touch built; test -f built", 0),
        ("false | cat >/dev/null || true", 0),
        ("if true | false; then exit 1; fi", 0),
    ] {
        let as_build = with_command("true", &format!("format = 'wall'\nbuild = '{line}'"));
        for sandbox in [with_command(line, "format = 'wall'"), as_build] {
            assert_eq!(
                sandbox.run("rebaseline --runs 1").code,
                Some(code),
                "{line}"
            );
        }
    }
}

#[test]
fn a_branch_that_is_the_checked_out_commit_is_no_base() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").commit();
    sandbox.git("update-ref refs/remotes/origin/main HEAD");
    for revision in ["main", "main...", "origin/main", "HEAD..."] {
        sandbox
            .check(&format!("--against {revision}"))
            .exits(3)
            .says("HEAD~1");
    }
    sandbox.against_head().exits(0);
    sandbox.ms(200.0).check("--against main...").exits(1);
}

fn metric(name: &str, unit: &str) -> String {
    format!("[[benchmark.metric]]\nname = '{name}'\nregex = '{name}: (.+)'\nunit = '{unit}'\n")
}

#[test]
fn the_base_is_read_the_new_way_too() {
    let [kernel, total] = [metric("kernel", "ms"), metric("total", "ms")];
    for (before, after, when_slower) in [
        (&total, format!("{total}{kernel}"), 1),
        (&kernel, metric("kernel", "us"), 3),
        (&kernel, metric("kernel", "tokens/s"), 3),
        (&total, total.replace("'total: ", "'kernel: "), 3),
    ] {
        let sandbox = with_command("cat log.txt", before);
        sandbox.write("log.txt", "kernel: 100\ntotal: 900").commit();
        sandbox.config(&sandbox.read("perf-gate.toml").replace(before, &after));
        sandbox.against_head().exits(0);
        let ran = sandbox
            .write("log.txt", "kernel: 200\ntotal: 900")
            .against_head()
            .exits(when_slower);
        assert_eq!(
            ran.stderr.contains("if the base is read the new way"),
            when_slower == 3
        );
    }
}

#[test]
fn a_new_include_is_compared_and_a_new_exclude_is_a_loss() {
    let result = |cpu| {
        format!(
            r#"{{"context": {{}}, "benchmarks": [{{"name": "launch", "run_type": "iteration", "iterations": 9, "real_time": 500, "cpu_time": {cpu}, "time_unit": "us"}}]}}"#
        )
    };
    let sandbox = with_command("cat result", "");
    sandbox.write("result", result(100)).commit();
    let config = sandbox.read("perf-gate.toml");
    sandbox.config(&format!("{config}include = ['cpu_time']"));
    sandbox.write("result", result(200)).against_head().exits(1);
    sandbox.commit();
    sandbox
        .config(&config)
        .against_head()
        .exits(3)
        .says("dropped = [\"launch/cpu_time\"]");
}

#[test]
fn stalls_regress_though_the_median_holds_and_a_cold_first_sample_does_not() {
    let samples = |first: u32, fourth: u32| {
        format!(
            r#"{{"unit": "ms", "samples": [{first}{}]}}"#,
            format!(", 100, 101, 99, {fourth}").repeat(20)
        )
    };
    let sandbox = with_command("cat result", "");
    sandbox
        .write("result", samples(100, 100))
        .run("rebaseline")
        .exits(0);
    sandbox.commit();
    for args in ["", "--against HEAD"] {
        sandbox
            .write("result", samples(90_000, 101))
            .check(args)
            .exits(0);
        sandbox
            .write("result", samples(100, 160))
            .check(args)
            .exits(1)
            .says("the mean of its samples moved by +15%");
    }
    sandbox.run("rebaseline").exits(0);
    sandbox.against_head().exits(1);
    sandbox.run("rebaseline --comment stalls").exits(0);
    sandbox.against_head().exits(0);
}

#[test]
fn a_stall_in_a_rate_counts_by_the_time_that_it_takes() {
    let samples = |last: u32| {
        format!(
            r#"{{"unit": "tokens/s", "samples": [{}{last}]}}"#,
            "100, ".repeat(29)
        )
    };
    let sandbox = with_command("cat result", "");
    sandbox.write("result", samples(100)).commit();
    sandbox.write("result", samples(1)).against_head().exits(1);
}

#[test]
fn a_size_does_not_vouch_for_timings_that_are_all_unclear() {
    let script = r#"echo >>$HOME/n; echo '{"metric": "memory", "unit": "MiB", "value": 512}'; sed -n $(wc -l <$HOME/n)p times >ms"#;
    let sandbox = Sandbox::new();
    sandbox
        .bench("max_runs = 3", script)
        .write("times", "100\n100\n160\n150\n70\n80")
        .commit();
    let ran = sandbox
        .ms(1.0)
        .write("times", "100\n100\n160\n150\n70\n80\n")
        .against_head()
        .exits(4);
    assert_eq!(ran.verdicts(), ["unclear bench", "pass bench"]);
}

#[test]
fn zero_is_the_best_that_a_size_can_be() {
    let bytes = |count: u32| format!(r#"{{"metric": "allocated", "unit": "B", "value": {count}}}"#);
    for (base, head, code) in [(0, 0, 0), (64, 0, 0), (0, 64, 1)] {
        let sandbox = with_command("cat result", "");
        sandbox
            .write("result", bytes(base))
            .run("rebaseline")
            .exits(0);
        sandbox.commit();
        sandbox
            .write("result", bytes(head))
            .against_head()
            .exits(code);
        sandbox.check("").exits(code);
    }
}

#[test]
fn the_headline_of_a_pass_gives_its_weakest_bound() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").commit();
    let ran = sandbox
        .ms(102.0)
        .against_head()
        .exits(0)
        .says("1 pass; at most 2% worse");
    assert!((ran.first()["at_most"].as_f64().unwrap() - 0.02).abs() < 1e-9);
}

#[test]
fn a_rule_may_name_a_case_with_brackets() {
    let sandbox = with_command(
        "cat result",
        "[[rule]]\nmatch = '*test_x[1024-fp16]'\nthreshold = '1%'",
    );
    sandbox
        .results("result", &[("test_x[1024-fp16]", 100.0)])
        .commit();
    sandbox
        .results("result", &[("test_x[1024-fp16]", 103.0)])
        .against_head()
        .exits(1);
}

#[test]
fn figures_on_stderr_get_a_hint() {
    for keys in [metric("step", "ms"), String::new()] {
        with_command("echo step: 12 >&2", &keys)
            .check("")
            .exits(3)
            .says("2>&1");
    }
}

#[test]
fn a_note_that_many_results_have_is_said_once() {
    let names = Vec::from_iter((0..30).map(|it| format!("gemm{it}")));
    let all_at = |ms| Vec::from_iter(names.iter().map(|it| (it.as_str(), ms)));
    let sandbox = with_command("cat result", "max_runs = 1");
    sandbox.results("result", &all_at(100.0)).commit();
    let ran = sandbox
        .results("result", &all_at(200.0))
        .run("check --against HEAD --markdown -")
        .exits(4);
    assert_eq!(ran.stdout.matches("cannot show it").count(), 1);
}
