//! The log of nccl-tests: a row for each message size, out of place and then in place.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::builder::{Data, Metric, with_parameters};
use super::number::on_line;
use super::{Error, ResultsBuilder};

/// The metric and unit of each of a row's last eight columns; `None` for the two counts of errors.
const COLUMNS: [Option<(&str, &str)>; 8] = [
    Some(("time", "us")),
    Some(("algbw", "GB/s")),
    Some(("busbw", "GB/s")),
    None,
    Some(("in_place_time", "us")),
    Some(("in_place_algbw", "GB/s")),
    Some(("in_place_busbw", "GB/s")),
    None,
];

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?im)^#\s+size\s+count\s+type\b.*\bbusbw\b").expect("a valid regex")
});

/// Whether a text is an nccl-tests log.
pub fn is_log(text: &str) -> bool {
    HEADER.is_match(text)
}

/// One collective's table so far.
#[derive(Default)]
struct Table<'a> {
    /// The collective's name, which only recent versions print.
    collective: &'a str,
    ranks: usize,
    /// Whether the error columns count wrong values. Older versions print the largest rounding
    /// error there, which is not a failure.
    counts_wrong: bool,
    /// The samples by benchmark and column. A message size may have several rows.
    samples: IndexMap<(String, usize), Vec<f64>>,
}

impl Table<'_> {
    /// Names the number of ranks, since figures from different numbers of GPUs are not comparable.
    fn method(&self) -> Option<String> {
        (self.ranks > 0).then(|| format!("nccl-tests on {} ranks", self.ranks))
    }

    fn flush(&mut self, builder: &mut ResultsBuilder) -> Result<(), Error> {
        for ((name, column), samples) in std::mem::take(&mut self.samples) {
            // A bandwidth has two decimals, so that of a small message reads as zero.
            if let Some((metric, unit)) =
                COLUMNS[column].filter(|(_, unit)| *unit == "us" || !samples.contains(&0.0))
            {
                builder.put(
                    &name,
                    Metric::main(metric, unit)
                        .gating(unit == "us")
                        .method(self.method()),
                    Data::Samples(&samples),
                )?;
            }
        }
        Ok(())
    }

    /// Reads one row. The `redop` and `root` columns are not always present, so the figures are
    /// counted from the right.
    fn row(
        &mut self,
        index: usize,
        words: &[&str],
        builder: &mut ResultsBuilder,
    ) -> Result<(), Error> {
        let stamp = words
            .iter()
            .rev()
            .take_while(|word| word.contains(':') || word.matches('-').count() == 2)
            .count();
        let cut_short = || {
            Error::Malformed(format!(
                "line {}: this row is cut short, or other output broke into it",
                index + 1
            ))
        };
        let (head, figures) = words[..words.len() - stamp]
            .split_last_chunk::<8>()
            .filter(|(head, _)| matches!(head.len(), 3..=5))
            .ok_or_else(cut_short)?;
        let mut parameters = vec![("size", head[0].into()), ("type", head[2].into())];
        for word in &head[3..] {
            match word.parse::<i64>() {
                Ok(root) if root >= 0 => parameters.push(("root", root.to_string())),
                Err(_) if *word != "none" => parameters.push(("redop", word.to_string())),
                _ => {}
            }
        }
        let name = with_parameters(self.collective, parameters);
        for (column, figure) in figures
            .iter()
            .enumerate()
            .filter(|(_, figure)| !figure.eq_ignore_ascii_case("N/A"))
        {
            match (COLUMNS[column], on_line(index, figure)?) {
                (Some(_), value) => self
                    .samples
                    .entry((name.clone(), column))
                    .or_default()
                    .push(value),
                (None, wrong) if self.counts_wrong && wrong > 0.0 => {
                    builder.fail(&name, format!("{wrong} of its values were wrong"))?
                }
                (None, _) => {}
            }
        }
        Ok(())
    }
}

/// Reads a log. Only the times gate by default.
pub fn read_log(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut table = Table::default();
    for (index, line) in text.lines().enumerate() {
        let words: Vec<&str> = line.split_whitespace().collect();
        match words[..] {
            ["#", "Collective", "test", "starting:", name] => {
                table.flush(builder)?;
                table.collective = name.trim_end_matches("_perf");
            }
            ["#", "nThread", ..] => {
                table.flush(builder)?;
                table.ranks = 0;
            }
            ["#", "Rank", ..] => {
                table.ranks += 1;
                if let Some((_, name)) = line.rsplit_once("] ") {
                    builder.device(name);
                }
            }
            ["#", "Avg", "bus", "bandwidth", ":", value] => {
                let metric = Metric::extra("average_busbw", "GB/s").method(table.method());
                builder.put(
                    table.collective,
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
            ["#", ..] if HEADER.is_match(line) => table.counts_wrong = line.contains("#wrong"),
            [size, count, kind, ..]
                if [size, count].iter().all(|word| word.parse::<u64>().is_ok())
                    && kind.starts_with(char::is_alphabetic) =>
            {
                table.row(index, &words, builder)?;
            }
            _ => {}
        }
    }
    table.flush(builder)
}
