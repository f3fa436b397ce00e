//! Converts Parquet to CSV, with a column for each top-level field.

use std::fmt::Write;
use std::fs::File;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use super::Csv;
use crate::limits;

const DAMAGED: &str = "it is a damaged or unsupported Parquet file";

pub fn convert(file: File, csv: &mut Csv<'_>) -> Result<()> {
    let reader = SerializedFileReader::new(file).context(DAMAGED)?;
    let metadata = reader.metadata().file_metadata();
    let leaves = metadata.schema_descr().columns();
    limits::check_columns(leaves.len())?;
    limits::check_values(metadata.num_rows().unsigned_abs().saturating_mul(leaves.len() as u64))?;
    for leaf in leaves {
        ensure!(
            leaf.converted_type() != ConvertedType::INTERVAL,
            "column {} holds intervals; leave it out",
            leaf.name()
        );
    }
    let columns = metadata.schema().get_fields();
    csv.write_record(columns.iter().map(|column| column.name()))?;
    let pandas = metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
    let pandas: Value = pandas.and_then(|entry| serde_json::from_str(entry.value.as_ref()?).ok()).unwrap_or_default();
    let elapsed: Vec<_> = columns.iter().map(|column| ticks_per_second(&pandas, column.name())).collect();
    let mut cell = String::new();
    for row in reader.get_row_iter(None).context(DAMAGED)? {
        for (((_, field), column), elapsed) in row.context(DAMAGED)?.get_column_iter().zip(columns).zip(&elapsed) {
            cell.clear();
            match (field, elapsed) {
                (&Field::Long(count), Some(unit)) => write!(cell, "{}", count as f64 / unit)?,
                _ => write_cell(field, column, &mut cell)?,
            }
            csv.write_field(&cell)?;
        }
        csv.write_record(None::<&str>)?;
    }
    Ok(())
}

/// The ticks per second of a duration column. Parquet has no duration type, so this comes from pandas' metadata.
fn ticks_per_second(pandas: &Value, name: &str) -> Option<f64> {
    let column = pandas["columns"].as_array()?.iter().find(|column| column["field_name"] == name)?;
    let unit = column["numpy_type"].as_str()?.strip_prefix("timedelta64[")?;
    [("s]", 1.0), ("ms]", 1e3), ("us]", 1e6), ("ns]", 1e9)]
        .into_iter()
        .find_map(|(suffix, count)| (suffix == unit).then_some(count))
}

fn write_cell(field: &Field, column: &Type, cell: &mut String) -> Result<()> {
    let stamp = match column.get_basic_info().logical_type_ref() {
        Some(LogicalType::Timestamp(stamp)) => Some(stamp),
        _ => None,
    };
    let micros = match (field, stamp.map(|stamp| &stamp.unit)) {
        (&Field::TimestampMillis(count), _) | (&Field::Long(count), Some(TimeUnit::MILLIS)) => {
            count.saturating_mul(1000)
        }
        (&Field::TimestampMicros(count), _) | (&Field::Long(count), Some(TimeUnit::MICROS)) => count,
        (&Field::Long(count), Some(TimeUnit::NANOS)) => count / 1000,
        (&Field::Date(days), _) => i64::from(days).saturating_mul(86_400_000_000),
        (Field::Null, _) => return Ok(()),
        (Field::Str(text), _) => return Ok(cell.write_str(&text.replace(['\r', '\n'], " "))?),
        (Field::Bytes(bytes), _) => return Ok(cell.write_str(&String::from_utf8_lossy(bytes.data()))?),
        (Field::Float(number), _) => return Ok(write!(cell, "{number}")?),
        (Field::Double(number), _) => return Ok(write!(cell, "{number}")?),
        (other, _) => return Ok(write!(cell, "{other}")?),
    };
    let time = Timestamp::from_microsecond(micros).with_context(|| format!("column {}", column.name()))?;
    // The old INT96 stamps are in UTC by convention.
    let is_int96 = column.is_primitive() && column.get_physical_type() == parquet::basic::Type::INT96;
    let zone = if is_int96 || stamp.is_some_and(|stamp| stamp.is_adjusted_to_u_t_c) { "Z" } else { "" };
    Ok(write!(cell, "{}{zone}", Offset::UTC.to_datetime(time))?)
}
