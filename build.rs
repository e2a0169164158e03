//! Compiles the two libraries that perf-gate carries within itself: the tracer and the recorder.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const TRACER: &str = "tracer";
const RECORDER: &str = "src/measure/record/preload";

fn main() {
    shared_library("tracer.so", TRACER);
    shared_library("recorder.so", RECORDER);
    // perf-gate starts the first process of a command as the recorder starts all later ones.
    compiler()
        .file(Path::new(RECORDER).join("supervision.c"))
        .compile("supervision");
}

fn compiler() -> cc::Build {
    let mut build = cc::Build::new();
    build.opt_level(2).debug(false).pic(true).std("gnu11");
    build.flags([
        "-fvisibility=hidden",
        "-fno-stack-protector",
        "-U_FORTIFY_SOURCE",
        // The C library declares some arguments to be never null, and programs pass null all the same.
        "-fno-delete-null-pointer-checks",
    ]);
    build
}

fn run(command: &mut Command) {
    let status = command.status().expect("cannot start the C compiler");
    assert!(status.success(), "{command:?} failed");
}

/// Compiles the C files of a folder into a shared library of this name in `OUT_DIR`.
fn shared_library(name: &str, folder: &str) {
    println!("cargo::rerun-if-changed={folder}");
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let entries = Path::new(folder).read_dir().expect("the sources are there");
    let mut sources: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    sources.retain(|path| path.extension().is_some_and(|it| it == "c"));
    sources.sort();
    let mut build = compiler();
    build.files(sources);
    let linker = |output: &str| {
        let mut command = build.get_compiler().to_command();
        command
            .args(["-shared", "-s", "-o"])
            .arg(out_dir.join(output));
        command
    };

    let mut link = linker(name);
    // Their threads and exit handlers outlive any `dlclose`, and their calls to themselves stay within them.
    link.args(build.compile_intermediates())
        .args(["-Wl,-z,nodelete", "-Wl,-Bsymbolic"]);
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "gnu") {
        // It must load in a benchmark's container, whose glibc may be far older than this machine's.
        // Left unlinked, its symbols name no version. These two libraries bring in the rest, and
        // empty ones of the same names are enough to link with.
        link.args(["-nostdlib", "-Wl,--no-as-needed"]);
        for name in ["libdl.so.2", "libpthread.so.0"] {
            // Cargo puts `OUT_DIR` on the library path of what it runs, so no file there may have that name.
            let (file, soname) = (format!("empty-{name}"), format!("-Wl,-soname,{name}"));
            run(linker(&file).args(["-nostdlib", &soname, "-x", "c", "/dev/null"]));
            link.arg(out_dir.join(file));
        }
        link.arg("-lgcc");
    }
    run(&mut link);
}
