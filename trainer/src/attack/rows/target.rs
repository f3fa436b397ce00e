//! The one interface that attacks have to a model.

use anyhow::{Result, bail};

use super::FeasibleSet;

/// A model that judges each row by itself. Rows are in engineering units, laid end to end.
pub trait Target {
    /// How far each row is past the threshold. It rises with the score, and is above 0 where the model alarms.
    fn margins(&mut self, rows: &[f32]) -> Result<Vec<f32>>;

    fn has_gradients(&self) -> bool {
        false
    }

    /// As [`Self::margins`], and writes each margin's gradient, laid out as `rows` is.
    fn gradients(&mut self, _rows: &[f32], _gradients: &mut [f32]) -> Result<Vec<f32>> {
        bail!("this model has no gradients; use --method default or black-box")
    }
}

/// A row that an attacker could send, and its margin.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub row: Vec<f32>,
    pub margin: f32,
}

impl Attempt {
    /// A row that has not been scored yet.
    pub fn untried(row: &[f32]) -> Self {
        Self { row: row.to_vec(), margin: f32::INFINITY }
    }

    /// Scores `rows` in one batch.
    pub fn all(target: &mut dyn Target, rows: impl IntoIterator<Item = Vec<f32>>) -> Result<Vec<Self>> {
        let rows: Vec<_> = rows.into_iter().collect();
        let margins = target.margins(&rows.concat())?;
        Ok(rows.into_iter().zip(margins).map(|(row, margin)| Self { row, margin }).collect())
    }

    /// The hidden attempt that is nearest to the origin, and failing that the lowest margin.
    pub fn best(attempts: Vec<Self>, set: &FeasibleSet<'_>) -> Self {
        let mut best = Self::untried(set.origin);
        attempts.into_iter().for_each(|attempt| best.adopt(attempt, set));
        best
    }

    /// Keeps the [better](Self::best) of the two.
    pub fn adopt(&mut self, other: Self, set: &FeasibleSet<'_>) {
        let both_hide = self.is_hidden() && other.is_hidden();
        let is_better =
            if both_hide { set.distance(&other.row) < set.distance(&self.row) } else { other.margin < self.margin };
        if is_better {
            *self = other;
        }
    }

    pub fn is_hidden(&self) -> bool {
        self.margin <= 0.0
    }

    /// Takes `row` if its margin is lower.
    pub fn offer(&mut self, row: &[f32], margin: f32) {
        if margin < self.margin {
            self.row.copy_from_slice(row);
            self.margin = margin;
        }
    }
}
