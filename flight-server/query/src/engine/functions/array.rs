//! Functions of arrays.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StructArray, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{Field, Fields};

use super::call::{ANY, check_order, expected};
use super::{Call, Function, sequence};
use crate::engine::bind::{Binder, Typed, kernel};
use crate::engine::kernels::items::{Items, Picks, compact};
use crate::engine::kernels::rows::{Value, ok};
use crate::engine::kernels::{check_size, collection};
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("array", "...", |b, mut c| {
        let (elements, element) = b.unify(std::mem::take(&mut c.arguments))?;
        c.with(elements).arrays(types::list(element), |arrays| match arrays {
            [] => collection::lists(OffsetBuffer::new_zeroed(1), new_empty_array(&DataType::Null), None),
            _ => collection::make_array(arrays),
        })
    }),
    Function("sequence", "start, stop, [step]", sequence::sequence),
    Function("array_repeat", "value, count", |b, mut c| {
        let [value, count] = c.take()?;
        let single = super::call(b, "array", vec![value])?;
        choose(c.with([single, count]).cast(b, &[ANY, Int64])?, 1, None, |items, row, picks| {
            let count = items.int(1, row).max(0) as usize;
            items.check_count(picks.len().saturating_add(count))?;
            picks.extend(std::iter::repeat_n(Some(items.of(0, row).start), count));
            Ok(())
        })
    }),
    Function("size cardinality array_size", "collection", |_, c| match c.type_of(0) {
        DataType::Null => Typed::null(&Int32),
        DataType::List(_) | DataType::Map(..) => c.arrays(Int32, |a| Ok(collection::size(&a[0]))),
        _ => Err(expected("an array or a map", &c.arguments[0])),
    }),
    Function("element_at", "collection, index_or_key", |b, mut c| {
        c.take().and_then(|[value, index]| b.subscript(value, index, 1))
    }),
    Function("try_element_at", "collection, index_or_key", |b, mut c| match c.type_of(0) {
        DataType::Map(..) => c.take().and_then(|[value, key]| b.subscript(value, key, 1)),
        _ => element_or_null(b, c, 1),
    }),
    Function("get", "array, index", |b, c| element_or_null(b, c, 0)),
    Function("array_contains", "array, value", |b, c| {
        with_value(b, c, true)?.arrays(Boolean, |a| {
            let (items, found) = search(a)?;
            let has_null = |row| items.of(0, row).any(|item| items.is_null(item));
            let known = |(row, at): (usize, &Option<i64>)| at.map(|at| at > 0).filter(|found| *found || !has_null(row));
            Ok(Arc::new(found.iter().enumerate().map(known).collect::<BooleanArray>()))
        })
    }),
    Function("array_position", "array, value", |b, c| {
        with_value(b, c, true)?.arrays(Int64, |a| Ok(Arc::new(Int64Array::from(search(a)?.1))))
    }),
    Function("array_min", "array", |_, c| extreme(c, false)),
    Function("array_max", "array", |_, c| extreme(c, true)),
    Function("sort_array", "array, [ascending]", |_, mut c| match c.flag(1)? {
        Some(false) => sort(Call { name: "sort_array_down", ..c }, true, true),
        _ => sort(c, false, false),
    }),
    Function("shuffle", "array", |b, mut c| {
        c.element(0)?;
        // The random argument keeps the optimizer from computing it once.
        c.arguments.push(super::call(b, "rand", Vec::new())?);
        choose(c, 1, None, |items, row, picks| {
            let start = picks.len();
            picks.extend(items.of(0, row).map(Some));
            rand::seq::SliceRandom::shuffle(&mut picks[start..], &mut rand::rng());
            Ok(())
        })
    }),
    Function("slice", "array, start, length", |b, mut c| {
        c.element(0)?;
        choose(c.cast(b, &[ANY, Int64])?, 1, None, slice)
    }),
    Function("array_compact", "array", |_, mut c| {
        c.element(0)?;
        choose(c, 1, None, |items, row, picks| add(picks, items.of(0, row).filter(|&item| !items.is_null(item))))
    }),
    Function("array_remove", "array, value", |b, c| {
        choose(with_value(b, c, true)?, 2, None, |items, row, picks| {
            let key = items.keys()?;
            add(picks, items.of(0, row).filter(|&item| key(item) != key(items.of(1, row).start)))
        })
    }),
    Function("array_append", "array, value", |b, c| {
        choose(with_value(b, c, false)?, 2, Some(1), |items, row, picks| {
            add(picks, items.of(0, row).chain(items.of(1, row)))
        })
    }),
    Function("array_prepend", "array, value", |b, c| {
        choose(with_value(b, c, false)?, 2, Some(1), |items, row, picks| {
            add(picks, items.of(1, row).chain(items.of(0, row)))
        })
    }),
    Function("array_insert", "array, index, value", |b, mut c| {
        c.arguments.swap(1, 2);
        choose(with_value(b, c, false)?.cast(b, &[ANY, ANY, Int64])?, 2, Some(1), insert)
    }),
    Function("array_distinct", "array", |b, c| {
        set(b, c, |items, row, picks| distinct(items, picks, items.of(0, row), None))
    }),
    Function("array_union", "left, right", |b, c| {
        set(b, c, |items, row, picks| distinct(items, picks, items.of(0, row).chain(items.of(1, row)), None))
    }),
    Function("array_intersect", "left, right", |b, c| {
        set(b, c, |items, row, picks| distinct(items, picks, items.of(0, row), Some((row, true))))
    }),
    Function("array_except", "left, right", |b, c| {
        set(b, c, |items, row, picks| distinct(items, picks, items.of(0, row), Some((row, false))))
    }),
    Function("arrays_overlap", "left, right", |b, c| alike(b, c, true)?.arrays(Boolean, overlap)),
    Function("flatten", "arrays", flatten),
    Function("arrays_zip", "array, ...", zip),
    Function("array_join", "array, separator, [null_text]", |b, c| {
        c.rows(b, &[types::list(Utf8), Utf8], Utf8, |r| -> Result<Value> {
            let parts: Vec<_> =
                r.texts(0).filter_map(|text| text.or_else(|| (r.width() == 3).then(|| r.text(2)))).collect();
            check_size(parts.iter().map(|part| part.len() + r.text(1).len()).sum())?;
            ok(parts.join(r.text(1)))
        })
    }),
];

