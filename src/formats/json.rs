//! perf-gate's own result format: an array of records, or a record a line.

use serde::Deserialize;

use super::number::{Number, quote_non_finite};
use super::{Error, reading};
use crate::model::{Better, MetricId, Reading, Readings, Unit};

/// Other keys are allowed, so that a harness can add its own.
#[derive(Deserialize)]
struct Record {
    #[serde(default)]
    benchmark: String,
    metric: Option<String>,
    unit: Option<Unit>,
    better: Option<Better>,
    samples: Option<Vec<Number>>,
    #[serde(default, deserialize_with = "present")]
    value: Option<Number>,
    skipped: Option<String>,
    failed: Option<String>,
}

/// Tells `"value": null`, which is a NaN, from no value.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Number>, D::Error> {
    Number::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(try_from = "Record")]
struct Checked(MetricId, Reading);

impl TryFrom<Record> for Checked {
    type Error = String;

    fn try_from(record: Record) -> Result<Self, String> {
        let Record { benchmark, metric, unit, better, samples, value, skipped, failed } = record;
        let given = |reason: Option<String>| reason.filter(|reason| !reason.is_empty());
        if let Some(reading) = given(failed).map(Reading::Failed).or(given(skipped).map(Reading::Skipped)) {
            let id = match metric {
                Some(metric) => MetricId::new(benchmark, metric),
                None => MetricId::whole(benchmark),
            };
            return Ok(Self(id, reading));
        }
        let id = MetricId::new(benchmark, metric.unwrap_or_else(|| "time".into()));
        let name = id.to_string();
        let name = name.trim();
        if id.is_whole() || id.metric.is_empty() {
            return Err(format!("`{}` cannot name a metric", id.metric));
        }
        let samples = samples.or(value.map(|value| vec![value]));
        let samples = samples.ok_or_else(|| format!("`{name}` needs `samples` or `value`"))?;
        let unit = unit.ok_or_else(|| format!("`{name}` needs a `unit`"))?;
        let better = better.or(unit.better()).ok_or_else(|| {
            format!(
                "`{name}` is in {unit}, which implies no direction; set `better` to \"lower\" or \"higher\""
            )
        })?;
        let samples: Vec<f64> = samples.into_iter().map(|number| number.0).collect();
        Ok(Self(id, reading(&samples, &unit, better)))
    }
}

/// Reads the records of one process run.
pub fn read(text: &str) -> Result<Readings, Error> {
    let text = quote_non_finite(text);
    let records: Vec<Checked> = if text.trim_start().starts_with('[') {
        serde_json::from_str(&text)?
    } else {
        let mut records = Vec::new();
        let mut stream = serde_json::Deserializer::from_str(&text).into_iter::<Record>();
        while let Some(record) = stream.next() {
            records.push(Checked::try_from(record?).map_err(|cause| {
                let line = crate::model::text::line_at(&*text, stream.byte_offset());
                Error::Malformed(format!("line {line}: {cause}"))
            })?);
        }
        records
    };
    Ok(records.into_iter().map(|Checked(id, reading)| (id, reading)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(text: &str) -> Reading {
        let readings = read(text).unwrap();
        assert_eq!(readings.iter().count(), 1);
        readings.iter().next().unwrap().1.clone()
    }

    #[test]
    fn arrays_and_lines_read_alike() {
        let a = r#"{"benchmark": "a", "unit": "ms", "samples": [900, 2, 1]}"#;
        let b = r#"{"benchmark": "b", "metric": "rate", "unit": "GB/s", "value": 3, "note": 1}"#;
        let readings = read(&format!("[{a},\n{b}]")).unwrap();
        assert_eq!(readings, read(&format!("{a}\r\n\r\n{b}\r\n")).unwrap());
        let seen: Vec<_> =
            readings.measured().map(|(id, s)| (id.to_string(), s.medians(), s.better)).collect();
        assert_eq!(
            seen,
            [("a time".into(), vec![0.002], Better::Lower), ("b rate".into(), vec![3e9], Better::Higher)]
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
            (r#""value": 1e300"#, "no measurement"),
            (r#""samples": []"#, "no samples"),
        ] {
            let reading = only(&format!(r#"{{"unit": "ms", {figure}}}"#));
            assert!(matches!(&reading, Reading::Failed(text) if text.contains(cause)), "{reading:?}");
        }
    }

    #[test]
    fn a_metric_given_twice_fails() {
        assert!(matches!(only(&r#"{"unit": "s", "value": 1}"#.repeat(2)), Reading::Failed(_)));
    }

    #[test]
    fn a_malformed_record_is_placed() {
        let good = r#"{"benchmark": "a", "unit": "s", "value": 1}"#;
        for (bad, cause) in [
            (r#"{"value": 1}"#, "needs a `unit`"),
            (r#"{"unit": "s"}"#, "needs `samples` or `value`"),
            (r#"{"unit": "points", "value": 1}"#, "set `better`"),
            (r#"{"unit": "s", "value": "fast"}"#, "expected a number"),
        ] {
            for text in [format!("{good}\n{bad}\n"), format!("[{good},\n{bad}]")] {
                let message = read(&text).unwrap_err().to_string();
                assert!(message.starts_with("line 2") && message.contains(cause), "{message}");
            }
        }
    }
}
