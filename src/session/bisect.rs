//! One bisection: finds the commit that made a benchmark slower.

use super::commit_pair::{Bench, Terms};
use super::{Error, Project, pins};
use crate::gate::watch::Version;
use crate::gate::{Answer, Bisection, Search, Trial};
use crate::model::text::{count, short_commit};
use crate::model::{
    Baselines, Explain, Explanation, Finding, LoadedPackage, Percent, Reference, Report, Verdict,
};
use crate::store::git;

/// The commits from a good one to a bad one. Each comes with its parents that are not on this path.
type CommitPath = [git::Node];

/// Why a search ends early.
enum Stop {
    /// This is the answer, and nothing more can be found out.
    With(Answer),
    /// A commit cannot be checked out.
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Searches between two revisions. The working tree's thresholds and run limits hold for every commit.
pub fn run(
    project: Project,
    baselines: Baselines,
    [good, bad]: [&str; 2],
    old_packages: &[(String, String)],
    threshold: Option<Percent>,
    explain: Explain,
) -> Result<Bisection, Error> {
    let top = git::top(&project.plan.dir)?;
    let good_id = git::resolve(&top, good)?;
    let bad_id = git::resolve(&top, bad)?;
    let pins = pins::asked_for(project.plan.pin.as_ref(), old_packages).map_err(Error::Usage)?;
    if good_id == bad_id && pins.is_empty() {
        return Err(Error::Usage("--good and --bad are the same commit".into()));
    }
    let Some(path) = git::path(&top, &good_id, &bad_id)? else {
        let mut message = format!("--good `{good}` is not an ancestor of --bad `{bad}`");
        if git::is_shallow(&top) {
            message += &format!(" in this shallow clone; {}", git::DEEPEN);
        }
        return Err(Error::Usage(message));
    };

    let mut bisector = Bisector {
        bench: Bench::new(project, baselines)?,
        pins,
        explain,
        explained: None,
        found: Bisection {
            version: 1,
            ..Bisection::default()
        },
    };
    let result = bisector.search(&path, threshold);
    let mut found = bisector.found;
    found.answer = match result {
        Ok(answer) | Err(Stop::With(answer)) => answer,
        Err(Stop::Failed(error)) if found.trials.is_empty() => return Err(error),
        Err(Stop::Failed(error)) => {
            found.errors.push(error.to_string());
            Answer::Broken
        }
    };
    if found.answer == Answer::Culprit {
        found.culprit = Some(found.to.clone());
        if let Some((_, explanations)) =
            bisector.explained.filter(|(commit, _)| *commit == found.to)
        {
            found.explanations = explanations;
        }
    }
    Ok(found)
}

/// A bisection in progress.
struct Bisector {
    /// Its selection narrows to one metric once the two ends have been run.
    bench: Bench,
    /// The packages that the good end gets.
    pins: Vec<LoadedPackage>,
    /// When a pair that shows the culprit is traced.
    explain: Explain,
    /// The later commit of the last pair that was explained, and its explanations.
    explained: Option<(String, Vec<Explanation>)>,
    found: Bisection,
}

/// The threshold that lies halfway to a change, on a logarithmic scale.
fn half_of(change: f64) -> Percent {
    Percent::from_fraction(((1.0 + change).sqrt() - 1.0).abs())
}

fn ends_of(path: &CommitPath) -> (&str, &str) {
    (&path[0].0.id, &path[path.len() - 1].0.id)
}

impl Bisector {
    fn search(&mut self, path: &CommitPath, threshold: Option<Percent>) -> Result<Answer, Stop> {
        self.set_suspects(path, None);
        let (good, bad) = ends_of(path);
        let worst = self.compare_ends(good, bad, threshold, self.explain_for(path))?;
        if !self.pins.is_empty() {
            return Ok(Answer::Packages);
        }
        self.bench.select(&[(&worst.id, worst.narrowed)])?;
        let total = worst.change.unwrap_or_default();
        // A slowdown that is barely past the threshold must not slip under it when measured again.
        let smallest = half_of(total)
            .fraction()
            .min(worst.threshold.unwrap_or_default());
        self.narrow(path, total, Percent::from_fraction(smallest))?;
        self.warn_of_other_culprits(path, total);
        Ok(if self.found.suspects.len() == 1 {
            Answer::Culprit
        } else {
            Answer::Range
        })
    }

