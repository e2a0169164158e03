//! Chooses which commit a bisection tries next.

use std::collections::BTreeSet;

use crate::model::Verdict;

/// A binary search that can step over commits. A commit is known by its index, from the good end.
#[derive(Debug, Clone)]
pub struct Search {
    /// The good and the bad commit after each step, so that each range lies within the one before.
    bounds: Vec<(usize, usize)>,
    skipped: BTreeSet<usize>,
}

impl Search {
    /// A search among this many commits, of which the first is good and the last is bad.
    pub fn new(commits: usize) -> Self {
        Self {
            bounds: vec![(0, commits - 1)],
            skipped: BTreeSet::new(),
        }
    }

    /// The last good commit, and the first bad one.
    pub fn narrowest(&self) -> (usize, usize) {
        self.bounds[self.bounds.len() - 1]
    }

    /// The commit to try next, if any is left.
    ///
    /// Broken commits tend to be neighbours, so this is the one farthest from all that were tried.
    pub fn next(&self) -> Option<usize> {
        let (good, bad) = self.narrowest();
        let tried: Vec<_> = [good]
            .into_iter()
            .chain(self.skipped.range(good..bad).copied())
            .chain([bad])
            .collect();
        let widest = tried.windows(2).max_by_key(|gap| gap[1] - gap[0])?;
        (widest[1] - widest[0] > 1).then(|| widest[0].midpoint(widest[1]))
    }

    /// Takes a commit's verdict against the good end.
    pub fn learn(&mut self, commit: usize, verdict: Verdict) {
        let (good, bad) = self.narrowest();
        match verdict {
            Verdict::Regressed => self.bounds.push((good, commit)),
            Verdict::Pass | Verdict::Improved => self.bounds.push((commit, bad)),
            _ => drop(self.skipped.insert(commit)),
        }
    }

    /// The ranges to measure again until one is confirmed, narrowest first. The whole range is left out,
    /// since it has been confirmed already.
    pub fn outwards(&self) -> impl Iterator<Item = (usize, usize)> {
        self.bounds[1..].iter().rev().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn searched(
        commits: usize,
        culprit: usize,
        broken: std::ops::Range<usize>,
    ) -> ((usize, usize), usize) {
        let (mut search, mut trials) = (Search::new(commits), 0);
        while let Some(next) = search.next() {
            let sound = if next >= culprit {
                Verdict::Regressed
            } else {
                Verdict::Pass
            };
            search.learn(
                next,
                if broken.contains(&next) {
                    Verdict::Failed
                } else {
                    sound
                },
            );
            trials += 1;
        }
        (search.narrowest(), trials)
    }

    #[test]
    fn every_culprit_is_found_in_logarithmic_time() {
        for culprit in 1..65 {
            assert_eq!(searched(65, culprit, 0..0), ((culprit - 1, culprit), 6));
        }
    }

    #[test]
    fn a_broken_stretch_costs_little_unless_it_hides_the_culprit() {
        let (found, trials) = searched(101, 90, 30..70);
        assert!(found == (89, 90) && trials <= 8, "{found:?} in {trials}");
        assert_eq!(searched(20, 10, 8..12).0, (7, 12));
    }
}
