//! How long the waits between readings are, in constant memory.

use std::collections::BTreeMap;
use std::time::Duration;

/// Periods that engineers choose, in seconds. Below a second they are these in milliseconds.
const ROUND: [f64; 24] = [
    1.0, 2.0, 3.0, 4.0, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0, 50.0, 60.0, 100.0, 120.0, 180.0, 200.0, 250.0, 300.0, 500.0,
    600.0, 900.0, 1800.0, 3600.0, 86_400.0,
];

#[derive(Clone, Copy, Debug, Default)]
struct Bin {
    count: u64,
    /// In microseconds.
    total: i64,
}

/// A histogram with bins about 3% wide.
#[derive(Clone, Debug, Default)]
pub struct Waits {
    bins: BTreeMap<u32, Bin>,
    /// The run of equal waits that is not in a bin yet. In most files it is the only one.
    run: (i64, u64),
}

impl Waits {
    #[inline]
    pub fn add(&mut self, micros: i64) {
        if micros != self.run.0 {
            self.settle();
            self.run.0 = micros;
        }
        self.run.1 += 1;
    }

    /// Must come between the last `add` and any question.
    pub fn settle(&mut self) {
        let (micros, count) = (self.run.0, std::mem::take(&mut self.run.1));
        if count > 0 {
            self.fill((micros as f32).to_bits() >> 18, Bin { count, total: micros * count as i64 });
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.bins.iter().for_each(|(&key, &bin)| self.fill(key, bin));
    }

    pub fn count(&self) -> u64 {
        self.count_where(|_| true)
    }

    pub fn count_where(&self, matches: impl Fn(Duration) -> bool) -> u64 {
        self.iter().filter(|&(wait, _)| matches(wait)).map(|(_, count)| count).sum()
    }

    /// The wait that this share of them do not exceed.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let (rank, mut passed) = ((self.count() as f64 * share).ceil() as u64, 0);
        self.iter().find_map(|(wait, count)| {
            passed += count;
            (passed >= rank).then_some(wait)
        })
    }

    /// The period behind the waits near a quantile: exact if they are, and otherwise without their jitter.
    pub fn period(&self, share: f64) -> Option<Duration> {
        let typical = self.quantile(share)?;
        let near = || self.iter().filter(|&(wait, _)| is_near(wait, typical));
        let mean = near().map(|(wait, count)| wait.as_secs_f64() * count as f64).sum::<f64>()
            / near().map(|(_, count)| count as f64).sum::<f64>();
        let round =
            ROUND.iter().flat_map(|round| [round / 1e3, *round]).find(|round| (mean / round - 1.0).abs() < 0.02);
        let unit = 10_f64.powi(mean.log10().floor() as i32 - 2).min(1.0);
        Some(Duration::from_micros((round.unwrap_or((mean / unit).round() * unit) * 1e6).round().max(1.0) as u64))
    }

    /// Whether most waits are alike, as when a source is polled.
    pub fn are_regular(&self) -> bool {
        self.quantile(0.5).is_some_and(|usual| self.count_where(|wait| is_near(wait, usual)) * 10 >= self.count() * 7)
    }

    /// Each bin's mean and count, shortest first.
    pub fn iter(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.bins.values().map(|bin| (Duration::from_micros(bin.total as u64 / bin.count), bin.count))
    }

    fn fill(&mut self, key: u32, with: Bin) {
        let bin = self.bins.entry(key).or_default();
        (bin.count, bin.total) = (bin.count + with.count, bin.total.saturating_add(with.total));
    }
}

fn is_near(wait: Duration, usual: Duration) -> bool {
    wait.abs_diff(usual) <= usual / 3
}
