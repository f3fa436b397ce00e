//! An evaluation as an HTML report.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use levee_history::{Label, counted};
use levee_shared::Frame;
use maud::{Markup, html};

use super::{Evaluation, figures};
use crate::metrics::share;
use crate::report::{self, Axis, BarChart, Bars, Line, LineChart, Size};
use crate::scoring::Scorer;

/// Later alarms are only counted, so that a noisy model's page still opens.
const MAX_ALARMS: usize = 50;
/// A higher score is drawn at this height, so that the threshold stays in view.
const MAX_DRAWN_SCORE: f32 = 4.0;
/// The fewest frames shown on each side of an alarm.
const MIN_CONTEXT: usize = 24;
/// The histogram of independent rows covers scores from 0 to twice the threshold.
const HISTOGRAM_BINS: usize = 10;

/// `data` names the recordings, for the title.
pub fn write(path: &Path, data: &str, evaluation: &Evaluation, against: Option<&Evaluation>) -> Result<()> {
    let models = || [evaluation].into_iter().chain(against);
    let body = html! {
        p {
            (figures::data_summary(evaluation))
            @if let Some(model) = &evaluation.model {
                " The " (model.manifest().kind) " model " (model.id()) " reads "
                (counted(model.manifest().signals.len(), "signal")) "."
            }
        }
        (report::headlines(&figures::headlines(evaluation)))
        @for model in models() {
            @if model.is_sequential() { (Timeline::new(model).scores()) } @else { (score_histogram(model)) }
        }
        @for model in models().filter(|model| !model.episodes().is_empty()) {
            h2 { "Attacks" @if against.is_some() { " against " (model.name) } }
            (figures::attacks(model))
        }
        h2 { "Scores" }
        p { "No figure is point-adjusted. Always alarming shows how much of each figure comes for free." }
        (figures::scores(evaluation, against))
        @if evaluation.is_sequential() { (Timeline::new(evaluation).alarms()?) }
    };
    report::write(path, &format!("{} on {data}", evaluation.name), body)
}

fn score_histogram(evaluation: &Evaluation) -> BarChart {
    let bin_width = 2.0 / HISTOGRAM_BINS as f32;
    let edge = |bin: usize| bin as f32 * bin_width;
    let bars = |(label, name): (Label, &str)| {
        let rows = evaluation.frames.labels.iter().zip(&evaluation.run.scores);
        let mut counts = [0; HISTOGRAM_BINS];
        for score in rows.filter_map(|(&own, score)| score.filter(|_| own == label)) {
            counts[((score / bin_width).ceil() as usize).clamp(1, HISTOGRAM_BINS) - 1] += 1;
        }
        let rows = counts.iter().sum();
        (rows > 0).then(|| Bars::new(name, counts.map(|count| share(count, rows))))
    };
    let labels = [(Label::Normal, "normal"), (Label::Attack, "attack"), (Label::Unknown, "unlabelled")];
    BarChart {
        title: format!("Scores of {}", evaluation.name),
        x_label: "score, where above 1 is an alarm".into(),
        y: Axis::new("share of rows"),
        groups: (0..HISTOGRAM_BINS).map(|bin| format!("{:.1}–{:.1}", edge(bin), edge(bin + 1))).collect(),
        series: labels.into_iter().filter_map(bars).collect(),
        ..BarChart::default()
    }
}

/// Lays frames out by their time or, where that is missing or runs backwards, by their number.
struct Timeline<'a> {
    evaluation: &'a Evaluation,
    /// In seconds; `None` if the layout is by frame number.
    period: Option<f64>,
}

impl<'a> Timeline<'a> {
    fn new(evaluation: &'a Evaluation) -> Self {
        Self { evaluation, period: evaluation.seconds(1).filter(|_| evaluation.frames.times.is_sorted()) }
    }

    fn scores(&self) -> LineChart {
        let Evaluation { name, frames, run, .. } = self.evaluation;
        let highest = run.scores.iter().flatten().fold(1.0, |highest, &score| score.max(highest)).min(MAX_DRAWN_SCORE);
        let scores = run.scores.iter().map(|score| score.unwrap_or(f32::NAN));
        LineChart {
            title: format!("Score of {name}"),
            y: Axis::default().between(0.0, 1.1 * f64::from(highest)),
            lines: vec![self.line("score", 0, scores)],
            threshold: Some(1.0),
            ..self.chart(&(0..frames.len()))
        }
    }

