//! Chart axes: the mapping from values to pixels, and the ticks and their labels.

use jiff::Timestamp;

const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    #[default]
    Linear,
    /// Values that are not positive are left out.
    Log,
    /// Unix seconds, labelled in UTC.
    Time,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    pub label: String,
    pub scale: Scale,
    /// The lowest and highest value shown. Without it the axis fits the data.
    pub range: Option<(f64, f64)>,
}

impl Axis {
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    pub fn log(label: impl Into<String>) -> Self {
        Self { scale: Scale::Log, ..Self::new(label) }
    }

    pub fn time() -> Self {
        Self { scale: Scale::Time, ..Self::default() }
    }

    pub fn between(self, low: f64, high: f64) -> Self {
        Self { range: Some((low, high)), ..self }
    }

    /// Maps the axis onto the pixels `from` to `to`. `margin` is the padding at each end, as a share of the span.
    pub(super) fn fit(&self, values: impl Iterator<Item = f64>, margin: f64, from: f64, to: f64) -> FittedAxis {
        let scale = self.scale;
        let (low, high) = if let Some((low, high)) = self.range {
            (scale.transform(low), scale.transform(high))
        } else {
            let values = values.map(|value| scale.transform(value)).filter(|value| value.is_finite());
            let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (value.min(low), value.max(high)));
            let padding = margin * (high - low);
            if low > high { (0.0, 1.0) } else { (if low == 0.0 { low } else { low - padding }, high + padding) }
        };
        let padding = if high > low { 0.0 } else { (low.abs() * 1e-6).max(0.5) };
        FittedAxis { scale, low: low - padding, high: high + padding, from, to }
    }
}

impl Scale {
    fn transform(self, value: f64) -> f64 {
        if self == Self::Log { value.log10() } else { value }
    }
}

pub(super) struct FittedAxis {
    scale: Scale,
    low: f64,
    high: f64,
    from: f64,
    to: f64,
}

impl FittedAxis {
    /// Rounded to a tenth of a pixel, and clamped to the axis. NaN for a value that cannot be shown.
    pub fn pixel(&self, value: f64) -> f64 {
        let is_shown = self.scale != Scale::Log || value > 0.0;
        if is_shown { self.place(self.scale.transform(value)) } else { f64::NAN }
    }

    fn place(&self, position: f64) -> f64 {
        let share = ((position - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        (10.0 * (self.from + share * (self.to - self.from))).round() / 10.0
    }

    /// The pixels and labels of round values, at least `spacing` pixels apart.
    pub fn ticks(&self, spacing: f64) -> Vec<(f64, String)> {
        let min_step = (self.high - self.low) * spacing / (self.to - self.from).abs();
        let step = match self.scale {
            Scale::Linear => round_step(min_step),
            Scale::Log => min_step.ceil(),
            Scale::Time => time_step(min_step),
        };
        let first = (self.low / step).ceil();
        let positions = (0..20).map(|tick| (first + f64::from(tick)) * step + 0.0);
        let shown = positions.take_while(|&position| position <= self.high + step * 1e-6);
        shown.map(|position| (self.place(position), self.label(position, step))).collect()
    }

    fn label(&self, position: f64, step: f64) -> String {
        match self.scale {
            Scale::Log if position.abs() > 3.0 => format!("1e{position}"),
            Scale::Log => format!("{:.*}", -position as usize, 10_f64.powf(position)),
            Scale::Linear if position != 0.0 && !(1e-4..1e6).contains(&step) => format!("{position:.1e}"),
            Scale::Linear => format!("{position:.*}", (-step.log10().floor()).min(4.0) as usize),
            Scale::Time => {
                let time = Timestamp::from_millisecond((position * 1e3).round() as i64).unwrap_or_default();
                let format = match step {
                    DAY.. => "%-d %b %Y",
                    MINUTE.. => "%-d %b %H:%M",
                    _ => "%H:%M:%S%.f",
                };
                time.strftime(format).to_string()
            }
        }
    }
}

/// The first of 1, 2, 5, 10, 20 and so on that is at least `min_step`.
fn round_step(min_step: f64) -> f64 {
    let decade = 10_f64.powf(min_step.log10().floor());
    decade * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= min_step).unwrap_or(10.0)
}

fn time_step(min_step: f64) -> f64 {
    let counts = [1.0, 2.0, 5.0, 15.0, 30.0];
    let hours = [1.0, 2.0, 3.0, 6.0, 12.0].map(|count| count * HOUR);
    let mut steps = counts.into_iter().chain(counts.map(|count| count * MINUTE)).chain(hours);
    if min_step < 0.5 {
        return round_step(min_step);
    }
    steps.find(|&step| step >= min_step).unwrap_or_else(|| DAY * round_step((min_step / DAY).max(1.0)))
}
