//! Finds a node's best split by Gini impurity, from histograms of a few random columns.

use std::ops::{Add, Sub};

use rand::prelude::*;

use super::bins::{BINS, Bin, Binned};

const COLUMNS_PER_PASS: usize = 6;
/// With fewer samples than this, reading their bins again is quicker than looking through every bin.
const FEW_SAMPLES: usize = BINS / 2;

/// Rows in the low 32 bits and the attacks among them in the high 32, so that one addition counts both.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tally(u64);

impl Tally {
    pub fn new(rows: u32, is_attack: bool) -> Self {
        Self(u64::from(rows) * (1 + (u64::from(is_attack) << 32)))
    }

    pub fn rows(self) -> u32 {
        self.0 as u32
    }

    pub fn attacks(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

/// A group of rows in a tree's bag.
#[derive(Clone, Copy, Default)]
pub(super) struct BagEntry {
    pub group: u32,
    pub tally: Tally,
}

#[derive(Clone, Copy)]
pub(super) struct Split {
    pub column: usize,
    /// The highest bin that goes low.
    pub bin: Bin,
    pub low: Tally,
    gain: f64,
}

pub(super) struct Splitter<'a> {
    data: &'a Binned,
    columns_per_split: usize,
    min_leaf: u32,
    /// Empty between searches.
    histograms: Box<[[Tally; BINS]; COLUMNS_PER_PASS]>,
}

impl<'a> Splitter<'a> {
    pub fn new(data: &'a Binned, columns_per_split: usize, min_leaf: u32) -> Self {
        Self { data, columns_per_split, min_leaf, histograms: Box::new([[Tally::default(); BINS]; COLUMNS_PER_PASS]) }
    }

    /// Columns that turn out to be constant here do not count as tried, and are taken out of `columns`.
    pub fn best(
        &mut self,
        samples: &[BagEntry],
        total: Tally,
        columns: &mut Vec<u16>,
        rng: &mut impl Rng,
    ) -> Option<Split> {
        let (mut best, mut tried) = (None, 0);
        while tried < self.columns_per_split.min(columns.len()) {
            let count = COLUMNS_PER_PASS.min(self.columns_per_split.min(columns.len()) - tried);
            for place in tried..tried + count {
                let drawn = rng.random_range(place..columns.len());
                columns.swap(place, drawn);
            }
            let count_columns = [
                Self::count::<1>,
                Self::count::<2>,
                Self::count::<3>,
                Self::count::<4>,
                Self::count::<5>,
                Self::count::<6>,
            ];
            count_columns[count - 1](self, samples, &columns[tried..]);
            let first = tried;
            tried += count;
            for histogram in (0..count).rev() {
                let column = usize::from(columns[first + histogram]);
                if !self.scan(histogram, column, samples, total, &mut best) {
                    tried -= 1;
                    columns.swap(first + histogram, tried);
                    columns.swap_remove(tried);
                }
            }
        }
        best
    }

    /// Fills several histograms in one pass, so that the CPU can overlap their additions.
    fn count<const COLUMNS: usize>(&mut self, samples: &[BagEntry], columns: &[u16]) {
        let (data, histograms) = (self.data, &mut *self.histograms);
        let columns: [usize; COLUMNS] = std::array::from_fn(|index| usize::from(columns[index]));
        for sample in samples {
            let row = data.row(sample.group);
            for (histogram, column) in histograms.iter_mut().zip(columns) {
                let tally = &mut histogram[usize::from(row[column]) % BINS];
                *tally = *tally + sample.tally;
            }
        }
    }

    /// Empties a histogram, improves on `best` if it can, and says whether the column varies.
    fn scan(
        &mut self,
        histogram: usize,
        column: usize,
        samples: &[BagEntry],
        total: Tally,
        best: &mut Option<Split>,
    ) -> bool {
        let (data, histogram) = (self.data, &mut self.histograms[histogram]);
        let bin_of = |sample: &BagEntry| usize::from(data.row(sample.group)[column]);
        if histogram[bin_of(&samples[0])] == total {
            histogram[bin_of(&samples[0])] = Tally::default();
            return false;
        }
        let mut occupied = [0u64; BINS / 64];
        if samples.len() < FEW_SAMPLES {
            samples.iter().map(bin_of).for_each(|bin| occupied[bin / 64] |= 1 << (bin % 64));
        } else {
            for (word, tallies) in occupied.iter_mut().zip(histogram[..=data.edges[column].len()].chunks(64)) {
                *word = tallies.iter().rfold(0, |word, tally| word << 1 | u64::from(tally.rows() > 0));
            }
        }
        let (mut low, mut previous, mut to_beat) = (Tally::default(), 0, best.map_or(-1.0, |split| split.gain));
        for (word, mut bits) in occupied.into_iter().enumerate() {
            while bits != 0 {
                let bin = word * 64 + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                let high = total - low;
                // The fall in Gini impurity is proportional to `contrast² / size`.
                let size = f64::from(low.rows()) * f64::from(high.rows());
                let contrast = f64::from(low.attacks()) * f64::from(high.rows())
                    - f64::from(high.attacks()) * f64::from(low.rows());
                if contrast * contrast > to_beat * size && low.rows().min(high.rows()) >= self.min_leaf {
                    to_beat = contrast * contrast / size;
                    *best = Some(Split { column, bin: (bin - 1).midpoint(previous) as Bin, low, gain: to_beat });
                }
                (low, previous) = (low + std::mem::take(&mut histogram[bin]), bin);
            }
        }
        true
    }
}
