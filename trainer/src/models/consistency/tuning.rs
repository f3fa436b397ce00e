//! The numbers that decide a trained detector's limits and time scales, each with its unit and where it came from.
//!
//! *Derived* ones follow from a stated reason. *Tuned* ones were chosen on development data: the scorecard's plants,
//! unless another set is named. Those that the judge applies to every model are in `levee_shared::tuning`.

use std::time::Duration;

use levee_shared::AlarmRule;

// The history.

/// Frames: the least history that a detector is trained on.
pub const MIN_FRAMES: usize = 100;
/// Frames in which a check between signals has to have run. Derived: its band's tails begin at 1 in 50.
pub const MIN_CALIBRATION_FRAMES: usize = 50;
/// Blocks of time into which a history is cut to see how its worst moments vary. Derived: 2% of it each.
pub const BLOCKS: usize = 48;
/// Share of the history that the rehearsal replays. Derived: it leaves twice as much to learn from.
pub const REHEARSAL_SHARE: f32 = 1.0 / 3.0;
/// Checks with different witnesses for each signal in the rehearsal. Tuned: more cost time, and seldom add an alarm.
pub const REHEARSAL_DEPTH: usize = 3;

// The margin.

/// The ladder of margins, in tail lengths. Derived: each length makes a stray residual e times rarer.
pub const MARGINS: [f32; 8] = [1.0, 1.5, 2.0, 3.0, 4.5, 7.0, 11.0, 17.0];
/// The margin above which a relation also has to fail for longer, and by how many frames for each tail length.
/// Tuned on `sim-town`, where rare states of the pumps pass in under two hours.
pub const PERSISTENT_MARGIN: f32 = 3.0;
pub const PERSISTENCE_PER_MARGIN: f32 = 1.5;
/// A CUSUM's threshold is this times the history's worst sum, plus the least threshold. Tuned on `dataset04`.
pub const SUM_FACTOR: f32 = 1.5;
/// Evidence. Derived: over one frame's step, so that one stray residual fails nothing.
pub const MIN_THRESHOLD: f32 = 2.5;
/// The same for a rule about switching. Derived: under one step, since a switch takes one frame.
pub const MIN_SWITCH_THRESHOLD: f32 = 1.5;
/// An outlier is this times the history's worst excess, plus the least limit, in evidence. Tuned on `dataset04`.
pub const OUTLIER_FACTOR: f32 = 2.0;
pub const MIN_OUTLIER_LIMIT: f32 = 6.0;
/// An EWMA's limit is at least this times the history's worst. Tuned on `dataset04`.
pub const EWMA_FACTOR: f32 = 1.3;
/// In usual ranges: the furthest that a signal's own band reaches beyond its usual values.
/// Derived: a shift by two usual ranges always takes a signal at least one beyond them.
pub const MAX_RANGE_ROOM: f32 = 0.85;

// Drift. A check is *soft* where the history has not shown all that its signals will do.

/// Share of a signal's variance between eighths of the history, above which it is unsteady. Tuned.
pub const UNSTEADY_SHARE: f32 = 0.1;
/// Share of unsteady measurements above which even the others are not taken for steady. Tuned.
pub const UNSTEADY_PLANT: f32 = 0.38;
/// In usual ranges: a relation whose usual residuals span more is a likeness, and no law. Tuned.
pub const LOOSE_WIDTH: f32 = 0.2;
/// The least margin of a soft check, in tail lengths. Tuned.
pub const SOFT_MARGIN: f32 = 11.0;
/// In usual ranges: the least departure that a soft check alarms on, at that margin. Tuned.
const MATERIAL_DEPARTURE: f32 = 0.35;
/// The margin from which a loose relation asks for as much, in a steady plant too. Tuned.
pub const MATERIAL_MARGIN: f32 = 7.0;
/// Frames for which a soft check has to fail beyond the usual two, since measured plants have spikes. Tuned.
pub const SOFT_PERSISTENCE: f32 = 3.0;
/// Shares of a residual's variance between eighths of the history that mean strong and weak drift. Tuned.
pub const DRIFT_SHARES: [f32; 2] = [0.3, 0.05];
/// Shares of the history over which a baseline follows strong and weak drift. Tuned.
const FOLLOW_SHARES: [f32; 2] = [1.0 / 200.0, 1.0 / 20.0];
/// In the history's furthest baselines: the least room around a following band, and the doubt at the start. Tuned.
pub const DRIFT_ROOM: f32 = 0.5;
pub const START_SLACK: f32 = 1.5;
/// In usual ranges: how far past the history's furthest baseline an advisory is raised.
/// Derived: a drift of two usual ranges gets there from anywhere in the history.
pub const ADVISORY_ROOM: f32 = 0.5;
/// The share of a baseline's moves that count as its own wandering. Tuned.
pub const WANDER_QUANTILE: f32 = 0.95;

