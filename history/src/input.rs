//! One input file: detects its dialect and layout, and parses its blocks in parallel.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use levee_shared::words::list;
use rayon::prelude::*;

use crate::head::{Head, SAMPLE_ROWS, SplitLine};
use crate::keys::KeySample;
use crate::labels::NormalSpelling;
use crate::layout::{Layout, Role};
use crate::long::LongFormat;
use crate::notes::{Notes, counted};
use crate::source::{Format, Source};
use crate::text::{Block, Chunks, Dialect};
use crate::time::{AmbiguousDates, zone_in};
use crate::unstack::TagColumns;
use crate::{DateOrder, DecimalMark, Options, names, unstack};

/// How many blocks each thread parses ahead while the previous batch is being visited.
const BLOCKS_PER_THREAD: usize = 8;

/// How much of each row a pass needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Times,
    Values,
}

pub struct InputFile {
    pub source: Source,
    pub dialect: Dialect,
    pub layout: Layout,
    /// The bytes and the lines before the first row of data.
    pub start: (u64, u64),
    /// Whether the sample is *dense*: it has no empty value cells, unlike an export on change.
    pub starts_dense: bool,
    /// Whether the sample has dates such as 03/04/26.
    has_ambiguous_dates: bool,
    /// The order of day and month, if another column confirms it.
    stated_order: Option<DateOrder>,
    /// The zone for times without an offset, from the file's headings or `--time-zone`.
    pub zone: Option<TimeZone>,
    pub normal: NormalSpelling,
}

impl InputFile {
    pub fn open(path: &Path, options: &Options, notes: &Notes) -> Result<Self> {
        Self::of(Source::open(path, notes)?, options, notes)
    }

    fn of(source: Source, options: &Options, notes: &Notes) -> Result<Self> {
        let Head { mut dialect, names, renamed, start, skipped_lines, above, sample } = Head::read(&source, options)?;
        let mut sample = Block::parse(&sample, &dialect, dialect.width);
        let sampled = sample.rows();
        let extend_key_sample = |key_sample: &mut KeySample| extend(key_sample, &source, start.0, &dialect, sampled);
        let layout = Layout::new(&names, &mut sample, options, extend_key_sample)?;
        dialect.verbatim = layout.long.as_ref().map(LongFormat::tag);
        if !renamed.is_empty() {
            notes.warn(format!("some columns repeat the name of another, and are called {}", list(renamed)));
        }
        if skipped_lines > 0 {
            notes.info(format!("skipped as titles or units: {} above the data", counted(skipped_lines, "line")));
        }
        if names.iter().all(String::is_empty) {
            notes.info(format!("no header: the columns are named column_1 to column_{}", names.len()));
        }
        let mut dates = (0..sample.rows()).filter_map(|row| layout.time?.parsed(&sample, row)?.date);
        let has_ambiguous_dates = dates.any(|date| date.order.is_none());
        // A trailing separator on each line produces an empty column without a name, which does not count.
        let is_sparse = |column: usize| {
            sample.has_empty_cell_in(column) && (!names[column].is_empty() || sample.value(0, column).is_some())
        };
        let starts_dense = layout.long.is_none() && !layout.columns(Role::Value).any(|(column, _)| is_sparse(column));
        let normal = NormalSpelling::among(layout.labels_in(&sample, options));
        let stated_order = layout.time.filter(|_| has_ambiguous_dates).and_then(|time| time.stated_order(&sample));
        let headings = time_headings(&layout, &names, &above);
        let zone = zone_in(&Vec::from_iter(headings.iter().map(String::as_str)), options.time_zone.as_ref());
        if let Some(name) = zone.as_ref().filter(|_| options.time_zone.is_none()).and_then(TimeZone::iana_name) {
            notes.info(format!("times are read in the zone {name}, which the file names (see --time-zone)"));
        }
        let tags =
            unstack::tags(&layout, &names, &sample).filter(|tags| !tags.is_empty() && options.time_column.is_none());
        let input =
            Self { source, dialect, layout, start, starts_dense, has_ambiguous_dates, stated_order, zone, normal };
        match tags {
            Some(tags) => Ok(Self { zone: input.zone.clone(), ..Self::of(unstacked(&input, &tags)?, options, notes)? }),
            None => Ok(input),
        }
    }

