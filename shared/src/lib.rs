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

cfg_select! {
    feature = "std" => {
        mod acceptance;
        mod alarm;
        mod alarm_rule;
        mod bank;
        mod calendar;
        mod check;
        pub mod decimal;
        mod evidence;
        mod excursion;
        mod frame;
        mod framer;
        mod judge;
        pub mod manifest;
        mod priority;
        mod reading;
        mod signal;
        mod time;
        mod timeline;
        pub mod tuning;
        pub mod vectors;
        pub mod words;

        pub use acceptance::{Allowance, AllowanceLearner};
        pub use alarm::{Advisory, Alarm, Change, Finding, Scope, Suspect};
        pub use alarm_rule::{AlarmRule, end_of_alarm};
        pub use calendar::CalendarTerm;
        pub use check::{Check, Form, Gate, Rule, Tap, When};
        pub use evidence::{
            Band, Cusum, CusumState, Drift, Dwell, DwellFault, Evidence, EvidenceState, Spell, StateLimits, fails,
        };
        pub use frame::{Frame, Outputs, Window};
        pub use framer::{Emit, Framer};
        pub use judge::{Judge, JudgeSnapshot, Verdict};
        pub use manifest::{FORMAT_VERSION, Manifest, ManifestError, Provenance, SelfTest};
        pub use priority::Priority;
        pub use reading::{Reading, Value};
        pub use signal::{Annotation, Kind, Role, Signal, SignalIndex, nearest_names};
        pub use time::{Now, Time};
        pub use timeline::{Drops, Note, Timeline, TimelineSnapshot};
    }
    _ => {}
}
