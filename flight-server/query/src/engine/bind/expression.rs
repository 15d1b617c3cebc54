//! Expressions, form by form.

use arrow::datatypes::DataType;

use datafusion::logical_expr::{Case, Expr, Like, Operator, binary_expr, cast};
use itertools::Itertools;
use paimon_storage::names::{did_you_mean, same_name};

use super::generate::{call_arguments, generator_name};
use super::operators::can_fail;
use super::{Binder, Typed, excerpt, kernel, literal, padding};
use crate::engine::functions;
use crate::engine::kernels::cast::CastMode;
use crate::engine::kernels::collection;
use crate::engine::types;
use crate::sql::{ast, cast_type};
use crate::{Error, Result};

impl Binder<'_> {
    pub fn expression(&mut self, expression: &ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        match expression {
            E::Identifier(name) => self.name(std::slice::from_ref(name)),
            E::CompoundIdentifier(parts) => self.name(parts),
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            E::Value(value) => self.value(&value.value),
            E::TypedString(literal) => self.typed_string(literal),
            E::Interval(interval) => literal::interval(interval),
            E::Nested(inner) => self.expression(inner),
            E::BinaryOp { left, op, right } => self.binary(expression, left, op, right),
            E::UnaryOp { op, expr } => self.unary(*op, expr),
            E::Function(call) if generator_name(&call.name).is_some() => Err(Error::invalid(format!(
                "{} makes rows, so it must be a whole SELECT item, a LATERAL VIEW or a table",
                call.name
            ))),
            E::Function(call) => match call.name.to_string().to_lowercase().as_str() {
                name @ ("grouping" | "grouping_id") => self.grouping_call(name, call_arguments(call)?),
                _ => self.call(call),
            },
            other => self.special_form(other),
        }
    }

    pub(super) fn expressions<'e>(&mut self, all: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Typed>> {
        all.into_iter().map(|expression| self.expression(expression)).collect()
    }

    fn special_form(&mut self, expression: &ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        match expression {
            E::Cast { kind, expr, data_type, .. } => {
                let mode = if *kind == ast::CastKind::TryCast { CastMode::Try } else { CastMode::Strict };
                let value = Typed { folded: true, ..self.expression(expr)? };
                match data_type {
                    ast::DataType::Custom(name, units) if name.to_string() == "INTERVAL" => match literal::span(units)?
                    {
                        Some(span) => functions::interval::cast_to(self, value, span, mode),
                        None => self.cast_as(value, &types::INTERVAL, mode),
                    },
                    _ => self.cast_as(value, &cast_type(data_type)?.to_arrow(), mode),
                }
            }
            E::IsNull(value) | E::IsUnknown(value) => Ok(Typed::boolean(self.settled(value)?.expr.is_null())),
            E::IsNotNull(value) | E::IsNotUnknown(value) => Ok(Typed::boolean(self.settled(value)?.expr.is_not_null())),
            E::IsTrue(value) => Ok(Typed::boolean(self.predicate(value)?.is_true())),
            E::IsNotTrue(value) => Ok(Typed::boolean(self.predicate(value)?.is_not_true())),
            E::IsFalse(value) => Ok(Typed::boolean(self.predicate(value)?.is_false())),
            E::IsNotFalse(value) => Ok(Typed::boolean(self.predicate(value)?.is_not_false())),
            E::IsDistinctFrom(left, right) => self.comparison(left, Operator::IsDistinctFrom, right),
            E::IsNotDistinctFrom(left, right) => self.comparison(left, Operator::IsNotDistinctFrom, right),
            E::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.expression(expr)?, self.expression(low)?, self.expression(high)?);
                let copy = self.copy(&value)?;
                let (above, below) =
                    (self.compare(copy, Operator::GtEq, low)?, self.compare(value, Operator::LtEq, high)?);
                Ok(Typed::boolean(negate_if(*negated, above.expr.and(below.expr))))
            }
            E::InList { expr, list, negated } => self.in_list(expr, list, *negated),
            E::Like { negated, any: false, expr, pattern, escape_char }
            | E::ILike { negated, any: false, expr, pattern, escape_char } => {
                let like = self.like(expr, pattern, escape_char.as_ref(), matches!(expression, E::ILike { .. }))?;
                Ok(Typed::boolean(negate_if(*negated, like.expr)))
            }
            E::AnyOp { left, compare_op: ast::BinaryOperator::Custom(operator), right, .. }
            | E::AllOp { left, compare_op: ast::BinaryOperator::Custom(operator), right }
                if let E::Tuple(patterns) = right.as_ref() =>
            {
                let mut tests = Vec::new();
                for pattern in patterns {
                    let like = self.like(left, pattern, None, operator.ends_with("ILIKE"))?;
                    let test = Typed::boolean(negate_if(operator.starts_with("NOT"), like.expr));
                    tests.push(self.copy(&test)?.expr);
                }
                let combine = if matches!(expression, E::AnyOp { .. }) { Expr::or } else { Expr::and };
                Ok(Typed::boolean(tests.into_iter().tree_reduce(combine).unwrap_or_default()))
            }
            E::RLike { negated, expr, pattern, .. } => {
                let matches = self.function_of("rlike", [expr.as_ref(), pattern])?;
                Ok(Typed::boolean(negate_if(*negated, matches.expr)))
            }
            E::Case { operand, conditions, else_result, .. } => {
                let operand = operand.as_ref().map(|operand| self.expression(operand)).transpose()?;
                let mut branches = Vec::new();
                for branch in conditions {
                    let mut condition = self.expression(&branch.condition)?;
                    if let Some(operand) = &operand {
                        let operand = self.copy(operand)?;
                        condition = self.compare(operand, Operator::Eq, condition)?;
                    }
                    branches.push((condition, self.expression(&branch.result)?));
                }
                let otherwise = else_result.as_ref().map(|value| self.expression(value)).transpose()?;
                self.case(branches, otherwise)
            }
            E::Tuple(values) => self.row(values),
            E::Struct { values, fields } if fields.is_empty() => self.row(values),
            E::Subquery(query) => self.scalar_subquery(query),
            E::Exists { subquery, negated } => self.exists(subquery, *negated),
            E::InSubquery { expr, subquery, negated } => self.in_subquery(expr, subquery, *negated),
            E::Extract { field, expr, .. } => {
                let arguments = vec![Typed::literal(field.to_string().replace('\'', "")), self.expression(expr)?];
                functions::call(self, "date_part", arguments)
            }
            E::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.function_of("substring", [expr.as_ref(), from].into_iter().chain(substring_for.as_deref()))
            }
            E::Position { expr, r#in } => self.function_of("instr", [r#in.as_ref(), expr]),
            E::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.function_of(name, trim_what.as_deref().into_iter().chain([expr.as_ref()]))
            }
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                let arguments = [expr, overlay_what, overlay_from].into_iter().chain(overlay_for);
                self.function_of("overlay", arguments.map(AsRef::as_ref))
            }
            E::Lambda(_) => Err(Error::invalid("A lambda must be an argument of a function such as transform")),
            other => Err(Error::unsupported(format!("The expression {}", excerpt(other)))),
        }
    }

    fn function_of<'e>(&mut self, name: &str, arguments: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Typed> {
        let arguments = self.expressions(arguments)?;
        functions::call(self, name, arguments)
    }

    pub(super) fn predicate(&mut self, expression: &ast::Expr) -> Result<Expr> {
        let value = self.expression(expression)?;
        self.condition(value)
    }

    /// Binds an expression whose context implies no type. A bare parameter is a string until a value is bound.
    pub(super) fn settled(&mut self, expression: &ast::Expr) -> Result<Typed> {
        let value = self.expression(expression)?;
        if matches!(value.expr, Expr::Placeholder(_)) { Typed::null(&DataType::Utf8) } else { Ok(value) }
    }

    fn name(&mut self, parts: &[ast::Ident]) -> Result<Typed> {
        let names: Vec<&str> = parts.iter().map(|part| part.value.as_str()).collect();
        if let Some(value) = self.lookup(&names)? {
            return Ok(value);
        }
        match parts {
            [word]
                if word.quote_style.is_none()
                    && ["current_date", "current_timestamp", "current_user"]
                        .iter()
                        .any(|f| same_name(f, &word.value)) =>
            {
                functions::call(self, &word.value.to_lowercase(), Vec::new())
            }
            [word] if same_name(&word.value, "grouping__id") => self.grouping_call("grouping_id", &[]),
            _ => Err(self.unknown_column(&names)),
        }
    }

    fn access(&mut self, root: &ast::Expr, chain: &[ast::AccessExpr]) -> Result<Typed> {
        fn dotted(step: &ast::AccessExpr) -> Option<&ast::Ident> {
            if let ast::AccessExpr::Dot(ast::Expr::Identifier(name)) = step { Some(name) } else { None }
        }
        let (mut value, used) = match root {
            ast::Expr::Identifier(first) => {
                let parts: Vec<_> = [first].into_iter().chain(chain.iter().map_while(dotted)).cloned().collect();
                (self.name(&parts)?, parts.len() - 1)
            }
            other => (self.expression(other)?, 0),
        };
        for step in &chain[used..] {
            value = match (dotted(step), step) {
                (Some(name), _) => self.field(value, &name.value)?,
                (_, ast::AccessExpr::Subscript(ast::Subscript::Index { index })) => {
                    let index = self.expression(index)?;
                    self.subscript(value, index, 0)?
                }
                _ => return Err(Error::invalid(format!("Syntax error: unexpected {}", excerpt(step)))),
            };
        }
        Ok(value)
    }

    /// `value.name`: a field of a struct, that field of each struct in an array, or a map's value.
    pub(super) fn field(&mut self, value: Typed, name: &str) -> Result<Typed> {
        let (holder, in_array) = match &value.data_type {
            DataType::Map(..) => return self.subscript(value, Typed::literal(name), 0),
            DataType::List(element) => (element.data_type(), true),
            other => (other, false),
        };
        let DataType::Struct(fields) = holder else {
            return Err(Error::invalid(format!(
                "A value of type {} has no field `{name}`",
                types::name(&value.data_type)
            )));
        };
        let Ok(position) = fields.iter().positions(|field| same_name(field.name(), name)).exactly_one() else {
            let hint = did_you_mean(name, fields.iter().map(|field| field.name().as_str()));
            return Err(Error::invalid(format!("{} has no single field `{name}`.{hint}", types::name(holder))));
        };
        let data_type = fields[position].data_type().clone();
        let data_type = if in_array { types::list(data_type) } else { data_type };
        Ok(kernel(format!("field_{position}"), [value], data_type, move |arrays| {
            collection::field(&arrays[0], position)
        }))
    }

    /// `value[index]`, where an array's elements count from `first`.
    pub fn subscript(&mut self, value: Typed, index: Typed, first: i64) -> Result<Typed> {
        let data_type = value.data_type.clone();
        if let Some((key, result)) = types::map_parts(&data_type) {
            // A key that the map's type cannot hold is simply absent.
            let exact = types::as_decimal(key).is_some() && index.data_type.is_integer();
            let index = if exact { self.cast_as(index, key, CastMode::Try)? } else { self.implicit(index, key)? };
            return Ok(kernel("map_value", [value, index], result.clone(), |a| collection::lookup(&a[0], &a[1])));
        }
        match &data_type {
            DataType::List(element) => {
                let arguments = [value, self.implicit(index, &DataType::Int64)?];
                let body = move |a: &[_]| collection::element(&a[0], &a[1], first, true);
                Ok(kernel(format!("element_from_{first}"), arguments, element.data_type().clone(), body))
            }
            DataType::Null => Ok(value),
            DataType::Struct(_) => self.field(value, index.text("The name of a field")?),
            other => Err(Error::invalid(format!("A value of type {} has no elements", types::name(other)))),
        }
    }

    /// The value of the first branch whose condition holds. No other branch is computed.
    pub fn case(&mut self, branches: Vec<(Typed, Typed)>, otherwise: Option<Typed>) -> Result<Typed> {
        let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        results.extend(otherwise);
        let (results, data_type) = self.unify(results)?;
        let span = results.first().and_then(|result| result.span);
        // DataFusion turns a CASE of booleans into AND and OR, which compute every branch on every row.
        let disguised = data_type == DataType::Boolean
            && results.iter().chain(conditions.iter().skip(1)).any(|value| can_fail(&value.expr));
        let mut results = results
            .into_iter()
            .map(|result| Box::new(if disguised { cast(result.expr, DataType::Int8) } else { result.expr }));
        let conditions: Vec<_> =
            conditions.into_iter().map(|value| self.condition(value).map(Box::new)).try_collect()?;
        let branches = conditions.into_iter().zip(&mut results).collect();
        let case = Expr::Case(Case::new(None, branches, results.next()));
        Ok(Typed { span, ..Typed::new(if disguised { cast(case, DataType::Boolean) } else { case }, data_type) })
    }

    fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr], negated: bool) -> Result<Typed> {
        let values = self.expressions([value].into_iter().chain(list))?;
        let mut list = self.comparable(values)?;
        let value = list.remove(0);
        if let Some(test) = padding::stored_equality(&value, &list) {
            return Ok(Typed::boolean(negate_if(negated, test)));
        }
        // DataFusion's IN compares the bits of floats, so 0 must be listed with both signs.
        let is_zero = |item: &datafusion::common::ScalarValue| {
            use datafusion::common::ScalarValue::{Float32, Float64};
            matches!(item, Float32(Some(0.0)) | Float64(Some(0.0)))
        };
        if let Some(zero) = list.iter().filter_map(Expr::as_literal).find(|item| is_zero(item)) {
            list.push(Expr::Literal(zero.arithmetic_negate()?, None));
        }
        if let [only] = list.as_mut_slice() {
            let operator = if negated { Operator::NotEq } else { Operator::Eq };
            return Ok(Typed::boolean(binary_expr(value, operator, std::mem::take(only))));
        }
        Ok(Typed::boolean(value.in_list(list, negated)))
    }

    fn like(
        &mut self,
        value: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<&ast::ValueWithSpan>,
        any_case: bool,
    ) -> Result<Typed> {
        let (value, pattern) = (self.expression(value)?, self.expression(pattern)?);
        let escape =
            escape.map_or_else(|| "\\".into(), |escape| escape.value.clone().into_string().unwrap_or_default());
        let escape = escape.chars().exactly_one().map_err(|_| Error::invalid("ESCAPE takes one character"))?;
        functions::like(self, value, pattern, escape, any_case)
    }
}

fn negate_if(negated: bool, condition: Expr) -> Expr {
    match condition {
        _ if !negated => condition,
        Expr::Like(like) => Expr::Like(Like { negated: !like.negated, ..like }),
        _ => !condition,
    }
}

/// The name that a column or field lends to the expression that reads it, spelt as the query does.
pub(super) fn own_name(expression: &ast::Expr) -> Option<&str> {
    match expression {
        ast::Expr::Identifier(name) => Some(&name.value),
        ast::Expr::CompoundIdentifier(parts) => Some(&parts.last()?.value),
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            ast::AccessExpr::Dot(field) => own_name(field),
            ast::AccessExpr::Subscript(_) => None,
        },
        ast::Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}
