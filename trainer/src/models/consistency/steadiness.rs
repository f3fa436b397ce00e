//! Finds the unsteady signals: those that drift with the weather, the water or a sensor's age.
//!
//! Next month such a signal will lie a little outside its history. So its checks are *drift-tolerant*: they have a
//! wider band, and fail only on a departure that is large and lasts a few frames.

use super::columns::Columns;
use super::spec::CheckSpec;
use super::tuning::{UNSTEADY_PLANT, UNSTEADY_SHARE};

pub struct Steadiness {
    is_unsteady: Vec<bool>,
    pub is_plant_unsteady: bool,
}

impl Steadiness {
    pub fn new(columns: &Columns) -> Self {
        let is_unsteady: Vec<_> =
            columns.columns.iter().map(|column| column.is_gradual() && column.drift_share > UNSTEADY_SHARE).collect();
        let unsteady = is_unsteady.iter().filter(|&&is_unsteady| is_unsteady).count();
        let gradual = columns.columns.iter().filter(|column| column.is_gradual()).count();
        Self { is_unsteady, is_plant_unsteady: unsteady as f32 > UNSTEADY_PLANT * gradual as f32 }
    }

    pub fn reads_unsteady(&self, spec: &CheckSpec) -> bool {
        spec.taps().iter().any(|tap| self.is_unsteady[tap.signal])
    }

    /// In an unsteady plant every check on a single signal is drift-tolerant, since any signal may drift next.
    pub fn is_drift_tolerant(&self, spec: &CheckSpec) -> bool {
        self.reads_unsteady(spec) || (self.is_plant_unsteady && spec.other_signals().is_empty())
    }
}
