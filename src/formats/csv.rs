//! Any table with a header: some columns name a row, and each of the others is a metric.

use csv::StringRecord;
use indexmap::IndexMap;

use super::builder::{Data, Direction, Metric, with_parameters, within_limit};
use super::columns::{self, Cells, Column, Labels, Role};
use super::definition::Definition;
use super::meanings::Meaning;
use super::questions::Questions;
use super::table::{Table, line};
use super::titles::Title;
use super::{Error, ResultsBuilder};
use crate::model::{Better, Reader, Unit};

pub const FORMAT: Definition = Definition {
    names: &["csv", "tsv"],
    help: "Any table with a header",
    is_table: |_| true,
    read_tables: read,
    takes_any_columns: true,
    ..Definition::BLANK
};

/// The cells that are samples of one metric.
struct Samples<'a> {
    /// The unit that the file gives to the first of them. All are converted to it.
    unit: Option<Unit>,
    /// Whether it gates by default.
    gates: bool,
    /// Whether it counts things such as errors.
    counts_mishaps: bool,
    /// The row of the first.
    row: &'a StringRecord,
    values: Vec<f64>,
}

/// The samples by benchmark, by metric, and by the `better` cell.
type Found<'a> = IndexMap<(String, String, Option<Better>), Samples<'a>>;

/// Reads tables by the rules of [`columns`]. Rows with the same keys are samples.
pub fn read(tables: &[Table], builder: &mut ResultsBuilder) -> Result<(), Error> {
    let reader = builder.reader;
    let (mut found, mut questions) = (Found::new(), Questions::default());
    for table in tables {
        collect(table, &mut found, &mut questions, builder)?;
    }
    questions.finish(reader)?;

    let own_direction =
        |samples: &Samples| samples.unit.as_ref().or(reader.unit.as_ref())?.better();
    let some_lack_a_direction = found.iter().any(|((_, name, better), samples)| {
        better.is_none() && own_direction(samples).is_none() && reader.gates(name, samples.gates)
    });
    for ((benchmark, name, better), samples) in &found {
        // The user's direction is for the columns that have none, and never for a stated time or rate.
        let is_settled = some_lack_a_direction || samples.unit.as_ref().is_some_and(Unit::is_timed);
        let way = match (better, own_direction(samples)) {
            (Some(stated), _) => Direction::Stated(*stated),
            (None, _)
                if samples.counts_mishaps && samples.unit.as_ref().is_some_and(Unit::is_rate) =>
            {
                Direction::Stated(Better::Lower)
            }
            (None, Some(own))
                if is_settled && (samples.unit.is_some() || reader.declaration(name).is_none()) =>
            {
                Direction::Stated(own)
            }
            _ => Direction::Unsaid,
        };
        if better.is_none() && reader.gates(name, samples.gates) {
            check_direction(name, samples, &way, reader)?;
        }
        let unit = samples.unit.as_ref().map(Unit::to_string);
        let metric = Metric::main(name, unit.as_deref())
            .gating(samples.gates)
            .direction(way);
        builder.put(benchmark, metric, Data::Samples(&samples.values))?;
    }
    Ok(())
}

/// Refuses a direction that a metric's name contradicts. A time or a rate that the file states is believed.
fn check_direction(
    name: &str,
    samples: &Samples,
    way: &Direction,
    reader: &Reader,
) -> Result<(), Error> {
    let unit = samples.unit.as_ref().or(reader.unit.as_ref());
    let is_believed =
        samples.unit.as_ref().is_some_and(Unit::is_timed) || reader.declaration(name).is_some();
    let Some(unit) = unit.filter(|_| !is_believed) else {
        return Ok(());
    };
    let direction = match way {
        Direction::Stated(better) => Some(*better),
        _ => reader.better.or(unit.better()),
    };
    match direction.zip(Title::of(name).sense) {
        Some((better, sense)) if better != sense => Err(Error::Malformed(format!(
            "`{name}` does not look like a figure in {unit} that is better {better}; \
             put its unit in its title or in a [[benchmark.metric]], or `exclude` it"
        ))),
        _ => Ok(()),
    }
}

