//! One step of a lead: a trial, and the leads and the culprits that follow from it.

use super::lead::{self, Lead, Task};
use super::night::{Keeper, Purpose};
use super::{Bump, Culprit, Slowdown, Stop, Trial, Version};
use crate::gate::Search;
use crate::model::text::short_commit;
use crate::model::{LoadedPackage, Report, Verdict};

/// A part of a line is searched while this share of a threshold is unexplained in it. Less would be lost in the noise.
const WORTH_FOLLOWING: f64 = 0.7;
/// A slowdown that this many searches have not placed is blamed on the whole range.
const MOST_SEARCHES: u32 = 2;
/// A lead whose ends do not run is tried on this many nights.
const MOST_NIGHTS: u32 = 3;

impl Keeper<'_> {
    pub(super) fn is_unexplained(&self, line: &[Version], slowdown: &Slowdown) -> bool {
        slowdown.size - self.known(line, &slowdown.id) > WORTH_FOLLOWING * slowdown.limit
    }

    /// Adds a search of a line and, for afterwards, a second look at what that leaves unexplained.
    pub(super) fn start_search(
        &mut self,
        line: &[Version],
        slowdowns: Vec<Slowdown>,
        searches: u32,
        refines: Option<String>,
    ) {
        if slowdowns.is_empty() {
            return;
        }
        let search = Lead {
            refines,
            ..Lead::new(
                line.into(),
                slowdowns,
                Task::Search {
                    skipped: Vec::new(),
                },
            )
        };
        let leads = &mut self.night.watch.leads;
        if search.refines.is_none() {
            leads.push(Lead {
                task: Task::Compare {
                    searches: searches + 1,
                },
                ..search.clone()
            });
        }
        leads.push(search);
    }

    /// Takes a lead one step further. If the trial is cut short, nothing changes.
    pub(super) fn follow(&mut self, lead: &Lead) -> Result<(), Stop> {
        if matches!(lead.task, Task::Compare { searches: 1.. }) && lead.line[0].pins.is_empty() {
            self.try_later_commits(&lead.line, &lead.slowdowns)?;
        }
        let mut open = lead.clone();
        open.slowdowns
            .retain(|it| lead.refines.is_some() || self.is_unexplained(&lead.line, it));
        match &lead.task {
            Task::Moved { shifts, bumps } => {
                self.try_old_packages(lead, shifts.clone(), bumps.clone())
            }
            _ if open.slowdowns.is_empty() => Ok(()),
            Task::Compare { searches } => self.compare_ends(&open, *searches),
            Task::Search { skipped } => {
                let mut search = Search::new(lead.line.len());
                for index in (0..lead.line.len()).filter(|it| skipped.contains(&lead.line[*it])) {
                    search.learn(index, Verdict::Failed);
                }
                match search.next() {
                    Some(middle) => self.halve(&open, middle, skipped),
                    None => self.confirm(&open),
                }
            }
        }
    }

    /// Reports that a lead's ends would not run. Says whether another night is to try again.
    pub(super) fn note_failure(&mut self, lead: &Lead, report: &Report) -> bool {
        let (earlier, later) = lead.ends();
        let pins = earlier
            .pins
            .iter()
            .map(|it| format!(" {}=={}", it.name, it.version));
        let cause = report
            .errors
            .iter()
            .chain(&report.warnings)
            .next()
            .cloned()
            .unwrap_or_default();
        let [earlier, later] = [earlier, later].map(|it| short_commit(&it.commit));
        self.night.errors.push(format!(
            "{later} could not be compared with {earlier}{}: {cause}",
            pins.collect::<String>()
        ));
        lead.failures + 1 < MOST_NIGHTS
    }

    pub(super) fn postpone(&mut self, lead: Lead) {
        self.night.watch.postponed.push(Lead {
            failures: lead.failures + 1,
            ..lead
        });
    }

    fn compare_ends(&mut self, lead: &Lead, searches: u32) -> Result<(), Stop> {
        let only = lead.slowdowns.iter().map(Slowdown::selected).collect();
        let (report, slowdowns) =
            self.compare(&lead.line, only, &lead.slowdowns, Purpose::Slowdowns)?;
        let unmeasured = Vec::from_iter(
            lead.slowdowns
                .iter()
                .filter(|it| it.in_pair(&report).is_none())
                .cloned(),
        );
        // A branch may well fork from a commit that lacks the benchmark.
        let is_of_branch = lead.refines.is_some() && lead.line[0].pins.is_empty();
        if !unmeasured.is_empty() && !is_of_branch {
            let (from, to) = lead.ends();
            if self.note_failure(lead, &report) {
                self.postpone(Lead {
                    slowdowns: unmeasured,
                    task: Task::Compare { searches: 0 },
                    ..lead.clone()
                });
            } else if lead.refines.is_none() && from.pins.is_empty() {
                let note = Some("it was measured once, and its commits have not run since".into());
                self.blame(Culprit {
                    note,
                    ..Culprit::new(
                        format!("{}..{}", from.commit, to.commit),
                        from,
                        to,
                        unmeasured,
                    )
                });
            }
        }
        if searches < MOST_SEARCHES {
            self.start_search(&lead.line, slowdowns, searches, lead.refines.clone());
            return Ok(());
        }
        for probable in report.results.iter().filter(|it| it.blocks) {
            let doubt = format!(
                "{} is probably slower, but its runs could not settle that; raise its max_runs and max_time",
                probable.id
            );
            self.night.doubts.push(doubt);
        }
        self.conclude(
            lead,
            &report,
            "no one of them exceeds the threshold, or the noise hid which one does",
        );
        Ok(())
    }

    /// Measures a version within the line. Each metric goes on into the half, or the halves, that hold its slowdown.
    fn halve(&mut self, lead: &Lead, middle: usize, skipped: &[Version]) -> Result<(), Stop> {
        let (first, second) = (&lead.line[..=middle], &lead.line[middle..]);
        let halfway = |it: &Slowdown| {
            it.threshold_at(
                self.known(first, &it.id).max(0.0)
                    + (it.size - self.known(&lead.line, &it.id)) / 2.0,
            )
        };
        let thresholds = lead.slowdowns.iter().map(halfway).collect();
        let trial = Trial {
            earlier: &first[0],
            later: &second[0],
            only: lead.slowdowns.iter().map(Slowdown::selected).collect(),
            thresholds,
            explains: false,
            is_nightly: false,
            confirms_gains: false,
        };
        let report = self.run(&trial)?;

        let (mut in_first, mut in_second, mut unmeasured) = (Vec::new(), Vec::new(), Vec::new());
        for slowdown in &lead.slowdowns {
            match slowdown.in_pair(&report) {
                Some((finding, score)) => {
                    // The half with less of it gets a share only if noise cannot explain that share.
                    let (none, all) = (
                        self.known(first, &slowdown.id),
                        slowdown.size - self.known(second, &slowdown.id),
                    );
                    let (low, high) = slowdown.bounds(finding, score);
                    let share = match score < none.midpoint(all) {
                        true if low < none + slowdown.limit / 2.0 => none.min(high),
                        false if high > all - slowdown.limit / 2.0 => all.max(low),
                        _ => score,
                    };
                    in_first.push(slowdown.of_size(share));
                    in_second.push(slowdown.of_size(slowdown.size - share));
                }
                None => unmeasured.push(slowdown.clone()),
            }
        }
        let skipped_now = [skipped, &second[..1]].concat();
        for (line, mut slowdowns, skipped) in [
            (first, in_first, skipped),
            (second, in_second, skipped),
            (&lead.line[..], unmeasured, &skipped_now[..]),
        ] {
            slowdowns.retain(|it| self.is_unexplained(line, it));
            if !slowdowns.is_empty() {
                let task = Task::Search {
                    skipped: skipped.into(),
                };
                self.night.watch.leads.push(Lead {
                    line: line.into(),
                    slowdowns,
                    task,
                    refines: lead.refines.clone(),
                    failures: 0,
                });
            }
        }
        Ok(())
    }

    /// Measures what is left of a line once more, end against end, so that no estimate along the way can blame an innocent commit.
    fn confirm(&mut self, lead: &Lead) -> Result<(), Stop> {
        // A slowdown that is barely past its threshold must not slip under it.
        let lowered = |it: &Slowdown| {
            let known = self.known(&lead.line, &it.id);
            it.threshold_at(known.max(0.0) + it.limit.min((it.size - known) / 2.0))
        };
        let (thresholds, (earlier, later)) =
            (lead.slowdowns.iter().map(lowered).collect(), lead.ends());
        let report = self.run(&Trial {
            earlier,
            later,
            only: lead.slowdowns.iter().map(Slowdown::selected).collect(),
            thresholds,
            explains: true,
            is_nightly: false,
            confirms_gains: false,
        })?;
        self.conclude(lead, &report, "those between the two do not build or run");
        Ok(())
    }

    /// Blames a line for the regressions between its ends. `why_several` says why it is no shorter.
    fn conclude(&mut self, lead: &Lead, report: &Report, why_several: &str) {
        let slowdowns = Vec::from_iter(
            lead.slowdowns
                .iter()
                .filter_map(|it| it.confirmed_in(report)),
        );
        if slowdowns.is_empty() {
            return;
        }
        let (from, to) = lead.ends();
        let old = from.pins.iter().filter(|it| !to.pins.contains(it));
        let bumps = Vec::from_iter(old.filter_map(|it| bump(it, report)));
        let key = match (from.pins.is_empty(), lead.line.len()) {
            (true, 2) => to.commit.clone(),
            (true, _) => format!("{}..{}", from.commit, to.commit),
            (false, _) => {
                Vec::from_iter(bumps.iter().map(|it| format!("{}=={}", it.name, it.bad))).join(",")
            }
        };
        let others = |it: &Slowdown| {
            let others = self
                .night
                .watch
                .culprits
                .iter()
                .filter(|other| other.key != key && lead.refines.is_none());
            it.of_size(
                it.size
                    - others
                        .map(|other| other.share_in(&lead.line, &it.id))
                        .sum::<f64>(),
            )
        };
        let mut culprit = Culprit::new(
            key.clone(),
            from,
            to,
            slowdowns.iter().map(others).collect(),
        );
        culprit.explanations.clone_from(&report.explanations);
        if lead.line.len() > 2 {
            let (count, what) = (
                lead.line.len() - 1,
                if from.pins.is_empty() {
                    "commits"
                } else {
                    "packages"
                },
            );
            culprit.note = Some(format!("it is in {count} {what}: {why_several}"));
        } else if from.pins.is_empty() {
            let described = self.trials.describe(&to.commit);
            culprit.commit = Some(to.commit.clone());
            culprit.author = Some(described.author);
            culprit.subject = described.message.lines().next().map(String::from);
            self.look_closer(&mut culprit, lead, report, &described.branches);
        } else {
            culprit.package = bumps.into_iter().next();
        }
        match &lead.refines {
            Some(key) => self.refine(key, culprit),
            None if culprit.key.is_empty() => {}
            None => self.blame(culprit),
        }
    }

    /// Adds the leads that may make a commit's blame more exact: into the branches that it merges, and among the packages that it bumps.
    fn look_closer(
        &mut self,
        culprit: &mut Culprit,
        lead: &Lead,
        report: &Report,
        branches: &[Vec<String>],
    ) {
        let mut old: Vec<LoadedPackage> = Vec::new();
        for entry in &report.inputs {
            for change in &entry.packages {
                let loaded = entry.loaded.iter().find(|it| {
                    it.name == change.name && old.iter().all(|known| known.name != it.name)
                });
                old.extend(
                    loaded
                        .zip(change.base.clone())
                        .map(|(it, version)| LoadedPackage {
                            version,
                            ..it.clone()
                        }),
                );
            }
        }
        let mut lines = Vec::from_iter(branches.iter().map(|it| lead::of_commits(it)));
        match old.iter().find_map(|it| self.trials.obstacle_to_pin(it)) {
            Some(why) => {
                let names = Vec::from_iter(old.iter().map(|it| it.name.as_str())).join(", ");
                culprit.note = Some(format!(
                    "it also changes the version of {names}, which cannot be put back: {why}"
                ));
            }
            // A branch's commit bumps some of the packages that its merge does.
            None if !old.is_empty() && lead.refines.is_none() => {
                lines.push(lead::of_packages(&culprit.to.commit, &old))
            }
            None => {}
        }
        let halved = |it: &Slowdown| Slowdown {
            limit: it.size / 2.0,
            ..it.clone()
        };
        for line in lines {
            self.night.watch.leads.push(Lead {
                refines: lead.refines.clone().or(Some(culprit.key.clone())),
                ..Lead::new(
                    line,
                    vec![halved(&culprit.slowdowns[0])],
                    Task::Compare { searches: 0 },
                )
            });
        }
    }

    /// Gives a culprit the commit or the package that holds most of its worst slowdown.
    fn refine(&mut self, key: &str, part: Culprit) {
        let culprits = &mut self.night.watch.culprits;
        let Some(whole) = culprits
            .iter_mut()
            .find(|it| it.key == key && it.slowdowns[0].size < 2.0 * part.slowdowns[0].size)
        else {
            return;
        };
        if part.commit.is_some() {
            (whole.commit, whole.author, whole.subject) = (part.commit, part.author, part.subject);
        }
        whole.package = part.package.or(whole.package.take());
        whole.note = part.note.or(whole.note.take());
    }

    /// Adds a culprit, or opens it again.
    pub(super) fn blame(&mut self, mut culprit: Culprit) {
        if culprit.is_in_code() {
            culprit.rebaselined = self.trials.reason_in_baselines(
                &culprit.from.commit,
                &culprit.to.commit,
                &culprit.slowdowns,
            );
        }
        culprit.accepted.clone_from(&culprit.rebaselined);
        let culprits = &mut self.night.watch.culprits;
        match culprits.iter_mut().find(|it| it.key == culprit.key) {
            Some(known) => {
                (known.from, known.to, known.fixed_at) = (culprit.from, culprit.to, None);
                known
                    .explanations
                    .retain(|it| culprit.explanations.iter().all(|new| new.id != it.id));
                known.explanations.extend(culprit.explanations);
                known.add(culprit.slowdowns);
            }
            None => culprits.push(culprit),
        }
    }
}

/// A package that a pair had put back on its base, if that has worked.
fn bump(old: &LoadedPackage, report: &Report) -> Option<Bump> {
    let change = report
        .inputs
        .iter()
        .flat_map(|it| &it.packages)
        .find(|it| it.name == old.name)?;
    Some(Bump {
        name: old.name.clone(),
        good: change.base.clone()?,
        bad: change.head.clone()?,
    })
}
