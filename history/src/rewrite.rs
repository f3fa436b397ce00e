//! Writes a file again with some values changed, and everything else as it was.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_shared::words::spreadsheet_safe;
use levee_shared::{Kind, Signal, Time, Value};

use crate::framing::Framing;
use crate::input::InputFile;
use crate::records::columns_of;
use crate::routes::Router;
use crate::text::{Chunks, Cursor, as_cell};
use crate::{Frames, History, counted};

/// The new text of each changed cell, by line and column.
type Edits = BTreeMap<(u64, usize), String>;

/// The frames of one file before and after a change.
struct Change<'a> {
    input: &'a InputFile,
    signals: &'a [Signal],
    original: &'a Frames,
    changed: &'a Frames,
}

impl History {
    /// Writes a copy of the file, replacing the cells in which `changed` differs from `original`, the result of
    /// [`Self::frames`]. A file that was not text becomes CSV.
    pub fn rewrite(
        &self,
        signals: &[Signal],
        period: Option<Duration>,
        original: &Frames,
        changed: &Frames,
        out: &Path,
    ) -> Result<()> {
        let [input] = &self.files.inputs[..] else { anyhow::bail!("only one file can be written again at a time") };
        ensure!(original.values.len() == changed.values.len(), "the changed frames do not match the file's");
        let is_input = out
            .canonicalize()
            .is_ok_and(|out| Path::new(&input.source.name).canonicalize().is_ok_and(|input| input == out));
        ensure!(!is_input, "{} is the file being read; write to another", out.display());
        let change = Change { input, signals, original, changed };
        let edits = match self.frame_period(period)? {
            Some(period) => self.timed_edits(&change, period)?,
            None => self.record_edits(&change)?,
        };
        write(input, &edits, out).with_context(|| format!("cannot write {}", out.display()))
    }

    fn record_edits(&self, change: &Change<'_>) -> Result<Edits> {
        let columns = columns_of(change.input, change.signals, &self.files.options)?;
        let (mut edits, mut frames, mut start) = (Edits::new(), 0..change.original.len(), Time::EPOCH);
        self.for_each_record(0, &mut start, |row, _| {
            let frame = frames.next().context("the file has grown since it was read")?;
            for (signal, column) in columns.iter().enumerate().filter_map(|(signal, &column)| Some((signal, column?))) {
                if change.differs(frame, signal) {
                    edits.insert((row.line(), column), change.format_value(frame, signal));
                }
            }
            Ok(())
        })?;
        Ok(edits)
    }

    fn timed_edits(&self, change: &Change<'_>, period: Duration) -> Result<Edits> {
        let stream = &self.streams()?[0];
        let framing = Framing::new(&self.files, stream, change.signals, period)?;
        let times = &change.original.times;
        let (mut edits, mut router) = (Edits::new(), Router::default());
        // What has been added to each counter's total, over the frames up to `summed`.
        let (mut added, mut summed) = (vec![0.0; change.signals.len()], 0);
        let mut is_written = vec![false; change.original.values.len()];
        stream.for_each_row(&self.files, period, |row| {
            let frame = times.partition_point(|&time| time + period / 2 < row.time);
            if times.get(frame).is_none_or(|&time| row.time + period <= time) {
                return Ok(());
            }
            (summed..=frame).for_each(|frame| change.add_increases(frame, &mut added));
            summed = frame + 1;
            for &(column, signal) in &router.routes(&row, &self.files, |name| framing.slots.get(name).copied()).slots {
                // A value that is reported by exception holds, so the original must be written again when a change
                // ends.
                let resumes = framing.by_exception[signal] && frame > 0 && change.differs(frame - 1, signal);
                let text = match (change.signals[signal].kind, row.value(column)) {
                    (Kind::Counter, Some(Value::Number(total))) if added[signal] != 0.0 => {
                        change.format_number(total + added[signal])
                    }
                    (Kind::Counter, _) => continue,
                    (_, value) if change.differs(frame, signal) || (resumes && value.is_none()) => {
                        change.format_value(frame, signal)
                    }
                    _ => continue,
                };
                is_written[frame * change.signals.len() + signal] = true;
                edits.insert((row.line(), column), text);
            }
            Ok(())
        })?;
        let width = change.signals.len();
        let is_lost = |&cell: &usize| {
            !is_written[cell]
                && change.signals[cell % width].is_measured()
                && change.differs(cell / width, cell % width)
        };
        if let lost @ 1.. = (0..is_written.len()).filter(is_lost).count() {
            self.files.notes.warn(format!(
                "not written, for lack of a row of their own in {}: {}",
                stream.name,
                counted(lost, "changed value")
            ));
        }
        Ok(edits)
    }
}

