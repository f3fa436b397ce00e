//! The history signal by signal, standardised, with gaps as NaN so that no lag reaches across one.

use std::ops::Range;

use levee_history::{Frames, Label};
use levee_shared::{Gate, Signal, Tap, When};
use rand::prelude::*;
use rayon::prelude::*;

use super::placeholders;
use super::statistics::{autocorrelation_time, between_blocks, moments, present, quantiles};
use super::tuning::DRIFT_SHARES;

/// The lags that a check may choose from.
pub const LAGS: [usize; 6] = [0, 1, 2, 4, 8, 16];
const MAX_LAG: usize = LAGS[LAGS.len() - 1];
/// A gate spends at least this share of the time, and this many frames, in each state.
const MIN_STATE_TIME: (f32, usize) = (0.03, 100);
const MAX_RARE_SWITCHES: usize = 200;

#[derive(Clone, Debug)]
pub struct Column {
    /// `(value - shift) * gain`, after [`MAX_LAG`] rows of padding.
    values: Vec<f32>,
    pub shift: f32,
    pub gain: f32,
    /// The smallest difference that the signal can be trusted to show, standardised.
    pub step: f32,
    /// The lowest and highest plausible value, in the signal's own units.
    pub range: [f32; 2],
    /// From its 1st to its 99th percentile, standardised, and at least one step.
    pub usual_range: f32,
    /// How many values were left out as placeholders.
    pub absurd: usize,
    pub is_constant: bool,
    pub is_discrete: bool,
    /// Almost always at one value, as a standby pump is.
    pub is_idle: bool,
    /// For a status that seldom switches, or a signal that seldom leaves its rest: the rows in which it does.
    pub rare_switches: Vec<usize>,
    /// The share of its variance that lies between eighths of the history.
    pub drift_share: f32,
    pub autocorrelation_time: f32,
    /// For a signal with two clear states, a standardised value between them.
    pub divide: Option<f32>,
}

#[derive(Clone, Debug)]
pub struct Columns {
    pub columns: Vec<Column>,
    /// For each row, its frame; a row in a gap has the next one.
    pub frames: Vec<usize>,
    /// The rows in which any signal is known.
    pub known_rows: Vec<usize>,
}

impl Columns {
    /// Frames labelled as attacks are left out.
    pub fn new(signals: &[Signal], frames: &Frames, seed: u64) -> Self {
        let repeats = |frame: usize| if frame == 0 { 1 } else { (frames.skipped[frame] as usize).min(MAX_LAG) + 1 };
        let rows: Vec<_> = (0..frames.len()).flat_map(|frame| std::iter::repeat_n(frame, repeats(frame))).collect();
        let column = |(index, signal)| {
            let value = |(row, &frame): (usize, &usize)| {
                let is_known_normal = rows.get(row + 1) != Some(&frame) && frames.labels[frame] != Label::Attack;
                if is_known_normal { frames.row(frame)[index] } else { f32::NAN }
            };
            let values = [f32::NAN; MAX_LAG].into_iter().chain(rows.iter().enumerate().map(value)).collect();
            Column::new(signal, values, &mut super::rng(seed, index))
        };
        let columns: Vec<Column> = signals.par_iter().enumerate().map(column).collect();
        let is_known = |row: &usize| columns.iter().any(|column| !column.values[MAX_LAG + row].is_nan());
        Self { known_rows: (0..rows.len()).filter(is_known).collect(), columns, frames: rows }
    }

    pub fn rows(&self) -> usize {
        self.frames.len()
    }

    /// What the tap reads in each row.
    pub fn series(&self, tap: Tap) -> &[f32] {
        &self.columns[tap.signal].values[MAX_LAG - tap.lag..][..self.rows()]
    }

    /// `None` unless the signal has two clear states.
    pub fn gate(&self, signal: usize, when: When) -> Option<Gate> {
        Some(Gate { signal, above: self.columns[signal].divide?, when })
    }

    /// The signal in its own units and exactly as recorded, with NaN wherever its column has one.
    pub fn recorded(&self, signal: usize, frames: &Frames) -> Vec<f32> {
        let rows = self.series(Tap::now(signal)).iter().zip(&self.frames);
        rows.map(|(value, &frame)| if value.is_nan() { f32::NAN } else { frames.row(frame)[signal] }).collect()
    }

