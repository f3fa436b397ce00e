//! The numbers that decide a trained detector's limits and time scales, each with its unit and where it came from.
//!
//! *Derived* ones follow from a stated reason. *Tuned* ones were chosen on development data: the scorecard's plants,
//! unless another set is named. Those that the judge applies to every model are in `levee_shared::tuning`.

use std::time::Duration;

use levee_shared::AlarmRule;

// The history.

/// Frames: the least history that a detector is trained on.
pub const MIN_FRAMES: usize = 100;
/// Frames on which a check between signals must have run. Derived: its band starts from the 1-in-50 quantiles.
pub const MIN_CALIBRATION_FRAMES: usize = 50;
/// Blocks of time for cross-validation. Derived: 2% of the history each.
pub const BLOCKS: usize = 48;
/// Share of the history that the forward replay runs on. Derived: it leaves twice as much to learn from.
pub const REPLAY_SHARE: f32 = 1.0 / 3.0;
/// Redundant relations for each signal in the forward replay. Tuned: more cost time, and seldom add an alarm.
pub const REPLAY_DEPTH: usize = 3;

// The margin: how far bands reach into their residuals' tails. A tail length is the decay length of such a tail.

/// The candidate margins, in tail lengths. Derived: each length makes an out-of-band residual e times rarer.
pub const MARGINS: [f32; 8] = [1.0, 1.5, 2.0, 3.0, 4.5, 7.0, 11.0, 17.0];
/// A model of `n` checks needs a margin of `ln(n / this) / 2`, since more checks overfit more. Tuned.
pub const CHECKS_AT_ZERO_MARGIN: f32 = 50.0;
/// Above this margin a departure between signals must also last longer, by so many frames per tail length.
/// Tuned on `sim-town`, where rare states of the pumps pass in under two hours.
pub const PERSISTENT_MARGIN: f32 = 3.0;
pub const PERSISTENCE_PER_MARGIN: f32 = 1.5;
/// A CUSUM's threshold is this times its highest value in the history, plus `MIN_THRESHOLD`. Tuned on `dataset04`.
pub const CUSUM_FACTOR: f32 = 1.5;
/// Derived: more than a CUSUM can rise in one frame, so that one stray residual fails no check.
pub const MIN_THRESHOLD: f32 = 2.5;
/// The same for a switching rule. Derived: less than one frame's rise, since a switch takes one frame.
pub const MIN_SWITCH_THRESHOLD: f32 = 1.5;
/// The outlier limit is this times the largest excess in the history, plus the minimum. Tuned on `dataset04`.
pub const OUTLIER_FACTOR: f32 = 2.0;
pub const MIN_OUTLIER_LIMIT: f32 = 6.0;
/// An EWMA's limit is at least this times its largest magnitude in the history. Tuned on `dataset04`.
pub const EWMA_FACTOR: f32 = 1.3;
/// In usual ranges (1st to 99th percentile): the furthest that a signal's range check reaches past its usual values.
/// Derived: a shift by two usual ranges always takes a signal at least one beyond them.
pub const MAX_RANGE_PADDING: f32 = 0.85;

// Drift. `steadiness` says which checks are drift-tolerant.

/// A series' drift share is the share of its variance that lies between the means of this many blocks. Tuned.
pub const DRIFT_BLOCKS: usize = 8;
/// The drift share above which a signal is unsteady. Tuned.
pub const UNSTEADY_SHARE: f32 = 0.1;
/// Share of unsteady measurements above which the whole plant counts as unsteady. Tuned.
pub const UNSTEADY_PLANT: f32 = 0.38;
/// In usual ranges: a relation whose usual residuals span more is loose, a mere correlation. Tuned.
pub const LOOSE_WIDTH: f32 = 0.2;
/// The least margin of a drift-tolerant check, in tail lengths. Tuned.
pub const DRIFT_TOLERANT_MARGIN: f32 = 11.0;
/// In usual ranges: the least departure that a drift-tolerant check alarms on, at that margin. Tuned.
const MIN_DEPARTURE: f32 = 0.35;
/// The margin from which a loose relation needs that least departure too, even in a steady plant. Tuned.
pub const LOOSE_RELATION_MARGIN: f32 = 7.0;
/// Frames beyond the usual two that a drift-tolerant check waits, since measured plants have spikes. Tuned.
pub const DRIFT_TOLERANT_PERSISTENCE: f32 = 3.0;
/// The drift shares above which drift is strong, and weak. Tuned.
pub const DRIFT_SHARES: [f32; 2] = [0.3, 0.05];
/// A baseline's time constant for strong and for weak drift, as shares of the history. Tuned.
const BASELINE_SHARES: [f32; 2] = [1.0 / 200.0, 1.0 / 20.0];
/// In multiples of a baseline's largest offset in the history: its band's least padding, and its start slack. Tuned.
pub const DRIFT_PADDING: f32 = 0.5;
pub const START_SLACK: f32 = 1.5;
/// In usual ranges: how far past that largest offset a baseline raises an advisory.
/// Derived: a drift of two usual ranges gets there from anywhere in the history.
pub const ADVISORY_DISTANCE: f32 = 0.5;
/// The quantile of a baseline's moves that its random walk is fitted to. Tuned.
pub const RANDOM_WALK_QUANTILE: f32 = 0.95;

