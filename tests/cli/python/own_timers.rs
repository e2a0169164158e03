//! Timers that the config names.

use super::{project, sorted};

#[test]
#[ignore = "needs Python"]
fn a_timer_of_the_projects_own_runs_once_a_side_and_keeps_its_shape() {
    let timer = "def time_it(fn, *args):\n    triton.note('own timer')\n    fn(*args)\n    triton.note('own timer ends')\n    return {'ms': 1.5}\n";
    let sweep = "for n in (8, 16):\n    assert time_it(ops.scale, n)['ms'] == 1.5\n";
    for (name, import) in [
        ("__main__", timer),
        ("utils", "from utils import time_it\n"),
    ] {
        let sandbox = project(&format!("import triton, ops\n{import}{sweep}"));
        sandbox
            .write("utils.py", format!("import triton\n{timer}"))
            .commit();
        let ran = sandbox
            .check_script(&format!(" --timer {name}:time_it"))
            .exits(0);
        assert_eq!(
            sorted(ran.verdicts()),
            ["pass bench/main[n=16]", "pass bench/main[n=8]"]
        );
        assert_eq!(sandbox.notes("own timer ends"), 4);
    }
}

#[test]
#[ignore = "needs Python"]
fn the_callable_is_measured_as_its_timer_calls_it() {
    let script = "
import ops
class Model:
    training = True
    def eval(self):
        self.training = False
        return self
    def __call__(self, items):
        ops.work(1) if self.training or not ops.is_timed else ops.scale(len(items))
def time_it(model):
    model = model.eval()
    ops.is_timed = True
    try:
        for items in [[0] * 8] * 3 + [[0] * 8, [0] * 16] * 3:
            model(items)
    finally:
        ops.is_timed = False
    return 1.5
time_it(Model())
";
    let sandbox = project(script);
    sandbox.replace("ops.py", "work(1)", "work(5 if n == 16 else 1)");
    let ran = sandbox.check_script(" --timer __main__:time_it").exits(1);
    assert_eq!(
        sorted(ran.verdicts()),
        ["pass bench/main[arg0=8]", "regressed bench/main[arg0=16]"]
    );
}

#[test]
#[ignore = "needs Python"]
fn a_timer_sees_its_first_call_undisturbed_when_it_runs_to_its_end() {
    let script = "
import ops
calls = []
def time_it(fn):
    calls.clear()
    fn()
    assert len(calls) == 1
    return object()
time_it(lambda: calls.append(ops.work(1)))
";
    project(script)
        .check_script(" --timer __main__:time_it")
        .exits(0);
}

#[test]
#[ignore = "needs Python"]
fn a_timer_that_measures_nothing_fails() {
    let sandbox = project(
        "import triton, ops\ndef time_it(fn): return 1\ntime_it(print)\ntriton.testing.do_bench(lambda: ops.work(1))",
    );
    for (timer, words) in [
        ("timeit", "was never called"),
        ("time_it", "never called its first argument"),
    ] {
        sandbox
            .check_script(&format!(" --timer __main__:{timer}"))
            .exits(3)
            .says(words);
    }
}
