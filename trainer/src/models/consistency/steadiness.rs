//! Which signals the history has shown in full, and which may yet go where it has not.
//!
//! Limits that hug the history suit physics. Where signals drift with the weather, the water or a sensor's age, the
//! next month is always a little outside the last, and only a sudden or large departure is worth an alarm.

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

    /// In an unsteady plant a signal by itself is soft too: no law holds it where it has been.
    pub fn is_soft(&self, spec: &CheckSpec) -> bool {
        self.reads_unsteady(spec) || (self.is_plant_unsteady && spec.witnesses().is_empty())
    }
}
