//! The districts' demand for water: morning and evening peaks, quieter weekends, and AR(1) noise for the weather.

use std::array;
use std::f64::consts::TAU;

use super::FRAMES_PER_DAY;

/// Each district's mean demand in litres a second, and the delay of its daily pattern in hours.
const DISTRICTS: [(f64, f64); 3] = [(40.0, 0.0), (25.0, 0.75), (15.0, -0.5)];
/// The AR(1) coefficient, per frame, of the deviation from the usual pattern.
const PERSISTENCE: f64 = 0.95;

#[derive(Default)]
pub struct Demand {
    deviations: [f64; 3],
}

impl Demand {
    /// Frame 0 is midnight on a Monday. `noise` draws from the standard normal distribution.
    pub fn at(&mut self, frame: usize, mut noise: impl FnMut() -> f64) -> [f64; 3] {
        let day = frame as f64 / FRAMES_PER_DAY as f64;
        let (weekly, weekend_delay) = if frame / FRAMES_PER_DAY % 7 >= 5 { (0.92, 1.5) } else { (1.0, 0.0) };
        array::from_fn(|district| {
            let (mean, delay) = DISTRICTS[district];
            let phase = TAU * (day - (delay + weekend_delay) / 24.0);
            let daily = 1.0 - 0.3 * (phase - 0.5).cos() - 0.22 * (2.0 * phase - 0.9).cos();
            let deviation = &mut self.deviations[district];
            *deviation = PERSISTENCE * *deviation + 0.02 * noise();
            mean * weekly * daily * deviation.tanh().exp()
        })
    }
}
