//! One SELECT, from its FROM to its ORDER BY.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::utils::normalize_float_zero;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Sort, SortExpr};
use itertools::Itertools;
use paimon_storage::names::same_name;

use super::aggregate::{check_row_wise, has_aggregate, has_window};
use super::call::sort;
use super::expression::own_name;
use super::generate::{Generator, call_arguments, generator_name};
use super::padding::padded;
use super::{Binder, Relation, Scope, Typed, excerpt, extend, holds, kernel, projection};
use crate::engine::types;
use crate::sql::{ast, name_parts};
use crate::{Error, Result};

pub(super) type Items = Vec<(String, Typed)>;

#[derive(Default)]
struct SelectList {
    items: Items,
    generator: Option<Generator>,
    /// Aliased items that draw random values. Each becomes a column, so that all uses of the alias see one value.
    draws: Vec<(Column, Expr)>,
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, order: Option<&ast::OrderBy>) -> Result<Relation> {
        let Relation { plan, columns } = self.from(select)?;
        let scope = Scope { windows: select.named_window.clone(), ..Scope::of(columns) };
        self.in_scope(scope, |binder| binder.select_from(plan, select, order))
    }

    fn select_from(
        &mut self,
        mut plan: LogicalPlan,
        select: &ast::Select,
        order: Option<&ast::OrderBy>,
    ) -> Result<Relation> {
        if let Some(condition) = &select.selection {
            let condition = self.predicate(condition)?;
            let mut condition = if condition.contains_outer() { self.hoist_keys(condition)? } else { condition };
            self.hoist_aggregates(&mut condition)?;
            check_row_wise(&condition, "WHERE")?;
            plan = self.filter(plan, condition)?;
        }
        let mut list = SelectList::default();
        for item in &select.projection {
            self.select_item(item, &mut list)?;
        }
        let SelectList { mut items, mut generator, mut draws } = list;
        let grouping = self.grouping(&select.group_by, &items)?;
        let mut having = select.having.as_ref().map(|condition| self.having(condition, &grouping.keys)).transpose()?;
        self.expressions(&select.distribute_by)?;
        let mut sorts = self.sort_keys(order, &items)?;

        let mut outputs: Vec<&mut Expr> = items
            .iter_mut()
            .map(|(_, item)| &mut item.expr)
            .chain(sorts.iter_mut().map(|sort| &mut sort.expr))
            .collect();
        let grouped = grouping.is_present() || having.is_some();
        let mut all: Vec<&mut Expr> = outputs.iter_mut().map(|output| &mut **output).chain(&mut having).collect();
        all.extend(generator.as_mut().map(|generator| &mut generator.array));
        all.iter_mut().try_for_each(|output| self.hoist_aggregates(output))?;
        if grouped || all.iter().any(|output| has_aggregate(output)) {
            let is_input = |(draw, _): &mut (Column, Expr)| {
                let aggregates =
                    |node: &Expr| matches!(node, Expr::AggregateFunction(_)) && node.column_refs().contains(draw);
                grouping.keys.iter().any(|key| key.column_refs().contains(draw))
                    || all.iter().any(|e| holds(e, aggregates))
            };
            plan = self.draw(plan, draws.extract_if(.., is_input).collect())?;
            all.extend(draws.iter_mut().map(|(_, value)| value));
            plan = self.aggregate(plan, grouping, &mut all)?;
        }
        let (early, late) = if having.is_some() { (draws, Vec::new()) } else { (Vec::new(), draws) };
        if let Some(condition) = having {
            if has_window(&condition) {
                return Err(Error::invalid("Window functions are not allowed in HAVING"));
            }
            plan = self.draw(plan, early)?;
            plan = self.filter(plan, condition)?;
        }
        if let Some(generator) = &mut generator {
            plan = self.generate(plan, generator)?;
        }
        plan = self.draw(plan, late)?;
        plan = self.lift(plan, outputs.iter_mut().map(|output| &mut **output))?;
        plan = self.windows(plan, &mut outputs)?;
        plan = self.lift(plan, outputs)?;
        self.finish(plan, items, select.distinct.is_some(), sorts)
    }

    fn draw(&mut self, input: LogicalPlan, draws: Vec<(Column, Expr)>) -> Result<LogicalPlan> {
        draws.into_iter().try_fold(input, |input, (column, mut value)| {
            extend(self.lift(input, [&mut value])?, vec![value.alias(column.name)])
        })
    }

    /// A name means a grouped column if there is one, and otherwise an alias.
    fn having(&mut self, condition: &ast::Expr, keys: &[Expr]) -> Result<Expr> {
        let Scope { columns, aliases, aliases_first, .. } = self.scope()?;
        let grouped: Vec<_> = columns.iter().filter(|column| keys.contains(&padded(column.value()).expr)).collect();
        aliases.retain(|(alias, _)| !grouped.iter().any(|column| same_name(&column.name, alias)));
        *aliases_first = true;
        self.predicate(condition)
    }

    /// ORDER BY over a relation that is not a plain SELECT.
    pub(super) fn sorted(&mut self, relation: Relation, order: &ast::OrderBy) -> Result<Relation> {
        let items: Items = relation.columns.iter().map(|column| (column.name.clone(), column.value())).collect();
        let mut sorts = self.in_scope(Scope::of(relation.columns), |binder| binder.sort_keys(Some(order), &items))?;
        sorts.iter().try_for_each(|sort| check_row_wise(&sort.expr, "this ORDER BY"))?;
        let plan = self.lift(relation.plan, sorts.iter_mut().map(|sort| &mut sort.expr))?;
        self.finish(plan, items, false, sorts)
    }

    /// Projects and sorts. A sort key that is not an item is carried along and then dropped.
    fn finish(
        &mut self,
        input: LogicalPlan,
        mut items: Items,
        distinct: bool,
        mut sorts: Vec<SortExpr>,
    ) -> Result<Relation> {
        let shown = items.len();
        let mut positions = Vec::new();
        for sort in &sorts {
            positions.push(items.iter().position(|(_, item)| item.expr == sort.expr).unwrap_or_else(|| {
                items.push(("sort_key".into(), Typed::new(sort.expr.clone(), DataType::Null)));
                items.len() - 1
            }));
        }
        if distinct && !items[shown..].iter().all(|(_, key)| is_function_of(&key.expr, &items[..shown])) {
            return Err(Error::invalid("With SELECT DISTINCT, ORDER BY can use only what is in the SELECT list"));
        }
        let mut relation = self.project(input, items)?;
        if distinct {
            relation = relation.distinct()?;
        }
        let Relation { mut plan, mut columns } = relation;
        if !sorts.is_empty() {
            sorts.iter_mut().zip(positions).for_each(|(sort, position)| sort.expr = columns[position].value().expr);
            plan = LogicalPlan::Sort(Sort { expr: sorts, input: Arc::new(plan), fetch: None });
        }
        if columns.len() > shown {
            columns.truncate(shown);
            plan = projection(plan, columns.iter().map(|column| column.value().expr).collect())?;
        }
        Ok(Relation { plan, columns })
    }

    fn select_item(&mut self, item: &ast::SelectItem, list: &mut SelectList) -> Result<()> {
        use ast::{SelectItem as Item, SelectItemQualifiedWildcardKind::ObjectName};
        let (expr, aliases) = match item {
            Item::UnnamedExpr(expr) => (expr, &[][..]),
            Item::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
            Item::ExprWithAliases { expr, aliases } => (expr, aliases.as_slice()),
            Item::Wildcard(_) => return self.star(&[]).map(|items| list.items.extend(items)),
            Item::QualifiedWildcard(ObjectName(name), _) => {
                return self.star(&name_parts(name)).map(|items| list.items.extend(items));
            }
            other => return Err(Error::unsupported(format!("The SELECT item {}", excerpt(other)))),
        };
        let items = match (expr, aliases) {
            (ast::Expr::Function(call), _) if let Some(name) = generator_name(&call.name) => {
                if list.generator.is_some() {
                    return Err(Error::invalid("A SELECT list can have only one generator. Use LATERAL VIEW for more"));
                }
                list.generator.insert(self.generator(name, call_arguments(call)?)?.named(aliases)?).columns.clone()
            }
            (_, []) => vec![(default_name(expr), self.settled(expr)?)],
            (_, [alias]) => {
                let mut value = self.settled(expr)?;
                if value.expr.is_volatile() && !has_aggregate(&value.expr) && !has_window(&value.expr) {
                    let column = Column::new_unqualified(self.unique_name(&alias.value));
                    list.draws.push((column.clone(), std::mem::replace(&mut value.expr, Expr::Column(column))));
                }
                vec![(alias.value.clone(), value)]
            }
            _ => return Err(Error::invalid(format!("{} is one value, so it takes one alias", excerpt(expr)))),
        };
        if !aliases.is_empty() {
            self.scope()?.aliases.extend(items.iter().cloned());
        }
        list.items.extend(items);
        Ok(())
    }

    /// The columns of a table, or the fields of a struct.
    pub(super) fn star(&mut self, qualifier: &[String]) -> Result<Items> {
        let qualifier: Vec<&str> = qualifier.iter().map(String::as_str).collect();
        let columns = self.scope()?.columns.iter().filter(|column| column.is_under(&qualifier));
        let items: Items = columns.map(|column| (column.name.clone(), padded(column.value()))).collect();
        if !items.is_empty() {
            return Ok(items);
        }
        if qualifier.is_empty() {
            return Err(Error::invalid("SELECT * needs a FROM clause"));
        }
        if let Some(value) = self.lookup(&qualifier)?
            && let DataType::Struct(fields) = &value.data_type
        {
            return fields
                .iter()
                .map(|field| Ok((field.name().clone(), self.field(value.clone(), field.name())?)))
                .collect();
        }
        Err(Error::invalid(format!("`{}` is neither a table of the query nor a struct", qualifier.join("."))))
    }

    /// An expression to group, partition or sort by.
    pub(super) fn key(&mut self, expression: &ast::Expr) -> Result<Typed> {
        ordered(self.settled(expression)?)
    }

    /// In GROUP BY and ORDER BY, an integer is the position of an item.
    pub(super) fn key_or_position(&mut self, expression: &ast::Expr, items: &Items) -> Result<Typed> {
        if let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(text, _), .. }) = expression
            && let Ok(position) = text.parse::<usize>()
        {
            let item = position.checked_sub(1).and_then(|index| items.get(index));
            let (_, item) = item.ok_or_else(|| {
                Error::invalid(format!(
                    "Position {position} is not in the SELECT list, which has {} items",
                    items.len()
                ))
            })?;
            return ordered(self.copy(item)?);
        }
        self.key(expression)
    }

    fn sort_keys(&mut self, order: Option<&ast::OrderBy>, items: &Items) -> Result<Vec<SortExpr>> {
        let Some(order) = order else { return Ok(Vec::new()) };
        let keys: Vec<(Typed, ast::OrderByOptions)> = match &order.kind {
            ast::OrderByKind::All(options) if let Some(column) = self.column_named_all()? => {
                vec![(ordered(column)?, *options)]
            }
            ast::OrderByKind::All(options) => {
                items.iter().map(|(_, item)| ordered(item.clone()).map(|key| (key, *options))).try_collect()?
            }
            ast::OrderByKind::Expressions(keys) => {
                let scope = self.scope()?;
                (scope.aliases, scope.aliases_first) = (items.clone(), true);
                keys.iter()
                    .map(|key| self.key_or_position(&key.expr, items).map(|bound| (bound, key.options)))
                    .try_collect()?
            }
        };
        let keys: Vec<_> = keys.into_iter().unique_by(|(key, _)| key.expr.clone()).collect();
        // The order of the two zeros matters only if a later key could break their tie.
        let last = keys.len().saturating_sub(1);
        let sorts = keys.into_iter().enumerate().map(|(position, (key, options))| {
            sort(if position < last { without_negative_zero(key) } else { key }.expr, options)
        });
        Ok(sorts.collect())
    }
}

