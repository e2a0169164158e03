//! The keys of a `[[benchmark]]` that say how its output is read.

use std::mem::take;

use regex::RegexBuilder;

use super::Mistake;
use super::schema::{RawBenchmark, RawMetric};
use crate::model::{Declared, Pattern, Reader};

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
    let declared = |it: RawMetric| Declared {
        name: it.name.into_inner(),
        unit: it.unit,
        better: it.better,
    };
    Ok(Reader {
        format: raw.format.map(|it| it.0),
        unit: raw.unit.take(),
        better: raw.better,
        include: take(&mut raw.include),
        exclude: take(&mut raw.exclude),
        rename: take(&mut raw.rename).into_iter().collect(),
        keys: take(&mut raw.keys),
        decimal: raw.decimal,
        all_metrics: false,
        declared: others.into_iter().map(declared).collect(),
        patterns: with_regex
            .into_iter()
            .map(pattern)
            .collect::<Result<_, _>>()?,
    })
}

fn pattern(
    RawMetric {
        name,
        regex,
        unit,
        better,
    }: RawMetric,
) -> Result<Pattern, Mistake> {
    let (regex, unit) = regex.zip(unit).ok_or_else(|| {
        Mistake::at(
            &name,
            "a metric that is picked out of text needs `regex` and `unit`",
        )
    })?;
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
    let undirected = || {
        Mistake::at(
            &name,
            format!("`{unit}` implies no direction; set `better` to \"lower\" or \"higher\""),
        )
    };
    let better = better.or(unit.better()).ok_or_else(undirected)?;
    Ok(Pattern {
        name: name.into_inner(),
        regex: compiled,
        unit,
        better,
    })
}
