//! Logic, comparison and arithmetic.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use datafusion::logical_expr::{Expr, Operator, binary_expr};
use itertools::Itertools;

use super::subquery::is_subquery;
use super::{Binder, Typed, holds, kernel, literal, padding};
use crate::engine::kernels::arithmetic::{self, Operation};
use crate::engine::kernels::interval::{Span, is_interval};
use crate::engine::{functions, types};
use crate::sql::ast::{self, BinaryOperator as Op, UnaryOperator};
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn binary(&mut self, whole: &ast::Expr, left: &ast::Expr, op: &Op, right: &ast::Expr) -> Result<Typed> {
        match op {
            Op::And | Op::Or => return self.logical_chain(whole, op),
            Op::Eq => return self.comparison(left, Operator::Eq, right),
            Op::NotEq => return self.comparison(left, Operator::NotEq, right),
            Op::Lt => return self.comparison(left, Operator::Lt, right),
            Op::LtEq => return self.comparison(left, Operator::LtEq, right),
            Op::Gt => return self.comparison(left, Operator::Gt, right),
            Op::GtEq => return self.comparison(left, Operator::GtEq, right),
            Op::Spaceship => return self.comparison(left, Operator::IsNotDistinctFrom, right),
            _ => {}
        }
        let (left, right) = (self.expression(left)?, self.expression(right)?);
        match op {
            Op::Plus => self.arithmetic(left, Operation::Add, right),
            Op::Minus => self.arithmetic(left, Operation::Subtract, right),
            Op::Multiply => self.arithmetic(left, Operation::Multiply, right),
            Op::Divide => self.arithmetic(left, Operation::Divide, right),
            Op::Modulo => self.arithmetic(left, Operation::Remainder, right),
            Op::MyIntegerDivide => self.integer_divide(left, right),
            Op::StringConcat => functions::call(self, "concat", vec![left, right]),
            Op::BitwiseAnd => self.bitwise(left, Operator::BitwiseAnd, right),
            Op::BitwiseOr => self.bitwise(left, Operator::BitwiseOr, right),
            Op::BitwiseXor => self.bitwise(left, Operator::BitwiseXor, right),
            other => Err(Error::unsupported(format!("The operator {other}"))),
        }
    }

    /// Builds a balanced tree, since tools send chains of thousands of ORs and DataFusion recurses on depth.
    fn logical_chain(&mut self, whole: &ast::Expr, op: &Op) -> Result<Typed> {
        let (mut terms, mut rest) = (Vec::new(), whole);
        while let ast::Expr::BinaryOp { left, op: next, right } = rest
            && next == op
        {
            terms.push(right.as_ref());
            rest = left;
        }
        terms.push(rest);
        let terms: Vec<Expr> = terms.into_iter().rev().map(|term| self.predicate(term)).try_collect()?;
        let combine = if *op == Op::And { Expr::and } else { Expr::or };
        let mut guarded: Vec<Expr> = Vec::new();
        for (position, term) in terms.iter().enumerate() {
            let guard = guards(term, &terms[..position]).into_iter().cloned().tree_reduce(combine);
            guarded.push(match guard {
                None => term.clone(),
                Some(guard) => {
                    let guard = self.copy(&Typed::boolean(guard))?.expr;
                    let undecided = if *op == Op::And { guard.is_not_false() } else { guard.is_not_true() };
                    self.case(vec![(Typed::boolean(undecided), Typed::boolean(term.clone()))], None)?.expr
                }
            });
        }
        Ok(Typed::boolean(guarded.into_iter().tree_reduce(combine).unwrap_or_default()))
    }

    pub(super) fn unary(&mut self, op: UnaryOperator, operand: &ast::Expr) -> Result<Typed> {
        match (op, operand) {
            // The sign belongs to the literal: -2147483648 is an INT.
            (UnaryOperator::Minus, ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(text, _), .. })) => {
                Ok(Typed::literal(literal::number(&format!("-{text}"))?))
            }
            (UnaryOperator::Not | UnaryOperator::BangNot, _) => Ok(Typed::boolean(!self.predicate(operand)?)),
            (UnaryOperator::Plus | UnaryOperator::Minus, _) => {
                let value = self.expression(operand)?;
                let value = self.signed(value)?;
                Ok(if op == UnaryOperator::Plus { value } else { negate(value) })
            }
            (UnaryOperator::BitwiseNot, _) => {
                let value = self.expression(operand)?;
                self.bitwise(value, Operator::BitwiseXor, Typed::literal(-1i8))
            }
            _ => Err(Error::unsupported(format!("The operator {op}"))),
        }
    }

    /// A number as it is, and a string or NULL as a DOUBLE.
    pub fn numeric(&mut self, value: Typed) -> Result<Typed> {
        if value.data_type.is_numeric() { Ok(value) } else { self.implicit(value, &DataType::Float64) }
    }

    /// A number or an interval.
    pub fn signed(&mut self, value: Typed) -> Result<Typed> {
        if is_interval(&value.data_type) { Ok(value) } else { self.numeric(value) }
    }

    pub(super) fn comparison(&mut self, left: &ast::Expr, operator: Operator, right: &ast::Expr) -> Result<Typed> {
        let (left, right) = (self.expression(left)?, self.expression(right)?);
        self.compare(left, operator, right)
    }

    pub fn compare(&mut self, left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
        let operands = self.comparable(vec![left, right])?;
        if operator == Operator::Eq
            && let Some(test) = padding::stored_equality(&operands[0], &operands[1..])
        {
            return Ok(Typed::boolean(test));
        }
        let operands = operands.into_iter();
        Ok(Typed::boolean(operands.reduce(|left, right| binary_expr(left, operator, right)).unwrap_or_default()))
    }

    fn bitwise(&mut self, left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
        let (operands, data_type) = self.unify(vec![left, right])?;
        if data_type.is_null() {
            return Typed::null(&DataType::Int32);
        }
        if !data_type.is_integer() {
            return Err(Error::invalid(format!("Bitwise operators take integers, not {}", types::name(&data_type))));
        }
        let operands = operands.into_iter().map(|operand| operand.expr);
        Ok(Typed::new(operands.reduce(|left, right| binary_expr(left, operator, right)).unwrap_or_default(), data_type))
    }

    pub fn arithmetic(&mut self, left: Typed, operation: Operation, right: Typed) -> Result<Typed> {
        if left.data_type.is_temporal() || right.data_type.is_temporal() {
            return functions::time_arithmetic(self, left, operation, right);
        }
        let common = match types::common(&left.data_type, &right.data_type) {
            Some(DataType::Null | DataType::Utf8) => DataType::Float64,
            Some(DataType::Decimal128(precision, scale)) => {
                let fallback = DataType::Decimal128(precision, scale);
                let (left, right) = (self.decimal_operand(left, &fallback)?, self.decimal_operand(right, &fallback)?);
                let (precision, scale) = operation.decimal_type(decimal_parts(&left), decimal_parts(&right));
                return Ok(decimal_arithmetic(left, operation, right, (precision, scale)));
            }
            Some(number) if number.is_numeric() && operation == Operation::Divide => DataType::Float64,
            Some(number) if number.is_numeric() => number,
            _ => return Err(mismatch(&left, operation, &right)),
        };
        let operands = [self.cast(left, &common)?, self.cast(right, &common)?];
        Ok(kernel(operation.name(), operands, common, move |arrays| operation.apply(&arrays[0], &arrays[1])))
    }

    /// An integer literal counts only the digits that it has.
    fn decimal_operand(&mut self, value: Typed, fallback: &DataType) -> Result<Typed> {
        let digits = |n: i64| n.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1);
        let data_type = match (value.as_literal().filter(|_| !value.folded), types::as_decimal(&value.data_type)) {
            (Some(ScalarValue::Int16(Some(n))), _) => DataType::Decimal128(digits((*n).into()), 0),
            (Some(ScalarValue::Int32(Some(n))), _) => DataType::Decimal128(digits((*n).into()), 0),
            (Some(ScalarValue::Int64(Some(n))), _) => DataType::Decimal128(digits(*n), 0),
            (_, Some((precision, scale))) => DataType::Decimal128(precision, scale),
            _ => fallback.clone(),
        };
        self.cast(value, &data_type)
    }

    pub fn integer_divide(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        match types::common(&left.data_type, &right.data_type) {
            Some(DataType::Decimal128(..)) => {
                let (dividend, divisor) = (self.copy(&left)?, self.copy(&right)?);
                let remainder = self.arithmetic(dividend, Operation::Remainder, divisor)?;
                let multiple = self.arithmetic(left, Operation::Subtract, remainder)?;
                let quotient = self.arithmetic(multiple, Operation::Divide, right)?;
                self.cast(quotient, &DataType::Int64)
            }
            Some(common) if common.is_integer() || common.is_null() => {
                let operands = [self.cast(left, &DataType::Int64)?, self.cast(right, &DataType::Int64)?];
                Ok(kernel("div", operands, DataType::Int64, |arrays| Operation::Divide.apply(&arrays[0], &arrays[1])))
            }
            Some(common) if Span::widest(&common).is_some() => functions::interval::divide(self, left, right),
            _ => Err(Error::invalid("DIV takes integers, decimals or intervals")),
        }
    }
}

