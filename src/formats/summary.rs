//! From the samples of one process run to its figure.

use crate::model::{Better, Figure, Method, Reading, Series, Unit, nonzero, text};
use crate::stats::{Moments, Sample, median, percentiles};

/// One process run's figures, in the file's unit.
#[derive(Debug, Clone, Copy)]
pub enum Data<'a> {
    /// Every sample.
    Samples(&'a [f64]),
    /// One figure.
    Value(f64),
    /// The harness's own summary.
    Summary(Figure),
}

impl Data<'_> {
    /// Builds a summary from the statistics that a harness reports about its samples.
    pub fn summary(median: f64, mean: Option<f64>, sd: Option<f64>, samples: Option<f64>) -> Self {
        let usable = |x: &f64| x.is_finite() && *x >= 0.0;
        let mean = mean.filter(usable).unwrap_or(median);
        let samples = samples.map_or(1, |count| (count as u64).max(1));
        Self::Summary(Figure {
            median,
            mean,
            later_mean: None,
            sd: sd.filter(|sd| usable(sd) && samples > 1),
            error: None,
            samples,
            percentiles: None,
        })
    }

    /// Adds the percentiles of `samples` to a summary. Other kinds of data are left as they are.
    pub fn spread_like(self, samples: &[f64]) -> Self {
        match self {
            Self::Summary(figure) => Self::Summary(Figure {
                percentiles: distribution(samples),
                later_mean: later_mean(samples),
                ..figure
            }),
            other => other,
        }
    }
}

/// Summarises the samples of one process run, or says why they are not a valid measurement.
pub fn reading(samples: &[f64], unit: &Unit, better: Better) -> Reading {
    summarised(Data::Samples(samples), unit, better)
}

/// The percentiles of two or more samples.
pub fn distribution(samples: &[f64]) -> Option<[f64; 4]> {
    (samples.len() > 1).then(|| percentiles(samples, Figure::PERCENTILES))
}

/// The mean of three or more samples, without the first.
pub fn later_mean(samples: &[f64]) -> Option<f64> {
    (samples.len() > 2).then(|| Moments::of(&samples[1..]).mean)
}

/// The same for rates, whose harmonic mean follows the time that all the work took.
fn later_rate(samples: &[f64]) -> Option<f64> {
    let times: Vec<_> = samples.iter().map(|it| nonzero(*it).recip()).collect();
    later_mean(&times).map(f64::recip)
}

/// One process run's figure in base units, or why it is not a valid measurement.
pub fn summarised(data: Data, unit: &Unit, better: Better) -> Reading {
    let figure = match data {
        Data::Value(value) => Figure::single(value),
        Data::Summary(figure) => figure,
        Data::Samples(samples) => {
            match samples
                .iter()
                .find(|sample| !(sample.is_finite() && **sample >= 0.0))
            {
                Some(bad) => Figure::single(*bad),
                None => {
                    let moments = Moments::of(samples);
                    let error = Sample::of(samples)
                        .spread
                        .map(|spread| (spread.variance / samples.len() as f64).sqrt());
                    Figure {
                        median: median(samples),
                        mean: moments.mean,
                        later_mean: if unit.is_rate() {
                            later_rate(samples)
                        } else {
                            later_mean(samples)
                        },
                        sd: moments.sd(),
                        error,
                        samples: moments.count,
                        percentiles: distribution(samples),
                    }
                }
            }
        }
    };
    if figure.samples > 0 && !(figure.median.is_finite() && figure.median >= 0.0) {
        return Reading::Failed(format!(
            "it reported {} {unit}, which is not a valid measurement",
            text::round_to(figure.median, 6)
        ));
    }
    let base = |value| unit.to_base(value);
    let [sd, error] = [figure.sd, figure.error]
        .map(|spread| spread.map(base).filter(|spread| spread.is_finite()));
    let percentiles = figure
        .percentiles
        .map(|all| all.map(base))
        .filter(|all| all.iter().all(|it| it.is_finite()));
    checked(Series::new(
        unit,
        better,
        vec![Figure {
            median: base(figure.median),
            mean: base(figure.mean),
            later_mean: figure
                .later_mean
                .map(base)
                .filter(|it| it.is_finite() && *it >= 0.0),
            sd,
            error,
            percentiles,
            ..figure
        }],
    ))
}

/// Fails a series unless all its figures can be compared as ratios.
pub fn checked(series: Series) -> Reading {
    match series.figures.iter().find(|figure| {
        !Figure::is_usable(
            figure.median,
            &series.unit,
            Some(series.better),
            series.method.as_deref(),
        ) || !figure.mean.is_finite()
    }) {
        Some(figure) if figure.samples == 0 => Reading::Failed("it reported no samples".into()),
        Some(Figure { median, .. }) if *median == 0.0 => Reading::Failed(format!(
            "it reported zero {}, with which nothing can be compared",
            series.unit
        )),
        Some(Figure { median, .. }) => Reading::Failed(format!(
            "it reported {median:e} {}, which is not a valid measurement",
            series.unit
        )),
        None => Reading::Measured(series),
    }
}

/// Summarises the occurrences of a traced range, of which less is better and which may all be zero.
///
/// The figure is their mean, so that work in every tenth step counts too. Of three or more, the first
/// is left out as a warm-up.
pub fn traced(samples: &[f64], unit: &Unit) -> Reading {
    let warm = if samples.len() >= 3 {
        &samples[1..]
    } else {
        samples
    };
    let moments = Moments::of(warm);
    let figure = Figure {
        sd: moments.sd(),
        samples: moments.count,
        percentiles: distribution(warm),
        ..Figure::single(moments.mean)
    };
    Reading::Measured(Series {
        method: Some(Method::TRACE.into()),
        ..Series::new(unit, Better::Lower, vec![figure])
    })
}
