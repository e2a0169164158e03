//! `cargo fuzz run --sanitizer none parsers fuzz/corpus tests/fixtures baselines`

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| perf_gate::internals::exercise(bytes));
