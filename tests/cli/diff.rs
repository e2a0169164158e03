//! `perf-gate diff`.

use serde_json::json;

use crate::sandbox::Sandbox;

pub const BINARIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/binaries");

fn with_binaries() -> Sandbox {
    let sandbox = Sandbox::new().env("LD_LIBRARY_PATH", "");
    std::os::unix::fs::symlink(BINARIES, sandbox.path("b")).unwrap();
    sandbox
}

#[test]
fn it_lists_what_changed_with_the_worst_first() {
    let sandbox = with_binaries();
    let ran = sandbox
        .run("diff b/plain.fatbin b/head.cubin --json - --markdown d.md")
        .exits(0);
    let spills = &ran.json()["kernels"][0]["changes"]["spills"][1];
    let kernel = |name, status, changes| json!({"name": name, "arch": "sm_90", "status": status, "changes": changes});
    let expected = [
        kernel(
            "relax(float*)",
            "changed",
            json!({"registers": [64, 32], "spills": [0, spills], "stack": [0, 208], "code": true}),
        ),
        kernel(
            "tile",
            "changed",
            json!({"shared": [4096, 8192], "code": true}),
        ),
        kernel("added(float*)", "added", json!({})),
        kernel("removed(float*)", "removed", json!({})),
    ];
    assert_eq!(ran.json()["kernels"], json!(expected));
    ran.says("`relax(float*)` (sm_90): registers 64 to 32, stack 0 to 208 B, it now spills");
    assert!(
        sandbox
            .read("d.md")
            .starts_with("## Kernels: 2 changed, 1 added, 1 removed, 2 unchanged")
    );
}

#[test]
fn one_source_built_in_two_folders_shows_no_change() {
    let ran = with_binaries()
        .run("diff b/base.cubin b/elsewhere.cubin")
        .exits(0);
    assert_eq!(ran.stdout, "Kernels: 5 unchanged\n");
}

#[test]
fn a_file_with_no_cubin_is_warned_of_and_an_unreadable_one_is_exit_3() {
    let sandbox = with_binaries();
    sandbox
        .run("diff b/ptx.fatbin b/ptx.fatbin")
        .exits(0)
        .says("holds PTX or LTO code, but no cubin");
    sandbox
        .run("diff /bin/sh /bin/sh")
        .exits(0)
        .says("holds no CUDA kernel");
    sandbox
        .shell("head -c 3000 b/zstd.fatbin > cut; $0 diff cut cut")
        .exits(3)
        .says("cut short");
    sandbox
        .run("diff b/kernels.cu b/base.so")
        .exits(3)
        .says("it is not a cubin");
    sandbox
        .run("diff b/base.so absent")
        .exits(3)
        .says("cannot read absent");
}