    /// Warns if what was found is far from the whole change, and says where to look for the rest.
    fn warn_of_other_culprits(&mut self, path: &CommitPath, total: f64) {
        let found = &mut self.found;
        let Some(change) = found.change else { return };
        if (0.75..1.33).contains(&(change.ln_1p() / total.ln_1p())) {
            return;
        }
        let (first, last) = ends_of(path);
        let mut ranges = Vec::new();
        for (good, bad) in [(first, found.from.as_str()), (found.to.as_str(), last)] {
            if good != bad {
                ranges.push(format!(
                    "`--good {} --bad {}`",
                    short_commit(good),
                    short_commit(bad)
                ));
            }
        }
        found.warnings.push(format!(
            "other commits moved it too; look for them with {}",
            ranges.join(" and ")
        ));
    }

    /// Runs all selected benchmarks on both ends, and gives the metric that regressed most.
    fn compare_ends(
        &mut self,
        good: &str,
        bad: &str,
        threshold: Option<Percent>,
        explain: Explain,
    ) -> Result<Finding, Stop> {
        let report = self.run_pair(good, bad, threshold, explain)?;
        self.found.warnings.extend(report.warnings.iter().cloned());
        self.found.errors.extend(report.errors.iter().cloned());
        for finding in report.results.iter().filter(|it| it.quarantined) {
            let warning = format!(
                "{} is in quarantine, and was left out; --filter would follow it",
                finding.id
            );
            self.found.warnings.push(warning);
        }
        let mut paired = report
            .results
            .iter()
            .filter(|it| it.against == Some(Reference::Base) && !it.quarantined);
        let Some(worst) = paired.next() else {
            self.found
                .errors
                .push("no selected metric was measured on both ends".into());
            return Err(Stop::With(Answer::Broken));
        };
        self.found.id = Some(worst.id.clone());
        self.found.total = worst.change;
        self.found.change = worst.change;
        self.record_trial(good, bad, worst);
        if worst.verdict != Verdict::Regressed {
            // What was not compared may be the very slowdown.
            let uncompared = report
                .results
                .iter()
                .filter(|it| it.base.is_some() && it.against.is_none());
            for id in report.dropped.iter().chain(uncompared.map(|it| &it.id)) {
                self.found.errors.push(format!(
                    "{id} could not be compared between the two ends; --filter leaves it out"
                ));
            }
            return Err(Stop::With(if !self.found.errors.is_empty() {
                Answer::Broken
            } else if report.count(Verdict::Unclear) > 0 {
                Answer::Unclear
            } else {
                Answer::NotReproduced
            }));
        }
        for other in paired.filter(|other| other.verdict == Verdict::Regressed) {
            let warning = format!(
                "{} regressed too, perhaps elsewhere; --filter follows another",
                other.id
            );
            self.found.warnings.push(warning);
        }
        Ok(worst.clone())
    }

