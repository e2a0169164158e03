//! A command's `axes`, expanded into one benchmark for each point.

use std::collections::{BTreeMap, HashSet};

use toml::Value;

use crate::model::MetricId;
use crate::plan::command::placeholders;
use crate::plan::{Benchmark, Command, Filling};

/// Each point is a process run of its own, so more than this many are taken for a mistake.
const MAX_POINTS: usize = 1000;
/// The placeholders that mean something else.
const RESERVED: [&str; 7] = ["output", "cases", "port", "root", "head", "side", "subtype"];

/// The values of each axis, as they are written.
pub type RawAxes = BTreeMap<String, Vec<Value>>;

/// A value on each axis.
#[derive(Debug, Clone, Default)]
pub struct Point(pub BTreeMap<String, String>);

impl Point {
    /// A name, and then the point, as in `serve/batch=8,model=8b`.
    pub fn under(&self, name: &str) -> String {
        if self.0.is_empty() {
            return name.into();
        }
        let values = self.0.iter().map(|(axis, value)| format!("{axis}={value}"));
        format!("{name}/{}", Vec::from_iter(values).join(","))
    }

    /// A command with this point's values in place of its axes.
    pub fn fill(&self, command: &Command) -> Command {
        command.filled(|name| Some(Filling::Text(self.0.get(name)?)))
    }
}

/// Every combination of the axes' values. With no axis, that is one empty point.
pub fn points(axes: &RawAxes) -> Result<Vec<Point>, String> {
    let mut points = vec![Point::default()];
    for (axis, values) in axes {
        let is_word = axis.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || !axis.starts_with(char::is_alphabetic) || RESERVED.contains(&axis.as_str()) {
            return Err(format!(
                "cannot have an axis `{axis}`; use letters, digits and `_`, and none of {}",
                RESERVED.join(", ")
            ));
        }
        if values.is_empty() {
            return Err(format!("has no value on its axis `{axis}`"));
        }
        if points.len() * values.len() > MAX_POINTS {
            return Err(format!("has axes that make more than {MAX_POINTS} points"));
        }
        let mut extended = Vec::new();
        for point in &points {
            for value in values {
                let mut point = point.clone();
                point.0.insert(axis.clone(), text_of(axis, value)?);
                extended.push(point);
            }
        }
        points = extended;
    }
    check_distinct(&points)?;
    Ok(points)
}

fn text_of(axis: &str, value: &Value) -> Result<String, String> {
    let is_reserved = |text: &str| {
        placeholders(text).any(|(_, name)| matches!(name, "output" | "cases" | "port"))
    };
    match value {
        Value::String(text) if is_reserved(text) => Err(format!(
            "has {value} on its axis `{axis}`; {{output}}, {{cases}} and {{port}} belong in the command"
        )),
        Value::String(text) if !text.contains(char::is_control) => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(value.to_string()),
        _ => Err(format!(
            "has {value} on its axis `{axis}`, which takes numbers, booleans and strings of one line"
        )),
    }
}

/// A result's id must lead back to exactly one point.
fn check_distinct(points: &[Point]) -> Result<(), String> {
    let ids: Vec<_> = points
        .iter()
        .map(|it| MetricId::whole(it.under("")))
        .collect();
    let mut names = HashSet::new();
    for id in &ids {
        if !names.insert(id.benchmark.as_str()) {
            return Err(format!("has the point `{}` twice", &id.benchmark[1..]));
        }
    }
    for id in &ids {
        if let Some(other) = id.owners().skip(1).find(|name| names.contains(name)) {
            return Err(format!(
                "has the points `{}` and `{}`, which could share ids",
                &other[1..],
                &id.benchmark[1..]
            ));
        }
    }
    Ok(())
}

/// Checks that each axis changes what runs, and that none is used where all points share a step.
pub fn check_uses(
    axes: &RawAxes,
    benchmark: &Benchmark,
    service_uses: impl Fn(&str) -> bool,
) -> Result<(), String> {
    let Some(command) = &benchmark.workload.command else {
        return Ok(());
    };
    for axis in axes.keys() {
        let mut steps = benchmark.build.iter().chain(&benchmark.activate);
        let mut variables = benchmark.env.values().map(ToString::to_string);
        if steps.any(|step| step.uses(axis))
            || variables.any(|text| placeholders(&text).any(|(_, name)| name == axis))
        {
            return Err(format!(
                "has {{{axis}}} in its `build`, `activate` or `env`, which all its points share; \
                 use it in the command, as in `NAME={{{axis}}} ./bench`"
            ));
        }
        if !command.uses(axis) && !service_uses(axis) {
            return Err(format!(
                "has the axis `{axis}`, but no {{{axis}}} in its command or its service"
            ));
        }
    }
    Ok(())
}
