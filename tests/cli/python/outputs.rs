//! Faster and wrong is no gain.

use super::project;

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
        .exits(0);
}
