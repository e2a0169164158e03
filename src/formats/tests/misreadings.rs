//! Files that could be taken for something that they are not.

use super::*;

pub fn given(unit: &str, better: Option<Better>) -> Reader {
    Reader {
        unit: unit.parse().ok(),
        better,
        ..Reader::default()
    }
}

pub fn fixture(name: &str) -> String {
    fixtures().into_iter().find(|it| it.0 == name).unwrap().1
}

#[test]
fn the_users_unit_and_direction_fill_in_only_what_a_column_lacks() {
    let higher = Some(Better::Higher);
    for (table, reader, expected) in [
        (
            "m,tokens_per_sec\na,2000\n",
            given("", None),
            "a tokens_per_sec: 2000 tokens/s of 1, higher\n",
        ),
        (
            "k,time (ms),used (MB),occupancy (%)\na,1.5,2.5,80.5\n",
            given("", higher),
            "a occupancy: 0.805 ratio of 1, higher\na time: 1.5 ms of 1, lower\na used: 2.5 MB of 1, lower\n",
        ),
        (
            "k,free (MB)\na,2.5\n",
            given("", higher),
            "a free: 2.5 MB of 1, higher\n",
        ),
        (
            "k,Runtime,GB/s\na,2.5,100.5\n",
            given("ms", None),
            "a GB/s: 100.5 GB/s of 1, higher\na Runtime: 2.5 ms of 1, lower\n",
        ),
        (
            "k,qps\na,2.5\n",
            given("requests/s", None),
            "a qps: 2.5 requests/s of 1, higher\n",
        ),
        (
            "k,time\na,990 us\na,1.01 ms\na,995 us\n",
            given("", None),
            "a time: 995 us of 3, lower\n",
        ),
        (
            "k,time\na,12.5 ± 0.5 ms\n",
            given("", None),
            "a time: 12.5 ms of 1, lower\n",
        ),
    ] {
        assert_eq!(listed(table, &reader).unwrap(), expected);
    }
    let refusal = listed("k,Runtime,throughput\na,2.5,9.5\n", &given("ms", None));
    assert!(
        refusal
            .unwrap_err()
            .contains("`throughput` does not look like a figure in ms")
    );
    let batches = r#"{"iters": [1, 2], "times": [5, 10]}"#;
    assert!(
        listed(batches, &given("instructions", Some(Better::Lower)))
            .unwrap()
            .contains("5 instructions")
    );
    assert!(
        listed(batches, &given("GB/s", None))
            .unwrap()
            .contains("5 ns")
    );
}

#[test]
fn what_is_no_known_format_is_said_to_be_so() {
    for text in [
        "goos: linux\nBenchmarkA-8 \t 1000 \t 250.5 ns/op\nBenchmarkB-8 \t 2000 \t 300.5 ns/op\n",
        "a,1.5\nb,2.5\n",
        "a,15\nb,25\n",
        r#"{"results": [{"task": "a", "score": 1.5}]}"#,
        r#"{"benchmarks": [{"name": "a", "score": 1.5}]}"#,
        r#"{"passed": 10, "failed": 3}"#,
        "{\"a\": [\n\"x\", \"y\",\n1.5, 2.5,\n3.5, 4.5]}",
    ] {
        let message = listed(text, &given("ms", None)).unwrap_err();
        let offers_a_way = message.contains("llama-bench") && message.contains("`regex`");
        assert!(
            message.contains("not recognised") && offers_a_way,
            "{text}\n{message}"
        );
    }
    let short_rows = plain("id,kernel,value,rule\n0,k,22.5\n0,k,1.5\n").unwrap_err();
    assert!(short_rows.contains("header on line 1"), "{short_rows}");
}

