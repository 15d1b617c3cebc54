//! Casts: those that the user wrote, and those that bring operands to one type.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use chrono::NaiveDate;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{Expr, ReturnFieldArgs, ScalarUDF, cast};

use super::{Binder, Typed, kernel, padding};
use crate::engine::functions::interval;
use crate::engine::kernels::cast::{CastMode, Caster};
use crate::engine::kernels::interval::Span;
use crate::engine::kernels::moment::preimage;
use crate::engine::types;
use crate::{Error, Result};

impl Binder<'_> {
    pub fn cast(&mut self, value: Typed, to: &DataType) -> Result<Typed> {
        self.cast_as(value, to, CastMode::Strict)
    }

    pub fn cast_as(&mut self, value: Typed, to: &DataType, mode: CastMode) -> Result<Typed> {
        let from = &value.data_type;
        if from == to {
            return Ok(value);
        }
        if let Expr::Placeholder(parameter) = &value.expr {
            let index = super::literal::parameter_index(&parameter.id)?;
            self.inferred.resize(self.inferred.len().max(index + 1), None);
            self.inferred[index].get_or_insert_with(|| to.clone());
            return Typed::null(to);
        }
        if let Some(widest) = Span::widest(from)
            && (*to == DataType::Utf8 || types::as_decimal(to).is_some())
        {
            return interval::cast_from(self, value, widest, to, mode);
        }
        if !types::castable(from, to) {
            return Err(Error::invalid(format!("Cannot cast {} to {}", types::name(from), types::name(to))));
        }
        // DataFusion's own cast is right when nothing can be lost, and its optimizer sees through it.
        if types::widens(from, to) && value.as_literal().is_none() {
            return Ok(Typed::new(cast(value.expr, to.clone()), to.clone()));
        }
        let (caster, target) = (Caster { zone: self.context.zone.clone(), mode }, to.clone());
        let name = format!("{}_as_{}", if mode == CastMode::Try { "try_cast" } else { "cast" }, types::name(to));
        let from = from.clone();
        let cast = kernel(name, [value], to.clone(), move |arrays| caster.cast(&arrays[0], &target));
        if !matches!((&from, to), (DataType::Timestamp(..), DataType::Date32)) {
            return Ok(cast);
        }
        Ok(cast.with_preimage(preimage(from, self.context.zone.clone(), |date| match date {
            ScalarValue::Date32(Some(days)) => {
                NaiveDate::from_epoch_days(*days).and_then(|day| Some([day, day.succ_opt()?]))
            }
            _ => None,
        })))
    }

    /// The cast that a function or a column applies unasked.
    pub fn implicit(&mut self, value: Typed, to: &DataType) -> Result<Typed> {
        if !types::assignable(&value.data_type, to) {
            let (wanted, found) = (types::name(to), types::name(&value.data_type));
            return Err(Error::invalid(format!("Expected a value of type {wanted}, but found {found}")));
        }
        self.cast(value, to)
    }

    /// Casts each value to the type in its position.
    pub fn implicit_all(&mut self, values: Vec<Typed>, types: &[DataType]) -> Result<Vec<Typed>> {
        values.into_iter().zip(types).map(|(value, to)| self.implicit(value, to)).collect()
    }

    pub fn condition(&mut self, value: Typed) -> Result<Expr> {
        Ok(self.implicit(value, &DataType::Boolean)?.expr)
    }

    /// Casts the values to their common type, and returns it too.
    pub fn unify(&mut self, values: Vec<Typed>) -> Result<(Vec<Typed>, DataType)> {
        let common = common_type(values.iter().map(|value| &value.data_type))?;
        let span = common_span(values.iter().map(|value| (&value.data_type, value.span)));
        let cast = |value| {
            let value = self.cast(value, &common)?;
            Ok(Typed { span, ..value })
        };
        Ok((values.into_iter().map(cast).collect::<Result<_>>()?, common))
    }

    /// Brings values to one type for comparing. Where it gives the same answer, the literals take the type of the
    /// column rather than the reverse, so that the scan can prune by it.
    pub fn comparable(&mut self, mut values: Vec<Typed>) -> Result<Vec<Expr>> {
        padding::pad_literals(&mut values);
        let common = common_type(values.iter().map(|value| &value.data_type))?;
        if !types::orderable(&common) {
            return Err(Error::invalid(format!("Values of type {} cannot be compared", types::name(&common))));
        }
        let own = values.iter().find(|value| value.as_literal().is_none()).map(|value| value.data_type.clone());
        if let Some(own) = own.filter(|own| *own != common && self.keeps_order(own, &common))
            && let Some(narrowed) = values.iter().map(|value| self.narrow(value, &common, &own)).collect()
        {
            return Ok(narrowed);
        }
        values.into_iter().map(|value| Ok(self.cast(value, &common)?.expr)).collect()
    }

    /// Whether values compare in `own` as they do after a cast to `common`.
    fn keeps_order(&self, own: &DataType, common: &DataType) -> bool {
        match (own, common) {
            (DataType::Timestamp(_, Some(_)), _) | (_, DataType::Timestamp(_, None)) => own.is_temporal(),
            (_, DataType::Timestamp(..)) => own.is_temporal() && self.context.zone.is_fixed(),
            _ => types::widens(own, common) || types::as_decimal(own).and(types::as_decimal(common)).is_some(),
        }
    }

    /// `value` in the type `own`, if it has that type or is a literal that loses nothing by taking it.
    fn narrow(&mut self, value: &Typed, common: &DataType, own: &DataType) -> Option<Expr> {
        if value.data_type == *own {
            return Some(value.expr.clone());
        }
        value.as_literal()?;
        let exact = types::as_decimal(&value.data_type).and(types::as_decimal(own)).is_some();
        let wide = if exact { value.clone() } else { self.cast(value.clone(), common).ok()? };
        let narrow = self.cast(wide.clone(), own).ok()?;
        let back = self.cast(narrow.clone(), &wide.data_type).ok()?;
        (back.as_literal()? == wide.as_literal()?).then_some(narrow.expr)
    }

    /// A call of one of DataFusion's functions, whose result for these arguments is Spark's.
    pub fn builtin(&mut self, function: Arc<ScalarUDF>, arguments: Vec<Typed>) -> Result<Typed> {
        let given: Vec<_> =
            arguments.iter().map(|value| Arc::new(Field::new("", value.data_type.clone(), true))).collect();
        let wanted = fields_with_udf(&given, function.as_ref())?;
        let scalars: Vec<_> = arguments.iter().map(Typed::as_literal).collect();
        let result =
            function.return_field_from_args(ReturnFieldArgs { arg_fields: &wanted, scalar_arguments: &scalars })?;
        let convert = |expr, from: &DataType, to: &DataType| if from == to { expr } else { cast(expr, to.clone()) };
        let arguments =
            arguments.into_iter().zip(&wanted).map(|(value, to)| convert(value.expr, &value.data_type, to.data_type()));
        let data_type = types::canonical(result.data_type())?;
        Ok(Typed::new(convert(function.call(arguments.collect()), result.data_type(), &data_type), data_type))
    }
}

/// The units of the common type, if all values are NULL or intervals of one kind whose units are known.
pub(super) fn common_span<'a>(all: impl Iterator<Item = (&'a DataType, Option<Span>)>) -> Option<Span> {
    let spans = all.filter(|(data_type, _)| !data_type.is_null()).map(|(_, span)| span);
    spans.reduce(|a, b| a?.union(b?)).flatten()
}

pub(super) fn common_type<'a>(all: impl Iterator<Item = &'a DataType>) -> Result<DataType> {
    // Strings go last, because what a string becomes depends on all the rest.
    let (strings, others): (Vec<_>, Vec<_>) = all.partition(|data_type| **data_type == DataType::Utf8);
    others.into_iter().chain(strings).try_fold(DataType::Null, |common, next| {
        types::common(&common, next).ok_or_else(|| {
            Error::invalid(format!("The types {} and {} do not match", types::name(&common), types::name(next)))
        })
    })
}
