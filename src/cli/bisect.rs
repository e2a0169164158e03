//! `perf-gate bisect`.

use std::path::PathBuf;

use super::against::OtherCommit;
use super::exit::{Error, Exit};
use super::flags::{self, RigArgs};
use super::output::Outputs;
use super::project::{Project, Schedule};
use crate::gate::{Gate, Policy, Search};
use crate::model::text::{count, short_commit};
use crate::model::{
    Answer, Baselines, Bisection, CommitSettings, Finding, Outcome, Percent, Reference, Report,
    Selection, Trial, Verdict,
};
use crate::render;
use crate::store::{Folder, git};

#[derive(clap::Args)]
pub struct Args {
    /// A commit from before the slowdown
    #[arg(long, value_name = "REV")]
    good: String,
    /// A commit that has it
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    bad: String,
    /// The smallest change for the worse to look for; outranks the baselines and the config
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    /// Write the answer and its evidence as JSON; `-` for stdout
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    #[command(flatten)]
    rig: RigArgs,
}

/// Commits from a good one to a bad one, each with its parents that lie off the line.
type Line = [git::Node];

/// Why a search ends early.
enum Stop {
    /// There is nothing more to say than this.
    With(Answer),
    /// A commit cannot be checked out.
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let flags = flags::Args::from(args.rig.clone());
    let project = Project::load(&flags, false)?;
    let rules = CommitSettings {
        plan: project.plan.clone(),
        baselines: Folder::load(&project.baselines_dir)?.baselines(),
    };
    let outputs = Outputs::open(&[(&args.json, render::json)])?;
    let top = git::top(&project.plan.dir)?;
    let (good, bad) = (
        git::resolve(&top, &args.good)?,
        git::resolve(&top, &args.bad)?,
    );
    let line = match git::path(&top, &good, &bad)? {
        _ if good == bad => {
            return Err(Error::Usage("--good and --bad are the same commit".into()));
        }
        Some(line) => line,
        None => {
            let hint = if git::is_shallow(&top) {
                format!(" in this shallow clone; {}", git::DEEPEN)
            } else {
                String::new()
            };
            return Err(Error::Usage(format!(
                "--good `{}` is not an ancestor of --bad `{}`{hint}",
                args.good, args.bad
            )));
        }
    };

    let mut bisector = Bisector {
        project,
        rules,
        top,
        found: Bisection {
            version: 1,
            ..Bisection::default()
        },
    };
    let answer = match bisector.pursue(&line, args.threshold) {
        Ok(answer) | Err(Stop::With(answer)) => answer,
        Err(Stop::Failed(error)) if bisector.found.trials.is_empty() => return Err(error),
        Err(Stop::Failed(error)) => {
            bisector.found.errors.push(error.to_string());
            Answer::Broken
        }
    };
    let found = Bisection {
        answer,
        culprit: (answer == Answer::Culprit).then(|| bisector.found.to.clone()),
        ..bisector.found
    };
    let outcome = match answer {
        Answer::Culprit | Answer::Range | Answer::NotReproduced => Outcome::Pass,
        Answer::Unclear | Answer::Unfit => Outcome::Unfit,
        Answer::Broken => Outcome::Broken,
        Answer::Cancelled => Outcome::Cancelled,
    };
    Ok(outputs.finish(
        &found,
        &render::bisection::render(&found),
        Exit::of(outcome, &bisector.project.cancel),
    ))
}

/// A bisection in progress.
struct Bisector<'a> {
    /// The working tree's; its selection narrows to one metric once the ends have been run.
    project: Project<'a>,
    /// The working tree's thresholds and run budgets hold for every commit.
    rules: CommitSettings,
    top: PathBuf,
    found: Bisection,
}

/// The threshold that lies halfway to a change, as a ratio goes.
fn half_of(change: f64) -> Percent {
    Percent::from_fraction(((1.0 + change).sqrt() - 1.0).abs())
}

