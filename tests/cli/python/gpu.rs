//! The GPU's side of a case, against a fake driver and a fake CUPTI.

use super::{cost, project, sorted};
use crate::sandbox::Sandbox;

/// `ops.run` has the fake GPU work for 100 us.
const OPS: &str = "
import ctypes, os
driver = ctypes.CDLL(os.path.expanduser('~/libcuda.so.1'))
def cuda(*plan):
    driver.follow(len(plan) + 1, (ctypes.c_char_p * (len(plan) + 2))(b'', *(it.encode() for it in plan)))
def run(scale=1):
    cuda(f'tile={100 * scale}')
    pass
cuda('init')
";

const SCRIPT: &str = "import triton, ops\ntriton.testing.do_bench(ops.run)\nops.cuda('teardown=1')";

pub fn project_with_gpu(script: &str) -> Sandbox {
    let sandbox = project(script);
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake-nvidia/traced");
    let build = format!(
        "cd home; cc -shared -fPIC {sources}/cupti.c -o libcupti.so.13 &&
        cc -shared -fPIC -DWITH_CUPTI {sources}/driver.c -o libcuda.so.1 -L. -l:libcupti.so.13 -Wl,-Bsymbolic,-soname,libcuda.so.1,-rpath,$PWD"
    );
    sandbox.shell(&build).exits(0);
    sandbox.write("ops.py", OPS).commit();
    // The time that the host takes is noise here.
    sandbox.config(
        "[[benchmark]]\nname = 'bench'\nformat = 'python'\ncommand = 'python3 bench.py'\nthreshold = '2%'\n\
         [[rule]]\nmatch = 'bench'\nmetric = 'time'\nthreshold = '900%'",
    );
    sandbox.commit();
    sandbox
}

/// A project with a case for each `n` of some values, which runs at this scale.
fn project_with_sweep(values: &str, scale: &str) -> Sandbox {
    let sweep = format!("for n in {values}: triton.testing.do_bench(lambda: ops.run({scale}))");
    project_with_gpu(&SCRIPT.replace("triton.testing.do_bench(ops.run)", &sweep))
}

