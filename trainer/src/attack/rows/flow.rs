//! The constraints that keep a network flow valid: its sender can add bytes, packets and time, and nothing else.

use anyhow::{Context, Result, ensure};
use levee_shared::words::flow_field;
use levee_shared::{Kind, Signal, SignalIndex};
use serde::{Deserialize, Serialize};

use super::{DerivedSignal, Domain, FeatureBounds};

/// The sender's fields as Zeek, ToN_IoT, Argus, NetFlow and CICFlowMeter name them.
const BYTES: &[&str] = &["src_bytes", "orig_bytes", "sbytes", "srcbytes", "in_bytes", "totlen fwd pkts"];
const PACKETS: &[&str] = &["src_pkts", "orig_pkts", "spkts", "srcpkts", "in_pkts", "tot fwd pkts"];
const SECONDS: &[&str] = &["duration", "dur"];
const IP_BYTES: &[&str] = &["src_ip_bytes", "orig_ip_bytes"];

/// The headers of one packet: from IPv4 with UDP, to IPv6 with TCP and its usual options.
const HEADER_BYTES: (f32, f32) = (28.0, 80.0);

/// What may be added to each field: `share` of its value or a fixed amount, whichever is more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub share: f32,
    pub bytes: f32,
    pub packets: f32,
    pub seconds: f32,
    pub columns: Columns,
}

/// The columns of the sender's fields. A field that is not named here is recognised by its usual names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Columns {
    pub bytes: Option<String>,
    pub packets: Option<String>,
    pub seconds: Option<String>,
    /// Payload plus headers, which is derived from the bytes and packets.
    pub ip_bytes: Option<String>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { share: 1.0, bytes: 1000.0, packets: 10.0, seconds: 10.0, columns: Columns::default() }
    }
}

impl Budget {
    pub fn scaled(&self, factor: f32) -> Self {
        let [share, bytes, packets, seconds] = self.amounts().map(|amount| amount * factor);
        Self { share, bytes, packets, seconds, columns: self.columns.clone() }
    }

    fn amounts(&self) -> [f32; 4] {
        [self.share, self.bytes, self.packets, self.seconds]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Field {
    signal: usize,
    least_allowance: f32,
    domain: Domain,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct FlowLimits {
    share: f32,
    fields: Vec<Field>,
    bytes: Option<usize>,
    packets: Option<usize>,
    ip_bytes: Option<usize>,
}

impl FlowLimits {
    pub fn new(signals: &[Signal], budget: &Budget) -> Result<Self> {
        let is_amount = |amount: &f32| amount.is_finite() && *amount >= 0.0;
        ensure!(budget.amounts().iter().all(is_amount), "an attacker's budget must be finite and not negative");
        let index = SignalIndex::new(signals);
        let named = |name: &str| index.find(name).or_else(|| index.find(flow_field(name)));
        let number = |name: &str| named(name).filter(|&signal| signals[signal].kind != Kind::Category);
        let find = |given: &Option<String>, usual: &[&str]| match given {
            Some(name) => number(name).map(Some).with_context(|| format!("the model has no numeric column {name:?}")),
            None => Ok(usual.iter().find_map(|name| number(name))),
        };
        let columns = &budget.columns;
        let (bytes, packets) = (find(&columns.bytes, BYTES)?, find(&columns.packets, PACKETS)?);
        let (seconds, ip_bytes) = (find(&columns.seconds, SECONDS)?, find(&columns.ip_bytes, IP_BYTES)?);
        let found = [bytes, packets, seconds, ip_bytes];
        for &signal in found.iter().flatten() {
            let is_unique = found.iter().filter(|&&other| other == Some(signal)).count() == 1;
            ensure!(is_unique, "the column {:?} cannot be two of the sender's fields", signals[signal].name);
        }
        // A duration alone does not make a table one of flows.
        if bytes.or(packets).or(ip_bytes).is_none() && columns.seconds.is_none() {
            return Ok(Self::default());
        }
        // Without a payload column, the IP bytes are what the sender pads.
        let (bytes, ip_bytes) = (bytes.or(ip_bytes), bytes.and(ip_bytes));
        let field =
            |signal: Option<usize>, least_allowance, domain| Some(Field { signal: signal?, least_allowance, domain });
        let fields = [
            field(bytes, budget.bytes, Domain::Integer),
            field(packets, budget.packets, Domain::Integer),
            field(seconds, budget.seconds, Domain::Continuous),
        ];
        Ok(Self { share: budget.share, fields: fields.into_iter().flatten().collect(), bytes, packets, ip_bytes })
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn retain(&mut self, signals: &[usize]) {
        self.fields.retain(|field| signals.contains(&field.signal));
    }

    pub fn signals(&self) -> impl Iterator<Item = usize> {
        self.fields.iter().map(|field| field.signal)
    }

    pub fn features(&self, origin: &[f32]) -> impl Iterator<Item = FeatureBounds> {
        self.fields.iter().map(move |&Field { signal, least_allowance, domain }| {
            let low = origin[signal];
            let allowance = least_allowance.max(self.share * low);
            let allowance = if domain == Domain::Integer { allowance.floor() } else { allowance };
            let unit = allowance.max(f32::EPSILON);
            FeatureBounds { signal, low, high: low + allowance, unit, domain, add_only: true }
        })
    }

    /// Each added packet brings headers of the size that the flow's own packets have.
    pub fn derived(&self, origin: &[f32]) -> Vec<DerivedSignal> {
        let (Some(signal), Some(bytes)) = (self.ip_bytes, self.bytes) else { return Vec::new() };
        let header = |packets: usize| {
            let each = (origin[signal] - origin[bytes]) / origin[packets].max(1.0);
            (packets, each.round().max(HEADER_BYTES.0).min(HEADER_BYTES.1))
        };
        vec![DerivedSignal { signal, terms: [(bytes, 1.0)].into_iter().chain(self.packets.map(header)).collect() }]
    }
}
