//! Functions that choose among their arguments.

use datafusion::functions::core;
use datafusion::logical_expr::Operator;

use super::{Function, MANY, exactly, one};
use crate::Result;
use crate::engine::bind::{Binder, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["coalesce"], 1..=MANY, coalesce),
    Function(&["nvl", "ifnull"], 2..=2, coalesce),
    Function(&["if"], 3..=3, |b, a| {
        let [condition, then, otherwise] = exactly(a)?;
        b.case(vec![(condition, then)], Some(otherwise))
    }),
    Function(&["nvl2"], 3..=3, |b, a| {
        let [value, then, otherwise] = exactly(a)?;
        b.case(vec![(Typed::boolean(value.expr.is_not_null()), then)], Some(otherwise))
    }),
    Function(&["nullif"], 2..=2, |b, a| {
        let [value, other] = exactly(a)?;
        let copy = b.copy(&value)?;
        let equal = b.compare(copy, Operator::Eq, other)?;
        b.case(vec![(equal, Typed::null(&value.data_type)?)], Some(value))
    }),
    Function(&["isnull"], 1..=1, |_, a| Ok(Typed::boolean(one(a)?.expr.is_null()))),
    Function(&["isnotnull"], 1..=1, |_, a| Ok(Typed::boolean(one(a)?.expr.is_not_null()))),
    Function(&["greatest"], 2..=MANY, |b, a| b.unify(a).and_then(|(a, _)| b.builtin(core::greatest(), a))),
    Function(&["least"], 2..=MANY, |b, a| b.unify(a).and_then(|(a, _)| b.builtin(core::least(), a))),
];

fn coalesce(binder: &mut Binder, arguments: Vec<Typed>) -> Result<Typed> {
    let (mut arguments, _) = binder.unify(arguments)?;
    if arguments.len() == 1 {
        return one(arguments);
    }
    let last = arguments.pop();
    let branches =
        arguments.into_iter().map(|value| Ok((Typed::boolean(binder.copy(&value)?.expr.is_not_null()), value)));
    let branches = branches.collect::<Result<_>>()?;
    binder.case(branches, last)
}
