//! Summaries of series in which NaN means missing.

pub fn present(values: &[f32]) -> impl Iterator<Item = f32> + Clone {
    values.iter().copied().filter(|value| !value.is_nan())
}

/// Mean and standard deviation; zeros if there are no values.
pub fn moments(values: impl Iterator<Item = f32> + Clone) -> (f32, f32) {
    let (count, sum) = values.clone().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + f64::from(value)));
    let mean = sum / f64::max(count, 1.0);
    let squares: f64 = values.map(|value| (f64::from(value) - mean).powi(2)).sum();
    (mean as f32, (squares / count.max(1.0)).sqrt() as f32)
}

/// The values below which the given shares lie; zeros if there are none. Reorders `values`.
pub fn quantiles<const N: usize>(values: &mut [f32], shares: [f32; N]) -> [f32; N] {
    let Some(last) = values.len().checked_sub(1) else { return [0.0; N] };
    shares.map(|share| {
        *values.select_nth_unstable_by((f64::from(share) * last as f64).round() as usize, f32::total_cmp).1
    })
}

/// The share of a series' variance that lies between the means of `blocks` consecutive blocks.
pub fn between_block_share(values: &[f32], blocks: usize) -> f32 {
    let means = values.chunks(values.len().div_ceil(blocks).max(1)).map(|block| moments(block.iter().copied()).0);
    let ((_, between), (_, total)) = (moments(means), moments(values.iter().copied()));
    if total > 0.0 { (between / total).powi(2).min(1.0) } else { 0.0 }
}

/// In frames: the series' length over its effective sample size, by batch means at three block sizes.
pub fn autocorrelation_time(values: &[f32]) -> f32 {
    let values: Vec<_> = present(values).collect();
    let by_blocks = |blocks| (values.len() / blocks) as f32 * between_block_share(&values, blocks);
    [8, 24, 72].map(by_blocks).into_iter().fold(1.0, f32::max)
}

/// A stretch of a series with one value.
#[derive(Clone, Copy)]
pub struct Run {
    pub value: f32,
    pub frames: f32,
    /// The value that followed, if the series shows both ends of the run.
    pub next: Option<f32>,
}

pub fn runs(values: &[f32]) -> impl Iterator<Item = Run> {
    let mut start = 0;
    values.chunk_by(|a, b| a == b).filter_map(move |run| {
        let has_start = start > 0 && !values[start - 1].is_nan();
        start += run.len();
        let next = values.get(start).copied().filter(|next| has_start && !next.is_nan());
        (!run[0].is_nan()).then_some(Run { value: run[0], frames: run.len() as f32, next })
    })
}
