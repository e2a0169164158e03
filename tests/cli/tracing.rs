//! Explanations and `format = "gpu"`, through the real tracer and a fake CUPTI.

use serde_json::{Value, json};

use crate::diff::BINARIES;
use crate::sandbox::Sandbox;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake-nvidia/traced");

/// A project whose command does what the file `plan` says, in the words of `program.c`, and reports the file `ms`.
fn project(keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let build = format!(
        "cd home; cc -shared -fPIC {SOURCES}/cupti.c -o libcupti.so.13 && cc {SOURCES}/program.c -o bare &&
        cc -DWITH_CUPTI {SOURCES}/program.c -o cuda -L. -l:libcupti.so.13 -Wl,-rpath,$PWD && ln -s {BINARIES} b"
    );
    sandbox.shell(&build).exits(0);
    sandbox.bench("", "set -f; $HOME/cuda $(cat plan)");
    sandbox.config(&(sandbox.read("perf-gate.toml") + keys));
    sandbox
}

/// Commits a base that takes 0.3 ms, and leaves a head that takes twice that.
fn pair(keys: &str, base: &str, head: &str) -> Sandbox {
    let sandbox = project(keys);
    let load = format!("load:{BINARIES}/");
    sandbox
        .write("plan", base.replace("load:", &load))
        .ms(0.3)
        .commit();
    sandbox.write("plan", head.replace("load:", &load)).ms(0.6);
    sandbox
}

const BASE: &str = "init load:base.cubin setup=900 40[ _Z5relaxPf=200 tile=100 sync ]";
const HEAD: &str = "init load:head.cubin setup=9000 25[ _Z5relaxPf=500 tile=100 sync ]";

fn traced_runs(report: &Value) -> &Value {
    &report["cost"]["entries"]["bench"]["traced_runs"]
}

#[test]
fn a_regression_is_explained_in_every_report_by_four_more_runs() {
    let sandbox = pair("", BASE, HEAD);
    sandbox.commit();
    let ran = sandbox
        .check("--against HEAD~1 --markdown r.md --html r.html --junit r.xml")
        .exits(1);
    let report = ran.json();
    let explanation = &report["explanations"][0];
    let [cause] = &explanation["causes"].as_array().unwrap()[..] else {
        panic!("{explanation}");
    };
    assert_eq!(
        (&cause["kind"], &cause["name"]),
        (&json!("kernel"), &json!("relax(float*)"))
    );
    assert_eq!(cause["changes"]["registers"], json!([64, 32]));
    assert!(
        cause["share"].as_f64() > Some(0.95) && explanation["unexplained"].as_f64() < Some(0.05)
    );
    assert_eq!(traced_runs(&report), 4);
    for text in [
        ran.stderr,
        sandbox.read("r.md"),
        sandbox.read("r.html"),
        sandbox.read("r.xml"),
    ] {
        assert!(
            text.contains("200 us to 500 us a launch; registers 64 to 32"),
            "{text}"
        );
    }
    assert_eq!(report["commits"][0]["subject"], "change");

    let found = sandbox.run("bisect --good HEAD~1");
    found
        .exits(0)
        .says("100% of the slowdown is in `relax(float*)`");
}

#[test]
fn only_a_regression_is_traced_unless_the_user_says_otherwise() {
    for (keys, flags) in [("explain = false", ""), ("", " --explain never")] {
        let report = pair(keys, BASE, HEAD)
            .check(&format!("--against HEAD{flags}"))
            .exits(1)
            .json();
        assert_eq!(
            (traced_runs(&report), &report["explanations"]),
            (&json!(0), &json!([]))
        );
    }
    let sandbox = pair("", BASE, BASE);
    assert_eq!(
        traced_runs(&sandbox.ms(0.3).check("--against HEAD").exits(0).json()),
        0
    );
    let report = sandbox
        .check("--against HEAD --explain always")
        .exits(0)
        .json();
    assert_eq!(
        (traced_runs(&report), &report["explanations"][0]["causes"]),
        (&json!(4), &json!([]))
    );
}

#[test]
fn where_tracing_fails_the_verdict_stands_and_the_binaries_are_compared() {
    for (script, note) in [
        ("$HOME/bare init", "needs libcupti, which was not found"),
        (
            "$HOME/cuda rival init a=1 sync",
            "another profiler is in the process",
        ),
        ("$HOME/cuda init a=1 kill; true", "is cut short"),
        (
            "[ -z $CUDA_INJECTION64_PATH ] || exit 5",
            "its traced run failed: it exited with code 5",
        ),
    ] {
        let sandbox = project("binaries = ['*.cubin']\nenv.CUDA_HOME = '/none'");
        let config = sandbox.read("perf-gate.toml");
        sandbox
            .bench("", script)
            .config(&format!("checkout.shared = ['~']\n{config}"))
            .shell("cat home/b/base.cubin > k.cubin");
        sandbox.commit();
        sandbox.ms(200.0).shell("cat home/b/head.cubin > k.cubin");
        let ran = sandbox.check("--against HEAD").exits(1);
        // A machine with a real toolkit has a libcupti, which then fails in another way.
        if !script.contains("bare") || !std::path::Path::new("/usr/local/cuda").exists() {
            assert!(
                ran.json()["explanations"][0]["note"]
                    .as_str()
                    .unwrap()
                    .contains(note),
                "{}",
                ran.stderr
            );
        }
        ran.says("In its binaries, `relax(float*)` (sm_90): registers 64 to 32");
    }
}