    /// Narrows a path, whose ends differ by `change`, to its shortest part that is worse by `smallest`.
    fn narrow(&mut self, path: &CommitPath, change: f64, smallest: Percent) -> Result<(), Stop> {
        let id = |index: usize| path[index].0.id.as_str();
        let mut search = Search::new(path.len());
        self.set_suspects(path, Some(change));
        while let Some(next) = search.next() {
            log::info!("{} left", count(self.found.suspects.len(), "suspect"));
            let finding = self.trial(id(0), id(next), half_of(change), Explain::Never)?;
            search.learn(next, finding.verdict);
            let (good, bad) = search.narrowest();
            self.set_suspects(&path[good..=bad], None);
        }

        // The range is measured once more, end against end. Otherwise one wrong verdict, or a
        // slowdown that came little by little, would blame an innocent commit.
        let mut confirmed = path;
        let mut confirmed_change = Some(change);
        for (good, bad) in search.outwards() {
            let explain = self.explain_for(&path[good..=bad]);
            let finding = self.trial(id(good), id(bad), smallest, explain)?;
            if finding.verdict == Verdict::Regressed {
                confirmed = &path[good..=bad];
                confirmed_change = finding.change;
                break;
            }
        }
        self.set_suspects(confirmed, confirmed_change);

        // If the culprit is a merge, the real culprit may be on a branch that it brought in.
        let [(parent, _), (_, merged)] = confirmed else {
            return Ok(());
        };
        let most_of_it = half_of(confirmed_change.unwrap_or(change));
        for tip in merged {
            let Some(fork) = git::fork_point(&self.bench.top, &parent.id, tip) else {
                continue;
            };
            if fork == *tip {
                continue;
            }
            let Some(branch) = git::path(&self.bench.top, &fork, tip)? else {
                continue;
            };
            let finding = self.trial(&fork, tip, most_of_it, self.explain_for(&branch))?;
            if let (Verdict::Regressed, Some(change)) = (finding.verdict, finding.change) {
                return self.narrow(&branch, change, smallest);
            }
        }
        Ok(())
    }

    /// Only a commit and its parent are worth tracing, since that commit may be the culprit.
    fn explain_for(&self, path: &CommitPath) -> Explain {
        if path.len() == 2 {
            self.explain
        } else {
            Explain::Never
        }
    }

    /// Takes a part of the path as the answer so far.
    fn set_suspects(&mut self, path: &CommitPath, change: Option<f64>) {
        let (good, bad) = ends_of(path);
        self.found.from = good.into();
        self.found.to = bad.into();
        self.found.suspects = path[1..].iter().map(|(commit, _)| commit.clone()).collect();
        self.found.change = change;
    }

    /// The paired test of the metric that is being followed.
    fn trial(
        &mut self,
        earlier: &str,
        later: &str,
        threshold: Percent,
        explain: Explain,
    ) -> Result<Finding, Stop> {
        let id = self.found.id.clone().expect("the ends are compared first");
        let mut results = self
            .run_pair(earlier, later, Some(threshold), explain)?
            .results
            .into_iter();
        let finding = results
            .find(|finding| finding.id == id || finding.id.is_whole())
            .unwrap_or_else(|| Finding {
                note: Some("it does not have the benchmark".into()),
                ..Finding::new(id, Verdict::Missing)
            });
        self.record_trial(earlier, later, &finding);
        Ok(finding)
    }

    fn record_trial(&mut self, earlier: &str, later: &str, finding: &Finding) {
        self.found.trials.push(Trial {
            commit: later.into(),
            against: earlier.into(),
            verdict: finding.verdict,
            change: finding.change,
            interval: finding.interval,
            threshold: finding.threshold,
            runs: finding.runs,
            note: finding.note.clone(),
        });
    }

    /// Runs two commits in pairs, each in a checkout of its own.
    fn run_pair(
        &mut self,
        earlier: &str,
        later: &str,
        threshold: Option<Percent>,
        explain: Explain,
    ) -> Result<Report, Stop> {
        let terms = Terms {
            threshold,
            explain,
            ..Terms::default()
        };
        let base = Version {
            pins: self.pins.clone(),
            ..Version::of(earlier)
        };
        let ran = self.bench.run([&base, &Version::of(later)], &terms);
        // A signal also ends git, whose error would then only mislead.
        if self.bench.project.cancel.is_set() {
            return Err(Stop::With(Answer::Cancelled));
        }
        let (report, measurements) = ran?;
        self.found.subtype.clone_from(&measurements.subtype);
        if !measurements.conditions.faults.is_empty() {
            self.found.errors.extend(measurements.conditions.faults);
            return Err(Stop::With(Answer::Unfit));
        }
        if !measurements.explanations.is_empty() {
            self.explained = Some((later.into(), measurements.explanations.clone()));
        }
        Ok(report)
    }
}
