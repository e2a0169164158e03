//! nccl-tests' log and JSON: a row for each message size, out of place and then in place.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::Deserialize;

use super::builder::{Data, Metric, with_parameters, within_limit};
use super::definition::Definition;
use super::number::{Number, on_line};
use super::{Error, ResultsBuilder};
use crate::model::WorkloadFacts;

pub const FORMAT: Definition = Definition {
    names: &["nccl-tests", "nccl"],
    help: "The log or the JSON of nccl-tests",
    marks: &[&["nccl_version", "config"]],
    in_each_record: Some("\"redop\""),
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    is_log,
    read_log,
    ..Definition::BLANK
};

/// The metrics of a row, and their units: three out of place, and the same three in place.
const METRICS: [(&str, &str); 6] = [
    ("time", "us"),
    ("algbw", "GB/s"),
    ("busbw", "GB/s"),
    ("in_place_time", "us"),
    ("in_place_algbw", "GB/s"),
    ("in_place_busbw", "GB/s"),
];
const IN_PLACE: usize = 3;

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?im)^#\s+size\s+count\s+type\b.*\bbusbw\b").expect("a valid regex")
});

/// Whether a text is an nccl-tests log.
fn is_log(text: &str) -> bool {
    HEADER.is_match(text)
}

/// What a column of the log holds.
#[derive(Clone, Copy)]
enum Column {
    /// The one of [`METRICS`] with this index.
    Figure(usize),
    /// The count of wrong values.
    Wrong,
    /// Anything else, such as the spread between iterations, or the rounding error of old versions.
    Other,
}

/// The columns from the first time on. Those before it vary, and may be blank.
fn columns(header: &[&str]) -> Vec<Column> {
    let mut columns = Vec::new();
    let mut side = 0;
    for title in header.iter().map(|title| title.to_lowercase()) {
        let column = match title.as_str() {
            "time" | "cputime" => {
                side = if columns.is_empty() { 0 } else { IN_PLACE };
                Column::Figure(side)
            }
            _ if columns.is_empty() => continue,
            "timestamp" => break,
            "algbw" => Column::Figure(side + 1),
            "busbw" => Column::Figure(side + 2),
            "#wrong" => Column::Wrong,
            _ => Column::Other,
        };
        columns.push(column);
    }
    columns
}

/// One collective's results so far.
#[derive(Default)]
struct Collective {
    /// Its name, which only recent versions print.
    name: String,
    ranks: usize,
    /// The groups that the ranks are split into, each with a communicator of its own.
    groups: BTreeSet<String>,
    /// Whether the times are the host's cost of a launch, as with `-C 1`.
    is_cpu_time: bool,
    graph_launches: Option<String>,
    /// The operations that each iteration groups, as with `-m`.
    aggregated: Option<String>,
    /// The samples by benchmark and metric. A message size may have several rows.
    samples: IndexMap<String, [Vec<f64>; 6]>,
}

impl Collective {
    fn metric<'a>(&self, name: &'a str, unit: &'a str) -> Metric<'a> {
        let timer = if self.is_cpu_time { "cpu" } else { "gpu" };
        let groups = (!self.groups.is_empty()).then(|| self.groups.len().to_string());
        let workload = WorkloadFacts::of([
            ("timer", Some(timer.into())),
            ("groups", groups),
            ("graph_launches", self.graph_launches.clone()),
            ("aggregated", self.aggregated.clone()),
        ]);
        let method = (self.ranks > 0).then(|| format!("nccl-tests on {} ranks", self.ranks));
        Metric::main(name, unit)
            .gating(unit == "us")
            .method(method)
            .workload(&workload)
    }

    /// `settings` are the row's reduction and root, where it has them.
    fn benchmark(&self, size: &str, kind: &str, settings: &[&str]) -> String {
        let mut parameters = vec![("size", size.into()), ("type", kind.into())];
        for word in settings.iter().map(|word| word.trim()) {
            match word.parse::<i64>() {
                Ok(root) if root >= 0 => parameters.push(("root", root.to_string())),
                Err(_) if !["none", ""].contains(&word) => parameters.push(("redop", word.into())),
                _ => {}
            }
        }
        with_parameters(&self.name, parameters)
    }

    fn add(&mut self, benchmark: &str, metric: usize, value: f64) -> Result<(), Error> {
        self.samples.entry(benchmark.into()).or_default()[metric].push(value);
        within_limit(self.samples.len())
    }

    fn flush(&mut self, builder: &mut ResultsBuilder) -> Result<(), Error> {
        let metrics = METRICS.map(|(name, unit)| (self.metric(name, unit), unit));
        for (benchmark, samples) in std::mem::take(&mut self.samples) {
            for ((metric, unit), samples) in metrics.iter().zip(samples) {
                // A bandwidth has two decimals, so that of a small message reads as zero.
                if !samples.is_empty() && (*unit == "us" || !samples.contains(&0.0)) {
                    builder.put(&benchmark, metric.clone(), Data::Samples(&samples))?;
                }
            }
        }
        Ok(())
    }

    /// Reads one row of the log. Its figures are counted from the right.
    fn row(
        &mut self,
        index: usize,
        words: &[&str],
        columns: &[Column],
        builder: &mut ResultsBuilder,
    ) -> Result<(), Error> {
        let is_timestamp = |word: &&&str| word.contains(':') || word.matches('-').count() == 2;
        let words = &words[..words.len() - words.iter().rev().take_while(is_timestamp).count()];
        let (head, figures) = words.split_at(words.len().saturating_sub(columns.len()));
        if !(3..=5).contains(&head.len()) {
            return Err(Error::Malformed(format!(
                "line {}: this row is cut short, or other output broke into it",
                index + 1
            )));
        }
        let benchmark = self.benchmark(head[0], head[2], &head[3..]);
        for (column, figure) in columns.iter().zip(figures) {
            match column {
                _ if figure.eq_ignore_ascii_case("N/A") => {}
                Column::Figure(metric) => self.add(&benchmark, *metric, on_line(index, figure)?)?,
                Column::Wrong => check_values(&benchmark, on_line(index, figure)?, builder)?,
                Column::Other => {}
            }
        }
        Ok(())
    }
}

