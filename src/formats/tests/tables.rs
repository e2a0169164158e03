//! What the rules make of a table's columns, and what they ask.

use super::misreadings::{fixture, given};
use super::*;

fn ids(table: &str, reader: &Reader) -> String {
    let results = read(table.as_bytes(), reader, FileContext::NONE).expect(table);
    Vec::from_iter(results.readings.iter().map(|(id, _)| id.to_string())).join(", ")
}

/// A reader with the lines of a question pasted in.
fn answered(question: &str, reader: &Reader) -> Reader {
    let value = |key: &str| {
        let line = question
            .lines()
            .find_map(|it| it.strip_prefix(&format!("{key} = ")))?;
        line.split("  #").next()
    };
    let list = |key: &str| -> Vec<String> {
        value(key).map_or(Vec::new(), |it| serde_json::from_str(it).unwrap())
    };
    Reader {
        keys: list("keys"),
        exclude: list("exclude")
            .iter()
            .map(|it| it.parse().unwrap())
            .collect(),
        unit: reader.unit.clone().or(value("unit").and("ms".parse().ok())),
        ..Reader::default()
    }
}

#[test]
fn units_words_and_leading_whole_numbers_settle_a_table() {
    for (table, expected) in [
        (
            "M,N,K,cuBLAS,Triton\n8.0,2.0,4.0,9.6,9.5\n",
            "K=4,M=8,N=2 Triton, K=4,M=8,N=2 cuBLAS",
        ),
        (
            "size (MB),time (ms)\n1,0.5\n16,1.5\n",
            "size (MB)=1 time, size (MB)=16 time",
        ),
        (
            "time (ms),sparsity (%)\n1.5,80.0\n0.5,85.0\n",
            "sparsity (%)=80 time, sparsity (%)=85 time",
        ),
        ("N,dropout,Ours\n8,0.1,1.5\n", "N=8,dropout=0.1 Ours"),
        (
            "size,Ours,Torch\n8.0,12.0,9.6\n",
            "size=8 Ours, size=8 Torch",
        ),
        (
            "k,throughput,time (ms)\na,1500,1.5\n",
            "a throughput, a time",
        ),
        (
            "k,peak_memory_bytes,time (ms)\na,4096,1.5\n",
            "a peak_memory_bytes, a time",
        ),
        (
            "k,tok_s,tok_s_std,Ours-CV,speedup\na,9.5,0.5,0.01,2.1x\n",
            "a tok_s",
        ),
        (
            "k,time (ms),when,lib_version\na,1.5,2026-01-02 03:04:05,0.8.0\n",
            "a time",
        ),
        ("k,Ours-TFlops\na,1.5\n", "a Ours-TFlops"),
        ("k,time (ms)\n1: cold,1.5\n", "1: cold time"),
        ("k,128,256\na,1.5,2.5\n", "a 128, a 256"),
        ("k | time (ms)\n--|--\na\\|b | 1.5\n", "a|b time"),
    ] {
        assert_eq!(ids(table, &given("GB/s", None)), expected);
    }
}

#[test]
fn what_is_open_is_asked_once_and_the_pasted_lines_settle_it() {
    for (table, unit, cause, expected) in [
        ("N,Ours\n8,1.5\n", "", "`Ours` needs a `unit`", "N=8 Ours"),
        (
            "k,fw_s,bw_s\na,1.5,2.5\n",
            "",
            "`bw_s` needs a `unit`",
            "a bw_s, a fw",
        ),
        (
            "k,layers_s\na,1.5\n",
            "",
            "`layers` needs a `unit`",
            "a layers",
        ),
        (
            "N,p,Ours\n8,0.5,1.5\n",
            "",
            "`p` may be a key",
            "N=8,p=0.5 Ours",
        ),
        (
            "k,latency,throughput\na,1.5,9.5\n",
            "",
            "`throughput` is unlike",
            "a latency",
        ),
        (
            "k,Ours,loss\na,1.5,9.5\n",
            "ms",
            "`loss` does not look like a figure in ms",
            "a Ours",
        ),
        (
            "time (ms),load (MB)\n0.5,100\n0.6,101\n",
            "",
            "`load` may be one too",
            "load (MB)=100 time, load (MB)=101 time",
        ),
        (
            "k,version,time (ms)\na,v1,1.5\na,v2,2.5\n",
            "",
            "`version` may be one too",
            "k=a,version=v1 time, k=a,version=v2 time",
        ),
    ] {
        let reader = given(unit, None);
        let question = listed(table, &reader).unwrap_err();
        assert!(question.contains(cause), "{question}");
        assert_eq!(
            ids(table, &answered(&question, &reader)),
            expected,
            "{question}"
        );
    }
}

#[test]
fn a_ratio_gates_on_request_and_figures_that_are_named_are_samples() {
    let reader = Reader {
        include: vec![
            "speedup".parse().unwrap(),
            "time".parse().unwrap(),
            "used".parse().unwrap(),
        ],
        ..given("", Some(Better::Higher))
    };
    assert_eq!(
        listed("n,speedup\n8,2.5x\n", &reader).unwrap(),
        "n=8 speedup: 2.5 ratio of 1, higher\n"
    );
    assert_eq!(
        ids("used (MB),time (ms)\n100,0.5\n101,1.5\n", &reader),
        " time,  used"
    );
}