impl Bisector<'_> {
    fn pursue(&mut self, line: &Line, threshold: Option<Percent>) -> Result<Answer, Stop> {
        self.suspect(line, None);
        let ends = self.ends(&line[0].0.id, &line[line.len() - 1].0.id, threshold)?;
        self.project.selection = Selection::only(&ends.id)?;
        let total = ends.change.unwrap_or_default();
        // A slowdown that is barely past the threshold must not slip under it when it is measured again.
        let enough = half_of(total)
            .fraction()
            .min(ends.threshold.unwrap_or_default());
        self.narrow(line, total, Percent::from_fraction(enough))?;
        self.doubt(line, total);
        Ok(if self.found.suspects.len() == 1 {
            Answer::Culprit
        } else {
            Answer::Range
        })
    }

    /// Warns if what was found is far from the whole change, and says where to look for the rest.
    fn doubt(&mut self, line: &Line, total: f64) {
        let found = &mut self.found;
        if found
            .change
            .is_some_and(|change| !(0.75..1.33).contains(&(change.ln_1p() / total.ln_1p())))
        {
            let sides = [
                (&line[0].0.id, &found.from),
                (&found.to, &line[line.len() - 1].0.id),
            ];
            let flags = |(good, bad): (&String, &String)| {
                (good != bad).then(|| {
                    format!(
                        "`--good {} --bad {}`",
                        short_commit(good),
                        short_commit(bad)
                    )
                })
            };
            let rest = sides
                .into_iter()
                .filter_map(flags)
                .collect::<Vec<_>>()
                .join(" and ");
            found.warnings.push(format!(
                "other commits moved it too; look for them with {rest}"
            ));
        }
    }

    /// Runs all that is selected on both ends, and gives the metric that regressed most.
    fn ends(&mut self, good: &str, bad: &str, threshold: Option<Percent>) -> Result<Finding, Stop> {
        let report = self.pair(good, bad, threshold)?;
        let paired: Vec<_> = report
            .results
            .iter()
            .filter(|finding| finding.against == Some(Reference::Base))
            .collect();
        if let Some(worst) = paired.first() {
            (self.found.id, self.found.total, self.found.change) =
                (Some(worst.id.clone()), worst.change, worst.change);
            self.note(good, bad, worst);
        }
        self.found.warnings.extend(report.warnings.iter().cloned());
        self.found.errors.extend(report.errors.iter().cloned());
        match paired.first().map(|worst| worst.verdict) {
            Some(Verdict::Regressed) => {
                let others = paired[1..]
                    .iter()
                    .filter(|other| other.verdict == Verdict::Regressed);
                self.found.warnings.extend(others.map(|other| {
                    format!(
                        "{} regressed too, perhaps elsewhere; --filter follows another",
                        other.id
                    )
                }));
                Ok(paired[0].clone())
            }
            None => {
                self.found
                    .errors
                    .push("no selected metric was measured on both ends".into());
                Err(Stop::With(Answer::Broken))
            }
            Some(_) if !report.errors.is_empty() => Err(Stop::With(Answer::Broken)),
            Some(_) if report.count(Verdict::Unclear) > 0 => Err(Stop::With(Answer::Unclear)),
            Some(_) => Err(Stop::With(Answer::NotReproduced)),
        }
    }

    /// Narrows a line, whose ends differ by `change`, to the shortest stretch that is itself worse by `enough`.
    fn narrow(&mut self, line: &Line, change: f64, enough: Percent) -> Result<(), Stop> {
        let id = |place: usize| line[place].0.id.as_str();
        let mut search = Search::new(line.len());
        self.suspect(line, Some(change));
        while let Some(next) = search.next() {
            log::info!("{} left", count(self.found.suspects.len(), "suspect"));
            search.learn(next, self.trial(id(0), id(next), half_of(change))?.verdict);
            let (good, bad) = search.narrowest();
            self.suspect(&line[good..=bad], None);
        }

        // One wrong turn, or a slowdown that came little by little, would otherwise blame an innocent commit.
        let mut confirmed = (line, Some(change));
        for (good, bad) in search.outwards() {
            if let Finding {
                verdict: Verdict::Regressed,
                change,
                ..
            } = self.trial(id(good), id(bad), enough)?
            {
                confirmed = (&line[good..=bad], change);
                break;
            }
        }
        self.suspect(confirmed.0, confirmed.1);

        // A merge that is to blame may have brought the culprit in.
        let [(parent, _), (_, merged)] = confirmed.0 else {
            return Ok(());
        };
        let most_of_it = half_of(confirmed.1.unwrap_or(change));
        for tip in merged {
            if let Some(fork) =
                git::fork_point(&self.top, &parent.id, tip).filter(|fork| fork != tip)
                && let Some(branch) = git::path(&self.top, &fork, tip)?
                && let Finding {
                    verdict: Verdict::Regressed,
                    change: Some(change),
                    ..
                } = self.trial(&fork, tip, most_of_it)?
            {
                return self.narrow(&branch, change, enough);
            }
        }
        Ok(())
    }

    /// Takes a stretch as the answer so far.
    fn suspect(&mut self, stretch: &Line, change: Option<f64>) {
        let found = &mut self.found;
        (found.from, found.to) = (
            stretch[0].0.id.clone(),
            stretch[stretch.len() - 1].0.id.clone(),
        );
        (found.suspects, found.change) = (
            stretch[1..]
                .iter()
                .map(|(commit, _)| commit.clone())
                .collect(),
            change,
        );
    }

    /// The paired test of the metric that is being followed.
    fn trial(&mut self, earlier: &str, later: &str, threshold: Percent) -> Result<Finding, Stop> {
        let id = self.found.id.clone().expect("the ends come first");
        let mut results = self
            .pair(earlier, later, Some(threshold))?
            .results
            .into_iter();
        let finding = results
            .find(|finding| finding.id == id || finding.id.is_whole())
            .unwrap_or_else(|| Finding {
                note: Some("it does not have the benchmark".into()),
                ..Finding::new(id, Verdict::Missing)
            });
        self.note(earlier, later, &finding);
        Ok(finding)
    }

    fn note(&mut self, earlier: &str, later: &str, finding: &Finding) {
        let Finding {
            verdict,
            change,
            interval,
            threshold,
            runs,
            ..
        } = *finding;
        let (commit, against, note) = (later.into(), earlier.into(), finding.note.clone());
        self.found.trials.push(Trial {
            commit,
            against,
            verdict,
            change,
            interval,
            threshold,
            runs,
            note,
        });
    }

    /// Runs two commits in turns, each in a checkout of its own.
    fn pair(
        &mut self,
        earlier: &str,
        later: &str,
        threshold: Option<Percent>,
    ) -> Result<Report, Stop> {
        log::info!(
            "running {} against {}",
            short_commit(later),
            short_commit(earlier)
        );
        let [base, head] =
            [earlier, later].map(|commit| OtherCommit::at(commit, &self.top, &self.project));
        // A signal from the terminal also ends the git that is checking them out.
        if self.project.cancel.is_set() {
            return Err(Stop::With(Answer::Cancelled));
        }
        let (base, head) = (base?, head?);
        let mut project = self.project.clone();
        (project.plan, project.building) = (head.rules.plan.clone(), head.setup().building);
        crate::gate::adopt(&mut project.plan, &self.rules.plan);
        project.plan.clocks = self.rules.plan.clocks.clone();

        let policy = Policy {
            trusted: Some(&self.rules),
            threshold,
            ..Policy::new(&project.plan, &project.selection)
        };
        let none = Baselines::default();
        let mut gate = Gate::new(&none, policy);
        let run = project.run(Some(base.setup()), Schedule::UntilSettled(&mut gate))?;
        self.found.subtype.clone_from(&run.subtype);
        if project.cancel.is_set() {
            Err(Stop::With(Answer::Cancelled))
        } else if run.conditions.faults.is_empty() {
            Ok(gate.report(&run))
        } else {
            self.found.errors.extend(run.conditions.faults);
            Err(Stop::With(Answer::Unfit))
        }
    }
}
