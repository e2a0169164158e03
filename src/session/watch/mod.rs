//! One night of the watch, with the project's commits, runner and history.

pub mod notes;

use std::time::{Duration, Instant};

use super::commit_files::trusted_settings;
use super::commit_pair::{Bench, Terms};
use super::{Error, Project, history, machine, pins};
use crate::gate::watch::{self, Description, Night, Slowdown, Stop, Tonight, Trial, Trials, Watch};
use crate::model::text::short_commit;
use crate::model::{Baselines, Explain, LoadedPackage, Percent, Report, Subtype};
use crate::plan::Selection;
use crate::store::git;
use crate::store::history::Archive;

/// The flags that only `watch` has.
pub struct Options {
    pub since: Option<String>,
    pub budget: Option<Duration>,
    pub threshold: Option<Percent>,
    pub explain: Explain,
    /// The flags that select the benchmarks, as one line.
    pub scope: String,
    /// The flags that a suggested command must repeat.
    pub flags: Vec<String>,
}

/// Compares the commit that is checked out with the last one examined, and follows each slowdown to its culprit.
pub fn run(
    mut project: Project,
    baselines: Baselines,
    archive: &Archive,
    options: Options,
) -> Result<Night, Error> {
    project.deadline = options
        .budget
        .and_then(|budget| Instant::now().checked_add(budget));
    let (_, found) = machine::identify(&project.options);
    let Some(subtype) = found.subtype else {
        let stop = Some(Stop::Unfit(found.conditions.faults.join("; ")));
        return Ok(Night {
            stop,
            ..Night::default()
        });
    };
    archive.prepare()?;
    let is_ours = |it: &Watch| it.subtype.as_ref() == Some(&subtype) && it.scope == options.scope;
    let mut watch = notes::watches(archive)?
        .into_iter()
        .find(is_ours)
        .unwrap_or_default();
    (watch.subtype, watch.scope) = (Some(subtype.clone()), options.scope.clone());
    watch.flags.clone_from(&options.flags);

    let selection = project.selection.clone();
    let bench = Bench::new(project, baselines)?;
    let mut warnings = bench.project.idle_tags();
    let tonight = commits(&bench, &watch, options.since.as_deref(), &mut warnings)?;
    if git::is_dirty(&bench.top) {
        warnings.push("the working tree has changes, which are not measured".into());
    }
    let mut runner = Runner {
        bench,
        selection,
        archive,
        subtype,
        options,
        saved: None,
    };
    let mut night = watch::keep(watch, &tonight, &mut runner);
    night.warnings.extend(warnings);
    notes::apply_acceptances(archive, &mut night.watch)?;
    Ok(night)
}

/// Tonight's commit, its base and the release before that. The first night's base is the parent.
fn commits(
    bench: &Bench,
    watch: &Watch,
    since: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Tonight, Error> {
    let top = &bench.top;
    let head = git::resolve(top, "HEAD")?;
    if git::is_shallow(top) {
        return Err(Error::Usage(format!(
            "`watch` needs the commits between two nights, and this clone is shallow; {}",
            git::DEEPEN
        )));
    }
    let parent = || git::resolve(top, "HEAD~1").unwrap_or(head.clone());
    let base = match (since, &watch.examined) {
        (Some(since), _) => git::merge_base_with_head(top, since)?,
        (None, Some(examined)) => {
            let base = git::fork_point(top, examined, &head).unwrap_or_else(parent);
            if base != *examined {
                let [examined, base] = [examined, &base].map(|it| short_commit(it));
                warnings.push(format!("{examined}, which was examined last, does not lead to this commit, so {base} is the base"));
            }
            base
        }
        (None, None) => parent(),
    };
    Ok(Tonight {
        release: git::last_release(top, &base),
        head,
        base,
    })
}

struct Runner<'a> {
    bench: Bench,
    /// What the flags select.
    selection: Selection,
    archive: &'a Archive,
    subtype: Subtype,
    options: Options,
    /// The file that holds tonight's state so far.
    saved: Option<String>,
}

