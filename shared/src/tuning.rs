//! The numbers that decide how evidence becomes alarms, each with its unit and where it came from.
//!
//! *Derived* values follow from a stated reason. *Tuned* values were chosen on development data. Values that depend on
//! the plant are set by the trainer and stored in the model's manifest.

use std::time::Duration;

/// Evidence per frame: the most that a residual adds to or takes from a CUSUM. Tuned on BATADAL's `dataset04`.
pub const MAX_CUSUM_STEP: f32 = 2.0;
/// Evidence: how far a CUSUM may pass its threshold. Derived: under one step, so that one good frame ends a failure.
pub const CUSUM_HEADROOM: f32 = 1.0;
/// Share of its limit that an EWMA may reach. Tuned on `dataset04`, so that an alarm ends soon after its cause.
pub const EWMA_HEADROOM: f32 = 1.05;

/// The cap on a dwell check's level. Derived: about a CUSUM's cap, so that neither outranks the other.
pub const MAX_DWELL_LEVEL: f32 = 1.5;
/// Frames for which a step that was cut short or skipped counts as failing. Derived: as long as a CUSUM takes to fail.
pub const SEQUENCE_FAULT_FRAMES: u32 = 3;

/// Returns of a failure after which a check on one sensor goes standing. Derived: a third alarm is chatter.
pub const SENSOR_RETURNS: u32 = 2;
/// The same between signals, where a failure also comes and goes as pumps switch. Tuned on `dataset04`.
pub const RELATION_RETURNS: u32 = 6;
/// A pause shorter than `Check::patience` divided by this is flicker within one failure. Tuned on `dataset04`.
pub const PATIENCE_PER_PAUSE: u32 = 16;
/// A standing failure is over after a pause this many times its longest so far. Tuned on the scorecard's plants.
pub const STANDING_PAUSES: u32 = 3;
/// A check that has been standing before goes standing this many times sooner. Tuned on the scorecard's plants.
pub const RECURRENCE_SPEEDUP: u32 = 4;
/// Share of its first departure that a residual may keep and count as back in band. Derived: under a half.
pub const RETURN_TOLERANCE: f32 = 0.4;

/// The margin on each side of a new level, in spans of the departures seen there. Tuned on the scorecard's plants.
pub const NEW_LEVEL_SPANS: f32 = 1.0;
/// Further margin, as a share of the departure. Derived: under a half, so that an equal step either way shows.
pub const FURTHER_CHANGE_SHARE: f32 = 0.4;
/// Evidence per frame for a residual one margin outside the new band. Derived: a full step at half a margin.
pub const NEW_LEVEL_GAIN: f32 = 2.0 * MAX_CUSUM_STEP;
/// Frames that it takes to learn where a failing residual has settled. Derived: the longest lag of a check.
pub const PLATEAU_FRAMES: u32 = 16;
/// A failing residual that jumps to this many times its departure has a second cause. Tuned on the built-in plant.
pub const LEAP_FACTOR: f32 = 4.0;
/// The cap on a departure, in standard deviations of the signal. Derived: its square is still finite.
pub const MAX_DEPARTURE: f32 = 1e15;

/// A failure is sudden if its first departure is this many times that of the band's edge. Tuned on `sim-town`.
pub const SUDDEN_FACTOR: f32 = 2.0;
/// A disturbance of the plant may spread for this many times as long as a sensor's fault. Tuned on `sim-town`.
pub const DISTURBANCE_SETTLING: u32 = 8;
/// An alarm's off-delay grows by a frame for this many that it has lasted. Tuned on the simulated plants.
pub const FRAMES_PER_OFF_DELAY: u32 = 12;
/// Frames for which an alarm waits for the next switch after a first wrong one. Tuned on the simulated plants.
pub const MAX_FIRST_SWITCH_HOLD: u32 = 120;
/// An alarm that needs this many suspects never goes standing. Derived: more than a sensor and its twin.
pub const MIN_DISTURBANCE_SUSPECTS: usize = 3;
/// An alarm within this many frames of the start has an older cause. Derived: the longest lag, and time to fail.
pub const START_FRAMES: u32 = 30;
/// Frames without spreading after which no new check joins an alarm from the start. Tuned on `pump-rig`.
pub const OFF_MODEL_SETTLING: u32 = 200;
/// Alarms open at once. Further failures join the newest. Derived: far more than an operator can follow.
pub const MAX_OPEN_ALARMS: usize = 256;

/// The least time for which an advisory stays open. Derived: no signal has more than one a month.
pub const MIN_ADVISORY_TIME: Duration = Duration::from_hours(31 * 24);
/// Share of its limit under which a baseline has come back, and its advisory may clear. Derived: a wide deadband.
pub const ADVISORY_DEADBAND: f32 = 0.5;

/// Frames over which a check's share of unusual outputs is averaged. Derived: the share is then good to 2 points.
pub const UNUSUAL_SHARE_FRAMES: f32 = 500.0;
/// The share of unusual outputs that calls for retraining. Derived: five times the most that training allows.
pub const RETRAIN_SHARE: f32 = 0.25;
/// Level above which the output of an autoencoder or classifier is unusual. Tuned on the built-in plant.
pub const UNUSUAL_LEVEL: f32 = 0.7;

/// Weight of an input in a failing check's blame, where its target has 1. Tuned on `dataset04`.
pub const INPUT_BLAME: f32 = 0.7;

/// How far outside the training range, in multiples of its width, a reading between ticks must be for the next frame to
/// carry it. Derived: well past what a smooth signal does between its samples.
pub const SPIKE_SPANS: f64 = 0.5;
/// Periods for which such a reading has to last, and less if it is further out. Derived: longer than a tick's jitter.
pub const SPIKE_PERIODS: f64 = 0.05;

/// An alarm is updated when its size has grown this many times. Derived: a few events span any growth.
pub const SIZE_GROWTH: f32 = 4.0;
/// A departure of this many training ranges has high priority, whatever explains it. Derived: far outside all history.
pub const GROSS_SPANS: f32 = 1.0;
/// The widest band, in training ranges, of a relation that can corroborate a signal. Derived: it tells high from low.
pub const TIGHT_BAND_SPANS: f32 = 0.25;

/// An EWMA above this share of its limit in an accepted alarm has its limit raised, until it is at this share. Tuned on
/// the built-in plant.
pub const ACCEPTED_LEVEL: f32 = 0.5;
/// Frames before an accepted alarm that give its checks' baselines. Derived: their noise is then a sixth as large.
pub const ACCEPTED_BASELINE_FRAMES: u32 = 32;
/// Separate ranges of departures that a check keeps in each state of its gate. Derived: more levels than a plant has.
pub const MAX_ACCEPTED_RANGES: usize = 16;
/// An accepted dwell time may be this many times as long next time. Derived: a weekend may be a long one.
pub const ACCEPTED_SPELL_FACTOR: f32 = 1.5;
