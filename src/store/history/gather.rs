//! Builds a [`History`] from the rows of recorded runs.

use indexmap::IndexMap;
use polars::prelude::*;

use super::Wanted;
use super::table::{self, flag, text};
use crate::analysis::{BaselineState, Gap, History, Origin, Pair, Record, Runner, Track};
use crate::model::{Figure, MetricId, WorkloadFacts, case_name};

/// The columns that describe a run.
const OF_RUN: [&str; 12] = [
    "run",
    "time",
    "commit",
    "committed",
    "card",
    "driver",
    "clocks",
    "power_limit_w",
    "faults",
    "base",
    "uncommitted",
    "filtered",
];
/// Those that name a track. A metric that changes its unit or direction starts a new one.
const OF_TRACK: [&str; 5] = ["subtype", "benchmark", "metric", "unit", "better"];
/// Those of one figure.
const OF_FIGURE: [&str; 9] = [
    "value",
    "workload",
    "verdict",
    "change",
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
    /// Each run's place in the history, unless it is left out.
    runs: PlHashMap<String, Option<u32>>,
    tracks: IndexMap<[String; 5], Gathered>,
}

/// One track so far.
#[derive(Default)]
struct Gathered {
    records: Vec<Record>,
    pairs: Vec<Pair>,
    /// One example of each of its workloads.
    workloads: Vec<Option<WorkloadFacts>>,
}

impl Gathered {
    /// The number of a workload among this track's. A check would compare any two with the same number.
    fn number_of(&mut self, text: Option<&str>) -> u32 {
        let workload = text.and_then(|it| it.parse().ok());
        let is_alike = |known: &Option<_>| WorkloadFacts::difference(known, &workload).is_none();
        let Some(number) = self.workloads.iter().rposition(is_alike) else {
            self.workloads.push(workload);
            return self.workloads.len() as u32 - 1;
        };
        self.workloads[number] = self.workloads[number].take().or(workload);
        number as u32
    }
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
        let (workloads, verdicts) = (figures["workload"].str()?, figures["verdict"].str()?);
        let (references, changes) = (figures["against"].str()?, figures["change"].f64()?);
        for group in table::groups(&figures, &OF_TRACK)? {
            let key = OF_TRACK.map(|column| text(&figures, column, group[0]));
            let [Some(subtype), Some(benchmark), Some(metric), ..] = key else {
                continue;
            };
            let run_of = |row| places.get(row).unwrap_or_default();
            let is_usable = |row: &usize| {
                values
                    .get(*row)
                    .is_some_and(|it| Figure::USABLE.contains(&it))
            };
            let (usable, others): (Vec<_>, Vec<_>) = group.into_iter().partition(is_usable);
            if !others.is_empty() {
                let gaps = others.into_iter().map(|row| Gap {
                    run: run_of(row),
                    is_fault: values.get(row).is_none()
                        && matches!(verdicts.get(row), Some("failed" | "missing" | "skipped")),
                });
                let known = self
                    .history
                    .gaps
                    .entry((subtype.into(), MetricId::new(benchmark, metric)));
                known.or_default().extend(gaps);
            }
            if usable.is_empty() || key.contains(&None) {
                continue;
            }
            let track = self
                .tracks
                .entry(key.map(|it| it.unwrap_or_default().into()))
                .or_default();
            for row in usable {
                let workload = track.number_of(workloads.get(row));
                track.records.push(Record {
                    run: run_of(row),
                    method: self.history.place_of_method(methods.get(row), workload),
                    value: values.get(row).unwrap_or_default(),
                    baseline: baselines[row],
                });
                if references.get(row) == Some("base")
                    && matches!(verdicts.get(row), Some("regressed" | "improved"))
                {
                    let size = changes.get(row).map(f64::ln_1p).filter(|it| it.is_finite());
                    track.pairs.extend(size.map(|size| Pair {
                        run: run_of(row),
                        size,
                    }));
                }
            }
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
                if flag(rows, "uncommitted", group[0]) == Some(true) {
                    self.history.uncommitted += 1;
                    return None;
                }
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
        self.join_renamed();
        for ([subtype, benchmark, metric, unit, better], Gathered { records, pairs, .. }) in
            self.tracks
        {
            if let (Ok(unit), Ok(better)) = (unit.parse(), better.parse())
                && wanted.selection.names(&benchmark)
            {
                self.history.tracks.push(Track {
                    subtype,
                    id: MetricId::new(benchmark, metric),
                    unit,
                    better,
                    records,
                    pairs,
                });
            }
        }
        self.history
    }

    /// Gives the figures that are stored under a name with a path or a version in it to the name that the case has now.
    fn join_renamed(&mut self) {
        for old in Vec::from_iter(self.tracks.keys().cloned()) {
            let mut new = old.clone();
            new[1] = case_name::as_asked(&old[1], |_| false);
            if new != old && self.tracks.contains_key(&new) {
                let Gathered { records, pairs, .. } =
                    self.tracks.swap_remove(&old).unwrap_or_default();
                self.tracks[&new].records.extend(records);
                self.tracks[&new].pairs.extend(pairs);
            }
        }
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
        base: owned("base"),
        is_whole: flag(rows, "filtered", row) == Some(false),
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