#[test]
fn different_things_under_one_name_fail() {
    let row = |family| {
        format!(
            r#"{{"name": "copy", "family_index": {family}, "real_time": 1, "time_unit": "us"}}"#
        )
    };
    let google = format!(
        r#"{{"context": {{}}, "benchmarks": [{}, {}]}}"#,
        row(0),
        row(1)
    );
    assert!(plain(&google).unwrap().contains("appears twice"));
    let run = fixture("sglang.jsonl");
    let longer = run.replace("8000", "32000");
    assert!(
        plain(&(run.clone() + &longer))
            .unwrap()
            .contains("output_tokens 8000 against 32000")
    );
    assert!(!plain(&run.repeat(2)).unwrap().contains("Failed"));
    let builds = fixture("llama-bench.jsonl").replacen("abc1234", "def5678", 1);
    assert!(plain(&builds).unwrap_err().contains("several builds"));
}

#[test]
fn a_lost_request_fails_a_run_and_a_short_dataset_does_not() {
    let embedding = fixture("vllm-embedding.json");
    let short = embedding.replace(r#""num_prompts": 64"#, r#""num_prompts": 100"#);
    for (text, fails) in [
        (short.clone(), true),
        (
            short.replace(r#""duration""#, r#""failed": 0, "duration""#),
            false,
        ),
        (
            embedding.replace(r#""duration""#, r#""failed": 2, "duration""#),
            true,
        ),
        (
            fixture("aiperf.csv")
                .replace("Request Count,", "Error Request Count,1.00\nRequest Count,"),
            true,
        ),
        (fixture("aiperf.json").replace("false", "true"), true),
    ] {
        assert_eq!(plain(&text).unwrap().contains("Failed"), fails, "{text}");
    }
}

#[test]
fn nccls_columns_are_found_by_their_titles() {
    let log = "# size count type redop root cputime algbw busbw #wrong i_min i_cv% cputime algbw busbw #wrong i_min i_cv% timestamp\n\
               8 2 float sum -1 4.5 1.0 1.0 0 9.5 1.25 5.5 1.0 1.0 0 9.5 1.25 2026-01-02 03:04:05\n";
    assert_eq!(
        plain(log).unwrap(),
        "redop=sum,size=8,type=float in_place_time: 5.5 us of 1, timer=cpu, lower\n\
         redop=sum,size=8,type=float time: 4.5 us of 1, timer=cpu, lower\n"
    );
}

#[test]
fn too_many_records_are_refused_before_they_are_parsed() {
    // The last record is broken, and is never reached.
    let many = |record: &str| format!("{record},").repeat(crate::model::MAX_METRICS + 1);
    let google = format!(
        r#"{{"context": {{}}, "benchmarks": [{}?"#,
        many(r#"{"name":""}"#)
    );
    assert!(plain(&google).unwrap_err().contains("over the limit"));
    let native = format!("[{}{{}}]", many(r#"{"unit":1}"#));
    assert!(plain(&native).unwrap_err().contains("over the limit"));
}

#[test]
fn a_direction_that_the_name_contradicts_is_refused() {
    let higher = Some(Better::Higher);
    for (table, reader, cause) in [
        (
            "benchmark,metric,value\na,time,1.5\na,throughput,100.5\n",
            given("ms", None),
            "`throughput` does not look",
        ),
        (
            "name,time,throughput,unit\na,9.5,100.5,ms\n",
            given("", None),
            "`throughput` does not look",
        ),
        (
            "name,score,latency\na,9.5,4.1\n",
            given("pts", higher),
            "`latency` does not look",
        ),
        (
            "name,bandwidth (GB)\na,9.5\n",
            given("", None),
            "`bandwidth` does not look",
        ),
        (
            "name,Performance (ns/day)\na,100.5\n",
            given("", None),
            "gives no direction",
        ),
        (
            "model,batch,time_ms\na,1,1.5\n,8,4.5\nb,1,2.5\n,8,5.5\n",
            given("", None),
            "merged cell",
        ),
    ] {
        let error = listed(table, &reader).unwrap_err().to_string();
        assert!(error.contains(cause), "{table}{error}");
    }
}

#[test]
fn a_rate_of_errors_is_better_lower() {
    assert_eq!(
        plain("name,page_faults_per_sec\na,9.5\n").unwrap(),
        "a page_faults_per_sec: 9.5 faults/s of 1, lower\n"
    );
}