    fn alarms(&self) -> Result<Markup> {
        let evaluation = self.evaluation;
        let alarms = &evaluation.run.incidents;
        Ok(html! {
            h2 { "Alarms" }
            p {
                @if alarms.is_empty() { "None was raised." } @else { "Each with the suspects that it named when it was raised." }
                @if alarms.len() > MAX_ALARMS { " These are the first " (MAX_ALARMS) " of " (alarms.len()) "." }
            }
            @for alarm in alarms.iter().take(MAX_ALARMS) {
                h3 { (evaluation.when(alarm.start)) small { (evaluation.length(alarm.len())) " · " (self.cause(alarm)) } }
                div.charts { @for chart in self.suspects(alarm)? { (chart) } }
            }
        })
    }

    fn cause(&self, alarm: &Range<usize>) -> String {
        match self.evaluation.episodes().iter().position(|episode| overlap(&episode.frames, alarm)) {
            Some(attack) => format!("attack {}", attack + 1),
            None if self.evaluation.is_false(alarm) => "false alarm".into(),
            None => "unlabelled".into(),
        }
    }

    /// A chart for each suspect, of its observed and expected values in and around the alarm.
    fn suspects(&self, alarm: &Range<usize>) -> Result<Vec<LineChart>> {
        let Evaluation { model: Some(model), frames, .. } = self.evaluation else { return Ok(Vec::new()) };
        let shown = self.surroundings(alarm);
        let suspects = self.evaluation.top_suspects(alarm.start);
        let warm_up = shown.start.min(model.manifest().window);
        let mut expected = vec![Vec::new(); suspects.len()];
        Scorer::new(model).score(&frames.select(shown.start - warm_up..shown.end), |judged| {
            expected.iter_mut().zip(suspects).for_each(|(values, &signal)| values.push(judged.expected(signal)));
            Ok(())
        })?;
        let chart = |(&signal, expected): (&usize, Vec<f32>)| LineChart {
            title: model.manifest().signals[signal].name.clone(),
            size: Size::Third,
            lines: vec![
                self.line("observed", shown.start, shown.clone().map(|frame| frames.row(frame)[signal])),
                self.line("expected", shown.start, expected.into_iter().skip(warm_up)).dashed(),
            ],
            ..self.chart(&shown)
        };
        Ok(suspects.iter().zip(expected).map(chart).collect())
    }

    /// The alarm's frames and some on each side, as far as its recording goes.
    fn surroundings(&self, alarm: &Range<usize>) -> Range<usize> {
        let frames = &self.evaluation.frames;
        let context = MIN_CONTEXT.max(alarm.len() / 2);
        let (start, end) = (alarm.start.saturating_sub(context), frames.len().min(alarm.end + context));
        let restarts = |frame: &usize| frames.skipped[*frame] == Frame::RESTART;
        (start..=alarm.start).rfind(restarts).unwrap_or(start)..(alarm.end..end).find(restarts).unwrap_or(end)
    }

    /// An empty chart with the attacks and alarms that lie among `shown`.
    fn chart(&self, shown: &Range<usize>) -> LineChart {
        let x_span = |frames: &Range<usize>| {
            overlap(frames, shown).then(|| (self.x(frames.start), self.x(frames.end - 1) + self.period.unwrap_or(1.0)))
        };
        LineChart {
            x: if self.period.is_some() { Axis::time() } else { Axis::new("frame") },
            attacks: self.evaluation.episodes().iter().filter_map(|episode| x_span(&episode.frames)).collect(),
            alarms: self.evaluation.run.incidents.iter().filter_map(x_span).collect(),
            ..LineChart::default()
        }
    }

    /// `values` belong to the frames from `first` on. The line breaks where frames are missing.
    fn line(&self, name: &str, first: usize, values: impl Iterator<Item = f32>) -> Line {
        let points = (first..).zip(values).flat_map(|(frame, value)| {
            let gap = (self.evaluation.frames.skipped[frame] > 0).then_some((f64::NAN, f64::NAN));
            gap.into_iter().chain([(self.x(frame), f64::from(value))])
        });
        Line::new(name, points)
    }

    fn x(&self, frame: usize) -> f64 {
        let seconds = self.evaluation.frames.times[frame].micros() as f64 / 1e6;
        if self.period.is_some() { seconds } else { (frame + 1) as f64 }
    }
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}
