//! Parquet: a column for each top-level field.

use std::fmt::Write;
use std::fs::File;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;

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
    let mut cell = String::new();
    for row in reader.get_row_iter(None).context(DAMAGED)? {
        for ((_, field), column) in row.context(DAMAGED)?.get_column_iter().zip(columns) {
            cell.clear();
            spell(field, column, &mut cell)?;
            csv.write_field(&cell)?;
        }
        csv.write_record(None::<&str>)?;
    }
    Ok(())
}

fn spell(field: &Field, column: &Type, cell: &mut String) -> Result<()> {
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
    let zone = if stamp.is_some_and(|stamp| stamp.is_adjusted_to_u_t_c) { "Z" } else { "" };
    Ok(write!(cell, "{}{zone}", Offset::UTC.to_datetime(time))?)
}
