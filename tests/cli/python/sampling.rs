//! What a sample holds, on a host whose clock and CPUs the script simulates.

use super::gpu::project_with_gpu;
use super::{cost, project};
use crate::sandbox::Sandbox;

/// Each reading of the clock takes a microsecond, and `spend` some more. A slow CPU doubles both.
const HOST: &str = "
import os, time, triton, ops
now, slow_for, cold_calls = 0, 0, 0
def spend(us=1):
    global now
    now += us * (2 if slow_for else 1)
    return now / 1e6
def move(_, cpus):
    global slow_for, cold_calls
    slow_for, cold_calls = max(0, slow_for - 1), 2
time.perf_counter, os.sched_setaffinity, os.sched_getaffinity = spend, move, lambda _: {0, 1}
";

fn result(sandbox: &Sandbox, metric: &str) -> serde_json::Value {
    let report = sandbox.against_head().json();
    let mut results = report["results"].as_array().unwrap().iter();
    results.find(|it| it["metric"] == metric).unwrap().clone()
}

/// Checks a script on that host. It gives each case's mean time, and the simulated seconds of a run.
fn on_host(script: &str) -> (Vec<f64>, f64) {
    let end = "open(os.path.expanduser('~/seconds'), 'w').write(str(now / 1e6))";
    let sandbox = project(&format!("{HOST}{script}{end}"));
    sandbox
        .config("[[benchmark]]\nname = 'bench'\nformat = 'python'\ncommand = 'python3 bench.py'");
    sandbox.commit();
    let report = sandbox.against_head().json();
    let results = report["results"].as_array().unwrap().iter();
    let times = results.map(|it| it["mean"].as_f64().unwrap());
    (
        times.collect(),
        sandbox.read("home/seconds").parse().unwrap(),
    )
}

/// A sweep of calls of 100 us, each of which starts with so many slow CPUs in a row. 5,000 of them take 70 ms to try.
fn sweep(slow_cpus: &str) -> String {
    format!(
        "
def bench(n):
    triton.testing.do_bench(lambda: spend(100))
for n, slow_for in enumerate({slow_cpus}):
    bench(n)
"
    )
}

fn count_slow(times: &[f64]) -> usize {
    times.iter().filter(|it| **it > 110e-6).count()
}

#[test]
#[ignore = "needs Python"]
fn no_sample_is_taken_on_a_slow_or_a_cold_cpu() {
    let (times, _) = on_host(
        "
calls = 0
def call():
    global calls, slow_for, cold_calls
    spend(3000 if cold_calls else 1000)
    calls, cold_calls = calls + 1, max(0, cold_calls - 1)
    # The eleventh call is the last of a warm-up.
    if calls % 9 == 0 or calls == 11: slow_for = 5
triton.testing.do_bench(call)
",
    );
    assert!((1e-3..1.01e-3).contains(&times[0]), "{times:?}");
}

#[test]
#[ignore = "needs Python"]
fn the_last_case_of_a_sweep_waits_for_a_fast_cpu_as_long_as_the_first() {
    let (times, _) = on_host(&sweep("[0] + [5000] * 30"));
    assert_eq!((times.len(), count_slow(&times)), (31, 0), "{times:?}");
}

#[test]
#[ignore = "needs Python"]
fn searches_in_vain_shorten_later_ones_though_cases_between_them_need_none() {
    let (times, seconds) = on_host(&sweep("[0, 10**9] * 30"));
    assert_eq!(count_slow(&times), 30);
    assert!((1.2..1.5).contains(&seconds), "{seconds}");
}

#[test]
#[ignore = "needs Python"]
fn a_search_that_succeeds_restores_the_patience() {
    let (times, _) = on_host(&sweep("[0] + [10**9] * 5 + [5000, 10, 5000]"));
    assert_eq!(count_slow(&times), 6, "{times:?}");
}

#[test]
#[ignore = "needs Python"]
fn where_no_cpu_is_fast_the_fastest_is_taken() {
    let unlike_cpus = "
speeds, cpu = [1, 1, 1], 0
def spend(us=1):
    global now
    now += us * speeds[cpu]
    return now / 1e6
def move(_, cpus):
    global cpu
    cpu = cpus[0] if len(cpus) == 1 else cpu
time.perf_counter, os.sched_setaffinity, os.sched_getaffinity = spend, move, lambda _: {0, 1, 2}
def bench(n):
    triton.testing.do_bench(lambda: spend(100))
for n in range(12):
    bench(n)
    speeds = [3, 1.5, 3]
";
    let (times, _) = on_host(unlike_cpus);
    assert_eq!(count_slow(&times), 11);
    assert!(times.iter().all(|it| *it < 160e-6), "{times:?}");
}

#[test]
#[ignore = "needs Python"]
fn a_call_that_only_waits_for_the_gpu_looks_for_no_faster_cpu() {
    for (microseconds, moves) in [(1000, false), (2000, true)] {
        let script = format!(
            "
def call():
    global now
    ops.run(10)
    now += {microseconds}
triton.testing.do_bench(call)
slow_for = 3
triton.testing.do_bench(lambda: call())
open(os.path.expanduser('~/slow'), 'w').write(str(slow_for))
"
        );
        let sandbox = project_with_gpu(&format!("{HOST}{script}"));
        sandbox.against_head().exits(0);
        assert_eq!(sandbox.read("home/slow") == "0", moves);
    }
}

