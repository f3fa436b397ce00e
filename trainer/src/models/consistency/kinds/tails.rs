//! A residual's band and EWMA, from its quantiles `q`, on the assumption that its tails decay exponentially.
//!
//! The upper edge is `q98 + margin * length + slack`, where the tail length is `(q98 - q75) / ln(0.25 / 0.02)`.

use std::time::Duration;

use levee_shared::{Band, Cusum, Drift};

use crate::models::consistency::fitted::Residuals;
use crate::models::consistency::statistics::{autocorrelation_time, moments, quantiles};
use crate::models::consistency::tuning::{DRIFT_BLOCKS, MAX_EWMA_SPAN};

/// A tail's length is measured between these two quantiles, and is at least this share of the usual span. Tuned.
const TAIL_QUANTILES: [f32; 2] = [0.02, 0.25];
const MIN_TAIL_LENGTH: f32 = 0.01;
/// A residual this many tail lengths beyond its band adds 1 to the CUSUM.
const LENGTHS_PER_UNIT: f32 = 3.0;
/// The most CUSUM units that fit in a band's minimum padding, and the fewest in its maximum padding. Tuned.
const UNITS_PER_PADDING: [f32; 2] = [5.0, 8.0];
/// In deviations: the scale of the slack for drift (tuned), and its cap (a steady drift for four more histories).
const DRIFT_SLACK: f32 = 8.0;
const MAX_DRIFT_SLACK: f32 = 16.0;
/// An EWMA's time constants in frames, by preference. The short one is allowed even beyond [`MAX_EWMA_SPAN`].
const EWMA_FRAMES: [f32; 2] = [32.0, 8.0];
/// An EWMA's limit is (this + margin / 2) of its own deviations, plus the factor times the band's slack. Tuned.
const EWMA_DEVIATIONS: f32 = 4.5;
const EWMA_SLACK_FACTOR: f32 = 1.5;
/// An EWMA needs this many time constants of history. Tuned.
const MIN_EWMA_SPANS: f32 = 12.0;
/// An EWMA may vary `[0] + [1] * smoothing` times as much as it would on white noise. Tuned.
const NOISE_TOLERANCE: [f32; 2] = [1.15, 5.0];

/// Bounds on how far a band reaches beyond the usual residuals.
#[derive(Clone, Copy)]
pub struct Padding {
    pub min: f32,
    pub max: f32,
}

impl Padding {
    const ANY: Self = Self { min: 0.0, max: f32::MAX };
}

/// The residuals in one state of a check's gate.
#[derive(Clone, Copy)]
struct Tails {
    centre: f32,
    /// The span of the usual residuals: their outer quantiles.
    ends: [f32; 2],
    /// The decay length of each tail. It is short where the residual ends sharply, as a level does at its set-point.
    lengths: [f32; 2],
    /// Extra width for rounding, and for a residual so slow that the history may not have shown its range.
    slack: f32,
}

impl Tails {
    fn new(mut values: Vec<f32>, floor: f32) -> Self {
        let drift_slack = drift_slack(&values);
        let [far, near] = TAIL_QUANTILES;
        let [low, lower, upper, high] = quantiles(&mut values, [far, near, 1.0 - near, 1.0 - far]);
        let (centre, deviation) = moments(values.iter().map(|value| value.clamp(low, high)));
        let shortest = (MIN_TAIL_LENGTH * (high - low)).max(floor / 2.0);
        let lengths = [lower - low, high - upper].map(|tail| (tail / (near / far).ln()).max(shortest));
        Self { centre, ends: [low, high], lengths, slack: floor + drift_slack * deviation }
    }

    fn band(&self, margin: f32, padding: Padding) -> Band {
        let [below, above] =
            self.lengths.map(|length| (margin * length + self.slack).max(padding.min).min(padding.max));
        // Where the padding bounds widen or narrow a band, the CUSUM's unit changes in proportion.
        let (min_unit, max_unit) = (padding.min / UNITS_PER_PADDING[0], padding.max / UNITS_PER_PADDING[1]);
        let gains = self.lengths.map(|length| 1.0 / (LENGTHS_PER_UNIT * length).max(min_unit).min(max_unit));
        Band { centre: self.centre, edges: [self.ends[0] - below, self.ends[1] + above], gains }
    }
}

/// How many deviations beyond its range so far a series may go. This grows as its autocorrelation time nears the
/// longest that can be measured: the history's length over [`DRIFT_BLOCKS`].
fn drift_slack(values: &[f32]) -> f32 {
    let share = DRIFT_BLOCKS as f32 * (autocorrelation_time(values) - 1.0) / values.len().max(1) as f32;
    (DRIFT_SLACK * share / (1.0 - share)).min(MAX_DRIFT_SLACK)
}

