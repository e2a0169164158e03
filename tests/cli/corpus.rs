//! Real files of other projects, which this repository may not hold. `.ci/run` runs these tests where the
//! folder `OUTSIDE_DATA` is there, with `corpus/expected.json` and `data/trtllm` in it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::sandbox::{PROGRAM, Ran, Sandbox};

fn outside(path: &str) -> String {
    format!("{}/{path}", std::env::var("OUTSIDE_DATA").unwrap())
}

/// The results that have figures, of one device of a file.
fn measured(file: &str, format: &str, device: Option<&str>) -> Vec<Value> {
    let (sandbox, path) = (Sandbox::new(), outside(&format!("corpus/{file}")));
    let mut args = vec![
        "check",
        "--json",
        "-",
        "--subtype",
        "X",
        "--all-metrics",
        "--results",
        &path,
    ];
    match format {
        "triton" => args.extend([
            "--unit",
            if file.contains("attention") {
                "TFLOPS"
            } else {
                "GB/s"
            },
        ]),
        "github-action-benchmark" => args.extend(["--better", "lower"]),
        _ => args.extend(device.iter().flat_map(|id| ["--device", id])),
    }
    let ran: Ran = sandbox.command(PROGRAM).args(args).output().unwrap().into();
    ran.json()["results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| !it["value"].is_null())
        .cloned()
        .collect()
}

/// Our metric and field for one of the corpus's. `None` is a figure that perf-gate does not read.
fn ours(theirs: &str, benchmark: &str) -> Option<(String, &'static str)> {
    let (metric, field) = match theirs.trim_end_matches(" (median of repetitions)") {
        "slope estimate" => return None,
        "nv/cold/time/gpu/mean"
        | "Average GPU Time (Cold)"
        | "stats.mean"
        | "mean"
        | "summary.time_wall_clock.mean" => ("time", "mean"),
        "nv/cold/time/cpu/mean" => ("cpu_time", "mean"),
        "nv/cold/bw/global/bytes_per_second" | "Average Global Memory Throughput" => {
            ("bandwidth", "value")
        }
        "nv/cold/bw/item_rate" => ("item_rate", "value"),
        "real_time" | "stats.median" | "median" | "summary.time_wall_clock.median" => {
            ("time", "value")
        }
        "time" if benchmark.ends_with("in-place") => ("in_place_time", "value"),
        "stats.min" => ("min", "value"),
        "Avg bus bandwidth" => ("average_busbw", "value"),
        "SUM" => (
            if benchmark.contains("latency") {
                "latency"
            } else {
                "bandwidth"
            },
            "value",
        ),
        other if other.starts_with("median of") => ("time", "value"),
        other if other.starts_with("mean of") => ("time", "mean"),
        other if other.ends_with(" ratio") => ("ratio", "value"),
        other if other.contains("GB/s") => {
            return Some((other.split(' ').next()?.to_lowercase(), "value"));
        }
        other if other.ends_with(')') => {
            return Some((
                other.split(" (").next()?.to_lowercase().replace(' ', "_"),
                "value",
            ));
        }
        other => (other.trim_end_matches("_ms"), "value"),
    };
    Some((metric.into(), field))
}

/// Whether our id has the corpus's name and each of its parameters.
fn is_named(id: &str, name: &str) -> bool {
    let parts: Vec<_> = id.split(['/', ',']).collect();
    let (parameters, words): (Vec<_>, Vec<_>) = name
        .split([' ', '[', ']'])
        .filter(|word| !word.is_empty())
        .partition(|word| word.contains('='));
    let has = |word: &&str| {
        word.starts_with("Device=")
            || word.starts_with("date=")
            || parts.contains(&word.trim_end_matches(".000000"))
    };
    let title = words.join(" ");
    let titled = title.is_empty()
        || title.ends_with("-place")
        || id == title
        || id.starts_with(&format!("{title}/"));
    id == name
        || (id == "default" && name == "whole run")
        || (!parameters.is_empty() && titled && parameters.iter().all(has))
}

#[test]
#[ignore = "needs OUTSIDE_DATA"]
fn every_spot_check_agrees_and_no_benchmark_is_dropped() {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(outside("corpus/expected.json")).unwrap()).unwrap();
    for entry in expected["files"].as_array().unwrap() {
        let (file, format) = (
            entry["file"].as_str().unwrap(),
            entry["format"].as_str().unwrap(),
        );
        let devices = if format == "nvbench" {
            vec![Some("0"), Some("1")]
        } else {
            vec![None]
        };
        let results: Vec<_> = devices
            .iter()
            .map(|device| measured(file, format, *device))
            .collect();

        let gated = results
            .iter()
            .enumerate()
            .flat_map(|(device, all)| all.iter().map(move |it| (device, it)))
            .filter(|(_, it)| it["verdict"] == "new");
        let names: BTreeSet<_> = gated
            .map(|(device, it)| {
                (
                    device,
                    it["benchmark"].as_str(),
                    it["metric"].as_str().filter(|_| format == "triton"),
                )
            })
            .collect();
        assert_eq!(names.len(), entry["usable_benchmarks"], "{file}");

        for check in entry["checks"].as_array().unwrap() {
            let name = check["benchmark"].as_str().unwrap_or("default");
            let Some((metric, field)) = ours(check["metric"].as_str().unwrap(), name) else {
                continue;
            };
            let mut found = results[usize::from(name.contains("Device=1"))].iter();
            let found = found
                .find(|it| {
                    it["metric"] == metric && is_named(it["benchmark"].as_str().unwrap(), name)
                })
                .unwrap_or_else(|| panic!("{check}"));
            let error = found[field].as_f64().unwrap() / check["value"].as_f64().unwrap() - 1.0;
            assert!(error.abs() < 1e-9, "{check}\n{found}");
            assert!(
                check["sample_count"].is_null()
                    || check["sample_count"] == found["figures"][0]["samples"],
                "{check}\n{found}"
            );
        }
    }
}