// Steps.

/// Frames over which a signal's recent level is averaged. Tuned on the two waterworks.
pub const STEP_BASELINE_FRAMES: f32 = 4.0;
/// Frames for which a step has to last. Derived: one or two wild values are a spike.
pub const STEP_FRAMES: usize = 3;
/// The least and most frames in a block, of which the largest step is taken. Tuned: longer ones hold too many events.
pub const STEP_BLOCK_FRAMES: [usize; 2] = [96, 480];
/// The share of blocks whose largest steps are routine. Tuned: the rest may hold unlabelled events.
pub const STEP_QUANTILE: f32 = 0.9;
/// A step check's limit, in multiples of the routine step. Tuned on the two waterworks.
pub const STEP_FACTOR: f32 = 1.7;
/// In units of resolution: the least routine step. Derived: rounding gives one, and noise at its edge two.
pub const MIN_STEP_RESOLUTIONS: f32 = 2.5;

// Balances.

/// The longest time that an EWMA may average over. Derived: one shift, since a longer mean follows the daily cycle.
pub const MAX_EWMA_SPAN: Duration = Duration::from_hours(8);
/// Frames over which a balance is summed. Tuned on the simulated plants.
pub const BALANCE_FRAMES: usize = 64;
/// How much an input must lower the log of a balance's residual variance. Derived: a fifth off its deviation.
pub const BALANCE_INPUT_PENALTY: f64 = 0.45;
/// Share of a level's change over a window that its balance may leave unexplained. Tuned on the simulated plants.
pub const MAX_BALANCE_UNEXPLAINED: f64 = 0.3;
/// Switches at a set-point scatter by at most this many of a level's largest usual moves. Tuned on `sim-treatment`.
pub const SET_POINT_MOVES: f32 = 6.0;

// Dwell. A spell is an unbroken run of one value.

/// Complete spells needed to learn a state. Derived: the next spell then sets a record about 1 time in 20.
pub const MIN_SPELLS: usize = 20;
/// A state's length is not checked if its longest spell is over this times the median. Tuned on `sim-town`.
pub const MAX_SPELL_SPREAD: f32 = 2.0;
/// A state may last this times its longest spell, and more if its spells vary. Tuned on the simulated plants.
pub const LONG_SPELL_FACTOR: f32 = 1.15;
/// The divisor of its shortest spell, larger because any upset cuts a spell short. Tuned on `sim-treatment`.
pub const SHORT_SPELL_FACTOR: f32 = 2.3;
/// A measurement is frozen after (this + margin / 2) times its longest spell, plus the minimum. Tuned.
pub const FROZEN_FACTOR: f32 = 3.0;
pub const MIN_FROZEN_FRAMES: f32 = 8.0;

// Time scales.

