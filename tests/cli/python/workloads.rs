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
fn a_pair_is_refused_if_the_benchmark_gives_the_sides_other_arrays() {
    let (shapes, script) = ("benchmarks/shapes.py", "benchmarks/double.py");
    let fewer = "x float32[256] against float32[512]";
    for (file, old, new, flags, refusal) in [
        (shapes, "64", "32", "", Some(fewer)),
        (script, "float32", "float16", "", Some("x float16[512]")),
        (shapes, "64", "32", " --ignore-workload x", None),
        (script, "shapes.ROWS, 8", "8, shapes.ROWS", "", None),
        ("ops.py", "zeros(16)", "zeros(32)", "", None),
    ] {
        let sandbox = with_arrays(SCRIPT);
        let ran = sandbox
            .replace(file, old, new)
            .check(&format!("--against HEAD --threshold 60%{flags} {COMMAND}"));
        match refusal {
            Some(cause) => ran.exits(3).says(cause),
            None => ran.exits(0),
        };
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_new_baseline_accepts_a_new_size() {
    let sandbox = with_arrays(SCRIPT);
    let check = |flags: &str| sandbox.check(&format!("--threshold 60%{flags} {COMMAND}"));
    sandbox.run(&format!("rebaseline {COMMAND}")).exits(0);
    sandbox.commit();
    check("").exits(0);
    sandbox.replace("benchmarks/shapes.py", "64", "32");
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
    // PyTorch would take the stand-in for Triton.
    sandbox
        .shell("rm -r home/venv/lib/*/site-packages/triton")
        .exits(0);
    sandbox
        .replace("benchmarks/shapes.py", "64", "32")
        .check(&format!("--against HEAD {COMMAND}"))
        .exits(3)
        .says("x float32[32] against float32[64]");
}
