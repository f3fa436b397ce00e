//! One detector measured on recorded data.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::slice;
use std::time::Duration;

use anyhow::{Result, ensure};
use levee_history::{Frames, History, Label, Options, counted};
use levee_onnx::Model;
use levee_shared::words::format_duration;
use levee_shared::{Frame, Signal};

use super::alarm_file::AlarmFile;
use crate::metrics::{Episode, Metrics};
use crate::scoring::{self, Run};

/// How many suspects are shown for an attack or an alarm.
const TOP_SUSPECTS: usize = 3;

pub struct Evaluation {
    /// The name of the model file, or of the file of alarms.
    pub name: String,
    /// `None` for another detector, which is known only by its alarms.
    pub model: Option<Model>,
    pub frames: Frames,
    /// Whether the data has timestamps.
    pub is_timed: bool,
    /// Whether some recording had no labels, and was taken as normal running.
    pub is_assumed_normal: bool,
    pub run: Run,
    pub metrics: Metrics,
}

impl Evaluation {
    /// Each of `data` is a recording of its own, judged from a clean start. The counts are pooled.
    pub fn new(path: &Path, data: &[PathBuf], options: &Options) -> Result<Self> {
        let model = Model::load(path, None)?;
        let manifest = model.manifest();
        let judge = |frames: &Frames| scoring::judge(&model, frames);
        let evaluation = Self::pool(path, data, options, &manifest.signals, manifest.period, judge)?;
        Ok(Self { model: Some(model), ..evaluation })
    }

    /// Like [`Self::new`], for a file of another detector's alarms.
    pub fn of_alarms(path: &Path, data: &[PathBuf], options: &Options) -> Result<Self> {
        let (alarms, survey) = (AlarmFile::read(path, options)?, History::open(data, options)?.survey()?);
        let judge = |frames: &Frames| Ok(alarms.judge(frames, survey.period));
        let evaluation = Self::pool(path, data, options, &survey.signals, Some(survey.period), judge)?;
        let has_overlap = evaluation.metrics.unjudged < evaluation.frames.len();
        ensure!(has_overlap, "{} has none of the data's times", path.display());
        Ok(evaluation)
    }

    fn pool(
        path: &Path,
        data: &[PathBuf],
        options: &Options,
        signals: &[Signal],
        period: Option<Duration>,
        judge: impl Fn(&Frames) -> Result<Run>,
    ) -> Result<Self> {
        let (mut frames, mut run, mut is_timed) = (Frames::new(signals.len()), Run::default(), true);
        let (mut is_assumed_normal, are_records) = (false, period.is_none());
        for path in data {
            let history = History::open(slice::from_ref(path), &options.as_records_if(are_records))?;
            let mut recording = history.frames(signals, period)?;
            if !are_records && !history.has_labels() {
                recording.labels.fill(Label::Normal);
                is_assumed_normal = true;
            }
            is_timed &= history.is_timed();
            run.append(judge(&recording)?);
            for (index, &label) in recording.labels.iter().enumerate() {
                let skipped = if index == 0 { Frame::RESTART } else { recording.skipped[index] };
                frames.push(&Frame { skipped, ..recording.frame(index) }, label);
            }
        }
        let metrics = Metrics::measure(&frames, &run);
        Ok(Self { name: file_name(path), metrics, model: None, frames, is_timed, is_assumed_normal, run })
    }

    /// Whether the detector judges a stream of frames, as opposed to independent rows.
    pub fn is_sequential(&self) -> bool {
        self.run.period.is_some()
    }

    /// The attacks as episodes. Independent rows have none.
    pub fn episodes(&self) -> &[Episode] {
        if self.is_sequential() { &self.metrics.episodes } else { &[] }
    }

    pub fn is_false(&self, alarm: &Range<usize>) -> bool {
        self.metrics.false_alarms.binary_search(&alarm.start).is_ok()
    }

    /// A frame's time or, in data without times, its number from 1.
    pub fn when(&self, frame: usize) -> String {
        if self.is_timed { self.frames.times[frame].to_string() } else { format!("frame {}", frame + 1) }
    }

    /// Spells the duration of `frames` frames or, in data without times, their count.
    pub fn length(&self, frames: usize) -> String {
        let lasts = |period: Duration| format_duration(period.saturating_mul(frames as u32));
        self.period().map_or_else(|| counted(frames, "frame"), lasts)
    }

    pub fn seconds(&self, frames: usize) -> Option<f64> {
        self.period().map(|period| period.as_secs_f64() * frames as f64)
    }

    /// The time between frames, where the data has times of its own.
    pub fn period(&self) -> Option<Duration> {
        self.run.period.filter(|_| self.is_timed)
    }

    pub fn top_suspects(&self, frame: usize) -> &[usize] {
        let suspects = self.run.suspects_at(frame);
        &suspects[..suspects.len().min(TOP_SUSPECTS)]
    }

    pub fn suspect_names(&self, frame: usize) -> Vec<&str> {
        let name = |&signal: &usize| Some(&*self.model.as_ref()?.manifest().signals[signal].name);
        self.top_suspects(frame).iter().filter_map(name).collect()
    }

    /// The suspects in the attack's first frame in alarm, which are what an operator would have been shown.
    pub fn first_suspects(&self, episode: &Episode) -> Vec<&str> {
        let delay = episode.strict_delay.or(episode.delay);
        delay.map(|delay| self.suspect_names(episode.frames.start + delay)).unwrap_or_default()
    }
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).display().to_string()
}