#[test]
#[ignore = "needs Python"]
fn a_slower_kernel_and_a_wait_are_caught_and_named_but_a_poll_is_no_wait() {
    for (old, new, regressed, words) in [
        ("100 *", "103 *", "gpu_time", "of the slowdown is in `tile`"),
        (
            "pass",
            "driver.cuStreamSynchronize()",
            "syncs",
            "cuStreamSynchronize",
        ),
        ("pass", "driver.cuEventQuery()", "", "PASS"),
    ] {
        let sandbox = project_with_gpu(SCRIPT);
        sandbox.replace("ops.py", old, new);
        let ran = sandbox
            .against_head()
            .exits(i32::from(!regressed.is_empty()));
        let report = ran.json();
        let results = report["results"].as_array().unwrap().iter();
        let slower = results.filter(|it| it["verdict"] == "regressed");
        assert_eq!(
            String::from_iter(slower.filter_map(|it| it["metric"].as_str())),
            regressed
        );
        assert_eq!(report["warnings"], serde_json::json!([]));
        assert!(cost(&report, "traced_runs").as_u64() <= Some(2), "{report}");
        ran.says(words);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_script_that_waits_more_often_in_one_case_gets_no_more_runs_for_any_time() {
    let second = "triton.testing.do_bench(lambda: ops.run(2))\nops.cuda";
    let sandbox = project_with_gpu(&SCRIPT.replace("ops.cuda", second));
    let wait = "scale == 1 and driver.cuStreamSynchronize(); import time; time.sleep(0.03)";
    sandbox.replace("ops.py", "pass", wait);
    let ran = sandbox.against_head().exits(1);
    let report = ran.json();
    assert!(!ran.stderr.contains("Settle"), "{}", ran.stderr);
    let results = report["results"].as_array().unwrap();
    assert!(results.iter().all(|it| it["runs"] == 3), "{report}");
    let unclear = results.iter().filter(|it| it["verdict"] == "unclear");
    assert_eq!(Vec::from_iter(unclear.map(|it| &it["metric"])), ["time"; 2]);
}

#[test]
#[ignore = "needs Python"]
fn the_third_pair_goes_to_the_case_whose_use_of_the_gpu_looks_worse() {
    let sandbox = project_with_sweep("range(1, 24)", "n / 10");
    // Every time is past its threshold of 900%, and so stays in doubt.
    let wait = "scale == 1 and driver.cuStreamSynchronize(); import clock; clock.spend(1)";
    sandbox.replace("ops.py", "pass", wait);
    let ran = sandbox.check("--against HEAD --explain never").exits(1);
    assert_eq!(cost(&ran.json(), "case_runs"), 2 * (2 * 23 + 1));
    ran.says("... and 18 more: unclear");
}

#[test]
#[ignore = "needs Python"]
fn the_night_watch_finds_a_slower_time_beside_another_cases_wait() {
    let sandbox = project_with_sweep("(1, 2)", "n");
    sandbox
        .replace(
            "perf-gate.toml",
            "[[benchmark]]",
            "explain = false\n[[benchmark]]",
        )
        .commit();
    sandbox.run("watch").exits(0);
    let edits = "driver.cuStreamSynchronize() if scale == 1 else __import__('clock').spend(1)";
    sandbox.replace("ops.py", "pass", edits).commit();
    let night = sandbox.run("watch --json -").exits(1).json();
    assert_eq!(
        night["culprits"][0]["metrics"],
        serde_json::json!(["bench/main[n=1]", "bench/main[n=2]"])
    );
}

#[test]
#[ignore = "needs Python"]
fn a_first_wait_has_no_percentage_along_an_axis() {
    let sandbox = project_with_sweep("(1, 2)", "n");
    sandbox.replace("ops.py", "pass", "driver.cuStreamSynchronize()");
    let ran = sandbox.against_head().exits(1).says("from 0");
    assert!(!ran.stderr.contains("Along"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs Python"]
fn a_slower_function_is_named_though_the_host_is_busy_while_the_base_is_traced() {
    let sandbox = project_with_gpu(SCRIPT);
    let busy = "
import itertools, time
calls = itertools.count()
def prepare():
    if 'CUDA_INJECTION64_PATH' in os.environ and next(calls) % 4: time.sleep(0.03)
";
    sandbox.write("ops.py", OPS.replace("pass", "prepare()") + busy);
    sandbox.commit();
    sandbox.replace("ops.py", "if 'CUDA", "if True or 'CUDA");
    let report = sandbox.against_head().exits(1).json();
    let cause = &report["explanations"][0]["causes"][0];
    assert_eq!(cause["name"], "ops.py:prepare", "{report}");
}

#[test]
#[ignore = "needs Python"]
fn a_round_time_from_the_gpu_is_no_part_of_an_id() {
    let script = "
import triton, ops
scales = iter([1, 5, 10])
def timed(): return lambda scale=next(scales): ops.run(scale)
ms = triton.testing.do_bench(timed(), return_mode='median')
ms = triton.testing.do_bench(timed(), return_mode='median')
ms = triton.testing.do_bench(timed(), return_mode='median')
";
    let mut verdicts = sorted(project_with_gpu(script).check("").verdicts());
    verdicts.dedup();
    assert_eq!(
        verdicts,
        ["", "#2", "#3"].map(|it| format!("new bench/main{it}"))
    );
}

#[test]
#[ignore = "needs Python"]
fn the_case_that_loses_the_most_time_is_explained_beside_those_that_lose_the_largest_share() {
    let sandbox = project_with_sweep("range(1, 8)", "n");
    sandbox.replace("ops.py", "100 * scale", "101 * scale + 50");
    let report = sandbox.against_head().exits(1).json();
    let explanations = report["explanations"].as_array().unwrap().iter();
    let cases = Vec::from_iter(explanations.map(|it| it["benchmark"].clone()));
    assert_eq!(cases, [1, 2, 3, 4, 7].map(|n| format!("bench/main[n={n}]")));
}