/// Whether `expr` has one of the operations that queries commonly guard against bad values.
pub(crate) fn can_fail(expr: &Expr) -> bool {
    const FALLIBLE: [&str; 12] = [
        "div",
        "remainder",
        "element_from",
        "cast_as",
        "parse_",
        "make_",
        "to_number",
        "to_binary",
        "url_decode",
        "elt",
        "raise_error",
        "assert_true",
    ];
    holds(
        expr,
        |node| matches!(node, Expr::ScalarFunction(call) if FALLIBLE.iter().any(|name| call.name().starts_with(name))),
    )
}

/// The earlier terms that may be there to keep `term` from failing, as in `n <> 0 AND 1 / n > x`. Spark stops at the
/// term that decides a row, but DataFusion computes all terms on all rows.
fn guards<'a>(term: &Expr, earlier: &'a [Expr]) -> Vec<&'a Expr> {
    const NEAREST: usize = 8;
    let is_plain = |expr: &Expr| !expr.is_volatile() && !expr.contains_outer() && !holds(expr, is_subquery);
    // The optimizer must still recognise the keys of a join.
    let joins = matches!(term, Expr::BinaryExpr(e) if e.op == Operator::Eq && e.left.any_column_refs() && e.right.any_column_refs());
    if earlier.is_empty() || joins || !can_fail(term) || !is_plain(term) {
        return Vec::new();
    }
    let columns = term.column_refs();
    let related = |guard: &&Expr| is_plain(guard) && !guard.column_refs().is_disjoint(&columns);
    earlier[earlier.len().saturating_sub(NEAREST)..].iter().filter(related).collect()
}

pub(crate) fn negate(value: Typed) -> Typed {
    let (data_type, span) = (value.data_type.clone(), value.span);
    Typed { span, ..kernel("negative", [value], data_type, |arrays| arithmetic::negate(&arrays[0])) }
}

fn decimal_parts(value: &Typed) -> (u8, i8) {
    types::as_decimal(&value.data_type).unwrap_or((types::MAX_PRECISION, 0))
}

pub(crate) fn decimal_arithmetic(left: Typed, operation: Operation, right: Typed, result: (u8, i8)) -> Typed {
    let data_type = DataType::Decimal128(result.0, result.1);
    kernel(operation.name(), [left, right], data_type, move |arrays| {
        operation.on_decimals(&arrays[0], &arrays[1], result)
    })
}

pub(crate) fn mismatch(left: &Typed, operation: Operation, right: &Typed) -> Error {
    let (left, right) = (left.type_name(), right.type_name());
    Error::invalid(format!("The operation `{}` does not take {left} and {right}", operation.name()))
}
