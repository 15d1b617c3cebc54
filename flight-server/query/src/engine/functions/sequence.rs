//! `sequence`, of integers, dates or timestamps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Date32, Int32, Int64};
use arrow::datatypes::{Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};

use super::Call;
use super::call::expected;
use super::datetime::zone_of;
use super::time_arithmetic::{shift, stored};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::check_size;
use crate::engine::kernels::collection::lists;
use crate::engine::kernels::moment::moments;
use crate::engine::kernels::rows::reinterpret;
use crate::engine::types::{self, INTERVAL};
use crate::{Error, Result};

pub(super) fn sequence(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    let is_temporal = call.arguments[..2].iter().any(|bound| bound.data_type.is_temporal());
    let step = if is_temporal { call.arguments.split_off(2) } else { Vec::new() };
    let (bounds, element) = binder.unify(std::mem::take(&mut call.arguments))?;
    let result = types::list(element.clone());
    if element.is_integer() {
        return call.with(bounds).cast(binder, &[Int64])?.arrays(result, move |a| {
            let int = |argument: usize, row| a[argument].as_primitive::<Int64Type>().value(row);
            build(a, &element, &|row, out| integers(int(0, row), int(1, row), (a.len() == 3).then(|| int(2, row)), out))
        });
    }
    if !matches!(element, Date32 | DataType::Timestamp(..)) {
        return Err(expected("integers, dates or timestamps", &bounds[0]));
    }
    let (zone, wanted) = (zone_of(binder, &element), [element.clone(), element.clone(), INTERVAL]);
    call.with([bounds, step].concat()).cast(binder, &wanted)?.arrays(result, move |a| {
        let (starts, stops) = (moments(&a[0]), moments(&a[1]));
        build(a, &element, &|row, out| {
            let (Some(start), Some(stop)) = (starts[row], stops[row]) else { return Ok(()) };
            let one_day = IntervalMonthDayNano::new(0, if start <= stop { 1 } else { -1 }, 0);
            let step = a.get(2).map_or(one_day, |steps| steps.as_primitive::<IntervalMonthDayNanoType>().value(row));
            let days = f64::from(step.months) * 28.0 + f64::from(step.days) + step.nanoseconds as f64 / 864e11;
            if start != stop && (days == 0.0 || (days > 0.0) != (start < stop)) {
                return Err(never_ends());
            }
            if element == Date32 && step.months == 0 && step.days == 0 {
                return Err(Error::invalid("The step of a sequence of dates must be a day or more"));
            }
            check_count(out.len(), ((stop.seconds - start.seconds) as f64 / 86_400.0 / days) as usize)?;
            // Each is counted from the start, so that a short month does not pull later ones back.
            let nth = |n: i32| {
                let (months, days) = (step.months.checked_mul(n)?, step.days.checked_mul(n)?);
                shift(start, IntervalMonthDayNano::new(months, days, step.nanoseconds.checked_mul(n.into())?), &zone)
            };
            let within = (0..if start == stop { 1 } else { i32::MAX }).map_while(nth);
            let within = within.take_while(|time| if days > 0.0 { *time <= stop } else { *time >= stop });
            out.extend(within.filter_map(|time| stored(time, &element)));
            check_count(out.len(), 0)
        })
    })
}

fn never_ends() -> Error {
    Error::invalid("The step of a sequence must lead from its start to its stop")
}

fn check_count(held: usize, more: usize) -> Result<()> {
    check_size(held.saturating_add(more).saturating_mul(size_of::<i64>()))
}

fn integers(start: i64, stop: i64, step: Option<i64>, out: &mut Vec<i64>) -> Result<()> {
    let (distance, step) = (i128::from(stop) - i128::from(start), step.unwrap_or(if start <= stop { 1 } else { -1 }));
    if distance != 0 && distance.signum() != step.signum().into() {
        return Err(never_ends());
    }
    let steps = distance.checked_div(step.into()).unwrap_or(0);
    check_count(out.len(), steps.try_into().unwrap_or(usize::MAX))?;
    out.extend((0..=steps as i64).map(|n| start.wrapping_add(n.wrapping_mul(step))));
    Ok(())
}

fn build(
    arguments: &[ArrayRef],
    element: &DataType,
    fill: &dyn Fn(usize, &mut Vec<i64>) -> Result<()>,
) -> Result<ArrayRef> {
    let rows = arguments[0].len();
    let (mut values, mut offsets, mut valid) = (Vec::new(), vec![0], NullBufferBuilder::new(rows));
    for row in 0..rows {
        let is_known = arguments.iter().all(|argument| argument.is_valid(row));
        if is_known {
            fill(row, &mut values)?;
        }
        valid.append(is_known);
        offsets.push(values.len() as i32);
    }
    let values: ArrayRef = Arc::new(Int64Array::from(values));
    let values = match element {
        Date32 => reinterpret(&cast(&values, &Int32)?, element)?,
        DataType::Timestamp(..) => reinterpret(&values, element)?,
        _ => cast(&values, element)?,
    };
    lists(OffsetBuffer::new(offsets.into()), values, valid.finish())
}
