//! Compiles the tracer, which perf-gate carries within itself.

use std::env;
use std::path::Path;

const SOURCES: [&str; 4] = ["cupti.c", "library.c", "nvtx.c", "output.c"];

fn main() {
    println!("cargo::rerun-if-changed=tracer");
    let out_dir = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let mut compile = cc::Build::new()
        .opt_level(2)
        .debug(false)
        .get_compiler()
        .to_command();
    compile
        .args([
            "-std=gnu11",
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            "-s",
        ])
        .args(SOURCES.map(|name| Path::new("tracer").join(name)))
        .arg("-o")
        .arg(Path::new(&out_dir).join("tracer.so"))
        // Its thread and its exit handler outlive any `dlclose`.
        .arg("-Wl,-z,nodelete");
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "gnu") {
        // It must load in a benchmark's container, whose glibc may be far older than this machine's.
        // Left unlinked, its symbols name no version. These two libraries bring in the rest.
        compile
            .args(["-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE"])
            .args([
                "-Wl,--no-as-needed",
                "-l:libdl.so.2",
                "-l:libpthread.so.0",
                "-lgcc",
            ]);
    }
    let status = compile.status().expect("cannot start the C compiler");
    assert!(status.success(), "the tracer does not compile");
}
