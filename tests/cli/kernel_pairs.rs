//! Both sides of a kernel in one worker, against the fake driver.

use crate::sandbox::{Ran, Sandbox};

const BUFFER: &str = "{ buffer = 'u8', len = 1000 }";
const OUTPUT: &str = "{ buffer = 'u8', len = 1000, output = true }";

/// One side: the comments that steer the fake, the kernel's name, its first argument and its second.
type Side<'a> = (&'a str, &'a str, &'a str, i32);

fn write(sandbox: &Sandbox, (comments, entry, buffer, scalar): Side) {
    let ptx = format!("{comments}\n.entry {entry}(.param .u64 a, .param .u32 n) {{}}");
    sandbox.write("k.ptx", ptx).config(&format!(
        "threshold = '1%'\n[[benchmark]]\nname = 'k'\ntimeout = '2s'\n[benchmark.kernel]\nfile = 'k.ptx'\n\
         entry = '{entry}'\ngrid = 100000\nblock = 250\nargs = [{buffer}, {{ i32 = {scalar} }}]"
    ));
}

/// Checks the head against the base, and counts the worker processes.
fn check(base: Side, head: Side) -> (Ran, usize) {
    let sandbox = Sandbox::new();
    write(&sandbox, base);
    sandbox.commit();
    write(&sandbox, head);
    let ran = sandbox.check("--against HEAD --explain never");
    (ran, sandbox.fake.calls().len())
}

#[test]
fn a_module_that_moves_the_buffers_moves_them_for_both_sides() {
    let (ran, workers) = check(
        ("", "placed", BUFFER, 0),
        ("// reserves 3", "placed", BUFFER, 0),
    );
    let result = ran.exits(0).first();
    assert!(result["change"].as_f64().unwrap().abs() < 1e-5, "{result}");
    assert_eq!((&result["shares_buffers"], workers), (&true.into(), 2));
}

#[test]
fn three_processes_show_a_small_slowdown() {
    let (ran, workers) = check(
        ("", "work", BUFFER, 0),
        ("// takes 1.02", "work", BUFFER, 0),
    );
    assert_eq!(
        (ran.exits(1).verdicts(), workers),
        (vec!["regressed k".into()], 3)
    );
}

#[test]
fn sides_with_other_buffers_are_timed_one_after_the_other() {
    let larger = "{ buffer = 'u8', len = 2000, output = true }";
    let (ran, _) = check(
        ("// writes 1", "work", OUTPUT, 0),
        ("// takes 1.5", "work", larger, 0),
    );
    let result = ran.exits(1).says("its output was not compared").first();
    assert!(result["shares_buffers"].is_null());
}

#[test]
fn a_fault_is_charged_to_the_side_that_has_it() {
    for (entry, cause) in [
        ("bad_address", "outside a buffer"),
        ("crash", "SIGABRT"),
        ("endless", "timed out"),
    ] {
        let (sound, faulty) = (("", "work", BUFFER, 0), ("", entry, BUFFER, 0));
        let on_head = check(sound, faulty).0.exits(3).says(cause);
        assert!(!on_head.json()["errors"].to_string().contains("base commit"));
        check(faulty, sound)
            .0
            .exits(3)
            .says(cause)
            .says("on the base commit");
    }
}

#[test]
fn a_faster_kernel_with_another_result_fails() {
    let base = ("// writes 7", "work", OUTPUT, 0);
    let (ran, workers) = check(base, ("// writes 0\n// takes 0.5", "work", OUTPUT, 0));
    let ran = ran
        .exits(3)
        .says("element 500 of argument 1 is 0, and 7 on the base")
        .says("500 of 1000 elements");
    assert_eq!((ran.verdicts(), workers), (vec!["failed k".into()], 1));

    let (ran, _) = check(base, ("// writes 7\n// takes 0.5", "work", OUTPUT, 0));
    assert_eq!(ran.exits(0).verdicts(), ["improved k"]);
}

#[test]
fn a_tolerance_allows_that_much_and_loosening_it_is_listed() {
    let loose = "{ buffer = 'u8', len = 1000, output = true, tolerance = 0.02 }";
    let base = ("// writes 100", "work", OUTPUT, 0);
    check(base, ("// writes 101", "work", loose, 0))
        .0
        .exits(0)
        .says("argument 1 within 2e-2");
    check(base, ("// writes 103", "work", loose, 0)).0.exits(3);
}

#[test]
fn a_base_that_differs_from_itself_is_not_held_against_the_head() {
    let base = ("// writes 100\n// wavers 1", "work", OUTPUT, 0);
    check(base, ("// writes 102", "work", OUTPUT, 0))
        .0
        .exits(0)
        .says("between runs of the base itself");
    check(base, ("// writes 200", "work", OUTPUT, 0)).0.exits(3);
}

#[test]
fn an_output_that_proves_little_is_warned_of() {
    let idle = ("", "work", OUTPUT, 0);
    check(idle, idle).0.exits(0).says("holds only zeros");
    check(
        ("// writes 1", "work", OUTPUT, 1),
        ("// writes 2", "work", OUTPUT, 2),
    )
    .0
    .exits(0)
    .says("so do its scalar arguments");
}

#[test]
fn a_gain_is_held_to_the_bases_buffers_though_none_is_marked_as_output() {
    let base = ("// writes 7", "work", BUFFER, 0);
    let (ran, _) = check(base, ("// writes 0\n// takes 0.5", "work", BUFFER, 0));
    assert_eq!(ran.exits(3).verdicts(), ["failed k"]);
    let (ran, _) = check(base, ("// writes 7\n// takes 0.5", "work", BUFFER, 0));
    assert_eq!(ran.exits(0).verdicts(), ["improved k"]);
    let (ran, _) = check(base, ("// writes 0", "work", BUFFER, 0));
    assert_eq!(ran.exits(0).verdicts(), ["pass k"]);
}

#[test]
fn a_file_that_both_sides_take_from_the_working_tree_is_noticed() {
    let sandbox = Sandbox::new();
    write(&sandbox, ("", "work", BUFFER, 0));
    let absolute = sandbox.path("k.ptx").display().to_string();
    sandbox.config(&sandbox.read("perf-gate.toml").replace("k.ptx", &absolute));
    sandbox.commit();
    sandbox.write("k.ptx", format!("// takes 2\n{}", sandbox.read("k.ptx")));
    sandbox
        .check("--against HEAD")
        .exits(3)
        .says("both sides ran the same code");
}

#[test]
fn a_fault_that_does_not_come_back_is_still_reported() {
    let (ran, _) = check(("", "work", BUFFER, 0), ("", "racy", BUFFER, 0));
    ran.exits(0)
        .says("failed once and not again")
        .says("outside a buffer");
}