    /// Collects ambiguous dates until they prove the order of day and month, usually within the first block.
    pub fn dates(&self) -> Result<AmbiguousDates> {
        let mut dates = AmbiguousDates::stated(self.stated_order);
        if let Some(time) = self.layout.time.filter(|_| self.has_ambiguous_dates && self.stated_order.is_none()) {
            self.for_each_block(
                Depth::Times,
                |_| (),
                |block, ()| {
                    for row in 0..block.rows() {
                        if let Some(parsed) = time.parsed(&block, row) {
                            dates.add(parsed, block.line(row), block.text(row, time.column));
                        }
                    }
                    Ok(if dates.proven().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
                },
            )?;
        }
        Ok(dates)
    }

    /// Visits blocks in order, each with the result of `prepare`, which runs on a worker thread.
    pub fn for_each_block<T: Send>(
        &self,
        depth: Depth,
        prepare: impl Fn(&Block) -> T + Sync,
        mut visit: impl FnMut(Block, T) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut chunks = chunks_from(&self.source, self.start.0).with_context(|| self.source.name.clone())?;
        let mut line = self.source.first_line() + self.start.1;
        let width = self.width_at(depth);
        let mut batch = self.parse_next(&mut chunks, 1, width, &prepare)?;
        while !batch.is_empty() {
            let (mut next, size) =
                (Ok(Vec::new()), (4 * batch.len()).min(BLOCKS_PER_THREAD * rayon::current_num_threads()));
            let flow = rayon::in_place_scope(|scope| {
                scope.spawn(|_| next = self.parse_next(&mut chunks, size, width, &prepare));
                for (mut block, prepared) in batch {
                    block.first_line = line;
                    line += block.line_count;
                    self.check_width(&block)?;
                    if visit(block, prepared)?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                anyhow::Ok(ControlFlow::Continue(()))
            })?;
            batch = if flow.is_break() { Vec::new() } else { next? };
        }
        Ok(())
    }

    /// How the file is written, in words.
    pub fn form(&self) -> String {
        let format = match (self.source.format, self.dialect.separator) {
            (Format::TimeForEachTag, _) => return "a time column for each signal".into(),
            (Format::JsonLines, _) => "JSON Lines",
            (Format::Parquet, _) => "Parquet",
            (Format::Workbook, _) => "Excel workbook",
            (Format::Text, b',') => "comma-separated",
            (Format::Text, b';') => "semicolon-separated",
            (Format::Text, b'|') => "bar-separated",
            (Format::Text, b'\t') => "tab-separated",
            (Format::Text, _) => "whitespace-separated",
        };
        let decimal = if self.dialect.decimal == Some(DecimalMark::Comma) { ", decimal comma" } else { "" };
        let shape = if self.layout.long.is_some() { "a row for each reading" } else { "a column for each signal" };
        format!("{format}{decimal}, {shape}")
    }

    /// A cell's place, for messages.
    pub fn place(&self, line: u64, column: usize) -> String {
        let column = names::as_written(&self.layout.names[column], self.layout.is_zeek);
        format!("{}, line {line}, column {column}", self.source.name)
    }

    fn width_at(&self, depth: Depth) -> usize {
        match (depth, &self.layout.long) {
            (Depth::Times, None) => 1 + self.layout.time.iter().flat_map(|time| time.columns()).max().unwrap_or(0),
            _ => self.dialect.width,
        }
    }

    fn parse_next<T: Send>(
        &self,
        chunks: &mut Chunks<impl Read>,
        count: usize,
        width: usize,
        prepare: &(impl Fn(&Block) -> T + Sync),
    ) -> Result<Vec<(Block, T)>> {
        let chunks = chunks.take(count).collect::<Result<Vec<_>>>().with_context(|| self.source.name.clone())?;
        let parse = |chunk: Vec<u8>| {
            let mut block = Block::parse(&chunk, &self.dialect, width);
            if let Some(long) = &self.layout.long {
                long.prepare(&mut block);
            }
            self.layout
                .qualities
                .iter()
                .filter(|quality| quality.column < width)
                .for_each(|quality| quality.apply(&mut block));
            let prepared = prepare(&block);
            (block, prepared)
        };
        Ok(chunks.into_par_iter().map(parse).collect())
    }

    fn check_width(&self, block: &Block) -> Result<()> {
        let Some((line, cells)) = block.ragged else { return Ok(()) };
        let (name, line, width) = (&self.source.name, block.first_line + line, self.dialect.least_width);
        let cause = if cells < width {
            "if it is cut short or not data, remove it"
        } else {
            "quote any cell that holds the separator"
        };
        let (cells, columns) = (counted(cells, "cell"), counted(width, "column"));
        bail!("{name}, line {line}: it has {cells} where the table has {columns}; {cause}")
    }
}

/// Converts a file with a time column for each tag to a long file.
fn unstacked(input: &InputFile, tags: &[TagColumns]) -> Result<Source> {
    input.source.converted(Format::TimeForEachTag, |_, csv| {
        csv.write_record(["time", "tag", "value"])?;
        let write = |block: Block, ()| {
            for row in 0..block.rows() {
                for TagColumns { name, value, times } in tags.iter().filter(|tag| block.value(row, tag.value).is_some())
                {
                    let time = times.iter().map(|&column| block.display(row, column)).collect::<Vec<_>>().join(" ");
                    ensure!(!time.trim().is_empty(), "{} has no time", input.place(block.line(row), *value));
                    csv.write_record([&time, name, &*block.display(row, *value)])?;
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        input.for_each_block(Depth::Values, |_| (), write)
    })
}

/// Where a file may state its zone: in the names of its time columns, in their units, and in a title about the zone.
fn time_headings(layout: &Layout, names: &[String], above: &[SplitLine]) -> Vec<String> {
    let columns = layout.time.iter().flat_map(|time| time.columns());
    let units = above.last().filter(|line| line.cells.len() == names.len());
    let of_columns = columns
        .flat_map(|column| [names[column].as_str(), units.map_or("", |line| line.cell(column))])
        .map(String::from);
    let titles = above.iter().map(|line| line.cells.join(" ")).filter(|title| {
        let title = title.to_lowercase().replace(' ', "");
        title.contains("timezone") || title.contains("zeitzone")
    });
    of_columns.chain(titles).collect()
}

fn chunks_from(source: &Source, start: u64) -> Result<Chunks<impl Read + Send + use<>>> {
    let mut text = source.text()?;
    io::copy(&mut text.by_ref().take(start), &mut io::sink())?;
    Ok(Chunks::new(text))
}

/// Adds later rows where the sample cannot reveal the key: a file sorted by key starts with one key, and a file with
/// many series starts with one time. Adds the rows where the next key begins, or those of the next few times.
fn extend(key_sample: &mut KeySample, source: &Source, start: u64, dialect: &Dialect, sampled: usize) -> Result<()> {
    let (mut unchanged, mut wanted, mut to_skip) = (key_sample.unchanged(), 0, sampled);
    let mut chunks = chunks_from(source, start)?;
    while (!unchanged.is_empty() || wanted > 0 || key_sample.needs_more_times())
        && let Some(chunk) = chunks.next()
    {
        let (chunk, needs_more_times) = (chunk?, key_sample.needs_more_times());
        // Check the chunk's last line first, so that a constant column, such as a site, does not force a full parse.
        let last_line = &chunk[memchr::memrchr(b'\n', chunk.trim_ascii_end()).map_or(0, |end| end + 1)..];
        let last = Block::parse(last_line, dialect, dialect.width);
        let ends_unchanged =
            last.rows() == 1 && unchanged.iter().all(|(column, first)| last.display(0, *column) == *first);
        if ends_unchanged && to_skip == 0 && wanted == 0 && !needs_more_times {
            continue;
        }
        let block = Block::parse(&chunk, dialect, dialect.width);
        let mut rows = Vec::new();
        for row in to_skip..block.rows() {
            let count_before = unchanged.len();
            unchanged.retain(|(column, first)| block.display(row, *column) == *first);
            wanted = if unchanged.len() < count_before { SAMPLE_ROWS } else { usize::saturating_sub(wanted, 1) };
            if wanted > 0 || needs_more_times {
                rows.push(row);
            }
        }
        key_sample.add(&block, rows.into_iter());
        to_skip = to_skip.saturating_sub(block.rows());
    }
    Ok(())
}
