//! Faster and wrong is no gain.

use super::{OPS, project, sorted};
use crate::sandbox::{Ran, Sandbox};

const SCRIPT: &str = "import random, triton, ops\nfactor = random.random()\ntriton.testing.do_bench(lambda: ops.work(0) or [factor * it for it in ops.scale(999)])";

#[test]
#[ignore = "needs Python"]
fn a_faster_case_must_return_the_same_unless_the_config_says_otherwise() {
    let (same, wrong, rounded) = ("2.0 * it", "2.0 * it * (it < 900)", "2.001 * it");
    for (ms, element, keys, verdict) in [
        (1, same, "", "improved"),
        (1, wrong, "", "failed"),
        (1, wrong, "outputs = false", "improved"),
        (1, rounded, "tolerance = 0.01", "improved"),
        (8, wrong, "", "pass"),
        (8, wrong, "outputs = true", "failed"),
    ] {
        let sandbox = project(SCRIPT);
        sandbox.config(&format!("[[benchmark]]\nname = 'bench'\nformat = 'python'\ncommand = 'python3 bench.py'\nthreshold = '60%'\nmin_runs = 5\n{keys}"));
        sandbox.replace("ops.py", "work(1)", "work(8)").commit();
        sandbox
            .replace("ops.py", "work(8)", &format!("work({ms})"))
            .replace("ops.py", same, element);
        let ran = sandbox
            .against_head()
            .exits(if verdict == "failed" { 3 } else { 0 });
        assert_eq!(
            ran.verdicts(),
            [format!("{verdict} bench/main")],
            "{element} {keys}"
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn a_base_that_differs_from_itself_proves_nothing() {
    let sandbox = project(&SCRIPT.replace("random.random", "random.SystemRandom().random"));
    sandbox.replace("ops.py", "work(1)", "work(8)").commit();
    sandbox
        .replace("ops.py", "work(8)", "work(1)")
        .check_script("")
        .exits(0)
        .says("not compared, since the base's differs from run to run");
}

/// Commits a slow `ops.py` with this end, and leaves one that is faster and has an edit.
fn make_gain(sandbox: &Sandbox, end: &str, (old, new): (&str, &str)) {
    sandbox
        .write("ops.py", format!("{OPS}MS = 9\n{end}"))
        .commit();
    sandbox
        .replace("ops.py", "MS = 9", "MS = 1")
        .replace("ops.py", old, new);
}

fn check_gain(sandbox: &Sandbox, end: &str, edit: (&str, &str)) -> Ran {
    make_gain(sandbox, end, edit);
    sandbox.check_script(" --explain never")
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn a_callable_that_returns_nothing_is_judged_by_its_gradients_or_its_arrays() {
    let script = "
import ops, torch
from triton.testing import do_bench as time_it
x, y, out = torch.rand(999, requires_grad=True), torch.rand(999, requires_grad=True), torch.zeros(999)
product = ops.Product.apply(x, y).sum()
def backward(): time_it(lambda: product.backward(retain_graph=True))
def in_place(): time_it(lambda: ops.double(x.detach(), out))
def again(): time_it(lambda: product.backward(retain_graph=True))
backward(), in_place(), again()
";
    let ops = "
import torch
def double(x, out, share=1):
    work(MS)
    out[:999 // share] = 2 * x[:999 // share]
class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x, y):
        context.save_for_backward(x, y)
        return x * y
    @staticmethod
    def backward(context, grad):
        work(MS)
        x, y = context.saved_tensors
        return grad * y, grad * x
";
    for (edit, verdicts) in [
        (
            ("grad * x", "x * grad"),
            ["improved", "improved", "improved"],
        ),
        (("grad * x", "None"), ["failed", "failed", "improved"]),
        (("share=1", "share=2"), ["improved", "improved", "failed"]),
    ] {
        let ran = check_gain(&project(script), ops, edit);
        let expected = verdicts.iter().zip(["again", "backward", "in_place"]);
        let expected =
            Vec::from_iter(expected.map(|(verdict, id)| format!("{verdict} bench/{id}")));
        assert_eq!(sorted(ran.verdicts()), sorted(expected), "{edit:?}");
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_result_without_a_number_shows_no_agreement_and_hides_no_array() {
    let ops = "
def double(x, out, share=1):
    work(MS)
    out[:98 // share] = 2 * x[:98 // share]
    return object()
";
    let uncompared = "not compared, since it returns no number or dense array";
    for (call, code, words) in [
        ("ops.double(x, x.copy())", 0, uncompared),
        ("[ops.double(x, x.copy())]", 0, uncompared),
        ("(ops.double(x, out), None)", 3, "in `out` where the base"),
        ("(ops.double(x, out), 0, 'ok')", 3, "in `out` where the"),
    ] {
        let script = format!(
            "import numpy, ops, triton\nx, out = numpy.ones(98), numpy.zeros(98)\ntriton.testing.do_bench(lambda: {call})"
        );
        check_gain(&project(&script), ops, ("share=1", "share=2"))
            .exits(code)
            .says(words);
    }
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn a_gradient_without_a_number_shows_no_agreement_and_hides_no_array() {
    let ops = "
import torch
table = torch.nn.Embedding(9, 4, sparse=True)
def step(out, factor=2):
    work(MS)
    (factor * table(torch.arange(3))).sum().backward()
    out[:] = factor
";
    for (out, code, words) in [
        ("torch.zeros(9)", 0, "not compared, since it returns no"),
        ("out", 3, "there is 3 in `out` where the base has 2"),
    ] {
        let script = format!(
            "import ops, torch, triton\nout = torch.zeros(9)\ntriton.testing.do_bench(lambda: ops.step({out}))"
        );
        check_gain(&project(&script), ops, ("factor=2", "factor=3"))
            .exits(code)
            .says(words);
    }
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn a_training_step_may_be_reordered_and_rounded_but_not_wrong() {
    let ops = "
import torch
q, k, scratch, out = torch.rand(99), torch.rand(99), torch.zeros(99), torch.zeros(99)
wq, wk = torch.ones(99, requires_grad=True), torch.ones(99, requires_grad=True)
bias = torch.zeros(1, requires_grad=True)
def step():
    work(MS)
    (q * wq + k * wk + bias).sum().backward()
    [it.grad.zero_() for it in (wq, wk)]
def two_passes(scratch, out):
    work(MS)
    out[:] = scratch.copy_(q) * 2
";
    let script = "
from ops import *
from triton.testing import do_bench
do_bench(step)
do_bench(lambda: two_passes(scratch, out))
";
    let sound = ("q * wq + k * wk", "k.bfloat16() * wk + q * wq");
    for (edit, code) in [
        (sound, 0),
        (("scratch.copy_(q)", "q"), 0),
        (("k * wk", "-k * wk"), 3),
        (("+ bias)", "+ bias.detach())"), 3),
    ] {
        check_gain(&project(script), ops, edit).exits(code);
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_new_import_hides_no_wrong_result_and_nor_does_returning_none() {
    let script = "import triton, ops\ntriton.testing.do_bench(ops.answer)";
    let ops = "def answer():\n    work(MS)\n    return 42\n";
    for wrong in ["41\nimport numpy.random", "None"] {
        check_gain(&project(script), ops, ("42", wrong)).exits(3);
    }
}

/// As much of PyTorch as a pool with one block needs.
const POOL: &str = "
from types import SimpleNamespace
block, uint8 = [0] * 8, None
def zeros(size, dtype, device): block[:size] = [0] * size
segment = dict(device=0, stream=0, segment_pool_id=(0, 0), segment_type='small', blocks=[dict(size=8, state='inactive')])
cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 0, memory_snapshot=lambda: [segment],
                       current_stream=lambda: SimpleNamespace(cuda_stream=0))
";

#[test]
#[ignore = "needs Python"]
fn free_blocks_of_the_pool_hold_no_earlier_answer() {
    let sandbox = project(
        "import torch, triton, ops\ntorch.block[:] = [1] * 8\ntriton.testing.do_bench(ops.fill)",
    );
    sandbox.write("torch.py", POOL);
    let ops = "import torch\ndef fill(n=8):\n    work(MS)\n    torch.block[:n] = [1] * n\n    return torch.block\n";
    check_gain(&sandbox, ops, ("n=8", "n=4")).exits(3);
}

#[test]
#[ignore = "needs Python"]
fn an_accumulator_that_is_no_longer_zeroed_fails_in_its_second_call() {
    let sandbox = project("import torch, triton, ops\ntriton.testing.do_bench(ops.reduce)");
    sandbox.write("torch.py", POOL);
    let ops = "
import torch
def reduce():
    work(MS)
    torch.zeros(8, None, None)
    torch.block[0] += 5
    return torch.block
";
    check_gain(&sandbox, ops, ("torch.zeros(8, None, None)", ""))
        .exits(3)
        .says("in its second call, there is 10 in its result where the base has 5");
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn a_second_call_is_compared_only_where_the_base_repeats_itself() {
    let ops = "
import torch
x, w, state = torch.ones(9), torch.ones(9, requires_grad=True), torch.full([1], 1.01)
scratch, out, total = torch.zeros(9), torch.zeros(9), torch.zeros(9)
calls = 0
def in_place(scratch, out):
    work(MS)
    out.zero_()
    out += scratch.copy_(x) * 2
def doubled(x):
    work(MS)
    return x.mul(2)
class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, a):
        context.a = a.clone()
        return a * a
    @staticmethod
    def backward(context, dy):
        work(MS)
        return context.a.mul(2 * dy)
def chaotic():
    work(MS)
    return state.copy_(state ** 20 + 0.0).clone()
def step():
    global calls
    work(MS)
    calls += 1
    if calls > 0: (w * x).sum().backward()
    return total.zero_().add_(x)
";
    let bench = |call| format!("do_bench({call})");
    let (in_place, timer) = (
        bench("lambda: in_place(scratch, out)"),
        "Timer('y = step()', globals=globals()).timeit(1)".to_string(),
    );
    // This stands for a step that is replayed from a CUDA graph after its first call.
    let replayed = "calls > 0: (w * x).sum().backward()\n    return total.zero_()";
    for (script, edit, code) in [
        (
            bench("lambda: in_place(x.clone(), out)"),
            ("out.zero_()", ""),
            3,
        ),
        (timer, ("total.zero_()", "total"), 3),
        (
            bench("step"),
            (
                replayed,
                "calls == 1: (w * x).sum().backward()\n    return total",
            ),
            3,
        ),
        (bench("step"), ("calls > 0", "calls == 1"), 0),
        (
            in_place,
            ("scratch.copy_(x)", "scratch.add_(x).clamp(max=1)"),
            0,
        ),
        (bench("lambda: doubled(x)"), ("x.mul(2)", "x.mul_(2)"), 0),
        (
            bench("lambda b=SimpleNamespace(x=x): doubled(b.x)"),
            ("x.mul(2)", "x.mul_(2)"),
            0,
        ),
        (
            bench("lambda y=Square.apply(w): y.backward(x, retain_graph=True)"),
            ("a.mul(", "a.mul_("),
            0,
        ),
        (bench("chaotic"), ("+ 0.0", "+ 2e-3"), 0),
    ] {
        let imports = "from ops import *\nfrom types import SimpleNamespace\nfrom torch.utils.benchmark import Timer\nfrom triton.testing import do_bench";
        let ran = check_gain(&project(&format!("{imports}\n{script}")), ops, edit).exits(code);
        ran.says(if code == 3 {
            "in its second call"
        } else {
            "improved"
        });
    }
}

#[test]
#[ignore = "needs Python"]
fn a_forked_worker_draws_the_same_inputs_on_both_sides_and_others_than_its_sibling() {
    let script = "
import multiprocessing, random, triton, ops
context = multiprocessing.get_context('fork')
drawn = context.SimpleQueue()
def worker(is_timed):
    factor = random.random()
    drawn.put(factor)
    if is_timed: triton.testing.do_bench(lambda: factor * ops.answer())
for is_timed in (False, True):
    process = context.Process(target=worker, args=[is_timed])
    process.start()
    process.join()
assert drawn.get() != drawn.get()
";
    let ops = "def answer():\n    work(MS)\n    return 2.0\n";
    check_gain(&project(script), ops, ("return 2.0", "return 3.0"))
        .exits(3)
        .says("in its result where the base has");
}

#[test]
#[ignore = "needs Python"]
fn what_a_parent_draws_is_an_input_of_its_forked_worker() {
    let script = "
import multiprocessing, random, triton, ops
factor = random.random()
worker = lambda: triton.testing.do_bench(lambda: ops.work(ops.MS) or factor)
process = multiprocessing.get_context('fork').Process(target=worker)
process.start()
process.join()
";
    let edit = ("import random", "import random; random.random()");
    check_gain(&project(script), "import random", edit)
        .exits(0)
        .says("the sides drew other random inputs");
}

#[test]
#[ignore = "needs Python"]
fn a_step_that_keeps_state_is_compared_under_the_projects_own_timer() {
    let script = "import ops\ndef time_it(call):\n    call()\n    return 1.0\ntime_it(ops.step)";
    let ops =
        "steps = []\ndef step():\n    work(MS)\n    steps.append(1)\n    return 2.0 * len(steps)\n";
    for (factor, verdict) in [("2.0", "improved"), ("3.0", "failed")] {
        let sandbox = project(script);
        make_gain(&sandbox, ops, ("2.0 * len", &format!("{factor} * len")));
        let ran = sandbox.check_script(" --timer __main__:time_it");
        assert_eq!(ran.verdicts(), [format!("{verdict} bench/main")]);
        assert!(!ran.stdout.contains("not compared"), "{}", ran.stdout);
    }
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn an_array_equals_the_number_or_the_list_that_is_made_of_it() {
    let script = "import triton, ops\ntriton.testing.do_bench(ops.answer)";
    let ops =
        "import torch\nx = torch.arange(1000.0)\ndef answer():\n    work(MS)\n    return None\n";
    let old = "(x.sum().item(), (x > 5).sum().item()), x.tolist()";
    for (new, code) in [
        ("(x.sum(), (x > 5).sum()), x", 0),
        ("(x.sum(), (x > 6).sum()), x", 3),
        ("(x.sum(), (x > 5).sum()), x * (x != 500)", 3),
    ] {
        let ops = ops.replace("None", old);
        check_gain(&project(script), &ops, (old, new)).exits(code);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_dict_is_compared_by_its_keys_and_a_narrow_number_at_its_precision() {
    let script = "import triton, ops\ntriton.testing.do_bench(ops.answer)";
    let (ops, old) = (
        "def answer():\n    work(MS)\n    return dict(dq=1.0, dk=2.0)\n",
        "dq=1.0, dk=2.0",
    );
    for (new, code) in [
        ("dk=2.0, dq=1.0", 0),
        ("dq=1 + 2**-17, dk=2.0", 0),
        ("dk=1.0, dq=2.0", 3),
        ("dq=1.0, dj=2.0", 3),
    ] {
        check_gain(&project(script), ops, (old, new)).exits(code);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_case_that_reads_what_another_has_changed_does_not_fail_for_the_number_of_calls() {
    let script =
        "import triton, ops\ntriton.testing.do_bench(ops.step)\ntriton.testing.do_bench(ops.read)";
    // A step of the base is so slow that it gets fewer samples.
    let ops = "steps = []\ndef step():\n    work(350 if MS == 9 else 1)\n    steps.append(1)\n\
               def read():\n    work(MS)\n    return len(steps) > 3 and min(len(steps) // 10, 2) + 1\n";
    check_gain(&project(script), ops, ("steps", "steps"))
        .exits(0)
        .says("not compared, since the base's differs");
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn tensors_that_have_no_plain_shape_do_not_stop_a_script() {
    let script = "
import ops, sys, torch
from triton.testing import do_bench
# PyTorch would take the stand-in for Triton.
sys.modules['triton'] = None
rows = [torch.ones(2, 4), torch.ones(3, 4)]
strided, lazy = torch.nested.nested_tensor(rows), torch.nn.UninitializedParameter()
do_bench(lambda: (ops.work(ops.MS), 2 * strided, torch.nested.nested_tensor(rows, layout=torch.jagged), lazy))
";
    let ran = check_gain(&project(script), "", ("MS = 1", "MS = 2"));
    assert_eq!(ran.exits(0).verdicts(), ["improved bench/main"]);
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_mapping_with_a_shape_is_compared_by_its_items_beside_values_that_are_no_numbers() {
    let script = "
import collections, numpy, ops, triton
class Batch(collections.UserDict):
    shape, dtype = (4,), 'float64'
class Ragged(collections.UserDict):
    def items(self): raise RuntimeError('the shapes differ')
others = [numpy.array(['a']), numpy.array([{}, None]), numpy.zeros(2, 'f4,i4'), Ragged()]
triton.testing.do_bench(lambda: ops.work(ops.MS) or (others, Batch(x=numpy.full(4, ops.FACTOR))))
";
    let ran = check_gain(
        &project(script),
        "FACTOR = 2",
        ("FACTOR = 2", "FACTOR = 1 + 1"),
    );
    assert_eq!(ran.exits(0).verdicts(), ["improved bench/main"]);
    check_gain(&project(script), "FACTOR = 2", ("FACTOR = 2", "FACTOR = 3"))
        .exits(3)
        .says("there is 3 in its result[1]['x']");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_generator_without_a_seed_gives_both_sides_the_same_inputs() {
    let script = "
import numpy, ops, triton
x = numpy.random.default_rng().random(99)
triton.testing.do_bench(lambda: ops.work(ops.MS) or ops.FACTOR * x)
";
    check_gain(&project(script), "FACTOR = 2", ("FACTOR = 2", "FACTOR = 3"))
        .exits(3)
        .says("it is faster, but its output differs");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn draws_from_a_librarys_generator_are_undone_and_a_module_may_be_unloaded() {
    let script = "
import sys, triton, ops, library
triton.testing.do_bench(lambda: library.generator.random() > 2)
x = library.generator.random(99)
triton.testing.do_bench(lambda: ops.work(ops.MS) or ops.FACTOR * x)
del sys.modules['random']
import colorsys
";
    let sandbox = project(script);
    let library = "import numpy; generator = numpy.random.default_rng(0)";
    let install = format!("echo '{library}' >$(echo home/venv/lib/*/site-packages)/library.py");
    sandbox.shell(&install).exits(0);
    check_gain(&sandbox, "FACTOR = 2", ("FACTOR = 2", "FACTOR = 3"))
        .exits(3)
        .says("it is faster, but its output differs");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_wider_sweep_that_shifts_a_generators_draws_is_no_wrong_result() {
    let script = "
import numpy, ops, triton
generator = numpy.random.default_rng(0)
for n in ops.SIZES:
    x = generator.random(n)
    triton.testing.do_bench(lambda: ops.work(ops.MS) or 2 * x)
";
    check_gain(
        &project(script),
        "SIZES = [8, 16]",
        ("[8, 16]", "[4, 8, 16]"),
    )
    .exits(0)
    .says("the sides drew other random inputs");
}
