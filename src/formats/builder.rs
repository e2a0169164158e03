//! Collects the figures that a format's parser finds. Units, directions, names and which metrics
//! gate are decided here, in the same way for every format.

use std::collections::BTreeMap;

pub use super::summary::Data;
use super::summary::summarised;
use super::unmatched::Unmatched;
use super::{Error, FileContext, Results};
use crate::model::case_name::without_folders;
use crate::model::{
    Better, Details, MAX_METRICS, MetricId, PciTable, Reader, Reading, Series, Subtype, Unit,
    WorkloadFacts,
};

/// What a format knows of a metric.
#[derive(Debug, Clone)]
pub struct Metric<'a> {
    name: &'a str,
    unit: Option<&'a str>,
    direction: Direction,
    gates: bool,
    repeats: bool,
    method: Option<String>,
    workload: Option<WorkloadFacts>,
    tuning: Option<String>,
}

/// What a file says of a metric's direction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Direction {
    /// The format fixes the metric's meaning, so the unit decides, or else the user's setting.
    Known,
    /// The file or the format states this direction.
    Stated(Better),
    /// The user's setting decides, or else the unit.
    Unsaid,
    /// Only the user's setting can decide.
    Withheld,
}

impl<'a> Metric<'a> {
    /// Describes a metric that gates unless the user excludes it.
    pub fn main(name: &'a str, unit: impl Into<Option<&'a str>>) -> Self {
        Self {
            name,
            unit: unit.into(),
            direction: Direction::Known,
            gates: true,
            repeats: false,
            method: None,
            workload: None,
            tuning: None,
        }
    }

    /// Describes a metric that gates only if the user includes it.
    pub fn extra(name: &'a str, unit: impl Into<Option<&'a str>>) -> Self {
        Self::main(name, unit).gating(false)
    }

    /// Sets whether the metric gates by default.
    pub fn gating(self, gates: bool) -> Self {
        Self { gates, ..self }
    }

    /// Sets how the metric's direction is decided.
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    /// Says that less of it is better, whatever its unit.
    pub fn lower_is_better(self) -> Self {
        self.direction(Direction::Stated(Better::Lower))
    }

    /// Sets whether a second figure with the same name counts as another run. If it does not, the
    /// two results clash and both fail.
    pub fn repeating(self, repeats: bool) -> Self {
        Self { repeats, ..self }
    }

    /// Sets the measurement method. Only figures with the same method are comparable.
    pub fn method(self, method: Option<String>) -> Self {
        Self { method, ..self }
    }

    /// Sets what the harness says it ran. Only figures of one workload are comparable.
    pub fn workload(self, workload: &Option<WorkloadFacts>) -> Self {
        Self {
            workload: workload.clone(),
            ..self
        }
    }

    /// Sets the marks of the autotuner's winners that it ran with.
    pub fn tuning(self, tuning: Option<String>) -> Self {
        Self { tuning, ..self }
    }
}

/// The results of one file so far.
pub struct ResultsBuilder<'a> {
    /// The user's options.
    pub reader: &'a Reader,
    /// The file's name, access to its neighbours, and the choice of device.
    pub context: FileContext<'a>,
    results: Results,
    /// Whether they are those of a saved report, which may have none.
    is_saved: bool,
    unmatched: Unmatched<'a>,
    /// Caches parsed units, since a file has few units and many figures.
    units: BTreeMap<String, Unit>,
    /// The path of each model, by its name.
    models: BTreeMap<String, String>,
}

impl<'a> ResultsBuilder<'a> {
    /// Creates a builder with no results.
    pub fn new(reader: &'a Reader, context: FileContext<'a>) -> Self {
        Self {
            reader,
            context,
            results: Results::default(),
            is_saved: false,
            unmatched: Unmatched::of(reader),
            units: BTreeMap::new(),
            models: BTreeMap::new(),
        }
    }

    /// Whether a metric that does not gate by default is worth reading.
    pub fn wants(&mut self, name: &str) -> bool {
        self.unmatched.saw_metric(name);
        self.reader.all_metrics || self.reader.gates(name, false)
    }

