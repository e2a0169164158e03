//! A seeded property: in every format, a figure that is twice as bad never passes.

use std::collections::HashSet;

use super::*;
use crate::gate::{Gate, Policy, Update};
use crate::model::{Baselines, Measurements, Percent, Verdict};
use crate::plan::{Plan, Selection};

/// A file of each layout, with `@` for one figure, and whether more of that figure is better.
///
/// The direction is written here, so that the test does not take it from the reader that it tests.
const FILES: &[(Format, bool, &str)] = &[
    (
        Format("json"),
        false,
        r#"{"benchmark": "a", "unit": "ms", "value": @}"#,
    ),
    (
        Format("json"),
        true,
        r#"[{"benchmark": "a", "unit": "GB/s/GPU", "samples": [@]}]"#,
    ),
    (
        Format("report"),
        false,
        r#"{"version": 1, "outcome": "pass", "conditions": {}, "results": [{"benchmark": "a", "metric": "time", "verdict": "pass", "unit": "s", "better": "lower", "value": @}]}"#,
    ),
    (
        Format("nvbench"),
        false,
        r#"{"meta": {}, "devices": [], "benchmarks": [{"name": "a", "states": [{"summaries": [{"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": "@"}]}]}]}]}"#,
    ),
    (
        Format("google-benchmark"),
        false,
        r#"{"context": {}, "benchmarks": [{"name": "a", "real_time": @, "time_unit": "us"}]}"#,
    ),
    (
        Format("pytest-benchmark"),
        false,
        r#"{"machine_info": {}, "benchmarks": [{"fullname": "a", "stats": {"median": @}}]}"#,
    ),
    (
        Format("hyperfine"),
        false,
        r#"{"results": [{"command": "a", "times": [@]}]}"#,
    ),
    (
        Format("criterion"),
        false,
        r#"{"iters": [4], "times": [@]}"#,
    ),
    (
        Format("vllm"),
        true,
        r#"{"completed": 9, "request_throughput": 1, "output_throughput": @}"#,
    ),
    (
        Format("vllm"),
        false,
        r#"{"completed": 9, "request_throughput": 1, "output_throughput": 1, "median_tpot_ms": @}"#,
    ),
    (
        Format("vllm"),
        true,
        r#"{"completed": 9, "request_throughput": @, "total_token_throughput": 1}"#,
    ),
    (
        Format("vllm"),
        true,
        r#"{"num_requests": 9, "total_num_tokens": 90, "tokens_per_second": @}"#,
    ),
    (
        Format("vllm"),
        false,
        r#"{"avg_latency": @, "latencies": [@]}"#,
    ),
    (
        Format("sglang"),
        false,
        r#"{"dataset_name": "random", "server_info": null, "completed": 9, "output_throughput": 1, "median_ttft_ms": @}"#,
    ),
    (
        Format("aiperf"),
        false,
        "Metric,avg,p50\nTime to First Token (ms),@,@\n\nMetric,Value\nRequest Throughput (requests/sec),1.5\n",
    ),
    (
        Format("aiperf"),
        true,
        r#"{"aiperf_version": "1", "request_throughput": {"unit": "requests/sec", "avg": @}}"#,
    ),
    (
        Format("llama-bench"),
        true,
        r#"[{"model_type": "m", "n_prompt": 8, "n_gen": 0, "avg_ts": @}]"#,
    ),
    (
        Format("llama-bench"),
        true,
        "| model | ngl | test | t/s |\n|-|-|-|-|\n| m | 99 | tg128 | @ ± 0.10 |\n",
    ),
    (
        Format("llama-bench"),
        true,
        "model_type,n_prompt,n_gen,avg_ts\nm,8,0,@\n",
    ),
    (
        Format("flashinfer"),
        false,
        "routine,median_time,tb_per_sec,backend\na,@,1.5,fa2\n",
    ),
    (
        Format("trtllm-bench"),
        true,
        "= PERFORMANCE OVERVIEW\nToken Throughput (tokens/sec): @\n",
    ),
    (
        Format("trtllm-bench"),
        false,
        r#"{"world_info": {}, "performance": {}, "streaming_metrics": {"avg_ttft_ms": @}}"#,
    ),
    (
        Format("trtllm-csv"),
        true,
        "network_name,metric_type,perf_metric\na,TOKEN_THROUGHPUT,@\n",
    ),
    (
        Format("nvcomp"),
        true,
        "decompression throughput (GB/s): @\n",
    ),
    (
        Format("nccl-tests"),
        false,
        "0: # size count type time algbw busbw #wrong\n0: 8 2 float @ 1.0 1.0 0\n",
    ),
    (
        Format("nccl-tests"),
        false,
        r#"{"nccl_version": 1, "config": {"nthreads": 1, "ngpus": 2}, "results": [{"size": 8, "type": "float", "redop": "sum", "root": "-1", "in_place": {"time": @, "alg_bw": 1, "bus_bw": 1}}], "out_of_bounds": {"count": 0}}"#,
    ),
    (
        Format("nvbandwidth"),
        true,
        "Running a_ce.\nbandwidth (GB/s)\n 0 1\n0 N/A @\n1 9000000.00 N/A\nSUM a_ce 9000000.00\n",
    ),
    (Format("csv"), false, "name,time (ms)\na,@\n"),
    (Format("csv"), true, "name,tokens_per_sec\na,@\n"),
    (Format("csv"), true, "name;Samples per second\na;@\n"),
    (Format("csv"), true, "N,GFLOPs,time_us\n256,@,1.5\n"),
    (
        Format("csv"),
        false,
        "size (MB),time (ms)\n1,0.5\n16,1.5\n256,@\n",
    ),
    (
        Format("markdown"),
        false,
        "| name | time (ms) | sd |\n|---|---|---|\n| a | @ | 0.5 |\n",
    ),
    (
        Format("triton"),
        true,
        "add:\n     N  Ours (GB/s)\n0  8.0  @\n",
    ),
    (
        Format("tritonbench"),
        false,
        "x_val;ours-latency\n8;@\naverage;1.25\n",
    ),
    (
        Format("tritonbench"),
        true,
        r#"{"tritonbench_a[x_8-ours]_gbps": @}"#,
    ),
    (
        Format("llama-batched-bench"),
        true,
        r#"{"pp": 8, "tg": 8, "pl": 1, "speed_pp": 5, "speed_tg": @}"#,
    ),
    (
        Format("asv"),
        false,
        r#"{"result_columns": ["result"], "results": {"a.time_b": [[@]]}}"#,
    ),
    (
        Format("pytorch"),
        true,
        r#"{"benchmark": {"name": "a"}, "metric": {"name": "tokens_per_sec", "benchmark_values": [@]}}"#,
    ),
    (
        Format("perf-analyzer"),
        false,
        "Concurrency,Inferences/Second,Client Send,p50 latency\n1,5.5,0,@\n",
    ),
    (Format("bmf"), false, r#"{"a": {"latency": {"value": @}}}"#),
    (
        Format("bmf"),
        true,
        r#"{"a": {"throughput": {"value": @}}}"#,
    ),
    (
        Format("github-action-benchmark"),
        true,
        r#"[{"name": "a", "unit": "MB", "value": @}]"#,
    ),
];

fn measured(file: &str, figure: f64, reader: &Reader) -> Measurements {
    let text = file.replace('@', &format!("{figure:.2}"));
    let results = read(text.as_bytes(), reader, FileContext::NONE).expect(&text);
    Measurements {
        readings: results.readings.named("default"),
        ..Measurements::default()
    }
}

#[test]
fn a_figure_that_is_twice_as_bad_never_passes() {
    let covered: HashSet<String> = FILES.iter().map(|file| file.0.to_string()).collect();
    assert_eq!(covered.len(), crate::formats::FORMATS.len());
    let (plan, selection) = (Plan::empty(".".into()), Selection::default());
    let update = Update {
        any_subtype: true,
        add: false,
        move_pool: false,
        reason: None,
        prunable: &|_| false,
        threshold: &|_, _| Percent::from_fraction(0.05),
    };
    let mut rng = fastrand::Rng::with_seed(16);
    for &(format, is_higher_better, file) in FILES.iter().cycle().take(40 * FILES.len()) {
        let reader = Reader {
            format: rng.bool().then_some(format),
            better: (format == Format("github-action-benchmark")).then_some(Better::Higher),
            ..Reader::default()
        };
        // Whole figures are among them, since those can be mistaken for parameters.
        let exact = 10_f64.powf(1.0 + 4.0 * rng.f64());
        let figure = if rng.bool() {
            2.0 * exact.round()
        } else {
            exact
        };
        let before = measured(file, figure, &reader);
        let mut baselines = Baselines::default();
        baselines.add(update.apply(&Baselines::default(), &before).0);
        let verdicts = |measurements: &Measurements| {
            let report = Gate::new(&baselines, Policy::new(&plan, &selection)).report(measurements);
            Vec::from_iter(
                report
                    .results
                    .iter()
                    .map(|it| (it.verdict, it.is_slowdown())),
            )
        };
        assert!(
            verdicts(&before).iter().all(|it| it.0 == Verdict::Pass),
            "{file}"
        );
        let worse = if is_higher_better {
            figure / 2.0
        } else {
            figure * 2.0
        };
        let after = verdicts(&measured(file, worse, &reader));
        let slowdowns = after.iter().filter(|(_, is_slowdown)| *is_slowdown).count();
        let improved = after.iter().any(|it| it.0 == Verdict::Improved);
        assert!(slowdowns == 1 && !improved, "{file}\n{figure}: {after:?}");
    }
}
