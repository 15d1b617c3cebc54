//! Function calls: scalar, aggregate and window.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::{
    array_agg, average, bool_and_or, count, first_last, min_max, stddev, sum, variance,
};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, Sort, WindowFunction};
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFrame, WindowFunctionDefinition, cast};
use itertools::Itertools;

use super::operators::decimal_arithmetic;
use super::select::without_negative_zero;
use super::{Binder, Typed, excerpt, kernel, refuse};
use crate::engine::functions;
use crate::engine::kernels::arithmetic::{Operation, check_precision};
use crate::engine::kernels::sum::CheckedSum;
use crate::engine::types::{self, MAX_PRECISION};
use crate::sql::{ast, name_parts};
use crate::{Error, Result};

/// What surrounds the arguments of an aggregate or window function.
#[derive(Clone, Default)]
struct Clauses {
    distinct: bool,
    filter: Option<Expr>,
    ignore_nulls: bool,
    window: Option<(Vec<Expr>, Vec<Sort>, WindowFrame)>,
}

impl Clauses {
    fn aggregate(&self, function: Arc<AggregateUDF>, arguments: Vec<Expr>) -> Expr {
        if self.window.is_some() {
            return self.over(function, arguments);
        }
        let (filter, nulls) =
            (self.filter.clone().map(Box::new), self.ignore_nulls.then_some(NullTreatment::IgnoreNulls));
        Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            arguments,
            self.distinct,
            filter,
            Vec::new(),
            nulls,
        ))
    }

    fn over(&self, function: impl Into<WindowFunctionDefinition>, arguments: Vec<Expr>) -> Expr {
        let mut call = WindowFunction::new(function, arguments);
        if let Some(window) = self.window.clone() {
            (call.params.partition_by, call.params.order_by, call.params.window_frame) = window;
        }
        call.params.distinct = self.distinct;
        call.params.filter = self.filter.clone().map(Box::new);
        call.params.null_treatment = self.ignore_nulls.then_some(NullTreatment::IgnoreNulls);
        call.into()
    }
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Typed> {
        let name = name_parts(&call.name).join(".").to_lowercase();
        let aggregates = call.over.is_none() && functions::AGGREGATES.contains(&name.as_str());
        if !aggregates || !self.scopes.last().is_some_and(|scope| scope.aliases_first) {
            return self.call_named(name, call);
        }
        // In `sum(x) AS x ... ORDER BY sum(x)`, the x inside the aggregate is the column.
        self.scope()?.aliases_first = false;
        let value = self.call_named(name, call);
        self.scope()?.aliases_first = true;
        value
    }

    fn call_named(&mut self, name: String, call: &ast::Function) -> Result<Typed> {
        let ast::FunctionArguments::List(list) = &call.args else {
            return Err(Error::unsupported(format!("The call {}", excerpt(call))));
        };
        let mut clauses = Clauses {
            distinct: list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct),
            ignore_nulls: call.null_treatment == Some(ast::NullTreatment::IgnoreNulls),
            filter: call.filter.as_ref().map(|filter| self.predicate(filter)).transpose()?,
            window: call.over.as_ref().map(|window| self.window(window)).transpose()?,
        };
        for clause in &list.clauses {
            let ast::FunctionArgumentClause::IgnoreOrRespectNulls(nulls) = clause else {
                return Err(Error::unsupported(format!("{} inside a call", excerpt(clause))));
            };
            clauses.ignore_nulls = *nulls == ast::NullTreatment::IgnoreNulls;
        }
        let takes_nulls =
            ["first", "last", "first_value", "last_value", "any_value", "lag", "lead"].contains(&name.as_str());
        refuse([
            (!call.within_group.is_empty(), "WITHIN GROUP"),
            (clauses.ignore_nulls && !takes_nulls, "IGNORE NULLS on this function"),
        ])?;
        let mut arguments = Vec::new();
        for argument in &list.args {
            arguments.push(match argument {
                ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(argument)) => self.expression(argument)?,
                ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Wildcard) if name == "count" && !clauses.distinct => {
                    Typed::literal(1i64)
                }
                other => return Err(Error::unsupported(format!("The argument {} of {name}", excerpt(other)))),
            });
        }
        let in_function = |error: Error| error.context(format!("In the call of {name}"));
        if let Some(value) = self.window_function(&name, &mut arguments, &clauses).map_err(in_function)? {
            return Ok(value);
        }
        if functions::AGGREGATES.contains(&name.as_str()) {
            return self.aggregate_function(&name, arguments, clauses).map_err(in_function);
        }
        let value = functions::call(self, &name, arguments)?;
        if clauses.distinct || clauses.filter.is_some() || clauses.window.is_some() {
            return Err(Error::invalid(format!("{name} is no aggregate, so it takes no DISTINCT, FILTER or OVER")));
        }
        Ok(value)
    }

    fn aggregate_function(&mut self, name: &str, mut arguments: Vec<Typed>, mut clauses: Clauses) -> Result<Typed> {
        let picks_row = matches!(name, "first" | "first_value" | "any_value" | "last" | "last_value");
        if picks_row && let [_, flag] = arguments.as_slice() {
            let Some(ScalarValue::Boolean(Some(ignore_nulls))) = flag.as_literal() else {
                return Err(Error::invalid("The second argument must be TRUE or FALSE"));
            };
            clauses.ignore_nulls = *ignore_nulls;
            arguments.pop();
        }
        let value = arguments.into_iter().exactly_one().map_err(|_| Error::invalid("Expected one argument"))?;
        let value = if clauses.distinct { without_negative_zero(value) } else { value };
        let data_type = value.data_type.clone();
        let (function, data_type) = match name {
            "count" => {
                return Ok(Typed::new(clauses.aggregate(count::count_udaf(), vec![value.expr]), DataType::Int64));
            }
            "count_if" => {
                let matched = self.case(vec![(value, Typed::literal(1))], None)?;
                return self.aggregate_function("count", vec![matched], clauses);
            }
            "sum" => return self.sum(value, &clauses),
            "avg" | "mean" => match data_type {
                DataType::Decimal128(precision, scale) => {
                    let rows = self.copy(&value)?;
                    let rows = self.aggregate_function("count", vec![rows], clauses.clone())?;
                    let (total, rows) = (self.sum(value, &clauses)?, self.cast(rows, &DataType::Decimal128(20, 0))?);
                    let result = ((precision + 4).min(MAX_PRECISION), (scale + 4).min(MAX_PRECISION as i8));
                    return Ok(decimal_arithmetic(total, Operation::Divide, rows, result));
                }
                _ => (average::avg_udaf(), DataType::Float64),
            },
            "min" | "max" => return self.extreme(name == "max", value, &clauses),
            "stddev" | "stddev_samp" | "std" => (stddev::stddev_udaf(), DataType::Float64),
            "stddev_pop" => (stddev::stddev_pop_udaf(), DataType::Float64),
            "variance" | "var_samp" => (variance::var_samp_udaf(), DataType::Float64),
            "var_pop" => (variance::var_pop_udaf(), DataType::Float64),
            "bool_and" | "every" => (bool_and_or::bool_and_udaf(), DataType::Boolean),
            "bool_or" => (bool_and_or::bool_or_udaf(), DataType::Boolean),
            "collect_list" | "array_agg" | "collect_set" => {
                let clauses =
                    Clauses { ignore_nulls: true, distinct: clauses.distinct || name == "collect_set", ..clauses };
                let items = Typed::new(
                    clauses.aggregate(array_agg::array_agg_udaf(), vec![value.expr]),
                    types::list(data_type),
                );
                let empty = functions::call(self, "array", Vec::new())?;
                return functions::call(self, "coalesce", vec![items, empty]);
            }
            _ if clauses.window.is_some() => {
                let function =
                    if name.starts_with("last") { nth_value::last_value_udwf() } else { nth_value::first_value_udwf() };
                return Ok(Typed::new(clauses.over(function, vec![value.expr]), data_type));
            }
            "last" | "last_value" => (first_last::last_value_udaf(), data_type),
            _ => (first_last::first_value_udaf(), data_type),
        };
        let value = self.implicit(value, &data_type)?;
        Ok(Typed::new(clauses.aggregate(function, vec![value.expr]), data_type))
    }

    fn sum(&mut self, value: Typed, clauses: &Clauses) -> Result<Typed> {
        let value = self.numeric(value)?;
        let (precision, scale) = match value.data_type {
            DataType::Decimal128(precision, scale) => (precision, scale),
            DataType::Int64 => {
                let wide = self.cast(value, &DataType::Decimal128(20, 0))?;
                let total = self.sum(wide, clauses)?;
                return self.cast(total, &DataType::Int64);
            }
            _ => {
                let data_type = if value.data_type.is_integer() { DataType::Int64 } else { DataType::Float64 };
                let value = self.cast(value, &data_type)?;
                return Ok(Typed::new(clauses.aggregate(sum::sum_udaf(), vec![value.expr]), data_type));
            }
        };
        let data_type = DataType::Decimal128((precision + 10).min(MAX_PRECISION), scale);
        // With ten digits to spare, no table is large enough to overflow.
        let total = if precision + 10 <= MAX_PRECISION {
            return Ok(Typed::new(clauses.aggregate(sum::sum_udaf(), vec![value.expr]), data_type));
        } else if clauses.distinct {
            let wide = cast(value.expr, DataType::Decimal256(MAX_PRECISION, scale));
            cast(clauses.aggregate(sum::sum_udaf(), vec![wide]), data_type.clone())
        } else {
            clauses.aggregate(Arc::new(CheckedSum::new(data_type.clone()).into()), vec![value.expr])
        };
        let check = |arrays: &[ArrayRef]| check_precision(&arrays[0], "the sum").map(|()| arrays[0].clone());
        Ok(kernel("within_precision", [Typed::new(total, data_type.clone())], data_type, check))
    }

    fn extreme(&mut self, largest: bool, value: Typed, clauses: &Clauses) -> Result<Typed> {
        let function = if largest { min_max::max_udaf() } else { min_max::min_udaf() };
        let data_type = value.data_type.clone();
        if !types::orderable(&data_type) {
            return Err(Error::invalid(format!("Values of type {} have no order", types::name(&data_type))));
        }
        if !data_type.is_floating() {
            return Ok(Typed::new(clauses.aggregate(function, vec![value.expr]), data_type));
        }
        // DataFusion's grouped MIN and MAX mishandle NaN and the infinities, so compare integers of the same order.
        let flip = |bits: i64| bits ^ (((bits >> 63) as u64) >> 1) as i64;
        let rank = kernel("float_rank", [self.cast(value, &DataType::Float64)?], DataType::Int64, move |arrays| {
            let rank = |v: f64| flip(if v.is_nan() { f64::NAN } else { v }.to_bits() as i64);
            Ok(Arc::new(arrays[0].as_primitive::<Float64Type>().unary::<_, Int64Type>(rank)))
        });
        let best = Typed::new(clauses.aggregate(function, vec![rank.expr]), DataType::Int64);
        let best = kernel("float_of_rank", [best], DataType::Float64, move |arrays| {
            Ok(Arc::new(
                arrays[0].as_primitive::<Int64Type>().unary::<_, Float64Type>(|v| f64::from_bits(flip(v) as u64)),
            ))
        });
        self.cast(best, &data_type)
    }

    /// `None` if `name` is not a function that only windows have.
    fn window_function(&mut self, name: &str, arguments: &mut Vec<Typed>, clauses: &Clauses) -> Result<Option<Typed>> {
        let (function, arity) = match name {
            "row_number" => (row_number::row_number_udwf(), 0..=0),
            "rank" => (rank::rank_udwf(), 0..=0),
            "dense_rank" => (rank::dense_rank_udwf(), 0..=0),
            "percent_rank" => (rank::percent_rank_udwf(), 0..=0),
            "cume_dist" => (cume_dist::cume_dist_udwf(), 0..=0),
            "ntile" => (ntile::ntile_udwf(), 1..=1),
            "lag" => (lead_lag::lag_udwf(), 1..=3),
            "lead" => (lead_lag::lead_udwf(), 1..=3),
            _ => return Ok(None),
        };
        functions::check_arity(arguments.len(), &arity)?;
        if clauses.window.is_none() || clauses.distinct || clauses.filter.is_some() {
            return Err(Error::invalid("A window function needs OVER, and takes no DISTINCT or FILTER"));
        }
        let shifts = *arity.end() == 3;
        let data_type = match arguments.first() {
            Some(value) if shifts => value.data_type.clone(),
            _ if matches!(name, "percent_rank" | "cume_dist") => DataType::Float64,
            _ => DataType::Int32,
        };
        let wanted =
            if shifts { vec![data_type.clone(), DataType::Int64, data_type.clone()] } else { vec![DataType::Int64] };
        let arguments = self.implicit_all(std::mem::take(arguments), &wanted)?;
        let call = clauses.over(function, arguments.into_iter().map(|argument| argument.expr).collect());
        Ok(Some(Typed::new(if shifts { call } else { cast(call, data_type.clone()) }, data_type)))
    }
}

/// NULL is the lowest value.
pub(super) fn sort(key: Expr, options: ast::OrderByOptions) -> Sort {
    let ascending = options.asc.unwrap_or(true);
    Sort::new(key, ascending, options.nulls_first.unwrap_or(ascending))
}
