//! One file of history, read block by block on every core.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use levee_shared::words::list;
use rayon::prelude::*;

use crate::head::{Head, Record, SAMPLE_ROWS};
use crate::keys::Excerpt;
use crate::labels::Normal;
use crate::layout::{Layout, Role};
use crate::long::Long;
use crate::notes::{Notes, counted};
use crate::source::{Format, Source};
use crate::text::{Block, Chunks, Dialect};
use crate::time::{Dates, zone_in};
use crate::unstack::Tag;
use crate::{DateOrder, DecimalMark, Options, names, unstack};

/// How many blocks each thread parses while the last ones are being used.
const BLOCKS_A_THREAD: usize = 8;

/// How much of each row a pass needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Times,
    Values,
}

pub struct Sheet {
    pub source: Source,
    pub dialect: Dialect,
    pub layout: Layout,
    /// The bytes and the lines before the first row of data.
    pub start: (u64, u64),
    /// Whether each of the first rows has every value, as no export on change does.
    pub starts_dense: bool,
    /// Whether the first rows have dates such as 03/04/26.
    has_doubtful_dates: bool,
    /// The order of those that another column bears out.
    stated_order: Option<DateOrder>,
    /// The zone of its times that name none, as the file or the user states it.
    pub zone: Option<TimeZone>,
    /// How the first rows spell normal running.
    pub normal: Normal,
}

impl Sheet {
    pub fn open(path: &Path, options: &Options, notes: &Notes) -> Result<Self> {
        Self::of(Source::open(path, notes)?, options, notes)
    }

    fn of(source: Source, options: &Options, notes: &Notes) -> Result<Self> {
        let Head { mut dialect, names, renamed, start, skipped_lines, above, sample } = Head::read(&source, options)?;
        let mut sample = Block::parse(&sample, &dialect, dialect.width);
        let sampled = sample.rows();
        let look_further = |excerpt: &mut Excerpt| extend(excerpt, &source, start.0, &dialect, sampled);
        let layout = Layout::new(&names, &mut sample, options, look_further)?;
        dialect.verbatim = layout.long.as_ref().map(Long::tag);
        if !renamed.is_empty() {
            notes.warn(format!("some columns repeat the name of another, and are called {}", list(renamed)));
        }
        if skipped_lines > 0 {
            notes.tell(format!("skipped as titles or units: {} above the data", counted(skipped_lines, "line")));
        }
        if names.iter().all(String::is_empty) {
            notes.tell(format!("no header: the columns are named column_1 to column_{}", names.len()));
        }
        let mut dates = (0..sample.rows()).filter_map(|row| layout.time?.spelled(&sample, row)?.date);
        let has_doubtful_dates = dates.any(|date| date.order.is_none());
        // A nameless column without values comes of a separator at the end of each line.
        let has_holes = |column: usize| {
            sample.has_empty_cell_in(column) && (!names[column].is_empty() || sample.value(0, column).is_some())
        };
        let starts_dense = layout.long.is_none() && !layout.columns(Role::Value).any(|(column, _)| has_holes(column));
        let normal = Normal::among(layout.labels_in(&sample, options));
        let stated_order = layout.time.filter(|_| has_doubtful_dates).and_then(|time| time.stated_order(&sample));
        let headings = time_headings(&layout, &names, &above);
        let zone = zone_in(&Vec::from_iter(headings.iter().map(String::as_str)), options.time_zone.as_ref());
        if let Some(name) = zone.as_ref().filter(|_| options.time_zone.is_none()).and_then(TimeZone::iana_name) {
            notes.tell(format!("times are read in the zone {name}, which the file names (see --time-zone)"));
        }
        let tags =
            unstack::tags(&layout, &names, &sample).filter(|tags| !tags.is_empty() && options.time_column.is_none());
        let sheet =
            Self { source, dialect, layout, start, starts_dense, has_doubtful_dates, stated_order, zone, normal };
        match tags {
            Some(tags) => Ok(Self { zone: sheet.zone.clone(), ..Self::of(unstacked(&sheet, &tags)?, options, notes)? }),
            None => Ok(sheet),
        }
    }

