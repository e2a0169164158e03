//! Python programs whose timers perf-gate takes the place of. Every test here needs Python 3.9 or later.

mod bytecode;
mod forks;
mod gpu;
mod harnesses;
mod ids;
mod outputs;
mod own_timers;
mod sampling;
mod tuning;
mod workloads;

use serde_json::Value;

use crate::sandbox::{Ran, Sandbox};

/// The project's package. `work` takes as many milliseconds as it is told, on a simulated clock.
const OPS: &str = "
import clock
def work(ms):
    clock.spend(ms / 1000)
def scale(n):
    work(1)
    return [2.0 * it for it in range(n)]
";

const SWEEP: &str = "
import triton, ops
def bench(n, mode):
    median, low, high = triton.testing.do_bench(lambda: ops.scale(n), quantiles=[0.5, 0.2, 0.8])
    assert low <= median <= high
for n in (8, 16, 32, 64):
    for mode in ('forward', 'backward'):
        bench(n, mode)
";

/// A committed project with this `bench.py`, and the clock and a small stand-in for Triton among its Python's packages.
fn project(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/python");
    let python = std::env::var("TEST_PYTHON").unwrap_or("python3".into());
    let install = format!(
        "{python} -m venv --without-pip --system-site-packages home/venv && cp -r {stand_in}/* home/venv/lib/*/site-packages"
    );
    sandbox.shell(&install).exits(0);
    let path = format!(
        "{}:{}",
        sandbox.path("home/venv/bin").display(),
        std::env::var("PATH").unwrap()
    );
    sandbox
        .write(".gitignore", "__pycache__")
        .write("ops.py", OPS)
        .write("bench.py", script)
        .commit();
    sandbox.env("PATH", &path)
}

impl Sandbox {
    fn replace(&self, file: &str, old: &str, new: &str) -> &Self {
        assert!(self.read(file).contains(old), "{file} has no {old}");
        self.write(file, self.read(file).replace(old, new))
    }

    /// PyTorch would take the stand-in for the real one.
    fn remove_triton(&self) {
        self.shell("rm -r home/venv/lib/*/site-packages/triton")
            .exits(0);
    }

    /// A paired check of `bench.py` with no config, at a threshold of 60%.
    fn check_script(&self, flags: &str) -> Ran {
        self.check(&format!(
            "--against HEAD --threshold 60%{flags} -- python3 bench.py"
        ))
    }

    /// How often the stand-in has noted something.
    fn notes(&self, text: &str) -> usize {
        self.read("home/log")
            .lines()
            .filter(|line| *line == text)
            .count()
    }
}

fn sorted(mut verdicts: Vec<String>) -> Vec<String> {
    verdicts.sort();
    verdicts
}

fn cost<'a>(report: &'a Value, key: &str) -> &'a Value {
    &report["cost"]["entries"]["bench"][key]
}

#[test]
#[ignore = "needs Python"]
fn one_command_finds_the_slow_case_narrows_to_it_and_names_its_function() {
    let sandbox = project(SWEEP);
    sandbox.replace("ops.py", "    work(1)\n", "    work(1)\n    validate(n)\n");
    let validate = "def validate(n):\n    if n == 32: clock.spend(0.004)\n";
    sandbox.write("ops.py", sandbox.read("ops.py") + validate);
    let ran = sandbox.check_script("").exits(1);
    let (report, verdicts) = (ran.json(), sorted(ran.verdicts()));
    assert_eq!(
        verdicts[6..],
        ["backward", "forward"].map(|it| format!("regressed bench/bench[mode={it},n=32]"))
    );
    assert!(
        verdicts[..6].iter().all(|it| it.starts_with("pass")),
        "{verdicts:?}"
    );
    assert!(
        report["results"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["metric"] == "time")
    );
    assert!(
        cost(&report, "case_runs").as_u64()
            < cost(&report, "process_runs").as_u64().map(|it| 6 * it)
    );
    assert_eq!(
        report["explanations"][0]["causes"][0]["name"],
        "ops.py:validate"
    );
    assert_eq!(sandbox.notes("true timer"), 0);
    ran.says("--comment REASON -- python3 bench.py");

    // The config that it prints does the same.
    sandbox.config(report["invocation"]["config"].as_str().unwrap());
    assert_eq!(
        sorted(
            sandbox
                .check("--against HEAD --threshold 60% --explain never")
                .exits(1)
                .verdicts()
        ),
        verdicts
    );
}