fn check_values(benchmark: &str, wrong: f64, builder: &mut ResultsBuilder) -> Result<(), Error> {
    if wrong > 0.0 {
        builder.fail(benchmark, format!("{wrong} of its values were wrong"))?;
    }
    Ok(())
}

/// Reads a log. Only the times gate by default.
fn read_log(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut collective = Collective::default();
    let mut layout = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let after = |label: &str| {
            let found = words.iter().skip_while(|word| **word != label).nth(1);
            found.map(|word| word.to_string())
        };
        match words[..] {
            ["#", "Collective", "test", "starting:", name] => {
                collective.flush(builder)?;
                collective.name = name.trim_end_matches("_perf").into();
            }
            ["#", "nThread", ..] => {
                collective.flush(builder)?;
                collective = Collective {
                    name: collective.name,
                    graph_launches: after("graph:"),
                    aggregated: words
                        .windows(3)
                        .find(|it| it[..2] == ["agg", "iters:"])
                        .map(|it| it[2].into()),
                    ..Collective::default()
                };
            }
            ["#", "Rank", ..] => {
                collective.ranks += 1;
                collective.groups.extend(after("Group"));
                if let Some((_, name)) = line.rsplit_once("] ") {
                    builder.device(name);
                }
            }
            ["#", "Avg", "bus", "bandwidth", ":", value] => {
                let metric = collective.metric("average_busbw", "GB/s");
                builder.put(
                    &collective.name,
                    metric,
                    Data::Value(on_line(index, value)?),
                )?;
            }
            _ if line.contains("Test NCCL failure")
                || line.contains("Test CUDA failure")
                || (line.contains("Out of bounds") && line.contains("FAILED")) =>
            {
                return Err(Error::Malformed(format!(
                    "line {}: the test failed: {:.200}",
                    index + 1,
                    line.trim()
                )));
            }
            ["#", ..] if HEADER.is_match(line) => {
                layout = columns(&words);
                collective.is_cpu_time = words.contains(&"cputime");
            }
            [size, count, kind, ..]
                if !layout.is_empty()
                    && [size, count].iter().all(|word| word.parse::<u64>().is_ok())
                    && kind.starts_with(char::is_alphabetic) =>
            {
                collective.row(index, &words, &layout, builder)?;
            }
            _ => {}
        }
    }
    collective.flush(builder)
}

/// The file that `-J` writes.
#[derive(Deserialize)]
struct File {
    #[serde(default)]
    args: Vec<String>,
    config: Config,
    results: Vec<Row>,
    /// A test that ends early closes its file without this.
    out_of_bounds: Option<OutOfBounds>,
}

#[derive(Deserialize)]
struct Config {
    nthreads: usize,
    ngpus: usize,
    graph: Option<u32>,
    aggregated_iterations: Option<u32>,
    /// The first device of each process.
    #[serde(default)]
    devices: Vec<Device>,
}

#[derive(Deserialize)]
struct Device {
    group: i64,
    device_info: String,
}

#[derive(Deserialize)]
struct OutOfBounds {
    count: u64,
}

#[derive(Deserialize)]
struct Row {
    size: u64,
    #[serde(rename = "type")]
    kind: String,
    redop: String,
    root: String,
    out_of_place: Option<Timing>,
    in_place: Option<Timing>,
}

#[derive(Deserialize)]
struct Timing {
    time: Option<Number>,
    cpu_time: Option<Number>,
    alg_bw: Number,
    bus_bw: Number,
    nwrong: Option<f64>,
}

/// Reads the JSON, with the ids that the log gives.
fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    if file.out_of_bounds.is_none_or(|errors| errors.count > 0) {
        return Err(Error::Malformed("the test failed, or ended early".into()));
    }
    let Config {
        nthreads,
        ngpus,
        graph,
        aggregated_iterations,
        devices,
    } = file.config;
    let program = file.args.first().and_then(|path| path.rsplit('/').next());
    let mut collective = Collective {
        name: program.unwrap_or_default().trim_end_matches("_perf").into(),
        ranks: devices
            .len()
            .max(1)
            .saturating_mul(nthreads)
            .saturating_mul(ngpus),
        groups: devices.iter().map(|it| it.group.to_string()).collect(),
        graph_launches: graph.map(|count| count.to_string()),
        aggregated: aggregated_iterations.map(|count| count.to_string()),
        ..Collective::default()
    };
    for device in &devices {
        builder.device(&device.device_info);
    }
    for row in file.results {
        let benchmark =
            collective.benchmark(&row.size.to_string(), &row.kind, &[&row.redop, &row.root]);
        for (side, timing) in [(0, row.out_of_place), (IN_PLACE, row.in_place)] {
            let Some(timing) = timing else { continue };
            collective.is_cpu_time = timing.cpu_time.is_some();
            let time = timing.time.or(timing.cpu_time).map_or(f64::NAN, f64::from);
            for (offset, value) in [time, timing.alg_bw.0, timing.bus_bw.0]
                .into_iter()
                .enumerate()
            {
                collective.add(&benchmark, side + offset, value)?;
            }
            check_values(&benchmark, timing.nwrong.unwrap_or(0.0), builder)?;
        }
    }
    collective.flush(builder)
}
