//! The constants that decide how long to wait for live readings, in microseconds unless they say otherwise.

pub type Micros = i64;
pub const SECOND: Micros = 1_000_000;

/// The bounds on the default grace time, which is otherwise half a period.
pub const MIN_GRACE: Micros = SECOND / 4;
pub const MAX_GRACE: Micros = 2 * SECOND;
/// Messages closer together than this are one burst. Derived: longer than a publisher takes to flush its buffer.
pub const BURST_GAP: Micros = SECOND / 5;
/// A stream that never pauses is cut into bursts of this length, so that its delivery statistics stay current.
pub const MAX_BURST: Micros = SECOND;
/// Bursts that delivery statistics cover. Derived: minutes of a batching source, in under a kilobyte.
pub const RECENT_BURSTS: usize = 32;
/// The lateness assumed of a source during its warm-up. Derived: Kepware and Telegraf flush every 10 s.
pub const ASSUMED_LATENESS: Micros = 12 * SECOND;
/// Warm-up ends after this many bursts. Derived: a birth message, a partial batch and a whole batch.
pub const WARM_UP_BURSTS: usize = 3;
/// Warm-up also ends after this many messages, as in a replay.
pub const WARM_UP_MESSAGES: u32 = 16;
/// The most that a source is waited for. Derived: outstations on mobile links report every quarter hour.
pub const MAX_LATENESS: Micros = 16 * 60 * SECOND;
/// A first burst that spans more than this is a replay, and says nothing of the source's lateness.
pub const MAX_FIRST_BATCH: Micros = 60 * SECOND;
/// Added to a source's usual pause before it counts as silent. Derived: twice TCP's first retransmission timeout.
pub const SILENCE_MARGIN: Micros = 2 * SECOND;

/// A smaller clock offset is ignored. Derived: a sample may be a second old when it is sent, on either side.
pub const MIN_OFFSET: Micros = 2 * SECOND;
/// How far a measured offset may wander and still be steady.
pub const OFFSET_TOLERANCE: Micros = SECOND / 2;
/// An offset is steady once it meets either of these pairs of a message count and a duration.
pub const STEADY_AFTER: [(u32, Micros); 2] = [(3, SECOND), (2, 5 * SECOND)];
/// Time zones differ by whole quarter hours.
pub const ZONE_STEP: Micros = 15 * 60 * SECOND;
/// How long a starting stream waits for clocks to be measured. Derived: two batches.
pub const MAX_START_WAIT: Micros = 2 * ASSUMED_LATENESS;

/// A stamp is a stray if it is further from the stream's time than both this many periods and [`MIN_JUMP`].
pub const JUMP_PERIODS: i64 = 3;
pub const MIN_JUMP: Micros = 2 * SECOND;
/// A jump of time is confirmed by this many rising stamps.
pub const CONFIRMING_STAMPS: u32 = 3;
/// Digests kept per source, to detect duplicate messages. Derived: ten times Mosquitto's in-flight window.
pub const MAX_DIGESTS: usize = 256;
/// The cap on queued readings, and separately on strays. Derived: 3 MB each.
pub const MAX_WAITING_READINGS: usize = 100_000;
/// How long the detector's state keeps mentioning late readings or a dropped backlog.
pub const NOTE_TIME: Micros = 10 * SECOND;
