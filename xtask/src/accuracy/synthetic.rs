//! Scenarios of noise that breaks a t-test's assumptions. The threshold is 2%, and the slowdown twice that.

use fastrand::Rng;
use perf_gate::internals::text::stable_hash;

use super::Scenario;
use super::replay::{Bench, Circumstances, Mode, Pool, Suite};

pub fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// A metric's figure, from its true time of about 1 and a normal draw that its process shares.
pub type Noise = fn(time: f64, shared: f64, &Circumstances, &mut Rng) -> f64;

const NORMAL: Noise = |time, _, _, rng| time * (1.0 + 0.01 * normal(rng));
const TWO_MODES: Noise =
    |time, _, _, rng| time * (if rng.f64() < 0.4 { 1.03 } else { 1.0 } + 0.001 * normal(rng));
/// Student's t with two degrees of freedom, whose variance is infinite.
const HEAVY_TAILS: Noise = |time, _, _, rng| {
    time * (0.007 * normal(rng) / (-(1.0 - rng.f64()).ln()).sqrt())
        .clamp(-1.0, 1.0)
        .exp()
};
/// A machine that slows by 20% as it warms, half of that in its first 40 process runs.
const RAMP: Noise = |time, _, run, rng| {
    time * (1.2 - 0.2 * (-(run.elapsed as f64) / 58.0).exp() + 0.003 * normal(rng))
};
/// A timer whose tick is 3% of the time, and so above the threshold. Each benchmark lies elsewhere between ticks.
const QUANTISED: Noise = |time, _, run, rng| {
    let time = time * (1.0 + 0.003 * run.bench as f64 + 0.01 * normal(rng));
    (time / 0.03).round() * 0.03
};
const CORRELATED: Noise = |time, shared, _, rng| time * (1.0 + 0.01 * shared + 0.002 * normal(rng));

/// Cards that are not the recorded ones. Six benchmarks in seven differ by 1.2% between cards and
/// 0.5% between runs; the seventh is bound by its host, with 20% and 5%.
const CARDS: Noise = |time, _, run, rng| {
    let (between_cards, between_runs) = if run.bench % 7 == 6 {
        (0.2, 0.05)
    } else {
        (0.012, 0.005)
    };
    let luck = normal(&mut Rng::with_seed(stable_hash(format!(
        "{} {}",
        run.card, run.bench
    ))));
    time * (between_cards * luck + between_runs * normal(rng)).exp()
};

/// The noises below are for a threshold of 5%, which each of them can cross by chance.
pub const NORMAL_3: Noise = |time, _, _, rng| time * (0.03 * normal(rng)).exp();
pub const TWO_MODES_10: Noise =
    |time, _, _, rng| time * (if rng.f64() < 0.4 { 1.1 } else { 1.0 } + 0.002 * normal(rng));
/// The same tails as [`HEAVY_TAILS`], three times as wide.
pub const HEAVY_TAILS_3: Noise =
    |time, shared, run, rng| time * HEAVY_TAILS(1.0, shared, run, rng).powi(3);
pub const TICK_8: Noise = |time, _, run, rng| {
    let time = time * (1.0 + 0.004 * run.bench as f64 + 0.01 * normal(rng));
    (time / 0.08).round() * 0.08
};

/// Twenty benchmarks of one metric each, with a threshold of 5%.
pub fn twenty_metrics(noise: Noise) -> Suite {
    let mut suite = scenario("", (20, 1), 0, noise).suite;
    for bench in &mut suite.benches {
        bench.threshold = 0.05;
    }
    suite
}

fn new_cards() -> Scenario {
    let mut scenario = scenario(
        "2,000 new cards, pooled by threes; threshold 5%",
        (14, 1),
        2000,
        CARDS,
    );
    (scenario.suite.cards, scenario.suite.judged) = (2000, 0..2000);
    for (index, bench) in scenario.suite.benches.iter_mut().enumerate() {
        (bench.class, bench.threshold) = (if index % 7 == 6 { "host" } else { "steady" }, 0.05);
    }
    let (mode, slowdowns) = (
        Mode {
            paired: false,
            pool: Pool::Others,
        },
        vec![("steady", 0.1, Some(0.9))],
    );
    Scenario {
        mode,
        false_failures: Some(0.06),
        slowdowns,
        ..scenario
    }
}

fn scenario(
    name: &str,
    (entries, metrics): (usize, usize),
    checks: usize,
    noise: Noise,
) -> Scenario {
    let bench = |index| Bench {
        name: format!("b{index}"),
        class: "",
        threshold: 0.02,
    };
    let draw = move |run: &Circumstances, rng: &mut Rng| {
        let shared = normal(rng);
        (0..metrics)
            .map(|metric| noise(if metric == 0 { run.factor } else { 1.0 }, shared, run, rng))
            .collect()
    };
    Scenario {
        name: format!("synthetic: {name}"),
        suite: Suite {
            benches: (0..entries).map(bench).collect(),
            cards: 1,
            judged: 0..1,
            max_runs: None,
            is_one_command: false,
            draw: Box::new(draw),
        },
        mode: Mode {
            paired: true,
            pool: Pool::None,
        },
        checks,
        false_failures: Some(0.01),
        not_passed: None,
        runs: None,
        slowdowns: vec![("", 0.04, Some(0.9))],
    }
}

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario("normal, SD 1%", (10, 1), 2000, NORMAL),
        scenario("two modes, 3% apart", (10, 1), 2000, TWO_MODES),
        Scenario {
            mode: Mode {
                paired: false,
                pool: Pool::Own,
            },
            false_failures: None,
            slowdowns: Vec::new(),
            ..scenario("the same, by baselines alone", (10, 1), 2000, TWO_MODES)
        },
        scenario("heavy tails", (10, 1), 2000, HEAVY_TAILS),
        scenario("a thermal ramp of 20%", (10, 1), 2000, RAMP),
        scenario("a timer tick of 3%", (10, 1), 2000, QUANTISED),
        scenario(
            "correlated metrics, 10 a process",
            (4, 10),
            1000,
            CORRELATED,
        ),
        scenario("200 metrics, 10 a process", (20, 10), 1000, NORMAL),
        scenario("2,000 metrics, 100 a process", (20, 100), 200, NORMAL),
        new_cards(),
    ]
}