impl Change<'_> {
    fn differs(&self, frame: usize, signal: usize) -> bool {
        let (before, after) = (self.original.row(frame)[signal], self.changed.row(frame)[signal]);
        before != after && !(before.is_nan() && after.is_nan())
    }

    fn add_increases(&self, frame: usize, added: &mut [f64]) {
        for ((added, &before), &after) in added.iter_mut().zip(self.original.row(frame)).zip(self.changed.row(frame)) {
            *added += Some(f64::from(after) - f64::from(before)).filter(|extra| extra.is_finite()).unwrap_or(0.0);
        }
    }

    fn format_value(&self, frame: usize, signal: usize) -> String {
        let (value, signal) = (self.changed.row(frame)[signal], &self.signals[signal]);
        match signal.kind {
            _ if value.is_nan() => "NaN".into(),
            Kind::Category if signal.unset == Some(value) => "-".into(),
            Kind::Category => {
                let state =
                    signal.states.get(value.round() as usize).filter(|_| value > -0.5).map_or("unseen", String::as_str);
                self.quote(spreadsheet_safe(state).into_owned())
            }
            _ => self.format_number(value),
        }
    }

    fn format_number(&self, number: impl ToString) -> String {
        let mark = self.input.dialect.decimal.unwrap_or_default().symbol();
        self.quote(number.to_string().replace('.', &mark.to_string()))
    }

    fn quote(&self, text: String) -> String {
        as_cell(&text, self.input.dialect.separator).into_owned()
    }
}

fn write(input: &InputFile, edits: &Edits, out: &Path) -> Result<()> {
    let (mut text, mut out) = (input.source.text()?, BufWriter::new(File::create(out)?));
    let mut head = Vec::new();
    text.by_ref().take(input.start.0).read_to_end(&mut head)?;
    copy_cells(&head, input.dialect.separator, 0, &Edits::new(), &mut out)?;
    let mut first_line = input.source.first_line() + input.start.1;
    for chunk in Chunks::new(text) {
        first_line += copy_cells(&chunk?, input.dialect.separator, first_line, edits, &mut out)?;
    }
    Ok(out.flush()?)
}

/// Copies whole lines, applying edits and escaping spreadsheet formulas. Returns the number of lines.
fn copy_cells(lines: &[u8], separator: u8, first_line: u64, edits: &Edits, out: &mut impl Write) -> io::Result<u64> {
    let mut cursor = Cursor::new(lines, separator);
    let (mut copied, mut place) = (0, (first_line, 0));
    while !cursor.rest().is_empty() || place.1 > 0 {
        let start = lines.len() - cursor.rest().len();
        cursor.text();
        let end = lines.len() - cursor.rest().len();
        let content = start + usize::from(lines.get(start) == Some(&b'"'));
        if let Some(edit) = edits.get(&place) {
            out.write_all(&lines[copied..start])?;
            out.write_all(edit.as_bytes())?;
            copied = end;
        } else if is_formula(&String::from_utf8_lossy(&lines[content.min(end)..end])) {
            out.write_all(&lines[copied..content])?;
            out.write_all(b"'")?;
            copied = content;
        }
        place = if cursor.advance() { (place.0, place.1 + 1) } else { (first_line + cursor.lines, 0) };
    }
    out.write_all(&lines[copied..])?;
    Ok(cursor.lines)
}

/// A signed number, a lone dash and `-inf` are harmless in a spreadsheet, so they are not escaped.
fn is_formula(cell: &str) -> bool {
    let is_number = cell.trim_end_matches('"').trim().parse::<f64>().is_ok()
        || cell.chars().all(|letter| letter.is_ascii_digit() || "+-.,eE \"".contains(letter));
    !is_number && spreadsheet_safe(cell) != cell
}
