//! Least-squares fits of a line, a step, or both, with a separate intercept for each setup.

use super::Observation;

/// A denominator below this is only rounding error, and is treated as zero.
const EPSILON: f64 = 1e-6;

/// The figures of one setup within a window.
#[derive(Debug, Clone, Copy, Default)]
struct Group {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    /// How many figures lie before the candidate change point.
    before: f64,
}

/// Sums of squares and products of position (x) and value (y), each centred on its setup's mean.
#[derive(Debug, Clone, Copy, Default)]
pub struct Line {
    /// The sum of squares of x. The slope's variance is the residual variance divided by this.
    pub xx: f64,
    xy: f64,
    yy: f64,
    /// The degrees of freedom: the number of figures minus the number of setups.
    df: f64,
}

impl Line {
    /// The change in value from one position to the next.
    pub fn slope(&self) -> f64 {
        if self.xx > EPSILON {
            self.xy / self.xx
        } else {
            0.0
        }
    }

    /// The total sum of squares, which is the residual of a fit with no slope and no step.
    pub fn total(&self) -> f64 {
        self.yy
    }

    /// The residual sum of squares of the line.
    pub fn rss(&self) -> f64 {
        (self.yy - self.slope() * self.xy).max(0.0)
    }

    /// The residual variance for a sum of `squares`, after fitting `fitted` parameters besides the
    /// intercepts.
    pub fn variance(&self, squares: f64, fitted: f64) -> f64 {
        squares / (self.df - fitted).max(1.0)
    }
}

impl std::ops::Add for Line {
    type Output = Self;

    /// Pools two windows, which then share one slope but keep their own intercepts.
    fn add(self, other: Self) -> Self {
        Self {
            xx: self.xx + other.xx,
            xy: self.xy + other.xy,
            yy: self.yy + other.yy,
            df: self.df + other.df,
        }
    }
}

/// The fit of a step at one candidate change point.
#[derive(Debug, Clone, Copy)]
pub struct Fit {
    /// How far the level moves.
    pub size: f64,
    /// The variance of one figure divided by the variance of `size`.
    pub weight: f64,
    /// The residual sum of squares.
    pub rss: f64,
}

impl Fit {
    fn new(moment: f64, weight: f64, squares: f64) -> Self {
        let size = if weight > EPSILON {
            moment / weight
        } else {
            0.0
        };
        Self {
            size,
            weight,
            rss: (squares - size * moment).max(0.0),
        }
    }
}

/// Fits one window after another, without allocating.
pub struct Fitter {
    groups: Vec<Group>,
}

impl Fitter {
    /// Creates a fitter for a series with this many setups.
    pub fn new(setups: usize) -> Self {
        Self {
            groups: vec![Group::default(); setups],
        }
    }

    /// Fits a line to a window, and keeps each setup's means for [`Self::steps`].
    pub fn line(&mut self, window: &[Observation]) -> Line {
        for point in window {
            self.groups[point.setup as usize] = Group::default();
        }
        let mut line = Line::default();
        // Welford's (1962) online update avoids cancellation error.
        for point in window {
            let group = &mut self.groups[point.setup as usize];
            let x = f64::from(point.at) - group.mean_x;
            let y = point.value - group.mean_y;
            let share = (group.count + 1.0).recip();
            line.df += group.count.min(1.0);
            line.xx += x * x * (1.0 - share);
            line.xy += x * y * (1.0 - share);
            line.yy += y * y * (1.0 - share);
            group.count += 1.0;
            group.mean_x += x * share;
            group.mean_y += y * share;
        }
        line
    }

    /// Fits a step at each index where a new commit starts. Yields the index, the fit between flat
    /// levels, and the fit on top of a slope. `window` must be the one last passed to
    /// [`Self::line`].
    pub fn steps(
        &mut self,
        window: &[Observation],
        line: Line,
    ) -> impl Iterator<Item = (usize, Fit, Fit)> {
        let (slope, sloped_squares) = (line.slope(), line.rss());
        let per_xx = if line.xx > EPSILON {
            line.xx.recip()
        } else {
            0.0
        };
        // These are the centred sums of products with the indicator s, which is 1 after the change
        // point and 0 before it.
        let (mut ss, mut sx, mut sy) = (0.0, 0.0, 0.0);
        window
            .windows(2)
            .enumerate()
            .filter_map(move |(index, pair)| {
                let group = &mut self.groups[pair[0].setup as usize];
                ss += (group.count - 2.0 * group.before - 1.0) / group.count;
                sx -= f64::from(pair[0].at) - group.mean_x;
                sy -= pair[0].value - group.mean_y;
                group.before += 1.0;
                (pair[0].at < pair[1].at).then(|| {
                    let sloped = Fit::new(sy - sx * slope, ss - sx * sx * per_xx, sloped_squares);
                    (index + 1, Fit::new(sy, ss, line.yy), sloped)
                })
            })
    }
}
