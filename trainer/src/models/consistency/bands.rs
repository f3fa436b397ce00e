//! Where a check's residual normally lies, from the shape of its tails.

use std::time::Duration;

use levee_shared::{Accumulator, Band};

use super::fitted::Residuals;
use super::statistics::{memory, moments, quantiles};

/// A tail is measured between these two shares of the residuals, and taken to fall exponentially.
const TAIL: [f32; 2] = [0.02, 0.25];
/// A residual this many tail lengths beyond its band adds 1 to the evidence.
const LENGTHS_PER_UNIT: f32 = 3.0;
/// In deviations: room for a steady drift to go on for four times the history.
const MOST_DOUBT: f32 = 16.0;
/// The frames that a slow mean may average over. It never spans more than a shift, since days have a rhythm.
const SLOW_FRAMES: [f32; 2] = [32.0, 8.0];
const SHIFT: Duration = Duration::from_secs(8 * 3_600);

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
        let doubt = doubt(&values);
        let [far, near] = TAIL;
        let [low, lower, upper, high] = quantiles(&mut values, [far, near, 1.0 - near, 1.0 - far]);
        let (centre, deviation) = moments(values.iter().map(|value| value.clamp(low, high)));
        let shortest = (0.01 * (high - low)).max(floor / 2.0);
        let lengths = [lower - low, high - upper].map(|tail| (tail / (near / far).ln()).max(shortest));
        Self { centre, ends: [low, high], lengths, slack: floor + doubt * deviation }
    }

    fn band(&self, margin: f32) -> Band {
        let [below, above] = self.lengths.map(|length| margin * length + self.slack);
        let gains = self.lengths.map(|length| 1.0 / (LENGTHS_PER_UNIT * length));
        Band { centre: self.centre, edges: [self.ends[0] - below, self.ends[1] + above], gains }
    }
}

/// How many deviations beyond its range a series may yet go. The nearer its memory comes to an eighth of the
/// history, which is the most that can be measured, the more it is a drift.
fn doubt(values: &[f32]) -> f32 {
    let unsettled = 8.0 * (memory(values) - 1.0) / values.len().max(1) as f32;
    (8.0 * unsettled / (1.0 - unsettled)).min(MOST_DOUBT)
}

/// All that a check's evidence rule needs to know, but for the margin and the history's worst moments.
pub struct Shape {
    tails: [Tails; 2],
    usual: f32,
    smoothing: f32,
    /// The deviation of the slow mean, in the units of the narrower band at no margin.
    spread: f32,
}

impl Shape {
    /// A check `may_be_slow` unless its residual is really a state, whose mean is only a duty cycle.
    pub fn new(residuals: &Residuals, floor: f32, may_be_slow: bool, period: Duration) -> Self {
        let (lower, upper) = (Tails::new(residuals.in_state(false), floor), residuals.in_state(true));
        let tails = [lower, if upper.is_empty() { lower } else { Tails::new(upper, floor) }];
        let bands = tails.map(|tails| tails.band(0.0));
        let of_each = |measure: fn(&Band, f32) -> f32| {
            residuals.iter().map(move |(_, value, gated)| measure(&bands[usize::from(gated)], value))
        };
        let [usual] = quantiles(&mut of_each(Band::excess).collect::<Vec<_>>(), [0.95]);
        let offsets: Vec<_> = of_each(Band::offset).map(|offset| offset.clamp(-1.0, 1.0)).collect();
        let spans =
            SLOW_FRAMES.into_iter().filter(|&frames| may_be_slow && (frames <= 8.0 || period.mul_f32(frames) <= SHIFT));
        let (smoothing, spread) = spans.filter_map(|frames| slow_mean(&offsets, frames)).next().unwrap_or((0.0, 1.0));
        Self { tails, usual, smoothing, spread }
    }

    /// A rule that is `margin` tail lengths wider, with the least allowance and no limits on its sum yet.
    pub fn rule(&self, margin: f32) -> Accumulator {
        let narrowest = |margin| {
            self.tails.map(|tails| tails.band(margin)).iter().map(|band| band.width()).fold(f32::MAX, f32::min)
        };
        let slack = 1.5 * self.tails[0].slack.max(self.tails[1].slack);
        Accumulator {
            bands: self.tails.map(|tails| tails.band(margin)),
            threshold: f32::MAX,
            gross: f32::MAX,
            leap: f32::MAX,
            usual: ((self.usual - margin / LENGTHS_PER_UNIT) / 2.0).min(0.0),
            smoothing: self.smoothing,
            allowance: ((4.5 + margin / 2.0) * self.spread * narrowest(0.0) + slack) / narrowest(margin),
        }
    }
}

/// The smoothing and deviation of a mean over `frames`, if averaging shrinks the residual as it does noise.
/// Where it does not, the sensor drifts, and a slow mean would only alarm on that.
fn slow_mean(offsets: &[f32], frames: f32) -> Option<(f32, f32)> {
    let smoothing = frames.recip();
    let means = offsets.iter().scan(0.0, |mean, offset| {
        *mean += smoothing * (offset - *mean);
        Some(*mean)
    });
    let ((bias, spread), (_, deviation)) = (moments(means), moments(offsets.iter().copied()));
    let (spread, of_noise) = (spread.hypot(bias), deviation * (smoothing / 2.0).sqrt());
    (offsets.len() as f32 >= 12.0 * frames && spread < (1.15 + 5.0 * smoothing) * of_noise)
        .then_some((smoothing, spread))
}
