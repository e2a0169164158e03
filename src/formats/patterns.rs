//! Figures picked out of a command's text by `[[benchmark.metric]]`.

use std::ops::Range;

use indexmap::IndexMap;
use regex::Captures;

use super::builder::{with_parameters, within_limit};
use super::number::spelt;
use super::summary::{Data, distribution, summarised};
use super::{captures, reading};
use crate::model::text::line_at;
use crate::model::{
    Better, Decimal, Figure, MetricId, Pattern, Reading, Readings, Statistic, Unit,
};
use crate::stats::{Moments, median, percentiles};

/// The first samples are cold if each is worse than every later one by this factor,
const COLD: f64 = 1.5;
/// and they decide a figure if they make it worse by this one.
const DECIDING: f64 = 1.2;

/// One match.
struct Match<'a> {
    /// The place of its number in the text.
    number: Range<usize>,
    unit: Option<&'a str>,
}

/// Returns a reading for each case of each pattern.
pub fn read(text: &str, patterns: &[Pattern]) -> Readings {
    let mut readings = Readings::default();
    for pattern in patterns {
        let id = |case: &str| MetricId::new(case, &pattern.name);
        match search(text, pattern) {
            Ok((cases, mark)) => {
                for (case, matches) in cases {
                    let reading = figure(text, &matches, mark, pattern);
                    readings.insert(id(&case), reading.unwrap_or_else(Reading::Failed));
                }
            }
            Err(cause) => readings.insert(id(""), Reading::Failed(cause)),
        }
    }
    readings
}

/// The matches of each case, and the decimal mark of their numbers.
fn search<'a>(
    text: &'a str,
    pattern: &Pattern,
) -> Result<(IndexMap<String, Vec<Match<'a>>>, Decimal), String> {
    let keys = Vec::from_iter(pattern.keys());
    let (has_value, has_unit) = (
        pattern.has_group(Pattern::VALUE),
        pattern.has_group(Pattern::UNIT),
    );
    let mut cases: IndexMap<String, Vec<Match>> = IndexMap::new();
    for groups in pattern.regex.captures_iter(text) {
        let number = if has_value {
            groups.name(Pattern::VALUE)
        } else {
            groups.get(1)
        };
        let Some(number) = number else { continue };
        let unit = groups.name(Pattern::UNIT).filter(|_| has_unit);
        cases.entry(case(&groups, &keys)).or_default().push(Match {
            number: captures::trimmed(text, number.range()),
            unit: unit
                .map(|it| it.as_str().trim_end_matches([',', ';', '.']))
                .filter(|it| !it.is_empty()),
        });
        within_limit(cases.len()).map_err(|error| error.to_string())?;
    }
    if cases.is_empty() {
        return Err(format!(
            "nothing in the output matches `{}`; stderr is read only with `2>&1` in the command",
            pattern.regex
        ));
    }
    let numbers = Vec::from_iter(cases.values().flatten().map(|it| &text[it.number.clone()]));
    let mark = pattern
        .decimal
        .or_else(|| captures::decimal_mark(&numbers, text));
    let mark = mark.ok_or_else(|| {
        let example = numbers.iter().find(|it| it.contains(',')).unwrap_or(&"");
        format!("{example:.40?} can be read with a decimal point or a decimal comma; set `decimal` to \"point\" or \"comma\"")
    })?;
    Ok((cases, mark))
}

/// The group `name` names a case, and the other keys are its parameters.
fn case(groups: &Captures, keys: &[&str]) -> String {
    let (mut name, mut parameters) = ("", Vec::new());
    for &key in keys {
        match groups.name(key).map(|it| it.as_str().trim()) {
            Some(text) if key == "name" => name = text,
            Some(text) => parameters.push((key, text.into())),
            None => {}
        }
    }
    with_parameters(name, parameters)
}

