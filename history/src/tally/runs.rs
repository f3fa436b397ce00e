//! Finds the longest stretch over which a series keeps one value, which shows a frozen sensor.

use levee_shared::Time;

/// A place in a stream: its time, and how many different times came before it, so that a gap counts as one step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub time: Time,
    pub step: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Run {
    pub value: f64,
    pub readings: u64,
    pub start: Position,
    pub end: Position,
}

impl Run {
    pub fn steps(&self) -> u64 {
        self.end.step - self.start.step
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Runs {
    current: Run,
    /// Runs of 0 do not count, since that is what a stopped plant measures.
    pub longest: Run,
}

impl Runs {
    #[inline]
    pub fn add(&mut self, value: f64, position: Position) {
        if value != self.current.value {
            self.end_at(position);
            self.current = Run { value, readings: 0, start: position, end: position };
        }
        self.current.readings += 1;
    }

    #[inline]
    pub fn end_at(&mut self, end: Position) {
        let run = Run { end, ..self.current };
        if run.steps() > self.longest.steps() && run.value.is_normal() {
            self.longest = run;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.longest = std::cmp::max_by_key(self.longest, other.longest, Run::steps);
    }
}
