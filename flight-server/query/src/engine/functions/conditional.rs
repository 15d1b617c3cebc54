//! Functions that choose among their arguments.

use arrow::array::{ArrayRef, BooleanArray, make_comparator};
use arrow::compute::SortOptions;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;

use super::call::check_order;
use super::{Call, Function};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::rows::{Value, ok};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("coalesce", "value, ...", coalesce),
    Function("nvl ifnull", "value, fallback", coalesce),
    Function("if", "condition, then, otherwise", |b, mut c| {
        let [condition, then, otherwise] = c.take()?;
        b.case(vec![(condition, then)], Some(otherwise))
    }),
    Function("nvl2", "value, if_present, if_null", |b, mut c| {
        let [value, then, otherwise] = c.take()?;
        b.case(vec![(Typed::boolean(value.expr.is_not_null()), then)], Some(otherwise))
    }),
    Function("nullif", "value, other", |b, mut c| {
        let [value, other] = c.take()?;
        let copy = b.copy(&value)?;
        let equal = b.compare(copy, Operator::Eq, other)?;
        b.case(vec![(equal, Typed::null(&value.data_type)?)], Some(value))
    }),
    Function("nanvl", "number, fallback", |b, mut c| {
        let single = c.type_of(0) == DataType::Float32 && c.type_of(1) == DataType::Float32;
        c = c.cast(b, &[if single { DataType::Float32 } else { DataType::Float64 }])?;
        let [value, fallback] = c.take()?;
        let copy = b.copy(&value)?;
        let is_nan = super::call(b, "isnan", vec![copy])?;
        b.case(vec![(is_nan, fallback)], Some(value))
    }),
    Function("isnull", "value", |_, mut c| Ok(Typed::boolean(c.one()?.expr.is_null()))),
    Function("isnotnull", "value", |_, mut c| Ok(Typed::boolean(c.one()?.expr.is_not_null()))),
    Function("equal_null", "left, right", |b, mut c| {
        c.take().and_then(|[left, right]| b.compare(left, Operator::IsNotDistinctFrom, right))
    }),
    Function("greatest", "value, value, ...", |b, c| extreme(b, c, true)),
    Function("least", "value, value, ...", |b, c| extreme(b, c, false)),
    Function("elt", "position, value, ...", elt),
];

fn coalesce(binder: &mut Binder, call: Call) -> Result<Typed> {
    let (mut arguments, _) = binder.unify(call.arguments)?;
    if arguments.len() == 1 {
        return Ok(arguments.remove(0));
    }
    let last = arguments.pop();
    let branches =
        arguments.into_iter().map(|value| Ok((Typed::boolean(binder.copy(&value)?.expr.is_not_null()), value)));
    let branches = branches.collect::<Result<_>>()?;
    binder.case(branches, last)
}

/// Skips NULLs.
fn extreme(binder: &mut Binder, mut call: Call, largest: bool) -> Result<Typed> {
    let (arguments, data_type) = binder.unify(std::mem::take(&mut call.arguments))?;
    check_order(&data_type)?;
    if data_type.is_null() {
        return Typed::null(&data_type);
    }
    let span = arguments[0].span;
    let best = call.with(arguments).arrays(data_type, move |arrays| {
        arrays[1..].iter().try_fold(arrays[0].clone(), |best, next| -> Result<ArrayRef> {
            let compare = make_comparator(next, &best, SortOptions::default())?;
            let wins = |row| if largest { compare(row, row).is_gt() } else { compare(row, row).is_lt() };
            let better = |row| next.is_valid(row) && (best.is_null(row) || wins(row));
            let mask = BooleanArray::new(arrow::buffer::BooleanBuffer::collect_bool(best.len(), better), None);
            Ok(zip(&mask, next, &best)?)
        })
    })?;
    Ok(Typed { span, ..best })
}

fn elt(binder: &mut Binder, call: Call) -> Result<Typed> {
    let binary = call.arguments[1..].iter().all(|value| value.data_type == DataType::Binary);
    let result = if binary { DataType::Binary } else { DataType::Utf8 };
    call.rows_with_nulls(binder, &[DataType::Int32, result.clone()], result, move |r| {
        match usize::try_from(r.int(0)).ok().filter(|position| (1..r.width()).contains(position)) {
            _ if r.is_null(0) => Ok(Value::Null),
            None => Err(Error::invalid(format!(
                "The index {} is out of bounds: elt has {} values",
                r.int(0),
                r.width() - 1
            ))),
            Some(position) if r.is_null(position) => Ok(Value::Null),
            Some(position) if binary => ok(r.bytes(position)),
            Some(position) => ok(r.text(position)),
        }
    })
}

/// `decode(value, search, result, ..., [default])`, in which NULL equals NULL.
pub(super) fn decode(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    let value = call.arguments.remove(0);
    let default = if call.len().is_multiple_of(2) { None } else { call.arguments.pop() };
    let mut branches = Vec::new();
    for (search, result) in super::general::pairs(call.arguments)? {
        let copy = binder.copy(&value)?;
        branches.push((binder.compare(copy, Operator::IsNotDistinctFrom, search)?, result));
    }
    binder.case(branches, Some(default.map_or_else(|| Typed::null(&DataType::Utf8), Ok)?))
}
