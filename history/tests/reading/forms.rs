//! The same plant in every form of file gives the same frames.

use std::fs;

use jiff::tz::TimeZone;
use levee_history::{Frames, Label, Options, Survey};
use levee_shared::Time;

use crate::{Files, fixture, gzip};

/// A clean file's frames, to be written again.
pub struct Plant {
    survey: Survey,
    frames: Frames,
}

impl Plant {
    pub fn new(clean: &[u8]) -> Self {
        let (survey, frames) = Files::of(clean).read();
        Self { survey, frames }
    }

    pub fn assert_every_form_is_the_same(&self) {
        let berlin = TimeZone::get("Europe/Berlin").unwrap();
        let (iso, plain) = (|frame| self.time(frame, "%F %T"), |frame, column| self.cell(frame, column));
        let wide = self.wide(",", iso, plain);
        let (header, rows) = wide.split_once('\n').unwrap();
        let european = self.wide(
            ";",
            |frame| self.time(frame, "%d.%m.%Y %H:%M"),
            |frame, column| plain(frame, column).replace('.', ","),
        );
        let (names, values) = european.split_once('\n').unwrap();
        let spreadsheet =
            format!("Pump station 1\n\n{names}\n{}\n{values}", ";m".repeat(self.frames.width)).replace('\n', "\r\n");
        let changes = |frame, column| if self.changes(frame, column) { plain(frame, column) } else { String::new() };
        let forms: [(&str, Vec<u8>); 17] = [
            ("gzip", gzip(wide.as_bytes())),
            ("old Mac line ends", wide.replace('\n', "\r").into()),
            ("tabs", self.wide("\t", |frame| self.time(frame, "%-m/%-d/%Y %-I:%M:%S %p"), plain).into()),
            ("whitespace", self.wide("   ", iso, plain).into()),
            ("Unix milliseconds", self.wide(",", |frame| self.time(frame, "%s000"), plain).into()),
            (
                "two time columns",
                self.wide(",", |frame| self.time(frame, "%d/%m/%y,%H:%M"), plain)
                    .replacen("time", "date,time", 1)
                    .into(),
            ),
            ("quotes", self.wide(",", iso, |frame, column| format!("\"{}\"", plain(frame, column))).into()),
            ("spreadsheet", format!("\u{feff}{spreadsheet}").into()),
            ("UTF-16", format!("\u{feff}{spreadsheet}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
            ("newest first", format!("{header}\n{}", rows.lines().rev().collect::<Vec<_>>().join("\n")).into()),
            ("joined twice", wide.repeat(2).into()),
            ("on change", self.wide(",", iso, changes).into()),
            (
                "PI",
                self.wide(",", |frame| self.time(frame, "%d-%b-%y %T"), |frame, column| self.in_words(frame, column))
                    .into(),
            ),
            ("long by time", self.long(self.readings()).into()),
            (
                "long by tag",
                self.long((0..=self.frames.width).flat_map(|column| self.each().map(move |frame| (frame, column))))
                    .into(),
            ),
            (
                "long on change",
                self.long(self.readings().filter(|&(frame, column)| self.changes(frame, column))).into(),
            ),
            ("JSON Lines", self.json_lines().into()),
        ];
        for (form, content) in forms {
            self.assert_same(form, &Files::of(content));
        }
        let wincc = Files::of(self.wincc(&berlin)).with(Options { time_zone: Some(berlin), ..Options::default() });
        self.assert_same("WinCC", &wincc);
        let half = |columns: std::ops::Range<usize>| {
            self.long(self.readings().filter(move |(_, column)| columns.contains(column)))
        };
        self.assert_same("a file for each PLC", &Files::of(half(0..2)).and("second_plc.csv", half(2..usize::MAX)));
    }

    fn assert_same(&self, form: &str, files: &Files) {
        let (survey, frames) = files.try_read().unwrap_or_else(|error| panic!("{form}: {error:#}"));
        assert_eq!((&survey.signals, survey.period), (&self.survey.signals, self.survey.period), "{form}");
        let differs = (0..frames.len().min(self.frames.len()))
            .find(|&frame| frames.select([frame]) != self.frames.select([frame]));
        assert!(frames == self.frames, "{form}: {} frames, differing from {differs:?}", frames.len());
    }

    fn each(&self) -> std::ops::Range<usize> {
        0..self.frames.len()
    }

    /// Frame by frame, each signal's column and then the label's.
    fn readings(&self) -> impl Iterator<Item = (usize, usize)> {
        self.each().flat_map(|frame| (0..=self.frames.width).map(move |column| (frame, column)))
    }

    fn name(&self, column: usize) -> &str {
        self.survey.signals.get(column).map_or("ATT_FLAG", |signal| &signal.name)
    }

    fn time(&self, frame: usize, format: &str) -> String {
        self.frames.times[frame].timestamp().strftime(format).to_string()
    }

    fn cell(&self, frame: usize, column: usize) -> String {
        let label = f32::from(self.frames.labels[frame] == Label::Attack);
        self.frames.row(frame).get(column).unwrap_or(&label).to_string()
    }

    fn changes(&self, frame: usize, column: usize) -> bool {
        frame == 0 || self.cell(frame, column) != self.cell(frame - 1, column)
    }

    fn in_words(&self, frame: usize, column: usize) -> String {
        let cell = self.cell(frame, column);
        if self.name(column).starts_with("S_") { cell.replace('0', "Closed").replace('1', "Open") } else { cell }
    }

    fn wide(&self, separator: &str, time: impl Fn(usize) -> String, cell: impl Fn(usize, usize) -> String) -> String {
        let line = |first: String, cell: &dyn Fn(usize) -> String| {
            (0..=self.frames.width).fold(first, |line, column| line + separator + &cell(column)) + "\n"
        };
        let header = line("time".into(), &|column| self.name(column).into());
        self.each().fold(header, |text, frame| text + &line(time(frame), &|column| cell(frame, column)))
    }

    fn long(&self, readings: impl Iterator<Item = (usize, usize)>) -> String {
        readings.fold("Tagname,TimeStamp,Value,DataQuality\n".into(), |text, (frame, column)| {
            text + &format!("{},{},{},Good\n", self.name(column), self.frames.times[frame], self.cell(frame, column))
        })
    }

    fn json_lines(&self) -> String {
        let object = |frame: usize| {
            let fields = (0..=self.frames.width)
                .map(|column| format!(r#","{}":{}"#, self.name(column), self.cell(frame, column)));
            format!("{{\"time\":\"{}\"{}}}\n", self.frames.times[frame], fields.collect::<String>())
        };
        self.each().map(object).collect()
    }

    fn wincc(&self, zone: &TimeZone) -> Vec<u8> {
        let local = |time: Time| zone.to_datetime(time.timestamp()).strftime("%d.%m.%Y %T").to_string();
        let mut text = String::from("\"VarName\";\"TimeString\";\"VarValue\";\"Validity\";\"Time_ms\"\r\n");
        for (frame, column) in self.readings() {
            let (time, value) = (local(self.frames.times[frame]), self.cell(frame, column).replace('.', ","));
            text += &format!("\"{}\";\"{time}\";{value};1;46316420138,9\r\n", self.name(column));
        }
        text += "\"$RT_OFF$\";\"01.01.2030 00:00:00\";0;2;46316420138,9\r\n\"$RT_COUNT$\";433;;;;\r\n";
        text.chars().map(|letter| letter as u8).collect()
    }
}

fn plant() -> Plant {
    Plant::new(&fs::read(fixture("plant.csv")).unwrap())
}

#[test]
fn the_clean_file_reads_as_it_is_written() {
    let Plant { survey, frames } = plant();
    assert_eq!((survey.period.as_secs(), frames.len(), frames.episodes().pop()), (3600, 72, Some(30..41)));
    assert_eq!((frames.times[1].to_string().as_str(), frames.row(1)[0]), ("2026-03-04T01:00:00Z", 3.49));
    assert_eq!(survey.signals.iter().map(|signal| signal.resolution).collect::<Vec<_>>(), [0.01, 0.01, 0.0, 0.0, 0.1]);
}

#[test]
fn every_form_of_text_gives_the_same_frames() {
    plant().assert_every_form_is_the_same();
}

#[test]
fn what_openpyxl_and_pyarrow_write_gives_the_same_frames() {
    for name in ["plant.xlsx", "plant.parquet"] {
        plant().assert_same(name, &Files::of(fs::read(fixture(name)).unwrap()));
    }
}
