//! The proof: a failing check that reads none of the attacker's signals fails whatever they send.

use std::ops::Range;

use anyhow::Result;
use levee_history::Frames;
use levee_onnx::Model;
use levee_shared::Check;

use super::hitting::smallest_hitting_set;
use crate::scoring::Scorer;

/// The search for the cheapest set stops here.
pub const MOST_CERTIFIED: usize = 10;

/// Which checks keep the alarm open in each frame of a recording.
pub struct Failures {
    supports: Vec<Vec<usize>>,
    holding: Vec<Vec<usize>>,
}

impl Failures {
    pub fn new(model: &Model, frames: &Frames) -> Result<Self> {
        let manifest = model.manifest();
        let off_delay = if manifest.period.is_some() { manifest.alarm.off_delay as usize } else { 0 };
        let (mut failing, mut holding) = (Vec::<Vec<usize>>::new(), Vec::new());
        let mut unbroken_since = 0;
        Scorer::new(model).score(frames, |judged| {
            let frame = failing.len();
            failing
                .push((0..judged.judge.levels().len()).filter(|&check| judged.judge.levels()[check] > 1.0).collect());
            // A failure holds the alarm for the off-delay, unless an attacker could run that out with frames in a gap.
            unbroken_since = if judged.frame.skipped > 0 { frame } else { unbroken_since };
            let mut checks = failing[frame.saturating_sub(off_delay).max(unbroken_since)..].concat();
            checks.sort_unstable();
            checks.dedup();
            holding.push(checks);
            Ok(())
        })?;
        Ok(Self { supports: manifest.checks.iter().map(Check::signals).collect(), holding })
    }

    /// The fewest signals that could hide all of `frames`; `None` if that takes more than [`MOST_CERTIFIED`].
    pub fn cheapest(&self, frames: Range<usize>) -> Option<Vec<usize>> {
        let mut checks = self.holding[frames].concat();
        checks.sort_unstable();
        checks.dedup();
        smallest_hitting_set(&checks.iter().map(|&check| &self.supports[check]).collect::<Vec<_>>(), MOST_CERTIFIED)
    }

    /// The supports of the checks that keep the alarm open in `frame` whatever the holder of `signals` sends.
    pub fn out_of_reach(&self, frame: usize, signals: &[usize]) -> impl Iterator<Item = &[usize]> {
        let supports = self.holding[frame].iter().map(|&check| self.supports[check].as_slice());
        supports.filter(|support| support.iter().all(|signal| !signals.contains(signal)))
    }

    pub fn stands_against(&self, frame: usize, signals: &[usize]) -> bool {
        self.out_of_reach(frame, signals).next().is_some()
    }

    pub fn support(&self, check: usize) -> &[usize] {
        &self.supports[check]
    }
}
