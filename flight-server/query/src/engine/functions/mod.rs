//! Spark's functions by name. One of DataFusion's is listed only where it gives Spark's answers.

mod collection;
mod conditional;
mod datetime;
mod math;
mod string;

use std::ops::RangeInclusive;

use arrow::datatypes::DataType;
pub(crate) use collection::make_struct;
pub(crate) use datetime::date_arithmetic;
use paimon_storage::names::did_you_mean;

use super::bind::{Binder, Typed};
use super::types;
use crate::{Error, Result};

const MANY: usize = usize::MAX;

/// Its names, how many arguments it takes, and how a call is built from that many.
struct Function(&'static [&'static str], RangeInclusive<usize>, fn(&mut Binder, Vec<Typed>) -> Result<Typed>);

/// The binder builds these itself.
pub(crate) const AGGREGATES: &[&str] = &[
    "any_value",
    "array_agg",
    "avg",
    "bool_and",
    "bool_or",
    "collect_list",
    "collect_set",
    "count",
    "count_if",
    "every",
    "first",
    "first_value",
    "last",
    "last_value",
    "max",
    "mean",
    "min",
    "std",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "sum",
    "var_pop",
    "var_samp",
    "variance",
];

const GENERAL: &[Function] = &[
    Function(&["current_catalog"], 0..=0, |b, _| Ok(Typed::literal(b.context.catalog.as_str()))),
    Function(&["current_database", "current_schema"], 0..=0, |b, _| Ok(Typed::literal(b.context.database.as_str()))),
    Function(&["typeof"], 1..=1, |_, a| Ok(Typed::literal(types::name(&a[0].data_type)))),
    Function(&["boolean"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Boolean)),
    Function(&["tinyint"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Int8)),
    Function(&["smallint"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Int16)),
    Function(&["int"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Int32)),
    Function(&["bigint"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Int64)),
    Function(&["float"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Float32)),
    Function(&["double"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Float64)),
    Function(&["decimal"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Decimal128(10, 0))),
    Function(&["string"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Utf8)),
    Function(&["binary"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Binary)),
    Function(&["date"], 1..=1, |b, a| b.cast(one(a)?, &DataType::Date32)),
    Function(&["timestamp"], 1..=1, |b, a| b.cast(one(a)?, &types::timestamp())),
];

fn all() -> impl Iterator<Item = &'static Function> {
    [GENERAL, collection::FUNCTIONS, conditional::FUNCTIONS, datetime::FUNCTIONS, math::FUNCTIONS, string::FUNCTIONS]
        .into_iter()
        .flatten()
}

/// Calls the scalar function of this lower-case name.
pub(crate) fn call(binder: &mut Binder, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let Some(Function(_, arity, bind)) = all().find(|function| function.0.contains(&name)) else {
        let hint = did_you_mean(name, all().flat_map(|function| function.0).chain(AGGREGATES).copied());
        return Err(Error::invalid(format!("The function `{name}` does not exist or is not supported.{hint}")));
    };
    check_arity(arguments.len(), arity)
        .and_then(|()| bind(binder, arguments))
        .map_err(|error| error.context(format!("In the call of {name}")))
}

pub(crate) fn check_arity(given: usize, arity: &RangeInclusive<usize>) -> Result<()> {
    let expected = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&given) => return Ok(()),
        (least, MANY) => format!("at least {least}"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    Err(Error::invalid(format!("Expected {expected} arguments, but found {given}")))
}

fn exactly<const N: usize>(arguments: Vec<Typed>) -> Result<[Typed; N]> {
    arguments.try_into().map_err(|_| Error::invalid(format!("Expected {N} arguments")))
}

fn one(arguments: Vec<Typed>) -> Result<Typed> {
    exactly(arguments).map(|[only]| only)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_lists_every_function() {
        let reference = include_str!("../../../../../docs/sql.md");
        for name in super::all().flat_map(|function| function.0).chain(super::AGGREGATES) {
            assert!(reference.contains(&format!("`{name}`")), "docs/sql.md does not list {name}");
        }
    }
}
