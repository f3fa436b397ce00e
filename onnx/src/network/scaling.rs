//! Converts between engineering units and the scaled values that a network reads.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use super::{LANES, combine, vectorised};

/// Narrow rows are scaled several at a time, in chunks of at least about this many values.
const CHUNK_VALUES: usize = 256;

/// `(x - shift) * gain` for each column, where `x` is the value or its signed `ln(1 + |value|)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    pub log: Vec<bool>,
    pub shift: Vec<f32>,
    pub gain: Vec<f32>,
}

impl Scaling {
    pub fn identity(width: usize) -> Self {
        Self { log: vec![false; width], shift: vec![0.0; width], gain: vec![1.0; width] }
    }

    /// Maps each column of `rows` onto 0 to 1.
    pub fn min_max(rows: &[f32], log: Vec<bool>) -> Self {
        Self::fitted(rows, log, |column| {
            let [min, max] = [f64::min, f64::max].map(|pick| column.iter().copied().reduce(pick).unwrap_or(0.0));
            (min, max - min)
        })
    }

    /// Gives each column of `rows` a mean of 0 and a standard deviation of 1.
    pub fn standard(rows: &[f32], log: Vec<bool>) -> Self {
        Self::fitted(rows, log, |column| {
            let count = column.len().max(1) as f64;
            let mean = column.iter().sum::<f64>() / count;
            (mean, (column.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt())
        })
    }

    /// A constant column keeps its units, so that the network still sees it move.
    fn fitted(rows: &[f32], log: Vec<bool>, centre_and_spread: impl Fn(&[f64]) -> (f64, f64)) -> Self {
        let fit = |(column, &is_log): (usize, &bool)| {
            let values = rows.iter().skip(column).step_by(log.len());
            let values: Vec<_> =
                values.map(|&value| f64::from(if is_log { signed_log(value) } else { value })).collect();
            let (centre, spread) = centre_and_spread(&values);
            (centre as f32, Some(spread.recip() as f32).filter(|gain| gain.is_normal()).unwrap_or(1.0))
        };
        let (shift, gain) = log.iter().enumerate().map(fit).unzip();
        Self { log, shift, gain }
    }

    pub fn has_logs(&self) -> bool {
        self.log.contains(&true)
    }

    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        let mut scaled = vec![0.0; rows.len()];
        self.repeated().apply(rows, &mut scaled);
        scaled
    }

    pub fn invert(&self, scaled: &[f32]) -> Vec<f32> {
        let restore = |(&scaled, column): (&f32, usize)| {
            let value = scaled / self.gain[column] + self.shift[column];
            if self.log[column] { value.abs().exp_m1().copysign(value) } else { value }
        };
        scaled.iter().zip((0..self.log.len()).cycle()).map(restore).collect()
    }

    pub fn repeated(&self) -> RepeatedScaling {
        let rows = (CHUNK_VALUES / self.log.len().max(1)).next_multiple_of(LANES).max(1);
        let log = self.log.iter().map(|&is_log| f32::from(is_log)).collect::<Vec<_>>().repeat(rows);
        let (shift, gain) = (self.shift.repeat(rows), self.gain.repeat(rows));
        RepeatedScaling { log: self.has_logs().then_some(log), shift, gain }
    }
}

/// A scaling repeated for several rows, so that vector loops need not stop at the end of each row.
#[derive(Debug)]
pub struct RepeatedScaling {
    log: Option<Vec<f32>>,
    shift: Vec<f32>,
    gain: Vec<f32>,
}

impl RepeatedScaling {
    pub fn apply(&self, rows: &[f32], scaled: &mut [f32]) {
        for (values, scaled) in rows.chunks(self.shift.len()).zip(scaled.chunks_mut(self.shift.len())) {
            let columns = scaled.iter_mut().zip(values).zip(self.shift.iter().zip(&self.gain));
            vectorised(
                #[inline(always)]
                || match &self.log {
                    None => {
                        for ((scaled, value), (shift, gain)) in columns {
                            *scaled = (value - shift) * gain;
                        }
                    }
                    Some(log) => {
                        for (((scaled, &value), (shift, gain)), &log) in columns.zip(log) {
                            let logged = signed_log(value);
                            *scaled = (if log == 0.0 { value } else { logged } - shift) * gain;
                        }
                    }
                },
            );
        }
    }

    /// The chain rule: turns gradients with respect to scaled values into gradients with respect to `rows`.
    pub fn chain(&self, rows: &[f32], gradients: &mut [f32]) {
        for (values, gradients) in rows.chunks(self.gain.len()).zip(gradients.chunks_mut(self.gain.len())) {
            combine(gradients, &self.gain, values, |gradient, gain, _| gradient * gain);
            if let Some(log) = &self.log {
                combine(gradients, log, values, |gradient, log, value| gradient / (1.0 + log * value.abs()));
            }
        }
    }
}

/// `ln(1 + |value|)` with the value's sign, written out because the library's logarithm does not vectorise.
#[inline(always)]
fn signed_log(value: f32) -> f32 {
    let argument = 1.0 + value.abs();
    let exponent = argument.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 23;
    let mantissa = f32::from_bits(argument.to_bits().wrapping_sub(exponent << 23));
    // ln(m) = 2 atanh((m - 1) / (m + 1)), and within a factor of sqrt 2 of 1 four terms are exact.
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    let series = 2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0)));
    let log = exponent as i32 as f32 * LN_2 + ratio * series;
    if argument < f32::INFINITY { log.copysign(value) } else { value }
}