/// An alarm's off-delay. Tuned: one sensor's check sees its cause all the time, so it needs little.
const OFF_DELAY: Span = Span::new(30, 1, 2);
/// The least and most off-delay after a failure between signals. Tuned on `dataset04` and the simulated plants.
const RELATION_OFF_DELAYS: [Span; 2] = [Span::new(60, 1, 24), Span::new(90, 1, u32::MAX)];
/// A broken switching rule holds its alarm for the next switch: this many usual cycles, up to the maximum.
/// Tuned on `sim-town` and `mixing-rig`.
pub const SWITCH_HOLD_CYCLES: f32 = 1.25;
const MAX_SWITCH_HOLD: Span = Span::new(300, 1, u32::MAX);
/// Frames within which two failures begin together. Derived: the longest lag of a check.
const COINCIDENCE: u32 = 16;
/// How long a sensor's fault may take to spread. Tuned on the simulated plants.
const SETTLING: Span = Span::new(120, 48, u32::MAX);
/// How long a check fails before it goes standing. Derived: time for an operator to respond, and to see a level.
const STANDING_DELAY: Span = Span::new(120, 32, u32::MAX);
/// The same for a check with a fixed band, as a share of the history's length. Tuned on `dataset04`.
const FIXED_STANDING_SHARE: f32 = 0.015;
/// In standing delays: the time constant of a baseline's anchor, to which a residual may return at any speed.
/// Derived: a fault that lasts a shift moves the anchor by a tenth.
const ANCHOR_STANDING_DELAYS: f32 = 36.0;
/// How long a failure is remembered. Tuned on the two waterworks, whose events are further apart.
const MEMORY: Span = Span::new(120, 96, u32::MAX);
/// The same for one that has been standing, in standing delays. Tuned.
const STANDING_MEMORY: u32 = 100;
/// How long a standing failure, and one that comes and goes, have to stay away to be over. Tuned.
const STANDING_OFF_DELAY: Span = Span::new(30, 8, 120);
const ERRATIC_OFF_DELAY: Span = Span::new(4 * 24 * 60, 32, 1_536);

/// In usual ranges: the least departure that a drift-tolerant check alarms on at `margin`.
pub fn min_departure(margin: f32) -> f32 {
    MIN_DEPARTURE * (margin / DRIFT_TOLERANT_MARGIN).max(1.0)
}

/// A length of time with bounds in frames, so that it suits 50 ms and 2 h data alike.
#[derive(Clone, Copy)]
struct Span {
    time: Duration,
    min_frames: u32,
    max_frames: u32,
}

impl Span {
    const fn new(minutes: u64, min_frames: u32, max_frames: u32) -> Self {
        Self { time: Duration::from_mins(minutes), min_frames, max_frames }
    }

    fn frames(self, period: Duration) -> u32 {
        (self.time.div_duration_f64(period) as u32).clamp(self.min_frames, self.max_frames)
    }
}

/// The time scales of one plant, in frames.
#[derive(Clone, Copy)]
pub struct TimeScales {
    pub alarm: AlarmRule,
    /// How long a check fails before it goes standing: one with a baseline, and one with a fixed band.
    pub standing_delay: u32,
    pub fixed_standing_delay: u32,
    pub max_switch_hold: u32,
    pub anchor_frames: f32,
    /// The time constants of a baseline that follows strong and weak drift.
    pub baseline_frames: [f32; 2],
}

impl TimeScales {
    pub fn new(period: Duration, history_frames: usize) -> Self {
        let standing_delay = STANDING_DELAY.frames(period);
        let alarm = AlarmRule {
            off_delay: OFF_DELAY.frames(period),
            relation_off_delays: RELATION_OFF_DELAYS.map(|span| span.frames(period)),
            coincidence: COINCIDENCE,
            settling: SETTLING.frames(period),
            memory: MEMORY.frames(period),
            standing_memory: STANDING_MEMORY.saturating_mul(standing_delay),
            standing_off_delay: STANDING_OFF_DELAY.frames(period),
            erratic_off_delay: ERRATIC_OFF_DELAY.frames(period),
            ..AlarmRule::default()
        };
        // No time constant is below the standing delay, or on a short history baselines would absorb real faults.
        let of_history = |share: f32| (share * history_frames as f32).max(standing_delay as f32);
        Self {
            alarm,
            standing_delay,
            fixed_standing_delay: of_history(FIXED_STANDING_SHARE) as u32,
            max_switch_hold: MAX_SWITCH_HOLD.frames(period),
            anchor_frames: ANCHOR_STANDING_DELAYS * standing_delay as f32,
            baseline_frames: BASELINE_SHARES.map(of_history),
        }
    }
}
