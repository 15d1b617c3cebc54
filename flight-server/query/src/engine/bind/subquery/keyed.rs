//! Runs a correlated plan for all outer rows at once.
//!
//! Each outer reference becomes a key column, which every step carries along: aggregates also group by it, windows and
//! limits partition by it, and joins match on it. A key comes from an equality with the outer reference where there is
//! one, and otherwise from the distinct values that the outer rows have.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullEquality, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, Expr, ExprSchemable, FetchType, Join, JoinType, Limit, LogicalPlan,
    LogicalPlanBuilder, Operator, SkipType, Union, Unnest, Window, binary_expr, lit, when,
};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::{PhysicalExpr, expressions};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Outer, is_random};
use crate::engine::bind::{Binder, extend, filtered, join_on, projection};
use crate::{Error, Result};

#[derive(Clone)]
struct Key {
    column: Column,
    never_null: bool,
}

/// The rows whose keys equal an outer row's values are those that the correlated plan has for that row.
pub(super) struct Keyed {
    pub plan: LogicalPlan,
    /// By the outer column that each stands for.
    keys: IndexMap<Column, Key>,
}

impl Keyed {
    /// The outer rows are their own keys.
    pub fn outer(outer: &Outer) -> Self {
        let key = |column: &Column| (column.clone(), Key { column: column.clone(), never_null: false });
        Self { plan: outer.plan.clone(), keys: outer.columns.iter().map(key).collect() }
    }

    /// `expr` with keys in place of its outer references.
    pub fn resolve(&self, expr: Expr) -> Result<Expr> {
        let rewrite = |node| match &node {
            Expr::OuterReferenceColumn(_, column) if let Some(key) = self.keys.get(column) => {
                Ok(Transformed::yes(Expr::Column(key.column.clone())))
            }
            _ => Ok(Transformed::no(node)),
        };
        Ok(expr.transform_up(rewrite)?.data)
    }

    fn resolve_all(&self, exprs: impl IntoIterator<Item = Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.resolve(expr)).collect()
    }

    pub fn same_keys(&self, other: &Self) -> Vec<Expr> {
        let pairs = self.keys.iter().filter_map(|(outer, key)| Some((key, other.keys.get(outer)?)));
        let same = |(a, b): (&Key, &Key)| {
            let operator = if a.never_null || b.never_null { Operator::Eq } else { Operator::IsNotDistinctFrom };
            binary_expr(Expr::Column(a.column.clone()), operator, Expr::Column(b.column.clone()))
        };
        pairs.map(same).collect()
    }

    fn columns(&self) -> Vec<Expr> {
        self.keys.values().map(|key| Expr::Column(key.column.clone())).collect()
    }

    fn then(self, step: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>) -> Result<Self> {
        Ok(Self { plan: step(self.plan)?, keys: self.keys })
    }
}

impl Outer {
    fn columns_read_in(&self, plan: &LogicalPlan) -> Vec<Column> {
        self.columns_read_by(&plan.all_out_ref_exprs())
    }

    fn columns_read_by(&self, exprs: &[Expr]) -> Vec<Column> {
        let is_read = |column: &&Column| {
            let names = |node: &Expr| Ok(matches!(node, Expr::OuterReferenceColumn(_, name) if name == *column));
            exprs.iter().any(|expr| matches!(expr.exists(names), Ok(true)))
        };
        self.columns.iter().filter(is_read).unique().cloned().collect()
    }
}

