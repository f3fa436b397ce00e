//! The band in which a residual normally lies, and the evidence in a residual outside it.

use serde::{Deserialize, Serialize};

use super::is_positive;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Band {
    pub centre: f32,
    /// The lower and the upper edge.
    pub edges: [f32; 2],
    /// The evidence for each unit beyond either edge: high where normal residuals end sharply.
    pub gains: [f32; 2],
}

impl Band {
    /// The evidence in one residual; negative inside the band.
    #[inline]
    pub fn excess(&self, residual: f32) -> f32 {
        let (below, above) = ((self.edges[0] - residual) * self.gains[0], (residual - self.edges[1]) * self.gains[1]);
        if below > above { below } else { above }
    }

    /// A residual's distance from the centre, in half-widths of the band.
    #[inline]
    pub fn offset(&self, residual: f32) -> f32 {
        2.0 * (residual - self.centre) / self.width()
    }

    #[inline]
    pub fn width(&self) -> f32 {
        self.edges[1] - self.edges[0]
    }

    pub(super) fn is_valid(&self) -> bool {
        self.centre.is_finite() && is_positive(self.width()) && self.gains.into_iter().all(is_positive)
    }
}
