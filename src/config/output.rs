//! The keys of a `[[benchmark]]` that say how its output is read.

use std::mem::take;

use regex::RegexBuilder;

use super::Mistake;
use super::schema::{RawBenchmark, RawMetric};
use crate::model::{Decimal, Declared, Pattern, Reader};

impl RawBenchmark {
    pub fn mistake(&self, cause: &str) -> Mistake {
        Mistake::at(
            &self.name,
            format!("benchmark `{}` {cause}", self.name.get_ref()),
        )
    }
}

/// Moves those keys out of `raw`.
pub fn of(raw: &mut RawBenchmark) -> Result<Reader, Mistake> {
    for (index, RawMetric { name, .. }) in raw.metric.iter().enumerate() {
        let text = name.get_ref();
        if matches!(text.as_str(), "" | "*")
            || raw.metric[..index]
                .iter()
                .any(|earlier| earlier.name == *name)
        {
            return Err(Mistake::at(
                name,
                format!("each metric needs a name of its own, and `{text}` is not one"),
            ));
        }
    }
    let (with_regex, others): (Vec<_>, Vec<_>) = take(&mut raw.metric)
        .into_iter()
        .partition(|it| it.regex.is_some());
    Ok(Reader {
        format: raw.format.map(|it| it.0),
        unit: raw.unit.take(),
        better: raw.better,
        include: take(&mut raw.include),
        exclude: take(&mut raw.exclude),
        rename: take(&mut raw.rename).into_iter().collect(),
        keys: take(&mut raw.keys),
        decimal: raw.decimal.filter(|_| with_regex.is_empty()),
        ignore_workload: take(&mut raw.ignore_workload),
        all_metrics: false,
        declared: others.into_iter().map(declared).collect::<Result<_, _>>()?,
        patterns: with_regex
            .into_iter()
            .map(|it| pattern(it, raw.decimal))
            .collect::<Result<_, _>>()?,
    })
}

fn pattern(raw: RawMetric, decimal: Option<Decimal>) -> Result<Pattern, Mistake> {
    let regex = raw.regex.expect("it has a regex");
    let compiled = RegexBuilder::new(regex.get_ref())
        .multi_line(true)
        .crlf(true)
        .build();
    let compiled = compiled.map_err(|error| Mistake::at(&regex, error.to_string()))?;
    if compiled.captures_len() < 2 {
        return Err(Mistake::at(
            &regex,
            r"the regex needs a group around the number, as in `time: (\S+)`",
        ));
    }
    let pattern = Pattern {
        name: raw.name.get_ref().clone(),
        regex: compiled,
        unit: raw.unit,
        better: raw.better,
        skip: raw.skip,
        statistic: raw.statistic.unwrap_or_default(),
        decimal: raw.decimal.or(decimal),
    };
    let lack = match &pattern.unit {
        None if !pattern.has_group(Pattern::UNIT) => {
            "a metric that is picked out of text needs `regex` and `unit`".into()
        }
        Some(unit) if pattern.better.or(unit.better()).is_none() => {
            format!("`{unit}` implies no direction; set `better` to \"lower\" or \"higher\"")
        }
        _ => return Ok(pattern),
    };
    Err(Mistake::at(&raw.name, lack))
}

fn declared(raw: RawMetric) -> Result<Declared, Mistake> {
    if raw.skip.is_some() || raw.statistic.is_some() || raw.decimal.is_some() {
        let cause = "`skip`, `statistic` and `decimal` are for a metric that has a `regex`";
        return Err(Mistake::at(&raw.name, cause));
    }
    Ok(Declared {
        name: raw.name.into_inner(),
        unit: raw.unit,
        better: raw.better,
    })
}
