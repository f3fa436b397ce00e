//! Infers from the start of a file its separator, its decimal mark, its header and where the data begins.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use levee_shared::words;

use crate::Options;
use crate::limits::{self, MAX_COLUMNS};
use crate::source::{Format, Source};
use crate::text::{Chunks, Cursor, Dialect, WHITESPACE, number};
use crate::time::{ParsedTime, is_time_name};

pub const SAMPLE_ROWS: usize = 300;
/// Limits the sample of a file with long lines.
const SAMPLE_BYTES: usize = 2 << 20;
const SEPARATORS: [u8; 4] = *b",|;\t";

/// A line's cells as text.
#[derive(Clone, Debug)]
pub struct SplitLine {
    pub cells: Vec<String>,
    /// Counted from 0.
    pub line: u64,
    span: Range<usize>,
}

pub struct Head {
    pub dialect: Dialect,
    /// One for each column, empty where the file gives none.
    pub names: Vec<String>,
    /// The new names of columns that repeated an earlier one's.
    pub renamed: Vec<String>,
    /// The bytes and the lines before the first row of data.
    pub start: (u64, u64),
    /// Lines above the data other than the header.
    pub skipped_lines: usize,
    /// The lines above the data, the header included.
    pub above: Vec<SplitLine>,
    /// The first rows of data.
    pub sample: Vec<u8>,
}

impl Head {
    pub fn read(source: &Source, options: &Options) -> Result<Self> {
        let bytes = first_bytes(source)?;
        let is_converted = source.format != Format::Text;
        let separator = if is_converted { b',' } else { choose_separator(&bytes) };
        let records = split(&bytes, separator, SAMPLE_ROWS);
        limits::check_columns(records.iter().map(|record| record.cells.len()).max().unwrap_or(0))?;
        ensure!(!records.is_empty(), "it is empty");
        let (header, first) = match source.format {
            Format::JsonLines | Format::Parquet | Format::TimeForEachTag => (Some(0), 1),
            Format::Text | Format::Workbook => find_header(&records),
        };
        let data = &records[first..];
        let Some(last) = data.last() else { bail!("it has no rows of data") };
        ensure!(
            is_converted || !last.cells[0].starts_with("{\""),
            "it looks like JSON Lines under a line that is not JSON; remove that line"
        );
        let mut names = header.map(|header| names_in(&records[header], data, separator)).unwrap_or_default();
        let named = names.iter().rposition(|name| !name.is_empty()).map(|last| last + 1);
        let (least_width, width) =
            named.map_or_else(|| (median_width(data), median_width(data)), |named| (named, names.len()));
        names.resize(width, String::new());
        let cells = data.iter().flat_map(|record| &record.cells);
        let cells = cells.map(|cell| number::split_unit(cell).map_or(cell.as_str(), |(number, _)| number));
        let decimal = match separator {
            _ if is_converted => None,
            _ => options.decimal.or_else(|| number::infer_mark(cells)),
        };
        let dialect = Dialect {
            separator,
            decimal,
            width,
            least_width,
            header: header.map(|header| bytes[records[header].span.clone()].trim_ascii().to_vec()).unwrap_or_default(),
            verbatim: None,
            missing: options.missing.clone(),
            units: (0..width).map(|column| unit_of(column, data)).collect(),
        };
        name_numbered_columns(&mut names, &records[..header.unwrap_or(0)]);
        let renamed = make_distinct(&mut names);
        Ok(Self {
            dialect,
            names,
            renamed,
            start: (data[0].span.start as u64, data[0].line),
            skipped_lines: records[..first].iter().filter(|record| !record.is_comment()).count().saturating_sub(1),
            above: records[..first].to_vec(),
            sample: bytes[data[0].span.start..last.span.end].to_vec(),
        })
    }
}

/// Reads a small file whole, and splits every line that is not blank.
pub fn all_lines(source: &Source) -> Result<Vec<SplitLine>> {
    let bytes = Chunks::new(source.text()?).collect::<Result<Vec<_>>>()?.concat();
    Ok(split(&bytes, choose_separator(&bytes), usize::MAX))
}

