//! The fixtures are compiled from `tests/fixtures/binaries/kernels.cu` by the script beside it.

use std::io::Cursor;

use super::*;

fn fixture(name: &str) -> Vec<u8> {
    let root = env!("CARGO_MANIFEST_DIR");
    std::fs::read(format!("{root}/tests/fixtures/binaries/{name}")).unwrap()
}

fn kernels_of(name: &str) -> Vec<CompiledKernel> {
    let mut kernels = read(Cursor::new(fixture(name))).unwrap().kernels;
    kernels.retain(|kernel| kernel.sm == 90);
    kernels.sort();
    kernels
}

const CONTAINERS: [&str; 7] = [
    "plain.fatbin",
    "concat.fatbin",
    "zstd.fatbin",
    "lz4.fatbin",
    "base.o",
    "base.a",
    "base.so",
];

#[test]
fn a_cubin_gives_what_ptxas_reported() {
    let find = |file, symbol: &str| {
        kernels_of(file)
            .into_iter()
            .find(|it| *it.symbol == *symbol)
            .unwrap()
    };
    let resources = |it: CompiledKernel| {
        (
            it.registers,
            it.stack,
            it.shared,
            it.spills.map(|count| count > 0),
        )
    };
    assert_eq!(
        resources(find("base.cubin", "_Z5relaxPf")),
        (64, 0, 0, Some(false))
    );
    assert_eq!(
        resources(find("head.cubin", "_Z5relaxPf")),
        (32, 208, 0, Some(true))
    );
    assert_eq!(find("base.cubin", "tile").shared, 4096);
    // ptxas 12.4 lists no spills, which is not the same as none.
    assert_eq!(find("head-12.4.cubin", "_Z5relaxPf").spills, None);
}

#[test]
fn every_container_and_build_folder_gives_the_same_kernels() {
    let expected = kernels_of("base.cubin");
    assert_eq!(expected.len(), 5);
    for name in CONTAINERS.into_iter().chain(["elsewhere.cubin"]) {
        assert_eq!(kernels_of(name), expected, "{name}");
    }
    let symbols = |name| Vec::from_iter(kernels_of(name).into_iter().map(|it| it.symbol));
    assert_eq!(symbols("rdc.o"), symbols("base.cubin"));
    // Only the linker adds the shared memory that the driver reserves.
    let shared = |name| Vec::from_iter(kernels_of(name).into_iter().map(|it| it.shared));
    assert_eq!(shared("rdc.o"), shared("base.cubin"));
}

#[test]
fn a_file_that_is_cut_short_is_never_read_as_fewer_kernels() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in CONTAINERS.into_iter().chain(["base.cubin"]) {
        let bytes = fixture(name);
        let count = |bytes| read(Cursor::new(bytes)).map(|it| it.kernels.len());
        let all = count(&bytes[..]).unwrap();
        for _ in 0..100 {
            let length = rng.usize(1000..bytes.len());
            assert!(
                count(&bytes[..length]).ok().is_none_or(|some| some == all),
                "{name} at {length}"
            );
        }
    }
}

#[test]
fn damage_gives_kernels_or_an_error_and_never_a_panic() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut errors = 0;
    for name in CONTAINERS.into_iter().chain(["base.cubin"]) {
        let original = fixture(name);
        for _ in 0..300 {
            let mut bytes = original.clone();
            for _ in 0..rng.usize(1..8) {
                // The headers lie at the two ends.
                let near_an_end = rng.usize(..400);
                let places = [
                    near_an_end,
                    bytes.len() - 1 - near_an_end,
                    rng.usize(..bytes.len()),
                ];
                bytes[places[rng.usize(..3)]] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
            }
            errors += usize::from(read(Cursor::new(bytes)).is_err());
        }
    }
    assert!(errors > 100, "the damage reached too few headers");
}