    pub fn set_aside(&mut self, rows: &Range<usize>) {
        for column in &mut self.columns {
            column.values[MAX_LAG..][rows.clone()].fill(f32::NAN);
        }
        self.known_rows.retain(|row| !rows.contains(row));
    }

    /// The rows in which every one of the taps reads a value.
    pub fn complete(&self, taps: &[Tap], rows: &[usize]) -> Vec<usize> {
        rows.iter().copied().filter(|&row| taps.iter().all(|&tap| !self.series(tap)[row].is_nan())).collect()
    }
}

impl Column {
    /// A measurement that moves by degrees, and does not jump between states or rest at one value.
    pub fn is_gradual(&self) -> bool {
        !self.is_discrete && !self.is_idle && self.divide.is_none()
    }

    /// Whether it is still drifting, so that the history has not shown its range.
    pub fn is_nonstationary(&self) -> bool {
        self.drift_share > DRIFT_SHARES[0]
    }

    fn new(signal: &Signal, mut values: Vec<f32>, rng: &mut StdRng) -> Self {
        let absurd = placeholders::remove(&mut values);
        let (shift, deviation) = moments(present(&values));
        let range = [f32::min, f32::max].map(|extreme| present(&values).reduce(extreme).unwrap_or_default());
        let is_discrete = signal.is_discrete();
        let step =
            if is_discrete { 0.05 } else { signal.resolution.max(export_step(range[0].abs().max(range[1].abs()))) };
        let gain = 1.0 / deviation.max(step);
        let [first, lower, upper, last] =
            quantiles(&mut present(&values).collect::<Vec<_>>(), [0.01, 0.02, 0.98, 0.99]);
        let divide = divide(&values, if is_discrete { 0.0 } else { step }).map(|divide| (divide - shift) * gain);
        let drift_share = between_blocks(&present(&values).collect::<Vec<_>>(), 8);
        let autocorrelation_time = autocorrelation_time(&values);
        let rare_switches = match (is_discrete, lower == upper) {
            (true, _) => rare_switches(&values, |a, b| a != b),
            (false, true) => rare_switches(&values, |a, b| (a == lower) != (b == lower)),
            (false, false) => Vec::new(),
        };
        // Blurred as rounding would blur it, so that no check leans on digits that the live feed may lack.
        let blur = if is_discrete || deviation == 0.0 { 0.0 } else { step - signal.resolution };
        values.iter_mut().for_each(|value| *value = (*value - shift + blur * (rng.random::<f32>() - 0.5)) * gain);
        Self {
            values,
            shift,
            gain,
            step: step * gain,
            range,
            usual_range: (last - first).max(step) * gain,
            absurd,
            is_constant: deviation == 0.0,
            is_discrete,
            is_idle: lower == upper,
            rare_switches,
            drift_share,
            autocorrelation_time,
            divide,
        }
    }
}

/// Empty for a signal that switches so often that any statistic has seen it do so.
fn rare_switches(padded: &[f32], is_switch: impl Fn(f32, f32) -> bool) -> Vec<usize> {
    let pairs = padded[MAX_LAG - 1..].array_windows().enumerate();
    let switches = pairs.filter(|&(_, &[before, now])| !(before + now).is_nan() && is_switch(before, now));
    let rows: Vec<_> = switches.map(|(row, _)| row).take(MAX_RARE_SWITCHES + 1).collect();
    if rows.len() > MAX_RARE_SWITCHES { Vec::new() } else { rows }
}

/// Gateways and exports often keep two decimals, or three significant digits of a smaller value.
fn export_step(size: f32) -> f32 {
    if size > 0.0 { 10f32.powf(size.log10().floor() - 2.0).clamp(1e-20, 0.01).max(size * 1e-6) } else { 0.01 }
}

/// A value in the empty space between a signal's lowest state and the rest, as a pump's flow has.
fn divide(values: &[f32], step: f32) -> Option<f32> {
    let mut values: Vec<_> = present(values).collect();
    let rarest = MIN_STATE_TIME.0.max(MIN_STATE_TIME.1 as f32 / values.len() as f32);
    if rarest >= 0.5 {
        return None;
    }
    let [low, high] = quantiles(&mut values, [rarest, 1.0 - rarest]);
    let between = low + 0.1 * (high - low)..low + 0.3 * (high - low);
    let in_between = values.iter().filter(|value| between.contains(value)).count();
    (high > low + 10.0 * step && in_between * 200 < values.len()).then_some(between.start.midpoint(between.end))
}