impl SplitLine {
    pub fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#') && !words::is_status(&self.cells[0])
    }

    fn count(&self, matches: impl Fn(&str) -> bool) -> usize {
        self.cells.iter().filter(|cell| matches(cell)).count()
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

fn first_bytes(source: &Source) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for chunk in Chunks::new(source.text()?) {
        bytes.extend(chunk?);
        let lines = memchr::memchr_iter(b'\n', &bytes).count();
        if lines > SAMPLE_ROWS || bytes.len() > SAMPLE_BYTES * if lines < 8 { 8 } else { 1 } {
            break;
        }
    }
    Ok(bytes)
}

fn split(bytes: &[u8], separator: u8, max_lines: usize) -> Vec<SplitLine> {
    let mut cursor = Cursor::new(bytes, separator);
    let mut records = Vec::new();
    while !cursor.rest().is_empty() && records.len() < max_lines {
        let (start, line) = (bytes.len() - cursor.rest().len(), cursor.lines);
        let mut cells = vec![cursor.text().into_owned()];
        while cells.len() <= MAX_COLUMNS && cursor.advance() {
            cells.push(cursor.text().into_owned());
        }
        let is_too_wide = cells.len() > MAX_COLUMNS;
        if is_too_wide || cells.iter().any(|cell| !cell.is_empty()) {
            records.push(SplitLine { cells, line, span: start..bytes.len() - cursor.rest().len() });
        }
        if is_too_wide {
            break;
        }
    }
    records
}

/// The second half of the lines that are not comments, which is assumed to be free of titles.
fn body(records: &[SplitLine]) -> Vec<&SplitLine> {
    let lines: Vec<_> = records.iter().filter(|record| !record.is_comment()).collect();
    lines[lines.len() / 2..].to_vec()
}

fn median_width(records: &[SplitLine]) -> usize {
    let mut widths: Vec<_> = body(records).iter().map(|record| record.cells.len()).collect();
    widths.sort_unstable();
    widths.get(widths.len() / 2).copied().unwrap_or(1)
}

fn is_time(cell: &str) -> bool {
    ParsedTime::parse(cell).is_some()
}

fn is_value(cell: &str) -> bool {
    number::is_number(cell) || is_time(cell) || number::split_unit(cell).is_some()
}

fn is_word(cell: &str) -> bool {
    !(is_value(cell) || words::is_unset(cell) || words::is_status(cell) || words::digital_state(cell).is_some())
}

/// The separator that yields the most numbers and times. Commas also occur inside numbers, so they lose a tie.
fn choose_separator(bytes: &[u8]) -> u8 {
    let score = |separator: u8| {
        let records = split(bytes, separator, SAMPLE_ROWS);
        let data = || body(&records).iter().map(|record| record.count(is_value)).sum::<usize>();
        (median_width(&records) > 1).then(|| (data(), separator))
    };
    let present = SEPARATORS.into_iter().filter(|separator| bytes.contains(separator));
    present.filter_map(score).max_by_key(|&(data, _)| data).map_or(WHITESPACE, |(_, separator)| separator)
}

