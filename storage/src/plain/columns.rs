//! Matching a table's columns to those that one of its files has.

use arrow::datatypes::{DataType as ArrowType, FieldRef, Fields};

use crate::names::find_name;
use crate::spec::{DataField, DataType, TableSchema, TypeKind};
use crate::{Error, Result};

/// The table's columns that are `stored`, under their names and types in the file, and its partition keys.
pub(super) fn as_written(table: &TableSchema, stored: &Fields) -> Result<Vec<DataField>> {
    let (keys, columns): (Vec<_>, Vec<_>) =
        table.fields.iter().cloned().partition(|field| table.partition_keys.contains(&field.name));
    // Hive used to name ORC's columns `_col0`, `_col1` and so on.
    let is_unnamed = stored.iter().enumerate().all(|(position, field)| *field.name() == format!("_col{position}"));
    let mut fields = match is_unnamed {
        true => columns.iter().zip(stored).map(|(wanted, stored)| field(wanted, stored)).collect::<Result<_>>()?,
        false => by_name(&columns, stored)?,
    };
    fields.extend(keys);
    Ok(fields)
}

fn by_name(wanted: &[DataField], stored: &Fields) -> Result<Vec<DataField>> {
    let mut fields = Vec::new();
    for wanted in wanted {
        if let Some(position) = find_name(&wanted.name, stored.iter().map(|field| field.name().as_str()))? {
            fields.push(field(wanted, &stored[position])?);
        }
    }
    Ok(fields)
}

fn field(wanted: &DataField, stored: &FieldRef) -> Result<DataField> {
    let data_type = written_type(&wanted.data_type, stored.data_type());
    Ok(DataField::new(
        wanted.id,
        stored.name(),
        data_type.map_err(|error| error.context(format!("column `{}`", wanted.name)))?,
    ))
}

/// The type to decode `stored` values as. Only a conversion that keeps every value may follow.
fn written_type(wanted: &DataType, stored: &ArrowType) -> Result<DataType> {
    use {ArrowType as Stored, TypeKind::*};
    let is_integer = |kind: &TypeKind| matches!(kind, TinyInt | SmallInt | Int | BigInt);
    let integer = match stored {
        Stored::Int8 => Some((TinyInt, 3)),
        Stored::Int16 | Stored::UInt8 => Some((SmallInt, 5)),
        Stored::Int32 | Stored::UInt16 => Some((Int, 10)),
        Stored::Int64 | Stored::UInt32 => Some((BigInt, 19)),
        _ => None,
    };
    let width = |kind: &TypeKind| DataType::nullable(kind.clone()).to_arrow().primitive_width();
    Ok(DataType::nullable(match (&wanted.kind, stored, integer) {
        // Hive puts small integers in Parquet's INT32 without saying so. Decoding checks that they fit.
        (kind, _, Some((stored, _))) if is_integer(kind) && width(&stored) > width(kind) => kind.clone(),
        (kind, _, Some((stored, _))) if is_integer(kind) || *kind == TypeKind::STRING => stored,
        (Double, _, Some((stored, ..=10))) => stored,
        (&Decimal { precision, scale }, _, Some((stored, digits))) if precision - scale >= digits => stored,
        (Boolean, Stored::Boolean, _) => Boolean,
        (Float | Double, Stored::Float32, _) => Float,
        (Double, Stored::Float64, _) => Double,
        (&Decimal { precision, scale }, &Stored::Decimal128(digits, places @ 0..), _)
            if scale >= places as u8 && precision - scale >= digits.saturating_sub(places as u8) =>
        {
            Decimal { precision: digits, scale: places as u8 }
        }
        (Char(_) | VarChar(_), Stored::Utf8 | Stored::Binary, _) => TypeKind::STRING,
        (VarBinary(_), Stored::Utf8, _) => TypeKind::STRING,
        (VarBinary(_), Stored::Binary | Stored::FixedSizeBinary(_), _) => TypeKind::BYTES,
        (Date, Stored::Date32, _) => Date,
        (kind @ (Timestamp(_) | TimestampLtz(_)), Stored::Timestamp(..), _) => kind.clone(),
        (Array(element), Stored::List(stored), _) => Array(written_type(element, stored.data_type())?.into()),
        (Map(key, value), Stored::Map(entry, _), _) => match entry.data_type() {
            Stored::Struct(pair) if pair.len() == 2 => {
                Map(written_type(key, pair[0].data_type())?.into(), written_type(value, pair[1].data_type())?.into())
            }
            _ => return Err(Error::corrupt("a map has no values")),
        },
        (Row(fields), Stored::Struct(stored), _) => Row(by_name(fields, stored)?),
        (kind, ..) => return Err(Error::unsupported(format!("reading stored {stored} as {kind} is not supported"))),
    }))
}
