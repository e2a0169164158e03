//! Least squares in which each setup has its own level: a line, a step, or both.

use super::Observation;

/// Below this, what a fit has to go on is rounding.
const NOTHING: f64 = 1e-6;

/// The figures of one setup within a window.
#[derive(Debug, Clone, Copy, Default)]
struct Group {
    count: f64,
    place: f64,
    value: f64,
    /// How many lie before the cut that is being tried.
    before: f64,
}

/// Sums of products of place (x) and value (y), each taken from its setup's mean.
#[derive(Debug, Clone, Copy, Default)]
pub struct Line {
    /// How much there is to tell a slope by.
    pub xx: f64,
    xy: f64,
    yy: f64,
    /// The figures, less one for each setup.
    df: f64,
}

impl Line {
    /// The change from one place to the next.
    pub fn slope(&self) -> f64 {
        if self.xx > NOTHING {
            self.xy / self.xx
        } else {
            0.0
        }
    }

    /// The squares that are left with no change at all.
    pub fn total(&self) -> f64 {
        self.yy
    }

    /// The squares that the line leaves.
    pub fn misfit(&self) -> f64 {
        (self.yy - self.slope() * self.xy).max(0.0)
    }

    /// The variance that some squares show, after fitting so many numbers beside the levels.
    pub fn variance(&self, squares: f64, fitted: f64) -> f64 {
        squares / (self.df - fitted).max(1.0)
    }
}

impl std::ops::Add for Line {
    type Output = Self;

    /// One slope through two windows, whose levels are unrelated.
    fn add(self, other: Self) -> Self {
        Self {
            xx: self.xx + other.xx,
            xy: self.xy + other.xy,
            yy: self.yy + other.yy,
            df: self.df + other.df,
        }
    }
}

/// A step at one cut.
#[derive(Debug, Clone, Copy)]
pub struct Fit {
    /// How far the level moves.
    pub size: f64,
    /// The variance of one figure over that of `size`.
    pub weight: f64,
    /// The squares that are left.
    pub misfit: f64,
}

impl Fit {
    fn new(moment: f64, weight: f64, squares: f64) -> Self {
        let size = if weight > NOTHING {
            moment / weight
        } else {
            0.0
        };
        Self {
            size,
            weight,
            misfit: (squares - size * moment).max(0.0),
        }
    }
}

/// Fits one window after another, without allocating.
pub struct Fitter {
    groups: Vec<Group>,
}

impl Fitter {
    /// For a series with so many setups.
    pub fn new(setups: usize) -> Self {
        Self {
            groups: vec![Group::default(); setups],
        }
    }

    /// Takes up a window, and fits a line to it.
    pub fn line(&mut self, window: &[Observation]) -> Line {
        window
            .iter()
            .for_each(|point| self.groups[point.setup as usize] = Group::default());
        let mut line = Line::default();
        // Welford's update, which keeps its precision.
        for point in window {
            let group = &mut self.groups[point.setup as usize];
            let (x, y) = (f64::from(point.at) - group.place, point.value - group.value);
            let share = (group.count + 1.0).recip();
            line.df += group.count.min(1.0);
            line.xx += x * x * (1.0 - share);
            line.xy += x * y * (1.0 - share);
            line.yy += y * y * (1.0 - share);
            (group.count, group.place, group.value) = (
                group.count + 1.0,
                group.place + x * share,
                group.value + y * share,
            );
        }
        line
    }

    /// For the window just taken up: each index at which a new place starts, with the step there
    /// between flat levels, and the step on a slope.
    pub fn steps(
        &mut self,
        window: &[Observation],
        line: Line,
    ) -> impl Iterator<Item = (usize, Fit, Fit)> {
        let (slope, sloped_squares) = (line.slope(), line.misfit());
        let per_xx = if line.xx > NOTHING {
            line.xx.recip()
        } else {
            0.0
        };
        // Sums of products with s, which is 1 after the cut and 0 before it.
        let (mut ss, mut sx, mut sy) = (0.0, 0.0, 0.0);
        window
            .windows(2)
            .enumerate()
            .filter_map(move |(index, pair)| {
                let group = &mut self.groups[pair[0].setup as usize];
                ss += (group.count - 2.0 * group.before - 1.0) / group.count;
                sx -= f64::from(pair[0].at) - group.place;
                sy -= pair[0].value - group.value;
                group.before += 1.0;
                (pair[0].at < pair[1].at).then(|| {
                    let sloped = Fit::new(sy - sx * slope, ss - sx * sx * per_xx, sloped_squares);
                    (index + 1, Fit::new(sy, ss, line.yy), sloped)
                })
            })
    }
}
