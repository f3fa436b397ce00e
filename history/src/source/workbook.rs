//! Converts an Excel workbook to CSV. Only the worksheet with the most numbers is read.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use anyhow::{Context, Result};
use calamine::{DataRef, Reader, Xlsx};
use levee_shared::Time;
use levee_shared::words::list;

use super::Csv;
use crate::limits;
use crate::notes::Notes;

type Workbook = Xlsx<BufReader<File>>;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Extent {
    numbers: u64,
    rows: u64,
    columns: usize,
}

pub fn convert(mut file: File, csv: &mut Csv<'_>, notes: &Notes) -> Result<()> {
    limits::check_expansion(file.metadata()?.len(), unpacked_size(&mut file)?)?;
    let mut workbook =
        Xlsx::new(BufReader::new(file)).context("it is a damaged .xlsx workbook, or a zip file to unpack first")?;
    let names = workbook.sheet_names();
    // A chart sheet has no cells to read. Of equal sheets, the first wins.
    let extents = names.iter().rev().filter_map(|name| Some((extent(&mut workbook, name).ok()?, name)));
    let (extent, name) = extents.max_by_key(|&(extent, _)| extent).context("none of its sheets can be read")?;
    limits::check_columns(extent.columns)?;
    limits::check_values(extent.rows * extent.columns as u64)?;
    if names.len() > 1 {
        notes.warn(format!("reading only the sheet {name}, not {}", list(names.iter().filter(|&other| other != name))));
    }
    let mut row = vec![String::new(); extent.columns];
    let mut written = 0;
    for_each_cell(&mut workbook, name, |line, column, cell| {
        while written < line {
            csv.write_record(row.iter_mut().map(std::mem::take))?;
            written += 1;
        }
        row[column] = format_cell(cell);
        Ok(())
    })?;
    Ok(csv.write_record(&row)?)
}

/// The total uncompressed size, as declared in the zip file's central directory.
fn unpacked_size(file: &mut File) -> Result<u64> {
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(1 << 20)))?;
    file.read_to_end(&mut tail)?;
    file.rewind()?;
    let entries =
        memchr::memmem::find_iter(&tail, b"PK\x01\x02").filter_map(|entry| tail.get(entry + 24..)?.first_chunk());
    Ok(entries.map(|&size| u64::from(u32::from_le_bytes(size))).sum())
}

fn extent(workbook: &mut Workbook, name: &str) -> Result<Extent> {
    let mut extent = Extent::default();
    for_each_cell(workbook, name, |line, column, cell| {
        extent.numbers += u64::from(matches!(cell, DataRef::Int(_) | DataRef::Float(_)));
        extent.rows = extent.rows.max(line + 1);
        extent.columns = extent.columns.max(column + 1);
        Ok(())
    })?;
    Ok(extent)
}

fn for_each_cell(
    workbook: &mut Workbook,
    name: &str,
    mut visit: impl FnMut(u64, usize, &DataRef<'_>) -> Result<()>,
) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(name)?;
    while let Some(cell) = cells.next_cell()? {
        let (line, column) = cell.get_position();
        if !matches!(cell.get_value(), DataRef::Empty) {
            visit(line.into(), column as usize, cell.get_value())?;
        }
    }
    Ok(())
}

fn format_cell(cell: &DataRef<'_>) -> String {
    match cell {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(state) => state.to_string(),
        DataRef::SharedString(text) => text.replace(['\r', '\n'], " "),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.replace(['\r', '\n'], " ")
        }
        DataRef::DateTime(span) if span.is_duration() => {
            Time::from_micros(((span.as_f64() * 86_400_000.0).round() * 1000.0) as i64).to_string()
        }
        DataRef::DateTime(stamp) => {
            let (year, month, day, hour, minute, second, milli) = stamp.to_ymd_hms_milli();
            let (date, clock) =
                (format!("{year}-{month:02}-{day:02}"), format!("{hour:02}:{minute:02}:{second:02}.{milli:03}"));
            match stamp.as_f64() {
                ..1.0 => clock,
                days if days.fract() == 0.0 => date,
                _ => format!("{date} {clock}"),
            }
        }
        DataRef::Error(_) => "#N/A".into(),
        DataRef::Empty => String::new(),
    }
}
