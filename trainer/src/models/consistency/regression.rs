//! Least squares, one input at a time, from a matrix of products.

use burn::tensor::{Tensor, TensorData};

/// Added to each variance, which single precision cannot resolve any finer.
const RIDGE: f64 = 1e-5;

/// The covariances of some series.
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
        for series in series {
            let values = rows.iter().map(|&row| series[row]);
            let (count, sum) = values
                .clone()
                .filter(|value| !value.is_nan())
                .fold((0, 0.0), |(count, sum), value| (count + 1, sum + value));
            let mean = sum / count.max(1) as f32;
            centred.extend(values.map(|value| if value.is_nan() { 0.0 } else { value - mean }));
        }
        let centred = Tensor::<2>::from_data(TensorData::new(centred, [size, rows.len()]), &crate::nn::device());
        Self {
            size,
            values: crate::nn::values(centred.clone().matmul(centred.transpose()) / rows.len() as f32),
            rows: rows.len(),
        }
    }

    fn row(&self, index: usize) -> impl Iterator<Item = f64> {
        self.values[index * self.size..][..self.size].iter().map(|&value| f64::from(value))
    }
}

/// What is left of every series once the chosen inputs are regressed out: a growing Cholesky factor.
pub struct Regression<'a> {
    covariance: &'a Covariance,
    target: usize,
    factor: Vec<Vec<f64>>,
    variances: Vec<f64>,
    with_target: Vec<f64>,
}

impl<'a> Regression<'a> {
    pub fn new(covariance: &'a Covariance, target: usize) -> Self {
        let variances = covariance.values.iter().step_by(covariance.size + 1).map(|&value| f64::from(value)).collect();
        Self { covariance, target, factor: Vec::new(), variances, with_target: covariance.row(target).collect() }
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
        let mut column: Vec<_> = self.covariance.row(input).collect();
        for earlier in &self.factor {
            column.iter_mut().zip(earlier).for_each(|(value, part)| *value -= part * earlier[input]);
        }
        let length = (self.variances[input].max(0.0) + RIDGE).sqrt();
        column.iter_mut().for_each(|value| *value /= length);
        for ((variance, with_target), part) in self.variances.iter_mut().zip(&mut self.with_target).zip(&column) {
            *variance -= part * part;
            *with_target -= part * column[self.target];
        }
        self.factor.push(column);
    }
}