    /// Records one figure.
    pub fn put(&mut self, benchmark: &str, metric: Metric, data: Data) -> Result<(), Error> {
        self.unmatched.saw_benchmark(benchmark);
        self.unmatched.saw_metric(metric.name);
        let gates = self.reader.gates(metric.name, metric.gates);
        if !gates && !self.reader.all_metrics {
            return Ok(());
        }
        let id = MetricId::new(
            self.reader.renamed(benchmark),
            self.reader.renamed(metric.name),
        );
        if id.is_whole() || id.metric.is_empty() {
            return Err(Error::Malformed(format!(
                "`{}` cannot name a metric",
                id.metric
            )));
        }
        let (unit, better) = self
            .quantity(&metric, gates)
            .map_err(|lack| Error::Malformed(format!("`{}` {lack}", id.to_string().trim())))?;
        let reading = match (summarised(data, &unit, better), gates) {
            (Reading::Measured(series), true) => Reading::Measured(Series {
                method: metric.method,
                workload: metric
                    .workload
                    .and_then(|it| it.without(&self.reader.ignore_workload)),
                details: Details::of_tuning(metric.tuning),
                ..series
            }),
            (Reading::Measured(series), false) => Reading::Shown(series),
            (invalid, true) => invalid,
            (_, false) => return Ok(()),
        };
        self.record(id, reading, metric.repeats)
    }

    fn quantity(&mut self, metric: &Metric, gates: bool) -> Result<(Unit, Better), String> {
        let declared = self.reader.declaration(metric.name);
        let mut given = declared.and_then(|it| it.unit.clone());
        if given.is_none() && gates {
            given = self.reader.unit.clone();
        }
        let unit = match (metric.unit, given) {
            (None, Some(given)) => given,
            (None, None) if gates => {
                return Err(
                    "needs a `unit`, which the file does not give; set it, or give --unit".into(),
                );
            }
            (text, _) => self.unit(text.unwrap_or("(no unit)"))?,
        };
        let mut better = declared
            .and_then(|it| it.better)
            .or(match metric.direction {
                Direction::Known if metric.unit.is_some() => unit.better().or(self.reader.better),
                Direction::Stated(better) => Some(better),
                Direction::Known | Direction::Unsaid => self.reader.better.or(unit.better()),
                Direction::Withheld => self.reader.better,
            });
        // A metric that is only shown is never judged, so any direction will do.
        if better.is_none() && !gates {
            better = Some(Better::Lower);
        }
        let lack = || {
            format!(
                "is in {unit}, and the file gives no direction; set `better`, or give --better, as \"lower\" or \"higher\""
            )
        };
        let better = better.ok_or_else(lack)?;
        Ok((unit, better))
    }

    fn unit(&mut self, text: &str) -> Result<Unit, String> {
        if !self.units.contains_key(text) {
            self.units.insert(
                text.into(),
                text.parse()
                    .map_err(|invalid| format!("has a bad unit: {invalid}"))?,
            );
        }
        Ok(self.units[text].clone())
    }

    /// Records a failure or a skip of one metric, or of the whole benchmark if `metric` is `None`.
    pub fn mark(
        &mut self,
        benchmark: &str,
        metric: Option<&str>,
        reading: Reading,
    ) -> Result<(), Error> {
        self.unmatched.saw_benchmark(benchmark);
        if let Some(name) = metric {
            self.unmatched.saw_metric(name);
        }
        let benchmark = self.reader.renamed(benchmark);
        match metric {
            Some(name) if !self.reader.gates(name, true) => Ok(()),
            Some(name) => self.record(
                MetricId::new(benchmark, self.reader.renamed(name)),
                reading,
                true,
            ),
            None => self.record(MetricId::whole(benchmark), reading, true),
        }
    }

    /// Fails a whole benchmark.
    pub fn fail(&mut self, benchmark: &str, cause: String) -> Result<(), Error> {
        self.mark(benchmark, None, Reading::Failed(cause))
    }

    fn record(&mut self, id: MetricId, reading: Reading, repeats: bool) -> Result<(), Error> {
        let readings = &mut self.results.readings;
        if repeats {
            readings.repeat(id, reading)
        } else {
            readings.insert(id, reading)
        }
        within_limit(readings.len())
    }

    /// Records the product name of the device that was measured.
    pub fn device(&mut self, name: &str) {
        self.subtype(
            PciTable::builtin()
                .identify(None, Some(name))
                .map(|(subtype, _)| subtype)
                .ok_or_else(|| name.into()),
        );
    }

