//! Every constant of a verdict, with its reason. docs/method.md shows where each comes in.
//!
//! Those that needed data were chosen on the recordings `h100-a` and `h100-b`, and on synthetic noise.
//! Only those about cards rest on all four H100s.
//! Sizes are differences of natural logarithms, so that 0.01 is about 1%.

/// The chance that a check of unchanged code reports a regression, over all its metrics and looks.
pub const FALSE_ALARMS: f64 = 0.01;
/// The part of that which the looks before the last one share. The last, which has the most runs, gets the rest.
pub const EARLY_SHARE: f64 = 0.1;
/// A change is taken to lie on one side of its threshold if the other side has this p-value. More
/// runs would seldom change that verdict.
pub const UNLIKELY: f64 = 0.2;
/// The usual one-sided level. It bounds what a pass leaves plausible.
pub const PLAUSIBLE: f64 = 0.05;
/// A size is ruled out at this level, which stays near 5% even after ten looks.
pub const RULED_OUT: f64 = 0.005;

/// The pairs before the first look. Fewer too often find a slower head in a fast mode, and its base in a slow one.
pub const FIRST_LOOK: usize = 3;
/// From this many pairs on, the estimate alone blocks a check once it is past the threshold.
pub const MANY_PAIRS: usize = 6;
/// Before that, it blocks past this size over the root of the pairs. One pair of a host-bound
/// benchmark is that far off in about one check in ten.
pub const LARGE_SHIFT: f64 = 0.19;
/// A mean that is 25% worse is never taken for noise, however few of the runs or samples cause it.
pub const GROSS_SHIFT: f64 = 0.223;
/// Two modes lie at most this many standard deviations apart, unless one holds under a fifth of the runs.
pub const MODE_GAP: f64 = 2.5;

/// This many timings show how noisy a runner is.
pub const LARGE_SUITE: usize = 10;
/// The most that noise from elsewhere counts for, in degrees of freedom: as much as a first look has.
pub const RECORD_DF: f64 = 4.0;
/// Runs are compared pair by pair if that leaves this share of their variance, and so is worth half the degrees of freedom.
pub const SHARED_DRIFT: f64 = 0.25;

/// On GPU-bound work, cards of one product lie up to 3% apart, so less than this standard deviation is never assumed.
pub const CARD_SD: f64 = 0.01;
/// A pool with more than this is host-bound. Hosts differ by tens of percent, so it is known only as well as it shows.
pub const GPU_BOUND_SD: f64 = 0.05;
/// With one card in a pool, cards are taken to differ by this many times what runs do, as hosts were seen to.
pub const CARD_PER_RUN_SD: f64 = 3.0;
/// How well the variance between cards counts as known for GPU-bound work, in degrees of freedom.
pub const CARD_DF: f64 = 20.0;

/// The threshold for the time of a Python callable whose work on the GPU gates too, as a fraction. That time
/// varies by about 12% between processes.
pub const BESIDE_GPU_TIME: f64 = 0.25;

/// Keeps rounding from failing a change that equals its threshold.
pub const ROUNDING: f64 = 1e-9;

/// The pairs behind a gain that the night watch acts on. By chance, this many runs all beat as many others once in 12,870.
pub const PAIRS_FOR_A_GAIN: usize = 8;
/// Such a gain is also this many times the half-width of its 95% interval, which chance reaches in about one check of 3,000.
pub const GAIN_OVER_MARGIN: f64 = 2.0;
