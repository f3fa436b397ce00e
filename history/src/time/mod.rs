//! From the many ways of writing a time to one instant.

mod column;
mod order;
mod parts;
mod spelling;
mod stated;
mod zone;

pub use column::{TimeColumn, gives_times, holds_clocks, is_time_name};
pub use order::Dates;
pub use spelling::{Spelled, Stamp};
pub use stated::zone_in;
pub use zone::WallClock;

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