/// Adds a table's cells to `found`, and what it leaves open to `questions`.
fn collect<'a>(
    table: &'a Table,
    found: &mut Found<'a>,
    questions: &mut Questions,
    builder: &mut ResultsBuilder,
) -> Result<(), Error> {
    let reader = builder.reader;
    let labels = Labels::of(table);
    let columns = columns::of(table, &labels, reader)?;
    let with_role = |role| Vec::from_iter(columns.iter().filter(|it| it.role == role));
    let (keys, figures) = (with_role(Role::Key), with_role(Role::Figure));
    questions
        .keys
        .extend(keys.iter().map(|it| table.header[it.at].to_owned()));
    if reader.keys.is_empty() {
        speak_of_guesses(&columns, questions, builder);
    }
    let mut values = figures.clone();
    for column in with_role(Role::Derived) {
        let name = column.title.name;
        if builder.wants(name) {
            values.push(column);
        }
        builder.note_derived(name);
    }
    let likely_units = Vec::from_iter(values.iter().map(|it| likely_unit(it, reader)));
    let mut has_asked_of_repeats = false;
    for row in &table.rows {
        let wrong = |cause: String| Error::Malformed(format!("line {}: {cause}", line(row)));
        let benchmark = name(table, row, &keys);
        let cell =
            |column: Option<usize>| column.map(|at| &row[at]).filter(|cell| !cell.is_empty());
        let better = cell(labels.better)
            .map(str::parse::<Better>)
            .transpose()
            .map_err(|invalid| wrong(invalid.0))?;
        for (column, likely_unit) in values.iter().zip(&likely_units) {
            let is_figure = column.role == Role::Figure;
            let name = match cell(labels.metric) {
                None => column.title.name.to_owned(),
                Some(metric) if figures.len() == 1 && is_figure => metric.into(),
                Some(metric) => format!("{metric} {}", column.title.name),
            };
            let text = row[column.at]
                .strip_suffix(['x', '×'])
                .filter(|_| !is_figure)
                .and_then(|it| table.quantity(it));
            let in_cell = table.quantity(&row[column.at]).and_then(|(_, unit)| unit);
            let of_metric = cell(labels.metric)
                .filter(|_| is_figure && cell(labels.unit).is_none())
                .map(Title::of);
            let of_metric = of_metric.and_then(|it| it.unit);
            let stated = in_cell
                .or(column.title.unit.as_deref())
                .or(of_metric.as_deref());
            let of_row = cell(labels.unit).filter(|_| column.title.meaning != Some(Meaning::Ratio));
            let plain_ratio = (column.title.meaning == Some(Meaning::Ratio)
                && reader.declaration(&name).is_none_or(|it| it.unit.is_none()))
            .then_some("ratio");
            let written = stated.or(of_row).or(*likely_unit).or(plain_ratio);
            let unit = written
                .map(str::parse::<Unit>)
                .transpose()
                .map_err(|invalid| wrong(invalid.0))?;
            let gates = reader.gates(&name, is_figure);
            let is_shared =
                written.is_none() || stated.is_none() && of_row.is_some() && figures.len() > 1;
            if gates && is_shared && reader.declaration(&name).is_none_or(|it| it.unit.is_none()) {
                questions.note_shared_unit(&name, unit.as_ref().or(reader.unit.as_ref()));
            }
            let samples = found
                .entry((benchmark.clone(), name, better))
                .or_insert_with(|| Samples {
                    unit: unit.clone(),
                    gates: is_figure,
                    counts_mishaps: column.title.counts_mishaps,
                    row,
                    values: Vec::with_capacity(1),
                });
            if !samples.values.is_empty() {
                let is_merged = |key: &&Column| {
                    key.cells == Cells::Text
                        && row[key.at].is_empty()
                        && !table.rows[0][key.at].is_empty()
                };
                if keys.iter().any(is_merged) {
                    return Err(wrong("its name is blank, as below a spreadsheet's merged cell; fill that in on every row".into()));
                }
                has_asked_of_repeats = has_asked_of_repeats
                    || ask_of_repeat(table, &columns, [samples.row, row], questions, reader);
            }
            let figure = match text.map_or_else(|| table.figure(row, column.at), |it| Ok(it.0)) {
                Err(_) if !gates => f64::NAN,
                other => other?,
            };
            samples.values.push(match (&samples.unit, &unit) {
                (first, this) if first == this || figure.is_nan() => figure,
                (Some(first), Some(this)) if first.same_kind(this) => {
                    first.express(this.to_base(figure))
                }
                _ => {
                    return Err(wrong(format!(
                        "an earlier sample of `{benchmark}` is in another kind of unit"
                    )));
                }
            });
            within_limit(found.len())?;
        }
    }
    Ok(())
}

