//! Notes and errors about a history as a whole: its columns, options that match nothing, and files that overlap.

use anyhow::{Result, ensure};
use levee_shared::words::list;

use crate::input::InputFile;
use crate::layout::Role;
use crate::quality::GoodCodes;
use crate::source::Format;
use crate::stream::Stream;
use crate::{History, Options, counted, names};

impl History {
    pub(crate) fn note_columns(&self) {
        for InputFile { layout, source, .. } in &self.files.inputs {
            if let Some(long) = layout.long.as_ref().filter(|_| source.format != Format::TimeForEachTag) {
                let tag = long.keys.iter().map(|&column| &*layout.names[column]).collect::<Vec<_>>().join(",");
                self.files.notes.info(match long.value.map(|column| &layout.names[column]) {
                    Some(value) => {
                        format!("each row is one reading: {tag} names the signal and {value} holds its value")
                    }
                    None => format!("{tag} tells the series apart, so each column is a signal for each (see --key)"),
                });
                if long.quality.is_some_and(|quality| quality.good == GoodCodes::ZeroButNotOne) {
                    self.files.notes.info("most values have the quality 0, so 0 is taken as good and 1 as bad".into());
                }
                for (_, name) in layout.columns(Role::Unused) {
                    self.files.notes.warn(format!("{name} is not read; if each column is a signal, pass --key none"));
                }
            }
            for (column, name) in layout.columns(Role::Label) {
                if layout.label == Some(column) {
                    self.files.note_label(name);
                } else {
                    self.files.notes.info(format!("{name} is recognised as another label, and is not a signal"));
                }
            }
        }
        if !self.is_long() {
            self.unmatched_flags(&self.files.options, &[]).into_iter().for_each(|fault| self.files.notes.warn(fault));
        }
    }

    /// Refuses flags that matched nothing in what has been read, since a mistyped one would leave unwanted data in.
    pub fn refuse_unmatched_flags(&self, flags: &Options) -> Result<()> {
        let faults = self.unmatched_flags(flags, self.streams_if_read());
        ensure!(faults.is_empty(), "{}", faults.join("; "));
        Ok(())
    }

    /// A message for each flag that matches nothing. Tags and times can be checked only if `streams` is not empty.
    fn unmatched_flags(&self, flags: &Options, streams: &[Stream]) -> Vec<String> {
        let mut known: Vec<&str> =
            self.files.inputs.iter().flat_map(|input| &input.layout.names).map(String::as_str).collect();
        for Stream { tally, .. } in streams {
            known.extend(tally.series.iter().map(|series| series.name.as_str()));
            known.extend(tally.ignored_names.iter().map(String::as_str));
        }
        let mut faults = Vec::new();
        for ignored in flags.ignore.iter().filter(|ignored| !known.iter().any(|name| names::means(ignored, name))) {
            let name = names::with_nearest(ignored, known.iter().copied());
            faults.push(format!("--ignore: there is no column or tag {name}"));
        }
        if streams.is_empty() {
            return faults;
        }
        let mut spans = streams.iter().filter_map(|stream| stream.tally.span);
        let attacks = self.files.attacks.as_ref().filter(|_| flags.labels.is_some());
        if attacks.is_some_and(|attacks| !spans.any(|(start, end)| attacks.overlap(start, end))) {
            faults.push("--labels: none of its intervals falls within the history".into());
        }
        if !flags.exclude.is_empty() && streams.iter().all(|stream| stream.tally.excluded == 0) {
            faults.push("--exclude: no row of the history is within its times".into());
        }
        faults
    }

    fn note_overlaps(&self, streams: &[Stream]) {
        let overlaps = streams.iter().zip(streams.iter().skip(1)).filter(|(earlier, later)| {
            earlier.tally.span.zip(later.tally.span).is_some_and(|((_, end), (start, _))| start < end)
        });
        let pairs = list(overlaps.map(|(earlier, later)| format!("{} with {}", earlier.name, later.name)));
        if !pairs.is_empty() {
            self.files.notes.warn(format!(
                "files have different values for the same times, so they count as separate runs: {pairs}"
            ));
        }
    }

    pub(crate) fn note_streams(&self, streams: &[Stream]) {
        self.files.legend.note_attack_kinds(&self.files.notes);
        self.unmatched_flags(&self.files.options, streams).into_iter().for_each(|fault| self.files.notes.warn(fault));
        if self.is_timed() {
            self.note_overlaps(streams);
        } else {
            self.files.notes.info("no time column: each row is one frame (see --time-column and --period)".into());
        }
        let rows: u64 = streams.iter().map(|stream| stream.tally.excluded).sum();
        if rows > 0 {
            self.files.notes.info(format!("--exclude leaves out {}", counted(rows, "row")));
        }
    }
}
