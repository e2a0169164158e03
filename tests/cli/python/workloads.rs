//! A smaller problem must not hide a slower kernel.

use super::project;
use crate::sandbox::Sandbox;

const SCRIPT: &str = "
import numpy, ops, shapes
from triton.testing import do_bench
x, scratch = numpy.ones((shapes.ROWS, 8), numpy.float32), ops.workspace()
do_bench(lambda: ops.double(x, scratch))
";

const COMMAND: &str = "-- PYTHONPATH=. python3 benchmarks/double.py";

/// A project whose script, with its list of shapes, has a folder of its own.
fn with_arrays(script: &str) -> Sandbox {
    let sandbox = project("");
    let ops = "import numpy\ndef workspace(): return numpy.zeros(16)\ndef double(x, scratch=None): work(1)\n";
    sandbox
        .write("ops.py", sandbox.read("ops.py") + ops)
        .write("benchmarks/shapes.py", "ROWS = 64")
        .write("benchmarks/double.py", script)
        .commit();
    sandbox
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_pair_is_refused_if_the_problem_is_resized_but_not_for_its_layout_or_a_workspace() {
    let (shapes, script) = ("benchmarks/shapes.py", "benchmarks/double.py");
    for (file, old, new, flags, is_refused) in [
        (shapes, "64", "32", "", true),
        (shapes, "64", "32", " --ignore-workload elements", false),
        (script, "shapes.ROWS, 8", "8, shapes.ROWS", "", false),
        (script, "(x, scratch)", "(x)", "", false),
        ("ops.py", "zeros(16)", "zeros(32)", "", false),
    ] {
        let sandbox = with_arrays(SCRIPT);
        let ran = sandbox
            .replace(file, old, new)
            .check(&format!("--against HEAD --threshold 60%{flags} {COMMAND}"));
        if is_refused {
            ran.exits(3).says("elements 256 against 512");
        } else {
            ran.exits(0);
        }
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn the_result_of_an_earlier_case_is_no_part_of_a_workload() {
    let script = "
import numpy, ops, triton
def run():
    global out
    out = ops.double(x) or 2 * x
for n in [64, 8]:
    x = numpy.ones(n)
    triton.testing.do_bench(run)
";
    with_arrays(script)
        .replace("benchmarks/double.py", "[64, 8]", "[64, 32, 8]")
        .check(&format!("--against HEAD --threshold 60% {COMMAND}"))
        .exits(0);
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_new_baseline_accepts_a_new_size() {
    let sandbox = with_arrays(SCRIPT);
    let check = |flags: &str| sandbox.check(&format!("--threshold 60%{flags} {COMMAND}"));
    sandbox.run(&format!("rebaseline {COMMAND}")).exits(0);
    sandbox.commit();
    check("").exits(0);
    // Python keeps its bytecode after an edit of the same length within the same second.
    sandbox.replace("benchmarks/shapes.py", "64", "8");
    check("").exits(3).says("than its baseline");
    check(" --against HEAD").exits(3);
    sandbox.run(&format!("rebaseline {COMMAND}")).exits(0);
    check(" --against HEAD").exits(0);
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn the_arrays_of_a_statement_count() {
    let sandbox = with_arrays(
        "import ops, shapes, torch\nfrom torch.utils.benchmark import Timer\n\
         Timer('ops.double(x)', 'y = torch.ones(3)', globals={'ops': ops, 'x': torch.ones(shapes.ROWS)}).timeit(5)",
    );
    sandbox.remove_triton();
    sandbox
        .replace("benchmarks/shapes.py", "64", "32")
        .check(&format!("--against HEAD {COMMAND}"))
        .exits(3)
        .says("elements 32 against 64");
}