#[test]
#[ignore = "needs OUTSIDE_DATA"]
fn cudfs_change_is_told_from_its_noise() {
    let (sandbox, file) = (Sandbox::new(), |run: &str| {
        outside(&format!("corpus/nvbench/cudf_gb10_quoting_{run}.json"))
    });
    sandbox
        .run(&format!(
            "rebaseline --results {}",
            ["baseline1", "baseline2", "baseline3"].map(file).join(" ")
        ))
        .exits(0);
    let verdicts = sandbox
        .check(&format!("--results {}", file("final")))
        .exits(0)
        .verdicts();
    let of = |quotes: &str| {
        verdicts
            .iter()
            .filter(|line| line.ends_with(quotes))
            .map(|line| line.split(' ').next().unwrap())
            .collect::<Vec<_>>()
    };
    // Unquoted input takes 38% and 44% less time. The other changes are within about twice the spread of the three runs.
    assert_eq!(of("=QUOTE_0_PCT"), ["improved"; 2]);
    assert_eq!(of("=QUOTE_100_PCT"), ["unclear"; 2]);
    assert!(
        of("=QUOTE_25_PCT")
            .iter()
            .all(|verdict| ["pass", "improved"].contains(verdict))
    );
}

#[test]
#[ignore = "needs OUTSIDE_DATA"]
fn one_h100s_figures_fail_as_anothers() {
    let (sandbox, file) = (Sandbox::new(), outside("data/trtllm/base_perf_pytorch.csv"));
    sandbox.run(&format!("import {file}")).exits(0);
    for (subtype, code) in [("H100_PCIe", 0), ("H100", 1)] {
        let report = sandbox
            .check(&format!(
                "--results {file} --device H100_PCIe --subtype {subtype}"
            ))
            .exits(code)
            .json();
        let null_rows = report["results"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["baseline_subtype"].is_null() && it["verdict"] == "pass");
        assert_eq!(null_rows.count(), 4);
    }
}

#[test]
#[ignore = "needs OUTSIDE_DATA"]
fn the_inference_harnesses_give_their_right_values() {
    for (file, benchmark, metric, value) in [
        (
            "aiperf/h100_chatbot_c8.csv",
            "default",
            "time_to_first_token",
            0.08491,
        ),
        (
            "aiperf/h100_chatbot_c8.csv",
            "default",
            "output_token_throughput",
            756.86,
        ),
        (
            "flashinfer/sample_testlist_output.csv",
            "backend=fa2,batch_size=1,",
            "median_time",
            11.616e-6,
        ),
        (
            "flashinfer/sample_testlist_output.csv",
            "backend=fa2,batch_size=1,",
            "tb_per_sec",
            0.3269e12,
        ),
        ("llama-bench/array.json", "/pp512", "throughput", 306.036),
        ("llama-bench/array.json", "/pp512", "time", 1.673237165),
        ("llama-bench/markdown.log", "/pp512", "throughput", 931.06),
        ("llama-bench/markdown.log", "/tg128", "throughput", 35.52),
        (
            "nccl-tests/gh200_srun_label_a.out",
            "size=1024,",
            "in_place_time",
            8.97e-6,
        ),
        (
            "nccl-tests/gh200_srun_label_a.out",
            "size=4294967296,",
            "time",
            0.019017,
        ),
        (
            "sglang/in128_out128_c8.jsonl",
            "max_concurrency=8",
            "output_throughput",
            1415.83,
        ),
        (
            "sglang/in128_out64_c8.jsonl",
            "max_concurrency=8",
            "median_ttft",
            0.02322,
        ),
        (
            "trtllm-bench/isl1024_osl128.txt",
            "",
            "token_throughput",
            3575.3588,
        ),
        (
            "trtllm-bench/isl128_osl128.txt",
            "",
            "request_throughput",
            112.4203,
        ),
        (
            "vllm-throughput/a100.json",
            "default",
            "tokens_per_second",
            4726.04,
        ),
    ] {
        let results = measured(&format!("more/{file}"), "", None);
        let is_right = |it: &Value| {
            it["metric"] == metric
                && it["benchmark"].as_str().unwrap().contains(benchmark)
                && (it["figures"][0]["median"].as_f64().unwrap() / value - 1.0).abs() < 3e-4
        };
        assert!(results.iter().any(is_right), "{file} {metric}");
    }
}

#[test]
#[ignore = "needs OUTSIDE_DATA"]
fn printed_tables_and_other_harnesses_files_are_read_as_they_are() {
    for (file, count, one_value) in [
        ("triton_vector_add.txt", 32, 1685.81e9),
        ("triton_attention.txt", 40, 113.15e12),
        ("llama_batched_then_bench.md", 46, 3371.61),
        ("llama_batched.jsonl", 4, 547.45),
        ("asv_bessel.json", 144, 115.08e-6),
        ("hud_pr_time.jsonl", 3, 3_086_359_081.0),
        ("genai_perf.json", 3, 172.81e-3),
        ("genai_perf.csv", 3, 261.25),
        ("perf_analyzer.csv", 8, 13891e-6),
        ("liger_cutedsl.csv", 495, 0.23816e-3),
    ] {
        let path = outside(&format!("corpus/printed/{file}"));
        let report = Sandbox::new()
            .check(&format!("--subtype X --results {path}"))
            .json();
        let results = report["results"].as_array().unwrap();
        let is_it = |it: &Value| (it["value"].as_f64().unwrap() / one_value - 1.0).abs() < 1e-4;
        assert!(
            results.len() == count && results.iter().any(is_it),
            "{file}"
        );
    }
}
