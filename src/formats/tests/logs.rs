//! Figures that regexes pick out of logs.

use std::path::Path;

use super::*;

/// What a metric with these keys reads in a log.
fn found(regex: &str, keys: &str, log: &str) -> String {
    let unit = if regex.contains("<unit>") {
        ""
    } else {
        "unit = 'ms'"
    };
    let config = format!(
        "[[benchmark]]\nname = 'a'\ncommand = 'b'\n[[benchmark.metric]]\nname = 't'\nregex = '{regex}'\n{unit}\n{keys}"
    );
    let plan = crate::config::parse(&config, Path::new("perf-gate.toml")).unwrap();
    let readings = patterns::read(log, &plan.benchmarks[0].workload.reader.patterns);
    let line = |(id, reading): (&crate::model::MetricId, &Reading)| match reading {
        Reading::Measured(series) => format!(
            "{} {}",
            id.benchmark,
            series.unit.show(series.figures[0].median)
        ),
        other => format!("{other:?}"),
    };
    Vec::from_iter(readings.iter().map(line))
        .join(";")
        .trim()
        .into()
}

#[test]
fn a_part_of_a_number_is_never_a_sample() {
    for (regex, log, whole) in [
        (r"(\d+) ms", "took 24,910 ms", "24,910"),
        (r"took (\d+)", "took 12.5 ms", "12.5"),
        (r"(\d+) ms", "took 12,5 ms", "12,5"),
        (r".*(\d+) ms", "took 125 ms", "125"),
        (r"took ([\d.]+)", "took 1.5e-3 ms", "1.5e-3"),
        (r"([\d.]+) ms", "took -1.0 ms", "-1.0"),
    ] {
        let message = found(regex, "", log);
        assert!(
            message.contains("takes only") && message.contains(whole),
            "{message}"
        );
    }
    for (regex, log) in [
        (r"^a,\d+,([\d.]+),", "a,128,256.5,100"),
        (r"time-([\d.]+)", "time-256.5."),
        (r"took (\S+)", "took 256.5, done"),
    ] {
        assert_eq!(found(regex, "", log), "256.5 ms");
    }
}

#[test]
fn a_comma_means_what_the_log_or_the_user_shows() {
    let regex = r"t: ([\d,.]+)";
    for (keys, log, expected) in [
        ("", "10:00:01,120 loss: 7.1042 t: 6,785", "6.785 s"),
        ("", "loss 7,1042 t: 6,785", "6.785 ms"),
        ("", "t: 1,234.5", "1.234 s"),
        ("decimal = 'comma'", "t: 6.785", "6.785 s"),
    ] {
        assert_eq!(found(regex, keys, log), expected, "{log}");
    }
    assert!(found(regex, "", "gpus 0,1 t: 6,785").contains("set `decimal`"));
}

#[test]
fn named_groups_make_cases_and_give_units() {
    let regex = r"(?<name>\w+) batch (?<batch>\d+): (?<value>[\d.]+) (?<unit>\S+)";
    let log =
        "a batch 8: 9 s\na batch 8: 500 us\na batch 8: 1.5 ms\nb batch 1: 9 s\nb batch 1: 2 ms\n";
    assert_eq!(
        found(regex, "skip = 1", log),
        "a/batch=8 1 ms;b/batch=1 2 ms"
    );
    assert!(found(regex, "", "a batch 8: 1 ms\na batch 8: 1 GB\n").contains("it is in GB"));
    assert_eq!(
        found(r"(?<batch>\d+) of (?<name>\w+)", "", "7 of a"),
        "7 ms"
    );
}

#[test]
fn each_statistic_makes_its_own_figure() {
    for (statistic, expected) in [
        ("median", 3.0),
        ("mean", 4.0),
        ("min", 1.0),
        ("max", 10.0),
        ("last", 4.0),
        ("p90", 7.6),
        ("p99", 9.76),
    ] {
        let keys = format!("statistic = '{statistic}'");
        assert_eq!(
            found(r"(\d+)", &keys, "2 1 3 10 4"),
            format!("{expected} ms")
        );
    }
}

#[test]
fn a_warm_up_that_decides_the_figure_names_skip() {
    for (keys, log, expected) in [
        ("", "9000 20", "`skip = 1`"),
        ("", "9000 9000 20 20", "`skip = 2`"),
        ("statistic = 'mean'", "9000 20 20 20 20 20", "`skip = 1`"),
        ("", "9000 20 20", "20 ms"),
        ("statistic = 'mean'", "50 10 10 10 50 10 10 10", "20 ms"),
        ("skip = 0", "100 20", "60 ms"),
        ("skip = 1", "9000 20", "20 ms"),
        ("skip = 2", "9000 20", "leaves none"),
    ] {
        let reading = found(r"(\d+)", keys, log);
        assert!(reading.contains(expected), "{log}: {reading}");
    }
}
