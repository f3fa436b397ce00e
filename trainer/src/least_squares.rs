//! Least squares by the normal equations `A x = b`, with `A = L Lᵀ`.

/// The Cholesky factor `L` of a symmetric matrix, built for one unknown at a time and in any order.
#[derive(Default)]
pub struct Cholesky {
    /// The columns of `L` end to end, each as long as `A` is wide.
    columns: Vec<f64>,
    diagonal: Vec<f64>,
}

impl Cholesky {
    /// Takes `A`'s row for `unknown`, with `ridge` added to its diagonal, and returns the new column of `L`.
    pub fn add(&mut self, unknown: usize, row: impl Iterator<Item = f64>, ridge: f64) -> &[f64] {
        let start = self.columns.len();
        self.columns.extend(row);
        let (earlier, column) = self.columns.split_at_mut(start);
        for earlier in earlier.chunks_exact(column.len()) {
            column.iter_mut().zip(earlier).for_each(|(value, part)| *value -= part * earlier[unknown]);
        }
        let diagonal = (column[unknown].max(0.0) + ridge).sqrt();
        column.iter_mut().for_each(|value| *value /= diagonal);
        self.diagonal.push(diagonal);
        column
    }

    /// Turns `b` into `x`, once every unknown has been added in order.
    fn solve(&self, values: &mut [f64]) {
        let columns = || self.columns.chunks_exact(self.diagonal.len().max(1)).zip(&self.diagonal).enumerate();
        for (unknown, (column, diagonal)) in columns() {
            values[unknown] /= diagonal;
            (unknown + 1..values.len()).for_each(|later| values[later] -= column[later] * values[unknown]);
        }
        for (unknown, (column, diagonal)) in columns().rev() {
            let known: f64 = (unknown + 1..values.len()).map(|later| column[later] * values[later]).sum();
            values[unknown] = (values[unknown] - known) / diagonal;
        }
    }
}

/// The normal equations of a sum of squares.
#[derive(Clone)]
pub struct Squares {
    pub cost: f64,
    size: usize,
    curvature: Vec<f64>,
    gradient: Vec<f64>,
}

impl Squares {
    pub fn new(size: usize) -> Self {
        Self { cost: 0.0, size, curvature: vec![0.0; size * size], gradient: vec![0.0; size] }
    }

    /// Adds the square of `error`, which has a slope along some of the unknowns.
    pub fn add(&mut self, error: f32, slopes: &[(usize, f32)]) {
        self.cost += f64::from(error * error);
        for &(row, slope) in slopes {
            self.gradient[row] += f64::from(error * slope);
            slopes
                .iter()
                .for_each(|&(column, other)| self.curvature[row * self.size + column] += f64::from(slope * other));
        }
    }

    /// The Levenberg-Marquardt step.
    pub fn step(&self, damping: f64) -> Vec<f32> {
        let (mut factor, mut step) = (Cholesky::default(), self.gradient.clone());
        for (unknown, row) in self.curvature.chunks_exact(self.size.max(1)).enumerate() {
            factor.add(unknown, row.iter().copied(), damping * row[unknown] + 1e-3);
        }
        factor.solve(&mut step);
        step.into_iter().map(|value| -value as f32).collect()
    }
}
