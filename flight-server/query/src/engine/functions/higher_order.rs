//! Functions that take a lambda. Its body runs on all elements of a batch at once.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType::{self, Boolean, Int32};
use arrow::datatypes::Int32Type;

use super::array::{self, aligned};
use super::{Call, Function, map};
use crate::engine::bind::{Binder, Lambda, Typed, kernel};
use crate::engine::kernels::collection::{assemble_maps, field, lists, map_entries};
use crate::engine::kernels::items::{Items, Picks, compact, gather};
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("transform", "array, (element[,index]) -> value", |b, mut c| {
        let lambda = on_elements(b, &mut c, None, true)?;
        let result = types::list(lambda.result.clone());
        Ok(apply(c, lambda, result, transform))
    }),
    Function("filter", "array, (element[,index]) -> condition", |b, mut c| {
        let (lambda, result) = (on_elements(b, &mut c, Some(&Boolean), true)?, c.type_of(0));
        Ok(apply(c, lambda, result, |lambda, a, captured| {
            each_element(lambda, &a[0], captured).and_then(|(arrays, tests)| kept(arrays, &tests))
        }))
    }),
    Function("exists", "array, element -> condition", |b, c| quantify(b, c, true)),
    Function("forall", "array, element -> condition", |b, c| quantify(b, c, false)),
    Function("aggregate reduce", "array, start, (total,element) -> total, [total -> result]", aggregate),
    Function("zip_with", "left, right, (left,right) -> value", |b, mut c| {
        let variables = [c.element(0)?, c.element(1)?];
        let lambda = b.lambda(&c.lambdas[0], &variables, None)?;
        let result = types::list(lambda.result.clone());
        Ok(apply(c, lambda, result, |lambda, a, captured| {
            let sides = aligned(a)?;
            let (left, right) = (sides[0].as_list::<i32>(), sides[1].as_list::<i32>());
            let values = lambda.call(&[left.values().clone(), right.values().clone()], captured, &owners(left))?;
            lists(left.offsets().clone(), values, left.nulls().cloned())
        }))
    }),
    Function("array_sort", "array, [(left,right) -> order]", |b, mut c| {
        let element = c.element(0)?;
        let Some(comparator) = c.lambdas.first() else { return array::sort(c, false, true) };
        let (lambda, result) = (b.lambda(comparator, &[element.clone(), element], Some(&Int32))?, c.type_of(0));
        Ok(apply(c, lambda, result, |lambda, a, captured| sort(lambda, compact(&a[0])?, captured)))
    }),
    Function("map_filter", "map, (key,value) -> condition", |b, mut c| {
        let (lambda, result) = (on_entries(b, &mut c, Some(&Boolean))?.0, c.type_of(0));
        Ok(apply(c, lambda, result, |lambda, a, captured| {
            let entries = each_entry(lambda, &a[0], captured).and_then(|(entries, tests)| kept(entries, &tests))?;
            let entries = entries.as_list::<i32>();
            assemble_maps(entries.offsets().clone(), part(entries, 0), part(entries, 1), entries.nulls().cloned())
        }))
    }),
    Function("transform_keys", "map, (key,value) -> key", |b, mut c| {
        let (lambda, [_, value]) = on_entries(b, &mut c, None)?;
        let result = map::map_type(lambda.result.clone(), value)?;
        Ok(apply(c, lambda, result, |lambda, a, captured| {
            each_entry(lambda, &a[0], captured).and_then(|(entries, keys)| map::like(&entries, keys, part(&entries, 1)))
        }))
    }),
    Function("transform_values", "map, (key,value) -> value", |b, mut c| {
        let (lambda, [key, _]) = on_entries(b, &mut c, None)?;
        let result = types::map(key, lambda.result.clone());
        Ok(apply(c, lambda, result, |lambda, a, captured| {
            let (entries, values) = each_entry(lambda, &a[0], captured)?;
            assemble_maps(entries.offsets().clone(), part(&entries, 0), values, entries.nulls().cloned())
        }))
    }),
    Function("map_zip_with", "left, right, (key,left,right) -> value", map_zip_with),
];

