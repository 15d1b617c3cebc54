//! The part of an expression that statistics can decide. Whatever is not understood becomes TRUE.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use paimon_storage::scan::{Predicate, Test};
use paimon_storage::spec::Datum;

type Expr = Arc<dyn PhysicalExpr>;

pub(super) struct Translator<'a> {
    pub schema: &'a Schema,
    /// The table's column for each of `schema`.
    pub view_columns: &'a [usize],
}

impl Translator<'_> {
    pub fn translate(&self, expr: &Expr) -> Predicate {
        self.try_translate(expr).unwrap_or(Predicate::True)
    }

    fn try_translate(&self, expr: &Expr) -> Option<Predicate> {
        if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            let (left, right) = (binary.left(), binary.right());
            let each = |parts: Vec<&Expr>| parts.into_iter().map(|part| self.translate(part)).collect();
            return match binary.op() {
                Operator::And => Some(Predicate::And(each(split_conjunction(expr)))),
                Operator::Or => Some(Predicate::Or(each(datafusion::physical_expr::utils::split_disjunction(expr)))),
                op => self.comparison(left, *op, right).or_else(|| self.comparison(right, op.swap()?, left)),
            };
        }
        if let Some(list) = expr.downcast_ref::<InListExpr>().filter(|list| !list.negated()) {
            let values = list.list().iter().map(|item| self.operand(list.expr(), item)).collect::<Option<_>>()?;
            return self.leaf(list.expr(), Test::In(values));
        }
        if let Some(like) = expr.downcast_ref::<LikeExpr>().filter(|like| !like.negated() && !like.case_insensitive()) {
            return self.like(like);
        }
        if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            return self.leaf(test.arg(), Test::IsNull);
        }
        if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            return self.leaf(test.arg(), Test::IsNotNull);
        }
        if let Some(not) = expr.downcast_ref::<NotExpr>() {
            return self.leaf(not.arg(), Test::Eq(Datum::Boolean(false)));
        }
        if let Some(literal) = expr.downcast_ref::<Literal>() {
            return (*literal.value() != ScalarValue::Boolean(Some(true))).then(|| Predicate::Or(Vec::new()));
        }
        if expr.is::<Column>() {
            return self.leaf(expr, Test::Eq(Datum::Boolean(true)));
        }
        // A dynamic filter, as it stands now.
        Some(self.translate(&expr.snapshot().ok()??))
    }

    fn comparison(&self, column: &Expr, op: Operator, literal: &Expr) -> Option<Predicate> {
        let value = self.operand(column, literal)?;
        let test = match op {
            Operator::Eq => Test::Eq(value),
            Operator::IsNotDistinctFrom if value.is_null() => Test::IsNull,
            Operator::IsNotDistinctFrom => Test::Eq(value),
            Operator::NotEq => Test::NotEq(value),
            Operator::Lt => Test::Lt(value),
            Operator::LtEq => Test::LtEq(value),
            Operator::Gt => Test::Gt(value),
            Operator::GtEq => Test::GtEq(value),
            _ => return None,
        };
        self.leaf(column, test)
    }

    /// Strings with a prefix lie from it up to its successor.
    fn like(&self, like: &LikeExpr) -> Option<Predicate> {
        let pattern = like.pattern().downcast_ref::<Literal>()?.value().try_as_str()??;
        let prefix = pattern.split(['%', '_', '\\']).next()?;
        let mut successor = prefix.to_owned();
        let last = successor.pop()?;
        successor.push((last..=char::MAX).nth(1)?);
        let from = self.leaf(like.expr(), Test::GtEq(Datum::Bytes(prefix.into())))?;
        Some(Predicate::And(vec![from, self.leaf(like.expr(), Test::Lt(Datum::Bytes(successor.into())))?]))
    }

    fn leaf(&self, expr: &Expr, test: Test) -> Option<Predicate> {
        let column = self.column(expr)?;
        let plain = !self.schema.field(column).data_type().is_nested();
        plain.then(|| Predicate::Leaf { column: self.view_columns[column], test })
    }

    /// A column, seen through a cast to a wider integer.
    fn column(&self, expr: &Expr) -> Option<usize> {
        let Some(cast) = expr.downcast_ref::<CastExpr>() else {
            return expr.downcast_ref::<Column>().map(Column::index);
        };
        let column = cast.expr().downcast_ref::<Column>()?.index();
        let (from, to) = (self.schema.field(column).data_type(), cast.cast_type());
        (from.is_signed_integer() && to.is_signed_integer() && from.primitive_width() <= to.primitive_width())
            .then_some(column)
    }

    /// A literal as a value of the column's type.
    fn operand(&self, column: &Expr, literal: &Expr) -> Option<Datum> {
        let value = literal.downcast_ref::<Literal>()?.value();
        let wanted = self.schema.field(self.column(column)?).data_type();
        let array = match (value.data_type(), wanted) {
            (given, wanted) if given == *wanted => value.to_array(),
            (DataType::Timestamp(given, _), DataType::Timestamp(wanted, _)) if given == *wanted => value.to_array(),
            (given, wanted) if given.is_signed_integer() && wanted.is_signed_integer() => {
                value.cast_to(wanted).ok()?.to_array()
            }
            _ => return None,
        };
        Datum::from_array(&array.ok()?, 0).ok()
    }
}
