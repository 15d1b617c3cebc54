//! Spark's functions by name, a module per family. One of DataFusion's is used only where it gives Spark's answers.

mod aggregate;
mod array;
mod bits;
mod call;
mod conditional;
mod csv;
mod datetime;
mod encoding;
mod general;
mod higher_order;
pub(crate) mod interval;
mod json;
mod map;
mod math;
mod number_text;
mod printf;
mod regex;
mod rounding;
mod sequence;
mod statistics;
mod string;
mod time_arithmetic;
mod time_text;
mod url;
mod window;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) use call::{Call, Clauses};
pub(crate) use encoding::unhex;
pub(crate) use general::make_struct;
use itertools::Itertools;
pub(crate) use json::json_field;
use paimon_storage::names::did_you_mean;
pub(crate) use string::like;
pub(crate) use time_arithmetic::time_arithmetic;

use super::bind::{Binder, Typed};
use crate::{Error, Result};

/// Its names, its parameters, and how a call is built. Brackets mark an optional parameter, `...` any number more,
/// and an arrow a lambda.
struct Function(&'static str, &'static str, fn(&mut Binder, Call) -> Result<Typed>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Scalar,
    Aggregate,
    Window,
}

const FAMILIES: &[(&str, Kind, &[Function])] = &[
    ("aggregate", Kind::Aggregate, aggregate::FUNCTIONS),
    ("aggregate", Kind::Aggregate, statistics::FUNCTIONS),
    ("window", Kind::Window, window::FUNCTIONS),
    ("array", Kind::Scalar, array::FUNCTIONS),
    ("bitwise", Kind::Scalar, bits::FUNCTIONS),
    ("conditional", Kind::Scalar, conditional::FUNCTIONS),
    ("CSV", Kind::Scalar, csv::FUNCTIONS),
    ("date and time", Kind::Scalar, datetime::FUNCTIONS),
    ("date and time", Kind::Scalar, time_arithmetic::FUNCTIONS),
    ("date and time", Kind::Scalar, time_text::FUNCTIONS),
    ("encoding and hash", Kind::Scalar, encoding::FUNCTIONS),
    ("general", Kind::Scalar, general::FUNCTIONS),
    ("higher-order", Kind::Scalar, higher_order::FUNCTIONS),
    ("interval", Kind::Scalar, interval::FUNCTIONS),
    ("JSON", Kind::Scalar, json::FUNCTIONS),
    ("map", Kind::Scalar, map::FUNCTIONS),
    ("number", Kind::Scalar, math::FUNCTIONS),
    ("number", Kind::Scalar, rounding::FUNCTIONS),
    ("formatting", Kind::Scalar, number_text::FUNCTIONS),
    ("formatting", Kind::Scalar, printf::FUNCTIONS),
    ("regular expression", Kind::Scalar, regex::FUNCTIONS),
    ("string", Kind::Scalar, string::FUNCTIONS),
    ("URL", Kind::Scalar, url::FUNCTIONS),
    ("query", Kind::Scalar, general::OF_QUERIES),
];

#[derive(Clone, Copy)]
struct Entry {
    family: &'static str,
    kind: Kind,
    function: &'static Function,
}

static BY_NAME: LazyLock<BTreeMap<&str, Entry>> = LazyLock::new(|| {
    let entries = FAMILIES
        .iter()
        .flat_map(|&(family, kind, all)| all.iter().map(move |function| Entry { family, kind, function }));
    entries.flat_map(|entry| entry.function.0.split(' ').map(move |name| (name, entry))).collect()
});

fn find(name: &str) -> Result<Entry> {
    BY_NAME.get(name).copied().ok_or_else(|| {
        Error::invalid(format!(
            "The function `{name}` does not exist or is not supported.{}",
            did_you_mean(name, names())
        ))
    })
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME.keys().copied()
}

/// The lines of DESCRIBE FUNCTION.
pub(crate) fn describe(name: &str) -> Result<Vec<String>> {
    let name = name.to_lowercase();
    let Entry { family, function: Function(names, parameters, _), .. } = find(&name)?;
    let mut lines =
        vec![format!("Function: {name}"), format!("Class: {family}"), format!("Usage: {name}({parameters})")];
    if names.contains(' ') {
        lines.push(format!("Synonyms: {}", names.split(' ').filter(|other| *other != name).join(", ")));
    }
    Ok(lines)
}

pub(crate) fn is_aggregate(name: &str) -> bool {
    BY_NAME.get(name).is_some_and(|entry| entry.kind == Kind::Aggregate)
}

/// Calls the scalar function of this lower-case name.
pub(crate) fn call(binder: &mut Binder, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    invoke(binder, name, Call { arguments, ..Call::default() })
}

/// Calls any function by its lower-case name.
pub(crate) fn invoke(binder: &mut Binder, name: &str, call: Call) -> Result<Typed> {
    let Entry { kind, function: Function(names, parameters, bind), .. } = find(name)?;
    let call = Call { name: names.split(' ').next().unwrap_or_default(), ..call };
    call.check(kind, parameters)
        .and_then(|()| bind(binder, call))
        .map_err(|error| error.context(format!("In the call of {name}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_lists_every_function() {
        let reference = include_str!("../../../../../docs/functions.md");
        let missing: Vec<_> = names().filter(|name| !reference.contains(&format!("`{name}`"))).collect();
        assert!(missing.is_empty(), "docs/functions.md does not list {missing:?}");
    }

    #[test]
    fn no_name_is_used_twice() {
        let all = FAMILIES.iter().flat_map(|family| family.2).flat_map(|function| function.0.split(' '));
        assert_eq!(all.duplicates().collect::<Vec<_>>(), Vec::<&str>::new());
    }
}