/// Takes the lambda, the call's arguments, and the values that the lambda reads from outside.
type Body = fn(&Lambda, &[ArrayRef], &[ArrayRef]) -> Result<ArrayRef>;

fn apply(call: Call, mut lambda: Lambda, result: DataType, body: Body) -> Typed {
    let (count, arguments) = (call.len(), [call.arguments, std::mem::take(&mut lambda.captured)].concat());
    kernel(format!("{}[{lambda}]", call.name), arguments, result, move |a| body(&lambda, &a[..count], &a[count..]))
}

fn on_elements(binder: &mut Binder, call: &mut Call, result: Option<&DataType>, indexed: bool) -> Result<Lambda> {
    let variables = [call.element(0)?, Int32];
    let count = if indexed && call.lambdas[0].params.len() == 2 { 2 } else { 1 };
    binder.lambda(&call.lambdas[0], &variables[..count], result)
}

fn on_entries(binder: &mut Binder, call: &mut Call, result: Option<&DataType>) -> Result<(Lambda, [DataType; 2])> {
    let variables: [DataType; 2] = call.entry(0)?.into();
    Ok((binder.lambda(&call.lambdas[0], &variables, result)?, variables))
}

/// The row of each element.
fn owners(arrays: &ListArray) -> UInt32Array {
    let rows = arrays.offsets().lengths().enumerate().flat_map(|(row, length)| std::iter::repeat_n(row as u32, length));
    rows.collect::<Vec<_>>().into()
}

fn part(entries: &ListArray, side: usize) -> ArrayRef {
    entries.values().as_struct().column(side).clone()
}

/// The arrays, and the lambda's value for each of their elements.
fn each_element(lambda: &Lambda, arrays: &ArrayRef, captured: &[ArrayRef]) -> Result<(ListArray, ArrayRef)> {
    let arrays = compact(arrays)?;
    let mut variables = vec![arrays.values().clone()];
    if lambda.variables() == 2 {
        let indices: Vec<i32> = arrays.offsets().lengths().flat_map(|length| 0..length as i32).collect();
        variables.push(Arc::new(Int32Array::from(indices)));
    }
    let values = lambda.call(&variables, captured, &owners(&arrays))?;
    Ok((arrays, values))
}

fn each_entry(lambda: &Lambda, maps: &ArrayRef, captured: &[ArrayRef]) -> Result<(ListArray, ArrayRef)> {
    let entries = compact(&map_entries(maps)?)?;
    let values = lambda.call(&[part(&entries, 0), part(&entries, 1)], captured, &owners(&entries))?;
    Ok((entries, values))
}

fn kept(arrays: ListArray, tests: &ArrayRef) -> Result<ArrayRef> {
    let (arguments, tests) = ([Arc::new(arrays) as ArrayRef], tests.as_boolean());
    let items = Items::new(&arguments, 1)?;
    items.arrays(&mut |row, picks| {
        picks.extend(items.of(0, row).filter(|&item| tests.is_valid(item) && tests.value(item)).map(Some));
        Ok(!items.lacks([0], row))
    })
}

/// `decisive` if any test is; otherwise NULL if any test is.
fn quantify(binder: &mut Binder, mut call: Call, decisive: bool) -> Result<Typed> {
    fn run<const DECISIVE: bool>(lambda: &Lambda, arguments: &[ArrayRef], captured: &[ArrayRef]) -> Result<ArrayRef> {
        let (arrays, tests) = each_element(lambda, &arguments[0], captured)?;
        let (tests, offsets) = (tests.as_boolean(), arrays.value_offsets());
        let answer = |row: usize| {
            let mut own = offsets[row] as usize..offsets[row + 1] as usize;
            let is_decided = own.clone().any(|i| tests.is_valid(i) && tests.value(i) == DECISIVE);
            (arrays.is_valid(row) && (is_decided || own.all(|i| tests.is_valid(i)))).then_some(is_decided == DECISIVE)
        };
        Ok(Arc::new((0..arrays.len()).map(answer).collect::<BooleanArray>()))
    }
    let lambda = on_elements(binder, &mut call, Some(&Boolean), false)?;
    Ok(apply(call, lambda, Boolean, if decisive { run::<true> } else { run::<false> }))
}

