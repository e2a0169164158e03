//! The luck of an autotuner decides no verdict.

use super::{OPS, project};
use crate::sandbox::Sandbox;

#[test]
#[ignore = "needs Python"]
fn an_autotuner_gets_true_timings_once_and_a_tie_goes_the_same_way_on_both_sides() {
    let script = "import triton, ops\nkernel = triton.Autotuner(lambda config: ops.work(1) or ops.TIMES[config], ['a', 'b'])\n\
                  kernel.run(1)\ntriton.testing.do_bench(lambda: kernel.run(2) and None)";
    for (on_head, runs_both) in [
        ("{'a': 1.02, 'b': 1.0}", false),
        ("{'a': 1.5, 'b': 0.5}", true),
    ] {
        let sandbox = project(script);
        sandbox
            .write("ops.py", format!("{OPS}TIMES = {{'a': 1.0, 'b': 1.02}}"))
            .commit();
        if runs_both {
            sandbox.replace("ops.py", "1.02", "1.5").commit();
        }
        sandbox.write("ops.py", format!("{OPS}TIMES = {on_head}"));
        assert_eq!(
            sandbox.check_script("").exits(0).verdicts(),
            ["pass bench/main"]
        );
        assert_eq!(
            [sandbox.notes("tuning"), sandbox.notes("true timer")],
            [8, 8]
        );
        assert_eq!(sandbox.notes("runs a") > 0, runs_both);
    }
}

#[test]
#[ignore = "needs Python"]
fn the_second_side_tunes_again_only_if_the_kernel_or_its_heuristics_have_changed() {
    let script = "
import triton, ops
class Heuristics:
    def __init__(self, fn, values): self.fn, self.values = fn, values
    def __call__(self, config): return self.fn(config)
kernel = triton.Autotuner(Heuristics(lambda config: ops.work(1) or 1.0, {'BLOCK': lambda: 64}), ['a', 'b'])
triton.testing.do_bench(lambda: kernel.run(1))
";
    for (file, old, new, tunings) in [
        ("ops.py", "import clock", "# A comment.\nimport clock", 2),
        ("ops.py", "ms / 1000", "ms * 0.001", 4),
        ("bench.py", "lambda: 64", "lambda: 4096", 4),
    ] {
        let sandbox = project(script);
        sandbox.replace(file, old, new).check_script("").exits(0);
        assert_eq!(sandbox.notes("tuning"), tunings, "{new}");
    }
}

/// A project with baselines, in which `a` has won. The variable `b` is how long the autotuner takes `b` to be, beside 1 for `a`.
///
/// On the problem that is timed, `b` takes five times as long.
fn with_winner() -> Sandbox {
    let script = "
import functools, os, triton, ops
cached = functools.cache(lambda: 1)
def run(config):
    ops.work(ops.MS[config] * cached())
    return float(os.getenv(config, 1))
kernel = triton.Autotuner(run, ['a', 'b'])
def one(): triton.testing.do_bench(lambda: kernel.run(1))
def two(): triton.testing.do_bench(lambda: kernel.run(1))
one(), two()
";
    let sandbox = project(script).env("b", "1.02");
    sandbox.write("ops.py", format!("{OPS}MS = dict(a=1, b=5)"));
    sandbox.run("rebaseline -- python3 bench.py").exits(0);
    sandbox.commit();
    sandbox
}

#[test]
#[ignore = "needs Python"]
fn a_check_takes_its_baselines_winner_unless_the_kernel_has_changed_and_another_is_clearly_faster()
{
    let mut sandbox = with_winner();
    for (old, new, b, code, tunings) in [
        ("1000", "1000", "0.5", 0, 0),
        ("ms / 1000", "ms * 0.001", "0.98", 0, 2),
        ("ms * 0.001", "0.001 * ms", "0.5", 1, 2),
    ] {
        sandbox = sandbox.env("b", b);
        sandbox.write("home/log", "").replace("ops.py", old, new);
        sandbox
            .check("--threshold 60% -- python3 bench.py")
            .exits(code);
        assert_eq!(sandbox.notes("tuning"), tunings, "{new}");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_baselines_winner_does_not_part_the_sides_of_a_pair() {
    let sandbox = with_winner().env("b", "0.5");
    sandbox.replace("ops.py", "ms / 1000", "ms * 0.001");
    sandbox.check_script("").exits(0);
}

#[test]
#[ignore = "needs Python"]
fn the_latest_winner_counts_after_a_rebaseline_of_one_case() {
    let mut sandbox = with_winner();
    // Each config wins in turn, so the order of the marks cannot be what decides.
    for (winner, b, old, new) in [
        ("b", "0.5", "ms / 1000", "ms * 0.001"),
        ("a", "2", "ms * 0.001", "ms * 1e-3 + 0"),
    ] {
        sandbox = sandbox.env("b", b);
        sandbox.replace("ops.py", old, new);
        let case = if winner == "b" { "one" } else { "two" };
        let rebaseline = format!("rebaseline --filter bench/{case} -- python3 bench.py");
        sandbox.run(&rebaseline).exits(0);
        sandbox = sandbox.env("b", "1");
        sandbox
            .write("home/log", "")
            .replace("ops.py", "spend(", "spend(0 * ms + ");
        sandbox.check("-- python3 bench.py");
        assert!(sandbox.notes(&format!("runs {winner}")) > 0, "{winner}");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_callable_that_tunes_in_every_call_pays_for_it() {
    let sandbox = with_winner();
    sandbox.replace(
        "bench.py",
        "lambda: kernel.run(1))\ndef two",
        "lambda: kernel.cache.clear() or kernel.run(1))\ndef two",
    );
    let ran = sandbox.check_script(" --explain never").exits(1);
    assert_eq!(ran.verdicts(), ["regressed bench/one", "pass bench/two"]);
}

#[test]
#[ignore = "needs Python"]
fn what_tuning_does_to_an_array_on_one_side_is_no_wrong_result() {
    let script = "
import itertools, triton, ops
total = itertools.count()
kernel = triton.Autotuner(lambda config: 1.0 + next(total), ['a', 'b'])
triton.testing.do_bench(lambda: ops.work(ops.MS) or kernel.run(1))
print(kernel.configs_timings)
";
    let sandbox = project(script);
    sandbox.write("ops.py", format!("{OPS}MS = 9")).commit();
    sandbox.replace("ops.py", "MS = 9", "MS = 1");
    assert_eq!(
        sandbox.check_script("").exits(0).verdicts(),
        ["improved bench/main"]
    );
    assert_eq!(sandbox.notes("tuning"), 2);
}
