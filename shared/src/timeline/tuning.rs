//! The numbers that decide how long live readings are waited for, in microseconds unless they say otherwise.

pub type Micros = i64;
pub const SECOND: Micros = 1_000_000;

/// Messages closer together than this are one burst. Derived: longer than a publisher takes to flush its buffer.
pub const BURST_GAP: Micros = SECOND / 5;
/// A stream that never pauses is cut into bursts of this length, so that its habit stays current.
pub const MAX_BURST: Micros = SECOND;
/// Bursts that a source's habit is measured over. Derived: minutes of a batching source, in under a kilobyte.
pub const HABIT_BURSTS: usize = 32;
/// The lateness of a source that has not yet shown its own. Derived: Kepware and Telegraf flush every 10 s.
pub const ASSUMED_LATENESS: Micros = 12 * SECOND;
/// It has shown it after so many bursts: a birth, a batch that is cut short, and a whole one.
pub const PROVING_BURSTS: usize = 3;
/// Or after so many messages, as in a replay.
pub const PROVING_MESSAGES: u32 = 16;
/// The most that a source is waited for. Derived: outstations on mobile links report every quarter hour.
pub const MAX_LATENESS: Micros = 16 * 60 * SECOND;
/// A first burst that spans more than this is a replay, and says nothing of the source's lateness.
pub const MAX_FIRST_BATCH: Micros = 60 * SECOND;
/// Added to a source's habit before it counts as silent. Derived: TCP's first retransmission, twice.
pub const SILENCE_MARGIN: Micros = 2 * SECOND;

/// Clocks that differ by less agree. Derived: a sample may be a second old when it is sent, on either side.
pub const MIN_OFFSET: Micros = 2 * SECOND;
/// How far a measured offset may wander and still be steady.
pub const OFFSET_TOLERANCE: Micros = SECOND / 2;
/// An offset is steady after this many messages over this long, in either pair.
pub const STEADY_AFTER: [(u32, Micros); 2] = [(3, SECOND), (2, 5 * SECOND)];
/// Time zones differ by whole quarter hours.
pub const ZONE_STEP: Micros = 15 * 60 * SECOND;
/// How long a starting stream waits for clocks to be measured. Derived: two batches.
pub const MAX_GATHERING: Micros = 2 * ASSUMED_LATENESS;

/// A stamp further than this many periods from the stream's time is not believed on its own.
pub const NEAR_PERIODS: i64 = 3;
pub const MIN_NEAR: Micros = 2 * SECOND;
/// A jump of time is real once this many rising stamps agree on it.
pub const WITNESSES: u32 = 3;
/// Messages of each source that are recognised when they come again. Derived: ten times Mosquitto's in-flight window.
pub const REMEMBERED_MESSAGES: usize = 256;
/// Readings that may wait for other sources, and as many again that wait to be believed. Derived: 3 MB each.
pub const MAX_WAITING_READINGS: usize = 100_000;
/// How long the state names readings that came too late or were history.
pub const NOTE_TIME: Micros = 10 * SECOND;