fn figure(
    text: &str,
    matches: &[Match],
    mark: Decimal,
    pattern: &Pattern,
) -> Result<Reading, String> {
    let skip = pattern.skip.unwrap_or(0);
    if matches.len() <= skip {
        return Err(format!(
            "`skip = {skip}` leaves none of its {} samples",
            matches.len()
        ));
    }
    let mut unit = pattern.unit.clone();
    let mut samples = Vec::new();
    for found in &matches[skip..] {
        let sample = sample(text, found, mark, pattern, &mut unit);
        let line = || line_at(text, found.number.start);
        samples.push(sample.map_err(|cause| format!("line {} of the output: {cause}", line()))?);
    }
    let unit = unit.expect("a sample has a unit");
    let better = pattern.better.or(unit.better()).ok_or_else(|| {
        format!("`{unit}` implies no direction; set `better` to \"lower\" or \"higher\"")
    })?;
    let by_median = reading(&samples, &unit, better);
    if matches!(by_median, Reading::Failed(_))
        && samples.iter().any(|it| !(it.is_finite() && *it >= 0.0))
    {
        return Ok(by_median);
    }
    if pattern.skip.is_none()
        && unit.is_timed()
        && let Some(count) = cold_start(&samples, better, pattern.statistic)
    {
        let [first, later] =
            [samples[0], median(&samples[count..])].map(|it| unit.base().show(unit.to_base(it)));
        return Err(format!(
            "it starts at {first} and goes on at {later}, so a warm-up decides its figure; \
             set `skip = {count}` to leave that out, or `skip = 0` to keep it"
        ));
    }
    if pattern.statistic == Statistic::Median {
        return Ok(by_median);
    }
    let figure = Figure {
        samples: samples.len() as u64,
        percentiles: distribution(&samples),
        ..Figure::single(of(pattern.statistic, &samples))
    };
    Ok(summarised(Data::Summary(figure), &unit, better))
}

/// A match's number in `unit`, which the first match sets if the config has not.
fn sample(
    text: &str,
    found: &Match,
    mark: Decimal,
    pattern: &Pattern,
    unit: &mut Option<Unit>,
) -> Result<f64, String> {
    let written = &text[found.number.clone()];
    if let Some(whole) = captures::larger_number(text, found.number.clone(), pattern) {
        return Err(format!(
            r"the regex takes only {written:.40?} of the number {whole:?}; use a group such as `([\d,.]+)`"
        ));
    }
    let number = spelt(written, mark).or(written.parse().ok().filter(|it: &f64| !it.is_finite()));
    let number = number.ok_or_else(|| format!("{written:.40?} is not a number"))?;
    let own = match found.unit {
        Some(text) => text.parse::<Unit>().map_err(|invalid| invalid.0)?,
        None => pattern.unit.clone().ok_or("it has no unit; set `unit`")?,
    };
    match unit.get_or_insert_with(|| own.clone()) {
        unit if *unit == own => Ok(number),
        unit if unit.same_kind(&own) => Ok(unit.express(own.to_base(number))),
        unit => Err(format!("it is in {own}, and the metric is in {unit}")),
    }
}

fn of(statistic: Statistic, samples: &[f64]) -> f64 {
    let at = |share| percentiles(samples, [share])[0];
    match statistic {
        Statistic::Median => median(samples),
        Statistic::Mean => Moments::of(samples).mean,
        Statistic::Min => at(0.0),
        Statistic::Max => at(1.0),
        Statistic::Last => samples[samples.len() - 1],
        Statistic::P90 => at(0.9),
        Statistic::P99 => at(0.99),
    }
}

/// How many of the first samples are cold, if they decide the figure. Each rank of a job may print one.
fn cold_start(samples: &[f64], better: Better, statistic: Statistic) -> Option<usize> {
    let cost = |sample: f64| sample.powf(better.sign());
    let (early, late) = samples.split_at(samples.len() / 2);
    let worst = |samples: &[f64]| samples.iter().copied().map(cost).fold(0.0, f64::max);
    let limit = COLD * worst(late);
    let count = early.iter().take_while(|it| cost(**it) >= limit).count();
    let decides =
        || cost(of(statistic, samples)) >= DECIDING * cost(of(statistic, &samples[count..]));
    (count > 0 && decides()).then_some(count)
}
