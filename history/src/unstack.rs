//! Recognises a file with a time column for each tag.

use crate::layout::{Layout, Role};
use crate::text::Block;
use crate::time::{holds_clocks, holds_times};

/// One tag's value column and its time columns: a single one, or a date and a time of day.
pub struct TagColumns {
    pub name: String,
    pub value: usize,
    pub times: Vec<usize>,
}

/// The tags, if the file repeats one pattern of times and values from left to right.
pub fn tags(layout: &Layout, written: &[String], sample: &Block) -> Option<Vec<TagColumns>> {
    let is_plain =
        layout.long.is_none() && layout.label.is_none() && layout.qualities.is_empty() && layout.time.is_some();
    let has_cells = |&column: &usize| (0..sample.rows()).any(|row| sample.value(row, column).is_some());
    let columns: Vec<_> = (0..written.len()).filter(has_cells).collect();
    let is_time = |&column: &usize| layout.roles[column] == Role::Time && holds_times(sample, column, &written[column]);
    let runs: Vec<_> = columns.chunk_by(|a, b| is_time(a) == is_time(b)).collect();
    let (pairs @ [first, _, ..], []) = runs.as_chunks::<2>() else { return None };

    let mut tags = Vec::new();
    for &[left, right] in pairs {
        let (times, values) = if is_time(&left[0]) { (left, right) } else { (right, left) };
        let is_one_time = match *times {
            [only] => !holds_clocks(sample, only),
            [date, clock] => !holds_clocks(sample, date) && holds_clocks(sample, clock),
            _ => false,
        };
        if !is_plain || !is_one_time || [left.len(), right.len()] != first.map(<[usize]>::len) {
            return None;
        }
        for &value in values.iter().filter(|&&value| layout.roles[value] == Role::Value) {
            // PI DataLink puts the tag's name above its times.
            let named = if written[value].is_empty() && values.len() == 1 { times[0] } else { value };
            tags.push(TagColumns { name: layout.names[named].clone(), value, times: times.to_vec() });
        }
    }
    Some(tags)
}