fn aggregate(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    let (element, total) = (call.element(0)?, call.type_of(1));
    let merge = binder.lambda(&call.lambdas[0], &[total.clone(), element], Some(&total))?;
    if types::common(&total, &merge.uncast).is_none_or(|common| common != total) {
        let (start, merged) = (types::name(&total), types::name(&merge.uncast));
        return Err(Error::invalid(format!("The lambda gives {merged}, so cast the start, which is {start}, to that")));
    }
    let finish =
        call.lambdas.get(1).map(|finish| binder.lambda(finish, std::slice::from_ref(&total), None)).transpose()?;
    // An array of the one total, or NULL for a NULL array, for which the last lambda must not run.
    let totals = apply(call, merge, types::list(total), |lambda, a, captured| {
        let totals = fold(lambda, a[0].as_list(), &a[1], captured)?;
        lists(OffsetBuffer::from_repeated_length(1, totals.len()), totals, a[0].nulls().cloned())
    });
    let Some(finish) = finish else { return super::call(binder, "get", vec![totals, Typed::literal(0)]) };
    let (call, result) =
        (Call { name: "finish", ..Call::default() }.with([totals]), types::list(finish.result.clone()));
    let results = apply(call, finish, result, transform);
    super::call(binder, "get", vec![results, Typed::literal(0)])
}

fn transform(lambda: &Lambda, arguments: &[ArrayRef], captured: &[ArrayRef]) -> Result<ArrayRef> {
    let (arrays, values) = each_element(lambda, &arguments[0], captured)?;
    lists(arrays.offsets().clone(), values, arrays.nulls().cloned())
}

