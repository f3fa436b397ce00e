//! A classifier's category codes and ranges, fitted on its training rows alone.

use levee_history::{Frames, Label};
use levee_shared::{Kind, Signal};

use super::cells::{UNSET_STATE, range};
use crate::encoding::Encoding;

/// A state with fewer rows counts as unseen, which also teaches the model what to make of an unseen one.
const MIN_ROWS: usize = 3;
const UNSEEN: f32 = Signal::UNSEEN as f32;

pub struct Codebook {
    pub signals: Vec<Signal>,
    /// For each category: its position, and the new code of each of its former states.
    recodings: Vec<(usize, Vec<f32>)>,
}

impl Codebook {
    /// Fits the codes to `training`, and rewrites it in them.
    pub fn fit(signals: &[Signal], training: &mut Frames, encoding: Encoding) -> Self {
        let mut book = Self { signals: signals.to_vec(), recodings: Vec::new() };
        let categories = book.signals.iter_mut().enumerate().filter(|(_, signal)| signal.kind == Kind::Category);
        for (position, signal) in categories {
            let order = order(&signal.states, &tally(signal.states.len(), position, training), encoding);
            let mut codes = vec![UNSEEN; signal.states.len()];
            order.iter().enumerate().for_each(|(code, &former)| codes[former] = code as f32);
            signal.states = order.iter().map(|&former| signal.states[former].clone()).collect();
            signal.unset = signal.unset.map(|former| recode(&codes, former));
            book.recodings.push((position, codes));
        }
        book.apply(training);
        for (position, signal) in book.signals.iter_mut().enumerate() {
            (signal.min, signal.max) = range(training.values.iter().skip(position).step_by(training.width).copied());
        }
        book
    }

    /// Rewrites frames of the signals that this was fitted from.
    pub fn apply(&self, frames: &mut Frames) {
        for row in frames.values.chunks_exact_mut(frames.width) {
            self.recodings.iter().for_each(|(position, codes)| row[*position] = recode(codes, row[*position]));
        }
    }
}

fn recode(codes: &[f32], former: f32) -> f32 {
    if former < 0.0 { UNSEEN } else { codes.get(former as usize).copied().unwrap_or(UNSEEN) }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    rows: usize,
    attacks: usize,
}

impl Tally {
    /// With Laplace smoothing.
    fn attack_share(self) -> f64 {
        (self.attacks + 1) as f64 / (self.rows + 2) as f64
    }
}

fn tally(states: usize, position: usize, training: &Frames) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); states];
    for (row, &label) in training.values.chunks_exact(training.width).zip(&training.labels) {
        if let Some(tally) = tallies.get_mut(row[position] as usize).filter(|_| row[position] >= 0.0) {
            tally.rows += 1;
            tally.attacks += usize::from(label == Label::Attack);
        }
    }
    tallies
}

/// The states to keep, in order. `Ranked` puts the likeliest attack first, so an unseen state (-1) looks like one too.
fn order(states: &[String], tallies: &[Tally], encoding: Encoding) -> Vec<usize> {
    let least = if encoding == Encoding::Ranked { MIN_ROWS } else { 1 };
    let mut order: Vec<_> =
        (0..states.len()).filter(|&code| tallies[code].rows >= least || states[code] == UNSET_STATE).collect();
    order.sort_by_key(|&code| &states[code]);
    if encoding == Encoding::Ranked {
        order.sort_by(|&a, &b| tallies[b].attack_share().total_cmp(&tallies[a].attack_share()));
    }
    order
}
