//! The ids of cases, and how the two sides' cases are matched.

use super::{SWEEP, project, sorted};

#[test]
#[ignore = "needs Python"]
fn moved_lines_renamed_variables_and_a_wider_sweep_lose_no_case() {
    let sandbox = project(SWEEP);
    sandbox
        .replace("bench.py", "import triton", "\n\nimport triton")
        .replace("bench.py", "(8, 16", "(4, 8, 16");
    sandbox
        .replace("bench.py", "(n", "(size")
        .replace("bench.py", "for n", "for size");
    let verdicts = sorted(sandbox.check_script("").exits(0).verdicts());
    assert_eq!(
        (verdicts.len(), &*verdicts[1]),
        (10, "new bench/bench[mode=forward,size=4]")
    );
    assert_eq!(verdicts[2], "pass bench/bench[mode=backward,size=16]");
}

#[test]
#[ignore = "needs Python"]
fn results_counters_and_ended_loops_are_no_part_of_an_id() {
    let script = "
import ops
from triton.testing import do_bench
for index, n in enumerate([8, 16]):
    ns = int(1e6 * do_bench(lambda: ops.scale(n)))
    do_bench(lambda: ops.work(0.1))
for m in [3, 5]:
    do_bench(lambda: ops.scale(m))
";
    let ids = [
        "scale,m=3",
        "scale,m=5",
        "scale,n=16",
        "scale,n=8",
        "work,n=16",
        "work,n=8",
    ];
    let verdicts = sorted(project(script).check("-- python3 bench.py").verdicts());
    assert_eq!(
        verdicts,
        ids.map(|it| format!("new bench/main[callable={it}]"))
    );
}

#[test]
#[ignore = "needs Python"]
fn the_cells_of_a_report_name_their_cases() {
    let script = "
import ops
from triton.testing import *
@perf_report(Benchmark(x_names=['N'], x_vals=[8], line_arg='provider', line_vals=['a', 'b'], plot_name='scale'))
def bench(N, provider):
    return 1 / do_bench(lambda: ops.scale(N))
bench.run()
";
    let verdicts = sorted(project(script).check_script("").exits(0).verdicts());
    assert_eq!(
        verdicts,
        ["a", "b"].map(|it| format!("pass bench/scale[N=8,provider={it}]"))
    );
}

#[test]
#[ignore = "needs Python"]
fn the_fields_of_an_object_and_the_literals_of_a_lambda_tell_calls_apart() {
    let script = "
import ops
from triton.testing import do_bench
class Suite:
    def __init__(self, n): self.n = n
    def run(self): do_bench(lambda: ops.scale(self.n))
list(map(Suite.run, [Suite(8), Suite(16)]))
do_bench(lambda: ops.scale(4))
do_bench(lambda: ops.scale(32))
";
    let verdicts = sorted(project(script).check("-- python3 bench.py").verdicts());
    let ids = [
        "main[literals=32]",
        "main[literals=4]",
        "run[n=16]",
        "run[n=8]",
    ];
    assert_eq!(verdicts, ids.map(|it| format!("new bench/{it}")));
}
