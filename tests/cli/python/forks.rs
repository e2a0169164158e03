//! Process runs that are forked from a warm interpreter.

use super::{SWEEP, project};

#[test]
#[ignore = "needs Python"]
fn third_party_imports_are_made_once_and_the_projects_in_every_run() {
    // Sides share an interpreter only if they search the same folders for libraries, and so none in the checkout.
    let (sandbox, libraries) = (project(SWEEP), tempfile::tempdir().unwrap());
    let libraries = libraries.path().to_str().unwrap();
    sandbox.shell(&format!("cp -r fake/. {libraries}")).exits(0);
    let sandbox = sandbox.env("LD_LIBRARY_PATH", libraries);
    sandbox
        .write(
            "ops.py",
            sandbox.read("ops.py") + "import triton; triton.note('own')\n",
        )
        .commit();
    let report = sandbox.check_script("").exits(0).json();
    assert_eq!(sandbox.notes("own"), report["cost"]["process_runs"]);
    assert!(sandbox.notes("own") >= 4);
    // Each side's first run is cold.
    assert_eq!(
        (sandbox.notes("import"), &report["warnings"]),
        (3, &serde_json::json!([]))
    );
}

#[test]
#[ignore = "needs Python"]
fn a_forked_run_closes_what_the_script_and_its_package_leave_open() {
    let leave_open = "
import os, tempfile
scratch = tempfile.NamedTemporaryFile(dir=os.path.expanduser('~/scratch'))
";
    let sandbox = project(&format!("{SWEEP}{leave_open}raise SystemExit"));
    sandbox.shell("mkdir home/scratch").exits(0);
    sandbox.write("ops.py", sandbox.read("ops.py") + leave_open);
    let report = sandbox.check_script("").exits(0).json();
    assert!(report["cost"]["process_runs"].as_u64() >= Some(4));
    assert_eq!(sandbox.list("home/scratch"), [""; 0]);
}

#[test]
#[ignore = "needs Python"]
fn a_forked_run_does_not_wait_for_a_daemon_thread_through_a_finaliser() {
    let prefetcher = "
import threading
class Prefetcher:
    def __del__(self): self.thread.join(20); triton.note('waited')
prefetcher = Prefetcher()
prefetcher.thread = threading.Thread(target=threading.Event().wait, daemon=True)
prefetcher.thread.start()
";
    let sandbox = project(&format!("{SWEEP}{prefetcher}"));
    let report = sandbox.check_script("").exits(0).json();
    assert!(report["cost"]["process_runs"].as_u64() >= Some(4));
    assert_eq!(sandbox.notes("waited"), 0);
}

#[test]
#[ignore = "needs Python"]
fn triton_hashes_itself_before_the_fork() {
    let script = "from triton.runtime.cache import triton_key\ntriton_key()";
    let sandbox = project(&format!("{script}{SWEEP}"));
    sandbox.replace("ops.py", "import clock", "import clock  # edited");
    sandbox.check_script("").exits(0);
    assert_eq!(sandbox.notes("hash"), sandbox.notes("import"));
}

#[test]
#[ignore = "needs Python"]
fn a_variable_that_the_script_sets_before_an_import_still_reaches_it() {
    let sandbox = project(
        "import os\nimport tuned, triton, ops\ntriton.testing.do_bench(lambda: ops.work(tuned.MS))",
    );
    sandbox.shell("echo \"import os; MS = int(os.environ.get('MS', 1))\" >$(echo home/venv/lib/*/site-packages)/tuned.py").exits(0);
    sandbox.replace(
        "bench.py",
        "import os\n",
        "import os\nos.environ['MS'] = '4'\n",
    );
    sandbox.check_script(" --explain never").exits(1);
}

#[test]
#[ignore = "needs Python"]
fn an_import_that_starts_a_thread_is_left_out_with_the_reason() {
    let sandbox = project(&SWEEP.replace("triton, ops", "triton, poller, ops"));
    let poller = "import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start()";
    sandbox
        .shell(&format!(
            "echo '{poller}' >$(echo home/venv/lib/*/site-packages)/poller.py"
        ))
        .exits(0);
    sandbox
        .check_script("")
        .exits(0)
        .says("importing poller starts a thread");
    // Each side has a cold run, and an interpreter that starts over.
    assert_eq!(sandbox.notes("import"), 6);
}

#[test]
#[ignore = "needs Python"]
fn a_forked_run_is_on_record() {
    // Only a later run reaches into the working tree.
    let peek = "import os\nif open(os.environ['HOME'] + '/log').read().count('import') > 2:\n    exec(open(os.environ['PERF_GATE_HEAD_ROOT'] + '/late.py').read())\n";
    let sandbox = project(&format!("{SWEEP}{peek}"));
    sandbox.write("late.py", "x = 1").commit();
    sandbox
        .write("late.py", "x = 2")
        .write("ops.py", sandbox.read("ops.py") + "# edited");
    sandbox.check_script("").exits(3).says("late.py");
}
