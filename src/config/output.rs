//! How a command's figures are found: by a format, by regexes, by the clock, or by a trace.

use std::mem::take;

use regex::RegexBuilder;

use super::Mistake;
use super::schema::{FormatName, RawBenchmark, RawMetric};
use crate::model::{Declared, Output, Pattern, Reader};

impl RawBenchmark {
    pub(super) fn mistake(&self, cause: &str) -> Mistake {
        Mistake::at(
            &self.name,
            format!("benchmark `{}` {cause}", self.name.get_ref()),
        )
    }

    /// Whether it has a key that only a result format can use.
    pub(super) fn has_reading_options(&self) -> bool {
        let lists = self.include.len() + self.exclude.len() + self.rename.len() + self.keys.len();
        lists > 0 || self.unit.is_some() || self.better.is_some() || self.decimal.is_some()
    }
}

/// Decides how a benchmark's output is read, and moves the keys for that out of `raw`.
pub fn of(raw: &mut RawBenchmark) -> Result<Output, Mistake> {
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
    let by_regex = raw.metric.iter().any(|metric| metric.regex.is_some());
    let format = match raw.format {
        Some(FormatName::Wall | FormatName::Gpu | FormatName::File(_)) if by_regex => {
            return Err(raw.mistake("has both a `format` and a `regex`; keep one"));
        }
        Some(FormatName::Regex) if !by_regex => {
            return Err(raw.mistake("needs a [[benchmark.metric]] with a `regex`"));
        }
        Some(FormatName::Wall) if raw.has_reading_options() || !raw.metric.is_empty() => {
            return Err(raw.mistake("is timed by the clock, and so has nothing to read"));
        }
        Some(FormatName::Gpu)
            if raw.has_reading_options() || !raw.metric.is_empty() || raw.per_gpu =>
        {
            return Err(raw.mistake(
                "is measured by its trace, and so takes no `per_gpu` and no option of reading",
            ));
        }
        Some(FormatName::Gpu) => return Ok(Output::Gpu(take(&mut raw.ranges))),
        Some(FormatName::Wall) => return Ok(Output::Wall),
        Some(FormatName::File(format)) => Some(format),
        Some(FormatName::Regex) | None => None,
    };
    if by_regex {
        if raw.has_reading_options() {
            return Err(raw.mistake("is read by regexes, so each metric has its own settings"));
        }
        return take(&mut raw.metric)
            .into_iter()
            .map(pattern)
            .collect::<Result<_, _>>()
            .map(Output::Patterns);
    }
    let declared = |it: RawMetric| Declared {
        name: it.name.into_inner(),
        unit: it.unit,
        better: it.better,
    };
    Ok(Output::Results(Box::new(Reader {
        format,
        unit: raw.unit.take(),
        better: raw.better,
        include: take(&mut raw.include),
        exclude: take(&mut raw.exclude),
        rename: take(&mut raw.rename).into_iter().collect(),
        keys: take(&mut raw.keys),
        decimal: raw.decimal,
        all_metrics: false,
        declared: take(&mut raw.metric).into_iter().map(declared).collect(),
    })))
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