/// The positions of the header and of the first row of data.
fn find_header(records: &[SplitLine]) -> (Option<usize>, usize) {
    let (body, width) = (body(records), median_width(records));
    let mostly = |column: usize, matches: fn(&str) -> bool| {
        let count = |matches: fn(&str) -> bool| body.iter().filter(|record| matches(record.cell(column))).count();
        count(matches) > count(is_word)
    };
    let numeric: Vec<_> = (0..width).filter(|&column| mostly(column, is_value)).collect();
    let time_column = numeric.iter().copied().find(|&column| mostly(column, is_time));
    // Over the numeric columns, a line's numbers minus its words. `None` for a comment, no numbers or more words.
    let surplus = |record: &SplitLine| {
        let count = |matches: fn(&str) -> bool| numeric.iter().filter(|&&column| matches(record.cell(column))).count();
        count(is_value).checked_sub(count(is_word)).filter(|_| !record.is_comment() && count(is_value) > 0)
    };
    // pandas' default header is 0, 1, 2 and so on.
    let is_numbering =
        |record: &SplitLine| width > 3 && (0..width).all(|column| record.cell(column) == column.to_string());
    let is_data = |record: &SplitLine| match time_column.map(|column| record.cell(column)) {
        Some(time) if is_time(time) => !record.is_comment(),
        Some(time) if is_word(time) => false,
        _ => surplus(record) > Some(0) && !is_numbering(record),
    };
    let first = records.iter().position(|record| record.cells.len() * 2 > width && is_data(record)).unwrap_or(1);

    // Prefer Zeek's `#fields`, then a line that is no comment, then more distinct cells (titles, group names and units
    // have fewer than the header), then a line that names a time. The earliest line wins a tie.
    let score = |record: &SplitLine| {
        let distinct = record.cells.iter().filter(|cell| !cell.is_empty()).collect::<HashSet<_>>().len();
        let is_zeek = record.cells[0] == "#fields";
        (distinct * 2 >= width)
            .then(|| (is_zeek, !record.is_comment(), distinct.min(width), record.count(is_time_name) > 0))
    };
    let could_be_header = |record: &SplitLine| !record.is_comment() || record.cells.len().abs_diff(width) <= 1;
    let candidates = (0..first).rev().filter(|&position| could_be_header(&records[position]));
    let scored = candidates.filter_map(|position| Some((score(&records[position])?, position)));
    let header = scored.max_by_key(|&(score, _)| score).map(|(_, position)| position);
    // Values under the header are data even if their time is damaged.
    let first = header
        .and_then(|header| (header + 1..first).find(|&position| surplus(&records[position]).is_some()))
        .unwrap_or(first);
    (header, first)
}

fn names_in(header: &SplitLine, data: &[SplitLine], separator: u8) -> Vec<String> {
    let mut names: Vec<_> =
        header.cells.iter().map(|name| name.replace(char::is_control, " ").trim().to_owned()).collect();
    let width = median_width(data);
    if matches!(names[0].as_str(), "#" | "#fields") && names.len() > width {
        names.remove(0);
    } else if let Some(name) = names[0].strip_prefix("# ") {
        names[0] = name.to_owned();
    }
    // In a whitespace-separated file, a date and its time of day are two cells under one name.
    if separator == WHITESPACE && names.len() + 1 == width && is_time(data[0].cell(0)) && is_time(data[0].cell(1)) {
        names.insert(1, String::new());
    }
    names
}

/// The unit that most of a column's cells end with.
fn unit_of(column: usize, data: &[SplitLine]) -> Option<String> {
    let units = || data.iter().filter_map(|record| Some(number::split_unit(record.cell(column))?.1));
    let middle = units().nth(units().count() / 2)?;
    (2 * units().filter(|&unit| unit == middle).count() > data.len()).then(|| middle.to_owned())
}

/// Some reports number their columns, and give the real names above the table: `Point_1:`, `B1.LEVEL`.
fn name_numbered_columns(names: &mut [String], above: &[SplitLine]) {
    for name in names.iter_mut().filter(|name| name.ends_with(|letter: char| letter.is_ascii_digit())) {
        let entry = above.iter().find(|line| line.cell(0).strip_suffix(':') == Some(name) && is_word(line.cell(1)));
        if let Some(entry) = entry {
            *name = entry.cell(1).replace(char::is_control, " ");
        }
    }
}

/// A second `Flow` becomes `Flow.1`, as in pandas. Returns the new names.
fn make_distinct(names: &mut [String]) -> Vec<String> {
    let (mut taken, mut repeats): (HashSet<_>, HashMap<_, u32>) = (names.iter().cloned().collect(), HashMap::default());
    let mut renamed = Vec::new();
    for name in names.iter_mut().filter(|name| !name.is_empty()) {
        let number = repeats.entry(name.clone()).or_default();
        if *number == 0 {
            *number = 1;
            continue;
        }
        while !taken.insert(format!("{name}.{number}")) {
            *number += 1;
        }
        *name = format!("{name}.{number}");
        renamed.push(name.clone());
    }
    renamed
}
