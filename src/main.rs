//! The `perf-gate` program.

fn main() -> std::process::ExitCode {
    perf_gate::main()
}
