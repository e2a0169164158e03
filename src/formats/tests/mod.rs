mod doubling;
mod logs;
mod misreadings;
mod tables;

use std::path::PathBuf;

use super::*;
use crate::exercise::exercise;
use crate::model::{Better, Decimal, Reading};

fn fixtures() -> Vec<(String, String)> {
    let dir = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let files = dir
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file());
    let mut all: Vec<_> = files
        .map(|path| {
            (
                path.file_name().unwrap().to_string_lossy().into(),
                std::fs::read_to_string(path).unwrap(),
            )
        })
        .collect();
    all.sort();
    all
}

/// A line for each reading.
fn listed(bytes: impl AsRef<[u8]>, reader: &Reader) -> Result<String, String> {
    let results =
        read(bytes.as_ref(), reader, FileContext::NONE).map_err(|error| error.to_string())?;
    let line = |(id, reading): (_, &Reading)| match reading {
        Reading::Measured(series) | Reading::Shown(series) => {
            let runs = series
                .figures
                .iter()
                .map(|run| format!("{} of {}", series.unit.show(run.median), run.samples));
            let role = if matches!(reading, Reading::Shown(_)) {
                "shown".into()
            } else {
                series.better.to_string()
            };
            format!(
                "{id}: {}, {role}\n",
                runs.chain(series.method.clone())
                    .chain(series.workload.iter().map(ToString::to_string))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        other => format!("{id}: {other:?}\n"),
    };
    let device = results
        .subtype
        .map(|subtype| format!("on {}\n", subtype.unwrap()));
    Ok(device
        .into_iter()
        .chain(results.readings.iter().map(line))
        .collect())
}

fn plain(text: &str) -> Result<String, String> {
    listed(text, &Reader::default())
}

fn everything() -> Reader {
    Reader {
        all_metrics: true,
        better: Some(Better::Higher),
        ..Reader::default()
    }
}

#[test]
fn every_format_is_detected_and_read() {
    let section = |(name, text): &(String, String)| {
        format!("== {name}\n{}\n", listed(text, &everything()).unwrap())
    };
    insta::assert_snapshot!(fixtures().iter().map(section).collect::<String>());
}

#[test]
fn files_read_alike_however_they_were_saved() {
    for (name, text) in fixtures() {
        let utf16 = |text: &str, word: fn(u16) -> [u8; 2]| {
            text.encode_utf16().flat_map(word).collect::<Vec<_>>()
        };
        let coloured: String = text
            .lines()
            .map(|line| format!("\x1b[1;32m{line}\x1b[0m\n"))
            .collect();
        let prefixed = |prefix: &str| {
            text.lines()
                .map(|line| format!("{prefix}{line}\n"))
                .collect::<String>()
        };
        let logged = format!(
            "[INFO] starting\n{{\"level\": \"info\"}}\n{{'a': 1}}\n\n{text}\n[12:00] done in 3 s\n"
        );
        for (variant, bytes) in [
            ("BOM", format!("\u{FEFF}{text}").into_bytes()),
            ("CRLF", text.replace('\n', "\r\n").into()),
            (
                "UTF-16LE",
                utf16(&format!("\u{FEFF}{text}"), u16::to_le_bytes),
            ),
            (
                "UTF-16BE",
                utf16(&format!("\u{FEFF}{text}"), u16::to_be_bytes),
            ),
            ("colour", coloured.into()),
            ("log lines", logged.into()),
            ("srun", prefixed(" 0: ").into()),
            ("mpirun", prefixed("[1,0]<stdout>:").into()),
            (
                "torchrun in CI",
                prefixed("2026-01-02T03:04:05.6Z [rank0]:").into(),
            ),
            ("empty rows", text.replace('\n', "\n\n").into()),
            ("us", text.replace("µs", "US").into()),
        ] {
            assert_eq!(
                listed(bytes, &everything()),
                listed(&text, &everything()),
                "{name}: {variant}"
            );
        }
    }
}

#[test]
fn tables_read_alike_however_they_were_saved() {
    let clean = "name,time (ms)\na,1234.5\nb,0.25\n";
    assert_eq!(
        plain(clean).unwrap(),
        "a time: 1.234 s of 1, lower\nb time: 250 us of 1, lower\n"
    );
    for table in [
        "name;time (ms)\na;1234,5\nb;0,25\n",
        "sep=;\nname;time (ms)\na;1.234,5\nb;0,25\n",
        "name\ttime [ms]\na\t1 234,5\nb\t0,25\n",
        "Results of Monday,\n,\nname, time_ms\na,\"1,234.5\"\n,\nname, time_ms\nb,2.5e-1\n",
        "name,time\n-,(ms)\na,1234.5\nb,0.25\n",
        "time in ms,name\n1234.5,a\n0.25,b\n",
        ",name,time\n0,a,1.2345 s\n1,b,250 µs\n",
        "Name,Metric,Value,Unit\na,time,1234.5,ms\nb,time,250,US\n",
    ] {
        assert_eq!(plain(table), plain(clean), "{table}");
    }
}

#[test]
fn doubt_gets_a_message_and_never_a_guess() {
    let good = r#"{"benchmark": "a", "unit": "s", "value": 1}"#;
    for (text, cause) in [
        (
            "name;time (ms)\na;1.234\n",
            "line 2: 1.234 can be read with a decimal point or a decimal comma",
        ),
        ("name,time (ms)\na,\"1,234\"\n", "--decimal"),
        (
            "name;time (ms)\na;1,5\nb;2.5\n",
            "decimal comma, but 2.5 a point",
        ),
        (
            "name,time (ms)\na,1.5\nb,2.5\nc,fast\n",
            "line 4: \"fast\" under `time (ms)` is not a number",
        ),
        (
            "name,time (ms)\na,1.5\nb,2.5\nc,3,5\n",
            "line 4: it has 3 cells",
        ),
        ("N,Triton\n256,1.5\n", "needs a `unit`"),
        ("x,y (ms),z (ms)\n0.5,1.5,1\n0.5,2.5,1\n", "--key"),
        (r#"[{"name": "a", "unit": "MB", "value": 1}]"#, "--better"),
        (r#"{"a": {"instructions": {"value": 1}}}"#, "--unit"),
        (
            &format!("{good}\n{{\"value\": 1}}"),
            "line 2: `time` needs a `unit`",
        ),
        (
            &format!("[{good},\n{{\"unit\": \"s\"}}]"),
            "record 2: `time` needs `samples` or `value`",
        ),
        (
            &format!("log\n{good}\n{{\"unit\": \"s\", \"value\": \"fast\"}}"),
            "line 3: invalid value",
        ),
        (&format!("{good}\n{}", &good[..30]), "cut short"),
        (
            &format!("{good}\n{{\"results\": []}}"),
            "line 2: a second document",
        ),
        (r#"{"unit": "points", "value": 1}"#, "set `better`"),
        (
            "compression throughput (GB/s): 1,5",
            "line 1: \"1,5\" is not a number",
        ),
        (
            "#  size count type time algbw busbw\n 8 2 float sum 1.0 2.0 NCCL INFO\n",
            "line 2",
        ),
        ("==== Serving Benchmark Result ====\n", "--save-result"),
        ("hello, world\n", "not recognised"),
    ] {
        assert!(
            plain(text).is_err_and(|message| message.contains(cause)),
            "{text}\n{:?}",
            plain(text)
        );
    }
    let comma = Reader {
        decimal: Some(Decimal::Comma),
        ..Reader::default()
    };
    assert_eq!(
        listed("name;time (ms)\na;1.234\n", &comma).unwrap(),
        "a time: 1.234 s of 1, lower\n"
    );
    assert!(
        listed(
            b"{\"benchmark\": \"\xB5\", \"unit\": \"s\", \"value\": 1}",
            &comma
        )
        .unwrap_err()
        .contains("UTF-8")
    );
}

#[test]
fn an_invalid_figure_fails_its_metric() {
    for (figure, cause) in [
        (r#""value": NaN"#, "NaN"),
        (r#""value": null"#, "NaN"),
        (r#""samples": [1, Infinity, 1]"#, "inf"),
        (r#""samples": [1, -2, 1]"#, "-2 ms"),
        (r#""value": 0"#, "zero"),
        (r#""value": 1e300"#, "not a valid measurement"),
        (r#""samples": []"#, "no samples"),
        (r#""value": 1} {"unit": "s", "value": 1"#, "twice"),
    ] {
        let line = plain(&format!(r#"{{"unit": "ms", {figure}}}"#)).unwrap();
        assert!(line.contains("Failed") && line.contains(cause), "{line}");
    }
}

#[test]
fn nesting_and_size_are_bounded() {
    let deep = format!(
        r#"{{"benchmarks": [{{"name": "a", "real_time": {}"#,
        "[".repeat(100_000)
    );
    assert!(
        listed(
            &deep,
            &Reader {
                format: Some(Format("google-benchmark")),
                ..Reader::default()
            }
        )
        .is_err()
            && plain(&deep).is_err()
    );

    let reader = Reader::default();
    let mut builder = ResultsBuilder::new(&reader, FileContext::NONE);
    let refused = (0..).find_map(|n: usize| {
        Some((
            n,
            builder
                .mark(&n.to_string(), None, Reading::Skipped(String::new()))
                .err()?,
        ))
    });
    assert_eq!(
        refused.map(|(n, error)| (n, error.to_string())),
        Some((1_000_000, "it is over the limit of 1000000 metrics".into()))
    );
}

#[test]
fn no_damage_makes_a_parser_panic() {
    const PIECES: [&str; 16] = [
        "\"",
        "{",
        "[",
        "]",
        "}",
        ",",
        ";",
        "\n",
        "-",
        "1e999",
        "NaN",
        "null",
        "é",
        "\u{1b}[",
        "0",
        "18446744073709551615",
    ];
    let own = [
        include_str!("../../../perf-gate.toml"),
        include_str!("../../../baselines/H200.yaml"),
        include_str!("../../../examples/h100/slower.json"),
    ];
    let seeds: Vec<String> = fixtures()
        .into_iter()
        .map(|(_, text)| text)
        .chain(own.map(String::from))
        .collect();
    let mut rng = fastrand::Rng::with_seed(5);
    for seed in seeds.iter().cycle().take(4000) {
        let mut bytes = seed.clone().into_bytes();
        for _ in 0..rng.usize(1..4) {
            let start = rng.usize(..=bytes.len());
            let end = (start + rng.usize(..12)).min(bytes.len());
            match rng.u8(..10) {
                0 => bytes.truncate(start),
                1 => bytes.extend_from_within(start..),
                2 => bytes.insert(start, rng.u8(..)),
                _ => drop(bytes.splice(start..end, rng.choice(PIECES).unwrap().bytes())),
            }
        }
        assert!(
            std::panic::catch_unwind(|| exercise(&bytes)).is_ok(),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}
