//! Every decision that Levee makes, with no I/O and no clock: time is always an argument.
//!
//! ```text
//! readings --Timeline, Framer--> frames --Window--> model input --(model)--> outputs --Judge--> verdicts
//! ```
//!
//! `levee score` and the agent both run this code, so they raise and clear at the same frames.
//! Without the `std` feature only [`wire`] remains, for sensor firmware.

#![cfg_attr(not(feature = "std"), no_std)]

pub mod wire;

#[cfg(feature = "std")]
mod acceptance;
#[cfg(feature = "std")]
mod alarm;
#[cfg(feature = "std")]
mod alarm_rule;
#[cfg(feature = "std")]
mod bank;
#[cfg(feature = "std")]
mod calendar;
#[cfg(feature = "std")]
mod check;
#[cfg(feature = "std")]
pub mod decimal;
#[cfg(feature = "std")]
mod evidence;
#[cfg(feature = "std")]
mod excursion;
#[cfg(feature = "std")]
mod frame;
#[cfg(feature = "std")]
mod framer;
#[cfg(feature = "std")]
mod judge;
#[cfg(feature = "std")]
pub mod manifest;
#[cfg(feature = "std")]
mod priority;
#[cfg(feature = "std")]
mod reading;
#[cfg(feature = "std")]
mod signal;
#[cfg(feature = "std")]
mod time;
#[cfg(feature = "std")]
mod timeline;
#[cfg(feature = "std")]
pub mod tuning;
#[cfg(feature = "std")]
pub mod vectors;
#[cfg(feature = "std")]
pub mod words;

#[cfg(feature = "std")]
pub use {
    acceptance::{Allowance, AllowanceLearner},
    alarm::{Advisory, Alarm, Change, Finding, Scope, Suspect},
    alarm_rule::{AlarmRule, end_of_alarm},
    calendar::CalendarTerm,
    check::{Check, Form, Gate, Rule, Tap, When},
    evidence::{Band, Cusum, CusumState, Drift, Dwell, DwellFault, Evidence, EvidenceState, Spell, StateLimits, fails},
    frame::{Frame, Outputs, Window},
    framer::{Emit, Framer},
    judge::{Judge, JudgeMemory, Verdict},
    manifest::{FORMAT_VERSION, Manifest, ManifestError, Provenance, SelfTest},
    priority::Priority,
    reading::{Reading, Value},
    signal::{Annotation, Kind, Role, Signal, SignalIndex, nearest_names},
    time::{Now, Time},
    timeline::{Drops, Note, Timeline, TimelineMemory},
};