/// Step n takes the nth element of every array that has one.
fn fold(lambda: &Lambda, arrays: &ListArray, start: &ArrayRef, captured: &[ArrayRef]) -> Result<ArrayRef> {
    let length = |row: usize| if arrays.is_valid(row) { arrays.value_length(row) } else { 0 };
    // With the longest arrays first, those still going are always a prefix.
    let mut order: Vec<u32> = (0..arrays.len() as u32).collect();
    order.sort_by_key(|&row| -length(row as usize));
    let rows = UInt32Array::from(order.clone());
    let (mut totals, mut finished, mut places) = (take(start, &rows, None)?, Vec::new(), vec![(0, 0); order.len()]);
    for step in 0.. {
        let going = order[..totals.len()].partition_point(|&row| length(row as usize) > step);
        if going < totals.len() {
            (going..totals.len()).for_each(|at| places[order[at] as usize] = (finished.len(), at));
            finished.push(totals.clone());
        }
        if going == 0 {
            break;
        }
        let positions = order[..going].iter().map(|&row| Some((arrays.value_offsets()[row as usize] + step) as usize));
        let elements = gather(arrays.values(), &positions.collect::<Picks>())?;
        totals = lambda.call(&[totals.slice(0, going), elements], captured, &rows.slice(0, going))?;
    }
    Ok(interleave(&finished.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?)
}

/// A stable merge sort, in which all merges of one width take their steps together.
fn sort(lambda: &Lambda, arrays: ListArray, captured: &[ArrayRef]) -> Result<ArrayRef> {
    struct Merge {
        row: u32,
        left: std::ops::Range<usize>,
        right: std::ops::Range<usize>,
        next: usize,
    }
    let mut order: Picks = (0..arrays.values().len()).map(Some).collect();
    let longest = arrays.offsets().lengths().max().unwrap_or(0);
    for width in std::iter::successors(Some(1), |width| Some(width * 2)).take_while(|width| *width < longest) {
        let (before, mut merges) = (order.clone(), Vec::new());
        for (row, bounds) in arrays.value_offsets().windows(2).enumerate() {
            let end = bounds[1] as usize;
            merges.extend((bounds[0] as usize..end.saturating_sub(width)).step_by(2 * width).map(|next| Merge {
                row: row as u32,
                left: next..next + width,
                right: next + width..end.min(next + 2 * width),
                next,
            }));
        }
        while !merges.is_empty() {
            let heads = |head: fn(&Merge) -> usize| {
                gather(arrays.values(), &merges.iter().map(|merge| before[head(merge)]).collect::<Picks>())
            };
            let rows = merges.iter().map(|merge| merge.row).collect();
            let answers =
                lambda.call(&[heads(|merge| merge.right.start)?, heads(|merge| merge.left.start)?], captured, &rows)?;
            if answers.null_count() > 0 {
                return Err(Error::invalid("The comparator of array_sort gave NULL"));
            }
            for (merge, answer) in merges.iter_mut().zip(answers.as_primitive::<Int32Type>().values()) {
                let first = if *answer < 0 { merge.right.next() } else { merge.left.next() };
                let is_over = merge.left.is_empty() || merge.right.is_empty();
                for source in
                    first.into_iter().chain(merge.left.clone().chain(merge.right.clone()).take_while(|_| is_over))
                {
                    order[merge.next] = before[source];
                    merge.next += 1;
                }
            }
            merges.retain(|merge| !merge.left.is_empty() && !merge.right.is_empty());
        }
    }
    lists(arrays.offsets().clone(), gather(arrays.values(), &order)?, arrays.nulls().cloned())
}

fn map_zip_with(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    let ((left_key, left), (right_key, right)) = (call.entry(0)?, call.entry(1)?);
    let key =
        types::common(&left_key, &right_key).ok_or_else(|| Error::invalid("The keys of the maps do not match"))?;
    let call = call.cast(binder, &[types::map(key.clone(), left.clone()), types::map(key.clone(), right.clone())])?;
    let lambda = binder.lambda(&call.lambdas[0], &[key.clone(), left, right], None)?;
    let result = types::map(key, lambda.result.clone());
    Ok(apply(call, lambda, result, |lambda, a, captured| {
        let entries = [compact(&map_entries(&a[0])?)?, compact(&map_entries(&a[1])?)?];
        let keys = [
            field(&(Arc::new(entries[0].clone()) as ArrayRef), 0)?,
            field(&(Arc::new(entries[1].clone()) as ArrayRef), 0)?,
        ];
        let items = Items::new(&keys, 2)?;
        let (key, left_count) = (items.keys()?, entries[0].values().len());
        let (mut lefts, mut rights) = (Picks::new(), Picks::new());
        let united = items.arrays(&mut |row, picks| {
            if items.lacks(0..2, row) {
                return Ok(false);
            }
            let mut places = HashMap::new();
            for item in items.of(0, row).chain(items.of(1, row)) {
                let place = *places.entry(key(item)).or_insert(picks.len());
                if place == picks.len() {
                    picks.push(Some(item));
                    lefts.push(Some(item).filter(|item| *item < left_count));
                    rights.push(None);
                }
                rights[place] = item.checked_sub(left_count);
            }
            Ok(true)
        })?;
        let united = united.as_list::<i32>();
        let variables =
            [united.values().clone(), gather(&part(&entries[0], 1), &lefts)?, gather(&part(&entries[1], 1), &rights)?];
        let values = lambda.call(&variables, captured, &owners(united))?;
        assemble_maps(united.offsets().clone(), united.values().clone(), values, united.nulls().cloned())
    }))
}
