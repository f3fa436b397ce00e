//! Damped least squares in a few unknowns.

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

    /// The Levenberg-Marquardt step, by elimination: the matrix is positive definite, so no pivots are needed.
    pub fn step(&self, damping: f64) -> Vec<f32> {
        let size = self.size;
        let (mut matrix, mut step) = (self.curvature.clone(), self.gradient.clone());
        matrix.iter_mut().step_by(size + 1).for_each(|diagonal| *diagonal += damping * *diagonal + 1e-3);
        for pivot in 0..size {
            for row in pivot + 1..size {
                let share = matrix[row * size + pivot] / matrix[pivot * size + pivot];
                if share != 0.0 {
                    (pivot..size)
                        .for_each(|column| matrix[row * size + column] -= share * matrix[pivot * size + column]);
                    step[row] -= share * step[pivot];
                }
            }
        }
        for row in (0..size).rev() {
            let known: f64 = (row + 1..size).map(|column| matrix[row * size + column] * step[column]).sum();
            step[row] = (step[row] - known) / matrix[row * size + row];
        }
        step.into_iter().map(|value| -value as f32).collect()
    }
}
