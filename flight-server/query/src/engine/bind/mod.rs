//! A query's tree to a DataFusion plan, with Spark's rules for names and types.
//!
//! DataFusion's own SQL planner follows PostgreSQL and skips clauses that it does not know. Here every expression
//! gets its Spark type and explicit casts, every column a unique name, and anything else is refused.

mod aggregate;
mod call;
mod change;
mod coerce;
mod expression;
mod from;
mod generate;
mod grouping;
mod join;
mod lambda;
mod literal;
mod operators;
mod padding;
mod pivot;
mod query;
mod scope;
mod select;
mod subquery;
mod typed;
mod values;
mod view;
mod window;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
pub(crate) use change::{BoundChange, Target};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullEquality, ScalarValue};
use datafusion::logical_expr::{Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, Projection, lit};
use itertools::Itertools;
pub(crate) use lambda::Lambda;
pub(crate) use literal::parameter_index;
pub(crate) use operators::{can_fail, decimal_arithmetic, mismatch, negate};
pub(crate) use scope::Attribute;
use scope::Scope;
pub(crate) use select::without_negative_zero;
pub(crate) use typed::{Typed, kernel, row_kernel};
pub(crate) use values::{is_default, plain_values};

use super::source::Sources;
use super::types;
use super::zone::Zone;
use crate::sql::ast;
use crate::{Error, Result};

/// A CTE, an alias or an argument is copied to each use, so a short statement could ask for a huge plan.
const MAX_RELATIONS: usize = 5_000;
const MAX_COPIED_NODES: usize = 200_000;

/// What a statement knows of its session.
#[derive(Debug, Clone)]
pub(crate) struct Context {
    pub zone: Zone,
    pub catalog: String,
    pub database: String,
    pub user: Arc<str>,
    pub start_micros: i64,
}

#[derive(Clone, Copy)]
pub(crate) enum Parameters<'a> {
    /// Not bound yet. Each takes the type that its first use asks for.
    Unknown,
    /// One row of a batch, as literals.
    Row(&'a RecordBatch, usize),
    /// All rows of a batch at once, as its columns.
    Columns(&'a RecordBatch),
}

/// A plan, and how SQL names its columns.
pub(crate) struct Relation {
    pub plan: LogicalPlan,
    pub columns: Vec<Attribute>,
}

impl Relation {
    /// The columns as the client sees them.
    pub fn schema(&self) -> SchemaRef {
        let fields =
            self.columns.iter().map(|column| Field::new(&column.name, types::for_client(&column.data_type), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }
}

pub(crate) struct Binder<'a> {
    pub context: &'a Context,
    sources: &'a Sources,
    parameters: Parameters<'a>,
    /// By parameter number, less one.
    inferred: Vec<Option<DataType>>,
    /// The innermost is last.
    scopes: Vec<Scope>,
    ctes: Vec<Rc<query::Cte>>,
    /// The outer references that stand for whole expressions of outer columns.
    hoisted: HashMap<Column, Expr>,
    /// By lower-case name. The innermost are last.
    lambda_variables: Vec<(String, Typed)>,
    scan_names: HashSet<String>,
    column_names: HashSet<String>,
    next_id: usize,
    relations: usize,
    subquery_joins: usize,
    copied_nodes: usize,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub fn new(context: &'a Context, sources: &'a Sources, parameters: Parameters<'a>) -> Self {
        Self {
            context,
            sources,
            parameters,
            inferred: Vec::new(),
            scopes: Vec::new(),
            ctes: Vec::new(),
            hoisted: HashMap::new(),
            lambda_variables: Vec::new(),
            scan_names: HashSet::new(),
            column_names: HashSet::new(),
            next_id: 0,
            relations: 0,
            subquery_joins: 0,
            copied_nodes: 0,
            depth: 0,
        }
    }

    /// The type that the statement implies for a parameter, if it does.
    pub fn parameter_type(&self, index: usize) -> Option<&DataType> {
        self.inferred.get(index)?.as_ref()
    }

    /// The value of an expression that reads no table, cast to `to`.
    pub fn constant(&mut self, expression: &ast::Expr, to: &DataType) -> Result<ScalarValue> {
        let value = self.expression(expression)?;
        self.cast(value, to)?.into_constant()
    }

    /// Whether each of these rows meets a condition on their columns.
    pub fn test_rows(&mut self, condition: &ast::Expr, rows: &RecordBatch) -> Result<ArrayRef> {
        let fields = rows.schema_ref().fields().iter();
        let columns = fields.map(|field| {
            Attribute::new(field.name(), Column::new_unqualified(field.name()), field.data_type().clone())
        });
        self.scopes.push(Scope { columns: columns.collect(), ..Scope::default() });
        let condition = self.predicate(condition);
        self.scopes.pop();
        Typed::boolean(condition?).evaluate(rows)
    }

    fn unique_name(&mut self, name: &str) -> String {
        self.next_id += 1;
        format!("{}#{}", name.chars().take(40).collect::<String>(), self.next_id)
    }

    /// A new column, and the aliased expression that computes it.
    fn define(&mut self, name: &str, value: Typed) -> (Attribute, Expr) {
        let unique = self.unique_name(name);
        let attribute = Attribute {
            char_length: value.char_length,
            span: value.span,
            ..Attribute::new(name, Column::new_unqualified(&unique), value.data_type)
        };
        (attribute, value.expr.alias(unique))
    }

    fn project(&mut self, input: LogicalPlan, values: Vec<(String, Typed)>) -> Result<Relation> {
        let (columns, expressions) = values.into_iter().map(|(name, value)| self.define(&name, value)).unzip();
        Ok(Relation { plan: projection(input, expressions)?, columns })
    }

    /// A second use of `value`.
    pub fn copy(&mut self, value: &Typed) -> Result<Typed> {
        value.expr.apply(|node| {
            self.copied_nodes += 1 + node.as_literal().map_or(0, |literal| literal.size() / 1024);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if self.copied_nodes > MAX_COPIED_NODES {
            return Err(Error::invalid("The statement is too complex: its expressions reuse one another too often"));
        }
        Ok(value.clone())
    }
}

fn projection(input: LogicalPlan, expressions: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(expressions, Arc::new(input))?))
}

/// `input` with more columns.
fn extend(input: LogicalPlan, expressions: Vec<Expr>) -> Result<LogicalPlan> {
    if expressions.is_empty() {
        return Ok(input);
    }
    let all = input.schema().columns().into_iter().map(Expr::Column).chain(expressions).collect();
    projection(input, all)
}

/// The rows of `input` that meet all conditions, which have no correlated subquery.
fn filtered(input: LogicalPlan, conditions: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Ok(match conditions.into_iter().tree_reduce(Expr::and) {
        Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, Arc::new(input))?),
        None => input,
    })
}

fn join_on(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let condition = conditions.into_iter().tree_reduce(Expr::and).or((kind != JoinType::Inner).then(|| lit(true)));
    let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
    Ok(LogicalPlan::Join(Join::try_new(left, right, Vec::new(), condition, kind, JoinConstraint::On, nulls, false)?))
}

/// Whether any node of `expr` passes `test`.
fn holds(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    matches!(expr.exists(|node| Ok(test(node))), Ok(true))
}

/// Fails with the name of the first clause that is present.
fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, name)| Err(Error::unsupported(name)))
}

/// The start of a piece of SQL, for a message.
fn excerpt(sql: &impl ToString) -> String {
    sql.to_string().chars().take(80).collect()
}
