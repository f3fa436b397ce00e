//! Finds the values that a logger wrote in place of a reading. Even a few would widen a signal's bands beyond use.

use super::statistics::{present, quantiles};

/// A rare value this many times the usual span outside it is no reading.
const OUTLIER_SPANS: f32 = 50.0;
/// The same for a signal that has no usual span, in multiples of its value.
const OUTLIER_LEVELS: f32 = 5_000.0;
/// The same for a value that loggers are known to use, however often it comes.
const CODE_SPANS: f32 = 2.0;

/// Replaces the placeholders with NaN, and returns how many there were.
pub fn remove(values: &mut [f32]) -> usize {
    let mut readings: Vec<_> = present(values).filter(|&value| !is_code(value)).collect();
    if readings.is_empty() {
        return 0;
    }
    let [low, high] = quantiles(&mut readings, [0.002, 0.998]);
    let max_distance = if high > low { OUTLIER_SPANS * (high - low) } else { OUTLIER_LEVELS * low.abs().max(1.0) };
    let is_placeholder = |value: &&mut f32| {
        let distance = (low - **value).max(**value - high);
        distance > max_distance || (distance > CODE_SPANS * (high - low) && is_code(**value))
    };
    values.iter_mut().filter(is_placeholder).map(|value| *value = f32::NAN).count()
}

/// Whether loggers are known to use the value: all nines, or the limit of a 16- or 32-bit register.
fn is_code(value: f32) -> bool {
    const NINES: [f32; 8] = [999.0, 999.9, 999.99, 9_999.0, 9_999.9, 9_999.99, 99_999.0, 999_999.0];
    const REGISTER_LIMITS: [f32; 5] = [32_767.0, 32_768.0, 65_535.0, 2_147_483_648.0, 4_294_967_296.0];
    value.abs() >= NINES[0] && (NINES.contains(&value.abs()) || REGISTER_LIMITS.contains(&value.abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_go_however_many_they_are_and_a_reading_of_999_stays() {
        let mut flow: Vec<_> = (0..1_000).map(|row| if row % 20 == 0 { -9_999.0 } else { row as f32 }).collect();
        assert_eq!(remove(&mut flow), 50);
        assert_eq!(flow[999], 999.0);
    }
}