/// Says which keys only their place has made keys, and asks of a letter that has fractions, as a probability `p` does.
fn speak_of_guesses(columns: &[Column], questions: &mut Questions, builder: &mut ResultsBuilder) {
    let mut by_place = Vec::new();
    for (at, column) in columns.iter().enumerate().skip(1) {
        let title = &column.title;
        if title.meaning.is_some()
            || title.unit.is_some()
            || builder.reader.gates(title.name, false)
        {
            continue;
        }
        let is_last = columns[at + 1..].iter().all(|it| it.role != Role::Figure);
        match column.role {
            Role::Key if column.cells == Cells::Whole && title.name.len() > 2 => {
                by_place.push(title.name)
            }
            Role::Figure
                if title.name.len() == 1 && !is_last && builder.reader.gates(title.name, true) =>
            {
                questions.ask_of_key(
                    title.name,
                    format!("`{}` may be a key, or a figure to `include`", title.name),
                );
            }
            _ => {}
        }
    }
    if !by_place.is_empty() {
        builder.warn(format!(
            "{} are taken for parameters, not figures; `keys` or --key names the parameters",
            by_place.join(", ")
        ));
    }
}

/// Two rows with the same keys are samples only if nothing else can be what tells them apart. Says whether it has asked.
fn ask_of_repeat(
    table: &Table,
    columns: &[Column],
    [first, row]: [&StringRecord; 2],
    questions: &mut Questions,
    reader: &Reader,
) -> bool {
    let gating = Vec::from_iter(
        columns
            .iter()
            .filter(|it| it.role == Role::Figure && reader.gates(it.title.name, true)),
    );
    let differs = |it: &&Column| first.get(it.at) != row.get(it.at);
    // A ratio that comes before every figure may be a setting, as `mlp_ratio` is.
    let leading = columns.iter().take_while(|it| it.role != Role::Figure);
    let left_out = columns
        .iter()
        .filter(|it| it.role == Role::Unused && it.cells != Cells::Dates)
        .chain(leading.filter(|it| it.title.meaning == Some(Meaning::Ratio)));
    let mut suspects = Vec::from_iter(
        gating
            .iter()
            .copied()
            .filter(|it| gating.len() > 1 && !reader.gates(it.title.name, false)),
    );
    suspects.sort_by_key(|it| it.title.is_timed());
    let suspect = left_out
        .chain(suspects)
        .find(differs)
        .filter(|_| reader.keys.is_empty());
    if let Some(column) = suspect {
        let why = format!(
            "lines {} and {} have the same keys, so `{}` may be one too; if such rows are samples of one result, `include` each figure by name",
            line(first),
            line(row),
            column.title.name
        );
        questions.ask_of_key(&table.header[column.at], why);
    }
    suspect.is_some()
}

/// The unit that a title suggests, unless the user has given one that agrees with it.
fn likely_unit<'a>(column: &'a Column, reader: &Reader) -> Option<&'a str> {
    let likely = column.title.likely_unit.as_deref()?;
    let is_declared = reader
        .declaration(column.title.name)
        .is_some_and(|it| it.unit.is_some());
    let direction = likely.parse::<Unit>().ok()?.better();
    let agrees = reader
        .unit
        .as_ref()
        .is_some_and(|it| it.is_timed() && it.better() == direction);
    if is_declared || agrees {
        None
    } else {
        Some(likely)
    }
}

/// A sole key of text is a row's name, and the other keys are its parameters.
fn name(table: &Table, row: &StringRecord, keys: &[&Column]) -> String {
    let texts = Vec::from_iter(
        keys.iter()
            .filter(|it| it.cells == Cells::Text)
            .map(|it| it.at),
    );
    let own = match texts[..] {
        [only] => Some(only),
        _ => table
            .column("benchmark")
            .or(table.column("name"))
            .filter(|at| keys.iter().any(|it| it.at == *at)),
    };
    let parameters = keys.iter().filter(|it| Some(it.at) != own);
    let parameters = parameters.map(|it| (&table.header[it.at], table.spelling(&row[it.at])));
    let stem = [table.title.as_str(), own.map_or("", |at| &row[at])];
    with_parameters(
        &Vec::from_iter(stem.into_iter().filter(|it| !it.is_empty())).join("/"),
        parameters.collect(),
    )
}
