//! Groups a classifier's verdicts into incidents: a scan of 10,000 flows is one alarm with a count.
//!
//! Timing uses the agent's uptime, since a flow is stamped with its start and records arrive out of that order.

use std::time::Duration;

use levee_shared::Change;
use levee_shared::words::flow_field;
use serde_json::{Map, Value};

/// Updates of the count back off exponentially, from `FIRST_WAIT` to `MAX_WAIT`.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(300);
/// The fields that identify a flow. Other fields may hold user data, so they are never published.
const IDENTIFIERS: [&str; 5] = ["uid", "src_ip", "src_port", "dst_ip", "dst_port"];
const MAX_IDENTIFIER_BYTES: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Incident {
    /// The incident ends after this long without a hostile flow.
    quiet: Duration,
    is_open: bool,
    count: u64,
    reported_count: u64,
    last_hostile: Duration,
    hostile_record: Vec<u8>,
    last_report: Duration,
    wait: Duration,
}

impl Incident {
    pub fn new(quiet: Duration) -> Self {
        Self { quiet, ..Self::default() }
    }

    /// The number of hostile flows in the open incident, or else in the last one.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The identifying fields of the latest hostile flow.
    pub fn flow(&self) -> Map<String, Value> {
        let is_short =
            |value: &Value| value.as_str().map_or(value.is_number(), |text| text.len() <= MAX_IDENTIFIER_BYTES);
        let mut fields: Map<String, Value> = serde_json::from_slice(&self.hostile_record).unwrap_or_default();
        fields.retain(|name, value| IDENTIFIERS.contains(&flow_field(name)) && is_short(value));
        fields
    }

    pub fn open(&mut self, count: u64, uptime: Duration) {
        (self.is_open, self.count, self.reported_count) = (true, count, count);
        (self.last_hostile, self.last_report, self.wait) = (uptime, uptime, FIRST_WAIT);
    }

    /// Only a flow that is judged harmless ends an incident. Silence does not.
    pub fn observe(&mut self, record: &[u8], is_hostile: bool, uptime: Duration) -> Option<Change> {
        if is_hostile {
            record.clone_into(&mut self.hostile_record);
        }
        match (self.is_open, is_hostile) {
            (false, true) => {
                self.open(1, uptime);
                return Some(Change::Raised);
            }
            (true, true) => (self.count, self.last_hostile) = (self.count + 1, uptime),
            (true, false) if uptime >= self.last_hostile + self.quiet => {
                self.is_open = false;
                return Some(Change::Cleared);
            }
            (_, false) => {}
        }
        None
    }

    pub fn advance(&mut self, uptime: Duration) -> Option<Change> {
        (self.is_open && self.count > self.reported_count && uptime >= self.last_report + self.wait).then(|| {
            self.reported_count = self.count;
            self.last_report = uptime;
            self.wait = MAX_WAIT.min(2 * self.wait);
            Change::Updated
        })
    }
}
