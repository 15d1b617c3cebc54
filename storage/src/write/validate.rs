//! The rules of Paimon's types that Arrow's types do not carry: NOT NULL, lengths and precisions.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanBufferBuilder, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowTimestampType, DataType as ArrowType, Decimal128Type, Float32Type, Float64Type, TimestampMicrosecondType,
    TimestampNanosecondType,
};

use crate::format::nested;
use crate::spec::{DataField, DataType, TypeKind};
use crate::{Error, ErrorKind, Result};

/// Checks a column's values, and returns them as they are stored: padded, and cut to the type's precision.
pub(crate) fn validate_column(array: &ArrayRef, field: &DataField) -> Result<ArrayRef> {
    Place { name: &field.name, data_type: &field.data_type, visible: None }.validate(array)
}

/// Java's releases disagree on how NaN and -0 compare, so as keys they could double or lose rows.
pub(super) fn validate_key(array: &ArrayRef, field: &DataField) -> Result<()> {
    let ambiguous = |value: f64| value.is_nan() || (value == 0.0 && value.is_sign_negative());
    let found = match array.data_type() {
        ArrowType::Float32 => array.as_primitive::<Float32Type>().values().iter().any(|&value| ambiguous(value.into())),
        ArrowType::Float64 => array.as_primitive::<Float64Type>().values().iter().any(|&value| ambiguous(value)),
        _ => false,
    };
    if found {
        return Err(Error::invalid(format!("primary key column `{}` cannot hold NaN or -0.0", field.name)));
    }
    Ok(())
}

/// A column, or a field inside one.
struct Place<'a> {
    name: &'a str,
    data_type: &'a DataType,
    /// The slots that no NULL parent hides. Hidden ones may hold anything.
    visible: Option<&'a NullBuffer>,
}

