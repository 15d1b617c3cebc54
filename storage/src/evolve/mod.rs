//! Reading old files under a newer schema.
//!
//! A column goes straight from the type in its file to the current one, with the results of Java's casts. Java
//! converts zoned timestamps in its JVM's zone; here that zone is UTC.

mod conform;
mod nested;
mod number;
mod parse;
mod rules;
mod strings;
mod temporal;
#[cfg(test)]
mod tests;
pub mod text;

use arrow::array::{ArrayRef, AsArray, new_null_array};

pub use conform::conform;
pub(crate) use parse::decimal as parse_decimal;
pub use rules::can_convert;
pub(crate) use temporal::out_of_range;

use crate::spec::{DataType, TypeKind};
use crate::{Error, Result};

/// Converts `array`, which has the Arrow type of `from`. Nested fields are matched by id, and new ones are NULL.
pub fn convert(array: ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    use TypeKind::*;
    let target = to.to_arrow();
    match (&from.kind, &to.kind) {
        (from, to) if from == to => Ok(array),
        (Array(from), Array(to)) => nested::list(array.as_list(), &target, |values| convert(values, from, to)),
        (Multiset(from), Multiset(to)) => nested::map(&array, &target, |keys| convert(keys, from, to), Ok),
        (Map(from_key, from_value), Map(to_key, to_value)) => nested::map(
            &array,
            &target,
            |keys| convert(keys, from_key, to_key),
            |values| convert(values, from_value, to_value),
        ),
        (Row(old_fields), Row(fields)) => {
            let row = array.as_struct();
            let columns = fields.iter().map(|field| match old_fields.iter().position(|old| old.id == field.id) {
                Some(at) => convert(row.column(at).clone(), &old_fields[at].data_type, &field.data_type),
                None => Ok(new_null_array(&field.data_type.to_arrow(), array.len())),
            });
            nested::row(row, &target, columns.collect::<Result<_>>()?)
        }
        (Char(_) | VarChar(_) | Binary(_) | VarBinary(_), Binary(_) | VarBinary(_)) => strings::to_binary(&array, to),
        (_, Char(_) | VarChar(_)) => strings::to_string(&array, from, to),
        (Char(_) | VarChar(_), _) => parse::from_string(array.as_string(), from, to),
        (Date | Time(_) | Timestamp(_) | TimestampLtz(_), _) | (_, Timestamp(_) | TimestampLtz(_)) => {
            temporal::convert(&array, from, to)
        }
        _ => number::convert(&array, from, to),
    }
}

fn no_conversion(from: &DataType, to: &DataType) -> Error {
    Error::unsupported(format!("a column written as {} cannot be read as {}", from.kind, to.kind))
}
