//! Functions of an integer's bits and digits.

use arrow::datatypes::DataType::{Boolean, Int8, Int32, Int64, Utf8};

use super::call::expected;
use super::{Call, Function};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::rows::{Row, Value, ok};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("shiftleft", "integer, bits", |b, c| shift(b, c, i32::wrapping_shl, i64::wrapping_shl)),
    Function("shiftright", "integer, bits", |b, c| shift(b, c, i32::wrapping_shr, i64::wrapping_shr)),
    Function("shiftrightunsigned", "integer, bits", |b, c| {
        shift(b, c, |n, by| (n as u32).wrapping_shr(by) as i32, |n, by| (n as u64).wrapping_shr(by) as i64)
    }),
    Function("bit_count", "integer", |b, mut c| {
        let value = c.one()?;
        if !value.data_type.is_integer() && !value.data_type.is_null() && value.data_type != Boolean {
            return Err(expected("an integer or a boolean", &value));
        }
        c.with([b.cast(value, &Int64)?]).rows(b, &[Int64], Int32, |r| ok(r.int(0).count_ones()))
    }),
    Function("bit_get getbit", "integer, position", |b, c| {
        let width = c.type_of(0).primitive_width().filter(|_| c.type_of(0).is_integer()).map_or(32, |bytes| 8 * bytes);
        c.or(2, width as i64).rows(b, &[Int64], Int8, |r| match r.int(1) {
            position if (0..r.int(2)).contains(&position) => ok(r.int(0) >> position & 1),
            position => Err(Error::invalid(format!("An integer of {} bits has no bit {position}", r.int(2)))),
        })
    }),
    Function("bin", "integer", |b, c| c.rows(b, &[Int64], Utf8, |r| ok(format!("{:b}", r.int(0))))),
    Function("conv", "digits, from_base, to_base", |b, c| c.rows(b, &[Utf8, Int32], Utf8, convert_base)),
];

fn shift(binder: &mut Binder, call: Call, int: fn(i32, u32) -> i32, long: fn(i64, u32) -> i64) -> Result<Typed> {
    if call.type_of(0) == Int64 {
        return call.rows(binder, &[Int64, Int32], Int64, move |r| ok(long(r.int(0), r.int(1) as u32)));
    }
    call.rows(binder, &[Int32], Int32, move |r| ok(int(r.int(0) as i32, r.int(1) as u32)))
}

/// Reads digits as far as they are valid, as an unsigned number of 64 bits. A negative target base asks for a sign.
fn convert_base<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    let (text, from, to) = (row.text(0).trim_matches(' '), row.int(1), row.int(2));
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.abs()) {
        return Ok(Value::Null);
    }
    let mut digits = text.strip_prefix('-').unwrap_or(text).chars().map_while(|c| c.to_digit(from as u32));
    let value = digits.try_fold(0u64, |value, digit| value.checked_mul(from as u64)?.checked_add(digit.into()));
    let value = value.ok_or_else(|| Error::invalid("Arithmetic overflow: the number has more than 64 bits"))? as i64;
    let (negative, base) = (text.starts_with('-'), to.unsigned_abs());
    let mut rest = match (to > 0, negative) {
        (true, true) if value < 0 => u64::MAX,
        (true, true) => value.wrapping_neg() as u64,
        (true, false) => value as u64,
        (false, _) => value.unsigned_abs(),
    };
    let mut reversed = Vec::new();
    while reversed.is_empty() || rest > 0 {
        reversed.extend(char::from_digit((rest % base) as u32, base as u32));
        rest /= base;
    }
    reversed.extend((to < 0 && (negative || value < 0)).then_some('-'));
    ok(reversed.iter().rev().map(char::to_ascii_uppercase).collect::<String>())
}
