//! Inputs that come from a frame's time and not from a sensor.

use std::f64::consts::{FRAC_PI_2, TAU};

use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::Time;

/// The sine or cosine of the position in a cycle, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CalendarTerm {
    DaySin,
    DayCos,
    WeekSin,
    WeekCos,
    MonthSin,
    MonthCos,
    YearSin,
    YearCos,
}

impl CalendarTerm {
    pub const ALL: [(Self, &str); 8] = [
        (Self::DaySin, "day_sin"),
        (Self::DayCos, "day_cos"),
        (Self::WeekSin, "week_sin"),
        (Self::WeekCos, "week_cos"),
        (Self::MonthSin, "month_sin"),
        (Self::MonthCos, "month_cos"),
        (Self::YearSin, "year_sin"),
        (Self::YearCos, "year_cos"),
    ];

    pub fn at(self, time: Time) -> f64 {
        use CalendarTerm::*;
        let civil = Offset::UTC.to_datetime(time.timestamp());
        let turns = match self {
            DaySin | DayCos => (f64::from(civil.hour()) + f64::from(civil.minute()) / 60.0) / 24.0,
            WeekSin | WeekCos => f64::from(civil.weekday().to_monday_zero_offset()) / 7.0,
            MonthSin | MonthCos => f64::from(civil.day() - 1) / f64::from(civil.days_in_month()),
            YearSin | YearCos => f64::from(civil.month() - 1) / 12.0,
        };
        let cosine = matches!(self, DayCos | WeekCos | MonthCos | YearCos);
        (TAU * turns + if cosine { FRAC_PI_2 } else { 0.0 }).sin()
    }
}
