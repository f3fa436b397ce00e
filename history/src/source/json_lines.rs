//! Converts JSON Lines to CSV, with a column for each key that any line has. Nested keys are joined by dots.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use serde_json::{Map, Value};

use super::{Csv, Source};
use crate::limits::{self, MAX_LINE_BYTES};

type Object = Map<String, Value>;

pub fn convert(source: &Source, csv: &mut Csv<'_>) -> Result<()> {
    let mut names = Vec::<String>::new();
    let mut columns = HashMap::<String, usize>::default();
    let lines = for_each_object(source, |object| {
        for_each_leaf("", object, &mut |name, _| {
            if !columns.contains_key(name) {
                columns.insert(name.to_owned(), names.len());
                names.push(name.to_owned());
            }
        });
        limits::check_columns(names.len())
    })?;
    limits::check_values(lines * names.len() as u64)?;
    csv.write_record(&names)?;
    for_each_object(source, |object| {
        let mut cells = vec![String::new(); names.len()];
        for_each_leaf("", object, &mut |name, value| {
            if let Some(&column) = columns.get(name) {
                cells[column] =
                    value.as_str().map_or_else(|| value.to_string(), |text| text.replace(['\r', '\n'], " "));
            }
        });
        Ok(csv.write_record(&cells)?)
    })?;
    Ok(())
}

/// Returns the number of lines. A blank one counts as an empty object, so that line numbers carry over.
fn for_each_object(source: &Source, mut visit: impl FnMut(&Object) -> Result<()>) -> Result<u64> {
    let mut text = BufReader::new(source.text()?);
    let (mut line, mut count) = (Vec::new(), 0);
    while text.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? > 0 {
        count += 1;
        visit(&parse(&line).with_context(|| format!("line {count}"))?)?;
        line.clear();
    }
    Ok(count)
}

fn parse(line: &[u8]) -> Result<Object> {
    ensure!(line.len() <= MAX_LINE_BYTES, "it is longer than {} MB", MAX_LINE_BYTES >> 20);
    if line.trim_ascii().is_empty() {
        return Ok(Object::new());
    }
    // Python writes a bare NaN, which is not JSON.
    let without_nan = || String::from_utf8_lossy(line).replace(": NaN", ": null").replace(":NaN", ":null");
    serde_json::from_slice(line)
        .or_else(|_| serde_json::from_str(&without_nan()))
        .map_err(|error| anyhow!("it is not one whole JSON object (at character {}); write one a line", error.column()))
}

fn for_each_leaf(prefix: &str, object: &Object, visit: &mut impl FnMut(&str, &Value)) {
    for (key, value) in object {
        let name = if prefix.is_empty() { Cow::from(key) } else { format!("{prefix}.{key}").into() };
        match value {
            Value::Object(inner) => for_each_leaf(&name, inner, visit),
            leaf => visit(&name, leaf),
        }
    }
}