#[test]
#[ignore = "needs Python"]
fn a_script_that_prints_results_keeps_them_and_its_own_timer() {
    let sandbox = project(
        "import triton, json\nprint(json.dumps({'unit': 'ms', 'value': triton.testing.do_bench(lambda: 100)}))",
    );
    sandbox
        .config("[[benchmark]]\nname = 'bench'\ncommand = 'python3 bench.py'")
        .baseline();
    assert_eq!(sandbox.check("").exits(0).first()["value"], 0.1);
    // One that prints nothing readable needs no `format`.
    sandbox.write("bench.py", SWEEP).commit();
    assert_eq!(
        sandbox.check("--filter */bench*").json()["results"]
            .as_array()
            .unwrap()
            .len(),
        8
    );
}

#[test]
#[ignore = "needs Python"]
fn a_script_with_no_timer_is_told_of_timers() {
    project("print('took a while')")
        .check_script("")
        .exits(3)
        .says("name its own in `timers`");
}

#[test]
#[ignore = "needs Python"]
fn a_tracked_file_that_a_script_rewrites_is_as_it_was() {
    for (change, code) in [
        (
            "open('data/all.csv', 'a').write('row'); os.remove('old.csv')",
            0,
        ),
        ("shutil.rmtree('data')", 0),
        (
            "os.rename('data', tempfile.mkdtemp(dir=os.environ['HOME']))",
            0,
        ),
        ("open('data/all.csv', 'w'); raise ImportError", 3),
    ] {
        let sandbox = project(&format!("import os, shutil, tempfile\n{change}{SWEEP}"));
        sandbox
            .write("data/all.csv", "committed")
            .write("old.csv", "old")
            .commit();
        sandbox
            .write("data/all.csv", "edited")
            .check_script("")
            .exits(code);
        assert_eq!(
            [sandbox.read("data/all.csv"), sandbox.read("old.csv")],
            ["edited", "old"],
            "{change}"
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn the_hook_survives_a_path_in_the_command_and_hides_no_sitecustomize() {
    let sandbox = project(&format!(
        "import os\nassert os.environ['CUSTOM'] and 'CUDA_MODULE_LOADING' not in os.environ\n{SWEEP}"
    ));
    sandbox
        .write(
            "src/sitecustomize.py",
            "import os; os.environ['CUSTOM'] = '1'",
        )
        .commit();
    let ran = sandbox.check("--against HEAD --threshold 60% -- PYTHONPATH=src python3 bench.py");
    assert_eq!(ran.exits(0).verdicts().len(), 8);
}

#[test]
fn init_finds_a_script_whose_helper_has_the_timer() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "benchmarks/utils.py",
        "def run(fn):\n    return triton.testing.do_bench(fn)\n",
    );
    sandbox.write(
        "benchmarks/norm.py",
        "from utils import run\nif __name__ == '__main__':\n    run(f)\n",
    );
    sandbox.run("init").exits(0);
    let config = sandbox.read("perf-gate.toml");
    assert!(
        config.contains("command = \"python3 benchmarks/norm.py\"") && !config.contains("utils"),
        "{config}"
    );
}

#[test]
fn any_command_can_follow_two_dashes_beside_a_config() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "")
        .baseline()
        .write("other.sh", "echo 'n,time (ms)'; echo a,$(cat ms)")
        .commit();
    let ran = sandbox
        .ms(150.0)
        .check("--against HEAD -- sh other.sh")
        .exits(1);
    assert_eq!(ran.verdicts(), ["regressed other/a"]);
    sandbox
        .run("rebaseline --format wall -- true")
        .exits(0)
        .says("true");
}