impl Place<'_> {
    fn validate(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let present = NullBuffer::union(self.visible, array.nulls());
        let hidden = self.visible.map_or(0, NullBuffer::null_count);
        if !self.data_type.nullable && present.as_ref().is_some_and(|present| present.null_count() > hidden) {
            return Err(Error::invalid(format!("column `{}` is NOT NULL, but a value is NULL", self.name)));
        }
        let is_present = |row| present.as_ref().is_none_or(|present| present.is_valid(row));
        let nulls = array.nulls().cloned();
        let expected = self.data_type.to_arrow();
        Ok(match (&self.data_type.kind, &expected, array.data_type()) {
            (TypeKind::Array(_), _, ArrowType::List(_)) => {
                let list = array.as_list::<i32>();
                let (offsets, items) = self.items(list.offsets(), &[("element", list.values())], present.as_ref())?;
                nested::collection(&expected, offsets, items, nulls)?
            }
            (TypeKind::Map(..) | TypeKind::Multiset(_), _, ArrowType::Map(..)) => {
                let map = array.as_map();
                let entries = [("key", map.keys()), ("value", map.values())];
                let (offsets, items) = self.items(map.offsets(), &entries, present.as_ref())?;
                nested::collection(&expected, offsets, items, nulls)?
            }
            (TypeKind::Row(fields), _, ArrowType::Struct(given)) if given.len() == fields.len() => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let columns =
                    columns.map(|(field, array)| self.child(&field.name, &field.data_type, present.as_ref(), array));
                Arc::new(nested::row(&expected, array.len(), columns.collect::<Result<_>>()?, nulls)?)
            }
            (kind, expected, given) if expected != given => {
                return Err(Error::invalid(format!(
                    "column `{}` is {kind}, and cannot take {given} values",
                    self.name
                )));
            }
            (&TypeKind::VarChar(length @ ..TypeKind::MAX_LENGTH), ..) => self.text(array, length, false, is_present)?,
            (&TypeKind::Char(length), ..) => self.text(array, length, true, is_present)?,
            (&TypeKind::VarBinary(length @ ..TypeKind::MAX_LENGTH), ..) => {
                self.bytes(array, length, false, is_present)?
            }
            (&TypeKind::Binary(length), ..) => self.bytes(array, length, true, is_present)?,
            (&TypeKind::Decimal { precision, .. }, ..) => {
                let (decimals, limit) = (array.as_primitive::<Decimal128Type>(), 10u128.pow(precision.into()));
                let mut values = decimals.values().iter().enumerate();
                if let Some((row, _)) = values.find(|&(row, value)| value.unsigned_abs() >= limit && is_present(row)) {
                    let digits = decimals.value(row).unsigned_abs().ilog10() + 1;
                    return Err(self.too_long(digits as usize, "digits"));
                }
                array.clone()
            }
            (&TypeKind::Timestamp(precision) | &TypeKind::TimestampLtz(precision), ..) => match precision {
                ..=5 => drop_digits::<TimestampMicrosecondType>(array, 6 - precision),
                7 | 8 => drop_digits::<TimestampNanosecondType>(array, 9 - precision),
                _ => array.clone(),
            },
            _ => array.clone(),
        })
    }

    fn child(
        &self,
        name: &str,
        data_type: &DataType,
        visible: Option<&NullBuffer>,
        array: &ArrayRef,
    ) -> Result<ArrayRef> {
        Place { name: &format!("{}.{name}", self.name), data_type, visible }.validate(array)
    }

    /// The items that some collections span, with offsets from zero.
    fn items(
        &self,
        offsets: &OffsetBuffer<i32>,
        items: &[(&str, &ArrayRef)],
        present: Option<&NullBuffer>,
    ) -> Result<(OffsetBuffer<i32>, Vec<ArrayRef>)> {
        let (first, count) = (offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize);
        let visible = present.map(|present| {
            let mut visible = BooleanBufferBuilder::new(count);
            offsets.lengths().zip(present).for_each(|(length, present)| visible.append_n(length, present));
            NullBuffer::new(visible.finish())
        });
        let items = items.iter().zip(nested::item_types(&self.data_type.kind));
        let items =
            items.map(|((name, array), item)| self.child(name, &item, visible.as_ref(), &array.slice(first, count)));
        Ok((OffsetBuffer::from_lengths(offsets.lengths()), items.collect::<Result<_>>()?))
    }

    /// As in Spark, only spaces may be cut off, and CHAR is padded with them.
    fn text(&self, array: &ArrayRef, length: u32, pad: bool, is_present: impl Fn(usize) -> bool) -> Result<ArrayRef> {
        let (strings, length) = (array.as_string::<i32>(), length as usize);
        let fits = |size| size == length || (size < length && !pad);
        if strings.offsets().lengths().all(fits) && (!pad || strings.is_ascii()) {
            return Ok(array.clone());
        }
        self.check_padded_size(array, if pad { length } else { 0 })?;
        let fit = |row| {
            let text = strings.value(row);
            match text.char_indices().nth(length) {
                Some((end, _)) if text[end..].bytes().all(|byte| byte == b' ') => Ok(Cow::Borrowed(&text[..end])),
                Some(_) => Err(self.too_long(text.chars().count(), "characters")),
                None if pad => Ok(Cow::Owned(text.to_owned() + &" ".repeat(length - text.chars().count()))),
                None => Ok(Cow::Borrowed(text)),
            }
        };
        let keep_hidden = |row| strings.is_valid(row).then_some(Ok(Cow::Borrowed("")));
        let fitted = (0..array.len()).map(|row| if is_present(row) { Some(fit(row)) } else { keep_hidden(row) });
        Ok(Arc::new(fitted.map(Option::transpose).collect::<Result<StringArray>>()?))
    }

    /// BINARY is padded with zeros.
    fn bytes(&self, array: &ArrayRef, length: u32, pad: bool, is_present: impl Fn(usize) -> bool) -> Result<ArrayRef> {
        let (values, length) = (array.as_binary::<i32>(), length as usize);
        let sizes = || values.offsets().lengths().enumerate().filter(|&(row, _)| is_present(row)).map(|(_, size)| size);
        if let Some(size) = sizes().find(|&size| size > length) {
            return Err(self.too_long(size, "bytes"));
        }
        if !pad || sizes().all(|size| size == length) {
            return Ok(array.clone());
        }
        self.check_padded_size(array, length)?;
        let padded = |value: &[u8]| value.iter().copied().chain(std::iter::repeat(0)).take(length).collect::<Vec<_>>();
        Ok(Arc::new(values.iter().map(|value| value.map(padded)).collect::<BinaryArray>()))
    }

    /// An Arrow array holds less than 2 GiB.
    fn check_padded_size(&self, array: &ArrayRef, length: usize) -> Result<()> {
        if super::array_bytes(array) + (array.len() - array.null_count()) * length < i32::MAX as usize {
            return Ok(());
        }
        let (name, kind) = (self.name, &self.data_type.kind);
        let message = format!("padding one batch of column `{name}` to {kind} would take more than 2 GiB");
        Err(Error::new(ErrorKind::ResourceExhausted, message))
    }

    fn too_long(&self, size: usize, unit: &str) -> Error {
        Error::invalid(format!("column `{}` is {}, but a value has {size} {unit}", self.name, self.data_type.kind))
    }
}

fn drop_digits<T: ArrowTimestampType>(array: &ArrayRef, digits: u8) -> ArrayRef {
    let unit = 10i64.pow(digits.into());
    let cut = array.as_primitive::<T>().unary::<_, T>(|time| time.saturating_sub(time.rem_euclid(unit)));
    Arc::new(cut.with_data_type(array.data_type().clone()))
}
