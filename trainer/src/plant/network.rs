//! The water network's physics and its PLC's rules, in metres, litres a second and amperes.
//!
//! ```text
//! reservoir --PU1, PU2--> T1 --+--> district 1
//!                              +--V1--> T2 --> district 2
//!                              +--PU3--> T3 --> district 3
//! ```

use std::array;

use super::PERIOD;

const TANK_AREAS: [f64; 3] = [500.0, 250.0, 150.0];
/// A tank overflows here.
const TANK_HEIGHTS: [f64; 3] = [6.0, 5.0, 5.0];
/// How far each tank stands above its district, and the friction of the pipe between them.
const DISTRICT_PIPES: [(f64, f64); 3] = [(32.0, 0.0006), (24.0, 0.0015), (28.0, 0.004)];

/// The plant's actuators, in the order of [`ActuatorStates`] and [`RULES`].
pub const PU1: usize = 0;
pub const PU2: usize = 1;
pub const PU3: usize = 2;
pub const V1: usize = 3;

/// Whether each pump runs, and whether the valve is open.
pub type ActuatorStates = [bool; 4];

/// On-off control with hysteresis: the actuator starts below the level `start`, and stops at `stop`.
#[derive(Clone, Copy)]
pub struct Rule {
    pub tank: usize,
    pub start: f64,
    pub stop: f64,
}

pub const RULES: [Rule; 4] = [
    Rule { tank: 0, start: 3.8, stop: 4.8 },
    Rule { tank: 0, start: 3.2, stop: 4.3 },
    Rule { tank: 2, start: 2.0, stop: 3.6 },
    Rule { tank: 1, start: 2.5, stop: 4.0 },
];

impl Rule {
    pub fn shift(&mut self, metres: f64) {
        (self.start, self.stop) = (self.start + metres, self.stop + metres);
    }

    pub fn decide(&self, is_on: bool, levels: &[f64; 3]) -> bool {
        levels[self.tank] < if is_on { self.stop } else { self.start }
    }
}

/// The true state of the network during one period.
pub struct Hydraulics {
    pub levels: [f64; 3],
    pub actuators: ActuatorStates,
    /// The flow through each actuator.
    pub flows: [f64; 4],
    /// What each district draws.
    pub demands: [f64; 3],
}

impl Hydraulics {
    /// Each pump settles where its curve meets the lift and the friction that it works against.
    pub fn solve(levels: [f64; 3], actuators: ActuatorStates, demands: [f64; 3]) -> Self {
        let [t1, t2, t3] = levels;
        let running = f64::from(actuators[PU1]) + f64::from(actuators[PU2]);
        let intake = ((30.0 - t1) / (0.0033 + 0.0006 * running.powi(2))).sqrt();
        let if_on = [intake, intake, ((16.0 + t1 - t3) / 0.016).sqrt(), 14.0 * (12.0 + t1 - t2).sqrt()];
        let flows = array::from_fn(|actuator| if actuators[actuator] { if_on[actuator] } else { 0.0 });
        // A nearly empty tank cannot meet its district's demand.
        let demands = array::from_fn(|tank| demands[tank] * (levels[tank] / 0.3).min(1.0));
        Self { levels, actuators, flows, demands }
    }

    pub fn next_levels(&self) -> [f64; 3] {
        let flows = &self.flows;
        let inflows = [flows[PU1] + flows[PU2] - flows[PU3] - flows[V1], flows[V1], flows[PU3]];
        array::from_fn(|tank| {
            let volume = (inflows[tank] - self.demands[tank]) * PERIOD.as_secs_f64() / 1000.0;
            (self.levels[tank] + volume / TANK_AREAS[tank]).clamp(0.0, TANK_HEIGHTS[tank])
        })
    }

    /// On the rising main that PU1 and PU2 share.
    pub fn main_pressure(&self) -> f64 {
        30.0 + self.levels[0] + 0.0006 * (self.flows[PU1] + self.flows[PU2]).powi(2)
    }

    /// At the outlet of PU3.
    pub fn booster_pressure(&self) -> f64 {
        25.0 + self.levels[2] + 0.003 * self.flows[PU3].powi(2)
    }

    pub fn district_pressure(&self, district: usize) -> f64 {
        let (elevation, friction) = DISTRICT_PIPES[district];
        elevation + self.levels[district] - friction * self.demands[district].powi(2)
    }

    pub fn motor_current(&self, pump: usize) -> f64 {
        if self.actuators[pump] { 18.0 + 0.55 * self.flows[pump] } else { 0.0 }
    }
}
