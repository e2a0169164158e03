//! What a sample holds, on a host whose clock and CPUs the script simulates.

use super::gpu::project_with_gpu;
use super::project;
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

#[test]
#[ignore = "needs Python"]
fn no_sample_is_taken_on_a_slow_or_a_cold_cpu() {
    let script = "
calls = 0
def call():
    global calls, slow_for, cold_calls
    spend(3000 if cold_calls else 1000)
    calls, cold_calls = calls + 1, max(0, cold_calls - 1)
    # Every CPU is then slow for longer than one search takes.
    if calls % 9 == 0: slow_for = 5
triton.testing.do_bench(call)
";
    let sandbox = project(&format!("{HOST}{script}"));
    sandbox
        .config("[[benchmark]]\nname = 'bench'\nformat = 'python'\ncommand = 'python3 bench.py'");
    sandbox.commit();
    let mean = result(&sandbox, "time")["mean"].as_f64().unwrap();
    assert!((1e-3..1.01e-3).contains(&mean), "{mean}");
}

#[test]
#[ignore = "needs Python"]
fn a_tick_of_the_gpus_clock_is_no_regression() {
    let script = "
import itertools
ticks = itertools.cycle([37, 38, 37, 38, ops.FIFTH])
triton.testing.do_bench(lambda: ops.cuda(f'tile={0.032 * next(ticks)}'))
";
    let sandbox = project_with_gpu(&format!("{HOST}{script}"));
    let ops = sandbox.read("ops.py");
    sandbox.write("ops.py", ops + "FIFTH = 37").commit();
    // The median call is now 2.7% slower, and the mean one 0.5%.
    let gpu_time = result(sandbox.replace("ops.py", "= 37", "= 38"), "gpu_time");
    assert_eq!(gpu_time["verdict"], "pass", "{gpu_time}");
}
