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

/// The times of a quiet case and of 30 that each start with this many slow CPUs in a row, and the seconds of a run.
fn sweep_on_busy_host(slow_cpus: &str) -> (Vec<f64>, f64) {
    let script = format!(
        "
for n in range(31):
    slow_for = n and {slow_cpus}
    triton.testing.do_bench(lambda: spend(100))
open(os.path.expanduser('~/seconds'), 'w').write(str(now / 1e6))
"
    );
    let sandbox = project(&format!("{HOST}{script}"));
    sandbox
        .config("[[benchmark]]\nname = 'bench'\nformat = 'python'\ncommand = 'python3 bench.py'");
    sandbox.commit();
    let report = sandbox.against_head().json();
    let results = report["results"].as_array().unwrap().iter();
    let times = results.map(|it| it["value"].as_f64().unwrap());
    (
        times.collect(),
        sandbox.read("home/seconds").parse().unwrap(),
    )
}

#[test]
#[ignore = "needs Python"]
fn the_last_case_of_a_sweep_waits_for_a_fast_cpu_as_long_as_the_first() {
    // Each search takes about 70 ms.
    let (times, _) = sweep_on_busy_host("5000");
    assert_eq!(times.len(), 31);
    assert!(times.iter().all(|it| *it < 110e-6), "{times:?}");
}

#[test]
#[ignore = "needs Python"]
fn waiting_in_vain_makes_the_next_case_wait_less() {
    let (times, seconds) = sweep_on_busy_host("10**9");
    assert_eq!(times.iter().filter(|it| **it > 190e-6).count(), 30);
    assert!(seconds < 1.5, "{seconds} s on the simulated clock");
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
