//! CUDA kernels, through the real cudarc and worker, against the fake driver.

use fake_nvidia::{Gpu, State};

use crate::sandbox::Sandbox;

fn with_kernel(sandbox: &Sandbox, entry: &str, settings: &str) {
    let ptx = ["work", "endless", "bad_address", "deadlock", "crash"]
        .map(|name| format!(".entry {name}(.param .u64 a, .param .u32 n) {{}}\n"));
    sandbox.write("k.ptx", ptx.concat()).config(&format!(
        "[[benchmark]]\nname = 'k'\ntimeout = '3s'\n[benchmark.kernel]\nfile = 'k.ptx'\nentry = '{entry}'\n\
         axes = {{ n = [1000, 2000] }}\nblock = 250\n{settings}"
    ));
}

const ARGS: &str = "args = [{ buffer = 'f32', len = 'n', fill = 'random' }, { i32 = 'n' }]\n";

#[test]
fn more_work_is_a_regression_and_the_flush_is_not_timed() {
    let sandbox = Sandbox::new();
    with_kernel(
        &sandbox,
        "work",
        &format!("{ARGS}grid = 'n * 100'\nbytes = '4000 * n'"),
    );
    sandbox
        .run("rebaseline")
        .exits(0)
        .says("k/n=1000")
        .says("100 us")
        .says("200 us");
    sandbox.run("check").exits(0).says("40 GB/s");
    with_kernel(&sandbox, "work", &format!("{ARGS}grid = 'n * 120'"));
    assert!(
        (sandbox.check("").exits(1).first()["change"]
            .as_f64()
            .unwrap()
            - 0.2)
            .abs()
            < 1e-4
    );
}

#[test]
fn hot_and_cold_timings_are_never_compared() {
    let sandbox = Sandbox::new();
    with_kernel(&sandbox, "work", &format!("{ARGS}grid = 1"));
    sandbox.run("rebaseline --runs 1").exits(0);
    with_kernel(&sandbox, "work", &format!("{ARGS}grid = 1\ncache = 'hot'"));
    sandbox.check("").exits(3).says("but its baseline by");
}

#[test]
fn a_faulty_kernel_fails_with_its_cause() {
    for (entry, args, cause) in [
        ("bad_address", ARGS, "outside a buffer"),
        ("endless", ARGS, "timed out"),
        ("deadlock", ARGS, "unset CUDA_LAUNCH_BLOCKING"),
        ("crash", ARGS, "SIGABRT"),
        ("absent", ARGS, "no kernel `absent`"),
        (
            "work",
            "args = [{ i64 = 1 }, { i64 = 1 }]\n",
            "take [8, 4] bytes, but `args` gives [8, 8]",
        ),
    ] {
        let sandbox = Sandbox::new();
        with_kernel(&sandbox, entry, &format!("{args}grid = 1"));
        assert_eq!(
            sandbox.check("").exits(3).says(cause).verdicts(),
            ["failed k"]
        );
    }
}

#[test]
fn the_kernel_runs_on_the_card_that_was_identified() {
    // CUDA's own first card would be the faster H200.
    let sandbox =
        Sandbox::on(&State::with([Gpu::h100(0), Gpu::h200(1)])).env("CUDA_VISIBLE_DEVICES", "0");
    sandbox
        .config("[[benchmark]]\nname = 'k'\nkernel.builtin = 'copy'")
        .run("rebaseline --runs 1")
        .exits(0);
    assert_eq!(
        sandbox.fake.calls(),
        [format!("context {}", Gpu::h100(0).uuid)]
    );
    assert_eq!(sandbox.list("baselines"), ["H100_80GB_HBM3.yaml"]);
}

#[test]
fn without_a_gpu_a_kernel_is_unfit_unless_optional() {
    let Some(sandbox) = Sandbox::without_driver() else {
        return;
    };
    let kernel = "[[benchmark]]\nname = 'k'\nkernel.builtin = 'copy'\n";
    let report = sandbox
        .bench(kernel, "")
        .baseline()
        .check("")
        .exits(4)
        .says("needs a GPU")
        .json();
    assert!(report["subtype"].as_str().unwrap().starts_with("cpu_"));
    let ran = sandbox
        .bench(&format!("{kernel}optional = true"), "")
        .check("")
        .exits(0);
    assert_eq!(ran.verdicts(), ["pass bench", "skipped k"]);
}

#[test]
fn one_worker_times_a_round_and_is_replaced_after_a_fault() {
    for (middle, workers, verdict) in [
        ("work", 1, "new b"),
        ("bad_address", 2, "failed b"),
        ("crash", 2, "failed b"),
    ] {
        let sandbox = Sandbox::new();
        let entry = |(name, entry)| {
            format!(
                "[[benchmark]]\nname = '{name}'\nkernel = {{ file = 'k.ptx', entry = '{entry}', grid = 1000, block = 1 }}\n"
            )
        };
        sandbox.write(
            "k.ptx",
            format!(".entry work() {{}}\n.entry {middle}() {{}}"),
        );
        let mut verdicts = sandbox
            .config(
                &[("a", "work"), ("b", middle), ("c", "work")]
                    .map(entry)
                    .concat(),
            )
            .check("")
            .verdicts();
        verdicts.sort_by_key(|line| line.chars().last());
        assert_eq!(
            (verdicts, sandbox.fake.calls().len()),
            (
                ["new a", verdict, "new c"].map(String::from).into(),
                workers
            )
        );
    }
}

#[test]
fn a_graph_gives_the_time_of_one_launch_and_the_report_has_the_clock_and_peaks() {
    let sandbox = Sandbox::new();
    with_kernel(
        &sandbox,
        "work",
        &format!("{ARGS}grid = 'n'\ngraph = true\nflops = '33454 * n'"),
    );
    let result = sandbox.check("").says("33.45 TFLOP/s (50%)").first();
    assert_eq!(
        (&result["method"], &result["sm_mhz"]),
        (&"graph-hot".into(), &1980.into())
    );
}

#[test]
fn a_built_in_that_computes_wrongly_gives_no_figure() {
    for name in [
        "copy", "triad", "reduce", "fp32", "tensor", "launch", "h2d", "d2h",
    ] {
        let axes = if name == "launch" {
            ""
        } else {
            "kernel.axes.n = [1024]"
        };
        let sandbox = Sandbox::on(&State::with([Gpu {
            corrupt: true,
            ..Gpu::h100(0)
        }]));
        sandbox.config(&format!(
            "[[benchmark]]\nname = 'k'\nkernel.builtin = '{name}'\n{axes}"
        ));
        sandbox.run("rebaseline --runs 1").exits(4).says("wrong");
        sandbox.fake.set(&State::one_h100());
        sandbox.run("rebaseline --runs 1").exits(0);
    }
}
