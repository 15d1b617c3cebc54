//! Casts written as calls, structs, errors, and facts about the session.

use std::sync::Arc;

use arrow::array::StructArray;
use arrow::datatypes::DataType::{self, Boolean, Utf8};
use arrow::datatypes::{Field, Fields};
use itertools::Itertools;

use super::{Call, Function};
use crate::engine::bind::{Binder, Typed, kernel};
use crate::engine::kernels::rows::{Row, Value};
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("current_catalog", "", |b, _| Ok(Typed::literal(b.context.catalog.as_str()))),
    Function("current_database current_schema", "", |b, _| Ok(Typed::literal(b.context.database.as_str()))),
    Function("current_user user", "", |b, _| Ok(Typed::literal(&*b.context.user))),
    Function("version", "", |_, _| Ok(Typed::literal(concat!("3.5 paimon-flight-", env!("CARGO_PKG_VERSION"))))),
    Function("typeof", "value", |_, mut c| Ok(Typed::literal(c.one()?.type_name()))),
    Function("uuid", "", |b, c| c.builtin(b, &[], datafusion::functions::string::uuid())),
    Function("boolean", "value", |b, mut c| b.cast(c.one()?, &Boolean)),
    Function("tinyint", "value", |b, mut c| b.cast(c.one()?, &DataType::Int8)),
    Function("smallint", "value", |b, mut c| b.cast(c.one()?, &DataType::Int16)),
    Function("int", "value", |b, mut c| b.cast(c.one()?, &DataType::Int32)),
    Function("bigint", "value", |b, mut c| b.cast(c.one()?, &DataType::Int64)),
    Function("float", "value", |b, mut c| b.cast(c.one()?, &DataType::Float32)),
    Function("double", "value", |b, mut c| b.cast(c.one()?, &DataType::Float64)),
    Function("decimal", "value", |b, mut c| b.cast(c.one()?, &DataType::Decimal128(10, 0))),
    Function("string", "value", |b, mut c| b.cast(c.one()?, &Utf8)),
    Function("binary", "value", |b, mut c| b.cast(c.one()?, &DataType::Binary)),
    Function("date", "value", |b, mut c| b.cast(c.one()?, &DataType::Date32)),
    Function("timestamp", "value", |b, mut c| b.cast(c.one()?, &types::timestamp())),
    Function("struct", "...", |_, c| {
        let name = |position: usize| {
            c.labels.get(position).cloned().flatten().unwrap_or_else(|| format!("col{}", position + 1))
        };
        make_struct((0..).map(name).zip(c.arguments).collect())
    }),
    Function("named_struct", "name, value, ...", |_, c| {
        let named = |(name, value): (Typed, Typed)| Ok((name.text("The name of a field")?.to_owned(), value));
        make_struct(pairs(c.arguments)?.into_iter().map(named).collect::<Result<_>>()?)
    }),
    Function("raise_error", "message", |b, c| c.rows_with_nulls(b, &[Utf8], DataType::Null, |r| Err(raised(r, 0)))),
    Function("assert_true", "condition, [message]", |b, c| {
        c.or(1, "The condition of assert_true is not true").rows_with_nulls(b, &[Boolean, Utf8], DataType::Null, |r| {
            if !r.is_null(0) && r.flag(0) { Ok(Value::Null) } else { Err(raised(r, 1)) }
        })
    }),
];

/// The binder of a SELECT takes these out of its expressions, so a call that gets here is in the wrong place.
pub(super) const OF_QUERIES: &[Function] = &[
    Function("explode", "collection", misplaced),
    Function("explode_outer", "collection", misplaced),
    Function("posexplode", "collection", misplaced),
    Function("posexplode_outer", "collection", misplaced),
    Function("inline", "structs", misplaced),
    Function("inline_outer", "structs", misplaced),
    Function("stack", "rows, value, ...", misplaced),
    Function("json_tuple", "json, name, ...", misplaced),
    Function("grouping", "column", misplaced),
    Function("grouping_id", "...", misplaced),
];

fn misplaced(_: &mut Binder, call: Call) -> Result<Typed> {
    Err(Error::invalid(if call.name.starts_with("grouping") {
        "It needs GROUPING SETS, ROLLUP or CUBE"
    } else {
        "A generator must be a whole item of a SELECT list, or follow LATERAL VIEW"
    }))
}

fn raised(row: &Row, message: usize) -> Error {
    Error::invalid(row.text(message).chars().take(1000).collect::<String>())
}

pub(super) fn pairs(arguments: Vec<Typed>) -> Result<Vec<(Typed, Typed)>> {
    if !arguments.len().is_multiple_of(2) {
        return Err(Error::invalid("Expected an even number of arguments"));
    }
    Ok(arguments.into_iter().tuples().collect())
}

pub(crate) fn make_struct(named: Vec<(String, Typed)>) -> Result<Typed> {
    if named.is_empty() {
        return Err(Error::invalid("A struct needs at least one field"));
    }
    let fields: Fields = named.iter().map(|(name, value)| Field::new(name, value.data_type.clone(), true)).collect();
    let (values, data_type) = (named.into_iter().map(|(_, value)| value), DataType::Struct(fields.clone()));
    // DataFusion tells expressions apart by name, and these differ by their fields.
    Ok(kernel(types::name(&data_type), values, data_type, move |arrays| {
        Ok(Arc::new(StructArray::try_new(fields.clone(), arrays.to_vec(), None)?))
    }))
}
