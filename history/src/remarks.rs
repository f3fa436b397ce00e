//! What is said about a history as a whole: its columns, and how its files fit together.

use levee_shared::words::list;

use crate::layout::Role;
use crate::long::GoodCodes;
use crate::stream::Stream;
use crate::{History, counted, names};

impl History {
    pub(crate) fn note_label(&self, name: &str) {
        if self.options.label.is_none() {
            self.notes.tell(format!("{name} is recognised as the label, and is not a signal"));
        }
    }

    pub(crate) fn note_columns(&self) {
        for layout in self.sheets.iter().map(|sheet| &sheet.layout) {
            if let Some(long) = &layout.long {
                let tag = long.keys.iter().map(|&column| &*layout.names[column]).collect::<Vec<_>>().join(",");
                self.notes.tell(match long.value.map(|column| &layout.names[column]) {
                    Some(value) => {
                        format!("each row is one reading: {tag} names the signal and {value} holds its value")
                    }
                    None => format!("{tag} tells the series apart, so each column is a signal for each (see --key)"),
                });
                if long.good == GoodCodes::ZeroButNotOne {
                    self.notes.tell("most values have the quality 0, so 0 is taken as good and 1 as bad".into());
                }
                for (_, name) in layout.columns(Role::Spare) {
                    self.notes.warn(format!("{name} is not read; if each column is a signal, pass --key none"));
                }
            }
            for (column, name) in layout.columns(Role::Label) {
                match layout.label == Some(column) {
                    true => self.note_label(name),
                    false => self.notes.tell(format!("{name} is recognised as another label, and is not a signal")),
                }
            }
        }
        if !self.is_long() {
            self.note_idle_ignores(&[]);
        }
    }

    /// A long file's tags are known only from its streams.
    fn note_idle_ignores(&self, streams: &[Stream]) {
        let columns = self.sheets.iter().flat_map(|sheet| &sheet.layout.names);
        let tags = streams
            .iter()
            .flat_map(|Stream { tally, .. }| tally.series.iter().map(|series| &series.name).chain(&tally.ignored_tags));
        let known: Vec<_> = columns.chain(tags).map(String::as_str).collect();
        for ignored in &self.options.ignore {
            if !known.iter().any(|name| names::means(ignored, name)) {
                let name = names::with_nearest(ignored, known.iter().copied());
                self.notes.warn(format!("--ignore: there is no column or tag {name}"));
            }
        }
    }

    fn note_overlaps(&self, streams: &[Stream]) {
        let overlaps = streams.iter().zip(streams.iter().skip(1)).filter(|(earlier, later)| {
            earlier.tally.span.zip(later.tally.span).is_some_and(|((_, end), (start, _))| start < end)
        });
        let pairs = list(overlaps.map(|(earlier, later)| format!("{} with {}", earlier.name, later.name)));
        if !pairs.is_empty() {
            self.notes.warn(format!(
                "files have different values for the same times, so they count as separate runs: {pairs}"
            ));
        }
    }

    pub(crate) fn note_streams(&self, streams: &[Stream]) {
        self.legend.note_kinds(&self.notes);
        if self.is_long() {
            self.note_idle_ignores(streams);
        }
        if self.is_timed() {
            self.note_overlaps(streams);
        } else {
            self.notes.tell("no time column: each row is one frame (see --time-column and --period)".into());
        }
        let mut spans = streams.iter().filter_map(|stream| stream.tally.span);
        if self.attacks.as_ref().is_some_and(|attacks| !spans.any(|(start, end)| attacks.meet(start, end))) {
            self.notes.warn("--labels: none of its intervals falls within the history".into());
        }
        if !self.excluded.is_empty() {
            let rows: u64 = streams.iter().map(|stream| stream.tally.excluded).sum();
            self.notes.tell(format!("--exclude leaves out {}", counted(rows, "row")));
        }
    }
}