// Steps.

/// Frames over which a signal's recent level is averaged. Tuned on the two waterworks.
pub const STEP_BASELINE_FRAMES: f32 = 4.0;
/// Frames for which a step has to last. Derived: one or two wild values are a spike.
pub const STEP_FRAMES: usize = 3;
/// The fewest and most frames in a block whose largest step is noted. Tuned: longer ones hold too many events.
pub const STEP_BLOCK_FRAMES: [usize; 2] = [96, 480];
/// The share of blocks whose largest steps are routine. Tuned: the rest may hold unlabelled events.
pub const STEP_QUANTILE: f32 = 0.9;
/// The limit, in routine steps. Tuned on the two waterworks.
pub const STEP_FACTOR: f32 = 1.7;
/// In units of resolution: the least routine step. Derived: rounding gives one, and noise at its edge two.
pub const MIN_STEP_RESOLUTIONS: f32 = 2.5;

// Balances.

/// The longest that an EWMA may span. Derived: days have a rhythm.
pub const SHIFT: Duration = Duration::from_hours(8);
/// Frames over which a balance is summed. Tuned on the simulated plants.
pub const BALANCE_FRAMES: usize = 64;
/// What an input of a balance has to take off the logarithm of its variance. Derived: a fifth off its deviation.
pub const BALANCE_INPUT_PRICE: f64 = 0.45;
/// Share of a level's change over a window that its balance may leave unexplained. Tuned on the simulated plants.
pub const MAX_BALANCE_UNEXPLAINED: f64 = 0.3;
/// A set-point is sharp to within this many of a level's largest usual moves in a frame. Tuned on `sim-treatment`.
pub const SET_POINT_MOVES: f32 = 6.0;

// Dwell.

/// Whole spells of a state that the history has to show. Derived: the next is the longest yet 1 time in 20.
pub const MIN_SPELLS: usize = 20;
/// A state's longest spell, in median ones, beyond which its length is not checked. Tuned on `sim-town`.
pub const MAX_SPELL_SPREAD: f32 = 2.0;
/// A state may last this times its longest spell, and more if its spells vary. Tuned on the simulated plants.
pub const LONG_SPELL_FACTOR: f32 = 1.15;
/// The same for its shortest spell, which any upset cuts short. Tuned on `sim-treatment`.
pub const SHORT_SPELL_FACTOR: f32 = 2.3;
/// A measurement is frozen after this times its longest stillness, plus the least time in frames. Tuned.
pub const FROZEN_FACTOR: f32 = 3.0;
pub const MIN_FROZEN_FRAMES: f32 = 8.0;

// Time scales.