#[test]
fn the_tracer_finds_the_cupti_of_a_toolkit() {
    let sandbox = project("format = 'gpu'\nenv.CUDA_HOME = '{env:HOME}'");
    sandbox.write("bench.sh", "$HOME/bare init");
    sandbox
        .check("")
        .exits(3)
        .says("its trace is empty: no kernel ran");
}

fn figures(report: &Value) -> Value {
    let results = report["results"].as_array().unwrap().iter();
    let figure = |it: &Value| {
        (
            format!("{} {}", it["benchmark"], it["metric"]).replace('"', ""),
            it["value"].clone(),
        )
    };
    Value::Object(results.map(figure).collect())
}

#[test]
fn gpu_work_gates_against_baselines_and_a_count_may_be_zero() {
    let sandbox = project("format = 'gpu'\nranges = ['step*']\nthreshold = '2%'");
    let plan =
        |step| format!("init setup=500 item 9[ push:step push:inner a=100 pop {step} pop ] sync");
    sandbox
        .write("plan", plan("b=100"))
        .run("rebaseline --runs 2")
        .exits(0);
    let report = sandbox.check("").exits(0).json();
    let expected = json!({"bench/step gpu_time": 2e-4, "bench/step launches": 2.0, "bench/step copied_bytes": 0.0, "bench/step syncs": 0.0});
    assert_eq!(figures(&report), expected);
    let baselines = sandbox.read("baselines/H100_80GB_HBM3.yaml");
    sandbox.run("rebaseline --runs 2").exits(0);
    assert_eq!(sandbox.read("baselines/H100_80GB_HBM3.yaml"), baselines);

    assert_eq!(
        sandbox
            .write("plan", plan("b=106"))
            .check("")
            .exits(1)
            .first()["metric"],
        "gpu_time"
    );
    let ran = sandbox
        .write("plan", plan("b=100 item"))
        .check("--html r.html")
        .exits(1);
    assert_eq!(ran.json()["results"][1]["metric"], "syncs");
    assert!(!sandbox.read("r.html").replace("isNaN", "").contains("NaN"));
    sandbox.run("rebaseline --runs 2").exits(0);
    let gain = sandbox
        .write("plan", plan("b=100"))
        .check("")
        .exits(0)
        .first();
    assert_eq!(
        (&gain["verdict"], &gain["change"]),
        (&json!("improved"), &json!(-1.0))
    );
}

#[test]
fn more_waits_in_a_trace_are_explained_by_their_calls() {
    let sandbox = pair(
        "format = 'gpu'",
        "init 20[ a=10 ] sync",
        "init 20[ a=10 item ] sync",
    );
    let ran = sandbox.check("--against HEAD").exits(1);
    ran.says("is in waits for the GPU, as by `cuStreamSynchronize`: 1 to 21 calls");
}

#[test]
fn every_process_is_traced_and_a_forked_worker_too() {
    let sandbox = project("format = 'gpu'");
    sandbox.write(
        "bench.sh",
        "$HOME/cuda init a=10 sync fork; $HOME/cuda fork init a=10 a=10 sync",
    );
    assert_eq!(figures(&sandbox.check("").json())["bench launches"], 3.0);
}

#[test]
fn a_cut_or_empty_trace_is_a_failure_and_never_a_gain() {
    let sandbox = project("format = 'gpu'");
    sandbox
        .write("plan", "init 9[ a=10 ] sync")
        .run("rebaseline --runs 2")
        .exits(0);
    for (plan, cause) in [
        ("", "no process of it used CUDA"),
        ("init", "no kernel ran"),
        ("init a=10 sync a=10 kill", "is cut short"),
        ("init a=10 sync steal 8[ a=10 ] sync", "lacks some kernels"),
    ] {
        sandbox.write("plan", plan).check("").exits(3).says(cause);
    }
}

#[test]
fn a_servers_work_is_traced_only_while_its_client_runs() {
    let service = "[[service]]\nname = 's'\nstart = 'cd $HOME; ./cuda init load=5000 sync serve a=10 a=10 sync'\nready_log = 'ready'";
    let sandbox = project(&format!(
        "format = 'gpu'\nservice = 's'\nwarmup = 1\n{service}"
    ));
    sandbox.shell("mkfifo home/requests home/answers").exits(0);
    sandbox.write(
        "bench.sh",
        "echo > $HOME/requests; read line < $HOME/answers",
    );
    assert_eq!(figures(&sandbox.check("").json())["bench launches"], 2.0);
}

