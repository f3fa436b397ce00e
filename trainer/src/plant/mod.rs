//! A small simulated water network with labelled attacks, for the demo and for tests.

mod attacks;
mod changes;
mod demand;
mod network;
mod sensors;

use std::array;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_shared::{Frame, Signal, Time};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use self::attacks::Tampering;
pub use self::attacks::{Attack, AttackKind};
pub use self::changes::Change;
use self::demand::Demand;
use self::network::{ActuatorStates, Hydraulics};
use self::sensors::{SENSORS, read_level};
use crate::models::TrainingSet;

pub const PERIOD: Duration = Duration::from_secs(15 * 60);
pub const FRAMES_PER_DAY: usize = 96;

/// Monday 6 January 2025, in Unix seconds. A run with attacks starts 52 weeks later.
const FIRST_MONDAY: u64 = 1_736_121_600;

#[derive(Clone, Debug, PartialEq)]
pub struct Simulation {
    pub signals: Vec<Signal>,
    pub frames: Frames,
    /// One in every three days, so twelve days hold one of each kind.
    pub attacks: Vec<Attack>,
}

/// Runs with and without attacks share neither times nor noise, even under one seed.
pub fn simulate(seed: u64, days: u32, with_attacks: bool) -> Simulation {
    simulate_changing(seed, days, with_attacks.then_some(0), None)
}

/// Attacks start on day `attacks_from`, and `change` applies from the day that is given with it.
pub fn simulate_changing(
    seed: u64,
    days: u32,
    attacks_from: Option<usize>,
    change: Option<(Change, usize)>,
) -> Simulation {
    let with_attacks = attacks_from.is_some();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(if with_attacks { !seed } else { seed });
    let attacks = attacks_from.map(|day| attacks::schedule(day..days as usize, &mut rng)).unwrap_or_default();
    let start = Time::EPOCH + Duration::from_secs(FIRST_MONDAY + u64::from(with_attacks) * 52 * 7 * 86_400);
    let mut plant = Plant { levels: [4.2, 3.3, 2.8], actuators: [false; 4], demand: Demand::default(), rng };
    let mut frames = Frames::new(SENSORS.len());
    for index in 0..days as usize * FRAMES_PER_DAY {
        let attack = attacks.iter().find(|attack| attack.frames.contains(&index));
        let mut tampering = attack.map(|attack| Tampering::of(attack.kind)).unwrap_or_default();
        if let Some((change, _)) = change.filter(|&(_, day)| index >= day * FRAMES_PER_DAY) {
            change.apply(index, &mut tampering);
        }
        let values = plant.step(&frames, &tampering);
        let skipped = if index == 0 { Frame::RESTART } else { 0 };
        let label = if attack.is_some() { Label::Attack } else { Label::Normal };
        frames.push(&Frame { time: start + PERIOD * index as u32, values: &values, skipped }, label);
    }
    let readings = |signal| frames.values.iter().copied().skip(signal).step_by(SENSORS.len());
    let signals = (0..).zip(SENSORS).map(|(signal, (name, sensor))| sensor.signal(name, readings(signal))).collect();
    Simulation { signals, frames, attacks }
}

struct Plant {
    levels: [f64; 3],
    actuators: ActuatorStates,
    demand: Demand,
    rng: Xoshiro256PlusPlus,
}

impl Plant {
    /// Simulates the period that follows the frames in `past`, and returns its readings.
    fn step(&mut self, past: &Frames, tampering: &Tampering) -> [f32; SENSORS.len()] {
        let mut noise = || self.rng.sample::<f64, _>(StandardNormal);
        let measured = array::from_fn(|tank| read_level(self.levels[tank] + tampering.level_offsets[tank], noise()));
        tampering.control(&mut self.actuators, &measured);
        let demands =
            self.demand.at(past.len(), &mut noise).map(|demand| if tampering.is_shut_down { 0.0 } else { demand });
        let state = Hydraulics::solve(self.levels, self.actuators, demands);
        self.levels = state.next_levels();
        array::from_fn(|signal| {
            let (name, sensor) = SENSORS[signal];
            let reading = measured.get(signal).copied().unwrap_or_else(|| sensor.read(&state, noise()));
            if tampering.replayed.contains(&name) {
                past.row(past.len() - FRAMES_PER_DAY)[signal]
            } else {
                reading as f32
            }
        })
    }
}

impl Simulation {
    pub fn training_set(&self) -> TrainingSet {
        let Self { signals, frames, .. } = self;
        TrainingSet { signals: signals.clone(), period: Some(PERIOD), frames: frames.clone(), ..TrainingSet::default() }
    }

    /// Writes `time`, a column for each signal, and `label`, which is 1 during an attack.
    pub fn write_csv(&self, path: &Path) -> Result<()> {
        let mut csv = Vec::new();
        writeln!(csv, "time,{},label", SENSORS.map(|(name, _)| name).join(","))?;
        for index in 0..self.frames.len() {
            write!(csv, "{}", self.frames.times[index])?;
            self.frames.row(index).iter().try_for_each(|value| write!(csv, ",{value}"))?;
            writeln!(csv, ",{}", u8::from(self.frames.labels[index] == Label::Attack))?;
        }
        levee_protocol::write_atomically(path, &csv)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(plant: &Simulation, name: &str) -> Vec<f32> {
        let signal = plant.signals.iter().position(|signal| signal.name == name).unwrap();
        (0..plant.frames.len()).map(|frame| plant.frames.row(frame)[signal]).collect()
    }

    #[test]
    fn the_seed_decides_everything() {
        assert_eq!(simulate(1, 6, true), simulate(1, 6, true));
        assert_ne!(simulate(1, 6, false).frames.values, simulate(2, 6, false).frames.values);
    }

    #[test]
    fn in_normal_running_every_actuator_cycles_and_no_tank_runs_dry_or_over() {
        let plant = simulate(3, 60, false);
        for name in ["S_PU1", "S_PU2", "S_PU3", "S_V1"] {
            let starts = readings(&plant, name).windows(2).filter(|pair| pair[1] > pair[0]).count();
            assert!(starts >= 30, "{name} starts {starts} times");
        }
        assert!(plant.signals[..3].iter().all(|level| level.min > 1.5 && level.max < 5.0), "{:?}", plant.signals);
    }

    #[test]
    fn the_readings_balance_a_tank_except_where_its_level_is_spoofed() {
        let plant = simulate(4, 12, true);
        let [level, inflow, outflow] = ["L_T2", "F_V1", "F_D2"].map(|name| readings(&plant, name));
        let imbalance = |now: usize| level[now] - level[now - 1] - (inflow[now - 1] - outflow[now - 1]) * 0.9 / 250.0;
        let broken: Vec<_> = (1..level.len()).filter(|&now| imbalance(now).abs() > 0.06).collect();
        assert_eq!(broken, [plant.attacks[0].frames.start, plant.attacks[0].frames.end]);
        let attacks: Vec<_> = plant.attacks.iter().map(|attack| attack.frames.clone()).collect();
        assert_eq!(plant.frames.episodes(), attacks);
    }
}