/// A residual's distribution: all that a [`Cusum`] needs, apart from the margin and the history's peaks.
pub struct ResidualShape {
    tails: [Tails; 2],
    /// The 95th percentile of the excess over the band at margin 0.
    usual_excess: f32,
    smoothing: f32,
    /// The EWMA's root mean square, in half-widths of the band at margin 0.
    spread: f32,
    rounding_share: f32,
}

/// Whether a check has an EWMA.
#[derive(Clone, Copy)]
pub enum Averaging {
    /// For a residual that is really a state, whose mean is only a duty cycle.
    Never,
    /// Only if averaging shrinks the residual as it would white noise. Otherwise the EWMA would alarm on drift.
    IfNoise,
    /// Always, with this time constant in frames.
    Over(f32),
}

impl ResidualShape {
    pub fn new(residuals: &Residuals, floor: f32, averaging: Averaging, period: Duration) -> Self {
        let (lower, upper) = (Tails::new(residuals.in_state(false), floor), residuals.in_state(true));
        let tails = [lower, if upper.is_empty() { lower } else { Tails::new(upper, floor) }];
        let bands = tails.map(|tails| tails.band(0.0, Padding::ANY));
        let of_each = |measure: fn(&Band, f32) -> f32| {
            residuals.iter().map(move |(_, value, gated)| measure(&bands[usize::from(gated)], value))
        };
        let [usual_excess] = quantiles(&mut of_each(Band::excess).collect::<Vec<_>>(), [0.95]);
        let offsets: Vec<_> = of_each(Band::offset).map(|offset| offset.clamp(-1.0, 1.0)).collect();
        let is_allowed = |&frames: &f32| frames <= EWMA_FRAMES[1] || period.mul_f32(frames) <= MAX_EWMA_SPAN;
        let ewma = match averaging {
            Averaging::Never => None,
            Averaging::IfNoise => EWMA_FRAMES.into_iter().filter(is_allowed).find_map(|at| ewma_if_noise(&offsets, at)),
            Averaging::Over(frames) => Some((frames.recip(), ewma_spread(&offsets, frames))),
        };
        let (smoothing, spread) = ewma.unwrap_or((0.0, 1.0));
        // In a sum of changes over a window, rounding errors cancel except at the two ends.
        let rounding_share = if let Averaging::Over(frames) = averaging { frames.recip() } else { 1.0 };
        Self { tails, usual_excess, smoothing, spread, rounding_share }
    }

    /// The span of the usual residuals, in the state where it is wider.
    pub fn usual_width(&self) -> f32 {
        self.tails.iter().map(|tails| tails.ends[1] - tails.ends[0]).fold(0.0, f32::max)
    }

    /// The bands at `margin` and the least EWMA limit. The caller sets the CUSUM's limits.
    pub fn rule(&self, margin: f32, padding: Padding) -> Cusum {
        let bands_at = |margin: f32, padding: Padding| self.tails.map(|tails| tails.band(margin, padding));
        let narrowest = |bands: [Band; 2]| bands.iter().map(|band| band.width()).fold(f32::MAX, f32::min);
        let slack = EWMA_SLACK_FACTOR * self.rounding_share * self.tails[0].slack.max(self.tails[1].slack);
        let noise_limit = (EWMA_DEVIATIONS + margin / 2.0) * self.spread * narrowest(bands_at(0.0, Padding::ANY));
        Cusum {
            bands: bands_at(margin, padding),
            threshold: f32::MAX,
            outlier_limit: f32::MAX,
            outlier_step: f32::MAX,
            usual: ((self.usual_excess - margin / LENGTHS_PER_UNIT) / 2.0).min(0.0),
            smoothing: self.smoothing,
            drift: Drift::default(),
            ewma_limit: (noise_limit + slack).max(2.0 * padding.min) / narrowest(bands_at(margin, padding)),
        }
    }
}

/// The smoothing and spread of an EWMA over `frames`, if it passes the test of [`Averaging::IfNoise`].
fn ewma_if_noise(offsets: &[f32], frames: f32) -> Option<(f32, f32)> {
    let (spread, (_, deviation)) = (ewma_spread(offsets, frames), moments(offsets.iter().copied()));
    let smoothing = frames.recip();
    let of_noise = deviation * (smoothing / 2.0).sqrt();
    let is_noise = spread < (NOISE_TOLERANCE[0] + NOISE_TOLERANCE[1] * smoothing) * of_noise;
    (offsets.len() as f32 >= MIN_EWMA_SPANS * frames && is_noise).then_some((smoothing, spread))
}

/// The root mean square of an EWMA over `frames`.
fn ewma_spread(offsets: &[f32], frames: f32) -> f32 {
    let means = offsets.iter().scan(0.0, |mean, offset| {
        *mean += (offset - *mean) / frames;
        Some(*mean)
    });
    let (bias, spread) = moments(means);
    spread.hypot(bias)
}
