//! Reads the wall clock and the uptime, for code that takes the time as an argument.

use std::time::Instant;

use levee_shared::{Now, Time};

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Now {
        Now { wall: Self::wall(), uptime: self.0.elapsed() }
    }

    pub fn wall() -> Time {
        jiff::Timestamp::now().into()
    }
}