impl Binder<'_> {
    /// Each row of `left` beside each row that `plan` has for it. The steps that see one row at a time go on top of
    /// the join, where they need no keys.
    pub(super) fn attach(&mut self, outer: &Outer, left: &Keyed, plan: LogicalPlan) -> Result<LogicalPlan> {
        let correlated = outer.is_read_in(&plan);
        match plan {
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Ok(left.plan.clone()),
            LogicalPlan::Projection(step) if correlated => {
                let computed = left.resolve_all(step.expr.into_iter().filter(|expr| expr.try_as_col().is_none()))?;
                extend(self.attach(outer, left, Arc::unwrap_or_clone(step.input))?, computed)
            }
            LogicalPlan::Filter(step) if correlated => {
                filtered(self.attach(outer, left, Arc::unwrap_or_clone(step.input))?, [left.resolve(step.predicate)?])
            }
            LogicalPlan::Unnest(step) if correlated => {
                unnest(self.attach(outer, left, step.input.as_ref().clone())?, step)
            }
            // An aggregate of no rows is still a row, so outer rows without a group get its value for no rows.
            LogicalPlan::Aggregate(step) if correlated && step.group_expr.is_empty() => {
                let (marker, names) = (self.unique_name("found"), step.schema.columns());
                let empty: Vec<_> = step.aggr_expr.iter().map(|call| of_no_rows(call, &step.input)).try_collect()?;
                let renamed = step.aggr_expr.iter().map(|call| call.clone().unalias().alias(self.unique_name("value")));
                let calls: Vec<Expr> = renamed.collect();
                let right = self.grouped(outer, Arc::unwrap_or_clone(step.input), Vec::new(), calls)?;
                let values = right.plan.schema().columns().into_iter().skip(right.keys.len()).map(Expr::Column);
                let mut filled = Vec::new();
                for ((value, empty), name) in values.zip(empty).zip(names) {
                    let missing = Expr::Column(Column::new_unqualified(&marker)).is_null();
                    let value = if empty.is_null() { value } else { when(missing, lit(empty)).otherwise(value)? };
                    filled.push(value.alias(name.name));
                }
                let same = left.same_keys(&right);
                let right = extend(right.plan, vec![lit(true).alias(marker)])?;
                extend(join_on(left.plan.clone(), right, JoinType::Left, same)?, filled)
            }
            other => {
                let right = self.keyed(outer, other)?;
                let same = left.same_keys(&right);
                join_on(left.plan.clone(), right.plan, JoinType::Inner, same)
            }
        }
    }

    pub(super) fn keyed(&mut self, outer: &Outer, plan: LogicalPlan) -> Result<Keyed> {
        let read = outer.columns_read_in(&plan);
        if read.is_empty() {
            return Ok(Keyed { plan, keys: IndexMap::new() });
        }
        match plan {
            LogicalPlan::Filter(step) => {
                let input = self.keyed(outer, Arc::unwrap_or_clone(step.input))?;
                self.keyed_filter(outer, input, split_conjunction_owned(step.predicate))
            }
            LogicalPlan::Projection(step) => {
                let input = self.keyed_by(outer, Arc::unwrap_or_clone(step.input), &read)?;
                let exprs = [input.resolve_all(step.expr)?, input.columns()].concat();
                input.then(|plan| projection(plan, exprs))
            }
            LogicalPlan::Aggregate(step) if step.group_expr.is_empty() => {
                let values = self.distinct_values(outer, &read)?;
                Ok(Keyed { plan: self.attach(outer, &values, LogicalPlan::Aggregate(step))?, keys: values.keys })
            }
            LogicalPlan::Aggregate(step) => {
                self.grouped(outer, Arc::unwrap_or_clone(step.input), step.group_expr, step.aggr_expr)
            }
            LogicalPlan::Window(step) => {
                let input = self.keyed_by(outer, Arc::unwrap_or_clone(step.input), &read)?;
                let mut calls = input.resolve_all(step.window_expr)?;
                for call in &mut calls {
                    if let Expr::Alias(alias) = call
                        && let Expr::WindowFunction(call) = alias.expr.as_mut()
                    {
                        call.params.partition_by.extend(input.columns());
                    }
                }
                input.then(|plan| Ok(LogicalPlan::Window(Window::try_new(calls, Arc::new(plan))?)))
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let input = self.keyed(outer, Arc::unwrap_or_clone(input))?;
                input.then(|plan| Ok(LogicalPlan::Distinct(Distinct::All(Arc::new(plan)))))
            }
            LogicalPlan::Sort(step) => self.keyed(outer, Arc::unwrap_or_clone(step.input)),
            LogicalPlan::Unnest(step) => {
                self.keyed(outer, step.input.as_ref().clone())?.then(|plan| unnest(plan, step))
            }
            LogicalPlan::Limit(step) => self.keyed_limit(outer, step),
            LogicalPlan::Union(step) => self.keyed_union(outer, step, &read),
            LogicalPlan::Join(step) => self.keyed_join(outer, step, &read),
            _ => Err(Error::unsupported("A reference to the outer query in this place")),
        }
    }

    /// With keys for at least these outer columns.
    fn keyed_by(&mut self, outer: &Outer, plan: LogicalPlan, wanted: &[Column]) -> Result<Keyed> {
        let input = self.keyed(outer, plan)?;
        self.with_keys(outer, input, wanted)
    }

    fn with_keys(&mut self, outer: &Outer, mut input: Keyed, wanted: &[Column]) -> Result<Keyed> {
        let missing: Vec<_> = wanted.iter().filter(|column| !input.keys.contains_key(*column)).cloned().collect();
        if missing.is_empty() {
            return Ok(input);
        }
        let values = self.distinct_values(outer, &missing)?;
        input.keys.extend(values.keys);
        input.then(|plan| join_on(values.plan, plan, JoinType::Inner, []))
    }

    /// The values that the outer rows have in these columns, and perhaps more. It reads those rows a second time.
    fn distinct_values(&mut self, outer: &Outer, columns: &[Column]) -> Result<Keyed> {
        let varies = |plan: &LogicalPlan| {
            is_random(plan) || matches!(plan.exists(|node| Ok(matches!(node, LogicalPlan::Limit(_)))), Ok(true))
        };
        let (mut plan, mut sources) = (&outer.plan, columns.to_vec());
        loop {
            let mut below = Some(sources.clone());
            let input = match plan {
                LogicalPlan::Projection(step) => {
                    let source = |column| match step.expr[step.schema.maybe_index_of_column(column)?].clone().unalias()
                    {
                        Expr::Column(source) => Some(source),
                        _ => None,
                    };
                    below = sources.iter().map(source).collect();
                    &step.input
                }
                LogicalPlan::Join(step) if step.join_type == JoinType::Left => &step.left,
                LogicalPlan::Filter(step) if varies(plan) => &step.input,
                LogicalPlan::Join(step) if varies(plan) && !step.join_type.is_outer() => &step.left,
                LogicalPlan::Limit(step) => &step.input,
                LogicalPlan::Sort(step) => &step.input,
                LogicalPlan::Window(step) => &step.input,
                _ => break,
            };
            match below.filter(|below| below.iter().all(|column| input.schema().has_column(column))) {
                Some(below) => (plan, sources) = (input.as_ref(), below),
                None => break,
            }
        }
        if varies(plan) {
            return Err(Error::unsupported(
                "A subquery that is correlated other than by equality with rows that LIMIT or a random value chose",
            ));
        }
        self.count_copy(plan)?;
        let (mut keys, mut values) = (IndexMap::new(), Vec::new());
        for (column, source) in columns.iter().zip(sources) {
            let name = self.unique_name("key");
            values.push(Expr::Column(source).alias(&name));
            keys.insert(column.clone(), Key { column: Column::new_unqualified(name), never_null: false });
        }
        Ok(Keyed { plan: LogicalPlan::Distinct(Distinct::All(Arc::new(projection(plan.clone(), values)?))), keys })
    }

    fn keyed_filter(&mut self, outer: &Outer, mut input: Keyed, conditions: Vec<Expr>) -> Result<Keyed> {
        let (correlated, plain): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|test| outer.is_read_by(test));
        let (mut computed, mut rest) = (Vec::new(), Vec::new());
        for condition in correlated {
            let mut equalities = match &condition {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => vec![(left, right), (right, left)],
                _ => Vec::new(),
            }
            .into_iter();
            let equality = equalities.find_map(|(reference, value)| match reference.as_ref() {
                Expr::OuterReferenceColumn(_, column) if outer.columns.contains(column) => {
                    (!input.keys.contains_key(column) && !outer.is_read_by(value)).then_some((column, value))
                }
                _ => None,
            });
            let Some((column, value)) = equality else {
                rest.push(condition);
                continue;
            };
            let key = Column::new_unqualified(self.unique_name("key"));
            computed.push(value.as_ref().clone().alias(&key.name));
            rest.insert(0, Expr::Column(key.clone()).is_not_null());
            input.keys.insert(column.clone(), Key { column: key, never_null: true });
        }
        let input = input.then(|plan| extend(filtered(plan, plain)?, computed))?;
        let input = self.with_keys(outer, input, &outer.columns_read_by(&rest))?;
        let rest = input.resolve_all(rest)?;
        input.then(|plan| filtered(plan, rest))
    }

    /// The keys come first among the groups.
    fn grouped(&mut self, outer: &Outer, input: LogicalPlan, groups: Vec<Expr>, calls: Vec<Expr>) -> Result<Keyed> {
        let input = self.keyed_by(outer, input, &outer.columns_read_by(&calls))?;
        let (groups, calls) = ([input.columns(), groups].concat(), input.resolve_all(calls)?);
        input.then(|plan| Ok(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), groups, calls)?)))
    }

    fn keyed_limit(&mut self, outer: &Outer, limit: Limit) -> Result<Keyed> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(Error::internal("A limit is not a number"));
        };
        let (input, order) = match limit.input.as_ref() {
            // The sort keys that it drops are still needed.
            LogicalPlan::Projection(step) => {
                let limit = LogicalPlan::Limit(Limit { input: step.input.clone(), ..limit.clone() });
                return self.keyed(outer, projection(limit, step.expr.clone())?);
            }
            LogicalPlan::Sort(step) => (&step.input, step.expr.clone()),
            _ => (&limit.input, Vec::new()),
        };
        let input = self.keyed(outer, input.as_ref().clone())?;
        let (keys, columns) = (input.columns(), input.plan.schema().columns().into_iter().map(Expr::Column).collect());
        input.then(|plan| {
            let (plan, number) = self.numbered(plan, keys, order)?;
            let within = fetch.map(|fetch| number.clone().lt_eq(lit((skip + fetch) as u64)));
            projection(filtered(plan, within.into_iter().chain([number.gt(lit(skip as u64))]))?, columns)
        })
    }

    fn keyed_union(&mut self, outer: &Outer, union: Union, read: &[Column]) -> Result<Keyed> {
        let key = |_| Key { column: Column::new_unqualified(self.unique_name("key")), never_null: true };
        let mut keys: IndexMap<Column, Key> = read.iter().cloned().zip(read.iter().map(key)).collect();
        let mut inputs = Vec::new();
        for input in union.inputs {
            let mut columns: Vec<Expr> = input.schema().columns().into_iter().map(Expr::Column).collect();
            let input = self.keyed_by(outer, Arc::unwrap_or_clone(input), read)?;
            for (column, key) in &mut keys {
                key.never_null &= input.keys[column].never_null;
                columns.push(Expr::Column(input.keys[column].column.clone()).alias(&key.column.name));
            }
            inputs.push(Arc::new(projection(input.plan, columns)?));
        }
        Ok(Keyed { plan: LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?), keys })
    }

    fn keyed_join(&mut self, outer: &Outer, join: Join, read: &[Column]) -> Result<Keyed> {
        let kind = join.join_type;
        let equal =
            if join.null_equality == NullEquality::NullEqualsNull { Operator::IsNotDistinctFrom } else { Operator::Eq };
        let mut conditions: Vec<Expr> = join.on.into_iter().map(|(a, b)| binary_expr(a, equal, b)).collect();
        conditions.extend(join.filter.into_iter().flat_map(split_conjunction_owned));
        // A side whose rows are kept without a match must have them for every outer row.
        let wanted = |kept: bool| if kept { read } else { &[] };
        let left_kept = !matches!(kind, JoinType::Inner | JoinType::Right);
        let left = self.keyed_by(outer, Arc::unwrap_or_clone(join.left), wanted(left_kept))?;
        let right_kept = matches!(kind, JoinType::Right | JoinType::Full);
        let right = self.keyed_by(outer, Arc::unwrap_or_clone(join.right), wanted(right_kept))?;
        let same = left.same_keys(&right);
        if kind == JoinType::Inner {
            let keys = right.keys.into_iter().chain(left.keys).collect();
            let joined = Keyed { plan: join_on(left.plan, right.plan, kind, same)?, keys };
            return self.keyed_filter(outer, joined, conditions);
        }
        let kept = if left_kept { &left } else { &right };
        let (conditions, mut keys) = ([kept.resolve_all(conditions)?, same].concat(), kept.keys.clone());
        let mut either = Vec::new();
        for (column, key) in keys.iter_mut().filter(|_| kind == JoinType::Full) {
            let (own, other, name) = (Expr::Column(key.column.clone()), &right.keys[column], self.unique_name("key"));
            either
                .push(when(own.clone().is_not_null(), own).otherwise(Expr::Column(other.column.clone()))?.alias(&name));
            *key = Key { column: Column::new_unqualified(name), never_null: key.never_null && other.never_null };
        }
        Ok(Keyed { plan: extend(join_on(left.plan, right.plan, kind, conditions)?, either)?, keys })
    }
}

fn unnest(input: LogicalPlan, like: Unnest) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::from(input).unnest_columns_with_options(like.exec_columns, like.options)?.build()?)
}

/// What an aggregate gives for no rows, by asking it.
fn of_no_rows(call: &Expr, input: &LogicalPlan) -> Result<ScalarValue> {
    let Expr::AggregateFunction(call) = call.clone().unalias() else {
        return Err(Error::internal("An aggregate is not a call"));
    };
    let (mut fields, mut arguments) = (Vec::new(), Vec::<Arc<dyn PhysicalExpr>>::new());
    for (position, argument) in call.params.args.iter().enumerate() {
        fields.push(Field::new(position.to_string(), argument.get_type(input.schema())?, true));
        arguments.push(match argument.as_literal() {
            Some(value) => Arc::new(expressions::Literal::new(value.clone())),
            None => Arc::new(expressions::Column::new(&position.to_string(), position)),
        });
    }
    let builder = AggregateExprBuilder::new(call.func, arguments).schema(Arc::new(Schema::new(fields))).alias("empty");
    Ok(builder.build()?.create_accumulator()?.evaluate()?)
}
