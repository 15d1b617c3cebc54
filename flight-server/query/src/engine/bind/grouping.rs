//! GROUP BY: its keys, and the sets of them that ROLLUP, CUBE and GROUPING SETS ask for.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, binary_expr, cast, lit, when};
use indexmap::IndexSet;
use itertools::Itertools;

use super::aggregate::has_aggregate;
use super::select::{Items, ordered};
use super::{Binder, Typed, join_on, kernel};
use crate::engine::kernels::arithmetic::Operation;
use crate::sql::ast::{self, GroupByWithModifier};
use crate::{Error, Result};

const MAX_SETS: usize = 4096;
const GROUPING: &str = "grouping";
const GROUPING_ID: &str = "grouping_id";

/// Sets of keys, by their positions.
type Sets = Vec<Vec<usize>>;

pub(super) struct Grouping {
    pub keys: Vec<Expr>,
    /// `None` for a plain GROUP BY.
    sets: Option<Sets>,
}

/// The rows of a query with grouping sets, once for each set.
pub(super) struct Expanded {
    pub plan: LogicalPlan,
    /// Each key, or NULL where the set lacks it.
    pub keys: Vec<Expr>,
    /// The set's `grouping_id()`, and its position, which keeps equal sets apart.
    pub set: Vec<Expr>,
}

/// The name and the keys of a call of `grouping` or `grouping_id`.
pub(super) fn as_grouping_call(node: &Expr) -> Option<(&str, &[Expr])> {
    match node {
        Expr::ScalarFunction(call) if [GROUPING, GROUPING_ID].contains(&call.name()) => {
            Some((call.name(), &call.args[1..]))
        }
        _ => None,
    }
}

/// `b + a` for `a + b`, and so for a product. Spark takes the two for one key.
pub(super) fn commuted(node: &Expr) -> Option<Expr> {
    let Expr::ScalarFunction(call) = node else { return None };
    let commutes = [Operation::Add, Operation::Multiply].map(Operation::name).contains(&call.name());
    commutes.then(|| call.func.call(call.args.iter().rev().cloned().collect()))
}

fn needs_sets() -> Error {
    Error::invalid("grouping and grouping_id need ROLLUP, CUBE or GROUPING SETS")
}

fn too_many_sets() -> Error {
    Error::invalid(format!("GROUP BY can have at most {MAX_SETS} grouping sets"))
}

impl Grouping {
    pub fn of(keys: Vec<Expr>) -> Self {
        Self { keys, sets: None }
    }

    pub fn is_present(&self) -> bool {
        !self.keys.is_empty() || self.sets.is_some()
    }

    /// The first key has the highest bit.
    fn bit(&self, key: usize) -> i64 {
        1 << (self.keys.len() - 1 - key)
    }

    fn lacks(&self, id: &Expr, key: usize) -> Expr {
        binary_expr(id.clone(), Operator::BitwiseAnd, lit(self.bit(key))).not_eq(lit(0i64))
    }

    /// The value of `grouping(key)` or `grouping_id(keys)`, given the column of the set's id.
    pub fn evaluate(&self, name: &str, keys: &[Expr], id: Option<&Expr>) -> Result<Expr> {
        let id = id.ok_or_else(needs_sets)?;
        match (name, self.keys.iter().position(|key| Some(key) == keys.first())) {
            (GROUPING, Some(key)) => Ok(cast(self.lacks(id, key), DataType::Int8)),
            (GROUPING, None) => Err(Error::invalid("The argument of grouping must be in GROUP BY")),
            _ if keys.is_empty() || keys == self.keys => Ok(id.clone()),
            _ => Err(Error::invalid("The arguments of grouping_id must be those of GROUP BY, in their order")),
        }
    }
}

