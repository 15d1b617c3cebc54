//! From whatever Arrow type a format library chose to the canonical one.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType as ArrowType;

use super::{nested, temporal};
use crate::spec::{DataType, TypeKind};
use crate::{Error, Result};

/// Gives a decoded column the Arrow type of `written_as`, the Paimon type it has in its file. No value changes.
pub fn conform(array: ArrayRef, written_as: &DataType) -> Result<ArrayRef> {
    let target = written_as.to_arrow();
    let source = array.data_type();
    if *source == target {
        return Ok(array);
    }
    match (source, &written_as.kind) {
        (ArrowType::List(_), TypeKind::Array(element)) => {
            nested::list(array.as_list(), &target, |values| conform(values, element))
        }
        (_, TypeKind::Multiset(element)) => nested::map(&array, &target, |keys| conform(keys, element), Ok),
        (_, TypeKind::Map(key, value)) => {
            nested::map(&array, &target, |keys| conform(keys, key), |values| conform(values, value))
        }
        (ArrowType::Struct(_), TypeKind::Row(fields)) => {
            let row = array.as_struct();
            let columns = fields.iter().map(|field| match row.column_by_name(&field.name) {
                Some(column) => conform(column.clone(), &field.data_type),
                None => Err(Error::corrupt(format!("the nested field '{}' is missing", field.name))),
            });
            nested::row(row, &target, columns.collect::<Result<_>>()?)
        }
        (ArrowType::Timestamp(..), TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_)) => {
            temporal::Ticks::of_timestamps(&array)?.into_timestamps(written_as)
        }
        _ if holds(source, &target) => {
            Ok(cast_with_options(&array, &target, &CastOptions { safe: false, ..CastOptions::default() })?)
        }
        _ => Err(nested::mismatch(&array, &target)),
    }
}

/// Whether `source` is another representation of the values of `target`.
fn holds(source: &ArrowType, target: &ArrowType) -> bool {
    use ArrowType::*;
    match (source, target) {
        (Dictionary(_, values), _) => **values == *target || holds(values, target),
        (Int32, Date32 | Time32(_)) | (Time32(_) | Time64(_), Time32(_)) | (FixedSizeBinary(_), Binary) => true,
        (Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView, Utf8 | Binary) => true,
        (_, Decimal128(..)) => source.is_decimal(),
        _ => source.is_integer() && target.is_integer(),
    }
}
