//! What must hold for any input at all. The seeded tests and the fuzz target both run this.

use std::path::Path;
use std::sync::LazyLock;

use crate::formats::{self, FileContext};
use crate::model::{Baseline, Better, Figure, MetricId, Reader, Unit, text};
use crate::{analysis, config, gate, render, store};

static LOG_READER: LazyLock<Reader> = LazyLock::new(|| {
    let config = r"[[benchmark]]
name = 'log'
command = 'true'
metric = [
    { name = 'a', regex = '(?<name>[a-z]+)?[ :,]+(?<value>[0-9,.]+) ?(?<unit>[a-zµ/]+)?', statistic = 'p90' },
    { name = 'b', regex = ',(.)', unit = 'ms' },
]";
    let mut plan = config::parse(config, Path::new("perf-gate.toml")).expect("a valid config");
    plan.benchmarks.remove(0).workload.reader
});

/// Gives the bytes to every parser that is our own, and panics if one does or lets a bad figure through.
pub fn exercise(bytes: &[u8]) {
    let generous = Reader {
        unit: Some(Unit::seconds()),
        better: Some(Better::Lower),
        all_metrics: true,
        ..Reader::default()
    };
    let context = FileContext {
        name: "results.json",
        beside: &|_| Some(bytes.into()),
        device: None,
    };
    if let Ok(results) = formats::read(bytes, &generous, context) {
        for (_, series) in results.readings.measured() {
            let is_usable = |median| {
                Figure::is_usable(
                    median,
                    &series.unit,
                    Some(series.better),
                    series.method.as_deref(),
                )
            };
            assert!(series.medians().into_iter().all(is_usable));
        }
        render::compare::render(&analysis::compare(
            Default::default(),
            &results.readings,
            &results.readings,
        ));
    }
    let log = text::decode_lossy(bytes);
    formats::patterns::read(&log, &LOG_READER.patterns);
    if let Ok((reports, problems)) = formats::report::saved(bytes) {
        assert!(render::markdown::fleet(&gate::merge(reports, &[], problems)).len() <= 65_536);
    }
    if let Ok(contents) = formats::binary::read(std::io::Cursor::new(bytes)) {
        let same = analysis::kernels::diff(&contents.kernels, &contents.kernels);
        assert!(same.kernels.is_empty());
        assert!(
            render::diff::markdown(&analysis::kernels::diff(&[], &contents.kernels)).len()
                <= 65_536
        );
    }
    let ranges = ["*".parse().expect("a valid glob")];
    let options = formats::trace::Options {
        ranges: &ranges,
        window: None,
        keeps_events: true,
    };
    formats::trace::read(std::io::Cursor::new(bytes), &options).ok();
    config::read(bytes, Path::new("perf-gate.toml")).ok();

    let text = String::from_utf8_lossy(bytes);
    if let Ok(old) = store::parse(&text) {
        let mut new = old.clone();
        new.entries
            .values_mut()
            .for_each(|entry| entry.runs = Some(7));
        new.entries.insert(
            MetricId::new("added", "time"),
            Baseline::new(1.0, Unit::seconds()),
        );
        // It reads its own work back, so all that is left to go wrong is a panic.
        store::edit(&text, &old, &new).ok();
    }
    #[cfg(feature = "github")]
    crate::bot::grammar::parse(&format!("/bot {text}"), "/bot");
}
