//! A histogram of the intervals between readings, and the sampling period that it implies.

use std::collections::BTreeMap;
use std::time::Duration;

/// Periods that engineers choose, in seconds. Below a second they are these in milliseconds.
const ROUND_PERIODS: [f64; 24] = [
    1.0, 2.0, 3.0, 4.0, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0, 50.0, 60.0, 100.0, 120.0, 180.0, 200.0, 250.0, 300.0, 500.0,
    600.0, 900.0, 1800.0, 3600.0, 86_400.0,
];

/// The relative distance within which a measured period is taken to be a round one.
const ROUND_TOLERANCE: f64 = 0.02;

#[derive(Clone, Copy, Debug, Default)]
struct Bin {
    count: u64,
    /// In microseconds.
    total: i64,
}

/// Logarithmic bins about 3% wide, keyed by an `f32`'s exponent and its first 5 bits of mantissa.
#[derive(Clone, Debug, Default)]
pub struct Intervals {
    bins: BTreeMap<u32, Bin>,
    /// The current run of equal intervals, not yet in a bin: the microseconds and the count. Most files have only one.
    run: (i64, u64),
}

impl Intervals {
    #[inline]
    pub fn add(&mut self, micros: i64) {
        if micros != self.run.0 {
            self.flush();
            self.run.0 = micros;
        }
        self.run.1 += 1;
    }

    /// Moves the current run into its bin. Call it after the last `add` and before any query.
    pub fn flush(&mut self) {
        let (micros, count) = (self.run.0, std::mem::take(&mut self.run.1));
        if count > 0 {
            self.add_to_bin((micros as f32).to_bits() >> 18, Bin { count, total: micros * count as i64 });
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.bins.iter().for_each(|(&key, &bin)| self.add_to_bin(key, bin));
    }

    pub fn count(&self) -> u64 {
        self.count_where(|_| true)
    }

    pub fn count_where(&self, matches: impl Fn(Duration) -> bool) -> u64 {
        self.iter().filter(|&(interval, _)| matches(interval)).map(|(_, count)| count).sum()
    }

    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let (rank, mut passed) = ((self.count() as f64 * share).ceil() as u64, 0);
        self.iter().find_map(|(interval, count)| {
            passed += count;
            (passed >= rank).then_some(interval)
        })
    }

    /// The mean of the intervals near a quantile, with jitter removed: it snaps to a round period if one is close, and
    /// is otherwise rounded to three significant digits, or to whole seconds if that is finer.
    pub fn period(&self, share: f64) -> Option<Duration> {
        let typical = self.quantile(share)?;
        let near = || self.iter().filter(|&(interval, _)| is_near(interval, typical));
        let mean = near().map(|(interval, count)| interval.as_secs_f64() * count as f64).sum::<f64>()
            / near().map(|(_, count)| count as f64).sum::<f64>();
        let mut round_periods = ROUND_PERIODS.iter().flat_map(|round| [round / 1e3, *round]);
        let round = round_periods.find(|round| (mean / round - 1.0).abs() < ROUND_TOLERANCE);
        let unit = 10_f64.powi(mean.log10().floor() as i32 - 2).min(1.0);
        let seconds = round.unwrap_or((mean / unit).round() * unit);
        Some(Duration::from_micros((seconds * 1e6).round().max(1.0) as u64))
    }

    /// Whether at least 70% of the intervals are near the median, as when a source is polled.
    pub fn is_regular(&self) -> bool {
        self.quantile(0.5)
            .is_some_and(|usual| self.count_where(|interval| is_near(interval, usual)) * 10 >= self.count() * 7)
    }

    /// Each bin's mean and count, shortest first.
    pub fn iter(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.bins.values().map(|bin| (Duration::from_micros(bin.total as u64 / bin.count), bin.count))
    }

    fn add_to_bin(&mut self, key: u32, with: Bin) {
        let bin = self.bins.entry(key).or_default();
        (bin.count, bin.total) = (bin.count + with.count, bin.total.saturating_add(with.total));
    }
}

fn is_near(interval: Duration, usual: Duration) -> bool {
    interval.abs_diff(usual) <= usual / 3
}