/// An alarm's off-delay. Tuned: one sensor's check sees its cause all the time, so it needs little.
const OFF_DELAY: Scale = Scale::new(30, 1, 2);
/// The least and most off-delay after a failure between signals. Tuned on `dataset04` and the simulated plants.
const RELATION_OFF_DELAYS: [Scale; 2] = [Scale::new(60, 1, 24), Scale::new(90, 1, u32::MAX)];
/// A broken rule about switching waits for the next switch: this many usual cycles, and no longer than the most.
/// Tuned on `sim-town` and `mixing-rig`.
pub const SWITCH_HOLD_CYCLES: f32 = 1.25;
const MAX_SWITCH_HOLD: Scale = Scale::new(300, 1, u32::MAX);
/// Frames within which two failures begin together. Derived: the longest lag of a check.
const COINCIDENCE: u32 = 16;
/// How long a sensor's fault may take to spread. Tuned on the simulated plants.
const SETTLING: Scale = Scale::new(120, 48, u32::MAX);
/// How long a check fails before it goes standing. Derived: time for an operator to respond, and to see a level.
const PATIENCE: Scale = Scale::new(120, 32, u32::MAX);
/// The same for a check that is physics, as a share of the history that it has held through. Tuned on `dataset04`.
const FIXED_PATIENCE_SHARE: f32 = 0.015;
/// In patiences: how long ago a level may have been the usual one, for going back to it to be no step.
/// Derived: a fault that lasts a shift moves the anchor by a tenth.
const ANCHOR_PATIENCES: f32 = 36.0;
/// How long a failure is remembered. Tuned on the two waterworks, whose events are further apart.
const MEMORY: Scale = Scale::new(120, 96, u32::MAX);
/// The same for one that has been standing, in patiences. Tuned.
const STANDING_MEMORY: u32 = 100;
/// How long a standing failure, and one that comes and goes, have to stay away to be over. Tuned.
const STANDING_OFF_DELAY: Scale = Scale::new(30, 8, 120);
const ERRATIC_OFF_DELAY: Scale = Scale::new(4 * 24 * 60, 32, 1_536);

/// In usual ranges: the least departure that a soft check alarms on at `margin`.
pub fn material_departure(margin: f32) -> f32 {
    MATERIAL_DEPARTURE * (margin / SOFT_MARGIN).max(1.0)
}

/// A length of time with bounds in frames, so that it suits 50 ms and 2 h data alike.
#[derive(Clone, Copy)]
struct Scale {
    time: Duration,
    min_frames: u32,
    max_frames: u32,
}

impl Scale {
    const fn new(minutes: u64, min_frames: u32, max_frames: u32) -> Self {
        Self { time: Duration::from_mins(minutes), min_frames, max_frames }
    }

    fn frames(self, period: Duration) -> u32 {
        (self.time.div_duration_f64(period) as u32).clamp(self.min_frames, self.max_frames)
    }
}

/// The time scales of one plant, in frames.
#[derive(Clone, Copy)]
pub struct Scales {
    pub alarm: AlarmRule,
    /// For how long a check fails before it goes standing: one that follows drift, and one that does not.
    pub patience: u32,
    pub fixed_patience: u32,
    pub max_switch_hold: u32,
    /// The time constant of the anchor that a drifting residual may always go back to.
    pub anchor_frames: f32,
    /// The time constants of a baseline that follows strong and weak drift.
    pub follow_frames: [f32; 2],
}

impl Scales {
    pub fn new(period: Duration, history_frames: usize) -> Self {
        let patience = PATIENCE.frames(period);
        let alarm = AlarmRule {
            off_delay: OFF_DELAY.frames(period),
            relation_off_delays: RELATION_OFF_DELAYS.map(|scale| scale.frames(period)),
            coincidence: COINCIDENCE,
            settling: SETTLING.frames(period),
            memory: MEMORY.frames(period),
            standing_memory: STANDING_MEMORY.saturating_mul(patience),
            standing_off_delay: STANDING_OFF_DELAY.frames(period),
            erratic_off_delay: ERRATIC_OFF_DELAY.frames(period),
            ..AlarmRule::default()
        };
        // No baseline moves faster than a failure goes standing, or a short history would follow real faults.
        let of_history = |share: f32| (share * history_frames as f32).max(patience as f32);
        let fixed_patience = of_history(FIXED_PATIENCE_SHARE) as u32;
        Self {
            alarm,
            patience,
            fixed_patience,
            max_switch_hold: MAX_SWITCH_HOLD.frames(period),
            anchor_frames: ANCHOR_PATIENCES * patience as f32,
            follow_frames: FOLLOW_SHARES.map(of_history),
        }
    }
}
