//! A file with a time column for each tag, written again with a row for each reading.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};

use crate::layout::{Layout, Role};
use crate::sheet::{Depth, Sheet};
use crate::source::{Format, Source};
use crate::text::Block;
use crate::time::holds_dates;

/// Each column of values with its own column of times, if the file repeats that pattern from left to right.
pub fn pairs(layout: &Layout, sample: &Block) -> Option<Vec<(usize, usize)>> {
    let is_plain = layout.long.is_none() && layout.label.is_none() && layout.time?.clock_column.is_none();
    let has_cells = |&column: &usize| (0..sample.rows()).any(|row| sample.value(row, column).is_some());
    let columns: Vec<_> = (0..layout.names.len()).filter(has_cells).collect();
    let is_time = |column: usize| layout.roles[column] == Role::Time && holds_dates(sample, column);
    let groups: Vec<_> = columns.chunk_by(|_, &next| !is_time(next)).collect();
    let is_alike = |group: &&[usize]| is_time(group[0]) && group.len() > 1 && group.len() == groups[0].len();
    let pairs = groups.iter().flat_map(|group| group[1..].iter().map(|&value| (group[0], value)));
    let pairs = pairs.filter(|&(_, value)| layout.roles[value] == Role::Value);
    (is_plain && groups.len() > 1 && groups.iter().all(is_alike)).then(|| pairs.collect())
}

pub fn convert(sheet: &Sheet, pairs: &[(usize, usize)]) -> Result<Source> {
    sheet.source.converted(Format::TimeForEachTag, |_, csv| {
        csv.write_record([&sheet.layout.names[pairs[0].0], "tag", "value"])?;
        let write = |block: Block, ()| {
            for (row, &(time, value)) in (0..block.rows()).flat_map(|row| pairs.iter().map(move |pair| (row, pair))) {
                if block.value(row, value).is_some() {
                    ensure!(block.value(row, time).is_some(), "{} has no time", sheet.place(block.line(row), value));
                    let name = &sheet.layout.names[value];
                    csv.write_record([&*block.spelling(row, time), name, &block.spelling(row, value)])?;
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        sheet.for_each_block(Depth::Values, |_| (), write)
    })
}
