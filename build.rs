//! Compiles the tracer, which perf-gate carries within itself.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: [&str; 4] = ["cupti.c", "library.c", "nvtx.c", "output.c"];

fn run(command: &mut Command) {
    let status = command.status().expect("cannot start the C compiler");
    assert!(status.success(), "the tracer does not link");
}

fn main() {
    println!("cargo::rerun-if-changed=tracer");
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut build = cc::Build::new();
    build.opt_level(2).debug(false).pic(true).std("gnu11");
    build.flags([
        "-fvisibility=hidden",
        "-fno-stack-protector",
        "-U_FORTIFY_SOURCE",
    ]);
    build.files(SOURCES.map(|name| Path::new("tracer").join(name)));
    let linker = |output: &str| {
        let mut command = build.get_compiler().to_command();
        command
            .args(["-shared", "-s", "-o"])
            .arg(out_dir.join(output));
        command
    };

    let mut link = linker("tracer.so");
    // Its thread and its exit handler outlive any `dlclose`.
    link.args(build.compile_intermediates())
        .arg("-Wl,-z,nodelete");
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "gnu") {
        // It must load in a benchmark's container, whose glibc may be far older than this machine's.
        // Left unlinked, its symbols name no version. These two libraries bring in the rest, and
        // empty ones of the same names are enough to link with.
        link.args(["-nostdlib", "-Wl,--no-as-needed"]);
        for name in ["libdl.so.2", "libpthread.so.0"] {
            let soname = format!("-Wl,-soname,{name}");
            run(linker(name).args(["-nostdlib", &soname, "-x", "c", "/dev/null"]));
            link.arg(out_dir.join(name));
        }
        link.arg("-lgcc");
    }
    run(&mut link);
}
