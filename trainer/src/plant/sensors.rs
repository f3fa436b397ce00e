//! The simulated plant's sensors, with their noise and rounding.

use levee_shared::{Kind, Signal};

use super::network::{Hydraulics, PU1, PU2, PU3, V1};

/// Readings are rounded to hundredths.
const STEPS_PER_UNIT: f64 = 100.0;

#[derive(Clone, Copy)]
pub enum Sensor {
    Level(usize),
    Status(usize),
    Flow(usize),
    Current(usize),
    Demand(usize),
    DistrictPressure(usize),
    MainPressure,
    BoosterPressure,
}

/// The levels come first, in the order of their tanks.
pub const SENSORS: [(&str, Sensor); 21] = [
    ("L_T1", Sensor::Level(0)),
    ("L_T2", Sensor::Level(1)),
    ("L_T3", Sensor::Level(2)),
    ("S_PU1", Sensor::Status(PU1)),
    ("S_PU2", Sensor::Status(PU2)),
    ("S_PU3", Sensor::Status(PU3)),
    ("S_V1", Sensor::Status(V1)),
    ("F_PU1", Sensor::Flow(PU1)),
    ("F_PU2", Sensor::Flow(PU2)),
    ("F_PU3", Sensor::Flow(PU3)),
    ("F_V1", Sensor::Flow(V1)),
    ("I_PU1", Sensor::Current(PU1)),
    ("I_PU3", Sensor::Current(PU3)),
    ("F_D1", Sensor::Demand(0)),
    ("F_D2", Sensor::Demand(1)),
    ("F_D3", Sensor::Demand(2)),
    ("P_D1", Sensor::DistrictPressure(0)),
    ("P_D2", Sensor::DistrictPressure(1)),
    ("P_D3", Sensor::DistrictPressure(2)),
    ("P_MAIN", Sensor::MainPressure),
    ("P_PU3", Sensor::BoosterPressure),
];

impl Sensor {
    /// `noise` is a draw from the standard normal distribution.
    pub fn read(self, plant: &Hydraulics, noise: f64) -> f64 {
        let meter = |value: f64| value * (1.0 + 0.004 * noise);
        let gauge = |value: f64| value + 0.03 * noise;
        rounded(match self {
            Self::Level(tank) => read_level(plant.levels[tank], noise),
            Self::Status(actuator) => f64::from(plant.actuators[actuator]),
            Self::Flow(actuator) => meter(plant.flows[actuator]),
            Self::Current(pump) => meter(plant.motor_current(pump)),
            Self::Demand(district) => meter(plant.demands[district]),
            Self::DistrictPressure(district) => gauge(plant.district_pressure(district)),
            Self::MainPressure => gauge(plant.main_pressure()),
            Self::BoosterPressure => gauge(plant.booster_pressure()),
        })
    }

    pub fn signal(self, name: &str, readings: impl Iterator<Item = f32> + Clone) -> Signal {
        let (min, max) = (readings.clone().reduce(f32::min), readings.reduce(f32::max));
        let (kind, step) =
            if let Self::Status(_) = self { (Kind::Switch, 1.0) } else { (Kind::Analog, STEPS_PER_UNIT.recip()) };
        Signal { resolution: step as f32, ..Signal::new(name, kind, min.unwrap_or(0.0), max.unwrap_or(0.0)) }
    }
}

pub fn read_level(level: f64, noise: f64) -> f64 {
    rounded(level + 0.008 * noise)
}

fn rounded(value: f64) -> f64 {
    (value * STEPS_PER_UNIT).round() / STEPS_PER_UNIT
}
