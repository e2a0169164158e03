//! Checks in an image where Python may write no bytecode.

use super::{SWEEP, project};
use crate::sandbox::Sandbox;

/// Notes the name of each file that is compiled from here on.
const WATCH: &str = "
import os, sys, triton
sys.addaudithook(lambda event, it: event == 'compile' and isinstance(it[0], bytes) and triton.note(os.path.basename(it[1])))
";

fn without_bytecode(script: &str) -> Sandbox {
    project(script).env("PYTHONDONTWRITEBYTECODE", "1")
}

#[test]
#[ignore = "needs Python"]
fn a_library_is_compiled_once_and_the_project_once_for_each_side() {
    let sandbox = without_bytecode(&format!("{WATCH}{SWEEP}"));
    sandbox.replace("ops.py", "import clock", "import clock  # edited");
    let report = sandbox.check_script("").exits(0).json();
    assert!(report["cost"]["process_runs"].as_u64().unwrap() >= 6);
    assert_eq!((sandbox.notes("clock.py"), sandbox.notes("ops.py")), (1, 2));
    assert!(!sandbox.path("__pycache__").exists());
}

#[test]
#[ignore = "needs Python with pytest-benchmark"]
fn pytest_rewrites_a_test_once_for_each_side_and_its_asserts_still_explain() {
    let script = "
import ops
def test_scale(benchmark):
    try: assert benchmark(ops.scale, 2) == []
    except AssertionError as error: assert '[0.0, 2.0]' in str(error)
";
    let sandbox = without_bytecode(script);
    sandbox.write("conftest.py", WATCH).config(
        "[[benchmark]]\nname = 'bench'\nformat = 'python'\ncommand = 'python3 -m pytest -p no:cacheprovider bench.py'",
    );
    sandbox.commit();
    let report = sandbox.against_head().exits(0).json();
    assert!(report["cost"]["process_runs"].as_u64().unwrap() >= 6);
    assert_eq!(sandbox.notes("bench.py"), 2);
}

#[test]
#[ignore = "needs Python"]
fn a_source_that_changes_between_runs_is_compiled_again_though_its_size_and_date_stay() {
    let generate = "
import os, sys, uuid
token, home = uuid.uuid4().hex, os.environ['HOME']
with open(f'{home}/made.py', 'w') as file: file.write(f'TOKEN = {token!r}')
os.utime(f'{home}/made.py', (0, 0))
made = {}
from importlib.machinery import SourceFileLoader
exec(SourceFileLoader('made', f'{home}/made.py').get_code('made'), made)
assert made['TOKEN'] == token
";
    let sandbox = without_bytecode(&format!("{generate}{SWEEP}"));
    sandbox.check_script("").exits(0);
}

#[test]
#[ignore = "needs Python"]
fn a_source_that_is_not_compiled_again_is_still_on_record() {
    // Both sides import the working tree's package.
    let first = "import os, sys\nsys.path.insert(0, os.environ['PERF_GATE_HEAD_ROOT'])";
    let sandbox = without_bytecode(&format!("{first}{SWEEP}"));
    sandbox.replace("ops.py", "    work(1)", "    work(9)");
    sandbox.check_script("").exits(3).says("ops.py");
}

#[test]
#[ignore = "needs Python"]
fn a_timed_call_pays_for_compiling_and_so_does_a_python_that_it_starts() {
    let script = "
import clock, importlib, subprocess
sys.addaudithook(lambda event, it: event == 'compile' and it[1] == ops.__file__ and clock.spend(0.01))
child = 'import sys; sys.addaudithook(lambda event, it: event == \"compile\" and print(it[1])); import ops'
def call():
    ops.work(1)
triton.testing.do_bench(call)
assert b'ops.py' in subprocess.check_output([sys.executable, '-c', child])
";
    let sandbox = without_bytecode(&format!("import sys, triton, ops{script}"));
    sandbox.replace("bench.py", "work(1)", "work(1); importlib.reload(ops)");
    sandbox.check_script(" --explain never").exits(1);
}

#[test]
#[ignore = "needs Python"]
fn a_script_may_still_call_the_compiler_of_imports_or_replace_it() {
    let transform = "
from importlib._bootstrap_external import SourceLoader
import triton
true = SourceLoader.source_to_code
SourceLoader.source_to_code = lambda self, data, path, *_: true(self, data=data + b'\\nEXTRA = 1', path=path)
import ops
assert ops.EXTRA
";
    let sandbox = without_bytecode(&format!("{transform}{SWEEP}"));
    sandbox.check_script("").exits(0);
}

#[test]
#[ignore = "needs Python with pytest-benchmark"]
fn pytest_is_left_to_itself_where_it_may_write_bytecode() {
    let script = "import ops\ndef test_scale(benchmark): benchmark(ops.scale, 2)";
    let sandbox = project(script).env("PYTHONDONTWRITEBYTECODE", "");
    sandbox
        .check("--against HEAD --format python -- python3 -m pytest -p no:cacheprovider bench.py")
        .exits(0);
    sandbox
        .shell("ls __pycache__/bench.*-pytest-*.pyc")
        .exits(0);
}

#[test]
#[ignore = "needs Python"]
fn a_forked_run_writes_no_bytecode_if_the_command_forbids_it() {
    let sandbox = project(SWEEP).env("PYTHONDONTWRITEBYTECODE", "");
    sandbox
        .check("--against HEAD --threshold 60% -- python3 -B bench.py")
        .exits(0);
    assert!(!sandbox.path("__pycache__").exists());
}
