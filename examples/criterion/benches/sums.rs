use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};

fn sums(criterion: &mut Criterion) {
    for length in [1_000, 10_000] {
        let values = vec![1.0; length];
        criterion.bench_function(&format!("prefix sums ({length})"), |bencher| {
            bencher.iter(|| sums::prefix_sums(black_box(&values)))
        });
        criterion.bench_function(&format!("energy ({length})"), |bencher| {
            bencher.iter(|| sums::energy(black_box(&values)))
        });
    }
}

criterion_group!(benches, sums);
criterion_main!(benches);
