//! The input files of a command, with the options, labels and time ranges that apply to all of them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_shared::Time;

use crate::input::InputFile;
use crate::labels::Legend;
use crate::notes::Notes;
use crate::source::{self, Source};
use crate::spans::Spans;
use crate::time::AmbiguousDates;
use crate::{DateOrder, Label, Options};

pub struct Files {
    pub options: Options,
    pub inputs: Vec<InputFile>,
    /// For each file. An ambiguous order is reported as an error only when times are needed.
    pub date_orders: Vec<Result<DateOrder>>,
    pub attacks: Option<Spans>,
    pub excluded: Spans,
    pub legend: Legend,
    pub notes: Notes,
}

impl Files {
    pub fn open(paths: &[PathBuf], options: &Options) -> Result<Self> {
        let notes = Notes::default();
        let mut files = source::files_in(paths, &notes)?;
        let labels_file = options.labels.as_ref().and_then(|path| path.canonicalize().ok());
        files.retain(|file| labels_file.is_none() || file.canonicalize().ok() != labels_file);
        ensure!(!files.is_empty(), "no history file was given");
        let open = |file: &PathBuf| InputFile::open(file, options, &notes).with_context(|| Source::name_of(file));
        let inputs = files.iter().map(open).collect::<Result<Vec<_>>>()?;

        let dates_of = |input: &InputFile| {
            if options.date_order.is_some() { Ok(AmbiguousDates::default()) } else { input.dates() }
        };
        let dates = inputs.iter().map(dates_of).collect::<Result<Vec<_>>>()?;
        let mut settled = dates.iter().filter_map(AmbiguousDates::settled);
        let order = options.date_order.or_else(|| settled.next().filter(|&first| settled.all(|other| other == first)));
        let read_attacks =
            |path: &PathBuf| Spans::from_file(path, options, order, &notes).with_context(|| Source::name_of(path));
        Ok(Self {
            options: options.clone(),
            legend: Legend::new(options, &Vec::from_iter(inputs.iter().map(|input| input.normal))),
            inputs,
            date_orders: dates.iter().map(|dates| dates.order(order)).collect(),
            attacks: options.labels.as_ref().map(read_attacks).transpose()?,
            excluded: Spans::excluded(options, order)?,
            notes,
        })
    }

    /// The time between rows that have no times.
    pub fn row_period(&self) -> Duration {
        self.options.period.unwrap_or(Duration::from_secs(1))
    }

    /// The label according to the `--labels` file, if there is one.
    pub fn label_from_intervals(&self, time: Time) -> Option<Label> {
        self.attacks.as_ref().map(|attacks| if attacks.contain(time) { Label::Attack } else { Label::Normal })
    }

    pub fn note_label(&self, name: &str) {
        if self.options.label.is_none() {
            self.notes.info(format!("{name} is recognised as the label, and is not a signal"));
        }
    }
}
