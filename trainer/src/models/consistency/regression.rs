//! Least squares for forward selection: one input at a time, from a covariance matrix.

use burn::tensor::{Device, Tensor, TensorData};

use crate::least_squares::Cholesky;

/// Added to each input's variance, since single precision resolves nothing finer.
const RIDGE: f64 = 1e-5;
/// Series whose sums are interleaved, so that the CPU can overlap their additions.
const LANES: usize = 4;

#[derive(Clone, Debug)]
pub struct Covariance {
    size: usize,
    values: Vec<f32>,
    pub rows: usize,
}

impl Covariance {
    /// Over the rows that are `included`. A missing value counts as its series' mean.
    pub fn new(series: &[Vec<f32>], included: impl Fn(usize) -> bool) -> Self {
        let rows: Vec<_> = (0..series.first().map_or(0, Vec::len)).filter(|&row| included(row)).collect();
        let size = series.len();
        if rows.is_empty() {
            return Self { size, values: vec![0.0; size * size], rows: 0 };
        }
        let mut centred = Vec::with_capacity(size * rows.len());
        series.iter().for_each(|series| centred.extend(rows.iter().map(|&row| series[row])));
        centred.chunks_mut(LANES * rows.len()).for_each(|some| centre(some, rows.len()));
        // Always on the processor: a GPU rounds differently, which changes the inputs that are selected.
        let centred = Tensor::<2>::from_data(TensorData::new(centred, [size, rows.len()]), &Device::flex());
        let values = crate::nn::values(centred.clone().matmul(centred.transpose()) / rows.len() as f32);
        Self { size, values, rows: rows.len() }
    }

    fn row(&self, index: usize) -> impl Iterator<Item = f64> {
        self.values[index * self.size..][..self.size].iter().map(|&value| f64::from(value))
    }
}

/// Subtracts each series' mean, and sets its missing values to 0.
fn centre(series: &mut [f32], length: usize) {
    let last = series.len() / length - 1;
    let lanes: [&[f32]; LANES] = std::array::from_fn(|lane| &series[lane.min(last) * length..][..length]);
    let mut sums = [0.0; LANES];
    for row in 0..length {
        for (sum, lane) in sums.iter_mut().zip(lanes) {
            *sum += if lane[row].is_nan() { 0.0 } else { lane[row] };
        }
    }
    for (series, sum) in series.chunks_mut(length).zip(sums) {
        let mean = sum / series.iter().map(|value| u32::from(!value.is_nan())).sum::<u32>().max(1) as f32;
        series.iter_mut().for_each(|value| *value = if value.is_nan() { 0.0 } else { *value - mean });
    }
}

/// Each series' variance and covariance with the target, after the inputs so far are regressed out (by Cholesky).
pub struct Regression<'a> {
    covariance: &'a Covariance,
    target: usize,
    factor: Cholesky,
    variances: Vec<f64>,
    with_target: Vec<f64>,
}

impl<'a> Regression<'a> {
    pub fn new(covariance: &'a Covariance, target: usize) -> Self {
        let variances = covariance.values.iter().step_by(covariance.size + 1).map(|&value| f64::from(value)).collect();
        let with_target = covariance.row(target).collect();
        Self { covariance, target, factor: Cholesky::default(), variances, with_target }
    }

    pub fn rows(&self) -> usize {
        self.covariance.rows
    }

    /// The target's unexplained variance.
    pub fn variance(&self) -> f64 {
        self.variances[self.target].max(0.0)
    }

    /// What [`Self::variance`] would be with one more input.
    pub fn variance_with(&self, input: usize) -> f64 {
        (self.variance() - self.with_target[input].powi(2) / (self.variances[input].max(0.0) + RIDGE)).max(0.0)
    }

    pub fn add(&mut self, input: usize) {
        let column = self.factor.add(input, self.covariance.row(input), RIDGE);
        for ((variance, with_target), part) in self.variances.iter_mut().zip(&mut self.with_target).zip(column) {
            *variance -= part * part;
            *with_target -= part * column[self.target];
        }
    }
}
