//! Explanations of traces that were recorded on an H100, from the programs in `tests/gpu/explain`.

use std::io::Cursor;

use super::*;
use crate::formats::trace;
use crate::model::CauseKind::{Allocation, Copy, Host, Kernel, Launches, NewKernel, Sync};

const TRACES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/traces");

fn text_of(name: &str) -> Vec<u8> {
    zstd::decode_all(std::fs::File::open(format!("{TRACES}/{name}.zst")).unwrap()).unwrap()
}

fn recorded(name: &str) -> TracedRun {
    let options = trace::Options {
        keeps_events: true,
        ..Default::default()
    };
    TracedRun {
        processes: vec![trace::read(Cursor::new(text_of(name)), &options).unwrap()],
        seconds: 1.0,
        kernels: Vec::new(),
        calls: Default::default(),
    }
}

fn untraced_seconds(name: &str) -> f64 {
    let text = std::fs::read_to_string(format!("{TRACES}/untraced.txt")).unwrap();
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    1e-6 * line.unwrap().parse::<f64>().unwrap()
}

/// Explains a plant against its program's base. A rate says nothing of how long an iteration takes.
fn explained(plant: &str, is_rate: bool) -> Vec<SlowdownCause> {
    let base = format!("{}.none", plant.split_once('.').unwrap().0);
    let slowdown = Slowdown {
        basis: Basis::Iteration,
        range: None,
        base_seconds: Some(untraced_seconds(&base)).filter(|_| !is_rate),
        ratio: untraced_seconds(plant) / untraced_seconds(&base),
    };
    causes(&slowdown, &[[recorded(&base), recorded(plant)]])
}

const PLANTS: [(&str, CauseKind, &str); 20] = [
    ("solver.spill", Kernel, "relax(float*)"),
    ("solver.more_work", Kernel, "smooth(float*)"),
    ("solver.small_blocks", Kernel, "smooth(float*)"),
    ("solver.twice", Launches, "relax(float*)"),
    ("solver.extra_kernel", NewKernel, "check_bounds"),
    ("solver.other_kernel", NewKernel, "smooth_precisely"),
    ("solver.upload", Copy, "host to device"),
    ("solver.allocate", Allocation, "cuMemAlloc"),
    ("solver.wait_often", Sync, "cuStreamSynchronize"),
    ("solver.host_work", Host, "host"),
    ("solver-graph.more_work", Kernel, "smooth(float*)"),
    ("loop.item_each_layer", Sync, "cuStreamSynchronize"),
    ("loop.upload", Copy, "host to device"),
    ("loop.empty_cache", Allocation, "cuMemAlloc"),
    ("pytest.transpose", NewKernel, "copy"),
    ("pytest.python", Host, "host"),
    ("graph.deeper", Launches, ""),
    ("triton.small_blocks", Kernel, "scale"),
    ("nvbench.more_work", Kernel, "chain"),
    ("nvbench.twice", Launches, "chain"),
];

#[test]
fn the_first_cause_is_the_planted_one() {
    let mut wrong = Vec::new();
    for (plant, kind, name) in PLANTS {
        for is_rate in [false, true] {
            let causes = explained(plant, is_rate);
            let shares: f64 = causes.iter().map(|cause| cause.share).sum();
            assert!((0.0..1.001).contains(&shares), "{plant}: {causes:?}");
            assert!(
                causes
                    .iter()
                    .all(|it| !it.name.starts_with("fill") && !it.name.contains("block_stream"))
            );
            if !causes
                .first()
                .is_some_and(|first| first.kind == kind && first.name.contains(name))
            {
                wrong.push(format!("{plant}, as a rate {is_rate}: {causes:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_cause_says_what_changed_in_its_kernel() {
    assert_eq!(
        explained("solver.spill", false)[0].changes.registers,
        Some([64, 32])
    );
    let smaller = &explained("solver.small_blocks", false)[0].changes;
    assert_eq!(smaller.block, Some([[256, 1, 1], [8, 1, 1]]));
    assert_eq!(
        explained("solver.other_kernel", false)[0].replaces,
        ["smooth(float*)"]
    );
    assert_eq!(explained("solver.twice", false)[0].counts, Some([1.0, 3.0]));
}

#[test]
fn no_cause_is_named_that_the_traces_do_not_show_in_both_pairs() {
    let slowdown = Slowdown {
        basis: Basis::Iteration,
        range: None,
        base_seconds: Some(untraced_seconds("solver.none")),
        ratio: 2.0,
    };
    let pair = |head| [recorded("solver.none"), recorded(head)];
    assert_eq!(causes(&slowdown, &[pair("solver.none")]), []);
    assert_eq!(
        causes(&slowdown, &[pair("solver.twice"), pair("solver.none")]),
        []
    );
}

#[test]
fn a_range_holds_the_work_of_one_step_and_a_cut_trace_is_refused() {
    let ranges = ["step*".parse().unwrap()];
    let options = trace::Options {
        ranges: &ranges,
        ..Default::default()
    };
    let read = |text: &[u8]| trace::read(Cursor::new(text), &options);
    let [base, head] = ["steps.none", "steps.one_more_kernel"]
        .map(|name| read(&text_of(name)).unwrap().ranges["step"].clone());
    assert_eq!((base.len(), base[50].syncs), (100, 1.0));
    assert_eq!(head[50].launches, base[50].launches + 1.0);

    let (text, mut rng) = (text_of("solver.none"), fastrand::Rng::with_seed(1));
    for _ in 0..50 {
        let result = read(&text[..rng.usize(text.len() / 2..text.len())]);
        assert!(matches!(result, Err(trace::Error::Cut)), "{result:?}");
    }
}
