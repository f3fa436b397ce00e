//! The history signal by signal, standardised, with gaps as NaN so that no lag reaches across one.

use std::ops::Range;

use levee_history::{Frames, Label};
use levee_shared::{Gate, Signal, Tap, When};
use rand::prelude::*;
use rayon::prelude::*;

use super::placeholders;
use super::statistics::{autocorrelation_time, between_block_share, moments, present, quantiles};
use super::tuning::{DRIFT_BLOCKS, DRIFT_SHARES};

/// The lags that input selection tries. No check may read further back than the last.
pub const LAGS: [usize; 6] = [0, 1, 2, 4, 8, 16];
const MAX_LAG: usize = LAGS[LAGS.len() - 1];
/// A two-state signal spends at least this share of the time, and this many frames, in each state.
const MIN_STATE_TIME: (f32, usize) = (0.03, 100);
const MAX_RARE_SWITCHES: usize = 200;
/// The resolution assumed for a status, in its own units.
const STATUS_RESOLUTION: f32 = 0.05;

#[derive(Clone, Debug)]
pub struct Column {
    /// `(value - shift) * gain`, after [`MAX_LAG`] rows of padding.
    values: Vec<f32>,
    pub shift: f32,
    pub gain: f32,
    /// The smallest difference that the signal can be trusted to show, standardised.
    pub resolution: f32,
    /// The lowest and highest plausible value, in the signal's own units.
    pub range: [f32; 2],
    /// From its 1st to its 99th percentile, standardised, and at least its resolution.
    pub usual_range: f32,
    pub placeholders_removed: usize,
    pub is_constant: bool,
    pub is_discrete: bool,
    /// Almost always at one value, as a standby pump is.
    pub is_idle: bool,
    /// The rows in which a status switches, or an idle signal leaves or regains its usual value, if that is rare.
    pub rare_switches: Vec<usize>,
    /// The share of its variance that lies between the means of [`DRIFT_BLOCKS`] blocks of time.
    pub drift_share: f32,
    pub autocorrelation_time: f32,
    /// For a signal with two clear states, a standardised value between them.
    pub state_threshold: Option<f32>,
}

#[derive(Clone, Debug)]
pub struct Columns {
    pub columns: Vec<Column>,
    /// Each row's index in the history's frames. A gap adds rows of NaN, which have the index of the next frame.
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
        Some(Gate { signal, above: self.columns[signal].state_threshold?, when })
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
    /// Whether it is a measurement that varies continuously, and neither jumps between two states nor is idle.
    pub fn is_gradual(&self) -> bool {
        !self.is_discrete && !self.is_idle && !self.has_two_states()
    }

    pub fn has_two_states(&self) -> bool {
        self.state_threshold.is_some()
    }

    /// The standardised value above which the signal counts as on: between its two states, or else mid-range.
    pub fn on_threshold(&self) -> f32 {
        self.state_threshold.unwrap_or((self.range[0].midpoint(self.range[1]) - self.shift) * self.gain)
    }

    /// Whether it is still drifting, so that the history has not shown its range.
    pub fn is_nonstationary(&self) -> bool {
        self.drift_share > DRIFT_SHARES[0]
    }

    fn new(signal: &Signal, mut values: Vec<f32>, rng: &mut StdRng) -> Self {
        let placeholders_removed = placeholders::remove(&mut values);
        let (shift, deviation) = moments(present(&values));
        let range = [f32::min, f32::max].map(|extreme| present(&values).reduce(extreme).unwrap_or_default());
        let is_discrete = signal.is_discrete();
        let magnitude = range[0].abs().max(range[1].abs());
        let step = if is_discrete { STATUS_RESOLUTION } else { signal.resolution.max(export_resolution(magnitude)) };
        let gain = 1.0 / deviation.max(step);
        let mut known: Vec<_> = present(&values).collect();
        let drift_share = between_block_share(&known, DRIFT_BLOCKS);
        let [first, lower, upper, last] = quantiles(&mut known, [0.01, 0.02, 0.98, 0.99]);
        drop(known);
        let threshold = state_threshold(&values, if is_discrete { 0.0 } else { step });
        let autocorrelation_time = autocorrelation_time(&values);
        let rare_switches = match (is_discrete, lower == upper) {
            (true, _) => rare_switches(&values, |a, b| a != b),
            (false, true) => rare_switches(&values, |a, b| (a == lower) != (b == lower)),
            (false, false) => Vec::new(),
        };
        // Dithered by the rounding error, so that no check depends on digits that the live feed may lack.
        let dither = if is_discrete || deviation == 0.0 { 0.0 } else { step - signal.resolution };
        values.iter_mut().for_each(|value| *value = (*value - shift + dither * (rng.random::<f32>() - 0.5)) * gain);
        Self {
            values,
            shift,
            gain,
            resolution: step * gain,
            range,
            usual_range: (last - first).max(step) * gain,
            placeholders_removed,
            is_constant: deviation == 0.0,
            is_discrete,
            is_idle: lower == upper,
            rare_switches,
            drift_share,
            autocorrelation_time,
            state_threshold: threshold.map(|threshold| (threshold - shift) * gain),
        }
    }
}

/// Empty for a signal that switches so often that ordinary quantiles cover its switches.
fn rare_switches(padded: &[f32], is_switch: impl Fn(f32, f32) -> bool) -> Vec<usize> {
    let pairs = padded[MAX_LAG - 1..].array_windows().enumerate();
    let switches = pairs.filter(|&(_, &[before, now])| !(before + now).is_nan() && is_switch(before, now));
    let rows: Vec<_> = switches.map(|(row, _)| row).take(MAX_RARE_SWITCHES + 1).collect();
    if rows.len() > MAX_RARE_SWITCHES { Vec::new() } else { rows }
}

/// Gateways and exports often keep two decimals, or three significant digits of a smaller value.
fn export_resolution(size: f32) -> f32 {
    if size > 0.0 { 10f32.powf(size.log10().floor() - 2.0).clamp(1e-20, 0.01).max(size * 1e-6) } else { 0.01 }
}

/// A value in the gap between a signal's lowest state and the rest, as a pump's flow has. There is such a gap if
/// the values span over 10 steps, and under 0.5% of them lie from 10% to 30% of the way up that span (all tuned).
fn state_threshold(values: &[f32], step: f32) -> Option<f32> {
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
