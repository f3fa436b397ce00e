//! One value of one signal, as it arrives.

use crate::Time;

/// A value as its source spelled it. [`Signal::encode`](crate::Signal::encode) makes it a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Number(f64),
    Text(&'a str),
    /// Null, of bad quality, or from a source that has died.
    Bad,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// Position in the model's signals.
    pub signal: usize,
    /// NaN means that the signal is missing until its next good value.
    pub value: f64,
    /// The source's own time; without one, the time of arrival counts.
    pub time: Option<Time>,
    /// The source reports only changes, so this value holds until the source says otherwise.
    pub by_exception: bool,
}
