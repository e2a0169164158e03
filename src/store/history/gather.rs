//! Builds a [`History`] from the rows of recorded runs.

use indexmap::IndexMap;
use polars::prelude::*;

use super::Wanted;
use super::table::{self, text};
use crate::analysis::{BaselineState, History, Origin, Record, Runner, Track};
use crate::model::{Figure, MetricId};

/// The columns that describe a run.
const OF_RUN: [&str; 9] = [
    "run",
    "time",
    "commit",
    "committed",
    "card",
    "driver",
    "clocks",
    "power_limit_w",
    "faults",
];
/// Those that name a track. A metric that changes its unit or direction starts a new one.
const OF_TRACK: [&str; 5] = ["subtype", "benchmark", "metric", "unit", "better"];
/// Those of one figure.
const OF_FIGURE: [&str; 6] = [
    "value",
    "method",
    "against",
    "baseline",
    "accepted_from",
    "accepted",
];

/// The columns that are needed to build a history.
pub fn columns() -> Vec<&'static str> {
    [&OF_RUN[..], &OF_TRACK, &OF_FIGURE].concat()
}

/// Builds a history from one table after another, so that only its figures stay in memory.
#[derive(Default)]
pub struct Gatherer {
    history: History,
    /// Each run's place in the history, unless its runner was at fault.
    runs: PlHashMap<String, Option<u32>>,
    tracks: IndexMap<[String; 5], Vec<Record>>,
}

impl Gatherer {
    /// Takes the valid figures of a table.
    pub fn take(&mut self, rows: &DataFrame) -> PolarsResult<()> {
        let runs = self.take_runs(&rows.select(OF_RUN)?)?;
        let mut join = JoinArgs::new(JoinType::Inner);
        join.maintain_order = MaintainOrderJoin::Left;
        let figures = rows.select([&["run"][..], &OF_TRACK, &OF_FIGURE].concat())?;
        let mut figures = figures.join(&runs, ["run"], ["run"], join, None)?;
        figures.rechunk_mut();

        let (places, values) = (figures["place"].u32()?, figures["value"].f64()?);
        let (methods, baselines) = (figures["method"].str()?, baseline_states(&figures)?);
        for mut group in table::groups(&figures, &OF_TRACK)? {
            let key = OF_TRACK.map(|column| text(&figures, column, group[0]));
            group.retain(|row| {
                values
                    .get(*row)
                    .is_some_and(|it| Figure::USABLE.contains(&it))
            });
            if group.is_empty() || key.contains(&None) {
                continue;
            }
            let key = key.map(|part| part.unwrap_or_default().to_owned());
            let records = group.into_iter().map(|row| Record {
                run: places.get(row).unwrap_or_default(),
                method: self.history.place_of_method(methods.get(row)),
                value: values.get(row).unwrap_or_default(),
                baseline: baselines[row],
            });
            self.tracks.entry(key).or_default().extend(records);
        }
        Ok(())
    }

    /// Notes each run, and gives a table of the fit ones with their places in the history.
    fn take_runs(&mut self, rows: &DataFrame) -> PolarsResult<DataFrame> {
        let (mut ids, mut places) = (Vec::new(), Vec::new());
        for group in table::groups(rows, &["run"])? {
            let Some(id) = text(rows, "run", group[0]) else {
                continue;
            };
            let place = self.runs.entry(id.into()).or_insert_with(|| {
                if text(rows, "faults", group[0]).is_some() {
                    self.history.unfit += 1;
                    return None;
                }
                self.history.runs.push(origin(rows, group[0]));
                Some(self.history.runs.len() as u32 - 1)
            });
            if let Some(place) = place {
                ids.push(id);
                places.push(*place);
            }
        }
        df!("run" => ids, "place" => places)
    }

    /// Returns the history of the wanted benchmarks.
    pub fn finish(mut self, wanted: &Wanted) -> History {
        for ([subtype, benchmark, metric, unit, better], records) in self.tracks {
            if let (Ok(unit), Ok(better)) = (unit.parse(), better.parse())
                && wanted.selection.names(&benchmark)
            {
                self.history.tracks.push(Track {
                    subtype,
                    id: MetricId::new(benchmark, metric),
                    unit,
                    better,
                    records,
                });
            }
        }
        self.history
    }
}

fn origin(rows: &DataFrame, row: usize) -> Origin {
    let owned = |column| text(rows, column, row).map(String::from);
    let watts = rows["power_limit_w"].f64().ok().and_then(|it| it.get(row));
    let clocks = text(rows, "clocks", row).and_then(|it| it.parse().ok());
    Origin {
        time: owned("time").unwrap_or_default(),
        commit: owned("commit"),
        committed: owned("committed"),
        runner: Runner {
            card: owned("card"),
            driver: owned("driver"),
            power_limit_w: watts.map(|watts| watts as u32),
        },
        clocks: clocks.unwrap_or_default(),
    }
}

/// What each row says of its metric's stored baseline.
fn baseline_states(rows: &DataFrame) -> PolarsResult<Vec<BaselineState>> {
    let (against, reasons) = (rows["against"].str()?, rows["accepted"].str()?);
    let (baselines, earlier) = (rows["baseline"].f64()?, rows["accepted_from"].f64()?);
    let state = |row| {
        let is_stored = against.get(row) == Some("baseline");
        match (baselines.get(row).filter(|_| is_stored), earlier.get(row)) {
            (Some(now), Some(then)) => BaselineState::Moved((now / then).ln() as f32),
            (_, then) if then.is_some() || reasons.get(row).is_some() => BaselineState::Vouched,
            (Some(now), _) => BaselineState::At(now.ln() as f32),
            (None, _) => BaselineState::Unknown,
        }
    };
    Ok((0..rows.height()).map(state).collect())
}