impl Runner<'_> {
    fn measure(&mut self, trial: &Trial) -> Result<Result<Report, Stop>, Error> {
        if self
            .bench
            .project
            .deadline
            .is_some_and(|it| Instant::now() >= it)
        {
            return Ok(Err(Stop::OutOfTime));
        }
        match &trial.only[..] {
            [] => self.bench.project.selection = self.selection.clone(),
            some => self
                .bench
                .select(&Vec::from_iter(some.iter().map(|it| (&it.0, it.1))))?,
        }
        let terms = Terms {
            threshold: self.options.threshold,
            thresholds: Some(&trial.thresholds),
            explain: if trial.explains {
                self.options.explain
            } else {
                Explain::Never
            },
            renews: trial.is_nightly,
            confirms_gains: trial.confirms_gains,
        };
        let (report, measurements) = self.bench.run([trial.earlier, trial.later], &terms)?;
        if !measurements.conditions.faults.is_empty() {
            return Ok(Err(Stop::Unfit(measurements.conditions.faults.join("; "))));
        }
        if measurements.is_out_of_time || measurements.cut_short {
            return Ok(Err(Stop::OutOfTime));
        }
        if trial.is_nightly {
            history::record(self.archive, &report, &self.bench.top)?;
        }
        Ok(Ok(report))
    }
}

impl Trials for Runner<'_> {
    fn run(&mut self, trial: &Trial) -> Result<Report, Stop> {
        match self.measure(trial) {
            _ if self.bench.project.cancel.is_set() => Err(Stop::Cancelled),
            result => result.unwrap_or_else(|error| Err(Stop::Broken(error.to_string()))),
        }
    }

    fn line(&self, first: &str, last: &str) -> Vec<String> {
        let path = git::path(&self.bench.top, first, last).ok().flatten();
        path.into_iter()
            .flatten()
            .map(|(commit, _)| commit.id)
            .collect()
    }

    fn leads_to(&self, first: &str, last: &str) -> bool {
        git::fork_point(&self.bench.top, first, last).is_some_and(|it| it == first)
    }

    fn describe(&self, commit: &str) -> Description {
        let top = &self.bench.top;
        let field = |format| git::show(top, commit, format);
        let parents = field("%P");
        let mut parents = parents.split(' ');
        let first = parents.next().unwrap_or_default();
        let branches =
            parents.filter_map(|tip| Some(self.line(&git::fork_point(top, first, tip)?, tip)));
        Description {
            author: field("%aN"),
            message: field("%B"),
            branches: branches.filter(|it| it.len() > 1).collect(),
        }
    }

    fn reason_in_baselines(&self, from: &str, to: &str, slowdowns: &[Slowdown]) -> Option<String> {
        let [before, after] =
            [from, to].map(|commit| trusted_settings(&self.bench.project, commit).ok().flatten());
        let reason = |slowdown: &Slowdown| {
            let [old, new] = [&before, &after].map(|it| {
                Some(
                    it.as_ref()?
                        .baselines
                        .lookup(Some(&self.subtype), &slowdown.id)?
                        .entry,
                )
            });
            let new = new.filter(|it| Some(*it) != old)?;
            let moved = old.map_or(0.0, |old| {
                slowdown.better.sign() * (new.base_value() / old.base_value()).ln()
            });
            let given = new
                .accepted
                .clone()
                .filter(|it| Some(it) != old.and_then(|old| old.accepted.as_ref()));
            given.or((moved >= slowdown.size - slowdown.limit)
                .then(|| "its baseline moved with it".into()))
        };
        slowdowns
            .iter()
            .map(reason)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .next()
    }

    fn obstacle_to_pin(&self, package: &LoadedPackage) -> Option<String> {
        pins::command_for(self.bench.project.plan.pin.as_ref(), package).err()
    }

    fn save(&mut self, watch: &Watch) -> Result<(), Stop> {
        let name = notes::save(self.archive, watch, self.saved.as_deref());
        self.saved = Some(name.map_err(|error| Stop::Broken(error.to_string()))?);
        Ok(())
    }
}