impl Relation {
    pub(super) fn distinct(self) -> Result<Self> {
        self.columns.iter().try_for_each(|column| ordered(column.value()).map(drop))?;
        Ok(Self { plan: LogicalPlan::Distinct(Distinct::All(Arc::new(self.plan))), columns: self.columns })
    }
}

/// Whether `expr` reads its input only through `items`.
fn is_function_of(expr: &Expr, items: &[(String, Typed)]) -> bool {
    let visit = |node: &Expr| {
        Ok(match node {
            _ if items.iter().any(|(_, item)| item.expr == *node) => TreeNodeRecursion::Jump,
            Expr::Column(_) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    };
    !expr.is_volatile() && !matches!(expr.apply(visit), Ok(TreeNodeRecursion::Stop))
}

pub(super) fn ordered(value: Typed) -> Result<Typed> {
    if !types::orderable(&value.data_type) {
        return Err(Error::invalid(format!(
            "Values of type {} cannot be grouped or sorted",
            types::name(&value.data_type)
        )));
    }
    Ok(value)
}

/// The same value with one zero instead of two, for the operators that compare floats by their bits.
pub(crate) fn without_negative_zero(value: Typed) -> Typed {
    let data_type = value.data_type.clone();
    if !data_type.is_floating() {
        return value;
    }
    kernel("one_zero", [value], data_type, |arrays| Ok(normalize_float_zero(&arrays[0])))
}

/// The name of an item without an alias, close to the one that Spark makes up.
pub(super) fn default_name(expression: &ast::Expr) -> String {
    if let Some(name) = own_name(expression) {
        return name.to_owned();
    }
    match expression {
        ast::Expr::Cast { expr, .. } if own_name(expr).is_some() => default_name(expr),
        ast::Expr::Value(literal) => literal.value.clone().into_string().unwrap_or_else(|| literal.to_string()),
        ast::Expr::Nested(inner) => default_name(inner),
        ast::Expr::BinaryOp { .. } => format!("({expression})"),
        other => {
            Some(other.to_string()).filter(|text| !text.eq_ignore_ascii_case("count(*)")).unwrap_or("count(1)".into())
        }
    }
}
