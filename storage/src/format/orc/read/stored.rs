//! The columns that a file says it has, for when no schema says so.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use orc_rust::proto::r#type::Kind;

use super::layout::Layout;
use crate::spec::MAX_TYPE_DEPTH;
use crate::{Error, Result};

/// The fields of the struct `id`.
pub(super) fn fields(layout: &Layout, id: u32, depth: usize) -> Result<Fields> {
    let row = layout.column(id)?;
    let field = |(name, data_type)| Field::new(name, data_type, true);
    Ok(row.field_names.iter().zip(children(layout, id, depth)?).map(field).collect())
}

fn children(layout: &Layout, id: u32, depth: usize) -> Result<Vec<DataType>> {
    // Ids are given in pre-order, so in a sound file no column is reached twice.
    let ids = &layout.column(id)?.subtypes;
    let is_ordered = ids.first().is_none_or(|&first| first == id + 1) && ids.is_sorted_by(|a, b| a < b);
    if !is_ordered || depth > MAX_TYPE_DEPTH {
        return Err(Error::corrupt("its schema is out of order, or nested too deeply"));
    }
    ids.iter().map(|&child| data_type(layout, child, depth + 1)).collect()
}

fn data_type(layout: &Layout, id: u32, depth: usize) -> Result<DataType> {
    let column = layout.column(id)?;
    Ok(match column.kind() {
        Kind::Boolean => DataType::Boolean,
        Kind::Byte => DataType::Int8,
        Kind::Short => DataType::Int16,
        Kind::Int => DataType::Int32,
        Kind::Long => DataType::Int64,
        Kind::Float => DataType::Float32,
        Kind::Double => DataType::Float64,
        Kind::String | Kind::Varchar | Kind::Char => DataType::Utf8,
        Kind::Binary => DataType::Binary,
        Kind::Date => DataType::Date32,
        Kind::Timestamp | Kind::TimestampInstant => DataType::Timestamp(TimeUnit::Microsecond, None),
        Kind::Decimal if (1..=38).contains(&column.precision()) && column.scale() <= column.precision() => {
            DataType::Decimal128(column.precision() as u8, column.scale() as i8)
        }
        Kind::Struct => DataType::Struct(fields(layout, id, depth)?),
        Kind::List | Kind::Map => match &children(layout, id, depth)?[..] {
            [element] => DataType::new_list(element.clone(), true),
            [key, value] => {
                let (key, value) = (Field::new("key", key.clone(), false), Field::new("value", value.clone(), true));
                Field::new_map("map", "entries", key, value, false, true).data_type().clone()
            }
            _ => return Err(Error::corrupt("a list or map has the wrong number of types")),
        },
        // Refused if a table has it as a column.
        Kind::Union | Kind::Decimal => DataType::Null,
    })
}
