//! Least squares by the normal equations `A x = b`, with `A = L Lᵀ`.

/// Added to the diagonal of `JᵀJ`, which keeps a step finite along an unknown that no error depends on.
const RIDGE: f64 = 1e-3;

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

    /// Turns `b` into `x` by forward and back substitution. Every unknown must have been added, in order.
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

/// The Gauss-Newton system of errors `e` with Jacobian `J`: `cost = eᵀe`, `gradient = Jᵀe` and `hessian = JᵀJ`.
#[derive(Clone)]
pub struct NormalEquations {
    pub cost: f64,
    size: usize,
    hessian: Vec<f64>,
    gradient: Vec<f64>,
}

impl NormalEquations {
    pub fn new(size: usize) -> Self {
        Self { cost: 0.0, size, hessian: vec![0.0; size * size], gradient: vec![0.0; size] }
    }

    /// Adds one error, with its row of the Jacobian as sparse pairs of unknown and partial derivative.
    pub fn add(&mut self, error: f32, slopes: &[(usize, f32)]) {
        self.cost += f64::from(error * error);
        for &(row, slope) in slopes {
            self.gradient[row] += f64::from(error * slope);
            for &(column, other) in slopes {
                self.hessian[row * self.size + column] += f64::from(slope * other);
            }
        }
    }

    /// The Levenberg-Marquardt step `x`, which solves `(JᵀJ + damping · diag(JᵀJ) + RIDGE · I) x = −Jᵀe`.
    pub fn step(&self, damping: f64) -> Vec<f32> {
        let (mut factor, mut step) = (Cholesky::default(), self.gradient.clone());
        for (unknown, row) in self.hessian.chunks_exact(self.size.max(1)).enumerate() {
            factor.add(unknown, row.iter().copied(), damping * row[unknown] + RIDGE);
        }
        factor.solve(&mut step);
        step.into_iter().map(|value| -value as f32).collect()
    }
}