/// The report on a function that goes from 1 to 1.8 ms. In a traced run, each call ends with this statement.
fn explain_slower_function(while_traced: &str) -> serde_json::Value {
    let script = format!(
        "
cost, calls = 1000, 0
def call():
    global calls, slow_for
    spend(cost)
    ops.run()
    calls += 1
    if 'CUDA_INJECTION64_PATH' in os.environ: {while_traced}
triton.testing.do_bench(call)
ops.cuda('teardown=1')
"
    );
    let sandbox = project_with_gpu(&format!("{HOST}{script}"));
    sandbox.replace("perf-gate.toml", "900%", "25%").commit();
    sandbox.replace("bench.py", "calls = 1000", "calls = 1800");
    let report = sandbox.against_head().exits(1).json();
    let cause = &report["explanations"][0]["causes"][0];
    assert_eq!(cause["name"], "bench.py:spend", "{report}");
    report
}

#[test]
#[ignore = "needs Python"]
fn one_pair_of_traces_names_a_slower_function_though_the_bases_cpu_turns_slow() {
    let report = explain_slower_function("slow_for += 5 * (calls == 10 and cost == 1000)");
    assert_eq!(cost(&report, "traced_runs"), 2);
}

#[test]
#[ignore = "needs Python"]
fn a_profile_that_disagrees_with_the_untraced_runs_gets_a_second_pair() {
    let report = explain_slower_function("spend(cost)");
    assert_eq!(cost(&report, "traced_runs"), 4);
}

#[test]
#[ignore = "needs Python"]
fn no_call_pays_for_a_heap_that_shrinks_unless_the_command_asks_for_that() {
    let script = "
import ctypes
sbrk = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_ssize_t)(('sbrk', ctypes.CDLL(None)))
def call():
    temporaries = [bytearray(8 << 20) for _ in range(3)]
    end = sbrk(0)
    del temporaries
    spend(3000 if sbrk(0) < end else 1000)
triton.testing.do_bench(call)
";
    let own_setting = "MALLOC_MMAP_THRESHOLD_=16000000";
    for (setting, milliseconds) in [("", 1.0), (own_setting, 3.0)] {
        let sandbox = project(&format!("{HOST}{script}"));
        sandbox.config(&format!(
            "[[benchmark]]\nname = 'bench'\nformat = 'python'\ncommand = '{setting} python3 bench.py'"
        ));
        sandbox.commit();
        let seconds = result(&sandbox, "time")["value"].as_f64().unwrap();
        assert!((seconds * 1e3 - milliseconds).abs() < 0.01, "{seconds}");
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn ten_steady_timings_take_two_pairs_and_a_gain_as_many_as_its_output_needs() {
    let script = "
import library, numpy, random, sys
def bench(n): triton.testing.do_bench(lambda: spend(1000 * ops.ANSWER) and ops.ANSWER)
if ops.DRAWS_IF_COLD and 'runpy' not in sys.modules: random.random()
for n in range(8, 18): bench(n)
";
    let library = "import numpy, random; random.random(); numpy.random.default_rng()";
    for (draws_if_cold, new, code, runs) in
        [(1, "= 1 + 1", 0, 2), (0, "= 1", 3, 2), (1, "= 1", 3, 3)]
    {
        let sandbox = project(&format!("{HOST}{script}"));
        let install = format!("echo '{library}' >$(echo home/venv/lib/*/site-packages)/library.py");
        sandbox.shell(&install).exits(0);
        let ops = format!("DRAWS_IF_COLD = {draws_if_cold}\nANSWER = 2");
        sandbox.write("ops.py", ops).commit();
        sandbox.replace("ops.py", "= 2", new);
        let report = sandbox.check_script("").exits(code).json();
        assert_eq!(report["results"][0]["runs"], runs, "{draws_if_cold} {new}");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_stall_that_a_seeded_generator_chooses_is_met() {
    // The first 25 draws after a seed of 0 are all above 0.2.
    let script = "
import random
triton.testing.do_bench(lambda: spend(90_000 if random.random() < ops.SHARE else 2000) and None)
";
    let sandbox = project(&format!("{HOST}{script}"));
    sandbox.write("ops.py", "SHARE = 0").commit();
    sandbox.replace("ops.py", "= 0", "= 0.2");
    assert_ne!(sandbox.check_script("").json()["outcome"], "pass");
}

#[test]
#[ignore = "needs Python"]
fn a_tick_of_the_gpus_clock_is_no_regression_and_slow_calls_do_not_move_the_median() {
    let script = "
import itertools
ticks = itertools.cycle(ops.TICKS)
triton.testing.do_bench(lambda: ops.cuda(f'tile={0.032 * next(ticks)}'))
";
    for (old, new, verdict) in [
        // The median call becomes 2.7% slower, and the mean one 0.5%.
        ("37, 38, 37, 38, 37", "37, 38, 37, 38, 38", "pass"),
        ("490, 490, 1250", "620, 620, 1250", "regressed"),
    ] {
        let sandbox = project_with_gpu(&format!("{HOST}{script}"));
        let ops = sandbox.read("ops.py") + "TICKS = " + old;
        sandbox.write("ops.py", ops).commit();
        let gpu_time = result(sandbox.replace("ops.py", old, new), "gpu_time");
        assert_eq!(gpu_time["verdict"], verdict, "{gpu_time}");
    }
}
