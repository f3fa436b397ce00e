//! Where a check's residual normally lies, from the shape of its tails.

use std::time::Duration;

use levee_shared::{Band, Cusum, Drift};

use crate::models::consistency::fitted::Residuals;
use crate::models::consistency::statistics::{autocorrelation_time, moments, quantiles};
use crate::models::consistency::tuning::SHIFT;

/// A tail is measured between these two shares of the residuals, and taken to fall exponentially.
const TAIL: [f32; 2] = [0.02, 0.25];
/// A residual this many tail lengths beyond its band adds 1 to the evidence.
const LENGTHS_PER_UNIT: f32 = 3.0;
/// In deviations: room for a steady drift to go on for four times the history.
const MAX_DOUBT: f32 = 16.0;
/// The frames that a slow mean may average over. It never spans more than a shift, since days have a rhythm.
const SLOW_FRAMES: [f32; 2] = [32.0, 8.0];

/// Bounds on how far a band reaches beyond the usual residuals.
#[derive(Clone, Copy)]
pub struct Room {
    pub min: f32,
    pub max: f32,
}

impl Room {
    const ANY: Self = Self { min: 0.0, max: f32::MAX };
}

/// The residuals in one state of a check's gate.
#[derive(Clone, Copy)]
struct Tails {
    centre: f32,
    ends: [f32; 2],
    /// Short where the residual ends sharply, as a level does at its set-point.
    lengths: [f32; 2],
    /// For rounding, and for how little a short history of a slow residual says about its range.
    slack: f32,
}

impl Tails {
    fn new(mut values: Vec<f32>, floor: f32) -> Self {
        let drift_margin = drift_margin(&values);
        let [far, near] = TAIL;
        let [low, lower, upper, high] = quantiles(&mut values, [far, near, 1.0 - near, 1.0 - far]);
        let (centre, deviation) = moments(values.iter().map(|value| value.clamp(low, high)));
        let shortest = (0.01 * (high - low)).max(floor / 2.0);
        let lengths = [lower - low, high - upper].map(|tail| (tail / (near / far).ln()).max(shortest));
        Self { centre, ends: [low, high], lengths, slack: floor + drift_margin * deviation }
    }

    fn band(&self, margin: f32, room: Room) -> Band {
        let [below, above] = self.lengths.map(|length| (margin * length + self.slack).max(room.min).min(room.max));
        // A band that was widened or narrowed has its unit of evidence in proportion.
        let gains =
            self.lengths.map(|length| 1.0 / (LENGTHS_PER_UNIT * length).max(room.min / 5.0).min(room.max / 8.0));
        Band { centre: self.centre, edges: [self.ends[0] - below, self.ends[1] + above], gains }
    }
}

/// How many deviations beyond its range a series may yet go. The nearer its memory comes to an eighth of the
/// history, which is the most that can be measured, the more it is a drift.
fn drift_margin(values: &[f32]) -> f32 {
    let unsettled = 8.0 * (autocorrelation_time(values) - 1.0) / values.len().max(1) as f32;
    (8.0 * unsettled / (1.0 - unsettled)).min(MAX_DOUBT)
}

/// All that a check's evidence rule needs to know, but for the margin and the history's worst moments.
pub struct Shape {
    tails: [Tails; 2],
    usual: f32,
    smoothing: f32,
    /// The deviation of the slow mean, in the units of the narrower band at no margin.
    spread: f32,
    rounding_share: f32,
}

/// Whether a check has an EWMA.
#[derive(Clone, Copy)]
pub enum Averaging {
    /// Its residual is really a state, whose mean is only a duty cycle.
    Never,
    IfNoise,
    Over(f32),
}

impl Shape {
    pub fn new(residuals: &Residuals, floor: f32, averaging: Averaging, period: Duration) -> Self {
        let (lower, upper) = (Tails::new(residuals.in_state(false), floor), residuals.in_state(true));
        let tails = [lower, if upper.is_empty() { lower } else { Tails::new(upper, floor) }];
        let bands = tails.map(|tails| tails.band(0.0, Room::ANY));
        let of_each = |measure: fn(&Band, f32) -> f32| {
            residuals.iter().map(move |(_, value, gated)| measure(&bands[usize::from(gated)], value))
        };
        let [usual] = quantiles(&mut of_each(Band::excess).collect::<Vec<_>>(), [0.95]);
        let offsets: Vec<_> = of_each(Band::offset).map(|offset| offset.clamp(-1.0, 1.0)).collect();
        let spans = SLOW_FRAMES.into_iter().filter(|&frames| frames <= 8.0 || period.mul_f32(frames) <= SHIFT);
        let (smoothing, spread) = match averaging {
            Averaging::Never => None,
            Averaging::IfNoise => spans.filter_map(|frames| slow_mean(&offsets, frames)).next(),
            Averaging::Over(frames) => Some((frames.recip(), ewma_spread(&offsets, frames))),
        }
        .unwrap_or((0.0, 1.0));
        // Summed over a window, the rounding of each change cancels but at the two ends.
        let rounding_share = if let Averaging::Over(frames) = averaging { frames.recip() } else { 1.0 };
        Self { tails, usual, smoothing, spread, rounding_share }
    }

    /// The span of the usual residuals, in the state where it is wider.
    pub fn usual_width(&self) -> f32 {
        self.tails.iter().map(|tails| tails.ends[1] - tails.ends[0]).fold(0.0, f32::max)
    }

    /// A rule that is `margin` tail lengths wider, with the least allowance and no limits on its sum yet.
    pub fn rule(&self, margin: f32, room: Room) -> Cusum {
        let narrowest = |margin, room| {
            self.tails.map(|tails| tails.band(margin, room)).iter().map(|band| band.width()).fold(f32::MAX, f32::min)
        };
        let slack = 1.5 * self.rounding_share * self.tails[0].slack.max(self.tails[1].slack);
        Cusum {
            bands: self.tails.map(|tails| tails.band(margin, room)),
            threshold: f32::MAX,
            outlier_limit: f32::MAX,
            outlier_step: f32::MAX,
            usual: ((self.usual - margin / LENGTHS_PER_UNIT) / 2.0).min(0.0),
            smoothing: self.smoothing,
            drift: Drift::default(),
            ewma_limit: ((4.5 + margin / 2.0) * self.spread * narrowest(0.0, Room::ANY) + slack).max(2.0 * room.min)
                / narrowest(margin, room),
        }
    }
}

/// The smoothing and deviation of a mean over `frames`, if averaging shrinks the residual as it does noise.
/// Where it does not, the sensor drifts, and a slow mean would only alarm on that.
fn slow_mean(offsets: &[f32], frames: f32) -> Option<(f32, f32)> {
    let (spread, (_, deviation)) = (ewma_spread(offsets, frames), moments(offsets.iter().copied()));
    let smoothing = frames.recip();
    let of_noise = deviation * (smoothing / 2.0).sqrt();
    (offsets.len() as f32 >= 12.0 * frames && spread < (1.15 + 5.0 * smoothing) * of_noise)
        .then_some((smoothing, spread))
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