/// Appends the elements of a row's result.
type Choose = fn(&Items, usize, &mut Picks) -> Result<()>;

/// An array like the first argument, of elements of the first `pooled`. NULL if an argument is, but for
/// the one at `optional`.
fn choose(call: Call, pooled: usize, optional: Option<usize>, choose: Choose) -> Result<Typed> {
    let result = call.type_of(0);
    call.arrays(result, move |a| {
        let items = Items::new(a, pooled)?;
        items.arrays(&mut |row, picks| {
            if items.lacks((0..a.len()).filter(|&i| Some(i) != optional), row) {
                Ok(false)
            } else {
                choose(&items, row, picks).map(|()| true)
            }
        })
    })
}

fn add(picks: &mut Picks, items: impl Iterator<Item = usize>) -> Result<()> {
    picks.extend(items.map(Some));
    Ok(())
}

/// Brings an array's elements and the value after it to one type.
fn with_value(binder: &mut Binder, mut call: Call, compared: bool) -> Result<Call> {
    let common = types::common(&call.element(0)?, &call.type_of(1));
    let common = common.ok_or_else(|| expected("a value like the array's", &call.arguments[1]))?;
    if compared {
        check_order(&common)?;
    }
    call.cast(binder, &[types::list(common.clone()), common, ANY])
}

/// Brings arrays to one type.
fn alike(binder: &mut Binder, mut call: Call, compared: bool) -> Result<Call> {
    (0..call.len()).try_for_each(|position| call.element(position).map(drop))?;
    let (arguments, common) = binder.unify(std::mem::take(&mut call.arguments))?;
    if compared {
        check_order(&common)?;
    }
    Ok(call.with(arguments))
}