    /// Reads dates only until they prove their order, which most files do in their first block.
    pub fn dates(&self) -> Result<Dates> {
        let mut dates = Dates::stated(self.stated_order);
        if let Some(time) = self.layout.time.filter(|_| self.has_doubtful_dates && self.stated_order.is_none()) {
            self.for_each_block(
                Depth::Times,
                |_| (),
                |block, ()| {
                    for row in 0..block.rows() {
                        if let Some(spelled) = time.spelled(&block, row) {
                            dates.add(spelled, block.line(row), block.text(row, time.column));
                        }
                    }
                    Ok(if dates.proven().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
                },
            )?;
        }
        Ok(dates)
    }

    /// Visits blocks in order, each with what `prepare` made of it on another thread.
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
                (Ok(Vec::new()), (4 * batch.len()).min(BLOCKS_A_THREAD * rayon::current_num_threads()));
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

/// The file written again with a row for each reading.
fn unstacked(sheet: &Sheet, tags: &[Tag]) -> Result<Source> {
    sheet.source.converted(Format::TimeForEachTag, |_, csv| {
        csv.write_record(["time", "tag", "value"])?;
        let write = |block: Block, ()| {
            for row in 0..block.rows() {
                for Tag { name, value, times } in tags.iter().filter(|tag| block.value(row, tag.value).is_some()) {
                    let time = times.iter().map(|&column| block.spelling(row, column)).collect::<Vec<_>>().join(" ");
                    ensure!(!time.trim().is_empty(), "{} has no time", sheet.place(block.line(row), *value));
                    csv.write_record([&time, name, &*block.spelling(row, *value)])?;
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        sheet.for_each_block(Depth::Values, |_| (), write)
    })
}

/// Where a file may state its zone: in the names of its time columns, in their units, and in a title about the zone.
fn time_headings(layout: &Layout, names: &[String], above: &[Record]) -> Vec<String> {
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

/// The first rows may have only one key, in a file that is sorted by them, or only one time, in a file with many.
/// Adds the rows where the next key begins, or those of the next few times.
fn extend(excerpt: &mut Excerpt, source: &Source, start: u64, dialect: &Dialect, sampled: usize) -> Result<()> {
    let (mut unchanged, mut wanted, mut to_skip) = (excerpt.unchanged(), 0, sampled);
    let mut chunks = chunks_from(source, start)?;
    while (!unchanged.is_empty() || wanted > 0 || excerpt.is_crowded())
        && let Some(chunk) = chunks.next()
    {
        let (chunk, is_crowded) = (chunk?, excerpt.is_crowded());
        // A column that never changes, such as the site's name, must not cost a pass over every cell.
        let last_line = &chunk[memchr::memrchr(b'\n', chunk.trim_ascii_end()).map_or(0, |end| end + 1)..];
        let last = Block::parse(last_line, dialect, dialect.width);
        let ends_unchanged =
            last.rows() == 1 && unchanged.iter().all(|(column, first)| last.spelling(0, *column) == *first);
        if ends_unchanged && to_skip == 0 && wanted == 0 && !is_crowded {
            continue;
        }
        let block = Block::parse(&chunk, dialect, dialect.width);
        let is_wanted = |&row: &usize| {
            let before = unchanged.len();
            unchanged.retain(|(column, first)| block.spelling(row, *column) == *first);
            wanted = if unchanged.len() < before { SAMPLE_ROWS } else { usize::saturating_sub(wanted, 1) };
            wanted > 0 || is_crowded
        };
        excerpt.add(&block, (to_skip..block.rows()).filter(is_wanted));
        to_skip = to_skip.saturating_sub(block.rows());
    }
    Ok(())
}