impl Binder<'_> {
    /// A call of `grouping` or `grouping_id`, which stands in until the sets are known.
    pub(super) fn grouping_call(&mut self, name: &str, arguments: &[ast::FunctionArg]) -> Result<Typed> {
        let keys = self.arguments_of(arguments)?;
        if name == GROUPING && keys.len() != 1 {
            return Err(Error::invalid("grouping takes one argument"));
        }
        let data_type = if name == GROUPING { DataType::Int8 } else { DataType::Int64 };
        Ok(kernel(name, [Typed::literal(0)].into_iter().chain(keys), data_type, |_| Err(needs_sets())))
    }

    pub(super) fn grouping(&mut self, group_by: &ast::GroupByExpr, items: &Items) -> Result<Grouping> {
        let ast::GroupByExpr::Expressions(elements, modifiers) = group_by else {
            return Err(Error::unsupported(group_by));
        };
        if let ([ast::Expr::Identifier(word)], []) = (&elements[..], &modifiers[..])
            && word.quote_style.is_none()
            && word.value.eq_ignore_ascii_case("all")
            && self.column_named_all()?.is_none()
        {
            let keys = items.iter().map(|(_, item)| item).filter(|item| !has_aggregate(&item.expr));
            let keys: Vec<_> = keys.map(|key| ordered(key.clone()).map(|key| key.expr)).try_collect()?;
            return Ok(Grouping::of(keys));
        }
        let is_analytic =
            |key: &ast::Expr| matches!(key, ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_));
        let has_sets = elements.iter().any(is_analytic);
        if has_sets && !modifiers.is_empty() {
            return Err(Error::invalid("WITH ROLLUP, WITH CUBE or a final GROUPING SETS must follow plain keys"));
        }
        let mut keys = IndexSet::new();
        let mut sets: Sets = vec![Vec::new()];
        for element in elements {
            let more = self.sets(element, items, &mut keys)?;
            if sets.len() * more.len() > MAX_SETS {
                return Err(too_many_sets());
            }
            sets = sets.iter().cartesian_product(&more).map(|(a, b)| [a.as_slice(), b].concat()).collect();
        }
        let listed: Sets = sets[0].iter().map(|key| vec![*key]).collect();
        let sets = match modifiers.first() {
            None => has_sets.then_some(sets),
            Some(GroupByWithModifier::Rollup) => Some(rollup(&listed)?),
            Some(GroupByWithModifier::Cube) => Some(cube(&listed)?),
            Some(GroupByWithModifier::GroupingSets(chosen)) => {
                let known = keys.len();
                let sets = self.sets(chosen, items, &mut keys)?;
                if keys.len() > known {
                    return Err(Error::invalid("GROUPING SETS has a key that is not in the GROUP BY before it"));
                }
                Some(sets)
            }
            Some(other) => return Err(Error::unsupported(other)),
        };
        if sets.is_some() && keys.len() > 64 {
            return Err(Error::invalid("Grouping sets can have at most 64 keys"));
        }
        Ok(Grouping { keys: keys.into_iter().collect(), sets })
    }

    fn sets(&mut self, element: &ast::Expr, items: &Items, keys: &mut IndexSet<Expr>) -> Result<Sets> {
        let mut positions = |binder: &mut Self, set: &[ast::Expr]| -> Result<Vec<usize>> {
            let position = |key| {
                let key = binder.key_or_position(key, items)?.expr;
                Ok(commuted(&key)
                    .and_then(|other| keys.get_index_of(&other))
                    .unwrap_or_else(|| keys.insert_full(key).0))
            };
            set.iter().map(position).collect()
        };
        match element {
            ast::Expr::Rollup(units) => {
                rollup(&units.iter().map(|unit| positions(self, unit)).collect::<Result<Sets>>()?)
            }
            ast::Expr::Cube(units) => cube(&units.iter().map(|unit| positions(self, unit)).collect::<Result<Sets>>()?),
            ast::Expr::GroupingSets(listed) => {
                let mut sets = Sets::new();
                for set in listed {
                    if let [only] = &set[..] {
                        sets.extend(self.sets(only, items, keys)?);
                    } else {
                        let parts: Vec<Sets> = set.iter().map(|key| self.sets(key, items, keys)).try_collect()?;
                        sets.push(parts.concat().concat());
                    }
                    if sets.len() > MAX_SETS {
                        return Err(too_many_sets());
                    }
                }
                Ok(sets)
            }
            key => Ok(vec![positions(self, std::slice::from_ref(key))?]),
        }
    }

    /// Repeats each row for every set, as Spark does. So there is no group at all without rows, not even the total.
    pub(super) fn expand(&mut self, input: LogicalPlan, grouping: &Grouping, keys: Vec<Expr>) -> Result<Expanded> {
        let Some(sets) = &grouping.sets else { return Ok(Expanded { plan: input, keys, set: Vec::new() }) };
        let id = |set: &Vec<usize>| {
            (0..keys.len()).filter(|key| !set.contains(key)).fold(0, |id, key| id | grouping.bit(key))
        };
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(sets.iter().map(id)));
        let positions: ArrayRef = Arc::new(Int64Array::from_iter_values(0..sets.len() as i64));
        let batch = RecordBatch::try_from_iter([("id", ids), ("position", positions)])?;
        let table = self.scan("grouping_sets", Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))?;
        let width = if sets.iter().map(id).all_unique() { 1 } else { 2 };
        let set: Vec<Expr> = table.columns[..width].iter().map(|column| column.value().expr).collect();
        let keys =
            keys.into_iter().enumerate().map(|(position, key)| when(!grouping.lacks(&set[0], position), key).end());
        Ok(Expanded { keys: keys.try_collect()?, plan: join_on(table.plan, input, JoinType::Inner, [])?, set })
    }
}

fn rollup(units: &[Vec<usize>]) -> Result<Sets> {
    if units.len() >= MAX_SETS {
        return Err(too_many_sets());
    }
    Ok((0..=units.len()).rev().map(|length| units[..length].concat()).collect())
}

fn cube(units: &[Vec<usize>]) -> Result<Sets> {
    if units.len() > MAX_SETS.ilog2() as usize {
        return Err(too_many_sets());
    }
    Ok(units.iter().cloned().powerset().map(|set| set.concat()).collect())
}