fn element_or_null(binder: &mut Binder, mut call: Call, first: i64) -> Result<Typed> {
    let element = call.element(0)?;
    call.cast(binder, &[ANY, Int64])?.arrays(element, move |a| collection::element(&a[0], &a[1], first, false))
}

/// For each row, where the value first is in the array, counted from 1, or else 0.
fn search(arguments: &[ArrayRef]) -> Result<(Items<'_>, Vec<Option<i64>>)> {
    let items = Items::new(arguments, 2)?;
    let found = {
        let key = items.keys()?;
        let position = |row| items.of(0, row).position(|item| key(item) == key(items.of(1, row).start));
        (0..items.rows())
            .map(|row| (!items.lacks(0..2, row)).then(|| position(row).map_or(0, |at| at as i64 + 1)))
            .collect()
    };
    Ok((items, found))
}

fn extreme(mut call: Call, largest: bool) -> Result<Typed> {
    let element = call.element(0)?;
    check_order(&element)?;
    call.arrays(element, move |a| {
        let items = Items::new(a, 1)?;
        let key = items.keys()?;
        let best = |row| {
            let present = items.of(0, row).filter(|&item| !items.is_null(item) && !items.lacks([0], row));
            if largest { present.rev().max_by_key(|&item| key(item)) } else { present.min_by_key(|&item| key(item)) }
        };
        items.take(&(0..items.rows()).map(best).collect::<Picks>())
    })
}

pub(super) fn sort(mut call: Call, descending: bool, nulls_last: bool) -> Result<Typed> {
    check_order(&call.element(0)?)?;
    let result = call.type_of(0);
    call.arrays(result, move |a| {
        let items = Items::new(a, 1)?;
        let key = items.keys()?;
        items.arrays(&mut |row, picks| {
            let mut order: Vec<usize> = items.of(0, row).filter(|_| !items.lacks([0], row)).collect();
            order.sort_by(|&a, &b| {
                let by_value = if descending { key(b).cmp(&key(a)) } else { key(a).cmp(&key(b)) };
                (nulls_last && items.is_null(a)).cmp(&(nulls_last && items.is_null(b))).then(by_value)
            });
            add(picks, order.into_iter()).map(|()| !items.lacks([0], row))
        })
    })
}

pub(super) fn reverse(call: Call) -> Result<Typed> {
    choose(call, 1, None, |items, row, picks| add(picks, items.of(0, row).rev()))
}

pub(super) fn concat(binder: &mut Binder, call: Call) -> Result<Typed> {
    let count = call.len();
    choose(alike(binder, call, false)?, count, None, |items, row, picks| {
        add(picks, (0..items.width()).flat_map(|argument| items.of(argument, row)))?;
        items.check_count(picks.len())
    })
}

fn slice(items: &Items, row: usize, picks: &mut Picks) -> Result<()> {
    let (all, start, length) = (items.of(0, row), items.int(1, row), items.int(2, row));
    if start == 0 || length < 0 {
        return Err(Error::invalid("A slice starts at 1 or from -1 at the end, and its length is not negative"));
    }
    let skipped = usize::try_from(if start < 0 { all.len() as i64 + start } else { start - 1 }).unwrap_or(usize::MAX);
    add(picks, all.skip(skipped).take(length as usize))
}

/// The value ends up at the index. NULLs fill the gap to an index beyond either end.
fn insert(items: &Items, row: usize, picks: &mut Picks) -> Result<()> {
    let (all, index) = (items.of(0, row), items.int(2, row));
    if index == 0 {
        return Err(Error::invalid("An index counts from 1, or from -1 at the end"));
    }
    let others = index.unsigned_abs() as usize - 1;
    items.check_count(picks.len().saturating_add(others))?;
    let (gap, value) = (std::iter::repeat_n(None, others.saturating_sub(all.len())), items.of(1, row).map(Some));
    let at = if index > 0 { all.start + others.min(all.len()) } else { all.end - others.min(all.len()) };
    picks.extend((all.start..at).map(Some));
    if index > 0 {
        picks.extend(gap.chain(value))
    } else {
        picks.extend(value.chain(gap))
    }
    add(picks, at..all.end)
}

