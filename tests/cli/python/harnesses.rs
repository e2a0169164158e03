//! The real harnesses, on the CPU. `TEST_PYTHON` names a Python that has them.

use super::{OPS, project, sorted};
use crate::sandbox::Sandbox;

/// Makes `ops.scale` slow at 16, and gives the verdicts of a command on the true clock.
fn verdicts(sandbox: &Sandbox, command: &str) -> Vec<String> {
    sandbox.remove_triton();
    let spin = "end = time.perf_counter() + ms / 1000\n    while time.perf_counter() < end: pass";
    sandbox
        .replace("ops.py", "import clock", "import time")
        .replace("ops.py", "clock.spend(ms / 1000)", spin)
        .commit();
    sandbox.replace("ops.py", "work(1)", "work(5 if n == 16 else 1)");
    let ran = sandbox
        .check(&format!("--against HEAD --threshold 60% -- {command}"))
        .exits(1);
    assert_eq!(ran.json()["warnings"], serde_json::json!([]));
    sorted(ran.verdicts())
}

#[test]
#[ignore = "needs Python with pytest-benchmark"]
fn pytest_benchmark_gets_its_results_and_its_set_up() {
    let script = "
import ops, pytest
@pytest.mark.parametrize('n', [8, 16])
def test_scale(benchmark, n):
    assert len(benchmark(ops.scale, n)) == n
def test_fresh(benchmark):
    assert benchmark.pedantic(lambda items: ops.scale(items.pop()), setup=lambda: (([4],), {}))[3] == 6
";
    assert_eq!(
        verdicts(
            &project(script),
            "python3 -m pytest -p no:cacheprovider bench.py"
        ),
        [
            "pass bench/bench.py::test_fresh",
            "pass bench/bench.py::test_scale[8]",
            "regressed bench/bench.py::test_scale[16]"
        ]
    );
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn the_timer_of_pytorch_gives_a_measurement() {
    let script = "
import ops, torch
from torch.utils import benchmark
found = []
for n in [8, 16]:
    timer = benchmark.Timer('y = x + 1\\ny * ops.scale(n)[1]', 'x = torch.randn(99, 9)', globals={'ops': ops, 'n': n}, label='scale', sub_label=str(n), description='eager')
    found.append(timer.blocked_autorange())
    assert found[-1].meets_confidence() and 0 < found[-1].median < 1
assert benchmark.Timer('ops.work(1)', 'import ops').timeit(30).mean < 0.01
benchmark.Compare(found).print()
";
    assert_eq!(
        verdicts(&project(script), "python3 bench.py"),
        [
            "pass bench/main",
            "pass bench/scale[description=eager,sub_label=8]",
            "regressed bench/scale[description=eager,sub_label=16]"
        ]
    );
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn a_statement_of_any_form_has_its_output_compared() {
    let script = "
import ops
from torch.utils.benchmark import Timer
statements = {
    'assigns': 'global y; y = ops.scale(8); del y',
    'loops': 'for _ in (1, 2): first, *others = ops.scale(8)',
    'waits': 'ops.scale(8); torch.cpu.synchronize()',
    'with': 'with torch.no_grad():\\n    ops.scale(8)',
}
for label, statement in statements.items():
    Timer(statement, globals={'ops': ops, 'range': list}, label=label).timeit(1)
";
    let sandbox = project(script);
    sandbox.remove_triton();
    sandbox.replace("ops.py", "work(1)", "work(9)").commit();
    sandbox
        .replace("ops.py", "work(9)", "work(1)")
        .replace("ops.py", "2.0", "3.0");
    assert_eq!(
        sorted(sandbox.check_script("").exits(3).verdicts()),
        ["assigns", "loops", "waits", "with"].map(|it| format!("failed bench/{it}"))
    );
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn an_intermediate_value_of_a_statement_hides_no_array_that_it_writes() {
    let script = "
import ops, torch
from torch.utils.benchmark import Timer
statements = {
    'block': 'with torch.no_grad():\\n    y = x.half()\\n    ops.into(out)',
    'line': 'y = x.half(); ops.into(out)',
    'workspace': 'y = ops.into(out) or x.half()',
}
for label, statement in statements.items():
    Timer(statement, globals={'ops': ops, 'x': torch.ones(9), 'out': torch.zeros(9)}, label=label).timeit(1)
";
    let sandbox = project(script);
    sandbox.remove_triton();
    let into = "def into(out):\n    work(9); out.fill_(2.0)\n";
    sandbox.write("ops.py", format!("{OPS}{into}")).commit();
    sandbox.replace("ops.py", "work(9); out.fill_(2", "work(1); out.fill_(3");
    assert_eq!(
        sorted(sandbox.check_script("").exits(3).verdicts()),
        [
            "failed bench/block",
            "failed bench/line",
            "improved bench/workspace"
        ]
    );
}

#[test]
#[ignore = "needs Python with asv"]
fn asv_runs_its_suites() {
    let sandbox = project("");
    let suite = "import os, sys\nsys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))\nimport ops\n\
                 class Scale:\n    params, param_names = [8, 16], ['n']\n    def setup(self, n):\n        self.left = [n]\n    \
                 def time_it(self, n):\n        ops.scale(self.left.pop())\n";
    sandbox
        .write("benchmarks/__init__.py", "")
        .write("benchmarks/suite.py", suite);
    sandbox.write("asv.conf.json", r#"{"version": 1, "repo": ".", "environment_type": "existing", "project": "ops", "results_dir": ".asv", "env_dir": ".asv", "branches": ["HEAD"]}"#);
    sandbox.write(".gitignore", "__pycache__\n.asv");
    sandbox.shell("python3 -m asv machine --yes").exits(0);
    assert_eq!(
        verdicts(&sandbox, "python3 -m asv run --python=same"),
        [
            "pass asv/suite.Scale.time_it[n=8]",
            "regressed asv/suite.Scale.time_it[n=16]"
        ]
    );
}
