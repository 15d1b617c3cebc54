//! Dates and timestamps to and from text.

use arrow::datatypes::DataType::{self, Date32, Int64, Utf8};

use super::datetime::{MICROS, micros, now, ticks};
use super::{Call, Function};
use crate::Result;
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::cast::CastMode;
use crate::engine::kernels::moment::{Moment, is_instant};
use crate::engine::kernels::rows::ok;
use crate::engine::kernels::time_pattern::TimePattern;
use crate::engine::types::{self, TIMESTAMP_NTZ};

const STANDARD: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Function] = &[
    Function("date_format", "timestamp, pattern", |b, c| {
        let (zone, pattern) = (b.context.zone.clone(), c.compiled(1, TimePattern::for_formatting)?);
        c.rows(b, &[types::timestamp(), Utf8], Utf8, move |r| ok(pattern.of(r)?.format(r.moment(0), &zone)?))
    }),
    Function("from_unixtime", "seconds, [pattern]", |b, c| {
        let c = c.or(1, STANDARD);
        let (zone, pattern) = (b.context.zone.clone(), c.compiled(1, TimePattern::for_formatting)?);
        c.rows(b, &[Int64, Utf8], Utf8, move |r| {
            ok(pattern.of(r)?.format(Moment::from_ticks(r.int(0).wrapping_mul(MICROS), MICROS), &zone)?)
        })
    }),
    Function("to_date", "value, [pattern]", |b, mut c| match c.len() {
        2 if c.type_of(0) != Date32 => {
            parse(b, c, &types::timestamp(), CastMode::Strict).and_then(|time| b.cast(time, &Date32))
        }
        _ => b.implicit(c.arguments.swap_remove(0), &Date32),
    }),
    Function("to_timestamp to_timestamp_ltz", "value, [pattern]", |b, c| {
        parse(b, c, &types::timestamp(), CastMode::Strict)
    }),
    Function("to_timestamp_ntz", "value, [pattern]", |b, c| parse(b, c, &TIMESTAMP_NTZ, CastMode::Strict)),
    Function("try_to_timestamp", "value, [pattern]", |b, c| parse(b, c, &types::timestamp(), CastMode::Try)),
    Function("unix_timestamp", "[value], [pattern]", |b, c| match c.len() {
        0 => ticks(b, c.with([now(b)]), 1),
        _ => super::call(b, "to_unix_timestamp", c.arguments),
    }),
    Function("to_unix_timestamp", "value, [pattern]", |b, mut c| {
        let time = match c.type_of(0) {
            DataType::Timestamp(..) => c.arguments.swap_remove(0),
            _ => parse(b, c.or(1, STANDARD), &types::timestamp(), CastMode::Strict)?,
        };
        // Spark divides, so a time before 1970 rounds up.
        let micros = super::call(b, "unix_micros", vec![time])?;
        b.integer_divide(micros, Typed::literal(MICROS))
    }),
];

/// A cast, unless there is text and a pattern to read it by.
fn parse(binder: &mut Binder, mut call: Call, to: &DataType, mode: CastMode) -> Result<Typed> {
    if call.len() == 1 || matches!(call.type_of(0), Date32 | DataType::Timestamp(..)) {
        return binder.cast_as(call.arguments.swap_remove(0), to, mode);
    }
    let (zone, pattern) =
        (is_instant(to).then(|| binder.context.zone.clone()), call.compiled(1, TimePattern::for_parsing)?);
    let parsed = Call { name: "parse_time", ..call }
        .rows(binder, &[Utf8], to.clone(), move |r| micros(Some(pattern.of(r)?.parse(r.text(0), zone.as_ref())?)))?;
    Ok(if mode == CastMode::Try { parsed.lenient() } else { parsed })
}