#[test]
fn no_part_of_a_file_is_dropped_without_a_word() {
    let both = plain(&(fixture("llama-batched.md") + &fixture("llama-bench.md"))).unwrap();
    assert!(
        both.contains("speed_tg: 128 tokens/s") && both.contains("tg128@d64"),
        "{both}"
    );
    for (text, warning) in [
        (
            fixture("markdown.md") + &fixture("wide.csv"),
            "the table on line 3 is left out",
        ),
        (fixture("markdown.md"), "`speedup` is a spread or a ratio"),
    ] {
        let warnings = read(text.as_bytes(), &Reader::default(), FileContext::NONE)
            .unwrap()
            .warnings;
        assert!(
            warnings.iter().any(|it| it.contains(warning)),
            "{warnings:?}"
        );
    }
    for (text, cause) in [
        (
            "     N  ...  Ours (ms)\n0  8.0  ...        1.5\n".into(),
            "pandas has left out",
        ),
        (
            "| k | time (ms) |\n|-|-|\n| a | 1.5 |\n| b | 2".into(),
            "line 4: this row is cut short",
        ),
        (
            fixture("aiperf.csv").replace("First Token (ms)", "First Token (ticks)"),
            "no known time or rate",
        ),
        (
            fixture("vllm.jsonl")
                .replacen("org/", "/a/", 1)
                .replacen("org/", "/b/", 1),
            "have one name",
        ),
    ] {
        assert!(plain(&text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn how_and_where_a_case_ran_is_no_part_of_its_name() {
    let llama = |path: &str| {
        format!(
            r#"{{"model_filename": "{path}", "model_type": "m", "n_prompt": 8, "n_gen": 0, "avg_ts": 5}}"#
        )
    };
    for (text, expected) in [
        (
            "routine,median_time,tb_per_sec,backend,resolved_backend\na,1.5,1.5,auto,fa2\n".into(),
            "a/backend=auto median_time",
        ),
        (
            r#"{"model_id": "/ci/7/small/", "avg_latency": 1, "latencies": [1]}"#.into(),
            "small latency",
        ),
        (
            llama("/ci/a.gguf") + &llama("/ci/b.gguf"),
            "m/pp8/model_filename=a.gguf throughput, m/pp8/model_filename=b.gguf throughput",
        ),
        (
            "| model | ot | test | t/s |\n|-|-|-|-|\n| m | (up|down)=CPU | pp8 | 5.5 ± 0.1 |\n"
                .into(),
            "m/pp8 throughput",
        ),
    ] {
        assert_eq!(ids(&text, &Reader::default()), expected);
    }
}

#[test]
fn a_server_is_gated_on_whichever_latencies_it_reports() {
    for (figures, expected) in [
        (
            r#""output_throughput": 9, "median_e2el_ms": 5"#,
            " median_e2el,  output_throughput",
        ),
        (
            r#""total_output_tokens": 0, "output_throughput": 0, "median_ttft_ms": 0, "median_e2e_latency_ms": 5"#,
            " median_e2e_latency,  request_throughput",
        ),
    ] {
        let run = format!(r#"{{"completed": 9, "request_throughput": 1, {figures}}}"#);
        assert_eq!(ids(&run, &Reader::default()), expected);
    }
}

#[test]
fn genai_perfs_csv_reads_as_aiperfs_does() {
    let (later, telemetry) = (
        fixture("aiperf.csv"),
        "\nMetric,GPU,Value\nGPU Power Limit (W),gpu0,400.00\nGPU Power Limit (W),gpu1,400.00\n",
    );
    let earlier = later
        .replace("(tokens/sec)", "(per sec)")
        .replace("(requests/sec)", "(per sec)")
        + telemetry;
    assert_eq!(plain(&earlier).unwrap(), plain(&later).unwrap());
}

#[test]
fn no_row_is_lost_to_other_output_and_no_two_cases_are_pooled() {
    for (table, expected) in [
        (
            "      N  A (ms)\n0  16.0     1.5\nUserWarning: x\n1  32.0     2.5\n",
            "N=16 A, N=32 A",
        ),
        (
            "k      A (ms)\n---  --------\na         1.5\nUserWarning: x\nb         2.5\ndone in 3 s\n",
            "a A, b A",
        ),
        (
            "# forward\nk,time_ms\na,1.5\n# backward\nk,time_ms\na,9.5\n",
            "k=a,table=backward time, k=a,table=forward time",
        ),
        (
            "at 10:01\nk,time_ms\na,1.5\nat 10:02\nk,time_ms\na,1.6\n",
            "a time",
        ),
        (
            "# F\n| k | time (ms) |\n|-|-|\n| a | 1.5 |\n# B\n| k | time_ms |\n|-|-|\n| a | 9.5 |\n",
            "B/a time, F/a time",
        ),
        ("| k | ours |\n|-|-|\n| a | 3.5 ms (2.0x) |\n", "a ours"),
        ("k,device_to_host\na,21.5 GB/s\n", "a device_to_host"),
        (",a_ms,b_ms\n1024,1.5,2.5\n", "=1024 a, =1024 b"),
        ("k,peak memory size (MB)\na,100.5\n", "a peak memory size"),
        (
            "| Metric | a | b |\n|-|-|-|\n| Latency (ms) | 1.5 | 1.2 |\n",
            " Latency (ms) a,  Latency (ms) b",
        ),
    ] {
        assert_eq!(ids(table, &Reader::default()), expected);
    }
    let rates = read(
        b"metric,value\nlatency_ms,1.5\ntokens_per_sec,500.5\n",
        &Reader::default(),
        FileContext::NONE,
    )
    .unwrap();
    assert_eq!(
        Vec::from_iter(rates.readings.measured().map(|it| it.1.better)),
        [Better::Lower, Better::Higher]
    );
    let swept = read(
        b"k,mlp_ratio,time_ms\na,2,1.5\na,4,0.7\n",
        &Reader::default(),
        FileContext::NONE,
    );
    assert!(
        swept
            .err()
            .unwrap()
            .to_string()
            .contains(r#"keys = ["k", "mlp_ratio"]"#)
    );
}