fn set(binder: &mut Binder, call: Call, operation: Choose) -> Result<Typed> {
    let count = call.len();
    choose(alike(binder, call, true)?, count, None, operation)
}

/// The first of each value among `candidates`. With `test`, only those that are, or are not, in a row's second array.
fn distinct(
    items: &Items,
    picks: &mut Picks,
    candidates: impl Iterator<Item = usize>,
    test: Option<(usize, bool)>,
) -> Result<()> {
    let key = items.keys()?;
    let others: HashSet<_> = test.iter().flat_map(|(row, _)| items.of(1, *row)).map(key).collect();
    let mut seen = HashSet::new();
    let passes = |item| test.is_none_or(|(_, wanted)| others.contains(&key(item)) == wanted);
    add(picks, candidates.filter(|&item| passes(item) && seen.insert(key(item))))
}

/// NULL if only a NULL element could make them overlap.
fn overlap(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let items = Items::new(arguments, 2)?;
    let key = items.keys()?;
    let answer = |row| {
        let (left, right) = (items.of(0, row), items.of(1, row));
        let present: HashSet<_> = right.clone().filter(|&item| !items.is_null(item)).map(key).collect();
        let shares = left.clone().any(|item| present.contains(&key(item)));
        let is_sure =
            shares || left.is_empty() || right.is_empty() || !left.chain(right).any(|item| items.is_null(item));
        (is_sure && !items.lacks(0..2, row)).then_some(shares)
    };
    Ok(Arc::new((0..items.rows()).map(answer).collect::<BooleanArray>()))
}

/// NULL if any of the inner arrays is.
fn flatten(_: &mut Binder, mut call: Call) -> Result<Typed> {
    let inner = call.element(0)?;
    if !matches!(inner, DataType::List(_)) {
        return Err(expected("an array of arrays", &call.arguments[0]));
    }
    call.arrays(inner, |a| {
        let outer = compact(&a[0])?;
        let (inner, offsets) = (outer.values().as_list::<i32>(), outer.value_offsets());
        let is_whole =
            |row: usize| outer.is_valid(row) && (offsets[row]..offsets[row + 1]).all(|i| inner.is_valid(i as usize));
        let joined = OffsetBuffer::new(offsets.iter().map(|&i| inner.value_offsets()[i as usize]).collect());
        collection::lists(joined, inner.values().clone(), Some((0..outer.len()).map(is_whole).collect()))
    })
}

fn zip(_: &mut Binder, mut call: Call) -> Result<Typed> {
    let mut fields = Vec::new();
    for position in 0..call.len() {
        let name = call.labels.get(position).cloned().flatten().unwrap_or_else(|| position.to_string());
        fields.push(Field::new(name, call.element(position)?, true));
    }
    let fields = Fields::from(fields);
    let result = types::list(DataType::Struct(fields.clone()));
    Ok(kernel(format!("zip_as_{}", types::name(&result)), call.arguments, result, move |a| {
        let aligned = aligned(a)?;
        let (first, columns) =
            (aligned[0].as_list::<i32>(), aligned.iter().map(|side| side.as_list::<i32>().values().clone()));
        let rows = StructArray::try_new(fields.clone(), columns.collect(), None)?;
        collection::lists(first.offsets().clone(), Arc::new(rows), first.nulls().cloned())
    }))
}

/// The arrays, each filled up with NULLs to the length of its row's longest. All are NULL where one is.
pub(super) fn aligned(arrays: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let length = |row| {
        let mut lengths =
            arrays.iter().map(|array| array.is_valid(row).then(|| array.as_list::<i32>().value_length(row)));
        lengths.try_fold(0, |longest, length| Some(longest.max(length? as usize)))
    };
    let lengths: Vec<Option<usize>> = (0..arrays[0].len()).map(length).collect();
    let fill = |array: &ArrayRef| {
        let items = Items::new(std::slice::from_ref(array), 1)?;
        items.arrays(&mut |row, picks| {
            picks.extend(items.of(0, row).map(Some).chain(std::iter::repeat(None)).take(lengths[row].unwrap_or(0)));
            Ok(lengths[row].is_some())
        })
    };
    arrays.iter().map(fill).collect()
}