#[test]
fn a_slowdown_comes_with_the_metrics_that_moved_and_its_course_along_an_axis() {
    let sandbox = Sandbox::new();
    sandbox.config("[[benchmark]]\nname = 's'\ncommand = 'cat r.json'");
    let write = |slow: f64, memory: u32| {
        let row = |n: u32, time: f64| json!({"name": format!("BM/{n}"), "run_type": "iteration", "iterations": 1, "real_time": time, "cpu_time": time, "time_unit": "ms", "peak_mb": memory});
        let rows = [row(64, 100.0), row(512, 100.0), row(4096, slow)];
        sandbox.write(
            "r.json",
            json!({"context": {}, "benchmarks": rows}).to_string(),
        );
    };
    write(100.0, 10);
    sandbox.commit();
    write(200.0, 40);
    sandbox
        .check("--against HEAD")
        .exits(1)
        .says("Also moved: `peak_mb` 10 to 40\n")
        .says("Along its argument: +0.00% at 64, +0.00% at 512, +100.0% at 4096");
}

#[test]
fn one_of_our_own_kernels_is_explained_by_its_cubin() {
    let sandbox = Sandbox::new();
    let side = |name: &str, grid: u32| {
        sandbox
            .shell(&format!("cat {BINARIES}/{name}.cubin > k.cubin"))
            .exits(0);
        sandbox.config(&format!(
            "[[benchmark]]\nname = 'k'\nkernel = {{ file = 'k.cubin', entry = '_Z5relaxPf', grid = {grid}, block = 256, args = [{{ buffer = 'f32', len = 8 }}] }}"
        ));
    };
    side("base", 1000);
    sandbox.commit();
    // The fake's kernels take as long as they have threads.
    side("head", 2000);
    let cause = &sandbox.check("--against HEAD").exits(1).json()["explanations"][0]["causes"][0];
    assert_eq!(
        (&cause["name"], &cause["changes"]["stack"]),
        (&json!("relax(float*)"), &json!([0, 208]))
    );
    assert_eq!(cause["changes"]["occupancy"], json!([0.5, 1.0]));
}

#[test]
fn work_in_some_occurrences_of_a_range_gates_and_is_explained_within_that_range() {
    let plan = |setup, rare| {
        format!(
            "fork init {setup}[ warm=1 ] 5[ push:step a=100 pop push:step a=100 pop push:step a=100 {rare} pop ] push:last sync pop"
        )
    };
    let keys = "format = 'gpu'\nranges = ['step', 'last', 'lats']";
    let sandbox = pair(keys, &plan(5, ""), &plan(500, "b=90 item"));
    let ran = sandbox.check("--against HEAD").exits(1);
    let verdicts = ran.verdicts();
    assert_eq!(verdicts[..4], ["regressed bench/step"; 4]);
    assert_eq!(verdicts[4..], ["pass bench/last"; 4]);
    assert!(
        !ran.stderr.contains("`warm`") && !ran.stderr.contains("NaN"),
        "{}",
        ran.stderr
    );
    ran.says("is in the new kernel `b`")
        .says("`lats` in `ranges` matches no NVTX range");
}

/// The check of one traced run of a plan, in which the ranges `a` and `b` gate.
fn ranges_of(plan: &str) -> crate::sandbox::Ran {
    let sandbox = project("format = 'gpu'\nranges = ['a', 'b']");
    sandbox.write("plan", format!("init {plan}")).check("")
}

fn gpu_microseconds(ran: &crate::sandbox::Ran, range: &str) -> f64 {
    let report = ran.json();
    let mut results = report["results"].as_array().unwrap().iter();
    let found = results
        .find(|it| it["benchmark"] == format!("bench/{range}") && it["metric"] == "gpu_time");
    (1e6 * found.unwrap_or_else(|| panic!("{report}"))["value"]
        .as_f64()
        .unwrap())
    .round()
}

#[test]
fn kernels_that_overlap_in_a_stream_count_once() {
    let ran = ranges_of("push:a k=100 early k=100 early k=20 sync pop");
    assert_eq!(gpu_microseconds(&ran, "a"), 150.0);
}

#[test]
fn ranges_of_two_domains_may_cross() {
    let ran = ranges_of("enter:1:a k=1 enter:2:b k=10 leave:1 k=100 leave:2 sync");
    assert_eq!(
        ["a", "b"].map(|it| gpu_microseconds(&ran, it)),
        [11.0, 110.0]
    );
}

#[test]
fn a_range_within_a_capture_is_no_sample() {
    let ran = ranges_of("push:a k=40 pop begin push:a captured pop end sync");
    assert_eq!(gpu_microseconds(&ran, "a"), 40.0);
    ran.says("put it around the replay");
    ranges_of("k=1 begin push:a captured pop end sync")
        .exits(3)
        .says("put it around the replay");
}

#[test]
fn a_trace_is_whole_only_with_every_kernel_and_its_times() {
    for plan in ["untimed", "begin lost end"] {
        ranges_of(&format!("push:a k=1 {plan} sync pop"))
            .exits(3)
            .says("lacks some kernels");
    }
    let ran = ranges_of("for-device push:a k=5 pop graph sync");
    assert_eq!(gpu_microseconds(&ran, "a"), 5.0);
    ran.says("launches from the device");
}