    /// Records the device's subtype, or its name if that does not identify a subtype.
    pub fn subtype(&mut self, found: Result<Subtype, String>) {
        self.results.subtype = match self.results.subtype.take() {
            Some(earlier) if earlier != found => Some(Err("several kinds of device".into())),
            _ => Some(found),
        };
    }

    /// Chooses one of the devices that a file has results for, and returns its index. `used` holds
    /// each device's id and name.
    pub fn choose_device(&mut self, used: &[(String, &str)]) -> Result<usize, Error> {
        let list = || {
            used.iter()
                .map(|(id, name)| format!("{id} ({name})"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let Some(choice) = self.context.device else {
            if used.len() > 1 {
                self.warn(format!(
                    "it has the devices {}; the first is taken, and --device picks another",
                    list()
                ));
            }
            return Ok(0);
        };
        let is_named = |name: &str| {
            name.parse::<Subtype>()
                .is_ok_and(|name| Ok(name) == choice.parse())
        };
        let found = used
            .iter()
            .position(|(id, name)| id == choice || is_named(name));
        found.ok_or_else(|| {
            Error::Malformed(format!(
                "it has no results of device {choice}, only of {}",
                list()
            ))
        })
    }

    /// Records a warning about how the file was read, unless it is already recorded.
    pub fn warn(&mut self, warning: String) {
        if !self.results.warnings.contains(&warning) {
            self.results.warnings.push(warning);
        }
    }

    /// Says that a spread or a ratio does not gate, unless the user has spoken of it.
    pub fn note_derived(&mut self, name: &str) {
        if !self.reader.gates(name, false) && self.reader.gates(name, true) {
            self.warn(format!(
                "`{name}` is a spread or a ratio, and does not gate; `include` or `exclude` it"
            ));
        }
    }

    /// Notes that the results are from tables that are printed for people.
    pub fn mark_as_for_people(&mut self) {
        self.results.is_for_people = true;
    }

    /// A model's name without the folders of its path. It is an error if another model of the file has that name too.
    pub fn model_name<'p>(&mut self, path: &'p str) -> Result<&'p str, Error> {
        let name = without_folders(path);
        let first = self
            .models
            .entry(name.into())
            .or_insert_with(|| path.into());
        if first.trim_end_matches('/') != path.trim_end_matches('/') {
            return Err(Error::Malformed(format!(
                "the models {first} and {path} have one name; give each a file"
            )));
        }
        Ok(name)
    }

    /// Takes the results of a saved report as they are.
    pub fn adopt(&mut self, saved: Results) -> Result<(), Error> {
        if self.is_saved {
            let cause = "it holds a second report; give each a file";
            return Err(Error::Malformed(cause.into()));
        }
        self.results = saved;
        self.is_saved = true;
        if !self.unmatched.warnings().is_empty() {
            self.warn(
                "it is a saved report, to which include, exclude and rename do not apply".into(),
            );
        }
        Ok(())
    }

    /// Returns the results, or an error if there are none.
    pub fn finish(mut self) -> Result<Results, Error> {
        self.results.readings.drop_tainted();
        self.results.warn_of(&self.unmatched);
        if self.results.readings.is_empty() && !self.is_saved {
            Err(Error::Empty)
        } else {
            Ok(self.results)
        }
    }
}

/// Refuses a file with too many metrics. A reader that collects figures before it records them calls this as it goes.
pub fn within_limit(metrics: usize) -> Result<(), Error> {
    if metrics > MAX_METRICS {
        return Err(Error::Malformed(format!(
            "it is over the limit of {MAX_METRICS} metrics"
        )));
    }
    Ok(())
}

/// Builds `name/a=1,b=2`. The parameters are sorted by name, so that an id does not depend on their
/// order in the file.
pub fn with_parameters(name: &str, mut parameters: Vec<(&str, String)>) -> String {
    parameters.sort();
    let listed = parameters
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(",");
    if name.is_empty() || listed.is_empty() {
        format!("{name}{listed}")
    } else {
        format!("{name}/{listed}")
    }
}

/// Turns a label into a metric's name: `Total Latency` becomes `total_latency`.
pub fn snake_case(label: &str) -> String {
    label
        .to_lowercase()
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}
